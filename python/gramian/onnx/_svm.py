"""An SVM's decision values, votes and probabilities, as graphs. cpp/svm/decision.cpp is the model.

ONNX's own SVM operators work in float32, know four kernels, and break tied votes otherwise.
"""

from itertools import pairwise

import numpy as np
from onnx import TensorProto

from gramian._types import Float64, Indices
from gramian.onnx._graph import Value, Values, in_blocks, side_by_side
from gramian.onnx._kernels import evaluate, gram
from gramian.svm._base import BaseSVM

_LEAST_PROBABILITY = 1e-7


def pairwise_values(model: BaseSVM, X: Value) -> Value:
    """Return a column for each pair of classes, positive for its first. Without classes, one."""
    kernel, coefficients = model._kernel, model._coefficients().T
    basis = model.support_vectors_ if kernel.is_native else model.support_
    intercepts = model._sign * model.intercept_
    if model._normals is not None:
        return X @ model._normals.T + intercepts
    if len(model.n_support_) <= 2:
        return evaluate(kernel, X, basis, coefficients) + intercepts
    count, others = len(model.n_support_), coefficients.shape[1]
    # Each class's support vectors have one coefficient for each other class.
    K = gram(kernel, X, basis) if len(coefficients) else X
    shares = side_by_side(
        [
            K("Slice", [start], [end], [1]) @ coefficients[start:end]
            if end > start
            else X.zeros(others)
            for start, end in pairwise(model._class_starts())
        ]
    )
    a, b = np.triu_indices(count, 1)
    return shares.take(a * others + b - 1) + shares.take(b * others + a) + intercepts


def votes(values: Value, count: int, *, with_confidence: bool) -> Value:
    """Return each class's votes, and if wanted a confidence of less than 1/3 that breaks ties."""
    pairs, signs = _table_of_pairs(count)

    def totals(by_pair: Value) -> Value:
        return (by_pair.take(pairs) * signs).sum(2)

    # A value of exactly zero goes to the first class in scikit-learn, and to the second in LIBSVM.
    first_wins = values >= 0.0 if with_confidence else values > 0.0
    wins = totals(first_wins.in_float64()) + np.arange(count, dtype=float)
    if not with_confidence:
        return wins
    confidence = totals(values)
    return wins + confidence / ((confidence("Abs") + 1.0) * 3.0)


def probabilities(model: BaseSVM, values: Value) -> Value:
    """Couple the pairs' probabilities, by the second method of Wu, Lin and Weng (JMLR 5, 2004)."""
    count = len(model.n_support_)
    pairs, signs = _table_of_pairs(count)
    has_samples = model.n_support_.astype(bool)
    identity = np.eye(count)
    is_pair = np.outer(has_samples, has_samples) * (1 - identity)

    def block(values: Value) -> Values:
        z = values * model.probA_ + model.probB_
        odds = (z.take(pairs) * signs)("Exp")
        wins = (1.0 / (odds + 1.0))("Max", _LEAST_PROBABILITY)("Min", 1 - _LEAST_PROBABILITY)
        losses = wins("Transpose", perm=[0, 2, 1])
        diagonal = (losses * losses * is_pair).sum(2, keepdims=True) + 1.0
        matrices = (1.0 - wins * losses) * is_pair + diagonal * identity
        p = _solve(matrices, has_samples.astype(float))("Max", 0.0)
        return [p / p.sum(keepdims=True)]

    return in_blocks(block, values, 4 * count**2)[0]


def _table_of_pairs(count: int) -> tuple[Indices, Float64]:
    """Return the number of the pair of classes a and b, and 1 if a is its first or -1 if b is."""
    pairs = np.zeros((count, count), np.intp)
    pairs[np.triu_indices(count, 1)] = np.arange(count * (count - 1) // 2)
    upper = np.triu(np.ones((count, count)), 1)
    return pairs + pairs.T, upper - upper.T


def _solve(matrices: Value, right: Float64) -> Value:
    """Solve a positive definite system for each row, by Gauss-Jordan: ONNX has no such operator."""
    count, graph = len(right), matrices.graph
    identity = graph.constant(np.eye(count))

    def eliminate(system: Value, k: Value) -> Values:
        row = system.take(k, 1)
        return [system - (system.take(k, 2) - identity.take(k)) * (row / row.take(k, 2))]

    system = matrices("Pad", [0, 0, 0, 0, 0, 1]) + np.pad(right[:, None], ((0, 0), (count, 0)))
    pivots = graph.constant(np.arange(count)[:, None])
    return graph.scan(eliminate, [system], pivots, TensorProto.INT64, rank=3)[0].take(count, 2)
