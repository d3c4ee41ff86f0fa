"""Moving rows towards the origin for the linear kernel, which the core cannot do for it."""

import numpy as np
import scipy.sparse as sp

from gramian._checks import is_sparse
from gramian._types import Float64, Matrix


def centred(X: Matrix, *, by_column: bool = False) -> tuple[Matrix, Float64 | None]:
    """Return X less a centre, and that centre, if X lies so far out that dot products would cancel.

    With coefficients that sum to zero, the shift changes only a model's intercept. A sparse X is
    shifted only in columns that are mostly non-zero. With `by_column`, one column that lies far out
    for its own spread is reason enough.
    """
    sample = X[:: max(1, X.shape[0] // 64)]
    if is_sparse(X):
        columns, counts = np.unique(sample.indices, return_counts=True)
        columns = columns[2 * counts > sample.shape[0]]
        sample = sample[:, columns].toarray()
    middle = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    with np.errstate(over="ignore"):  # the core reports such data
        offsets, spreads = np.square(middle), np.square(sample - middle).sum(axis=0) / len(sample)
        is_far = (offsets > 1e4 * spreads).any() if by_column else offsets.sum() > 4 * spreads.sum()
    if not is_far:
        return X, None
    if not is_sparse(X):
        return X - middle, middle
    centre = np.zeros(X.shape[1])
    centre[columns] = middle
    shifted = X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(centre[None])
    shifted.sum_duplicates()
    return shifted, centre
