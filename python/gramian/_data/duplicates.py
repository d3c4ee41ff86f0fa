"""Finds rows of X that are equal, in any container that `fit` accepts."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._checks import is_sparse, take_rows
from gramian._types import Indices

# Equal rows count as coincidences if independent columns would give each row this many.
_MIN_CHANCE_DUPLICATES = 0.1
# The pairs of rows from which the columns' rates of equal values are estimated.
_PAIR_COUNT = 500


def label_duplicates(X: Any) -> Indices:
    """Return, for each row, the index of the first row that is equal to it."""
    first_indices: dict[int, int] = {}
    keys = enumerate(map(hash, _iterate_row_keys(convert_to_table(X))))
    return np.array([first_indices.setdefault(key, index) for index, key in keys], np.intp)


def are_duplicates_coincidental(X: Any, distinct_indices: Indices, row_count: float) -> bool:
    """Return whether X's columns have so few levels that new rows will repeat training rows too."""
    if len(distinct_indices) < 2:
        return True
    rng = np.random.default_rng(0)
    first = rng.integers(len(distinct_indices), size=_PAIR_COUNT)
    second = (first + rng.integers(1, len(distinct_indices), _PAIR_COUNT)) % len(distinct_indices)
    left, right = (convert_to_table(take_rows(X, distinct_indices[i])) for i in (first, second))
    if left.dtype == object:  # NaN is unequal to itself, and pandas's NA has no truth value
        left, right = (np.frompyfunc(_make_key, 1, 1)(table) for table in (left, right))
    equality_rates = 1 - np.asarray((left != right).mean(axis=0))
    return bool(row_count * equality_rates.prod() >= _MIN_CHANCE_DUPLICATES)


def convert_to_table(X: Any) -> Any:
    """Return a canonical CSR array, a two-dimensional array of numbers, or one of objects."""
    if is_sparse(X):
        X = sp.csr_array(X, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
        return X
    if isinstance(X, list | tuple):
        lengths = {
            len(row) if isinstance(row, list | tuple) else getattr(row, "shape", None) for row in X
        }
        if len(lengths) > 1:
            return np.fromiter(X, object, len(X))[:, None]
        X = np.array(X, object)
    table = np.asarray(X)
    return table.reshape(len(table), -1)


def _iterate_row_keys(table: Any) -> Iterator[Hashable]:
    if is_sparse(table):
        rows = map(slice, table.indptr[:-1].tolist(), table.indptr[1:].tolist(), strict=True)
        return ((table.indices[row].tobytes(), table.data[row].tobytes()) for row in rows)
    if table.dtype.hasobject:
        return (tuple(map(_make_key, row)) for row in table)
    if table.dtype.kind == "f":  # adding 0 turns -0.0 into 0.0
        return ((row + 0).tobytes() for row in table)
    return (row.tobytes() for row in table)


def _make_key(value: Any) -> Hashable:
    """Compare hashable values by their text, which is the same for each NaN; others by identity."""
    return repr(value) if isinstance(value, Hashable) else id(value)
