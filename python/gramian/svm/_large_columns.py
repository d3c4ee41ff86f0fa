"""Linear SVMs beside columns in large units, such as a timestamp.

Such a column makes SMO crawl, and rounds the other columns out of the kernel. But its weight is so
small that the penalty on it hardly matters. So the solver gets the column scaled down, and its
solution is carried back to the real problem, with the KKT gap that it has there.
"""

import math
from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._checks import as_dense, is_sparse
from gramian._types import Float64, Indices, Matrix
from gramian.svm._dual import Dual, Samples, Solved, most_steps, worst_gap

_MOST_COLUMNS = 32
# The first size tried, relative to the other columns together. SMO's steps grow in proportion to
# it, and the error of the scaled problem falls with its square.
_FIRST_SIZE = 4
_GROWTH = 10


def solve(dual: Dual, X: Matrix, start: Float64 | None) -> list[Solved]:
    """Return the best solutions with the largest columns scaled down, or none if all are small."""
    samples, best = dual.samples, list[Solved]()
    range_of_values = np.ptp(samples.targets) if len(samples.targets) else 1.0
    least_size = math.sqrt(range_of_values / min(dual.penalties) / samples.bounds.mean())
    for scaling in _scalings(X, least_size):
        values = scaling.apply(X)
        # Half of the tolerance is left for the way back.
        path = dual._replace(tol=dual.tol / 2).solve(values, start, most_steps(best))
        is_solved, rows = worst_gap(path) <= dual.tol / 2, values[samples.rows]
        path = [
            _carried_back(solved, dual, C, rows, scaling)
            for C, solved in zip(dual.penalties, path, strict=True)
        ]
        best = best_of(best, path, samples)
        start = best[0].coefficients
        if not is_solved or worst_gap(best) <= dual.tol:
            break
    return best


def best_of(earlier: list[Solved], later: list[Solved], samples: Samples) -> list[Solved]:
    """Return the later solutions, with the earlier one for each pair where that is good enough."""
    for old, new in zip(earlier, later, strict=False):
        old.outcomes.steps[:] = new.outcomes.steps
        is_kept = old.outcomes.gap <= np.maximum(old.outcomes.tolerance, new.outcomes.scaled_gap)
        by_pair: list[Any] = [(*solved.outcomes, solved.normals) for solved in (old, new)]
        for kept, values in zip(*by_pair, strict=True):
            values[is_kept] = kept[is_kept]
        for places in compress(samples.pairs(), is_kept):
            new.coefficients[places] = old.coefficients[places]
    return later


class _Scaling(NamedTuple):
    """The large columns, and the factor for each."""

    columns: Indices
    factors: Float64

    def apply(self, X: Matrix) -> Matrix:
        """Return a scaled copy of X."""
        factors = np.ones(X.shape[1])
        factors[self.columns] = self.factors
        if is_sparse(X):
            return sp.csr_array((X.data * factors[X.indices], X.indices, X.indptr), X.shape)
        return X * factors


def _scalings(X: Matrix, least_size: float) -> Iterator[_Scaling]:
    """Yield scalings that bring the largest columns down, by less each time.

    Below `least_size`, the penalty on a column's weight matters whatever the other columns are.
    """
    values = X.data if is_sparse(X) else X
    largest = float(max(values.max(initial=0), -values.min(initial=0)))
    if not 2 * _FIRST_SIZE * least_size < largest < 1e150:
        return
    if is_sparse(X):
        columns, places = np.unique(X.indices, return_inverse=True)
        squares = np.bincount(places, np.square(values, dtype=np.float64))
    else:
        columns, squares = np.arange(X.shape[1]), np.einsum("ij,ij->j", X, X, dtype=np.float64)
    sizes = np.sqrt(squares / X.shape[0])
    used = np.sort(sizes[sizes > 0])
    others = used[: len(used) - min(_MOST_COLUMNS, 3 * len(used) // 4)]
    size = _FIRST_SIZE * max(least_size, float(np.linalg.norm(others)))
    large = np.flatnonzero(sizes > 2 * size)
    while (sizes[large] > 2 * size).any():
        yield _Scaling(columns[large], np.minimum(size / sizes[large], 1))
        size *= _GROWTH


def _carried_back(solved: Solved, dual: Dual, C: float, X: Matrix, scaling: _Scaling) -> Solved:
    """Change a solution for the samples' scaled rows X into one of the real problem.

    The large columns keep their share of each decision value. That takes a small move of the free
    coefficients, which shifts the other columns' share and so adds to the gap.
    """
    (coefficients, outcomes, _), (large, factors) = solved, scaling
    relief, normals = 1 - factors**2, np.zeros((len(outcomes.gap), X.shape[1]))
    outcomes.tolerance[:] *= 2
    for pair, (slots, rows) in enumerate(dual.samples.pairs()):
        own, b, bounds = X[rows], coefficients[slots, rows], C * dual.samples.bounds[rows]
        if not b.any():  # as where a class has no weight
            continue
        columns = as_dense(own[:, large])
        weights = b @ columns
        if dual.formulation == "nu_svc":  # its coefficients have been divided by the margin
            bounds *= np.max(np.abs(b) / bounds)
        sums = [b > 0, b < 0] if dual.formulation.startswith("nu") else [np.ones(len(b))]
        wanted = np.concatenate([-relief * weights, np.zeros(len(sums))])
        move = _small_move(b, bounds, np.vstack([columns.T, *sums]), wanted)
        if move is None:  # so these coefficients give the large columns far too much weight
            outcomes.gap[pair] += np.ptp(columns @ (weights * relief / factors**2))
        else:
            shift = move @ own
            shift[large] = 0
            outcomes.gap[pair] += np.ptp(own @ shift)
            coefficients[slots, rows] = b = b + move
        normals[pair] = b @ own
        normals[pair, large] = weights * factors
        outcomes.objective[pair] -= relief @ weights**2 / 2
    outcomes.scaled_gap[:] = outcomes.gap  # the real problem can have other outliers
    return Solved(coefficients, outcomes, normals)


def _small_move(b: Float64, bounds: Float64, effects: Float64, wanted: Float64) -> Float64 | None:
    """Solve effects @ move = wanted, if that leaves each coefficient within its bounds."""
    room = np.maximum(np.minimum(np.abs(b), bounds - np.abs(b)), 0)
    move, free = np.zeros(len(b)), np.flatnonzero(room)
    sizes = np.abs(effects) @ np.abs(b) + np.finfo(float).tiny
    system = effects[:, free] * room[free] / sizes[:, None]
    shares = np.linalg.lstsq(system, wanted / sizes, rcond=None)[0]
    move[free] = room[free] * shares
    is_met = (np.abs(effects @ move - wanted) <= 1e-14 * sizes).all()
    return move if is_met and np.abs(shares).max(initial=0) < 1 else None
