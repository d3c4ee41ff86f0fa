"""An orthonormal basis for the span of some rows, whatever the scales of their columns.

A kernel matrix sums over the columns, and rounds the small ones away. Householder QR leaves each
column an error in proportion to its own size, but that is not enough: if large columns are linearly
dependent, as sparse ones often are, their roundoff error mixes with the small columns. So the rows
are first reduced to an echelon form in which dependent columns are exactly zero (Hough and Vavasis,
"Complete orthogonal decomposition for weighted least squares").
"""

import numpy as np
from scipy import linalg

from gramian._checks import is_sparse
from gramian._linalg.dense import EPSILON, column_dots, column_squares
from gramian._runtime import tuning
from gramian._types import Float64, Indices, Matrix

# The pivots of one elimination step differ in norm by at most this factor.
_MAX_PIVOT_RATIO = 1e3


def row_span(A: Matrix, rows: Indices, *, of_differences: bool = False) -> Float64:
    """Return orthonormal columns that span some rows of A, or the differences between them.

    The rows' coordinates along them fall in size, so that scaling those coordinates undoes what
    the scales of A's columns did to its condition.
    """
    squares = column_squares(A, np.bincount(rows, minlength=A.shape[0]).astype(float))
    columns = np.flatnonzero(squares)
    block = A[rows][:, columns].toarray() if is_sparse(A) else A[np.ix_(rows, columns)]
    if of_differences:
        # An outlier as the origin would round away the differences between the other rows.
        block -= block[np.einsum("ij,ij,j->i", block, block, 1 / squares[columns]).argmin()].copy()
    pivots = _reduce_to_echelon_form(block)
    if len(pivots) == 0:
        return np.zeros((A.shape[1], 0))
    # With the pivots first, each reflection mixes only columns of similar size.
    order = np.concatenate([pivots, np.setdiff1d(np.arange(len(columns)), pivots)])
    echelon = block[: len(pivots)]
    for row in echelon:
        row[:] = row[order]
    Q = linalg.qr(echelon.T, overwrite_a=True, mode="economic")[0]
    # The basis overwrites Q where it can: each may be the largest array of a fit.
    basis = Q if len(Q) == A.shape[1] else np.zeros((len(pivots), A.shape[1])).T
    for column, source in zip(basis.T, Q.T, strict=True):
        column[columns[order]] = source.copy()
    return np.asarray(basis)


def _reduce_to_echelon_form(block: Float64) -> Indices:
    """Overwrite the leading rows of `block` with a basis of its rows, and return their pivots.

    This is QR with column pivoting, in steps of pivots of similar size. After each step, a column
    whose remainder is within its roundoff error is set to zero.
    """
    row_count, column_count = block.shape
    norms = np.sqrt(column_dots(block, block))
    # Each column's roundoff error is EPSILON times this.
    error_scales, tolerance = norms.copy(), 4 * EPSILON * np.sqrt(row_count + 16)
    pivots, candidate_limit = np.empty(0, np.intp), 2 * row_count
    while len(pivots) < row_count and norms.any():
        remainder, min_norm = block[len(pivots) :], norms.max() / _MAX_PIVOT_RATIO
        candidate_count = min(np.count_nonzero(norms > min_norm), candidate_limit)
        candidates = np.argsort(-norms, kind="stable")[:candidate_count]
        # Pivoting is slow, so it sees more columns only after the largest had too low a rank.
        candidate_limit = min(2 * candidate_limit, column_count)
        (reflectors, factors), R, order = linalg.qr(
            remainder[:, candidates], overwrite_a=True, mode="raw", pivoting=True
        )
        candidates = candidates[order[: len(R)]]
        is_pivot = np.abs(R.diagonal()) > np.maximum(min_norm, tolerance * error_scales[candidates])
        rank = max(1, int(np.logical_and.accumulate(is_pivot).sum()))
        new_pivots, triangle = candidates[:rank], R[:rank, :rank]
        pivots = np.concatenate([pivots, new_pivots])
        pivot_error_scales = error_scales[new_pivots]
        for part in tuning.blocks(column_count, len(remainder), least=256):
            rotated = linalg.lapack.dormqr(
                "L",
                "T",
                reflectors[:, :rank],
                factors[:rank],
                remainder[:, part],
                64 * (column_count + 65),
            )[0]
            remainder[:, part] = rotated
            if rank < len(remainder):
                # A column inherits the errors of the pivots that it is a combination of.
                coefficients = linalg.solve_triangular(triangle, rotated[:rank])
                inherited = np.linalg.norm(pivot_error_scales[:, None] * coefficients, axis=0)
                error_scales[part] = np.hypot(error_scales[part], inherited)
        remainder[:, new_pivots] = 0
        remainder[:rank, new_pivots] = triangle
        norms = np.sqrt(column_dots(remainder[rank:], remainder[rank:]))
        is_dependent = norms <= tolerance * error_scales
        remainder[rank:, is_dependent] = norms[is_dependent] = 0
    return pivots
