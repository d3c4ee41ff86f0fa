"""The parameters, fitted attributes and predictions that all five SVMs share."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from gramian import _core
from gramian._base.estimator import KernelEstimator, read_only, shallow_copy
from gramian._base.resolver import KernelLike
from gramian._base.saved_form import Schema, as_configured_csr
from gramian._checks import as_dense, check_flags, check_number, count_rows, is_sparse
from gramian._gram.matrix import GramMatrix
from gramian._runtime.tuning import require_memory
from gramian._types import Float64, Indices, Matrix, MatrixLike
from gramian.kernels import Gamma
from gramian.svm import _linear
from gramian.svm._dual import NO_VALUES
from gramian.svm._training import Solution, TrainingSet, solve


@dataclass(kw_only=True, repr=False, eq=False)
class Penalised:
    """An SVM with the parameter C. As the last base, it comes first in the signature."""

    C: float = 1.0


@dataclass(kw_only=True, repr=False, eq=False)
class NuBounded:
    """The same for nu."""

    nu: float = 0.5


@dataclass(kw_only=True, repr=False, eq=False)
class BaseSVM(KernelEstimator):
    """The parts of an SVM that do not depend on its kind.

    The core follows LIBSVM, where a positive value favours the first class of a pair. With two
    classes, scikit-learn's attributes have the opposite sign; `_sign` converts.
    """

    kernel: KernelLike = "rbf"
    degree: float = 3
    gamma: Gamma = "scale"
    coef0: float = 0.0
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 200
    verbose: int = False
    max_iter: int = -1
    warm_start: bool = False

    _formulation: ClassVar[str]
    _kernel_may_take_rows = False
    _state_schema: ClassVar[Schema] = "svr"
    _unsaved = (*KernelEstimator._unsaved, "_predictor")
    # The core predicts from its own copies.
    _read_only = frozenset(
        {"support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "offset_"}
        | {"probA_", "probB_", "class_weight_", "shape_fit_"}
        | {"n_iter_", "kkt_gap_", "dual_objective_", "fit_status_"}
    )

    def _check_parameters(self) -> None:
        check_number("tol", self.tol, above=0)
        check_number("cache_size", self.cache_size, above=0)
        check_number("max_iter", self.max_iter, at_least=-1, integer=True)
        check_flags(shrinking=self.shrinking, warm_start=self.warm_start)
        if hasattr(self, "C") and not (isinstance(self.C, Real) and np.inf == self.C):
            check_number("C", self.C, above=0)
        if hasattr(self, "nu"):
            check_number("nu", self.nu, above=0, at_most=1)
        if hasattr(self, "epsilon"):
            check_number("epsilon", self.epsilon, at_least=0)

    def _pose(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike) -> TrainingSet:
        """Check the arguments of `fit`, and set the attributes that follow from them alone."""
        raise NotImplementedError

    def _fit(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike) -> Self:
        self._check_parameters()
        start = None
        if self.warm_start and self.__sklearn_is_fitted__():
            start = np.zeros((self.dual_coef_.shape[0], self.shape_fit_[0]))
            start[:, self.support_] = self._coefficients()
        data = self._pose(X, y, sample_weight)
        gram = self._fit_gram(data.X, data.sample_weight)
        (solution,) = solve(self, gram, data.samples, [getattr(self, "C", 1.0)], start)
        return self._adopt(data, gram, solution)

    def _fit_path(
        self, penalties: list[float], X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None
    ) -> Iterator[Self]:
        """Return a fitted copy for each C. One call of the solver does all, and shares its work."""
        for C in penalties:
            shallow_copy(self, C=C)._check_parameters()
        posed = shallow_copy(self)
        data = posed._pose(X, y, sample_weight)
        gram = posed._fit_gram(data.X, data.sample_weight)
        solutions = solve(posed, gram, data.samples, penalties, None)

        def fitted(C: float, solution: Solution) -> Any:
            model = shallow_copy(posed, C=C)._adopt(data, gram, solution)
            model._seal()
            return model

        return map(fitted, penalties, solutions, strict=True)

    def _adopt(self, data: TrainingSet, gram: GramMatrix, solution: Solution) -> Self:
        """Set the fitted attributes."""
        self._kernel = gram.kernel
        support, starts, coefficients, outcomes, self._normals = solution
        self.shape_fit_: tuple[int, ...] = getattr(data.X, "shape", (gram.size,))
        index_type = np.int32 if self.shape_fit_[0] < 2**31 else np.int64
        self.support_: NDArray[Any] = support.astype(index_type)
        self.n_support_ = (starts[1:] - starts[:-1]).astype(index_type)
        self.intercept_ = self._sign * outcomes.intercept
        self.dual_coef_: Matrix = self._sign * coefficients
        self.support_vectors_: Matrix = np.empty((0, 0))
        # A callable's second argument, and the support vectors' columns among the kernel values.
        self._basis: Any = None
        self._basis_support: Any = None
        if gram.kernel.is_native:
            self.support_vectors_ = gram.basis(support).astype(np.float64, copy=False)
        elif gram.kernel.takes_objects:
            self._basis, self._basis_support = gram.basis(), support
        elif gram is data.X:  # a fold of a search
            self._basis_support = gram.basis(support)
        if is_sparse(self.support_vectors_):
            self.support_vectors_ = as_configured_csr(self.support_vectors_)
            self.dual_coef_ = as_configured_csr(self.dual_coef_)
        has_classes = len(self.n_support_) > 1
        if has_classes:
            calibrated = len(data.samples.folds) > 0
            self.probA_ = outcomes.slope if calibrated else np.empty(0)
            self.probB_ = outcomes.offset if calibrated else np.empty(0)
        steps = outcomes.steps.astype(np.int64)
        self.n_iter_ = steps if has_classes else int(steps[0])
        self.kkt_gap_ = outcomes.gap if has_classes else float(outcomes.gap[0])
        self.dual_objective_ = outcomes.objective if has_classes else float(outcomes.objective[0])
        self.fit_status_ = int((outcomes.gap > outcomes.tolerance).any())
        self._make_predictor()
        return self

    @property
    def _sign(self) -> int:
        return -1 if len(self.n_support_) == 2 else 1

    def _class_starts(self) -> Indices:
        return np.concatenate([[0], np.cumsum(self.n_support_)])

    def _coefficients(self) -> Float64:
        dual = self.dual_coef_
        return np.asarray(self._sign * (as_dense(dual)))

    @property
    def coef_(self) -> Matrix:
        """The weight of each feature for each pair of classes, with the linear kernel only."""
        self._require_fitted()
        if not self._kernel.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        normals = self._normals
        if normals is None:
            normals = _linear.normals(
                self.support_vectors_, self._coefficients(), self._class_starts()
            )
        coef = self._sign * normals  # a copy, so a write would be lost
        return read_only(as_configured_csr(coef) if is_sparse(self.support_vectors_) else coef)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._make_predictor()

    def _make_predictor(self) -> None:
        """Hand the fitted attributes to the core, which packs them on first use."""
        self._predictor = _core.SvmPredictor(
            self._kernel.specification,
            self.support_vectors_,
            self.support_ if self._basis_support is None else self._basis_support,
            self._class_starts(),
            self._coefficients(),
            self._sign * self.intercept_,
            getattr(self, "probA_", NO_VALUES),
            getattr(self, "probB_", NO_VALUES),
            self._normals,
        )

    def _evaluate(self, X: MatrixLike, output: str) -> Float64:
        """Check X and return one of the core's outputs for each row."""
        X = self._check_query_rows(X)
        kernel, predictor, pairs = self._kernel, self._predictor, len(self.intercept_)
        # Each thread holds two float64 sums for each pair, for up to 48 rows.
        rows_held = count_rows(X) * (output == "pairwise") + 2 * 48 * _core.available_threads()
        require_memory(
            8 * rows_held * pairs,
            "A decision value for each pair of classes",
            "Pass fewer rows at a time, or use fewer threads.",
        )
        if kernel.is_native:
            return predictor.predict(X, output)
        batches = kernel.values_for_core(X, self._basis)
        return np.vstack([predictor.predict(values, output) for values in batches])
