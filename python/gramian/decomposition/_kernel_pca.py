"""The kernel PCA estimator, and its short form as a function."""

from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from gramian._base.estimator import KernelTransformer, atomic, public
from gramian._base.predictor import evaluate
from gramian._base.resolver import KernelLike, fit_kernel, is_precomputed
from gramian._checks import (
    ParameterError,
    as_dense,
    as_matrix,
    check_flags,
    check_number,
    check_option,
    count_rows,
    is_float32,
)
from gramian._gram.kernel import FittedKernel
from gramian._linalg.dense import divide_or_zero
from gramian._runtime.progress import progress
from gramian._runtime.tuning import require_memory
from gramian._types import Float64, Floats, Matrix, MatrixLike
from gramian.decomposition._centred_gram import CentredGram
from gramian.decomposition._distances import kernel_distances, linear_distances
from gramian.decomposition._pre_images import (
    fit_ridge_map,
    fixed_point_pre_images,
    require_ridge_memory,
)
from gramian.decomposition._spectrum import Spectrum
from gramian.kernels import Gamma


def _has_diagonal(model: KernelPCA) -> bool:
    fitted = getattr(model, "_kernel", None)
    if not (fitted.is_native or fitted.takes_objects) if fitted else is_precomputed(model.kernel):
        raise AttributeError(
            "score_samples needs K(x, x) for new rows, which a precomputed kernel does not hold. "
            "Pass the kernel as a name, an object or a function."
        )
    return True


@public
class KernelPCA(KernelTransformer):
    """Principal component analysis in the feature space of a kernel.

    A few components of many rows are found by block Lanczos on products with the Gram matrix,
    which need not fit in memory. Small problems and large parts of the spectrum are factorised, and
    the linear kernel goes through the covariance matrix when that is cheaper.

    Parameters
    ----------
    n_components : int, float or None, default=None
        How many components to keep, at most one for each training row. Those beyond the positive
        eigenvalues are zero. None keeps all that are positive. A float between 0 and 1 keeps the
        fewest that explain that share of the variance.
    kernel : str, kernel object or callable, default="linear"
        "linear", "poly", "rbf", "sigmoid", "cosine", "laplacian", "chi2", "additive_chi2",
        "matern", "tanimoto", "intersection" or "precomputed"; an object from `gramian.kernels`; or
        a function of two matrices or of two rows. It must be symmetric. Of an indefinite kernel,
        the positive spectrum is kept.
    gamma : float, array of shape (n_features,), "scale", "auto" or None, default=None
        For a named kernel, or a kernel object without its own. None is ``1 / n_features``, or 1
        for "chi2". `gramian.kernels.Kernel` explains "scale" and "auto".
    degree : float, default=3
        For "poly".
    coef0 : float, default=1
        For "poly" and "sigmoid".
    kernel_params : dict, optional
        Keyword arguments for a callable, or further parameters of a named kernel.
    alpha : float, default=1.0
        The regularisation of the learned inverse.
    fit_inverse_transform : bool, default=False
        Learn the inverse that ``pre_image="ridge"`` uses.
    pre_image : {"ridge", "fixed_point"}, default="ridge"
        How `inverse_transform` works. "ridge" is a kernel ridge regression of the training rows on
        their scores. "fixed_point" searches for the row whose image lies nearest to the point that
        the scores describe (Mika et al., 1999). That is the setting for denoising. It needs the RBF
        kernel, and neither `fit_inverse_transform` nor `alpha`.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}, default="auto"
        "dense" always factorises. The others all take the fastest exact route.
    tol : float, default=0
        Iteration ends when each residual is under `tol` times the distance from its eigenvalue to
        the rest of the spectrum. The eigenvectors' errors are then about `tol` at most, and the
        eigenvalues' far less. 0 means 1e-6, or 1e-5 for float32 input. From 1e-5 up, kernel values
        stay in float32 if that is accurate enough.
    max_iter : int, optional
        The most iterations, each of which multiplies the Gram matrix by about `n_components`
        vectors. By default, a problem that converges slowly is factorised instead, if it fits in
        memory.
    iterated_power : int or "auto", default="auto"
        Accepted for scikit-learn's sake. It has no effect, because `tol` sets the accuracy.
    remove_zero_eig : bool, default=False
        Drop the components whose eigenvalue is zero.
    random_state : int, RandomState or None, default=None
        Seeds the start of the iteration. None is a fixed seed, so that fits repeat.
    copy_X : bool, default=True
        Keep a copy of the training rows, not a reference. X is never changed.
    n_jobs : int, optional
        Accepted for scikit-learn's sake. Set the threads with ``OMP_NUM_THREADS`` or threadpoolctl.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Of the centred Gram matrix, largest first. Those within rounding error of zero are zero.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
        Unit columns whose largest entry is positive, or zeros where the eigenvalue is zero.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each eigenvalue over the trace of the centred Gram matrix. For an indefinite kernel, the
        divisor is the sum of the positive eigenvalues that were computed, if that is larger.
    dual_coef_ : ndarray of shape (n_samples, n_features)
        The coefficients of the learned inverse, which adds the training mean to their prediction.
    X_transformed_fit_ : ndarray of shape (n_samples, n_components)
        The scores that the inverse was learned from.
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The training rows, or their indices if the kernel is precomputed.
    gamma_ : float
        The value of gamma in use. Absent if the kernel's parts have different ones.
    n_iter_ : int
        The iterations. A factorisation counts as one.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names, all strings.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from gramian import KernelPCA
    >>> X, ring = make_circles(200, factor=0.3, noise=0.03, random_state=0)
    >>> scores = KernelPCA(2, kernel="rbf", gamma=5).fit_transform(X)
    >>> len(set(zip(ring, scores[:, 0] > 0)))  # the first component's sign tells the ring
    2

    Denoising moves a point towards the rings:

    >>> model = KernelPCA(12, kernel="rbf", gamma=5, pre_image="fixed_point").fit(X)
    >>> denoised = model.inverse_transform(model.transform([[0.0, 1.2]]))
    >>> round(float(denoised[0, 1]), 1)
    1.0
    """

    # The learned inverse of a linear kernel whose columns differ vastly in scale.
    _inverse_axes: Float64 | None = None
    _state_schema = "kernel_pca"
    _unsaved = (*KernelTransformer._unsaved, "_centre")

    @property
    def _read_only(self) -> frozenset[str]:  # type: ignore[override]
        names = {"X_fit_", "eigenvalues_", "eigenvectors_", "explained_variance_ratio_", "n_iter_"}
        unused = () if self._inverse_axes is None else ("dual_coef_", "X_transformed_fit_")
        return frozenset(names.union(unused))

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        kernel: KernelLike = "linear",
        gamma: Gamma = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        pre_image: Literal["ridge", "fixed_point"] = "ridge",
        eigen_solver: Literal["auto", "dense", "arpack", "randomized"] = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | Literal["auto"] = "auto",
        remove_zero_eig: bool = False,
        random_state: int | np.random.RandomState | None = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    @atomic
    def fit(self, X: MatrixLike, y: MatrixLike = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their Gram matrix if the kernel is precomputed.
        y : ignored

        Returns
        -------
        self
        """
        self._check_parameters()
        X = self._check_training_rows(X)
        self._kernel = fit_kernel(self, X)
        self._check_inverse(X)
        gram = CentredGram(self._kernel, X)
        names = getattr(self, "feature_names_in_", None)
        axes = self._fit_components(gram, names)
        self.X_fit_ = (
            self._kernel.basis(X, np.arange(gram.size)) if self.copy_X or gram.is_stored else X
        )
        self._score_dtype = "float32" if is_float32(X) else "float64"
        self._fit_projection(gram, axes)
        for name in ("X_transformed_fit_", "dual_coef_", "_mean", "_inverse_axes", "_centre"):
            self.__dict__.pop(name, None)
        if self.fit_inverse_transform:
            self.X_transformed_fit_ = scores = self._training_scores()
            self.dual_coef_, self._mean = fit_ridge_map(
                self._kernel, scores, as_matrix(X, "X"), self.alpha, names
            )
            if axes is not None:  # the sum over the rows would cancel
                shares = divide_or_zero(self.eigenvalues_, self.eigenvalues_ + self.alpha)
                self._inverse_axes = (axes * shares).T
        return self

    def fit_transform(self, X: MatrixLike, y: MatrixLike = None) -> Floats:
        """Find the components and return the scores of X, at no more cost than `fit`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self.fit(X)._training_scores().astype(self._score_dtype, copy=False)

    def transform(self, X: MatrixLike) -> Floats:
        """Project rows on the components.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the kernel between these rows and the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            In float32 if X is, and otherwise in float64.
        """
        X = self._check_query_rows(X)
        size = 8 * count_rows(X) * len(self.eigenvalues_)
        require_memory(size, "The result of transform", "Pass fewer rows at a time.")
        scores = self._scores(X, float32=self._float32 and is_float32(X))
        return scores.astype(np.float32) if is_float32(X) else scores

    @available_if(_has_diagonal)  # type: ignore[untyped-decorator]
    def score_samples(self, X: MatrixLike) -> Float64:
        """Return minus the squared distance, in feature space, from each row to the components.

        That is the error of reconstructing the row's centred features from its scores (Hoffmann,
        2007), so outliers have the lowest values. It needs K(x, x), which a precomputed kernel
        lacks, as does a function that depends on all rows of its second argument.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            In float64. Only an indefinite kernel can give positive values.
        """
        X = self._check_query_rows(X)
        kernel = self._kernel
        if kernel.is_linear:
            return -linear_distances(kernel, X, self._centre, self._scores, self._project)
        return -kernel_distances(
            kernel, X, self.X_fit_, self._weights, self._offsets, self._kernel_mean
        )

    def inverse_transform(self, X: MatrixLike) -> Floats:
        """Map scores back to rows, in the way that `pre_image` selects.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        self._require_fitted()
        check_option("pre_image", self.pre_image, ("ridge", "fixed_point"))
        if self.pre_image == "ridge" and "dual_coef_" not in vars(self):
            raise NotFittedError(
                "The fit_inverse_transform parameter was not set to True when fitting, so no "
                "inverse was learned. Set it, or use pre_image='fixed_point' with the RBF kernel."
            )
        X = as_matrix(X, "X")
        if X.shape[1] != len(self.eigenvalues_):
            raise ValueError(
                f"X has {X.shape[1]} columns, but there are {len(self.eigenvalues_)} components."
            )
        scores = np.asarray(as_dense(X), np.float64)
        if self.pre_image == "ridge":
            model = self.X_transformed_fit_, self.dual_coef_, self._inverse_axes
            rows = evaluate(self._kernel, scores, *model)
            rows += self._mean
        else:
            rows = fixed_point_pre_images(
                self._rbf_kernel(), self.X_fit_, self.eigenvalues_, self.eigenvectors_, scores
            )
        return rows.astype(X.dtype, copy=False)

    @property
    def _shares_basis(self) -> bool:
        return not self.copy_X or super()._shares_basis

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _check_parameters(self) -> None:
        count = self.n_components
        is_count = isinstance(count, Integral) and int(count) >= 1
        if not (count is None or is_count or (isinstance(count, Real) and 0 < float(count) < 1)):
            raise ParameterError(
                "n_components must be an integer >= 1, a share between 0 and 1, or None; "
                f"got {count!r}."
            )
        check_number("alpha", self.alpha, at_least=0)
        check_number("tol", self.tol, at_least=0)
        check_option("pre_image", self.pre_image, ("ridge", "fixed_point"))
        check_option("eigen_solver", self.eigen_solver, ("auto", "dense", "arpack", "randomized"))
        if self.max_iter is not None:
            check_number("max_iter", self.max_iter, at_least=1, integer=True)
        if self.iterated_power != "auto":
            check_number("iterated_power", self.iterated_power, at_least=0, integer=True)
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, integer=True)
        check_flags(
            fit_inverse_transform=self.fit_inverse_transform,
            remove_zero_eig=self.remove_zero_eig,
            copy_X=self.copy_X,
        )

    def _check_inverse(self, X: Any) -> None:
        if self.pre_image == "fixed_point":
            self._rbf_kernel()
        if not self.fit_inverse_transform:
            return
        if is_precomputed(self.kernel):
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
        require_ridge_memory(self._kernel, as_matrix(X, "With fit_inverse_transform=True, X"))
        if self._kernel.needs_non_negative:
            raise ValueError(
                "Cannot fit_inverse_transform with a chi2 or intersection kernel: scores can be "
                "negative."
            )
        if self._kernel.specification.depends_on_positions():
            raise ValueError(
                "Cannot fit_inverse_transform with Columns or a gamma for each feature: the kernel "
                "would be applied to the scores, which have other columns. Select or scale the "
                "features beforehand or, for RBF on all columns, use pre_image='fixed_point'."
            )

    def _rbf_kernel(self) -> FittedKernel:
        if not self._kernel.is_gaussian:
            raise ParameterError(
                f"pre_image='fixed_point' needs the RBF kernel on all columns, got "
                f"kernel={self.kernel!r}."
            )
        return self._kernel

    @property
    def gamma_(self) -> float | Float64:
        """The value of gamma in the fitted kernel. As in scikit-learn, also if it takes none."""
        self._require_fitted()
        if self._kernel.gammas:
            return super().gamma_
        if self.gamma is None or isinstance(self.gamma, str):
            return 1 / getattr(self, "n_features_in_", 1)
        return np.array(self.gamma, np.float64) if np.ndim(self.gamma) else float(self.gamma)

    def _fit_components(self, gram: CentredGram, feature_names: Any) -> Float64 | None:
        """Set the eigenpairs, and return their axes if the solver had to find those itself."""
        wanted, state = self.n_components, self.random_state
        rng = np.random.default_rng(
            0 if state is None else check_random_state(state).randint(2**31)
        )
        may_iterate = self.eigen_solver != "dense"
        with progress(self.verbose, "KernelPCA", unit="step", measure="residual") as report:
            spectrum = Spectrum(
                gram, may_iterate, self.tol, self.max_iter, rng, report, feature_names
            )
            if wanted is not None and wanted < 1:
                values, vectors, variance = spectrum.explaining(float(wanted))
            else:
                count = min(int(wanted or gram.size), gram.size)
                values, vectors = spectrum.leading(count)
                variance = spectrum.variance(values)
                if wanted and not self.remove_zero_eig and (zeros := count - len(values)):
                    require_memory(24 * gram.size * count, "eigenvectors_", "Lower n_components.")
                    values = np.pad(values, (0, zeros))
                    vectors = np.pad(vectors, ((0, 0), (0, zeros)))
        self.eigenvalues_, self.eigenvectors_ = values, vectors
        self.explained_variance_ratio_ = values / (variance or 1.0)
        self.n_iter_, self._float32 = spectrum.steps, spectrum.float32
        axes = spectrum.axes
        return None if axes is None else np.pad(axes, ((0, 0), (0, len(values) - axes.shape[1])))

    def _fit_projection(self, gram: CentredGram, axes: Float64 | None) -> None:
        """Set what `transform` needs to return ``K(X, X_fit_) @ weights - offsets``.

        Weights that sum to zero centre the new rows' kernel values, without computing their means.
        """
        values = self.eigenvalues_
        weights = self.eigenvectors_ / np.sqrt(np.where(values > 0, values, np.inf))
        weights -= weights.mean(axis=0)
        self._offsets = gram.means @ weights
        self._weights, self._kernel_mean = weights, float(gram.means.mean())
        self._axes = self._shifted_rows = None
        if not gram.kernel.is_linear:
            return
        shift = np.zeros(gram.X.shape[1]) if gram.shift is None else gram.shift
        # The linear kernel has axes in the input space, unless sparse rows are the smaller form.
        if axes is not None:
            self._axes, self._weights = axes, np.empty((0, 0))
            self._offsets = (np.asarray(gram.X.mean(axis=0)).ravel() + shift) @ self._axes
        elif gram.X.shape[1] * len(values) <= gram.X.size + weights.size:
            self._axes, self._weights = gram.X.T @ weights, np.empty((0, 0))
            self._offsets += shift @ self._axes
        else:
            self._shifted_rows = None if gram.shift is None else gram.X
            self._offsets += (gram.X @ shift) @ weights

    @cached_property
    def _kernel_mean(self) -> float:
        """The mean of the Gram matrix. `fit` sets it, but models saved in format 1 lack it."""
        count = len(self.eigenvectors_)
        shares = np.full((count, 1), 1 / count)
        return float(self._kernel.matmul(self.X_fit_, self.X_fit_, shares).mean())

    @cached_property
    def _centre(self) -> Float64:
        """The mean of the training rows."""
        return np.asarray(self.X_fit_.astype(np.float64, copy=False).mean(axis=0)).ravel()

    @property
    def _basis(self) -> Any:
        return self.X_fit_ if self._shifted_rows is None else self._shifted_rows

    def _scores(self, X: Matrix, *, float32: bool = False) -> Float64:
        scores = evaluate(self._kernel, X, self._basis, self._weights, self._axes, float32=float32)
        scores -= self._offsets
        return scores

    def _project(self, rows: Float64) -> Float64:
        """Return the parts of centred rows that lie along the linear kernel's axes."""
        if self._axes is None:
            scores = (self._basis @ rows.T).T @ self._weights
            return np.asarray(scores @ self._weights.T @ self._basis)
        if not self._axes.size:
            return np.zeros_like(rows)
        axes = np.ascontiguousarray(self._axes.T)
        # Unlike BLAS, the core gives the same bits in any batch.
        return np.asarray(self._kernel.gram(self._kernel.gram(rows, axes), axes.T.copy()))

    def _training_scores(self) -> Float64:
        return np.asarray(self.eigenvectors_ * np.sqrt(self.eigenvalues_))


def rbf_kernel_pca(X: MatrixLike, gamma: Gamma, n_components: int) -> Floats:
    """Return the leading unit eigenvectors of the centred RBF Gram matrix.

    They are the principal components of the rows of X, each scaled to length 1. To project new
    rows, use `KernelPCA`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    gamma : float, array of shape (n_features,), "scale", "auto" or None
        The kernel is ``exp(-gamma |x - y|^2)``.
    n_components : int
        At most ``n_samples``.

    Returns
    -------
    ndarray of shape (n_samples, n_components)
        Orthonormal columns, in order of falling eigenvalue.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gramian import rbf_kernel_pca
    >>> X, moon = make_moons(100, random_state=123)
    >>> components = rbf_kernel_pca(X, gamma=15, n_components=2)
    >>> len(set(zip(moon, components[:, 0] > 0)))  # the first component's sign tells the moon
    2
    """
    X = as_matrix(X, "X")
    check_number("n_components", n_components, at_least=1, at_most=X.shape[0], integer=True)
    model = KernelPCA(n_components, kernel="rbf", gamma=gamma, copy_X=False).fit(X)
    vectors = model.eigenvectors_.copy()
    if (rank := np.count_nonzero(model.eigenvalues_)) < n_components:
        # Householder QR completes the columns with vectors of the null space.
        vectors[:, rank:] = np.linalg.qr(vectors)[0][:, rank:]
    return vectors.astype(X.dtype, copy=False)
