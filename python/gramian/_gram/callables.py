"""Calling a user's kernel function on the user's own data: arrays, frames, texts, any objects."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from gramian._checks import as_real, is_sparse


def call_on_matrices(function: Callable[[Any, Any], Any], X: Any, Y: Any) -> Any:
    """Return function(X, Y). If it fails on lists or frames of numbers, it gets them as arrays."""
    X = in_floats_like(Y, X)
    try:
        return function(X, Y)
    except Exception as error:
        A, B = _as_numbers(X), _as_numbers(Y)
        if A is X and B is Y:
            error.add_note("kernel must take two matrices and return their Gram matrix.")
            raise
    return call_on_matrices(function, A, B)


def call_on_rows(function: Callable[[Any, Any], Any], X: Any, Y: Any) -> Any:
    """Return the matrix of function(x, y). As in scikit-learn, the rows of a table are arrays."""
    A, B = _rows(in_floats_like(Y, X)), _rows(Y)
    K = np.empty((len(A), len(B)))
    try:
        for values, x in zip(K, A, strict=True):
            values[:] = [_dense(function(x, y)).item() for y in B]
    except Exception as error:
        error.add_note(
            "kernel did not return the Gram matrix of two matrices, so it was given two rows. "
            "It must then return a number."
        )
        raise
    return K


def takes_rows(
    function: Callable[[Any, Any], Any], X: Any, count: int, head: Callable[[int], Any]
) -> bool:
    """Tell a function of two rows from one of two matrices, by trying it on the `count` rows of X.

    ``head(k)`` gives the first k rows.
    """

    def gram(rows: int, columns: int = count) -> Any:
        K = _dense(call_on_matrices(function, head(rows), X if columns == count else head(columns)))
        return K if K.shape == (rows, columns) else None

    try:
        two, three = gram(2), gram(3)
    except Exception:  # if it fails on rows too, that error reaches the user
        return True
    if two is None or three is None:
        return True
    # A function of rows can return the right shape by accident. With norm(a), the result for a row
    # then depends on the other rows. With dot(a, b), X has to be square.
    with suppress(Exception):
        is_square = np.shape(_rows(head(1))[0])[-1:] == (count,)
        is_right = np.abs(two - three[:2]).max() <= 1e-4 * np.abs(two).max()
        if is_right and not (is_square and gram(2, count + 1) is None):
            return False
    with suppress(Exception):
        call_on_rows(function, head(1), head(1))
        return True
    return False


def _dense(values: Any) -> Any:
    return values.toarray() if is_sparse(values) else np.asarray(values)


def _as_numbers(X: Any) -> Any:
    """Return a list or frame of numbers as an array, and anything else as it is."""
    if isinstance(X, np.ndarray) or is_sparse(X):
        return X
    with suppress(Exception):  # rows of unequal length, or objects that only look like rows
        # A list of long texts would make a huge array of strings.
        first = X[0] if isinstance(X, list | tuple) else None
        table = np.asarray(X, object if isinstance(first, str | bytes) else None)
        if table.ndim > 1 and table.dtype == object:  # as for columns of different types
            table = np.array(table.tolist()) if str not in map(type, table.flat) else table
        if table.ndim > 1 and table.dtype.kind in "biuf":
            return table
    return X


def in_floats_like(Y: Any, X: Any) -> Any:
    """Give new rows of numbers the form of the training rows Y, if those are an array of floats."""
    is_table = (isinstance(Y, np.ndarray) or is_sparse(Y)) and Y.ndim == 2
    if X is not Y and is_table and Y.dtype in (np.float64, np.float32):
        with suppress(ValueError):
            return as_real(X, "X")
    return X


def _rows(X: Any) -> list[Any]:
    X = _as_numbers(X)
    is_frame = len(getattr(X, "shape", ())) > 1 and not is_sparse(X)
    return list(np.asarray(X) if is_frame else X)
