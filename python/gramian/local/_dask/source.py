"""Training rows in Dask arrays. The client gets only a sample, a few cells and the models."""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from dask.core import flatten
from numpy.typing import NDArray

from gramian._base.targets import check_labels
from gramian._runtime.progress import interruption_check
from gramian._types import Float64, Indices, MatrixLike
from gramian.local._cell import Router
from gramian.local._dask import arrays
from gramian.local._dask.graph import Graph, compute
from gramian.local._dask.shuffle import Parcel, address, join, shuffle
from gramian.local._rows import TrainingRows, concatenate
from gramian.local._source import Collect

# A task fits up to so many cells, which spares the scheduler, if that leaves so many tasks.
_CELLS_PER_TASK, _FEWEST_TASKS = 8, 256

# Sorted labels, and the total weight of each.
_Totals = tuple[NDArray[Any], Float64]


class InDask:
    """Data in blocks of whole rows. Each pass computes them anew, unless they are persisted."""

    def __init__(
        self, X: Any, y: MatrixLike, sample_weight: MatrixLike, *, has_classes: bool, many: bool
    ) -> None:
        self.count = int(X.shape[0])
        if self.count == 0:
            raise ValueError(f"X is empty: it has shape {X.shape}.")
        if has_classes:
            y = arrays.labels_like(X, y, to_fit=True)
        else:
            y = arrays.targets_like(X, y, many=many)
        weights = arrays.weights_like(X, sample_weight)
        self._arrays = (X, y) if weights is None else (X, y, weights)
        keys = zip(*(flatten(array.__dask_keys__()) for array in self._arrays), strict=True)
        spans = pairwise(np.cumsum([0, *X.chunks[0]]).tolist())
        # The keys of X, y and any weights, for each range of rows that is not empty.
        self._blocks = {range(*s): k for s, k in zip(spans, keys, strict=True) if s[0] < s[1]}
        self.classes: NDArray[Any] | None = None
        self.class_totals: Float64 | None = None
        if has_classes:
            self.classes, self.class_totals = self._count_classes()
            arrays.require_weight(self.class_totals.sum())
        elif weights is not None:
            arrays.require_weight(*compute(weights.sum()))

    def _count_classes(self) -> _Totals:
        graph, before = Graph(*self._arrays[1:]), list[Hashable]()
        for _, *keys in self._blocks.values():
            before = [graph.add("count", _add_labels, graph.add("label", _encode, *keys), *before)]
        classes, totals = graph.results(before)[0]
        _check_classes(classes)
        return classes, totals

    def _read(self, graph: Graph, block: range, then: Callable[..., Any], *more: Hashable) -> Any:
        """Add a task that calls `then` on the rows of a block, and on the results of `more`."""
        read = partial(_read_rows, self.classes, len(self._arrays), then)
        return graph.add("read", read, *self._blocks[block], *more)

    def take(self, positions: Indices | slice) -> TrainingRows:
        """Fetch some rows, given in order."""
        positions = np.arange(self.count)[positions] if isinstance(positions, slice) else positions
        graph, keys = Graph(*self._arrays), []
        for block in self._blocks:
            start, stop = np.searchsorted(positions, [block.start, block.stop])
            if start < stop:
                own = (positions[start:stop] - block.start).astype(np.min_scalar_type(len(block)))
                keys.append(self._read(graph, block, partial(TrainingRows.take, positions=own)))
        return concatenate(graph.results(keys))

    def _parcels(self, graph: Graph, router: Router, only: list[int] | None) -> list[Hashable]:
        shared = graph.share(router)
        return [self._read(graph, b, partial(address, only=only), shared) for b in self._blocks]

    def gather(self, router: Router, cells: list[int]) -> list[TrainingRows]:
        """Fetch the rows of a few cells."""
        graph = Graph(*self._arrays)
        parcel = join(*graph.results(self._parcels(graph, router, cells)))
        return [parcel.of(cell) for cell in cells]

    def map_cells[Result](
        self, router: Router, function: Callable[[TrainingRows], Result], collect: Collect[Result]
    ) -> None:
        """Shuffle the rows, and apply a function to those of every cell where they land."""
        graph, count = Graph(*self._arrays), router.partition.cell_count
        size = min(max(count // _FEWEST_TASKS, 1), _CELLS_PER_TASK)
        groups = shuffle(graph, self._parcels(graph, router, None), range(count), size)
        shared = graph.share(function)
        tasks = {graph.add("fit", partial(_apply, c), shared, parcel): c for c, parcel in groups}

        def collect_group(key: Hashable, results: list[Result]) -> None:
            for cell, result in zip(tasks[key], results, strict=True):
                collect(cell, result)

        graph.run(list(tasks), collect_group)


def _read_rows(
    classes: NDArray[Any] | None, count: int, then: Callable[..., Any], *inputs: Any
) -> Any:
    X, y, weights = inputs[0], inputs[1], inputs[2] if count > 2 else None
    if classes is not None:
        y = np.searchsorted(classes, y).astype(np.min_scalar_type(len(classes)))
    return then(TrainingRows(arrays.checked_block(X), y, weights), *inputs[count:])


def _apply[Result](
    cells: range, function: Callable[[TrainingRows], Result], parcel: Parcel
) -> list[Result]:
    results = []
    for cell in cells:
        interruption_check.get()()
        results.append(function(parcel.of(cell)))
    return results


def _check_classes(classes: NDArray[Any]) -> None:
    # scikit-learn warns of labels that are nearly all distinct.
    check_labels(classes.repeat(3), 3 * len(classes))


def _encode(y: NDArray[Any], weights: Float64 | None = None) -> tuple[Any, ...]:
    """Return a block's classes, and positions among them with their weights."""
    try:
        classes, labels = np.unique(y, return_inverse=True)
    except TypeError:  # missing labels or mixed types, which the check names
        classes, labels = check_labels(y, len(y))
    if len(classes) > 1:  # a block may well have one class, though all of y may not
        _check_classes(classes)
    if weights is None:
        return classes, np.arange(len(classes)), np.bincount(labels).astype(np.float64)
    return classes, labels, weights


def _add_labels(block: tuple[Any, ...], before: _Totals | None = None) -> _Totals:
    """Continue the sums in the order of the rows, so that their bits do not depend on blocks."""
    own, labels, weights = block
    known, totals = before or (own[:0], np.empty(0))
    classes, places = np.unique(np.concatenate([known, own]), return_inverse=True)
    places = np.concatenate([places[: len(known)], places[len(known) :][labels]])
    return classes, np.asarray(np.bincount(places, np.concatenate([totals, weights])), np.float64)
