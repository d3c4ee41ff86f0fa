"""The default folds of a search without a grid."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from gramian._checks import as_dense, count_rows
from gramian._data.duplicates import are_duplicates_coincidental, convert_to_table, label_duplicates
from gramian._types import Indices
from gramian.search._folds import Dataset

# A row with more copies than this fraction of a fold is a frequent value, which new data repeats.
_MAX_GROUP_FRACTION = 0.25
# With more columns, sorting by one of them leaves a test fold close enough to the training rows.
_MAX_SORTED_COLUMNS = 3


def make_default_folds(
    data: Dataset, labels: Indices | None, fold_count: int
) -> list[tuple[Indices, Indices]] | None:
    """Return folds that keep duplicates together, or None if scikit-learn's default ones do.

    Copies of a row in the training and the test rows would reward interpolation. Sorted rows are
    shuffled, since contiguous folds of them would score extrapolation.
    """
    row_count = count_rows(data.X)
    strata = np.zeros(row_count, np.intp) if labels is None else labels
    groups = _group_duplicates(data.X, strata, fold_count)
    representatives, groups = np.unique(groups, return_inverse=True)
    is_sorted = _has_sorted_column(data.X) or (labels is None and _has_sorted_column(data.y))
    if len(representatives) == row_count and not is_sorted:
        return None
    splitter = KFold if labels is None else StratifiedKFold
    cv = splitter(fold_count, shuffle=is_sorted, random_state=0 if is_sorted else None)
    tests = (
        np.isin(groups, test) for _, test in cv.split(representatives, strata[representatives])
    )
    return [(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in tests]


def _group_duplicates(X: Any, strata: Indices, fold_count: int) -> Indices:
    """Return the first row of each row's group. Most groups have one row."""
    groups, indices = label_duplicates(X), np.arange(len(strata))
    distinct_indices = np.flatnonzero(groups == indices)
    if len(distinct_indices) == len(groups) or are_duplicates_coincidental(
        X, distinct_indices, len(groups)
    ):
        return indices
    is_frequent = np.bincount(groups)[groups] > _MAX_GROUP_FRACTION * len(groups) / fold_count
    # Each class must reach every fold.
    is_rare = np.bincount(strata[distinct_indices], minlength=strata.max() + 1) < fold_count
    return np.where(is_frequent | is_rare[strata] | is_rare[strata[groups]], indices, groups)


def _has_sorted_column(values: Any) -> bool:
    """Return whether `values` has only a few numeric columns, of which one is sorted."""
    if values is None or np.prod(getattr(values, "shape", ())[1:]) > _MAX_SORTED_COLUMNS:
        return False
    table = as_dense(convert_to_table(values))
    if table.shape[1] > _MAX_SORTED_COLUMNS:
        return False
    if table.dtype.kind not in "biuf" and not all(isinstance(v, Real) for v in table.flat):
        return False
    table = table.astype(np.float64)
    rises, falls = (table[1:] > table[:-1]).any(axis=0), (table[1:] < table[:-1]).any(axis=0)
    return bool(np.any(rises != falls))
