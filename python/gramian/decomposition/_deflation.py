"""Linear components that a column in large units rounds out of the Gram and covariance matrices.

The components that are found are taken out of the rows, which leaves each column an error in
proportion to its own size. What remains is solved in the same way.
"""

from collections.abc import Callable

import numpy as np

from gramian._linalg.dense import EPSILON, FLOAT32_EPSILON, column_dots
from gramian._types import Float64
from gramian.decomposition._centred_gram import CentredGram

# One solve gives accurate axes down to this share of its largest eigenvalue.
RESOLVED = 1e-8


def deflated_components(
    gram: CentredGram,
    pairs: tuple[Float64, Float64],
    count: int,
    solve: Callable[[CentredGram, int], tuple[Float64, Float64]],
) -> tuple[Float64, Float64, Float64]:
    """Return up to `count` eigenvalues, eigenvectors and axes, given a first solve's `pairs`."""
    F = gram.features()
    # The data's own rounding errors are in proportion to the columns before centring.
    offsets = np.asarray(gram.X.mean(axis=0)).ravel() + (0 if gram.shift is None else gram.shift)
    squares = column_dots(F, F) + len(F) * offsets**2
    epsilon = max(16 * EPSILON, gram.has_float32_input * FLOAT32_EPSILON / 2)
    found_values, found_vectors = np.empty(0), np.empty((len(F), 0))
    axes = np.empty((F.shape[1], 0))
    while len(pairs[0]):
        is_resolved = pairs[0] > 100 * RESOLVED * pairs[0][0]
        values, vectors = pairs[0][is_resolved], pairs[1][:, is_resolved]
        new = F.T @ vectors / np.sqrt(values)
        new -= axes @ (axes.T @ new)
        is_real = values > epsilon**2 * (squares @ new**2)
        # Once the rank is used up, all that remains is a trace of the components so far.
        is_real &= np.linalg.norm(found_vectors.T @ vectors, axis=0) < 0.5
        found_values = np.append(found_values, values[is_real])[:count]
        found_vectors = np.hstack([found_vectors, vectors[:, is_real]])[:, :count]
        axes = np.hstack([axes, new[:, is_real]])[:, :count]
        if len(found_values) == min(count, F.shape[1]) or not is_real.any():
            break
        for _ in range(2):  # the second pass removes what rounding leaves of the first
            F -= F @ new @ new.T
        pairs = solve(CentredGram(gram.kernel, F), count - len(found_values))
    return found_values, found_vectors, axes
