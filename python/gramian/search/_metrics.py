"""The commonest metrics on checked arrays.

scikit-learn's check their arguments on every call, which takes as long as a small fit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from gramian._types import Float64

# Takes the true values, the predictions and the weights. Higher is better.
type Formula = Callable[[NDArray[Any], NDArray[Any], Float64 | None], float]


def _accuracy(truth: NDArray[Any], predicted: NDArray[Any], weights: Float64 | None) -> float:
    return float(np.average(truth == predicted, weights=weights))


def _neg_mean_absolute_error(truth: Float64, predicted: Float64, weights: Float64 | None) -> float:
    return -float(np.average(np.abs(truth - predicted), weights=weights))


def _neg_mean_squared_error(truth: Float64, predicted: Any, weights: Float64 | None) -> float:
    return -float(np.average(np.square(truth - predicted), weights=weights))


def _neg_root_mean_squared_error(
    truth: Float64, predicted: Float64, weights: Float64 | None
) -> float:
    return -float(np.sqrt(-_neg_mean_squared_error(truth, predicted, weights)))


def _r2(truth: Float64, predicted: Float64, weights: Float64 | None) -> float:
    baseline = _neg_mean_squared_error(truth, np.average(truth, weights=weights), weights)
    if baseline == 0 or len(truth) < 2:  # undefined, so a matter of convention
        return float(r2_score(truth, predicted, sample_weight=weights))
    return 1 - _neg_mean_squared_error(truth, predicted, weights) / baseline


# By the kind of estimator and the scorer's name. None stands for the estimator's `score`.
FORMULAS: dict[tuple[str, str | None], Formula] = {
    ("classifier", None): _accuracy,
    ("classifier", "accuracy"): _accuracy,
    ("regressor", None): _r2,
    ("regressor", "r2"): _r2,
    ("regressor", "neg_mean_absolute_error"): _neg_mean_absolute_error,
    ("regressor", "neg_mean_squared_error"): _neg_mean_squared_error,
    ("regressor", "neg_root_mean_squared_error"): _neg_root_mean_squared_error,
}
