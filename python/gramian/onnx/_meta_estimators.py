"""Graphs of scikit-learn's meta-classifiers that contain a gramian estimator.

skl2onnx's own converters take a member's scores for probabilities, and its label for their argmax.
Neither holds for an SVM. Each function here calls the methods that scikit-learn's class calls.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import combinations
from operator import add
from typing import Any

import numpy as np
import sklearn
from onnx import TensorProto
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

from gramian.onnx._graph import Value, Values, in_blocks, side_by_side
from gramian.onnx._members import Context, Member

# scikit-learn 1.9 calibrates decision values if it can. Later releases prefer probabilities, and
# convert them to logits for the sigmoid.
_CALIBRATES_LOGITS = not sklearn.__version__.startswith("1.9.")

# A column of indices into `classes_` (for multilabel targets, the indicator matrix), and scores.
type Prediction = tuple[Value, Value]


def build_prediction(context: Context, raw_scores: bool) -> Prediction:
    """Return the prediction, with the scores that `_models.results` describes."""
    model = context.operator.raw_operator
    if raw_scores and not hasattr(model, "decision_function"):
        raise context.make_error("raw_scores is True, but it has no decision_function")
    use_probabilities = hasattr(model, "predict_proba") and not raw_scores
    return BUILDERS[type(model)](context, model, use_probabilities)


def _sum(values: Iterable[Value]) -> Value:
    total: Value = reduce(add, values)
    return total


def _argmax(scores: Value) -> Value:
    return scores("ArgMax", axis=1)


def _expand_binary(decision_values: Value, class_count: int) -> Value:
    """Return the columns -d and d for two classes, or else `decision_values`."""
    return decision_values * np.array([-1.0, 1.0]) if class_count == 2 else decision_values


def _compute_scores(member: Member, use_probabilities: bool) -> Value:
    if use_probabilities:
        return member.predict_proba()
    return _expand_binary(member.decision_function(), len(member.model.classes_))


def _normalize_rows(values: Value, default: float) -> Value:
    """Divide each row by its sum. A row with sum 0 is filled with `default`."""
    totals = values.sum(keepdims=True)
    return totals("Equal", 0.0)("Where", default, values / totals)


def _get_binary_threshold(estimator: Any) -> float:
    return 0.0 if is_classifier(estimator) and hasattr(estimator, "decision_function") else 0.5


def _build_one_vs_rest(context: Context, model: Any, use_probabilities: bool) -> Prediction:
    score_columns, probability_columns = [], []
    for estimator in model.estimators_:
        if type(estimator).__name__ == "_ConstantPredictor":  # the label was constant in training
            constant = context.read_input().zeros(1) + float(estimator.y_[0])
            score_columns.append(constant)
            probability_columns.append(constant)
            continue
        member = Member(context, estimator)
        score_columns.append(member.compute_binary_score())
        if use_probabilities:
            probability_columns.append(member.predict_proba().take([1]))
    scores, is_binary = side_by_side(score_columns), len(score_columns) == 1
    if is_binary or model.multilabel_:
        predicted = scores > _get_binary_threshold(model.estimators_[0])
    else:
        predicted = _argmax(scores)
    if not use_probabilities:
        return predicted, _expand_binary(scores, 2) if is_binary else scores
    probabilities = side_by_side(probability_columns)
    if is_binary:
        probabilities = side_by_side([1.0 - probabilities, probabilities])
    return predicted, probabilities if model.multilabel_ else _normalize_rows(probabilities, 0.0)


def _build_one_vs_one(context: Context, model: Any, use_probabilities: bool) -> Prediction:
    class_count = len(model.classes_)
    votes, confidences = [], []
    for pair_index, pair in enumerate(combinations(range(class_count), 2)):
        X = None
        if model.pairwise_indices_ is not None:  # a precomputed kernel
            X = context.read_input().take(model.pairwise_indices_[pair_index])
        member = Member(context, model.estimators_[pair_index], X)
        pair_to_classes = np.eye(class_count)[list(pair)]
        confidences.append(member.compute_binary_score() * np.diff(pair_to_classes, axis=0))
        votes.append(member.encode_predictions(2) @ pair_to_classes)
    confidence = _sum(confidences)
    scores = _sum(votes) + confidence / ((confidence("Abs") + 1.0) * 3.0)
    if class_count > 2:
        return _argmax(scores), scores
    scores = scores.take([1])
    return scores > _get_binary_threshold(model.estimators_[0]), _expand_binary(scores, 2)


def _build_voting(context: Context, model: Any, use_probabilities: bool) -> Prediction:
    weights = np.ones(len(model.estimators)) if model.weights is None else model.weights
    weights = [
        float(weight)
        for weight, (_, estimator) in zip(weights, model.estimators, strict=True)
        if estimator != "drop"
    ]
    members = [Member(context, estimator) for estimator in model.estimators_]
    ballots = (
        member.predict_proba()
        if use_probabilities
        else member.encode_predictions(len(model.classes_))
        for member in members
    )
    totals = _sum(ballot * weight for ballot, weight in zip(ballots, weights, strict=True))
    return _argmax(totals), totals / sum(weights)


def _build_stacking(context: Context, model: Any, use_probabilities: bool) -> Prediction:
    if isinstance(model.classes_, list):
        raise context.make_error("it was fitted on multilabel targets")
    features = []
    for estimator, method in zip(model.estimators_, model.stack_method_, strict=True):
        values = Member(context, estimator).call_method(method)
        is_redundant = method == "predict_proba" and len(model.classes_) == 2
        features.append(values.take([1]) if is_redundant else values)
    if model.passthrough:
        features.append(context.read_input())
    final_member = Member(context, model.final_estimator_, side_by_side(features))
    scores = _compute_scores(final_member, use_probabilities)
    return final_member.predict(), scores


def _build_bagging(context: Context, model: Any, use_probabilities: bool) -> Prediction:
    X, class_count = context.read_input(), len(model.classes_)
    members = [
        Member(context, estimator, X.take(columns))
        for estimator, columns in zip(model.estimators_, model.estimators_features_, strict=True)
    ]
    scores = None
    if not use_probabilities:
        scores = _sum(_compute_scores(member, False) for member in members) / float(len(members))
    ballots = (
        # A bootstrap sample may lack a class.
        member.predict_proba() @ np.eye(class_count)[member.model.classes_]
        if hasattr(member.model, "predict_proba")
        else member.encode_predictions(class_count)
        for member in members
    )
    probabilities = _sum(ballots) / float(len(members))
    return _argmax(probabilities), scores or probabilities


def _build_ada_boost(context: Context, model: Any, use_probabilities: bool) -> Prediction:
    class_count, ballots = len(model.classes_), []
    # After an early stop, `estimator_weights_` has trailing zeros.
    for estimator, weight in zip(model.estimators_, model.estimator_weights_, strict=False):
        member = Member(context, estimator, use_class_indices=True)
        is_predicted = member.encode_predictions(class_count) > 0.0
        ballots.append(is_predicted("Where", weight, -1 / (class_count - 1) * weight))
    scores = _sum(ballots) / model.estimator_weights_.sum()
    predicted = _argmax(scores)
    if use_probabilities:
        return predicted, (scores / float(class_count - 1))("Softmax", axis=1)
    # For two classes, the decision value is the difference of two opposite columns.
    return predicted, scores * 2.0 if class_count == 2 else scores


def _build_threshold(context: Context, model: Any, use_probabilities: bool) -> Prediction:
    member = Member(context, getattr(model, "estimator_", model.estimator))
    is_probability = model.response_method == "predict_proba" or (
        model.response_method == "auto" and hasattr(member.model, "predict_proba")
    )
    if isinstance(model, TunedThresholdClassifierCV):
        # The positive label is an argument of the scoring function, and has no public attribute.
        threshold, positive_label = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        default_threshold = 0.5 if is_probability else 0.0
        threshold = default_threshold if model.threshold == "auto" else model.threshold
        positive_label = model.pos_label
    positive_index = 1 if positive_label is None else model.classes_.tolist().index(positive_label)
    is_positive = _compute_scores(member, is_probability).take([positive_index]) >= float(threshold)
    predicted = is_positive if positive_index == 1 else is_positive("Not")
    return predicted, _compute_scores(member, use_probabilities)


def _build_calibrated(context: Context, model: Any, use_probabilities: bool) -> Prediction:
    folds = model.calibrated_classifiers_
    probabilities = _sum(_calibrate_fold(context, fold) for fold in folds) / float(len(folds))
    return _argmax(probabilities), probabilities


def _calibrate_fold(context: Context, fold: Any) -> Value:
    """Return the probabilities of one item of `calibrated_classifiers_`."""
    member = Member(context, fold.estimator)
    use_probabilities = hasattr(member.model, "predict_proba") and (
        _CALIBRATES_LOGITS or not hasattr(member.model, "decision_function")
    )
    scores = _compute_scores(member, use_probabilities)
    if use_probabilities and fold.method == "temperature":
        scores = scores("Max", member.epsilon)("Log")
    elif use_probabilities and fold.method == "sigmoid" and _CALIBRATES_LOGITS:
        scores = scores("Max", member.epsilon)("Min", 1 - member.epsilon)
        scores = (scores / (1.0 - scores))("Log")
    if fold.method == "temperature":
        return (scores * float(fold.calibrators[0].beta_))("Softmax", axis=1)

    calibrate = {"sigmoid": _apply_sigmoid, "isotonic": _apply_isotonic}[fold.method]
    class_count = len(fold.classes)
    if class_count == 2:
        positive = calibrate(fold.calibrators[0], scores.take([1]))
        return side_by_side([1.0 - positive, positive])
    if len(member.model.classes_) == 2:  # scikit-learn assigns the one score to the first class
        scores = scores.take([1])
    columns = [
        calibrate(calibrator, scores.take([index]))
        for index, calibrator in enumerate(fold.calibrators)
    ]
    # A training fold may lack a class.
    class_indices = np.searchsorted(fold.classes, member.model.classes_)[: len(columns)]
    probabilities = side_by_side(columns) @ np.eye(class_count)[class_indices]
    return _normalize_rows(probabilities, 1 / class_count)


def _apply_sigmoid(calibrator: Any, scores: Value) -> Value:
    return 1.0 / ((scores * float(calibrator.a_) + float(calibrator.b_))("Exp") + 1.0)


def _apply_isotonic(calibrator: Any, scores: Value) -> Value:
    """Interpolate from the nearest knot below, which is exact on a plateau and so keeps ties."""
    knots, levels = calibrator.X_thresholds_, calibrator.y_thresholds_
    slopes = np.append(np.diff(levels) / np.diff(knots), 0.0)

    def interpolate(block: Value) -> Values:
        clipped = block("Max", float(knots[0]))("Min", float(knots[-1]))
        knot_counts = (clipped >= knots).in_float64().sum(keepdims=True)
        indices = (knot_counts - 1.0)("Cast", to=TensorProto.INT64)
        knot, level, slope = (
            scores.graph.constant(table).take(indices, 0) for table in (knots, levels, slopes)
        )
        return [slope * (clipped - knot) + level]

    return in_blocks(interpolate, scores, len(knots))[0]


BUILDERS: dict[type, Callable[[Context, Any, bool], Prediction]] = {
    AdaBoostClassifier: _build_ada_boost,
    BaggingClassifier: _build_bagging,
    CalibratedClassifierCV: _build_calibrated,
    FixedThresholdClassifier: _build_threshold,
    OneVsOneClassifier: _build_one_vs_one,
    OneVsRestClassifier: _build_one_vs_rest,
    StackingClassifier: _build_stacking,
    TunedThresholdClassifierCV: _build_threshold,
    VotingClassifier: _build_voting,
}
