"""Models that are a weighted sum of kernel functions: what ridge and logistic regression share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gramian._base.estimator import KernelEstimator
from gramian._base.predictor import evaluate
from gramian._base.resolver import training_names
from gramian._base.saved_form import Schema
from gramian._checks import check_flags, check_number
from gramian._gram.matrix import GramMatrix
from gramian._gram.opaque import check_training_gram
from gramian._lowrank.features import Expansion
from gramian._lowrank.landmarks import are_points, check_landmark_parameters, choose_landmarks
from gramian._lowrank.points import check_points, stack
from gramian._lowrank.routes import Fit
from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64, Indices, Matrix


class KernelExpansion(KernelEstimator):
    """An estimator whose outputs are ``K(X, X_fit_) @ dual_coef_ + intercept_``."""

    _state_schema: ClassVar[Schema] = "ridge"  # a classifier overrides it
    _read_only = frozenset({"X_fit_", "component_indices_", "dual_coef_", "n_iter_"})
    # The same model on the kernel's explicit features, if it was solved in them.
    _feature_weights: Float64 | None

    def _fit_gram(self, X: Any, sample_weight: Float64 | None = None) -> GramMatrix:
        """Check the shared parameters, and settle the kernel."""
        check_flags(fit_intercept=self.fit_intercept, warm_start=getattr(self, "warm_start", False))
        check_number("tol", self.tol, above=0, at_most=0.1)
        check_number("max_iter", self.max_iter, at_least=1, integer=True)
        count = self.n_components
        check_landmark_parameters(count, self.landmarks, default=None)
        gram = super()._fit_gram(X, sample_weight)
        if gram.kernel.takes_objects:
            if are_points(self.landmarks) or (count is not None and count < gram.size):
                gram.kernel.needs_whole_set = False  # the landmarks take its place
            check_training_gram(gram.block(np.arange(0, gram.size, 1 + gram.size // 16)))
        return gram

    def _landmarks(self, gram: GramMatrix, weights: Float64) -> tuple[GramMatrix, Indices | None]:
        """Return the matrix to solve on, and the landmarks in it unless the model is exact.

        The user's own points lengthen the matrix, so weights and targets must then be `padded`.
        """
        if are_points(self.landmarks):
            points = check_points(self.landmarks, gram, training_names(self))
            longer = GramMatrix(gram.kernel, stack(gram.X, points))
            return longer, np.arange(gram.size, longer.size)
        count = self.n_components
        if count is None or count >= np.count_nonzero(weights):
            return gram, None
        return gram, choose_landmarks(gram, weights, int(count), self.landmarks, self.random_state)

    def _start(self) -> Expansion | None:
        """Return the last fit's model, if this one is to start from it."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        coefficients = self.dual_coef_.reshape(len(self.dual_coef_), -1)
        return Expansion(
            coefficients, self.intercept_, self.component_indices_, self._feature_weights
        )

    def _keep(self, gram: GramMatrix, fit: Fit, remedy: str) -> None:
        """Set the fitted attributes, and warn if the solver fell short."""
        coefficients, intercept, rows, self._feature_weights = fit.model
        if rows is not None and gram.kernel.needs_whole_set:
            coefficients = np.zeros((gram.size, coefficients.shape[1]))
            coefficients[rows], rows = fit.model.coefficients, None
        self.component_indices_: Indices = np.arange(gram.size) if rows is None else rows
        self._kernel, self.X_fit_ = gram.kernel, gram.basis(rows)
        self.dual_coef_: Float64 = coefficients
        self.intercept_: Any = intercept
        self.n_iter_ = fit.iterations
        if fit.converged:
            return
        advice = gram.scaling_advice(getattr(self, "feature_names_in_", None))
        cause, more = "rounding errors keep it", ""
        if self.n_iter_ >= self.max_iter:
            cause, more = f"it stopped after {self.n_iter_} iterations,", " or raise max_iter"
        emit_warning(
            f"{type(self).__name__} did not converge: {cause} short of tol={self.tol:g}. "
            f"{advice or 'Scale the features.'} Failing that, {remedy}{more}.",
            ConvergenceWarning,
        )

    def _outputs(self, X: Matrix) -> Float64:
        """Return the model's values on checked rows, with a column for each output."""
        coefficients = self.dual_coef_.reshape(len(self.dual_coef_), -1)
        values = evaluate(self._kernel, X, self.X_fit_, coefficients, self._feature_weights)
        return np.asarray(values + self.intercept_)
