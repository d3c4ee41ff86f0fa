"""The Gram matrix of the training rows. Solvers see a kernel only through it.

It alone decides which values are stored and which are computed again.
"""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from gramian import _core
from gramian._checks import count_rows, is_sparse, take_rows
from gramian._gram.kernel import FittedKernel
from gramian._gram.native import NativeKernel
from gramian._gram.opaque import PrecomputedKernel, check_training_gram
from gramian._gram.specification import Specification
from gramian._linalg.curvature import Curvature
from gramian._linalg.scales import scaling_advice
from gramian._runtime import tuning
from gramian._types import ALL, Float64, Floats, Indices, Matrix, Operator, Rows


class GramMatrix:
    """K(X, X), or the square part of it on some `rows` of X, which copies no kernel value."""

    def __init__(self, kernel: FittedKernel, X: Any, rows: Rows = ALL) -> None:
        self.kernel, self._data, self._rows = kernel, X, rows
        self.size = count_rows(X) if isinstance(rows, slice) else len(rows)
        self.is_stored = isinstance(kernel, PrecomputedKernel)
        # Whether products run on the core's threads, and not in BLAS.
        self.is_tiled = kernel.is_native and not kernel.is_linear

    def __len__(self) -> int:
        return self.size

    @property
    def X(self) -> Any:
        """The rows, as the kernel takes them."""
        return take_rows(self._data, self._rows)

    @property
    def query_width(self) -> int:
        """The number of columns in the rows that a model of this matrix predicts from."""
        return int(self._data.shape[1])

    def subset(self, rows: Rows) -> GramMatrix:
        """Return the Gram matrix of some of the rows, such as a fold."""
        return GramMatrix(self.kernel, self._data, _within(self._rows, rows))

    def basis(self, rows: Indices | None = None) -> Any:
        """Return what a model keeps of some rows, or of all. It shares no array with X."""
        return self.kernel.basis(
            self._data, _within(self._rows, np.arange(self.size) if rows is None else rows)
        )

    # Values

    @cached_property
    def diagonal(self) -> Float64:
        """K(x, x) for each row. A native kernel refuses values that overflow here."""
        return np.asarray(self.kernel.diagonal(self._data)[self._rows], np.float64)

    def block(
        self, rows: Rows = ALL, columns: Rows | None = None, *, float32: bool = False
    ) -> Floats:
        """Return some rows and columns as a new array. The default columns are those rows."""
        columns = None if columns is None else _within(self._rows, columns)
        return self.kernel.block(self._data, _within(self._rows, rows), columns, float32=float32)

    def product(
        self, V: Floats, rows: Rows = ALL, columns: Rows = ALL, *, float32: bool = False
    ) -> Floats:
        """Return a block times V, in float64, without holding that block."""
        if self.kernel.is_native:
            X, Y = (take_rows(self._data, _within(self._rows, side)) for side in (rows, columns))
            return self.kernel.matmul(X, Y, V, float32=float32)
        rows = np.arange(self.size)[rows]
        parts = tuning.blocks(len(rows), self.size if self.kernel.needs_whole_set else len(V))
        return np.vstack([self.block(rows[part], columns) @ V for part in parts])

    def operator(self, *, float32: bool = False, store: bool = True) -> Operator:
        """Return V -> K V, for many calls. If it may, it keeps the values that are worth it."""
        if isinstance(self.kernel, NativeKernel):
            budget = tuning.kernel_budget() if store and self._storable_share(float32) else 0
            return self.kernel.operator(self.X, float32=float32, stored_bytes=budget)
        if self.is_stored or (store and self.fits):
            K = self.stored()._data.astype(np.float64, copy=False)
            return lambda V: np.asarray(K @ V)
        return self.product

    def stored(self) -> GramMatrix:
        """Return the same matrix with all its values side by side in memory."""
        if self.is_stored and self._rows is ALL:
            return self
        K = self.block()
        if self.kernel.takes_objects:
            check_training_gram(K)
        return GramMatrix(PrecomputedKernel(), K)

    def for_core(self, rows: Indices) -> tuple[Specification, Matrix, Indices]:
        """Return a specification and data that the core can read, and where `rows` are in them."""
        if self.kernel.is_native:
            return self.kernel.specification, self._data, _within(self._rows, rows)
        if self.is_stored and not is_sparse(self._data):
            K, rows = self._data, _within(self._rows, rows)
        else:
            K = self.block() if self.is_stored else self.stored()._data
        large = max(np.abs(K.diagonal()).max(), np.abs(K[:: 1 + len(K) // 16]).max())
        return self.kernel.specification._replace(weight=float(large)), K, rows

    def scaling_advice(self, feature_names: Any) -> str:
        """Return a sentence that names the columns in large units, if there are any."""
        return "" if self.is_stored else scaling_advice(self.X, feature_names)

    # Costs, in the units of `tuning`

    @cached_property
    def value_cost(self) -> float:
        """The cost of one value."""
        return self.kernel.value_cost(self._data)

    def is_expensive(self, *, scattered: bool = False) -> bool:
        """Tell whether a value costs more to compute than to read, in a long run or by itself."""
        limit = _core.cost_worth_looking_up if scattered else _core.cost_worth_storing
        return not self.is_stored and self.value_cost > tuning.MULTIPLY_ADD * limit

    @property
    def fits(self) -> bool:
        """Whether there is room for all values."""
        return 8 * self.size**2 <= tuning.kernel_budget()

    def stored_share(self) -> float:
        """Return the share of its values that a tiled float64 `operator` reads from memory."""
        return self._storable_share(False) if self.is_tiled and self.is_expensive() else 0

    def _storable_share(self, float32: bool) -> float:
        share = min(1, tuning.kernel_budget() / ((2 if float32 else 4) * self.size**2))
        return share if share >= tuning.LEAST_STORED_SHARE else 0

    def operator_costs(self, width: int) -> tuple[float, float]:
        """Return the cost of making the `operator`, and of applying it to `width` vectors."""
        pairs, read = self.size**2 / 2, tuning.READ
        if self.kernel.is_linear or self.is_stored:
            return 0, (1 + self.kernel.is_linear) * tuning.streaming_cost(self._data, width)
        if not self.is_tiled:
            return 2 * pairs * self.value_cost, 2 * pairs * (read + 2.5 * width)
        stored = self.stored_share()
        reading = stored * read / 3 + (1 - stored) * self.value_cost
        return stored * pairs * (self.value_cost + read), pairs * (reading + 25 + 5.7 * width)


class GramColumns:
    """Some columns of a Gram matrix, for many products. They are stored if that pays."""

    def __init__(self, gram: GramMatrix, columns: Indices) -> None:
        self._gram, self._columns, self.is_float32 = gram, columns, False
        self._rows: Rows = ALL
        self.size = gram.size * len(columns)
        # A computed value serves both halves of a `normal_product`, but a stored one is read twice.
        # A precomputed matrix is larger than its columns, however many they are.
        pays = gram.value_cost > tuning.MULTIPLY_ADD * _core.cost_worth_storing * 4 / 3
        has_room = self.size <= tuning.cap_value_count(tuning.LANDMARK_VALUES) or (
            gram.is_expensive(scattered=True) and tuning.has_room(12 * self.size)  # both precisions
        )
        store = gram.is_stored or (pays and has_room)
        self._stored = gram.block(ALL, columns) if store else None
        self.is_tiled = gram.is_tiled and not store

    @cached_property
    def peak(self) -> float:
        """The largest value on the diagonal, if that is cheap to find, or else in the columns."""
        if self._gram.kernel.is_native:
            return float(np.abs(self._gram.diagonal).max())
        return (
            np.inf if self._stored is None else float(max(self._stored.max(), -self._stored.min()))
        )

    def in_float32(self) -> Self:
        """Return a copy with faster and less exact products."""
        twin = copy(self)
        twin.is_float32 = True
        twin._stored = None if self._stored is None else self._stored.astype(np.float32)
        return twin

    def of_rows(self, rows: Indices) -> Self:
        """Return the same columns of only some rows."""
        part = copy(self)
        part._rows, part.size = _within(self._rows, rows), len(rows) * len(self._columns)
        part._stored = None if self._stored is None else self._stored[rows]
        return part

    def block(self, rows: Indices, columns: Rows = ALL) -> Floats:
        """Return some rows of some of these columns, as a new array."""
        if self._stored is None:
            rows, columns = _within(self._rows, rows), self._columns[columns]
            block = self._gram.block(rows, columns, float32=self.is_float32)
        else:
            block = self._stored[rows]
            block = block if isinstance(columns, slice) else block.take(columns, 1)
        return np.asarray(block, np.float32 if self.is_float32 else np.float64)

    def apply(self, V: Float64) -> Floats:
        """Return the columns times V."""
        if self._stored is not None:
            return np.asarray(self._stored @ V.astype(self._stored.dtype))
        return self._gram.product(V, self._rows, self._columns, float32=self.is_float32)

    def adjoint(self, R: Float64) -> Floats:
        """Return the transposed columns times R."""
        gram, columns = self._gram, self._columns
        if self._stored is not None:
            return np.asarray(R.T.astype(self._stored.dtype) @ self._stored).T
        total = np.zeros((len(columns), R.shape[1]))
        if not gram.kernel.is_native:  # a function may depend on its second argument as a whole
            for rows in tuning.blocks(len(R), len(columns)):
                total += gram.block(_within(self._rows, rows), columns).T @ R[rows]
            return total
        for rows in tuning.batches(len(R), tuning.PACKED_ROWS):
            total += gram.product(
                R[rows], columns, _within(self._rows, rows), float32=self.is_float32
            )
        return total

    def normal_product(self, f: Float64, curvature: Curvature) -> Floats:
        """Return `Curvature.between` for these columns."""
        gram, kernel = self._gram, self._gram.kernel
        if not (self.is_tiled and isinstance(kernel, NativeKernel)):
            return curvature.between(self.apply, self.adjoint, f)
        X, Y = (gram.subset(rows).X for rows in (self._rows, self._columns))
        return kernel.normal_product(X, Y, f, curvature, float32=self.is_float32)

    def product_cost(self, width: int) -> float:
        """Return the cost of `apply` or `adjoint` on `width` vectors."""
        value = self._gram.value_cost if self._stored is None else tuning.READ
        return self.size * (value + 2.5 * width) / (2 if self.is_float32 else 1)


def _within(part: Any, rows: Rows) -> Any:
    """Return the positions in the whole of some rows of a part."""
    return rows if part is ALL else part[rows]
