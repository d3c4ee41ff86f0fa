"""Bringing X, y and weights into the same blocks of rows."""

import math
from typing import Any

import dask.array as da
import numpy as np
from sklearn.utils import column_or_1d

from gramian._base.targets import check_labels, check_sample_weight, check_targets
from gramian._checks import is_sparse, reject_masked
from gramian._types import Float64, MatrixLike
from gramian.local._dask.graph import Graph
from gramian.local._rows import is_dask


def whole_rows(X: Any, *, counted: bool) -> Any:
    """Return X with no chunk boundary inside a row and, if `counted`, with known chunk sizes."""
    if not isinstance(X, da.Array):
        raise TypeError(
            f"X is a Dask {type(X).__name__}, but local models take only Dask arrays. Convert it, "
            "for example with X.to_dask_array()."
        )
    if X.ndim == 0:
        raise ValueError("X must have a row for each sample, but is a single value.")
    is_split = X.npartitions > X.numblocks[0]
    if counted or is_split or math.isnan(sum(X.shape[1:])):
        X = _with_sizes(X)
    if not is_split:
        return X
    # Joining the columns of tall blocks could put all the data into one.
    return X.rechunk(("auto" if X.dtype != object else None, *X.shape[1:]))


def _with_sizes(values: Any) -> Any:
    """Return `values` with known chunk sizes. `compute_chunk_sizes` would drop its annotations."""
    chunks = list(values.chunks)
    for axis in np.flatnonzero(np.isnan(values.shape)).tolist():
        graph, keys = Graph(values), []
        for index in range(values.numblocks[axis]):
            block_index = (index if other == axis else 0 for other in range(values.ndim))
            keys.append(graph.add("shape", np.shape, (values.name, *block_index)))
        chunks[axis] = tuple(shape[axis] for shape in graph.results(keys))
    return da.Array(values.dask, values.name, tuple(chunks), meta=values)


def checked_block(X: Any) -> Any:
    """Return a computed block of X in a form whose rows can be taken."""
    reject_masked(X, "X")
    return X.tocsr() if is_sparse(X) else X


def _to_unmasked_array(values: Any, name: str) -> Any:
    reject_masked(values, name)
    return np.asarray(values)


def labels_like(X: Any, y: MatrixLike, *, to_fit: bool) -> Any:
    """Return labels in the blocks of X."""
    if is_dask(y) or not to_fit:
        return _vector(_like(X, y if is_dask(y) else _to_unmasked_array(y, "y"), "y"))
    classes, positions = check_labels(y, X.shape[0])
    positions = positions.astype(np.min_scalar_type(len(classes)))  # less to send
    return _like(X, positions, "y").map_blocks(classes.take, meta=classes[:0])


def targets_like(X: Any, y: MatrixLike, *, many: bool) -> Any:
    """Return regression targets in the blocks of X, each checked when it is computed."""
    y = _like(X, y if is_dask(y) else check_targets(y, X.shape[0], many=many), "y")
    y = y if many else _vector(y)
    return y.map_blocks(_checked_targets, meta=np.empty((0,) * y.ndim))


def _checked_targets(y: Any) -> Float64:
    return check_targets(y, len(y), many=True) if len(y) else np.empty(y.shape)


def weights_like(X: Any, weights: MatrixLike) -> Any:
    """Return weights in the blocks of X, each checked when it is computed, or None."""
    if weights is None:
        return None
    weights = weights if is_dask(weights) else check_sample_weight(weights, X.shape[0])
    weights = _like(X, weights, "sample_weight")
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be a vector, but has shape {weights.shape}.")
    return weights.map_blocks(_checked_weights, meta=np.empty(0))


def _checked_weights(weights: Any) -> Any:
    return check_sample_weight(weights, len(weights)) if weights.any() else np.zeros(len(weights))


def require_weight(total: float) -> None:
    """Refuse weights that are zero in every block."""
    check_sample_weight(min(total, 1), 1)


def _vector(y: Any) -> Any:
    if y.ndim == 1:
        return y
    column_or_1d(np.broadcast_to(0, (1, *y.shape[1:])), warn=True)
    return y[:, 0]


def _like(X: Any, values: Any, name: str) -> Any:
    if is_dask(values):
        values = _with_sizes(values.to_dask_array() if hasattr(values, "to_dask_array") else values)
        meta = np.empty((0,) * values.ndim, values.dtype)
        values = values.map_blocks(_to_unmasked_array, name, meta=meta)
    if values.shape[:1] != X.shape[:1]:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {X.shape[0]} "
            f"and {name} has shape {values.shape}."
        )
    chunks = X.chunks[0], *values.shape[1:]
    return values.rechunk(chunks) if is_dask(values) else da.from_array(values, chunks, name=False)
