"""What each estimator computes from a block of rows, as a graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gramian._runtime import tuning
from gramian._types import Float64
from gramian.decomposition import KernelPCA
from gramian.nystroem import Nystroem
from gramian.onnx import _svm
from gramian.onnx._graph import Value, Values, in_blocks, side_by_side
from gramian.onnx._kernels import evaluate
from gramian.svm._base import BaseSVM


def check_model(model: Any) -> None:
    """Refuse a model that no graph can express."""
    model._require_fitted()
    if model._kernel.takes_objects:
        raise ValueError(
            f"This {type(model).__name__} cannot be converted to ONNX: its kernel is a callable, "
            "and a graph cannot run Python code. Build the kernel from gramian.kernels, or use "
            "kernel='precomputed' and give the graph the kernel's values."
        )


def results(model: Any, X: Value, raw_scores: bool) -> Values:
    """Return `outputs`, or for a classifier both ranks and scores.

    The first largest rank is the prediction. Scores are probabilities or decision values. With two
    classes, the decision value d becomes the columns -d and d, as in skl2onnx.
    """
    if is_classifier(model):
        return by_blocks(model, X, lambda rows: _classify(model, rows, raw_scores))
    return by_blocks(model, X, lambda rows: [outputs(model, rows)])


def by_blocks(model: Any, X: Value, function: Callable[[Value], Values]) -> Values:
    """Apply a function to blocks of rows that suit this model's widest step."""
    if isinstance(model, BaseSVM):
        inner = len(model.support_) * (model._normals is None) + len(model.n_support_) ** 2
    else:
        _, coefficients, feature_weights, _ = _expansion(model)
        inner = len(coefficients) * (feature_weights is None) + output_width(model)
    return in_blocks(function, X, model.n_features_in_ + inner, least=tuning.ONNX_FEWEST_ROWS)


def output_width(model: Any) -> int:
    """Return the number of columns in `outputs`."""
    return len(model.intercept_ if isinstance(model, BaseSVM) else _expansion(model)[-1])


def outputs(model: Any, X: Value) -> Value:
    """Return a regressor's predictions, a transformer's features, or a model's decision values."""
    if isinstance(model, BaseSVM):
        return _svm.pairwise_values(model, X)
    basis, coefficients, feature_weights, intercepts = _expansion(model)
    return evaluate(model._kernel, X, basis, coefficients, feature_weights) + intercepts


def _expansion(model: Any) -> tuple[Any, Float64, Float64 | None, Float64]:
    """Return the basis, the coefficients, any weights on explicit features, and the intercepts."""
    if isinstance(model, KernelPCA):
        return model._basis, model._weights, model._axes, -model._offsets
    if isinstance(model, Nystroem):
        zeros = np.zeros(model._n_features_out)
        return model.components_, model.normalization_, model._feature_weights, zeros
    coefficients = model.dual_coef_.reshape(len(model.dual_coef_), -1)
    intercepts = np.full(coefficients.shape[1], model.intercept_, np.float64)
    return model.X_fit_, coefficients, model._feature_weights, intercepts


def gives_probabilities(model: Any) -> bool:
    """Tell whether a classifier has them. As for `predict_proba`, an SVM's can be switched off."""
    return hasattr(model, "predict_proba") and (
        not isinstance(model, BaseSVM) or len(model.probA_) > 0
    )


def scores_pairs(model: Any, raw_scores: bool) -> bool:
    """Tell whether a classifier's scores have a column for each pair of classes."""
    is_ovo = getattr(model, "decision_function_shape", "ovr") == "ovo" and len(model.classes_) > 2
    return is_ovo and (raw_scores or not gives_probabilities(model))


def probabilities(model: Any, values: Value) -> Value:
    """Return a classifier's probabilities, from its `outputs`."""
    if isinstance(model, BaseSVM):
        return _svm.probabilities(model, values)
    return _logits(model, values)("Softmax", axis=1)


def _logits(model: Any, values: Value) -> Value:
    return side_by_side([values.zeros(1), values]) if len(model.classes_) == 2 else values


def _classify(model: Any, X: Value, raw_scores: bool) -> Values:
    values, count, is_svm = outputs(model, X), len(model.classes_), isinstance(model, BaseSVM)
    if is_svm:
        ranks = _svm.votes(values, count, with_confidence=model.break_ties)
    else:
        ranks = _logits(model, values)
    if gives_probabilities(model) and not raw_scores:
        scores = probabilities(model, values)
    elif count == 2:
        scores = values * np.array([1.0, -1.0] if is_svm else [-1.0, 1.0])
    elif is_svm and not scores_pairs(model, raw_scores):
        scores = ranks if model.break_ties else _svm.votes(values, count, with_confidence=True)
    else:
        scores = values
    return [ranks, scores]
