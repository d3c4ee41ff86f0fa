"""Squared distances in feature space from rows to the span of the components (Hoffmann, 2007)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gramian._checks import as_dense, count_rows, is_sparse, take_rows
from gramian._gram.callables import in_floats_like
from gramian._gram.kernel import FittedKernel
from gramian._runtime import tuning
from gramian._types import Float64, Floats, Matrix

# The share of its terms up to which a difference may be the error of float32 kernel values.
_ROUNDING = 1e-5


def kernel_distances(
    kernel: FittedKernel, X: Any, basis: Any, weights: Float64, offsets: Float64, mean: float
) -> Float64:
    """Return the centred K(x, x) less the squared scores, ``K(X, basis) @ weights - offsets``.

    `mean` is that of K(basis, basis). The difference cancels, so all of it is in float64.
    """
    # One more column gives each row's mean kernel value in the same pass.
    weights = np.column_stack([weights, np.full(len(weights), 1 / len(weights))])
    diagonal = _diagonal(kernel, X, basis)
    distances = diagonal + mean
    for rows in tuning.blocks(len(distances), weights.shape[1]):
        products = kernel.matmul(take_rows(X, rows), basis, weights)
        distances[rows] -= 2 * products[:, -1] + _squared_norms(products[:, :-1] - offsets)
    if kernel.is_definite:
        return np.maximum(distances, 0)
    is_rounding = (distances < 0) & (-distances <= _ROUNDING * (np.abs(diagonal) + abs(mean)))
    return np.where(is_rounding, 0, distances)


def linear_distances(
    kernel: FittedKernel,
    X: Matrix,
    centre: Float64,
    scores_of: Callable[[Matrix], Float64],
    project: Callable[[Float64], Float64],
) -> Float64:
    """Return the squared length of what `project` leaves of each centred row.

    Unlike a difference of squares, that loses nothing to offsets or to columns in large units.
    """
    distances, pending = np.empty(X.shape[0]), np.arange(X.shape[0])
    if is_sparse(X):  # only the rows whose difference cancels are made dense
        squares = kernel.diagonal(X) + centre @ centre
        distances = squares - 2 * (X @ centre) - _squared_norms(scores_of(X))
        pending = np.flatnonzero(distances <= _ROUNDING * squares)
    for part in tuning.blocks(len(pending), len(centre)):
        residuals = np.subtract(as_dense(X[pending[part]]), centre, order="C")
        residuals -= project(residuals)
        distances[pending[part]] = kernel.diagonal(residuals)
    return distances


def _squared_norms(scores: Floats) -> Float64:
    """Sum along contiguous rows, whose order of additions does not depend on the batch."""
    return np.asarray(np.square(scores, order="C").sum(axis=1))


def _diagonal(kernel: FittedKernel, X: Any, basis: Any) -> Float64:
    """Return K(x, x) for new rows."""
    if kernel.is_native:
        return np.asarray(kernel.diagonal(X), np.float64)
    if kernel.needs_whole_set:
        _require_pairwise(kernel, basis)
    X = in_floats_like(basis, X)
    parts = tuning.batches(count_rows(X), 32 if kernel.needs_whole_set else 1)
    return np.concatenate([kernel.gram(take_rows(X, rows)).diagonal().copy() for rows in parts])


def _require_pairwise(kernel: FittedKernel, basis: Any) -> None:
    """Refuse a function whose values change with the other rows of its second argument."""
    count = min(8, (count_rows(basis) + 1) // 2)
    head = take_rows(basis, slice(count))
    among_all = kernel.gram(head, basis)[:, :count]
    if np.abs(kernel.gram(head) - among_all).max() > _ROUNDING * np.abs(among_all).max():
        raise ValueError(
            "score_samples needs K(x, x) for new rows, but kernel takes something, such as a mean "
            "or a width, from all rows of its second argument. Compute that from the training "
            "rows beforehand, and pass it in kernel_params."
        )
