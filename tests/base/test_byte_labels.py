"""Labels of bytes, as ARFF files give, behave as the same labels in strings do."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from gramian import SVC, KernelLogisticRegression, KernelSearchCV, LocalClassifier, NuSVC

X = np.random.default_rng(0).normal(size=(120, 2))
CODES = np.digitize(X[:, 0] + X[:, 1] ** 3 / 4, [-0.5, 0.5])
CLASSES = np.array([b"a", b"bb", b"\xff"])  # the last is not UTF-8
LABELS = CLASSES[CODES]
CONTAINERS = {
    "S": np.asarray,
    "object": lambda labels: labels.astype(object),
    "list": np.ndarray.tolist,
    "pandas": lambda labels: pd.Series(labels.tolist(), index=np.arange(len(labels)) + 5),
    "categorical": lambda labels: pd.Series(labels.tolist(), dtype="category"),
    "polars": lambda labels: pl.Series(labels.tolist()),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "model",
    [
        SVC(class_weight="balanced"),
        NuSVC(),
        KernelLogisticRegression(),
        KernelSearchCV(SVC(), {"C": [1, 10]}),
        LocalClassifier(SVC(class_weight="balanced"), cell_size=50),
        LocalClassifier(KernelSearchCV(SVC(), {"C": [1, 10]}), cell_size=80),
    ],
    ids=lambda model: type(model).__name__,
)
def test_byte_labels_give_the_model_of_their_codes(model, container):
    y, weights = CONTAINERS[container](LABELS), np.arange(120.0)
    expected = clone(model).fit(X, CODES)
    actual = pickle.loads(pickle.dumps(clone(model).fit(X, y)))
    assert actual.classes_.tolist() == CLASSES.tolist()
    assert_array_equal(actual.predict(X), CLASSES[expected.predict(X)])
    assert actual.score(X, y) == expected.score(X, CODES)
    if not isinstance(model, KernelSearchCV):
        assert actual.score(X, y, weights) == expected.score(X, CODES, weights)


@pytest.mark.parametrize("model", [KernelSearchCV(SVC()), LocalClassifier()], ids=str)
def test_automatic_tuning_takes_byte_labels(model):
    assert model.fit(X, LABELS).score(X, LABELS) > 0.9


@pytest.mark.parametrize("container", ["S", "object"])
def test_dask_arrays_take_byte_labels(container):
    da = pytest.importorskip("dask.array")
    rows, y = da.from_array(X, (40, -1)), da.from_array(CONTAINERS[container](LABELS), 40)
    model = LocalClassifier(SVC(), cell_size=50)
    assert model.fit(rows, y).score(rows, y) == clone(model).fit(X, CODES).score(X, CODES)


@pytest.mark.parametrize("index", [0, 7])
@pytest.mark.parametrize("invalid", [None, np.nan, "a"])
def test_rejects_missing_or_mixed_labels(invalid, index):
    y = LABELS.astype(object)
    y[index] = invalid
    with pytest.raises(ValueError, match=r"missing|mixed|NaN|Unknown label type"):
        SVC().fit(X, y)


def test_score_rejects_labels_of_another_type():
    with pytest.raises(ValueError, match="only classes_ does"):
        SVC().fit(X, LABELS).score(X, CODES.astype(str))
    with pytest.raises(ValueError, match="only y does"):
        SVC().fit(X, CODES).score(X, LABELS)


def test_error_of_a_scikit_learn_metric_names_the_cause():
    with pytest.raises(TypeError, match="bytes"):
        KernelSearchCV(SVC(), {"C": [1]}, scoring="f1_macro", error_score="raise").fit(X, LABELS)
