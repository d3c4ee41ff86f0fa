"""The training rows that travel to a cell's fit."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from gramian._checks import count_rows, is_sparse, take_rows
from gramian._data.duplicates import are_duplicates_coincidental, label_duplicates
from gramian._runtime import tuning
from gramian._types import Float64, Indices, Matrix

# A row with this fraction of the total weight is a frequent value, which new data repeats.
_FREQUENT_ROW_FRACTION = 0.05


class TrainingRows(NamedTuple):
    """Some samples. A classifier's y holds positions among its classes."""

    X: Any
    y: NDArray[Any]
    weights: Float64 | None

    def take(self, positions: Indices | slice) -> TrainingRows:
        """Return some of the samples."""
        weights = None if self.weights is None else self.weights[positions]
        return TrainingRows(take_rows(self.X, positions), self.y[positions], weights)

    def merge_copies(self, points: Matrix, run: int | None = None) -> TrainingRows:
        """Replace samples with equal `points` and y by one with their total weight.

        With `run`, so many at a time that have equal points and the nearest y are replaced by their
        mean. The result does not depend on the order of the samples.
        """
        points = sp.csr_array(points, dtype=np.float64, copy=True)
        points.eliminate_zeros()
        entries = np.column_stack([points.indices, points.data])
        keys = [
            entries[a:b].tobytes() for a, b in zip(points.indptr, points.indptr[1:], strict=False)
        ]
        point = np.unique(np.array(keys, object), return_inverse=True)[1]
        y = self.y.reshape(len(point), -1)
        order = np.lexsort((*y.T, point))
        point, y = point[order], y[order]
        if run is None:
            is_new = (point[1:] != point[:-1]) | (y[1:] != y[:-1]).any(axis=1)
        else:
            is_new = (np.arange(len(point)) - np.searchsorted(point, point))[1:] % run == 0
        starts = np.flatnonzero(np.concatenate([[True], is_new]))
        weights = np.ones(len(order)) if self.weights is None else self.weights[order]
        merged = self.take(order[starts])._replace(weights=np.add.reduceat(weights, starts))
        if run is None:
            return merged
        means = np.add.reduceat(weights[:, None] * y, starts).T / merged.weights
        return merged._replace(y=means.T.reshape(merged.y.shape))

    def split_repeated_rows(
        self, points: Matrix, max_row_count: int
    ) -> tuple[TrainingRows, NDArray[np.bool_]]:
        """Undo `merge_copies` for the rows that new data will repeat, and return which those are.

        Cross-validation needs their copies. With one row for each label of a point, the label in
        the test fold is always one that the training rows lack there.
        """
        assert self.weights is not None
        groups, total = label_duplicates(points), self.weights.sum()
        copy_counts = self.weights / max(min(1, self.weights.min()), total / max_row_count)
        is_repeated = np.bincount(groups, self.weights)[groups] > _FREQUENT_ROW_FRACTION * total
        is_repeated |= are_duplicates_coincidental(points, np.unique(groups), copy_counts.sum())
        counts = np.where(is_repeated, np.ceil(copy_counts), 1).astype(np.intp)
        indices = np.repeat(np.arange(len(counts)), counts)
        return self._replace(weights=self.weights / counts).take(indices), is_repeated[indices]


def concatenate(parts: Sequence[TrainingRows]) -> TrainingRows:
    """Put samples from arrays or sparse matrices one after the other."""
    X, y, weights = zip(*parts, strict=True)
    return TrainingRows(
        sp.vstack(X, format="csr") if any(map(is_sparse, X)) else np.concatenate(X),
        np.concatenate(y),
        None if weights[0] is None else np.concatenate(weights),
    )


def row_blocks(X: Any) -> Iterator[slice]:
    """Divide rows into blocks that are small enough to convert and locate."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    width = X.nnz // shape[0] if is_sparse(X) else shape[1] if len(shape) > 1 else 1000
    return tuning.blocks(count_rows(X), max(width, 16))


def is_dask(X: Any) -> bool:
    """Tell one of Dask's collections without importing Dask."""
    return type(X).__module__.startswith("dask") and hasattr(X, "__dask_graph__")
