"""Checks of parameters and matrices that need NumPy alone."""

import math
import sys
from collections.abc import Collection
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from gramian import _core
from gramian._types import ALL, Matrix, MatrixLike, Rows


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. scikit-learn's error has the same two bases."""


def check_number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    integer: bool = False,
) -> float:
    """Return `value` as a float if it is a finite number within the limits."""
    if (
        isinstance(value, (int, Integral) if integer else (float, int, Real))
        and not (isinstance(value, int) and abs(value) > sys.float_info.max)
        and math.isfinite(number := float(value))
        and (above is None or number > above)
        and (at_least is None or number >= at_least)
        and (at_most is None or number <= at_most)
    ):
        return number
    limits = {">": above, ">=": at_least, "<=": at_most}
    wanted = " and".join(
        f" {sign} {limit:g}" for sign, limit in limits.items() if limit is not None
    )
    kind = "an integer" if integer else "a finite number"
    raise ParameterError(f"{name} must be {kind}{wanted}, got {value!r}.")


def check_option(name: str, value: Any, options: Collection[str]) -> None:
    """Require one of a few strings."""
    if not (isinstance(value, str) and value in options):
        raise ParameterError(
            f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}."
        )


def check_flags(**flags: Any) -> None:
    """Require booleans, so that a string such as "False" is not taken for true."""
    for name, value in flags.items():
        if not isinstance(value, bool | np.bool_):
            raise ParameterError(f"{name} must be True or False, got {value!r}.")


def is_sparse(X: MatrixLike) -> bool:
    """Tell a SciPy sparse matrix without importing SciPy."""
    return hasattr(type(X), "tocsr")


def as_dense(X: Any) -> Any:
    """Return a sparse matrix as an array, and anything else as it is."""
    return X.toarray() if is_sparse(X) else X


def is_float32(*matrices: Any) -> bool:
    """Tell whether results for these matrices are float32."""
    return all(getattr(X, "dtype", None) == np.float32 for X in matrices)


def is_clean(X: MatrixLike) -> bool:
    """Tell whether X is a dense `Matrix` already, which spares it every other check."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size > 0
        and X.dtype in (np.float64, np.float32)
        and X.flags.c_contiguous
        and X.flags.aligned
        and _core.all_finite(X)
    )


def plain_rows(X: MatrixLike) -> Matrix | None:
    """Convert an array, nested list or data frame of finite numbers as scikit-learn would.

    Return None for anything else, and whatever it might warn of or refuse.
    """
    rows = X
    with suppress(Exception):  # such as rows of unequal length, which scikit-learn will report
        if _is_frame(X, "pandas"):
            if all(map(_is_plain, dtypes := {*X.dtypes.tolist()})):
                rows = X.to_numpy(np.result_type(*dtypes))
        elif _is_frame(X, "polars"):
            rows = X.to_numpy(order="c").reshape(X.shape)  # fails if a column holds several
        elif type(X) is list and type(X[0]) is list:
            rows = np.array(X)
    if type(rows) is not np.ndarray or not _is_plain(rows.dtype):
        return None
    float32 = rows.dtype == np.float32 and (rows is X or _is_frame(X, "pandas"))
    rows = np.asarray(rows, np.float32 if float32 else np.float64, "C")
    return rows if is_clean(rows) else None


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8


def _is_frame(X: MatrixLike, library: str) -> bool:
    """Tell a library's own data frame, and no subclass, without importing that library."""
    return type(X) is getattr(sys.modules.get(library), "DataFrame", None)


def as_matrix(X: MatrixLike, name: str) -> Matrix:
    """Convert X to the form that the core takes, without changing the caller's object."""
    if is_clean(X):
        return X
    X = as_real(X, name)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-dimensional, one row for each sample, but has shape {X.shape}. "
            "Reshape your data: reshape(-1, 1) for one feature, reshape(1, -1) for one sample."
        )
    if 0 in X.shape:
        raise ValueError(f"{name} is empty: it has shape {X.shape}.")
    X = X.tocsr() if is_sparse(X) else np.require(X, requirements=["C", "A"])
    finite = _core.all_finite(X)  # also rejects a corrupt sparse matrix, before SciPy walks it
    if is_sparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
        finite = _core.all_finite(X)
    if not finite:
        values = X.data if is_sparse(X) else X
        raise ValueError(f"{name} contains {'NaN' if np.isnan(values).any() else 'infinity'}.")
    return X


def as_real(X: MatrixLike, name: str) -> Any:
    """Convert to an array or sparse matrix of float64, or of float32 if it is that already."""
    reject_masked(X, name)
    try:
        X = X if is_sparse(X) else np.asarray(X)
        if X.dtype.kind not in "biufOUS":
            raise TypeError(f"its dtype is {X.dtype}")
        return X.astype(np.float32 if X.dtype.type is np.float32 else np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{name} must hold real numbers in rows of equal length: {error}"
        ) from error


def reject_masked(X: MatrixLike, name: str) -> None:
    """Refuse missing values that a conversion to a plain array would silently unmask."""
    # A Dask array declares the type of its blocks in `_meta`.
    if isinstance(getattr(X, "_meta", None), np.ma.MaskedArray):
        X = X.compute()
    if isinstance(X, np.ndarray) and type(X) is not np.ndarray and np.ma.is_masked(X):
        raise ValueError(f"{name} has masked values. Fill or drop them first.")


def count_rows(X: Any) -> int:
    """Return the number of samples, also in the lists of objects that callables may take."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Rows) -> Any:
    """Return some samples of an array, sparse matrix, data frame or list. A slice may be a view."""
    if rows is ALL:
        return X
    if isinstance(rows, slice) or isinstance(X, np.ndarray) or is_sparse(X):
        return X.iloc[rows] if hasattr(X, "iloc") else X[rows]
    if hasattr(X, "iloc") or type(X).__module__.startswith("pyarrow"):
        return X.take(rows)
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows.tolist()]
