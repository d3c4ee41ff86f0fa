"""The few cells, and the folds within them, on which a local model tunes its default estimator."""

import math
from typing import NamedTuple

import numpy as np

from gramian._data.duplicates import label_duplicates
from gramian._gram.distance_scale import make_median_distance_kernel
from gramian._gram.kernel import FittedKernel
from gramian._types import Float64, Indices, Matrix
from gramian.local._cell import FOLDS, Splits, deal_folds
from gramian.local._rows import TrainingRows, concatenate

DRAW_COUNT = 3
# Each draw of a cell contributes folds until it has this many test rows.
_TEST_ROWS_PER_DRAW = 450
# The rows of a cell among which nearest neighbors are found.
_MAX_NEIGHBOR_COUNT = 1000
# A covariance between neighbors counts beyond this many of its standard errors under pure noise.
_MIN_COVARIANCE_Z_SCORE = 3


class PilotCell(NamedTuple):
    """A cell that stands for others."""

    index_in_partition: int
    draw_count: int
    # The factor on its mean loss that makes the sum over the pilot cells estimate that of all rows.
    weight: float


class PilotFolds(NamedTuple):
    """The rows of all pilot cells, and splits that each stay within one cell."""

    rows: TrainingRows
    splits: Splits
    split_weights: Float64

    def merge_copies(self) -> PilotFolds:
        """Return the same folds with a weight in place of the copies on each side of a split."""
        sides = [self.rows.take(indices) for split in self.splits for indices in split]
        sides = [rows.merge_copies(rows.X) for rows in sides]
        ends = np.cumsum([len(rows.y) for rows in sides])
        indices = np.split(np.arange(ends[-1]), ends[:-1])
        splits = list(zip(indices[::2], indices[1::2], strict=True))
        return PilotFolds(concatenate(sides), splits, self.split_weights)


def select_pilot_cells(
    sample: TrainingRows, members: Matrix, *, has_classes: bool
) -> list[PilotCell]:
    """Draw cells in proportion to the variance of y in them, and to the part that X explains.

    `sample.X` holds points, and `members` says which cells each belongs to. The explained part
    finds a signal that is confined to a small region. Systematic sampling is deterministic.
    """
    rng, members = np.random.default_rng(0), members.tocsc()
    kernel = make_median_distance_kernel(sample.X[rng.permutation(len(sample.y))[:200]])
    cell_indices = np.split(members.indices, members.indptr[1:-1])
    sizes = np.diff(members.indptr)
    variances = np.array(
        [_estimate_variances(sample, rng.permutation(i), kernel, has_classes) for i in cell_indices]
    )
    totals = sizes * variances.T
    fractions = [total / total.sum() for total in totals if total.any()] or [sizes / sizes.sum()]
    probabilities = np.mean(fractions, axis=0)
    order = np.argsort(-probabilities, kind="stable")
    quantiles = (np.arange(DRAW_COUNT) + 0.5) / DRAW_COUNT
    drawn = order[np.searchsorted(probabilities[order].cumsum(), quantiles)]
    return [
        PilotCell(int(cell), int(count), count * sizes[cell] / probabilities[cell])
        for cell, count in zip(*np.unique(drawn, return_counts=True), strict=True)
    ]


def _estimate_variances(
    sample: TrainingRows, indices: Indices, kernel: FittedKernel, has_classes: bool
) -> tuple[float, float]:
    """Return the variance of y in some rows, and its significant covariance between neighbors."""
    y = sample.y[indices]
    if len(y) < 2 or (y == y[0]).all():
        return 0, 0
    values = kernel.gram(sample.X[indices[:_MAX_NEIGHBOR_COUNT]])
    values[values == 1] = -1  # the row itself and its duplicates
    neighbors = values.argmax(axis=1)
    if has_classes:  # summed over the columns of one-hot labels
        frequencies = np.bincount(y) / len(y)
        variance = 1 - frequencies @ frequencies
        first, second = y[: len(neighbors)], y[neighbors]
        products = (first == second) - frequencies[first] - frequencies[second] + 1 - variance
    else:
        deviations = (y - y.mean(axis=0)).reshape(len(y), -1)
        variance = np.vecdot(deviations, deviations).mean()
        products = np.vecdot(deviations[: len(neighbors)], deviations[neighbors])
    margin = _MIN_COVARIANCE_Z_SCORE * variance / math.sqrt(len(neighbors))
    return float(variance), max(0, float(products.mean() - margin))


def make_pilot_folds(
    cells: list[PilotCell], cell_rows: list[TrainingRows], max_row_count: int, *, has_classes: bool
) -> PilotFolds | None:
    """Return folds for the points of `cells`, or None if none has enough rows of differing y."""
    parts, splits, weights, offset = [], [], [], 0
    for cell, rows in zip(cells, cell_rows, strict=True):
        rows, groups = _group_rows(rows, max_row_count)
        representatives, groups = np.unique(groups, return_inverse=True)
        strata = rows.y[representatives] if has_classes else np.zeros(len(representatives), np.intp)
        folds = [
            (_find_members(groups, train), _find_members(groups, test))
            for train, test in deal_folds(strata, FOLDS)
        ]
        folds = [(train, test) for train, test in folds if np.ptp(rows.y[train], axis=0).any()]
        folds = folds[: math.ceil(cell.draw_count * _TEST_ROWS_PER_DRAW * FOLDS / len(rows.y))]
        splits += [(offset + train, offset + test) for train, test in folds]
        weights += [cell.weight / len(folds) for _ in folds]
        parts.append(rows)
        offset += len(rows.y)
    if not splits:
        return None
    return PilotFolds(concatenate(parts), splits, np.divide(weights, np.mean(weights)))


def _find_members(groups: Indices, selected_groups: Indices) -> Indices:
    return np.flatnonzero(np.isin(groups, selected_groups))


def _group_rows(rows: TrainingRows, max_row_count: int) -> tuple[TrainingRows, Indices]:
    """Return shuffled rows, and a label that is equal for those that must stay in one fold."""
    rows = rows.merge_copies(rows.X)  # so that weights and copies give the same result
    rows, is_repeated = rows.split_repeated_rows(rows.X, max_row_count)
    indices = np.random.default_rng(0).permutation(len(rows.y))[:max_row_count]
    rows = rows.take(indices)
    return rows, np.where(is_repeated[indices], np.arange(len(indices)), label_duplicates(rows.X))
