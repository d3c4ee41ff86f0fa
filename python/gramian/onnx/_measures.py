"""Sums over the features of each pair of an input row and a basis row: dot products and distances.

Each is a sum of two parts: over the basis's dense columns, and over those that it mostly leaves
empty. Only the non-zeros of these are stored, so a model of texts stays small.
"""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np
import scipy.sparse as sp
from onnx import TensorProto

from gramian._checks import as_dense
from gramian._runtime import tuning
from gramian._types import Float64, Matrix
from gramian.onnx._graph import Value, Values, in_blocks, side_by_side

# One feature's share of a measure. Scaling both arguments scales it alike.
Term = Callable[[Value, Value], Value]

# A distance that is made from norms may be this many times smaller than they are.
_CANCELLATION_LIMIT = 1024


def dots(X: Value, Y: Matrix) -> Value:
    """Return ``X @ Y.T``."""
    return _by_density(
        X,
        Y,
        np.ones(Y.shape[1]),
        lambda X, Y, _: X @ Y.T,
        lambda X, Y, _: _over_non_zeros(Value.__mul__, X, Y),
    )


def sums_of_terms(term: Term, X: Value, Y: Matrix, weights: Float64) -> Value:
    """Return the sum of ``weight * term(x, y)`` over the features."""

    def dense(X: Value, Y: Float64, weights: Float64) -> Value:
        columns = X.graph.constant(Y.T)

        def block(rows: Value) -> Values:
            return [(weights[None] @ term(rows("Unsqueeze", [2]), columns))("Flatten")]

        return in_blocks(block, X, Y.size)[0]

    def sparse(X: Value, Y: Matrix, weights: Float64) -> Value:
        X, zero = X * weights, X.graph.constant(0.0)
        changes = _over_non_zeros(lambda x, y: term(x, y) - term(x, zero), X, _scaled(Y, weights))
        return term(X, zero).sum(keepdims=True) + changes

    return _by_density(X, Y, weights, dense, sparse, power=1)


def minus_squared_distances(X: Value, Y: Matrix, weights: Float64, *, for_root: bool) -> Value:
    """Return ``-sum(weights * (x - y)**2)``. With `for_root`, those near 0 keep their digits."""

    def dense(X: Value, Y: Float64, weights: Float64) -> Value:
        centre, scales = np.median(Y[:: 1 + len(Y) // 256], axis=0), np.sqrt(weights)
        x, y = (X - centre) * scales, (Y - centre) * scales
        norms = np.einsum("ij,ij->i", y, y)
        # With two more columns, one product gives 2 x . y - |x|^2 - |y|^2.
        left = side_by_side([x, (x * x).sum(keepdims=True), x.zeros(1) + 1.0])
        found = left @ np.vstack([2 * y.T, -np.ones(len(y)), -norms])
        may_cancel = for_root | (norms > _CANCELLATION_LIMIT)
        if not may_cancel.any():
            return found
        suspects = found > np.where(may_cancel, -norms / _CANCELLATION_LIMIT, np.inf)
        return _repaired(found, suspects, X, Y, weights)

    def sparse(X: Value, Y: Matrix, weights: Float64) -> Value:
        x, y = X * np.sqrt(weights), _scaled(Y, np.sqrt(weights))
        norms = (y * y).sum(axis=1)
        found: Value = _over_non_zeros(Value.__mul__, x, 2 * y) - (x * x).sum(keepdims=True) - norms
        # What rounding leaves between equal rows would have a root of 1e-8.
        return (found > -1e-14 * norms)("Where", 0.0, found) if for_root else found

    return _by_density(X, Y, weights, dense, sparse, power=2)


def squared_norms(Y: Matrix) -> Float64:
    """Return that of each row of a basis."""
    sizes = as_dense(abs(Y).max(axis=1))
    if sizes.max() > 1e140 or sizes[sizes > 0].min(initial=1) < 1e-140:
        raise ValueError(
            "The model has rows whose squares are out of float64's range, which its ONNX graph "
            "would need. Scale the features."
        )
    return np.asarray((Y * Y).sum(axis=1))


def _repaired(found: Value, suspects: Value, X: Value, Y: Float64, weights: Float64) -> Value:
    """Compute some squared distances again, by differences."""
    basis = X.graph.constant(Y)

    def block(pairs: Value) -> Values:
        differences = X.take(pairs.take(0), 0) - basis.take(pairs.take(1), 0)
        return [(differences * differences) @ -weights[:, None]]

    pairs = suspects("NonZero")("Transpose")
    (exact,) = in_blocks(block, pairs, len(weights), element=TensorProto.INT64)
    return found("ScatterND", pairs, exact("Reshape", [-1]))


def _by_density(
    X: Value,
    Y: Matrix,
    weights: Float64,
    dense: Callable[[Value, Float64, Float64], Value],
    sparse: Callable[[Value, Matrix, Float64], Value],
    power: int = 0,
) -> Value:
    """Add up a measure's two parts.

    The sparse part of a distance cancels, so it gets no column with a large term. Those grow with
    this power of the values.
    """
    count, width = Y.shape
    is_rare = np.asarray((Y != 0).sum(axis=0)) < count * tuning.ONNX_SPARSE_SHARE
    if power and is_rare.any():
        largest = as_dense(abs(Y).max(axis=0)).ravel()
        is_rare &= largest * weights ** (1 / power) <= _CANCELLATION_LIMIT ** (1 / power)
    if count * np.count_nonzero(is_rare) <= tuning.ONNX_DENSIFIED_VALUES:
        is_rare[:] = False
    common, rare = np.flatnonzero(~is_rare), np.flatnonzero(is_rare)
    X.graph.require_room(8 * count * len(common))
    if len(common) == width:
        return dense(X, as_dense(Y), weights)
    parts = [sparse(X.take(rare), sp.csr_array(Y[:, rare]), weights[rare])]
    if len(common):
        parts.append(dense(X.take(common), as_dense(Y[:, common]), weights[common]))
    return reduce(add, parts)


def _scaled(Y: Matrix, scales: Float64) -> Matrix:
    return sp.csr_array((Y.data * scales[Y.indices], Y.indices, Y.indptr), Y.shape)


def _over_non_zeros(term: Term, X: Value, Y: Matrix) -> Value:
    """Return the sum of ``term(x, y)`` over the features where y is not 0. It must be 0 there."""
    lengths = np.diff(Y.indptr)
    # Rows of about one length make a table, in which zeros fill the shorter ones.
    sizes = np.ceil(3 * np.log2(np.maximum(lengths, 1)))
    groups = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
    columns, values = np.pad(Y.indices, (0, 1)), np.pad(Y.data, (0, 1))

    def block(rows: Value) -> Values:
        sums = []
        for group in groups:
            steps = np.arange(max(lengths[group].max(), 1))[:, None]
            entries = np.where(steps < lengths[group], Y.indptr[group] + steps, -1)
            sums.append(term(rows.take(columns[entries]), X.graph.constant(values[entries])).sum())
        return [side_by_side(sums).take(np.argsort(np.concatenate(groups)))]

    return in_blocks(block, X, Y.nnz + Y.shape[0])[0]
