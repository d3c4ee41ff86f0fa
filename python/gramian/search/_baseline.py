"""Measures that tell whether a candidate has learned anything, where its score cannot."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from gramian._runtime.warning_scopes import ignore_warnings
from gramian.search._folds import Split
from gramian.search._models import is_ours
from gramian.search._path import Job
from gramian.search._wrappers import find_tunable_model


def score_constant_predictor(estimator: Any, job: Job, metric: Any, split: Split) -> float:
    """Return the test score of the training rows' mean or class frequencies, or NaN if unknown."""
    # The user's own scorer or `score` method may need a real model, and precision would warn.
    name, scoring = job.scoring.select_metric(metric)
    is_stock = name is None or (isinstance(name, str) and not name.startswith("precision"))
    if not (
        is_stock and scoring.needs_only_predictions and is_ours(find_tunable_model(estimator)[1])
    ):
        return math.nan
    assert job.dense_y is not None
    y, test = job.dense_y if job.shortcut is None else job.shortcut.truth, split.scored[0]
    weights = None if job.weights is None else job.weights[split.train]
    model = DummyClassifier() if is_classifier(estimator) else DummyRegressor()
    X: NDArray[Any] = np.zeros((len(test), 1))
    # The scorer may ask for a method that the constant predictor lacks.
    scoring = scoring.with_error_policy(math.nan, (AttributeError, ValueError))
    with ignore_warnings():
        model.fit(split.train[:, None], y[split.train], weights)
        if job.shortcut is None:
            scores = scoring.of_model(model, lambda: X, job.data, test)
        else:
            scores = scoring.of_predictions(job.shortcut, lambda: model.predict(X), test)
    return next(iter(scores.values())) if isinstance(scores, dict) else scores
