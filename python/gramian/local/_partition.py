"""Cutting the input space into overlapping cells, by a tree of hyperplanes.

Cells with a model each are from Meister and Steinwart, "Optimal learning rates for localized SVMs"
(2016), and Thomann et al., "Spatial decompositions for large scale SVMs" (2017). Here a cell also
borrows the rows nearest to it, and its predictions fade out over the same margin.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian import _core
from gramian._checks import as_dense
from gramian._runtime import tuning
from gramian._types import Float64, Indices, Matrix

# The rows that a cell borrows, as a share of `cell_size`.
OVERLAP = 0.25
# The sampled rows for each full cell, which fix its size to about an eighth, and the fewest in all.
_SAMPLES_PER_CELL, _FEWEST_SAMPLES = 64, 2048
# Two-means takes so many steps on at most so many rows.
_MEANS_STEPS, _MEANS_ROWS = 6, 256
# From this share of nonzero values, those rows are made dense.
_DENSE_SHARE = 0.05
# A cut leaves this share of the rows on either side, unless equal rows prevent that.
_SMALLEST_SIDE = 0.3


class Partition:
    """A tree of cuts. cpp/local/cell_tree.hpp describes the arrays, and a row's shares."""

    def __init__(
        self, normals: Matrix, thresholds: Float64, children: Indices, reaches: Float64
    ) -> None:
        self.arrays = normals, thresholds, children, reaches
        self.cell_count = len(thresholds) + 1
        self.locate = _core.CellTree(*self.arrays).locate

    def __reduce__(self) -> tuple[Any, ...]:
        return Partition, self.arrays

    def shares(self, X: Matrix) -> Matrix:
        """Return a sparse matrix of each row's share in each cell."""
        return sp.csr_array(self.locate(X), shape=(X.shape[0], self.cell_count))


def sample_positions(
    count: int, cell_size: int, rng: np.random.Generator, min_size: int = 0
) -> Indices:
    """Return the rows from which the cells are built, in order."""
    size = max(_FEWEST_SAMPLES, min_size, int(count * min(_SAMPLES_PER_CELL / cell_size, 1 / 8)))
    if size >= count:
        return np.arange(count)
    # One from each of equal stretches: no array as long as the data, and no stretch is missed.
    edges = np.linspace(0, count, size + 1).astype(np.intp)
    return rng.integers(edges[:-1], edges[1:])


class _Node(NamedTuple):
    """The sampled rows inside a region, and all those that are within `horizon` of it."""

    inside: Indices
    outside: Indices
    distances: Float64
    horizon: float
    parent: tuple[int, int] | None  # a cut, and its side

    def nearest(self, count: int) -> _Node:
        """Draw in the horizon until at most `count` outside rows remain, or the nearest ties."""
        horizon = self.horizon
        if len(apart := self.distances[self.distances > 0]) > count:
            horizon = min(horizon, np.partition(apart, count)[count])
        near = self.distances < horizon
        return self._replace(
            outside=self.outside[near], distances=self.distances[near], horizon=horizon
        )


def build_partition(
    X: Matrix, cell_size: float, rng: np.random.Generator, check_in: Callable[[], None]
) -> Partition:
    """Cut until no cell has more than `cell_size` rows of the sample X, unless they are equal."""
    X = X.astype(np.float64, copy=False)
    borrowed = max(1, round(OVERLAP * cell_size))
    thresholds: list[float] = []
    normals, children, reaches = [], [], []
    pending = [_Node(np.arange(X.shape[0]), np.arange(0), np.empty(0), np.inf, None)]
    cell_count = 0
    while pending:
        check_in()
        node = pending.pop()
        cut = _choose_cut(X, node.inside, rng) if len(node.inside) > cell_size else None
        if cut is None:
            child, cell_count = ~cell_count, cell_count + 1
            reach = node.nearest(borrowed).horizon
            reach = node.distances.max(initial=0) if reach == np.inf else reach
        else:
            child, reach = len(thresholds), 0.0
            normal, threshold, heights = cut
            outer_heights = _project(X, node.outside, normal) - threshold
            for side, sign in ((1, 1), (0, -1)):
                is_inside = (heights > 0) == side
                beyond = np.hypot(node.distances, np.minimum(sign * outer_heights, 0))
                part = _Node(
                    node.inside[is_inside],
                    np.concatenate([node.outside, node.inside[~is_inside]]),
                    np.concatenate([beyond, np.abs(heights[~is_inside])]),
                    node.horizon,
                    (child, side),
                )
                # Distances only grow further down, so far rows can be left behind.
                pending.append(part.nearest(len(part.inside) + borrowed))
            normals.append(sp.csr_array(normal[None]))
            thresholds.append(threshold)
            children.append([0, 0])
            reaches.append([0.0, 0.0])
        if node.parent is not None:
            cut_index, side = node.parent
            children[cut_index][side] = child
            reaches[cut_index][side] = max(reach, np.finfo(float).tiny)
    for cut_index in reversed(range(len(children))):
        for side, child in enumerate(children[cut_index]):
            if child >= 0:
                reaches[cut_index][side] = max(reaches[child])
    return Partition(
        sp.vstack([sp.csr_array((0, X.shape[1])), *normals], format="csr"),
        np.array(thresholds, np.float64),
        np.array(children, np.intp).reshape(-1, 2),
        np.array(reaches, np.float64).reshape(-1, 2),
    )


def _project(X: Matrix, rows: Indices, normal: Float64) -> Float64:
    blocks = tuning.blocks(len(rows), X.size // X.shape[0])
    return np.concatenate([np.empty(0), *(_core.project(X[rows[part]], normal) for part in blocks)])


def _choose_cut(
    X: Matrix, rows: Indices, rng: np.random.Generator
) -> tuple[Float64, float, Float64] | None:
    """Return a unit normal, a threshold and the rows' heights above it, unless they are equal."""
    shuffled = rng.permutation(rows)
    # Where nearly all rows are copies of the first, any part may be the one that has others.
    parts = (np.append(rows[0], shuffled[part]) for part in tuning.batches(len(rows), _MEANS_ROWS))
    normals = (_two_means_direction(X[part], rng) for part in parts)
    if (normal := next((normal for normal in normals if normal is not None), None)) is None:
        return None
    heights = _project(X, rows, normal)
    ordered, count = np.sort(heights), len(rows)
    middles = ordered[:-1] / 2 + ordered[1:] / 2
    below = np.flatnonzero((ordered[:-1] < middles) & (middles < ordered[1:])) + 1
    if not len(below):
        return None
    smaller = np.minimum(below, count - below)
    below = below[smaller >= min(_SMALLEST_SIDE * count, int(smaller.max()))]
    # Of those, the cut with the most variance between its sides tends to lie in a gap.
    centred = (ordered - ordered[count // 2]) / (ordered[-1] - ordered[0])
    sums = np.cumsum(centred - centred.mean())[below - 1]
    threshold = middles[below[np.argmax(sums**2 / below / (count - below))] - 1]
    return normal, float(threshold), heights - threshold


def _two_means_direction(X: Matrix, rng: np.random.Generator) -> Float64 | None:
    """Return the unit vector between two centres of the rows, or None if they are all equal."""
    direction = np.zeros(X.shape[1])
    # Differences from one row lose no digits far from the origin.
    X = X - X[np.zeros(X.shape[0], np.intp)]
    used = X.nonzero()[1]
    columns = np.flatnonzero(np.bincount(used))
    X = X[:, columns]
    # The storage follows the values alone, so that rounding settles ties in one way.
    is_dense = len(used) > _DENSE_SHARE * X.shape[0] * len(columns)
    X = np.ascontiguousarray(as_dense(X)) if is_dense else sp.csr_array(X).sorted_indices()
    if not len(used) or (size := abs(X).max()) == np.inf:
        return None
    X = X / size
    weights = rng.standard_normal(X.shape[0])
    for _ in range(_MEANS_STEPS):
        between = X.T @ weights
        heights = X @ between
        # The median resists outliers, but may have all ties on one side.
        is_above = heights > np.sort(heights)[(len(heights) - 1) // 2]
        is_above = is_above if is_above.any() else heights == heights.max()
        if is_above.all():
            break
        weights = np.where(is_above, 1 / is_above.sum(), -1 / (~is_above).sum())
    direction[columns] = between / np.abs(between).max()
    return np.asarray(direction / np.linalg.norm(direction))
