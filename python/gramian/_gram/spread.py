"""How far rows lie from their mean, which sets gamma="scale" for the Laplacian and chi2 kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gramian._checks import is_sparse
from gramian._runtime import tuning
from gramian._types import Float64, Indices, Matrix

# A function of entries and of their columns' centres.
type _Term = Callable[[Any, Float64], Any]


def absolute_difference(x: Any, centre: Float64) -> Any:
    """Return one feature's term of the Manhattan distance."""
    return np.abs(x - centre)


def chi_squared(x: Any, centre: Float64) -> Any:
    """Return one feature's term of that distance. Negative entries are refused later."""
    difference, total = x - centre, np.abs(x) + np.abs(centre)
    return difference * (difference / np.where(total > 0, total, 1))


def mean_distance_to_centre(distance: _Term, X: Matrix, weights: Float64 | None) -> float:
    """Return the mean distance, a sum of these terms, from the rows to their mean."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    if is_sparse(X):
        used, columns = np.unique(X.indices, return_inverse=True)
        sums, centre = partial(_sparse_sums, X, columns, weights), np.zeros(len(used))
    else:
        sums, centre = partial(_dense_sums, X, weights), np.zeros(X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):  # the caller reports a gamma out of range
        for _ in range(2):  # the second pass leaves a large constant column no rounding error
            centre += sums(np.subtract, centre) / weights.sum()
        return float(sums(distance, centre).sum() / weights.sum())


def _dense_sums(X: Matrix, weights: Float64, term: _Term, centre: Float64) -> Any:
    blocks = tuning.batches(len(X), max(1, tuning.CACHED_VALUES // X.shape[1]))
    return sum(np.einsum("i,ij->j", weights[rows], term(X[rows], centre)) for rows in blocks)


def _sparse_sums(
    X: Matrix, columns: Indices, weights: Float64, term: _Term, centre: Float64
) -> Any:
    entry_weights = weights.repeat(np.diff(X.indptr))
    has_zeros = np.bincount(columns) < len(weights)
    zeros = has_zeros * (weights.sum() - np.bincount(columns, entry_weights)) * term(0.0, centre)
    return zeros + np.bincount(columns, entry_weights * term(X.data, centre[columns]))
