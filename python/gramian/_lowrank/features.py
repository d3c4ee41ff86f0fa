"""Explicit features of the training rows, in which a kernel model is a linear one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import blas

from gramian._checks import as_dense, is_sparse
from gramian._gram.matrix import GramColumns, GramMatrix
from gramian._linalg.curvature import Curvature
from gramian._linalg.dense import EPSILON, FLOAT32_EPSILON, column_squares, divide_or_zero
from gramian._lowrank.landmarks import normalisation
from gramian._runtime import tuning
from gramian._types import Float64, Floats, Indices, Matrix, Operator

# Not 0 or another usual seed: rows that were generated from the same numbers would be sampled by
# their values.
_SAMPLING_SEED = int.from_bytes(b"priority")


class Expansion(NamedTuple):
    """A model ``sum_j coefficients[j] k(x, x_j) + intercept``, with a column for each output."""

    coefficients: Float64
    intercept: Float64
    # The training rows of the coefficients, unless they are all.
    rows: Indices | None = None
    # The same function on the kernel's explicit features, if it was solved in them.
    feature_weights: Float64 | None = None

    def times(self, linear_map: Callable[[Float64], Float64]) -> Expansion:
        """Return the model whose outputs are a linear map of this one's."""
        weights = None if self.feature_weights is None else linear_map(self.feature_weights)
        return Expansion(
            linear_map(self.coefficients), linear_map(self.intercept), self.rows, weights
        )


class Features(ABC):
    """A matrix Phi with a row for each training row and `size` columns."""

    size: int
    # The training rows that the features are made from.
    landmarks: Indices
    # Whether products run on the core's threads.
    is_tiled: bool

    @abstractmethod
    def apply(self, V: Float64) -> Floats:
        """Return Phi V."""

    @abstractmethod
    def adjoint(self, R: Float64) -> Floats:
        """Return Phi' R."""

    @abstractmethod
    def rows(self, rows: Indices, leading: int) -> Float64:
        """Return some rows of the leading columns of Phi, as a new array."""

    @abstractmethod
    def scatter(self, rows: Indices, weights: Float64, mean: Float64, slack: float) -> Float64:
        """Return the weighted scatter matrix of some rows about `mean`, right to within `slack`."""

    @abstractmethod
    def product_cost(self, width: int) -> float:
        """Return the cost of `apply` or `adjoint` on `width` vectors."""

    @abstractmethod
    def in_float32(self, weights: Float64) -> Self:
        """Return features with faster products, if that suits a Hessian with these weights."""

    def normal_product(self, f: Float64, curvature: Curvature) -> Float64:
        """Return `Curvature.between` for Phi."""
        return curvature.between(self.apply, self.adjoint, f)

    def mean(self, weights: Float64) -> Float64:
        """Return the weighted mean of each column."""
        return np.asarray(self.adjoint(weights[:, None] / weights.sum())[:, 0], np.float64)

    def swamping_rows(self, weights: Float64, penalty: float) -> Indices:
        """Return the few rows whose rounding would hide all the others in a scatter matrix."""
        return np.empty(0, np.intp)

    def leverages(self, root: Float64) -> Float64:
        """Estimate the squared norm of each row of ``Phi root'``, by a few random projections."""
        signs = np.random.default_rng(0).choice([-0.25, 0.25], (len(root), 16))
        sketch = self.apply(root.T @ signs)
        return np.asarray(np.einsum("ij,ij->i", sketch, sketch, dtype=np.float64))

    def _blocks(self, rows: Indices, weights: Float64) -> Iterator[tuple[Indices, Float64]]:
        """Yield blocks of rows, each with the roots of its weights as a column."""
        for part in tuning.blocks(len(rows), self.size, least=256):
            yield rows[part], np.sqrt(weights[part, None])

    def _scatter_by_rows(self, rows: Indices, weights: Float64, mean: Float64) -> Float64:
        total = np.zeros((self.size, self.size))
        for part, roots in self._blocks(rows, weights):
            block = self.rows(part, self.size)
            block -= mean.astype(block.dtype)
            block *= roots.astype(block.dtype)
            total += block.T @ block
        # All that centring leaves of a constant column is rounding.
        varies = total.diagonal() > weights.sum() * (1e-13 * mean) ** 2
        return np.asarray(total * np.outer(varies, varies))


class LinearFeatures(Features):
    """The columns of a dense or sparse matrix."""

    def __init__(self, X: Matrix) -> None:
        self._X = X.astype(np.float64, copy=False)
        self.size, self.landmarks, self.is_tiled = X.shape[1], np.empty(0, np.intp), False
        self.is_sparse = is_sparse(X)

    def apply(self, V: Float64) -> Floats:
        return np.asarray(self._X @ V.astype(self._X.dtype, copy=False))

    def adjoint(self, R: Float64) -> Floats:
        return np.asarray(R.T.astype(self._X.dtype, copy=False) @ self._X).T

    def in_float32(self, weights: Float64) -> Self:
        trace = self.squares(np.maximum(weights, 1e-30)).sum()  # weightless rows must fit too
        if not 1e-6 < trace < 1e-6 / FLOAT32_EPSILON**2 or not 1e-6 < weights.sum() < 1e12:
            return self
        twin = copy(self)
        twin._X = self._X.astype(np.float32)
        return twin

    def rows(self, rows: Indices, leading: int) -> Float64:
        return np.asarray(as_dense(self._X[rows][:, :leading]))

    def columns(self, columns: Indices) -> Float64:
        """Return some columns of Phi, as a new array."""
        return np.asarray(
            self._X[:, columns].toarray() if self.is_sparse else self._X.take(columns, axis=1)
        )

    def squares(self, weights: Float64) -> Float64:
        """Return the weighted sum of squares of each column."""
        return column_squares(self._X, weights)

    def scatter(self, rows: Indices, weights: Float64, mean: Float64, slack: float) -> Float64:
        if is_sparse(self._X) and self._X.nnz < 0.03 * self._X.shape[0] * self.size:
            block = self._X[rows].multiply(np.sqrt(weights[:, None])).tocsr()
            moments = np.asarray((block.T @ block).toarray())
            # Centring afterwards cancels, in a column whose mean dwarfs its spread.
            if (weights.sum() * mean**2 <= 0.9999 * moments.diagonal()).all():
                sums = block.T @ np.sqrt(weights)
                shift = np.outer(mean, sums - weights.sum() / 2 * mean)
                return np.asarray(moments - shift - shift.T)
        return self._scatter_by_rows(rows, weights, mean)

    def product_cost(self, width: int) -> float:
        return tuning.streaming_cost(self._X, width)


class LandmarkFeatures(Features):
    """Nystroem features K(X, landmarks) T, where T makes the landmarks' functions orthonormal.

    A model with weights V has the coefficients ``transform @ V`` on the landmarks.
    """

    # Of features in float32: the same in float64.
    _exact: LandmarkFeatures

    def __init__(self, gram: GramMatrix, landmarks: Indices) -> None:
        self.landmarks, self._gram, self._row_count = landmarks, gram, gram.size
        self._among = np.asarray(gram.block(landmarks, landmarks), np.float64)
        self.transform = normalisation(self._among, symmetric=False)[0]
        self._columns = GramColumns(gram, landmarks)
        self.size, self.is_tiled = self.transform.shape[1], self._columns.is_tiled
        self.centre = np.zeros(self.size)
        # Relative errors in kernel values grow by this factor in a row of features.
        self._largest = np.abs(self._among).max()
        self._magnification = np.linalg.norm(self.transform) * self._largest

    @property
    def peak(self) -> float:
        """About the largest kernel value of any row. An outlier's can dwarf the landmarks'."""
        return max(float(self._largest), self._columns.peak)

    @property
    def is_blurred(self) -> bool:
        """Whether rounding may have hidden, or spoilt, a function that the landmarks span."""
        is_inexact = EPSILON * self._magnification**2 > 1e-7 * self._largest
        return bool(self.size < len(self.landmarks) or is_inexact)

    def in_float32(self, weights: Float64) -> Self:
        total_weight = weights.sum()
        # At the limit, a product is off by a few hundredths of the penalty.
        error = total_weight * (FLOAT32_EPSILON * self._magnification) ** 2
        if error > 0.3 or not (
            1e-6 < self._largest <= self.peak < 1e6 and 1e-6 < total_weight < 1e12
        ):
            return self
        twin = copy(self)
        twin._columns, twin._exact = self._columns.in_float32(), self
        return twin

    def swamping_rows(self, weights: Float64, penalty: float) -> Indices:
        if self.peak < 1e6 * self._largest or not self._gram.kernel.is_native:
            return super().swamping_rows(weights, penalty)
        sizes = np.abs(self._gram.diagonal)
        is_harmful = 64 * self.size * EPSILON * weights * sizes > penalty
        return np.flatnonzero(is_harmful & (sizes > 1e6 * self._largest))

    def consistent(self, total_weight: float) -> Features:
        """Return these features in a form whose products are all those of one matrix."""
        # The transform magnifies rounding, which differs from one product to the next. Where that
        # outweighs the penalty, iterations stall unless the features are rounded once and for all.
        error = np.sqrt(total_weight) * EPSILON * self._magnification
        if error <= 0.1 or self._columns.size > tuning.LANDMARK_VALUES:
            return self
        return LinearFeatures(self.rows(np.arange(self._row_count), self.size))

    def of_rows(self, rows: Indices) -> Self:
        """Return the same features of only some training rows."""
        part = copy(self)
        part._row_count, part._columns = len(rows), self._columns.of_rows(rows)
        return part

    def expansion(self, V: Float64, intercept: Float64, on_rows: Operator) -> Expansion:
        """Return the model that has these weights."""
        return Expansion(self.transform @ V, intercept, self.landmarks)

    def weights_of(self, model: Expansion) -> Float64 | None:
        """Return the weights of a model, if it has the same landmarks."""
        if model.rows is None or not np.array_equal(model.rows, self.landmarks):
            return None
        return np.asarray(self.transform.T @ (self._among @ model.coefficients))

    def apply(self, V: Float64) -> Floats:
        return self._columns.apply(self.transform @ V)

    def adjoint(self, R: Float64) -> Floats:
        return np.asarray(self.transform.T @ self._columns.adjoint(R))

    def normal_product(self, f: Float64, curvature: Curvature) -> Float64:
        image = self._columns.normal_product(np.vstack([self.transform @ f[:-1], f[-1]]), curvature)
        return np.vstack([self.transform.T @ image[:-1], image[-1]])

    def rows(self, rows: Indices, leading: int) -> Float64:
        # After Cholesky, the leading features need only as many landmarks.
        used = np.flatnonzero(self.transform[:, :leading].any(axis=1))
        if len(used) == 0:
            return np.zeros((len(rows), leading))
        values = self._columns.block(rows, used)
        return np.asarray(values @ self.transform[used, :leading].astype(values.dtype))

    def scatter(self, rows: Indices, weights: Float64, mean: Float64, slack: float) -> Float64:
        if self._columns.is_float32:
            if FLOAT32_EPSILON * weights.sum() * self.peak < 5 * slack:
                return self._scatter_by_rows(rows, weights, mean)
            return self._exact.scatter(rows, weights, mean, slack)
        # Transforming once, after the sum, is three times cheaper, but magnifies its rounding.
        T = self.transform
        if EPSILON * weights.sum() * self._magnification**2 > slack:
            return self._scatter_by_rows(rows, weights, mean)
        moments: Float64 = np.zeros(self._among.shape, order="F")
        sums = np.zeros(len(T))
        for part, roots in self._blocks(rows, weights):
            block = self._columns.block(part)
            block *= roots
            blas.dsyrk(1.0, np.asarray(block.T, float), beta=1.0, c=moments, overwrite_c=True)
            sums += np.einsum("i,ij->j", roots[:, 0], block)  # NumPy's BLAS would fight SciPy's
        moments += np.triu(moments, 1).T
        shift = np.outer(mean, sums @ T - weights.sum() / 2 * mean)
        return np.asarray(T.T @ moments @ T - shift - shift.T)

    def product_cost(self, width: int) -> float:
        return self._columns.product_cost(width)


def sample_rows(
    weights: Float64, count: int, always: Indices, leverages: Float64 | None = None
) -> tuple[Indices, Float64]:
    """Return about `count` rows, with new weights under which their sums estimate the full sums.

    This is priority sampling (Duffield, Lund and Thorup): heavy rows are certain, and the others
    share one weight. Only preconditioners and starts use it, so its seed is fixed.

    Rows in sparse regions have large `leverages`, and a scatter matrix needs more of those.
    """
    if count + len(always) >= np.count_nonzero(weights):
        rows = np.flatnonzero(weights)
        return rows, weights[rows]
    if leverages is not None:
        # No row decides more than one direction, and the floor allows for errors in the estimate.
        shares = np.fmin(weights * leverages, 1)
        shares += weights / weights.sum() * max(shares.sum(), 1) / 10
        rows, raised = sample_rows(shares, count, always)
        return rows, weights[rows] * divide_or_zero(raised, shares[rows])
    priorities = weights / (1 - np.random.default_rng(_SAMPLING_SEED).random(len(weights)))
    priorities[always] = 0
    threshold = np.partition(priorities, -count - 1)[-count - 1]
    drawn = np.flatnonzero(priorities > threshold)
    return (
        np.concatenate([always, drawn]),
        np.concatenate([weights[always], weights[drawn].clip(min=threshold)]),
    )
