"""A singular value decomposition that columns in large units do not spoil.

The usual one leaves every value an error in proportion to the largest. Preconditioned Jacobi
rotations leave each column one in proportion to its own size, but take several times as long (Drmač
and Veselić, "New fast and accurate Jacobi SVD algorithm").
"""

import numpy as np
from scipy.linalg import lapack

from gramian._linalg.dense import EPSILON, column_dots
from gramian._types import Float64


def graded_svd(A: Float64, shift: float) -> tuple[Float64, Float64, Float64, Float64]:
    """Return U, s and V with ``A = U diag(s) V'``, and the rounding error of each value in s.

    Errors that are small beside ``sqrt(s^2 + shift)`` do not matter. A value within its error is 0.
    """
    U, values, V = np.linalg.svd(A, full_matrices=False)
    V, errors = V.T, np.full(len(values), EPSILON * values[0])
    if errors[0] > 1e-10 * np.hypot(values[-1], np.sqrt(shift)):
        is_wide = A.shape[0] < A.shape[1]
        # joba=2 allows for both rows and columns of any size.
        found, left, right, scales, _, failure = lapack.dgejsv(
            A.T if is_wide else A, joba=2, jobp=0
        )
        if not failure:
            U, V = (right, left) if is_wide else (left, right)
            values = found * (scales[0] / scales[1])
            errors = EPSILON * (np.sqrt(column_dots(A, A)) @ np.abs(V))
    return U, np.where(values > 8 * errors, values, 0.0), V, errors
