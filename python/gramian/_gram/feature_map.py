"""The explicit features of linear and polynomial kernels, and of their sums and products."""

import math
from functools import reduce

import numpy as np

from gramian._checks import as_dense, as_matrix
from gramian._gram.specification import Specification
from gramian._runtime.tuning import require_memory
from gramian._types import Float64, Floats, Indices, Matrix


def is_dot_product(kernel: Specification) -> bool:
    """Tell the linear kernel or a multiple of it, whose features are as sparse as the rows."""
    return is_dot_product(kernel.parts[0]) if len(kernel.parts) == 1 else kernel.name == "linear"


def feature_count(kernel: Specification, columns: int) -> float:
    """Return the width of `explicit_features`, or infinity if the kernel has none."""
    if kernel.parts:
        counts = [feature_count(part, columns) for part in kernel.parts]
        return sum(counts) if kernel.name == "sum" else math.prod(counts)
    if kernel.name == "constant":
        return 1
    columns = kernel.column_count(columns)
    if kernel.name == "poly" and kernel.coef0 >= 0 and kernel.order in range(32):
        return float(_monomial_count(columns, int(kernel.order), kernel.coef0))
    return columns if kernel.name == "linear" else math.inf


def explicit_features(kernel: Specification, X: Matrix) -> Matrix:
    """Return, in float64, the phi(X) whose dot products are the kernel. It may be X itself."""
    if kernel.name == "constant":
        return np.full((X.shape[0], 1), math.sqrt(kernel.weight))
    X = kernel.take_columns(X)
    if kernel.name == "poly":
        return _monomials(_variables(X, kernel.gamma, kernel.coef0), int(kernel.order))[0]
    if kernel.name == "linear":
        X = as_matrix(X, "X") if kernel.columns else X
        return X.astype(np.float64, copy=False)
    blocks = [explicit_features(part, X) for part in kernel.parts]
    if len(blocks) > 1:
        blocks = [as_dense(block) for block in blocks]
    combine = _side_by_side if kernel.name == "sum" else _all_products
    return math.sqrt(kernel.weight) * reduce(combine, blocks)


def polynomial_features(X: Matrix, degree: int, gamma: float, coef0: float) -> Floats:
    """Return phi(X) with phi(x) . phi(y) = (gamma x . y + coef0)^degree, in rising degree."""
    n, d = X.shape
    require_memory(
        _monomial_count(d, degree, coef0) * (3 * 8 * n + 100 + 16 * degree),
        f"The feature map of degree {degree} for {d:,} features",
        "Use the kernel itself, or Nystroem for an approximate map.",
    )
    features, first_powers, distinct = _monomials(_variables(X, gamma, coef0), degree)
    order = np.lexsort((distinct, -first_powers * bool(coef0)))
    with np.errstate(over="ignore"):  # the caller reports overflow
        return features.take(order, axis=1).astype(X.dtype, copy=False)


def _side_by_side(A: Float64, B: Float64) -> Float64:
    return np.hstack([A, B])


def _all_products(A: Float64, B: Float64) -> Float64:
    return (A[:, :, None] * B[:, None]).reshape(len(A), -1)


def _monomial_count(columns: int, degree: int, coef0: float) -> int:
    return math.comb(columns + bool(coef0) + degree - 1, degree)


def _variables(X: Matrix, gamma: float, coef0: float) -> Float64:
    """Return rows whose dot products are ``gamma x . y + coef0``."""
    scaled = math.sqrt(gamma) * np.asarray(as_dense(X), np.float64)
    return np.insert(scaled, 0, math.sqrt(coef0), axis=1) if coef0 else scaled


def _monomials(variables: Float64, degree: int) -> tuple[Float64, Indices, Indices]:
    """Return the monomials of one degree, each times the root of its multinomial coefficient.

    They come in lexicographic order, with the power of the first variable in each, and the number
    of different variables in each.
    """
    n, d = variables.shape
    values = np.ones((n, 1))
    # A monomial's lowest variable and its power. The next factor may be any up to that one.
    lowest, power = np.full(1, d), np.zeros(1, np.intp)
    distinct = np.zeros(1, np.intp)
    for size in range(1, degree + 1):
        starts = np.searchsorted(lowest, np.arange(d))
        counts = len(lowest) - starts
        ends = np.cumsum(counts)
        factors = np.repeat(np.arange(d), counts)
        parents = np.arange(ends[-1]) + np.repeat(len(lowest) - ends, counts)
        power = np.where(lowest[parents] == factors, power[parents] + 1, 1)
        lowest, distinct = factors, distinct[parents] + (power == 1)
        previous, values = values, np.empty((n, len(parents)))
        with np.errstate(over="ignore", invalid="ignore"):  # the caller reports overflow
            for variable, start, count, end in zip(variables.T, starts, counts, ends, strict=True):
                np.multiply(previous[:, start:], variable[:, None], values[:, end - count : end])
            values *= np.sqrt(size / power)
    return values, power * (lowest == 0), distinct
