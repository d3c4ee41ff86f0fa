"""Kernel values and their weighted sums, as graphs. cpp/gram/kernel_functions.cpp is the model."""

from collections.abc import Callable
from functools import reduce
from itertools import combinations_with_replacement, product
from operator import add, mul
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._checks import as_dense, is_sparse
from gramian._gram.kernel import FittedKernel
from gramian._gram.specification import Specification
from gramian._types import Float64, Matrix
from gramian.onnx._graph import TINY, Value, Values, in_blocks, side_by_side
from gramian.onnx._measures import dots, minus_squared_distances, squared_norms, sums_of_terms


def evaluate(
    kernel: FittedKernel,
    X: Value,
    basis: Any,
    coefficients: Float64,
    feature_weights: Float64 | None = None,
) -> Value:
    """Do as `gramian._base.predictor.evaluate`."""
    weights = coefficients if feature_weights is None else feature_weights
    if weights.size == 0:
        return X.zeros(weights.shape[1])
    if feature_weights is not None:
        return X @ weights if kernel.is_linear else _from_features(kernel, X, basis, weights)
    if kernel.is_linear and basis.shape[1] * weights.shape[1] <= basis.size + weights.size:
        return X("MatMul", basis.T @ weights)
    return gram(kernel, X, basis) @ weights


def gram(kernel: FittedKernel, X: Value, basis: Any) -> Value:
    """Return K(X, basis), for a kernel that has a formula or is precomputed."""
    if not kernel.is_native:
        return X.take(basis)
    rows = sp.csr_array(basis) if is_sparse(basis) else basis
    return _values(kernel.specification, X, rows.astype(np.float64, copy=False))


def _values(kernel: Specification, X: Value, Y: Matrix) -> Value:
    if kernel.name == "constant":
        return X.zeros(Y.shape[0]) + float(kernel.weight)
    if kernel.parts:
        parts = [_values(part, X, Y) for part in kernel.parts]
        total: Value = reduce(add if kernel.name == "sum" else mul, parts)
        return total if kernel.weight == 1 else total * float(kernel.weight)
    if kernel.columns:
        X, Y = X.take(kernel.positions(Y.shape[1])), kernel.take_columns(Y)
    return FORMULAS[kernel.name](kernel, X, Y)


def _gammas(kernel: Specification, Y: Matrix) -> Float64:
    return np.full(Y.shape[1], kernel.gamma * np.asarray(kernel.column_gammas or 1.0))


def _rbf(kernel: Specification, X: Value, Y: Matrix) -> Value:
    return minus_squared_distances(X, Y, _gammas(kernel, Y), for_root=False)("Exp")


def _matern(kernel: Specification, X: Value, Y: Matrix) -> Value:
    nu = kernel.order
    # For a larger nu, the kernel has no term in r, and is as smooth in r^2 as RBF.
    squares = minus_squared_distances(X, Y, 4 * nu * _gammas(kernel, Y), for_root=nu < 1)
    r = squares("Abs")("Sqrt")("Min", 1e4)
    decay = r("Neg")("Exp")
    return decay if nu < 1 else decay * ((r if nu < 2 else r * (r / 3.0 + 1.0)) + 1.0)


def _laplacian(kernel: Specification, X: Value, Y: Matrix) -> Value:
    return sums_of_terms(lambda x, y: (x - y)("Abs"), X, Y, _gammas(kernel, Y))("Neg")("Exp")


def _additive_chi2(kernel: Specification, X: Value, Y: Matrix) -> Value:
    def term(x: Value, y: Value) -> Value:
        difference = x - y
        return difference * (difference / (x("Max", TINY) + y))

    return sums_of_terms(term, X, Y, _gammas(kernel, Y))("Neg")


def _intersection(kernel: Specification, X: Value, Y: Matrix) -> Value:
    return sums_of_terms(lambda x, y: x("Min", y), X, Y, np.ones(Y.shape[1]))


def _cosine(kernel: Specification, X: Value, Y: Matrix) -> Value:
    lengths = np.sqrt(squared_norms(Y))
    return dots(X("LpNormalization", axis=1), Y) / np.where(lengths > 0, lengths, 1)


def _tanimoto(kernel: Specification, X: Value, Y: Matrix) -> Value:
    shared = dots(X, Y)
    union = (X * X).sum(keepdims=True) + squared_norms(Y) - shared
    return union("Equal", 0.0)("Where", 1.0, shared / union)


def _affine(kernel: Specification, X: Value, Y: Matrix) -> Value:
    return dots(X, kernel.gamma * Y) + float(kernel.coef0)


FORMULAS: dict[str, Callable[[Specification, Value, Matrix], Value]] = {
    "rbf": _rbf,
    "laplacian": _laplacian,
    "chi2": lambda kernel, X, Y: _additive_chi2(kernel, X, Y)("Exp"),
    "additive_chi2": _additive_chi2,
    "matern": _matern,
    "linear": lambda _, X, Y: dots(X, Y),
    "intersection": _intersection,
    "cosine": _cosine,
    "tanimoto": _tanimoto,
    "poly": lambda kernel, X, Y: _affine(kernel, X, Y)("Pow", float(kernel.order)),
    "sigmoid": lambda kernel, X, Y: _affine(kernel, X, Y)("Tanh"),
}


def _from_features(kernel: FittedKernel, X: Value, basis: Matrix, weights: Float64) -> Value:
    """Return ``kernel.features(X) @ weights``. Each feature is a multiple of a monomial."""
    width = basis.shape[1]
    multiples = as_dense(kernel.features(np.ones((1, width))))
    monomials = _monomials(kernel.specification, width)
    degree = max(1, *map(len, monomials))
    factors = np.array([(*own, *[width] * (degree - len(own))) for own in monomials])

    def block(rows: Value) -> Values:
        with_one = side_by_side([rows, rows.zeros(1) + 1.0])
        return [reduce(mul, map(with_one.take, factors.T)) @ (multiples.T * weights)]

    return in_blocks(block, X, len(weights))[0]


def _monomials(kernel: Specification, width: int) -> list[tuple[int, ...]]:
    """Return the columns that each explicit feature multiplies. Column `width` holds ones."""
    if kernel.parts:
        parts = [_monomials(part, width) for part in kernel.parts]
        if kernel.name == "sum":
            return [monomial for part in parts for monomial in part]
        return [sum(choice, ()) for choice in product(*parts)]
    if kernel.name == "constant":
        return [()]
    variables = [width] * bool(kernel.coef0) + kernel.positions(width).tolist()
    return list(combinations_with_replacement(variables, int(kernel.order)))
