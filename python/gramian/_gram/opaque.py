"""Kernels that the core cannot evaluate: a user's function, or a matrix of values."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gramian._checks import as_dense, as_matrix, as_real, count_rows, is_sparse, take_rows
from gramian._gram.callables import call_on_matrices, call_on_rows
from gramian._gram.kernel import FittedKernel, require_gram_memory
from gramian._gram.native import NativeKernel
from gramian._gram.specification import Specification
from gramian._runtime import tuning
from gramian._types import ALL, Floats, Indices, Matrix, Rows


def require_mirrored(values: Matrix, mirrored: Matrix, entry_size: float = 0) -> None:
    """Refuse a kernel that is further from symmetric than float32 arithmetic would leave it."""
    if abs(values - mirrored).max() > 1e-4 * max(abs(values).max(), entry_size):
        raise ValueError(
            "kernel must be symmetric, but K(x, y) differs from K(y, x) on the training rows. "
            "If that is intended, use (K + K.T) / 2."
        )


def check_training_gram(K: Matrix) -> None:
    """Compare a few rows with their columns. Reading all columns can take longer than the fit."""
    some = slice(None, None, max(1, K.shape[0] // 16))
    require_mirrored(K[some], K[:, some].T)


class PrecomputedKernel(FittedKernel):
    """Row i of X holds the kernel between sample i and each training sample."""

    def saved(self) -> tuple[Any, ...]:
        return ("precomputed",)

    def value_cost(self, X: Any) -> float:
        return 2 * tuning.READ

    def basis(self, X: Any, rows: Indices) -> Indices:
        return rows

    def gram(self, X: Matrix, Y: Any = None, *, float32: bool = False) -> Floats:
        return self.block(X, ALL, ALL if Y is None else Y, float32=float32)

    def block(self, X: Any, rows: Rows, columns: Rows | None, *, float32: bool = False) -> Floats:
        columns = rows if columns is None else columns
        height, width = (
            len(np.arange(n)[part]) for n, part in zip(X.shape, (rows, columns), strict=True)
        )
        require_gram_memory(height, width, float32)
        dtype = np.float32 if float32 else np.float64
        if isinstance(columns, slice) or is_sparse(X):
            return np.array(as_dense(take_rows(X, rows)[:, columns]), dtype, order="C")
        K = X[rows].take(columns, 1) if isinstance(rows, slice) else X[np.ix_(rows, columns)]
        return np.asarray(K, dtype)

    def values_for_core(self, X: Any, basis: Any) -> Iterator[Matrix]:
        for rows in tuning.blocks(*X.shape) if is_sparse(X) else [ALL]:
            yield as_dense(take_rows(X, rows))

    def matmul(self, X: Matrix, Y: Any, V: Floats, *, float32: bool = False) -> Floats:
        if X.dtype != np.float64 or len(Y) < X.shape[1] / 2:
            return super().matmul(X, Y, V)
        spread = np.zeros((X.shape[1], V.shape[1]))  # cheaper than a copy of the columns
        spread[Y] = V
        return np.asarray(X @ spread)

    def diagonal(self, X: Matrix) -> Floats:
        return np.array(X.diagonal(), np.float64)


class CallableKernel(FittedKernel):
    """A user's function of two matrices or, if `by_rows`, of two rows."""

    def __init__(self, function: Callable[..., Any], params: dict[str, Any], by_rows: bool) -> None:
        self._saved = ("callable", function, params, by_rows)
        self._call = partial(
            call_on_rows if by_rows else call_on_matrices, partial(function, **params)
        )
        self.needs_whole_set = not by_rows
        self.takes_objects = True

    def saved(self) -> tuple[Any, ...]:
        return self._saved

    def value_cost(self, X: Any) -> float:
        return tuning.CALLABLE_VALUE

    def gram(self, X: Any, Y: Any = None, *, float32: bool = False) -> Floats:
        Y = X if Y is None else Y
        shape = (count_rows(X), count_rows(Y))
        if 0 in shape:  # a model without support vectors
            return np.empty(shape)
        require_gram_memory(*shape, float32)
        K = as_real(as_dense(self._call(X, Y)), "The result of kernel")
        if K.shape != shape:
            raise ValueError(
                f"kernel returned shape {K.shape} for inputs with {shape[0]} and {shape[1]} rows. "
                f"It must take two matrices and return their Gram matrix, of shape {shape}."
            )
        return np.array(as_matrix(K, "The result of kernel"), np.float32 if float32 else np.float64)

    def block(self, X: Any, rows: Rows, columns: Rows | None, *, float32: bool = False) -> Floats:
        if not self.needs_whole_set:
            return super().block(X, rows, columns, float32=float32)
        # The function may take something from its second argument, such as a mean.
        numbers, columns = np.arange(count_rows(X)), rows if columns is None else columns
        if len(numbers[rows]) > len(numbers[columns]):  # the mirror image costs less
            return np.ascontiguousarray(self.block(X, columns, rows, float32=float32).T)
        return np.ascontiguousarray(self.gram(take_rows(X, rows), X, float32=float32)[:, columns])

    def diagonal(self, X: Any) -> Floats:
        count = count_rows(X)
        parts = tuning.blocks(count, count) if self.needs_whole_set else tuning.batches(count, 32)
        return np.concatenate([self.block(X, rows, None).diagonal().copy() for rows in parts])


def restore_kernel(saved: Any, width: Any) -> FittedKernel:
    """Undo `FittedKernel.saved`, with checks for rows of this width."""
    kind, *rest = saved
    if kind != "callable":
        return (
            PrecomputedKernel()
            if kind == "precomputed"
            else NativeKernel(Specification.restore(saved, width))
        )
    function, params, by_rows = rest
    if not (callable(function) and isinstance(params, dict)):
        raise ValueError("its kernel cannot be called.")
    return CallableKernel(function, params, by_rows)
