"""ONNX Runtime gives the answers of local models."""

import numpy as np
import pytest
from onnx_runs import assert_agrees, session
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from gramian import (
    SVC,
    SVR,
    KernelLogisticRegression,
    KernelPCA,
    KernelRidge,
    KernelSearchCV,
    LocalClassifier,
    LocalRegressor,
)
from gramian._runtime import tuning

X = np.random.default_rng(0).uniform(0, 1, (700, 2)) * [12, 2]
# Some cells have one class, some two and some three. Queries also lie outside the data.
LABELS = np.digitize(X[:, 0] + 0.5 * np.sin(5 * X[:, 1]), [4, 7.5, 8.2])
QUERIES = np.vstack([X, 3 * X[:50] - 5])


@pytest.mark.parametrize("cell_size", [100, 1000])
@pytest.mark.parametrize("raw_scores", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "estimator", [SVC(), SVC(probability=True, random_state=0), KernelLogisticRegression()]
)
def test_classifiers(estimator, classes, raw_scores, cell_size):
    y = np.array([*"abcd"])[LABELS % classes]
    model = LocalClassifier(estimator, cell_size=cell_size).fit(X, y)
    assert (None in model.estimators_) == (cell_size == 100)
    assert_agrees(model, QUERIES, raw_scores=raw_scores)


@pytest.mark.parametrize("cell_size", [200, 1000])
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), MinMaxScaler(clip=True), SVR()),
        make_pipeline(RobustScaler(), MaxAbsScaler(), KernelPCA(2), SVR()),
        KernelSearchCV(make_pipeline(StandardScaler(with_mean=False), SVR()), {"svr__C": [1]}),
    ],
)
def test_pipelines_and_searches_in_cells(estimator, cell_size):
    assert_agrees(LocalRegressor(estimator, cell_size=cell_size).fit(X, np.sin(X[:, 0])), QUERIES)


@pytest.mark.parametrize("opset", [16, 21])
def test_the_default_estimator_with_its_scales(opset):
    model = LocalClassifier(cell_size=150).fit(X * [1e4, 1], LABELS)
    assert model.scale_ is not None
    assert_agrees(model, (QUERIES * [1e4, 1]).astype(np.float32), target_opset=opset)


def test_many_targets_and_any_number_of_rows(monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 1000)
    monkeypatch.setattr(tuning, "ONNX_BLOCK_VALUES", 1000)
    model = LocalRegressor(KernelRidge(kernel="rbf"), cell_size=100).fit(X, np.sin(X))
    graph, expected = session(to_onnx(model, X)), model.predict(X)
    for rows in (0, 1, 700):
        np.testing.assert_allclose(graph.run(None, {"X": X[:rows]})[0], expected[:rows], atol=1e-12)


def test_equal_rows_make_one_cell():
    model = LocalRegressor(KernelRidge(kernel="rbf"), cell_size=100).fit(np.ones_like(X), X[:, 0])
    assert len(model.estimators_) == 1
    assert_agrees(model, X)


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (Ridge(), "cells have a Ridge"),
        (make_pipeline(PCA(), SVR()), "cells have a PCA"),
        (SVR(kernel=lambda A, B: A @ B.T), "kernel is a callable"),
    ],
)
def test_what_cannot_be_converted(estimator, cause):
    with pytest.raises(ValueError, match=cause):
        to_onnx(LocalRegressor(estimator, cell_size=200).fit(X, X[:, 1]), X)


@pytest.mark.parametrize("cell_size", [300, 1000])
@pytest.mark.parametrize("class_count", [0, 2, 4])
def test_default_estimators(class_count, cell_size, monkeypatch):
    """Balanced class weights make the margins disagree with the probabilities."""

    def set_fixed_parameters(model, *pilot_cells):
        params = {"class_weight": "balanced"} if class_count else {"n_components": 40}
        return model.set_params(gamma=0.2, **params)

    monkeypatch.setattr("gramian.local._training.tune_default", set_fixed_parameters)
    if not class_count:
        assert_agrees(LocalRegressor(cell_size=cell_size).fit(X, np.sin(X[:, 0])), QUERIES)
        return
    model = LocalClassifier(cell_size=cell_size).fit(X, LABELS == 2 if class_count == 2 else LABELS)
    for raw_scores in (False, True):
        assert_agrees(model, QUERIES, raw_scores=raw_scores)
