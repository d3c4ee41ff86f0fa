"""Leading eigenvalues that lie too close together for Lanczos, as those of a regular grid do.

Those of (shift - K)^-1 lie far apart if the shift is just above them (Ericsson and Ruhe, 1980), and
its Cholesky factor takes a small part of the time of an eigendecomposition.
"""

import numpy as np
from scipy import linalg

from gramian._linalg.dense import EPSILON
from gramian._linalg.lanczos import BlockLanczos
from gramian._runtime import tuning
from gramian._runtime.blas import single_threaded_blas
from gramian._types import Float64
from gramian.decomposition._centred_gram import CentredGram


def inverted_eigenpairs(
    gram: CentredGram, estimates: Float64, count: int, tolerance: float, rng: np.random.Generator
) -> tuple[Float64, Float64] | None:
    """Return `count` eigenpairs, given more Ritz values than that, or None if this route fails."""
    width, shift = len(estimates), 2 * estimates[0] - estimates[-1]
    shifted = gram.matrix()
    shifted *= -1
    shifted[np.diag_indices(gram.size)] += shift
    try:  # It succeeds only if no eigenvalue is above the shift.
        factor = linalg.cho_factor(shifted.T, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        return None
    start = rng.random((width, gram.size)) - 0.5
    solver = BlockLanczos(
        lambda V: linalg.cho_solve(factor, V, check_finite=False), start, width, rng
    )
    tolerances = None
    with single_threaded_blas():
        for _ in range(5 * tuning.TYPICAL_STEPS):
            solver.step(tolerances, width)
            inverses = solver.values[:width]
            tolerances = tolerance * (inverses - inverses[-1]) + 100 * EPSILON * inverses[0]
            tolerances[count:] = 1e4 * tolerances[count - 1]
            if (solver.residuals <= tolerances)[:count].all():
                return shift - 1 / inverses[:count], solver.vectors(count).T
    return None
