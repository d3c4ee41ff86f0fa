"""Landmarks that the user gives as points.

A solver knows landmarks only as positions among its rows. So the points go after the training rows,
where they have no weight.
"""

import sys
from copy import copy
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from gramian._checks import ParameterError, as_dense, as_matrix, is_sparse, reject_masked
from gramian._gram.matrix import GramMatrix
from gramian._gram.table import column_names


def check_points(points: Any, gram: GramMatrix, names: Any) -> Any:
    """Return the points in the form of the training rows, whose columns may have `names`."""
    if gram.is_stored:
        raise ParameterError(
            "landmarks cannot be points with a precomputed kernel, which has no values for them. "
            "Pass the kernel as an object or a callable, or use 'uniform' or 'pivoted'."
        )
    reject_masked(points, "landmarks")
    points = _in_order(points, names)
    if gram.kernel.is_native:
        points = as_matrix(points, "landmarks")
    points = _in_form_of(gram.X, points)
    gram.kernel.check_domain(points, "landmarks")
    try:
        gram.kernel.diagonal(points)
    except ValueError as error:
        raise ValueError(f"The kernel fails on landmarks. {error}") from error
    return points


def stack(X: Any, points: Any) -> Any:
    """Return the training rows followed by checked points."""
    if is_sparse(X):
        return type(X)(sp.vstack([X, points], format="csr"))
    if isinstance(X, np.ndarray):
        return np.concatenate([X, points])
    if not hasattr(X, "shape"):
        return [*X, *points]
    if hasattr(X, "iloc"):
        return sys.modules["pandas"].concat([X, points])
    if _library(X) == "polars":
        how = "vertical" if len(X.shape) == 1 else "vertical_relaxed"  # which widens dtypes
        return sys.modules["polars"].concat([X, points], how=how)
    raise ValueError(
        f"landmarks cannot be points if a callable's X is a {type(X).__name__}. Pass X as an "
        "array, a sparse matrix, a list, or a pandas or Polars data frame."
    )


def padded(values: NDArray[Any], size: int) -> NDArray[Any]:
    """Return the weights or targets of the training rows, with zeros for any points after them."""
    if size == len(values):
        return values
    return np.concatenate([values, np.zeros((size - len(values), *values.shape[1:]), values.dtype)])


def _library(X: Any) -> str:
    return type(X).__module__.partition(".")[0]


def _in_order(points: Any, names: Any) -> Any:
    """Match the columns of a data frame to those of X by name, if both have names."""
    own = column_names(points)
    if names is None or own is None or not any(isinstance(name, str) for name in own):
        return points
    if (own := list(own)) == (names := list(names)):
        return points
    if len(own) != len(names) or set(own) != set(names):
        raise ValueError(
            f"landmarks must have the columns of X, each once. It lacks "
            f"{[name for name in names if name not in own]}, and X lacks "
            f"{[name for name in own if name not in names]}."
        )
    return points.select(names) if _library(points) == "pyarrow" else points[names]


def _in_form_of(X: Any, points: Any) -> Any:
    """Return the points in the kind of container that X is, which a callable may rely on."""
    if not hasattr(X, "shape"):
        rows = np.asarray(as_dense(points)) if hasattr(points, "shape") else points
        return [copy(row) if isinstance(row, list | np.ndarray) else row for row in rows]
    if not hasattr(points, "shape"):
        points = _as_array(points, X)
    if points.shape[1:] != X.shape[1:]:
        raise ValueError(
            f"landmarks has shape {points.shape} and X has shape {X.shape}, but each landmark "
            "must have the features of a row of X."
        )
    if is_sparse(X):
        return type(X)(_in_dtype(X.dtype, sp.csr_array(points)))
    if isinstance(X, np.ndarray):
        return _in_dtype(X.dtype, np.asarray(as_dense(points)))
    if hasattr(X, "iloc"):
        table = type(X)(points if hasattr(points, "iloc") else np.asarray(as_dense(points)))
        return (table if X.ndim == 1 else table.set_axis(X.columns, axis=1)).infer_objects()
    if _library(X) == "polars" and _library(points) != "polars":
        rows = np.asarray(as_dense(points)).tolist()
        return (
            type(X)(X.name, rows) if len(X.shape) == 1 else type(X)(rows, X.columns, orient="row")
        )
    return points


def _as_array(points: Any, X: Any) -> NDArray[Any]:
    """Convert a list. Its values keep their own types if those of X may be mixed."""
    is_mixed = not (isinstance(X, np.ndarray) or is_sparse(X)) or X.dtype == object
    if is_mixed and len(X.shape) == 1:
        return np.fromiter(points, object)  # each is one sample, even if it has a length
    try:
        return np.array(points, object if is_mixed else None)
    except ValueError as error:
        raise ValueError(f"landmarks must have rows of equal length: {error}") from error


def _in_dtype(dtype: Any, points: Any) -> Any:
    """Give the points the dtype of X, unless that would change them."""
    if points.dtype.kind in "biuf" and dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            cast = points.astype(dtype)
        return points if (cast != points).sum() else cast
    return points
