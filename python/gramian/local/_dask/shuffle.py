"""Moving rows from their blocks to their cells, in stages, and keeping their order."""

import math
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramian._runtime import tuning
from gramian.local._cell import Router
from gramian.local._dask.graph import Graph
from gramian.local._rows import TrainingRows, concatenate

# A stage cuts each parcel into at most so many. Fewer would take more stages, each of which moves
# all the rows; more would take more tasks.
_FAN_OUT = 16


class Parcel(NamedTuple):
    """Rows on their way, each once for every cell that it is in.

    Dask spills by size. It sees through tuples, and these arrays are never views of larger ones.
    """

    rows: TrainingRows
    cells: NDArray[np.int32]

    def of(self, cell: int) -> TrainingRows:
        """Return the rows of one cell."""
        return self.rows.take(np.flatnonzero(self.cells == cell))


def address(rows: TrainingRows, router: Router, only: list[int] | None = None) -> Parcel:
    """Find the cells of a block's rows, or `only` those of a few cells."""
    members = router.members(rows).tocoo()
    wanted = slice(None) if only is None else np.isin(members.col, only)
    return Parcel(rows.take(members.row[wanted]), members.col[wanted].astype(np.int32))


def join(*parcels: Parcel) -> Parcel:
    """Put parcels one after the other."""
    rows, cells = zip(*parcels, strict=True)
    return Parcel(concatenate(rows), np.concatenate(cells))


def _select(cells: range, parcel: Parcel) -> Parcel:
    positions = np.flatnonzero((parcel.cells >= cells.start) & (parcel.cells < cells.stop))
    return Parcel(parcel.rows.take(positions), parcel.cells[positions])


def shuffle(
    graph: Graph, parcels: list[Hashable], cells: range, group_size: int
) -> Iterator[tuple[range, Hashable]]:
    """Yield groups of at most `group_size` cells, each with the key of a parcel of all its rows.

    A stage divides the cells into k ranges, and joins each range's rows from k parcels that follow
    each other. So parcels keep their size, and n blocks take about k n log(n) / log(k) tasks.
    """
    if len(cells) <= group_size:
        yield cells, parcels[0] if len(parcels) == 1 else graph.add("join", join, *parcels)
        return
    count = math.ceil(len(cells) / group_size)
    if len(parcels) > 1:
        stages = math.ceil(math.log(len(parcels), _FAN_OUT))
        count = min(count, math.ceil(len(parcels) ** (1 / stages)))
    for start, stop in pairwise(len(cells) * k // count for k in range(count + 1)):
        part = cells[start:stop]
        pieces = [graph.add("select", partial(_select, part), parcel) for parcel in parcels]
        if len(pieces) > 1:
            runs = tuning.batches(len(pieces), count)
            pieces = [graph.add("join", join, *pieces[run]) for run in runs]
        yield from shuffle(graph, pieces, part, group_size)
