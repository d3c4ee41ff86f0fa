"""Eigenpairs by factorisation. Values come largest first, and vectors are columns."""

import numpy as np
from scipy import linalg

from gramian._linalg.dense import EPSILON
from gramian._runtime import tuning
from gramian._runtime.blas import single_threaded_blas
from gramian._types import Float64
from gramian.decomposition._centred_gram import CentredGram


def is_small_share(count: int, size: int) -> bool:
    """Tell whether LAPACK finds this many eigenpairs faster than it finds all."""
    return 8 * count <= size


def dense_eigenpairs(gram: CentredGram, count: int) -> tuple[Float64, Float64]:
    """Return the `count` leading eigenpairs or more. Those of eigenvalue zero may be left out."""
    K = gram.matrix()
    if (factor := _low_rank_factor(gram, K)) is not None:
        return factor_eigenpairs(gram, factor, count)
    return _leading_eigenpairs(K, count)


def factor_eigenpairs(gram: CentredGram, F: Float64, count: int) -> tuple[Float64, Float64]:
    """Return up to `count` eigenpairs of the centred matrix F F', from the smaller F' F."""
    values, axes = _leading_eigenpairs(F.T @ F, count)
    count = min(count, int(np.count_nonzero(values > gram.zero_level(values.max(initial=0)))))
    values = values[:count]
    vectors = F @ (axes[:, :count] / np.sqrt(values))
    if count and values[-1] < 1e-4 * values[0]:
        # Small components have picked up magnified errors from large ones: Cholesky QR undoes that.
        vectors = vectors @ np.linalg.inv(np.linalg.cholesky(vectors.T @ vectors)).T
    return values, vectors


def _leading_eigenpairs(K: Float64, count: int) -> tuple[Float64, Float64]:
    n = len(K)
    if is_small_share(count, n):
        values, vectors = linalg.eigh(K.T, subset_by_index=(n - count, n - 1), check_finite=False)
        if len(values) == count:  # bisection can come back short where eigenvalues repeat
            return values[::-1], vectors[:, ::-1]
    values, vectors = np.linalg.eigh(K.T)
    return values[::-1], vectors[:, ::-1]


def _low_rank_factor(gram: CentredGram, K: Float64) -> Float64 | None:
    """Return a narrow F with F F' = K to rounding error, if pivoted Cholesky finds one.

    The attempt costs a twentieth of an eigendecomposition. It succeeds for polynomial and cosine
    kernels and for smooth kernels on few features, whose spectra are mostly zero.
    """
    n = len(K)
    if n < 200 or _has_high_rank(K, 1e3 * EPSILON * gram.magnitude):
        return None
    with single_threaded_blas():  # SciPy's threads would spin while NumPy's work
        packed, pivots, rank, _ = linalg.lapack.dpstrf(
            K.T, tol=16 * EPSILON * gram.magnitude / n, lower=True
        )
    if not 0 < rank <= tuning.NARROW_SHARE * n:
        return None
    F = np.empty((n, rank))
    F[pivots - 1] = np.tril(packed[:, :rank])
    # The pivots also run out on an indefinite matrix, so measure what is left.
    probes = np.random.default_rng(0).standard_normal((n, 4))
    images = K @ probes
    error = np.abs(images - F @ (F.T @ probes)).max() * n**0.5
    return F if error <= gram.zero_level(np.abs(images).max()) * 16 else None


def _has_high_rank(K: Float64, least_pivot: float) -> bool:
    """Tell from a corner of K, for a tenth of the cost, that no narrow factor exists."""
    corner = slice(int(tuning.NARROW_SHARE * len(K)))
    try:
        return bool(np.linalg.cholesky(K[corner, corner]).diagonal().min() ** 2 > least_pivot)
    except np.linalg.LinAlgError:
        return False
