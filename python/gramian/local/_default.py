"""The estimator of a local model that was given none, and its tuning on a few cells.

The classifier is an SVM with calibrated probabilities. The regressor is kernel ridge, since an SVR
estimates the median, on as few landmarks as lose no accuracy. Rows with few distinct values get
logistic regression: an SVM gives each such value a margin of 1, whatever its class frequencies.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import entropy
from sklearn.base import clone, is_classifier
from sklearn.metrics import make_scorer

from gramian import _core
from gramian._data.column_statistics import (
    DOMINANCE_RATIO,
    compute_column_variances,
    find_dominant_columns,
    replace_outliers,
)
from gramian._data.duplicates import label_duplicates
from gramian._gram.distance_scale import make_median_distance_kernel
from gramian._linalg.scales import column_ranges
from gramian._runtime.warning_scopes import ignore_warnings
from gramian._types import Float64, Matrix
from gramian.local._cell import fit
from gramian.local._pilot_cells import PilotCell, PilotFolds, make_pilot_folds
from gramian.local._rows import TrainingRows
from gramian.logistic import KernelLogisticRegression
from gramian.ridge import KernelRidge
from gramian.search import KernelSearchCV
from gramian.search._path import Outcome
from gramian.search._score_table import PooledObjective
from gramian.svm import SVC

# Up to this many columns are a table, in which a column of small values may hold all the signal.
_MAX_TABLE_COLUMN_COUNT = 100
# The search fits ridge on this many landmarks, and each refinement multiplies them by this factor.
_INITIAL_LANDMARK_COUNT, _LANDMARK_FACTOR = 150, 3
# A refinement must lower the squared error by this fraction of itself, and of the variance of y.
_MIN_ERROR_REDUCTION, _MIN_VARIANCE_REDUCTION = 0.01, 1e-4
# A few folds are noisy, and a large C slows every cell. So each step to a larger C must gain this
# fraction of the score, or of its distance from 1 if that is less.
_MIN_GAIN_PER_C_STEP = 0.02
# So must each step below this one, where decision values become too small to calibrate.
_MIN_PENALTY_STEP = -2
# Cells are discrete if they have at most this many distinct rows, which repeat this often.
_MAX_DISTINCT_ROW_COUNT, _MIN_REPETITIONS = 200, 3
# A step to a smaller alpha, where roundoff grows, must remove this fraction of the squared error.
_MIN_GAIN_PER_ALPHA_STEP = 0.001


def make_default_classifier() -> SVC:
    """Return the classifier to tune."""
    return SVC(probability=True, random_state=0)


def make_default_regressor() -> KernelRidge:
    """Return the regressor to tune."""
    # With a wide kernel, roundoff in the landmarks' features exceeds KernelRidge's default tol.
    return KernelRidge(kernel="rbf", gamma="scale", fit_intercept=True, tol=1e-4, random_state=0)


def compute_default_scale(X: Matrix) -> Float64 | None:
    """Return a unit for each column of some distinct rows, if their own units differ widely."""
    columns, lows, highs = column_ranges(X := replace_outliers(X))
    variances = compute_column_variances(X)[1]
    # The standard deviation alone would magnify a rare indicator.
    units = np.maximum(np.sqrt(variances), highs / 6 - lows / 6)
    is_table = X.shape[1] <= _MAX_TABLE_COLUMN_COUNT and units.any()
    is_uneven = is_table and units.max() > DOMINANCE_RATIO * units[units > 0].min()
    if not (is_uneven or len(find_dominant_columns(variances))):
        return None
    scale = np.ones(X.shape[1])
    scale[columns] = np.where(units > 0, units, 1)
    return scale


def tune_default(
    model: Any, cells: list[PilotCell], cell_rows: list[TrainingRows], cell_size: int
) -> Any:
    """Return a copy of `model` with the parameters that score best over the pilot cells."""
    model, has_classes = clone(model), is_classifier(model)
    folds = make_pilot_folds(cells, cell_rows, 2 * cell_size, has_classes=has_classes)
    if folds is None:
        return model.set_params(gamma=make_median_distance_kernel(cell_rows[0].X).gammas.pop())
    if has_classes and _is_discrete(folds):
        return _tune_logistic_regression(folds, needs_all_splits=len(cells) > 1)
    # Calibration would double the time of each candidate.
    candidate = clone(model).set_params(
        **{"probability": False} if has_classes else {"n_components": _INITIAL_LANDMARK_COUNT}
    )
    compute_score = _make_classifier_score(folds) if has_classes else _make_regressor_score(folds)
    objective = PooledObjective(compute_score, needs_all_splits=len(cells) > 1)
    scoring = _GINI_SCORER if has_classes else _SQUARED_ERROR_SCORER
    params = _run_search(candidate, None, folds, scoring, objective).best_params_
    if has_classes:
        return model.set_params(**params)
    return _refine_landmarks(candidate.set_params(**params), folds)


def _is_discrete(folds: PilotFolds) -> bool:
    for train, _ in folds.splits:
        distinct_count = len(np.unique(label_duplicates(folds.rows.X[train])))
        if distinct_count > min(_MAX_DISTINCT_ROW_COUNT, len(train) / _MIN_REPETITIONS):
            return False
    return True


def _tune_logistic_regression(folds: PilotFolds, *, needs_all_splits: bool) -> Any:
    """Return the model of the least pooled log loss. Its landmarks span every distinct row."""
    model = KernelLogisticRegression(
        n_components=2 * _MAX_DISTINCT_ROW_COUNT, landmarks="pivoted", random_state=0
    )
    entropies = [entropy(np.bincount(folds.rows.y[train])) for train, _ in folds.splits]
    weights = folds.split_weights / np.average(entropies, weights=folds.split_weights)
    objective = PooledObjective(
        lambda outcome, _: 1 + weights[outcome.split_index] * outcome.scores[0], needs_all_splits
    )
    search = _run_search(model, None, folds.merge_copies(), _score_log_loss, objective)
    return model.set_params(**search.best_params_)


def _score_log_loss(
    model: Any, X: Matrix, y: NDArray[Any], sample_weight: Float64 | None = None
) -> float:
    """Return the negative log loss, also of a fold that lacks some of the model's classes."""
    probabilities = np.vecdot(model.predict_proba(X), y[:, None] == model.classes_)
    return float(np.average(np.log(probabilities + 1e-12), weights=sample_weight))


def _make_classifier_score(folds: PilotFolds) -> Callable[[Outcome, int], float]:
    """Return a continuous score that needs no calibration, weighted by each cell's impurity.

    The correlation with the labels rewards a sharp boundary, and the Gini coefficient the ranking
    of a rare class.
    """
    frequencies = (np.bincount(folds.rows.y[train]) / len(train) for train, _ in folds.splits)
    weights = folds.split_weights * [1 - p @ p for p in frequencies]
    weights /= weights.mean()

    def compute_score(outcome: Outcome, penalty_steps: int) -> float:
        measures = np.array([outcome.correlation, outcome.scores[0]])
        score = float(np.nanmean(measures * np.abs(measures)))
        steps = max(penalty_steps, 0, _MIN_PENALTY_STEP - penalty_steps)
        score -= _MIN_GAIN_PER_C_STEP * steps * min(abs(score), 1 - score)
        return float(weights[outcome.split_index] * score)

    return compute_score


def _compute_gini(y: NDArray[Any], values: Float64, sample_weight: Float64 | None = None) -> float:
    """Return 2 AUC - 1 of two classes, or NaN. `roc_auc_score` takes as long as a small fit."""
    is_positive = y > y.min()
    if values.ndim > 1 or not is_positive.any():
        return np.nan
    ranks = np.unique(values, return_inverse=True)[1]
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    positives, negatives = (np.bincount(ranks, weights * m) for m in (is_positive, ~is_positive))
    concordant = positives @ (negatives.cumsum() - negatives / 2)
    return float(2 * concordant / (positives.sum() * negatives.sum()) - 1)


_GINI_SCORER = make_scorer(_compute_gini, response_method="decision_function")
_SQUARED_ERROR_SCORER = "neg_mean_squared_error"


def _make_regressor_score(folds: PilotFolds) -> Callable[[Outcome, int], float]:
    """Return the R2 of all pilot cells together, from the negative squared error of each."""
    weights = folds.split_weights / _compute_pooled_variance(folds)

    def compute_score(outcome: Outcome, penalty_steps: int) -> float:
        factor = weights[outcome.split_index] * (
            1 + _MIN_GAIN_PER_ALPHA_STEP * max(penalty_steps, 0)
        )
        return float(1 + factor * outcome.scores[0])

    return compute_score


def _compute_pooled_variance(folds: PilotFolds) -> float:
    variances = [folds.rows.y[np.r_[split]].var(axis=0).mean() for split in folds.splits]
    return float(np.average(variances, weights=folds.split_weights))


def _run_search(
    model: Any, grid: Any, folds: PilotFolds, scoring: Any, objective: PooledObjective | None = None
) -> KernelSearchCV:
    search = KernelSearchCV(
        model, grid, cv=folds.splits, scoring=scoring, refit=False, error_score="raise"
    )
    search._objective = objective
    # By default, ridge fits would take turns on BLAS's threads, which stall on a busy machine.
    search.n_jobs = _core.available_threads()
    X, y, weights = folds.rows
    with ignore_warnings():  # they concern no model of the user's
        fit(search, X, y, None if np.all(weights == 1) else weights)
    return search


def _refine_landmarks(model: KernelRidge, folds: PilotFolds) -> KernelRidge:
    """Raise `n_components` until the error stops falling. Each step may also double gamma."""

    def select_best(**grid: list[Any]) -> tuple[float, dict[str, Any]]:
        results = _run_search(model, grid, folds, _SQUARED_ERROR_SCORER).cv_results_
        scores = [results[f"split{index}_test_score"] for index in range(len(folds.splits))]
        errors = -np.average(scores, axis=0, weights=folds.split_weights)
        return errors.min(), results["params"][errors.argmin()]

    min_reduction = _MIN_VARIANCE_REDUCTION * _compute_pooled_variance(folds)
    row_count = max(len(train) for train, _ in folds.splits)
    if row_count <= _INITIAL_LANDMARK_COUNT:
        model.n_components = None
        return model
    error, _ = select_best()
    while model.n_components is not None:
        count = _LANDMARK_FACTOR * model.n_components
        # From about half of the rows on, the exact model is faster.
        new_error, params = select_best(
            n_components=[count if 2 * count < row_count else None],
            gamma=[model.gamma, 2 * model.gamma],
        )
        if error - new_error < max(_MIN_ERROR_REDUCTION * error, min_reduction):
            break
        error = new_error
        model.set_params(**params)
    return model
