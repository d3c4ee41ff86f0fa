"""The rows and folds on which a search without a grid compares candidates, from few to all."""

import math
from typing import NamedTuple

import numpy as np

from gramian._types import Indices
from gramian.search._folds import Split

# The training rows of the first stage, and the largest factor between consecutive stages.
FIRST_ROW_COUNT, _MAX_GROWTH = 600, 6
# This many test rows separate candidates, and this many training rows make each fit expensive.
LARGE_ROW_COUNT = 10_000
# A sample keeps this many rows of each class, or this fraction of an equal share if that is more.
_MIN_CLASS_ROW_COUNT, _MIN_CLASS_FRACTION = 5, 0.25
# A stage on a sample takes splits until it has this many test rows for each training row.
_TEST_ROWS_PER_TRAINING_ROW = 3


class Stage(NamedTuple):
    """Some of the user's splits, by their indices, with all of their rows or a sample."""

    splits: dict[int, Split]
    # The training rows of the largest split.
    row_count: int
    is_last: bool

    @property
    def is_large(self) -> bool:
        """Whether a fit is too expensive to try every direction."""
        return self.row_count > LARGE_ROW_COUNT


def make_stages(splits: list[Split], strata: Indices, *, uses_all_splits: bool) -> list[Stage]:
    """Return stages of increasing size. Samples stay within a split, so that groups stay apart."""
    rng = np.random.default_rng(0)
    max_row_count = max(len(split.train) for split in splits)
    # Folds may follow the order of the rows, so the first few would not be typical. Those that are
    # far shorter than the rest, as in a time series, come last.
    order = rng.permutation(len(splits)).tolist()
    order.sort(key=lambda index: len(splits[index].train) < 0.9 * max_row_count)
    priorities = rng.permutation(len(strata))

    def sample_rows(indices: Indices, size: int) -> Indices:
        if len(indices) <= size:
            return indices
        by_class = np.lexsort((priorities[indices], strata[indices]))
        classes = strata[indices[by_class]]
        ranks = np.arange(len(indices)) - np.searchsorted(classes, classes)
        counts = np.bincount(classes)
        min_count = max(_MIN_CLASS_ROW_COUNT, _MIN_CLASS_FRACTION * size / np.count_nonzero(counts))
        quotas = np.maximum(counts * size / len(indices), min_count)
        return indices[np.sort(by_class[ranks < quotas[classes]])]

    def make_stage(size: int, test_row_count: float) -> Stage:
        chosen = {}
        for index in order:
            split = splits[index]
            if size < max_row_count:
                train = sample_rows(split.train, size)
                scored = sample_rows(split.scored[0], size), train
                split = Split(train, scored[: len(split.scored)])
            chosen[index] = split
            test_row_count -= len(split.scored[0])
            if test_row_count <= 0 and not uses_all_splits:
                break
        row_count = max(len(split.train) for split in chosen.values())
        return Stage(chosen, row_count, size == max_row_count)

    stages = []
    if max_row_count > 1.5 * FIRST_ROW_COUNT:
        stage_count = math.ceil(math.log(max_row_count / FIRST_ROW_COUNT, _MAX_GROWTH))
        for size in map(round, np.geomspace(FIRST_ROW_COUNT, max_row_count, stage_count + 1)[:-1]):
            stages.append(
                make_stage(size, min(_TEST_ROWS_PER_TRAINING_ROW * size, LARGE_ROW_COUNT))
            )
    last = make_stage(
        max_row_count, LARGE_ROW_COUNT if max_row_count > LARGE_ROW_COUNT else math.inf
    )
    # With very many classes, the minimum for each can leave a sample with all rows.
    return [*(stage for stage in stages if stage.row_count < last.row_count), last]
