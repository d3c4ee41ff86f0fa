"""Where the training rows are. Only a sample and single cells of them are ever copied."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gramian._base.targets import check_labels, check_sample_weight, check_targets
from gramian._checks import count_rows
from gramian._runtime.pool import Pool
from gramian._runtime.workers import Workers
from gramian._types import Float64, Indices, MatrixLike
from gramian.local._cell import Router
from gramian.local._rows import TrainingRows
from gramian.local._tasks import is_on_dask_worker, one_thread

# Takes a cell's number and what was made of its rows.
type Collect[Result] = Callable[[int, Result], None]


class Source(Protocol):
    """Checked training data."""

    count: int
    # For a classifier: the sorted labels, and the total weight of each.
    classes: NDArray[Any] | None
    class_totals: Float64 | None

    def take(self, positions: Indices | slice) -> TrainingRows:
        """Fetch some rows, given in order."""

    def gather(self, router: Router, cells: list[int]) -> list[TrainingRows]:
        """Fetch the rows of a few cells."""

    def map_cells[Result](
        self, router: Router, function: Callable[[TrainingRows], Result], collect: Collect[Result]
    ) -> None:
        """Apply a function to the rows of every cell, in their original order."""


class InMemory:
    """Data in this process: an array, which may be memory-mapped, a frame or a sparse matrix."""

    def __init__(
        self,
        X: Any,
        y: MatrixLike,
        sample_weight: MatrixLike,
        *,
        has_classes: bool,
        many: bool,
        workers: Workers,
        most_at_once: int,
    ) -> None:
        self.count, self._workers, self._most_at_once = count_rows(X), workers, most_at_once
        weights = check_sample_weight(sample_weight, self.count)
        self.classes: NDArray[Any] | None = None
        self.class_totals: Float64 | None = None
        if has_classes:
            self.classes, y = check_labels(y, self.count)
            self.class_totals = np.asarray(np.bincount(y, weights), np.float64)
            y = y.astype(np.min_scalar_type(len(self.classes)))
        else:
            y = check_targets(y, self.count, many=many)
        self._rows = TrainingRows(X, y, weights)
        self._members: list[Indices] | None = None

    def take(self, positions: Indices | slice) -> TrainingRows:
        """Fetch some rows."""
        return self._rows.take(positions)

    def gather(self, router: Router, cells: list[int]) -> list[TrainingRows]:
        """Fetch the rows of a few cells."""
        return [self.take(self._positions(router)[cell]) for cell in cells]

    def map_cells[Result](
        self, router: Router, function: Callable[[TrainingRows], Result], collect: Collect[Result]
    ) -> None:
        """Apply a function to the rows of every cell, each as a task of its own."""
        positions, workers = self._positions(router), self._workers

        def task(cell: int) -> Callable[[Pool], tuple[int, Result]]:
            if workers.in_process:  # where all tasks are made at once, and so copy their rows late
                return lambda pool: _apply(function, cell, self.take(positions[cell]), pool)
            return partial(_apply, function, cell, self.take(positions[cell]))

        largest_first = sorted(range(len(positions)), key=lambda cell: -len(positions[cell]))
        workers.run(
            map(task, largest_first),
            lambda result: collect(*result),
            total=len(positions),
            most_at_once=self._most_at_once,
        )

    def _positions(self, router: Router) -> list[Indices]:
        """Return the rows of each cell. A fit has one router, so they are found once."""
        if self._members is None:
            members = router.members(self._rows).tocsc()
            self._members = np.split(members.indices, members.indptr[1:-1])
        return self._members


def _apply[Result](
    function: Callable[[TrainingRows], Result], cell: int, rows: TrainingRows, pool: Pool
) -> tuple[int, Result]:
    with one_thread() if is_on_dask_worker() else nullcontext():
        return cell, function(rows)
