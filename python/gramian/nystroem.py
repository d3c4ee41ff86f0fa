"""Nystroem's approximate feature map."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gramian._base.estimator import KernelTransformer, atomic, public
from gramian._base.predictor import evaluate
from gramian._base.resolver import (
    SETTINGS,
    KernelLike,
    is_precomputed,
    is_user_function,
    training_names,
)
from gramian._checks import check_number, count_rows, is_float32
from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import has_large_values
from gramian._lowrank.landmarks import (
    are_points,
    check_landmark_parameters,
    choose_landmarks,
    normalisation,
)
from gramian._lowrank.points import check_points
from gramian._lowrank.routes import ExplicitFeatures, has_room_for_span
from gramian._runtime import tuning
from gramian._runtime.tuning import require_memory
from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64, Floats, Indices, MatrixLike
from gramian.kernels import Gamma

# float32 kernel values will do while the normalization magnifies their errors no more than this.
_FLOAT32_MAGNIFICATION = 100
_DEFAULT_COMPONENTS = 100


@public
class Nystroem(KernelTransformer):
    """Features whose dot products approximate a kernel, made from a few landmarks.

    `KernelRidge` and `KernelLogisticRegression` train on these features without storing them:
    see their ``n_components``.

    Parameters
    ----------
    kernel : str, kernel object or callable, default="rbf"
        A kernel's name, ``"precomputed"``, an object from `gramian.kernels`, or a function of two
        matrices or of two rows.
    gamma : float, array of shape (n_features,), "scale", "auto" or None, default=None
        For a named kernel, or a kernel object without its own. None is ``1 / n_features``, or 1
        for ``"chi2"``.
    coef0 : float, optional
        For the polynomial and sigmoid kernels. The default is 1.
    degree : float, optional
        For the polynomial kernel. The default is 3.
    kernel_params : dict, optional
        Keyword arguments for a callable, or a named kernel's other parameters.
    n_components : int, default=100
        The number of landmarks, and of features. With your own points, leave it out.
    landmarks : {"uniform", "pivoted"} or array-like, default="uniform"
        ``"uniform"`` draws rows at random. ``"pivoted"`` uses randomly pivoted Cholesky, which
        favours the rows that the landmarks so far describe badly: it finds small clusters and
        skips duplicates. On large data it draws from a random part of the rows. Or give your own
        points, of shape (n_points, n_features), such as the centres of k-means. They take any form
        that X may, and a data frame's columns are matched by name. A rule such as
        ``gamma="scale"`` still measures X. A precomputed kernel takes no points.
    random_state : int, RandomState or None, default=None
        Chooses the landmarks.
    n_jobs : int, optional
        Accepted for scikit-learn's sake. The kernel uses all the threads that it may.

    Attributes
    ----------
    components_ : ndarray or sparse matrix of shape (n_components, n_features)
        The landmarks. For a precomputed kernel, their indices.
    component_indices_ : ndarray of shape (n_components,)
        Their position in the training data. Your own points are numbered from ``n_samples`` on, as
        if they followed it.
    normalization_ : ndarray of shape (n_components, n_components)
        The pseudo-inverse square root of the kernel among them. Where columns in large units round
        others out of a linear or polynomial kernel, it is a root that is not symmetric, and
        `transform` works from the kernel's explicit features.
    gamma_ : float
        The value of gamma in use, if the kernel has exactly one.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the training data has column names.

    Examples
    --------
    >>> import numpy as np
    >>> from gramian import Nystroem, rbf_kernel
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> features = Nystroem(landmarks="pivoted", random_state=0).fit_transform(X)
    >>> features.shape
    (500, 100)
    >>> bool(np.abs(features @ features.T - rbf_kernel(X)).max() < 1e-3)
    True
    """

    # Takes the kernel's explicit features to ours, where kernel values would round some away.
    _feature_weights: Float64 | None = None
    _state_schema = "nystroem"

    @property
    def _read_only(self) -> frozenset[str]:  # type: ignore[override]
        unused = () if self._feature_weights is None else ("components_", "normalization_")
        return frozenset({"component_indices_", *unused})

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        gamma: Gamma = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict[str, Any] | None = None,
        n_components: int = _DEFAULT_COMPONENTS,
        landmarks: str | MatrixLike = "uniform",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    @atomic
    def fit(self, X: MatrixLike, y: MatrixLike = None) -> Self:
        """Choose the landmarks.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its values, of shape (n_samples, n_samples).
        y : ignored

        Returns
        -------
        self
        """
        check_landmark_parameters(self.n_components, self.landmarks, _DEFAULT_COMPONENTS)
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, integer=True)
        is_opaque = is_precomputed(self.kernel) or is_user_function(self.kernel)
        if is_opaque and any(getattr(self, name) is not None for name in SETTINGS):
            raise ValueError(
                "gamma, coef0 and degree do not apply to a callable or precomputed kernel. "
                "Leave them at None, and give a callable its arguments in kernel_params."
            )
        gram = self._fit_gram(self._check_training_rows(X))
        gram.kernel.needs_whole_set = False  # the landmarks take its place
        if are_points(self.landmarks):
            points = check_points(self.landmarks, gram, training_names(self))
            rows = np.arange(count_rows(points))
            self.component_indices_, gram = gram.size + rows, GramMatrix(gram.kernel, points)
        else:
            self.component_indices_ = rows = self._choose_rows(gram)
        self.components_ = gram.basis(rows)
        among = np.asarray(gram.block(rows, rows), np.float64)
        self.normalization_, factors = normalisation(among, symmetric=True)
        largest = np.abs(among).max()
        self._float32_is_enough = bool(
            1e-20 < largest < 1e20 and factors.max() * np.sqrt(largest) <= _FLOAT32_MAGNIFICATION
        )
        self._kernel, self._feature_weights = gram.kernel, None
        if len(factors) < len(rows) and has_large_values(among.diagonal()):
            self._recover_features(gram.subset(rows), len(factors))
        return self

    def _choose_rows(self, gram: GramMatrix) -> Indices:
        count = int(self.n_components)
        if count > gram.size:
            emit_warning(
                f"n_components > n_samples: all {gram.size} rows become landmarks, so there are "
                f"{gram.size} features and not {count}.",
            )
        return choose_landmarks(gram, np.ones(gram.size), count, self.landmarks, self.random_state)

    def _recover_features(self, among: GramMatrix, rank: int) -> None:
        """Look for features that large columns have rounded out of a kernel matrix of this rank."""
        count = among.size
        if has_room_for_span(among, count):
            span = ExplicitFeatures(among, False, np.arange(count), landmarks=True)
            if span.size > rank:
                # A symmetric root would mix the large columns into every feature.
                model = span.expansion(np.eye(span.size, count), 0)
                self.normalization_, self._feature_weights = (
                    model.coefficients,
                    model.feature_weights,
                )
        elif advice := among.scaling_advice(getattr(self, "feature_names_in_", None)):
            emit_warning(
                f"Nystroem found only {rank} independent features of {count}: rounding errors may "
                f"hide the others. {advice}",
                ConvergenceWarning,
            )

    def transform(self, X: MatrixLike) -> Floats:
        """Return the features.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its values against every training row.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            In float32 if X is, and otherwise in float64.
        """
        X = self._check_query_rows(X)
        float32 = is_float32(X)
        shape = (count_rows(X), self._n_features_out)
        require_memory(
            shape[0] * shape[1] * (4 if float32 else 8),
            f"A {shape[0]:,} x {shape[1]:,} matrix of features",
            "Transform fewer rows at a time, or set n_components in KernelRidge or "
            "KernelLogisticRegression, which never hold the features.",
        )
        model = self.components_, self.normalization_, self._feature_weights
        if not float32:
            return evaluate(self._kernel, X, *model)
        features = np.empty(shape, np.float32)
        for rows in tuning.blocks(*shape, least=shape[1]):
            features[rows] = evaluate(
                self._kernel, X[rows], *model, float32=self._float32_is_enough
            )
        return features

    @property
    def _n_features_out(self) -> int:
        return int(self.normalization_.shape[1])
