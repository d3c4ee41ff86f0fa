"""What a kernel may take from its training data: their width, column names and spread."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any
from zlib import crc32

import numpy as np

from gramian import _core
from gramian._checks import ParameterError
from gramian._gram.specification import TRAITS
from gramian._gram.spread import mean_distance_to_centre
from gramian._types import Float64, Indices, Matrix

_MOST_NAMES_SHOWN = 20


class Table:
    """The columns that a kernel is settled on. This base stands in for them before there are data.

    Attributes
    ----------
    rules : set of str
        The rules for gamma that were asked for, of this table or a selection from it.
    """

    def __init__(self) -> None:
        self.rules: set[str] = set()

    def gamma(self, rule: str, kernel_name: str) -> float:
        """Return the value of gamma="scale" or gamma="auto"."""
        self.rules.add(rule)
        return 1e-300 if rule == "auto" else 2e-300  # unlike each other, and any given value

    def check_length(self, name: str, length: int) -> None:
        """Require a parameter to have one value for each column."""

    def align_values(self, name: str, values: Float64, labels: list[Any] | None) -> Float64:
        """Return a parameter's values in the order of the columns, by their `labels` if any."""
        # A search compares these placeholders, so different labels must give different values.
        return values if labels is None else np.append(values, 1 + crc32(repr(labels).encode()))

    def select(self, columns: Any) -> tuple[Table, range | Indices | None]:
        """Return the table of some columns, and their positions unless they are all in order."""
        check_columns(columns)
        return self, range(1)


class DataTable(Table):
    """Checked rows, with their weights and the names of their columns if they have any."""

    def __init__(
        self, X: Matrix, weights: Float64 | None, names: Any, positions: Any = None
    ) -> None:
        self._X, self._weights, self._names, self._positions = X, weights, names, positions
        self._width: int = X.shape[1] if positions is None else len(positions)
        self._gammas: dict[tuple[str, str], float] = {}  # making a cache outlasts a small call

    def gamma(self, rule: str, kernel_name: str) -> float:
        if (rule, kernel_name) not in self._gammas:
            spread = self._width if rule == "auto" else self._spread(kernel_name)
            gamma = 1 / spread if spread != 0 else 1.0
            if not 0 < gamma < math.inf:
                raise ValueError('gamma="scale" is out of range for X. Scale the features.')
            self._gammas[rule, kernel_name] = float(gamma)
        return self._gammas[rule, kernel_name]

    def _spread(self, kernel_name: str) -> float:
        X = self._values()
        if distance := TRAITS[kernel_name].distance:
            return mean_distance_to_centre(distance, X, self._weights)
        return self._width * _core.entry_variance(X, self._weights)

    def _values(self) -> Matrix:
        if isinstance(positions := self._positions, range):
            return self._X[:, positions.start : positions.stop]
        return self._X if positions is None else self._X[:, positions]

    def check_length(self, name: str, length: int) -> None:
        if length != self._width:
            holder = "X has" if self._positions is None else "Columns gives its kernel"
            raise ValueError(
                f"{name} has {length:,} values, but {holder} {self._width:,} features. "
                "Give one value for each, or a single number."
            )

    def align_values(self, name: str, values: Float64, labels: list[Any] | None) -> Float64:
        all_names = [] if self._names is None else list(self._names)
        # The default index of a Series holds no names, unless the columns are named by integers.
        if labels is None or (
            labels == list(range(len(labels)))
            and (set(labels).isdisjoint(all_names) or all_names == list(range(len(all_names))))
        ):
            self.check_length(name, len(values))
            return values
        if self._names is None:
            raise ValueError(
                f"{name} is a Series with the index {_format_names(labels)}, but X has no column "
                "names. Pass a data frame whose names are all strings (in a pipeline, call "
                f'set_output(transform="pandas")), or pass {name}.to_numpy() to match by position.'
            )
        names = all_names if self._positions is None else [all_names[i] for i in self._positions]
        indices, known_names = {label: i for i, label in enumerate(labels)}, set(all_names)
        # Labels of columns that `Columns` leaves out are allowed: one Series can serve all parts.
        mismatches = {
            "its index repeats": _find_duplicates(labels),
            "X repeats the columns": _find_duplicates(names),
            "its index lacks the columns": [column for column in names if column not in indices],
            "X has no columns": [label for label in labels if label not in known_names],
        }
        if causes := [f"{text} {_format_names(bad)}" for text, bad in mismatches.items() if bad]:
            raise ValueError(
                f"{name} is a Series that does not match the column names of X: "
                f"{'; '.join(causes)}. Fix the index, or pass {name}.to_numpy() to match by "
                "position."
            )
        return values[[indices[column] for column in names]]

    def select(self, columns: Any) -> tuple[Table, range | Indices | None]:
        chosen = check_columns(columns)
        found = self._in_slice(chosen) if isinstance(chosen, slice) else self._in_list(chosen)
        if len(found) == 0:
            raise ValueError(f"columns={columns!r} selects none of the {self._width:,} features.")
        if len(found) == self._width and (isinstance(found, range) or (np.diff(found) == 1).all()):
            return self, None
        within = self._positions
        if within is None:
            positions = found
        elif isinstance(found, range):
            positions = within[found.start : found.stop]
        else:
            positions = within.start + found if isinstance(within, range) else within[found]
        return DataTable(self._X, self._weights, self._names, positions), found

    def _in_slice(self, chosen: slice) -> range | Indices:
        """As in pandas, a slice by names includes its end."""
        start, stop = chosen.start, chosen.stop
        if isinstance(start, str):
            start = self._named([start])[0]
        if isinstance(stop, str):
            stop = self._named([stop])[0] + 1
        found = range(self._width)[start : stop : chosen.step]
        return found if found.step == 1 else np.arange(found.start, found.stop, found.step)

    def _in_list(self, chosen: Any) -> Indices:
        if chosen.dtype.kind == "b":
            self.check_length("The mask in columns", len(chosen))
            return np.flatnonzero(chosen)
        if chosen.dtype.kind == "U":
            return np.array(self._named(chosen.tolist()))
        for position in (int(chosen.min()), int(chosen.max())):
            if not -self._width <= position < self._width:
                raise ValueError(
                    f"columns has position {position}, which is out of range for "
                    f"{self._width:,} features."
                )
        found: Indices = chosen.astype(np.int64) % self._width
        _require_distinct(found)
        return found

    def _named(self, wanted: list[str]) -> list[int]:
        if self._names is None:
            raise ValueError(
                f"columns has the name {wanted[0]!r}, but X has no column names. Pass a data frame "
                "whose names are all strings, or give positions."
            )
        names: Sequence[Any] = list(self._names)
        if self._positions is not None:
            names = [names[position] for position in self._positions]
        places: dict[Any, list[int]] = {}
        for position, name in enumerate(names):
            places.setdefault(name, []).append(position)
        for name in wanted:
            if name not in places:
                known = _format_names(names)
                raise ValueError(f"columns has the name {name!r}, which is not among {known}.")
            if len(places[name]) > 1:
                raise ValueError(f"columns has the name {name!r}, which X has more than once.")
        return [places[name][0] for name in wanted]


def _format_names(names: Sequence[Any]) -> str:
    suffix = ", ..." * (len(names) > _MOST_NAMES_SHOWN)
    return ", ".join(map(repr, names[:_MOST_NAMES_SHOWN])) + suffix


def _find_duplicates(names: Sequence[Any]) -> list[Any]:
    return [name for name, count in Counter(names).items() if count > 1]


def get_series_labels(value: Any) -> list[Any] | None:
    """Return the index of a pandas Series, or None for any other value."""
    index = getattr(value, "index", None)  # a method of lists and strings
    return None if index is None or callable(index) else list(index)


def column_names(X: Any) -> Any:
    """Return those of a data frame of any library, and None for other input."""
    columns = getattr(X, "columns", None)
    # The `columns` of an Arrow table are its values.
    return X.column_names if columns is not None and hasattr(type(X), "column_names") else columns


def check_columns(columns: Any) -> Any:
    """Return a selection as a slice, or as an array of positions, names or flags."""
    if isinstance(columns, slice):
        kinds = {_kind(end) for end in (columns.start, columns.stop) if end is not None}
        step = 1 if columns.step is None else columns.step
        if _kind(step) == "i" and ((kinds <= {"i"} and step != 0) or (kinds == {"U"} and step > 0)):
            return columns
    elif isinstance(columns, np.ndarray) and columns.dtype.kind in "biuU" and columns.ndim == 1:
        return _check_selection(columns)
    else:
        entries = np.atleast_1d(np.asarray(columns, object))
        # NumPy would make names of the numbers in a mixed list, and positions of its flags.
        if entries.ndim == 1 and set(map(_kind, entries)) in (set(), {"b"}, {"i"}, {"U"}):
            return _check_selection(np.array(entries.tolist()))
    raise ParameterError(
        f"columns must be positions, names, a boolean mask or a slice, unmixed; got {columns!r}."
    )


def _kind(entry: Any) -> str:
    if isinstance(entry, bool | np.bool_):
        return "b"
    return "i" if isinstance(entry, int | np.integer) else "U" if isinstance(entry, str) else "O"


def _check_selection(chosen: Any) -> Any:
    is_mask = chosen.dtype.kind == "b"
    if not (chosen.any() if is_mask else len(chosen)):
        raise ParameterError("columns selects no column.")
    if not is_mask:
        _require_distinct(chosen)
    return chosen


def _require_distinct(chosen: Any) -> None:
    ordered = np.sort(chosen)
    if repeated := ordered[1:][ordered[1:] == ordered[:-1]].tolist():
        raise ParameterError(f"columns selects column {repeated[0]!r} more than once.")
