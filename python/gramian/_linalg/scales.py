"""Finding the columns whose units dwarf the others, to name them when a solver falls short."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gramian._checks import is_sparse
from gramian._types import Float64, Indices, Matrix

# A column dwarfs the others once it is this many times as large as the typical one.
_DWARFING = 100
_MOST_NAMED = 5


def column_ranges(X: Matrix) -> tuple[Indices, Float64, Float64]:
    """Return the columns that may not be zero, with the least and the largest value of each."""
    if not is_sparse(X):
        return np.arange(X.shape[1]), X.min(axis=0), X.max(axis=0)
    columns, places, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
    lows = np.where(counts < X.shape[0], 0, np.inf)
    highs = -lows
    np.minimum.at(lows, places, X.data)
    np.maximum.at(highs, places, X.data)
    return columns, lows, highs


def spreads_differ(X: Matrix) -> bool:
    """Tell whether any column varies so little that its square is lost beside another's."""
    _, lows, highs = column_ranges(X)
    spreads = (highs / 2 - lows / 2)[highs > lows]
    return len(spreads) > 0 and bool(spreads.max() / _DWARFING**1.5 > spreads.min())


def scaling_advice(X: Any, feature_names: Sequence[str] | None = None) -> str:
    """Return a sentence that names the largest columns, or "" if all are of like size."""
    has_columns = is_sparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2)
    if not has_columns or X.dtype.kind != "f":
        return ""
    columns, lows, highs = column_ranges(X)
    sizes = np.maximum(highs, -lows)
    used = np.sort(sizes[sizes > 0])
    if len(used) == 0:
        return ""
    typical = used[(len(used) - 1) // 2]
    large = np.flatnonzero(sizes / _DWARFING > typical)
    if len(large) == 0:
        return ""
    return (
        f"Scale {name_columns(columns[large], sizes[large], feature_names)} of X, with values up "
        f"to {used[-1]:.3g} where a typical column has {typical:.3g}."
    )


def name_columns(columns: Any, sizes: Any, feature_names: Sequence[str] | None) -> str:
    """Return a phrase that names the largest few of some columns, and counts the rest."""
    named = columns[np.argsort(-sizes)[:_MOST_NAMED]].tolist()
    names = ", ".join(repr(c if feature_names is None else str(feature_names[c])) for c in named)
    more = f" and {len(columns) - len(named):,} more" if len(columns) > len(named) else ""
    return f"column{'s' * (len(columns) > 1)} {names}{more}"
