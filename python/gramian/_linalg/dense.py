"""Symmetric matrices that are small enough to hold and to factor whole."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from gramian._checks import is_sparse
from gramian._runtime import tuning
from gramian._types import Float64, Floats, Matrix

EPSILON = float(np.finfo(np.float64).eps)
FLOAT32_EPSILON = float(np.finfo(np.float32).eps)


def column_dots(A: Floats, B: Floats) -> Float64:
    """Return the dot product of each column of A with the same column of B."""
    return np.asarray(np.einsum("ij,ij->j", A, B))


def divide_or_zero(top: Floats | float, bottom: Floats | float) -> Float64:
    """Divide, with 0 wherever `bottom` is 0."""
    out = np.zeros(np.broadcast_shapes(np.shape(top), np.shape(bottom)))
    return np.divide(top, bottom, out=out, where=bottom != 0)


def has_large_values(diagonal: Floats) -> bool:
    """Tell a kernel matrix that may look singular only because rounding has hidden features."""
    return bool(np.abs(diagonal).max() > 1e6)


def inverse_lower(L: Float64) -> Float64:
    """Invert a lower triangle by halves, in NumPy's BLAS: SciPy's threads would fight it."""
    if len(L) <= 48:
        # Transposed, the elimination exchanges no rows, and so keeps the zeros.
        return np.asarray(np.linalg.inv(L.T).T, np.float64)
    half = len(L) // 2
    inverse = np.zeros(L.shape)
    top = inverse[:half, :half] = inverse_lower(L[:half, :half])
    bottom = inverse[half:, half:] = inverse_lower(L[half:, half:])
    inverse[half:, :half] = -bottom @ (L[half:, :half] @ top)
    return inverse


def inverse_root(A: Float64, shift: Float64 | float) -> Float64:
    """Return R such that R' R is nearly the inverse of a semi-definite A plus a diagonal.

    The diagonal is raised by what rounding may have taken, so this suits preconditioners only.
    """
    shifted = A.copy()
    np.fill_diagonal(shifted, A.diagonal() * (1 + 64 * len(A) * EPSILON) + shift)
    try:
        return inverse_lower(np.asarray(np.linalg.cholesky(shifted), np.float64))
    except np.linalg.LinAlgError:
        root = pseudo_inverse_root(shifted)
        return np.pad(root, ((0, len(A) - len(root)), (0, 0)))


def pseudo_inverse_root(A: Float64) -> Float64:
    """Return R such that R' R is the pseudo-inverse of a semi-definite A, however it is scaled."""
    # A zero row has no scale, so roundoff in its entry of an eigenvector could dominate the others.
    nonzero = np.flatnonzero(A.diagonal() > 0)
    scale = np.sqrt(A.diagonal()[nonzero])[:, None]
    spectrum, vectors = np.linalg.eigh(A[np.ix_(nonzero, nonzero)] / scale / scale.T)
    kept = significant(spectrum, len(A)) > 0
    root = (vectors[:, kept] / scale / np.sqrt(spectrum[kept])).T
    null_space = np.linalg.qr(vectors[:, ~kept] / scale)[0]
    result = np.zeros((len(root), len(A)))
    result[:, nonzero] = root - root @ null_space @ null_space.T
    return result


def significant(spectrum: Float64, size: int) -> Float64:
    """Return the eigenvalues of a matrix of some size, with 0 for those that are rounding noise."""
    noise = (size + 16) * EPSILON * np.abs(spectrum).max(axis=0, initial=0)
    return np.where(np.abs(spectrum) > noise, spectrum, 0.0)


class SpectralInverse:
    """Multiplies column j by the pseudo-inverse of ``A + shifts[j] I``, for any symmetric A."""

    def __init__(self, A: Float64, shifts: Float64) -> None:
        spectrum, self._vectors = np.linalg.eigh(A)
        self._factors = divide_or_zero(1.0, significant(spectrum[:, None] + shifts, len(A)))

    def __call__(self, V: Float64) -> Float64:
        return np.asarray(self._vectors @ (self._factors * (self._vectors.T @ V)))


def candidate_solutions(A: Float64, B: Float64, *, may_be_regular: bool) -> Iterator[Float64]:
    """Yield ever more expensive solutions of a symmetric system that Cholesky cannot solve.

    Only their true residuals can tell which is best.
    """
    if may_be_regular:
        with suppress(np.linalg.LinAlgError):
            yield np.asarray(np.linalg.solve(A, B), np.float64)
    # Rows are rounded in proportion to their size, so more may survive once they are equilibrated.
    sizes = np.sqrt(np.abs(A.diagonal()))
    for is_equilibrated in (False, True):
        scale = np.where(is_equilibrated & (sizes > 0), sizes, 1.0)[:, None]
        spectrum, vectors = np.linalg.eigh(A / scale / scale.T)
        if not is_equilibrated:
            factors = divide_or_zero(1.0, significant(spectrum, len(A)))
            yield vectors @ (factors[:, None] * (vectors.T @ B))  # of least norm
        # Least squares on the leading eigenvectors, for several guesses at where noise begins.
        spectrum = np.abs(spectrum)
        counts = (spectrum > EPSILON * spectrum.max() * 4.0 ** np.arange(9)[:, None]).sum(axis=1)
        vectors = vectors[:, np.argsort(-spectrum)[: counts[0]]] / scale
        Q, R = np.linalg.qr(A @ vectors)
        for count in np.unique(counts):
            with suppress(np.linalg.LinAlgError):
                yield vectors[:, :count] @ np.linalg.solve(R[:count, :count], Q[:, :count].T @ B)


def _root_with_rows(root: Float64, rows: Float64) -> Float64:
    """Turn a root of the inverse of A into one of the inverse of ``A + rows' rows``."""
    _, sizes, axes = np.linalg.svd(rows @ root.T, full_matrices=len(rows) < len(root))
    turned = np.asarray(axes @ root, np.float64)
    turned[: len(sizes)] /= np.hypot(1, sizes)[:, None]
    return turned


def shifted_inverse(
    A: Float64, shifts: Float64, rows: Float64 | None = None
) -> Callable[[Float64], Float64]:
    """Return what multiplies column j by nearly the pseudo-inverse of ``A + shifts[j] I``.

    A is semi-definite, and its rows may differ in scale. With `rows`, A stands for
    ``A + rows' rows``, a sum in which those would round A away.
    """
    distinct = np.unique(shifts)
    if (
        rows is None
        and len(distinct) > tuning.EIGH_IN_CHOLESKYS / 4
        and distinct[0] > 64 * len(A) * EPSILON * A.trace()
    ):
        return SpectralInverse(A, shifts)
    roots = [inverse_root(A, shift) if shift else pseudo_inverse_root(A) for shift in distinct]
    if rows is not None:
        roots = [_root_with_rows(root, rows) for root in roots]

    def multiply(V: Float64) -> Float64:
        out = np.empty(V.shape)
        for shift, root in zip(distinct, roots, strict=True):
            out[:, shifts == shift] = root.T @ (root @ V[:, shifts == shift])
        return out

    return multiply


def column_squares(X: Matrix, weights: Float64) -> Float64:
    """Return the weighted sum of squares of each column."""
    if is_sparse(X):
        terms = weights.repeat(np.diff(X.indptr)) * X.data**2
        return np.asarray(np.bincount(X.indices, terms, X.shape[1]), np.float64)
    return np.asarray(np.einsum("i,ij,ij->j", weights, X, X))
