"""Lazy predictions for the rows of a Dask array, and their scores."""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from gramian._types import MatrixLike
from gramian.local._dask import arrays
from gramian.local._dask.graph import compute
from gramian.local._tasks import one_thread


def map_rows(model: Any, method: str, X: Any, empty: NDArray[Any]) -> Any:
    """Apply a method to each block of whole rows. `empty` is its result for no rows."""
    # As a task of its own, the model is in the graph once and travels once to each worker.
    shared = dask.delayed(model, name=f"model-{uuid4().hex}", traverse=False)
    inner = range(1, X.ndim)
    outer = range(X.ndim, X.ndim + empty.ndim - 1)
    return da.blockwise(
        partial(_predict, method, empty),
        (0, *outer),
        *(X, (0, *inner), shared, None),
        new_axes=dict(zip(outer, empty.shape[1:], strict=True)),
        name=f"{method}-{uuid4().hex}",
        align_arrays=False,
        meta=empty,
    )


def _predict(method: str, empty: NDArray[Any], X: Any, model: Any) -> NDArray[Any]:
    while isinstance(X, list):  # of the one block along each further axis
        [X] = X
    if X.shape[0] == 0:
        return empty
    with one_thread():
        values = getattr(model, method)(arrays.checked_block(X))
    return np.asarray(values, empty.dtype).reshape(-1, *empty.shape[1:])


def accuracy(predict: Callable[[Any], Any], X: Any, y: MatrixLike, weights: MatrixLike) -> float:
    """Return the weighted share of right labels."""
    X = arrays.whole_rows(X, counted=True)
    weights, found = _weights(X, weights), predict(X)
    y = arrays.labels_like(X, y, to_fit=False)
    kinds = {found.dtype.kind, y.dtype.kind}
    if kinds & set("UT") and kinds & set("biuf"):
        raise ValueError(f"y has the dtype {y.dtype}, but the classes have {found.dtype}.")
    right, total = compute((weights * (found == y)).sum(), weights.sum())
    arrays.require_weight(total)
    return float(right / total)


def r2(predict: Callable[[Any], Any], X: Any, y: MatrixLike, weights: MatrixLike) -> float:
    """Return the mean R2 of the targets, as `sklearn.metrics.r2_score` defines it."""
    X = arrays.whole_rows(X, counted=True)
    parts = _weights(X, weights), predict(X), arrays.targets_like(X, y, many=True)
    weights, found, y = (part[:, None] if part.ndim == 1 else part for part in parts)
    if y.shape != found.shape:
        raise ValueError(f"y has shape {y.shape}, but the predictions have {found.shape}.")
    sums, total = compute((weights * y).sum(axis=0), weights.sum())
    arrays.require_weight(total)
    squares = ((weights * (y - fit) ** 2).sum(axis=0) for fit in (found, sums / total))
    errors, spreads = compute(*squares)
    shares = np.divide(errors, spreads, out=np.sign(errors), where=spreads > 0)
    return float(1 - shares.mean())


def _weights(X: Any, weights: MatrixLike) -> Any:
    if weights is None:
        return da.ones(X.shape[0], chunks=X.chunks[:1])
    return arrays.weights_like(X, weights)
