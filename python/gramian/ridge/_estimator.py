"""Kernel ridge regression."""

from dataclasses import replace
from typing import Any, Literal, Self, overload

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from gramian._base.estimator import atomic, public
from gramian._base.expansion import KernelExpansion
from gramian._base.resolver import KernelLike
from gramian._base.targets import check_sample_weight, check_targets
from gramian._checks import (
    ParameterError,
    as_real,
    check_flags,
    check_number,
    check_option,
    count_rows,
)
from gramian._gram.matrix import GramMatrix
from gramian._lowrank.points import padded
from gramian._lowrank.routes import Fit
from gramian._runtime.progress import Report, no_report, progress
from gramian._types import Float64, Indices, MatrixLike
from gramian.kernels import Gamma
from gramian.ridge._posterior import Posterior
from gramian.ridge._problem import RidgeProblem
from gramian.ridge._solver import solve_ridge


class BaseRidge(MultiOutputMixin, RegressorMixin, KernelExpansion):  # type: ignore[misc]
    """A ridge model, however its alpha is chosen."""

    _unsaved = (*KernelExpansion._unsaved, "_posterior")

    def _check_training_data(
        self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike
    ) -> tuple[Any, Float64, Float64 | None]:
        X = self._check_training_rows(X)
        count = count_rows(X)
        return X, check_targets(y, count, many=True), check_sample_weight(sample_weight, count)

    def _problem(
        self,
        y: Float64,
        sample_weight: Float64 | None,
        alphas: Float64,
        solver: str = "auto",
        report: Report = no_report,
    ) -> RidgeProblem:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        settings = self.fit_intercept, solver, self.tol, self.max_iter
        return RidgeProblem(y.reshape(len(y), -1), weights, alphas, *settings, report)

    def _on_landmarks(
        self, gram: GramMatrix, problem: RidgeProblem
    ) -> tuple[GramMatrix, RidgeProblem, Indices | None]:
        """Return what `_landmarks` does, with the problem on that matrix."""
        gram, landmarks = self._landmarks(gram, problem.weights)
        targets, weights = padded(problem.targets, gram.size), padded(problem.weights, gram.size)
        return gram, replace(problem, targets=targets, weights=weights), landmarks

    def _keep_problem(self, problem: RidgeProblem, fit: Fit, target_dimensions: int) -> None:
        """Shape the kept model like y, and note what its deviations depend on."""
        if target_dimensions == 1:
            self.dual_coef_, self.intercept_ = self.dual_coef_[:, 0], float(self.intercept_[0])
        self.__dict__.pop("_posterior", None)
        is_exact = fit.model.rows is None
        self._noise = problem.alphas if is_exact else None
        self._row_weights = problem.weights if is_exact and (problem.weights != 1).any() else None
        self._has_intercept = bool(problem.fit_intercept)

    @overload
    def predict(self, X: MatrixLike, return_std: Literal[False] = False) -> Float64: ...
    @overload
    def predict(self, X: MatrixLike, return_std: Literal[True]) -> tuple[Float64, Float64]: ...
    def predict(self, X: MatrixLike, return_std: bool = False) -> Float64 | tuple[Float64, Float64]:
        """Predict the targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its values against every training row.
        return_std : bool, default=False
            Also return the posterior standard deviation of the Gaussian process with this kernel,
            whose noise has the variance ``alpha / sample_weight``. It leaves out the noise of a new
            observation, and includes the uncertainty of an intercept. The first such call factors
            the kernel matrix; later ones reuse the factor, which is not saved. It is refused on
            landmarks, and for a precomputed or indefinite kernel.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
        std : ndarray of the same shape
            Only with `return_std`.
        """
        check_flags(return_std=return_std)
        X = self._check_query_rows(X)
        values = self._outputs(X)
        values = values[:, 0] if self.dual_coef_.ndim == 1 else values
        if not return_std:
            return values
        if "_posterior" not in vars(self):
            self._posterior = self._make_posterior()
        return values, self._posterior.deviations(X).reshape(values.shape)

    def _make_posterior(self) -> Posterior:
        if not (self._kernel.is_native or self._kernel.takes_objects):
            raise ValueError(
                "return_std needs k(x, x) for the new rows, which a precomputed kernel does not "
                "give. Pass the kernel as an object or a callable."
            )
        if "_noise" not in vars(self):
            raise ValueError(
                "return_std needs the weights of the training rows, which a model from "
                "scikit-learn or gramian 0.1.0 does not keep. Refit the model."
            )
        if self._noise is None:
            raise ValueError(
                "return_std needs all training rows, but a model on landmarks keeps only those. "
                "Refit it with n_components=None and the default landmarks."
            )
        gram = GramMatrix(self._kernel, self.X_fit_)
        weights = np.ones(gram.size) if self._row_weights is None else self._row_weights
        return Posterior(gram, weights, self._noise, self._has_intercept)


@public
class KernelRidge(BaseRidge):
    """Kernel ridge regression, exact or on landmarks, without needing to store the kernel matrix.

    It minimises ``sum w (y - f(x) - b)^2 + alpha |f|^2`` over the kernel's functions ``f``. That is
    the mean of a Gaussian process, whose deviation ``predict(X, return_std=True)`` also gives.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
        The penalty, at least 0. A singular problem gets its solution of least norm.
    kernel : str, kernel object or callable, default="linear"
        A kernel's name, ``"precomputed"``, an object from `gramian.kernels`, or a function of two
        matrices or of two rows.
    gamma : float, array of shape (n_features,), "scale", "auto" or None, default=None
        For a named kernel, or a kernel object without its own. None is ``1 / n_features``, or 1
        for ``"chi2"``.
    degree : float, default=3
        For the polynomial kernel.
    coef0 : float, default=1
        For the polynomial and sigmoid kernels.
    kernel_params : dict, optional
        Keyword arguments for a callable, or a named kernel's other parameters.
    fit_intercept : bool, default=False
        Whether to fit a constant ``b``, which is not penalised.
    n_components : int, optional
        Restrict ``f`` to the span of this many training rows, as `Nystroem` does. Time and memory
        then grow in step with the number of rows. The default is the exact model.
    landmarks : {"uniform", "pivoted"} or array-like, default="uniform"
        How those rows are chosen, or your own points in their place, which need no `n_components`:
        see `Nystroem`.
    solver : {"auto", "cholesky", "cg"}, default="auto"
        A factorisation or preconditioned conjugate gradients. ``"auto"`` takes the faster one, and
        changes to the factorisation if the iterations turn out slow. ``"cg"`` is sure to converge
        only for a positive definite kernel.
    tol : float, default=1e-7
        Iterations stop when the error of the predictions on the training rows is within this
        fraction of the targets, in norm. Every solver checks its answer, and warns if it misses
        `tol` by more than the 1e-4 that rounding may cost a factorisation.
    max_iter : int, default=1000
        The most iterations of conjugate gradients.
    warm_start : bool, default=False
        Start the iterations from the last fit, if it has the same rows. With landmarks that are
        drawn, that needs an integer `random_state`. The result is the same within `tol`.
    random_state : int, RandomState or None, default=None
        Chooses the landmarks. The exact model does not depend on it.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_basis,) or (n_basis, n_targets)
        The coefficient of each row of `X_fit_`. Where columns in large units make their sum cancel,
        `predict` uses more exact weights on the features of a linear or polynomial kernel.
    intercept_ : float or ndarray of shape (n_targets,)
    X_fit_ : ndarray or sparse matrix of shape (n_basis, n_features)
        A copy of the training rows, or of the landmarks. For a precomputed kernel, their indices.
    component_indices_ : ndarray of shape (n_basis,)
        The position of those rows in the training data. Your own points are numbered from
        ``n_samples`` on, as if they followed it.
    n_iter_ : int
        The iterations taken; 1 for a factorisation alone.
    gamma_ : float
        The value of gamma in use, if the kernel has exactly one.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the training data has column names.

    Examples
    --------
    >>> import numpy as np
    >>> from gramian import KernelRidge
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> model = KernelRidge(alpha=1e-4, kernel="rbf").fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2], [np.pi / 6]]).round(2)
    array([1. , 0.5])
    >>> model.predict([[3], [20]], return_std=True)[1].round(2)  # among the rows, and far from them
    array([0., 1.])
    """

    def __init__(
        self,
        alpha: MatrixLike = 1,
        *,
        kernel: KernelLike = "linear",
        gamma: Gamma = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        n_components: int | None = None,
        landmarks: str | MatrixLike = "uniform",
        solver: str = "auto",
        tol: float = 1e-7,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @atomic
    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its values, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : float or array-like of shape (n_samples,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        check_option("solver", self.solver, ("auto", "cholesky", "cg"))
        X, y, sample_weight = self._check_training_data(X, y, sample_weight)
        alphas = _check_alphas(self.alpha, y[0].size)
        gram = self._fit_gram(X, sample_weight)
        with progress(self.verbose, "KernelRidge", unit="it", measure="residual") as report:
            problem = self._problem(y, sample_weight, alphas, self.solver, report)
            gram, problem, landmarks = self._on_landmarks(gram, problem)
            fit = solve_ridge(gram, problem, problem.routes(gram, landmarks), self._start())
        self._keep(gram, fit, "raise alpha")
        self._keep_problem(problem, fit, y.ndim)
        return self


def _check_alphas(alpha: MatrixLike, target_count: int) -> Float64:
    """Return one penalty for each target."""
    if alpha is None or np.isscalar(alpha):
        return np.full(target_count, check_number("alpha", alpha, at_least=0))
    alphas = np.atleast_1d(as_real(alpha, "alpha"))
    if alphas.shape not in ((1,), (target_count,)):
        raise ParameterError(f"alpha has shape {alphas.shape}, but y has {target_count} target(s).")
    return np.full(target_count, [check_number("alpha", value, at_least=0) for value in alphas])
