"""Local models on rows that are not plain numbers, on extreme sizes, and inside other tools."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import DataConversionWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from gramian import SVC, SVR, KernelSearchCV, LocalClassifier, LocalRegressor, NuSVC

X = np.random.default_rng(0).uniform(0, 6, (800, 2))
y = np.sin(X[:, 0]) + np.cos(X[:, 1])
labels = np.digitize(y, [-0.5, 0.8])
texts = [f"a{a:.0f} b{b:.0f}" for a, b in X]


@pytest.mark.parametrize(
    ("step", "rows"),
    [
        (SimpleImputer(), np.where(np.arange(1600).reshape(-1, 2) % 51, X, np.nan)),
        (TfidfVectorizer(), texts),
        (TfidfVectorizer(), pd.Series(texts, np.arange(800)[::-1])),
    ],
)
def test_rows_that_only_a_pipeline_can_read(step, rows):
    model = LocalRegressor(make_pipeline(step, SVR()), cell_size=200).fit(rows, y)
    assert model.score(rows, y) > 0.9
    assert_allclose(model.predict(rows[:1]), model.predict(rows)[:1])


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder()])
def test_categories_that_the_sample_or_a_cell_lacks(encoder):
    kinds = np.where(np.arange(len(y)) % 100, "common", np.arange(len(y)).astype(str))
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": kinds})
    steps = make_column_transformer((encoder, ["kind"]), remainder="passthrough")
    model = LocalRegressor(make_pipeline(steps, SVR()), cell_size=200).fit(frame, y)
    assert model.score(frame.assign(kind=np.roll(kinds, 1)), y) > 0.9
    assert encoder.handle_unknown == "error"


def test_a_kernel_function_gets_the_values_as_they_are():
    def shared_bits(A, B):
        return np.unpackbits(A[:, None] & B[None], axis=2).sum(axis=2) + 1.0

    bits = (2 ** np.ceil(X) - 1).astype(np.uint8)
    model = LocalRegressor(SVR(kernel=shared_bits), cell_size=200)
    assert model.fit(bits, y).score(bits, y) > 0.8
    plain = SVR(kernel=shared_bits).fit(bits[:200], y[:200])
    assert_array_equal(model.fit(bits[:200], y[:200]).predict(bits), plain.predict(bits))


def test_wide_sparse_rows_stay_sparse():
    columns = (np.floor(X) + np.array([0, 6])).astype(np.int32).ravel() * 10_000
    rows = sp.csr_array((np.ones(1600), columns, np.arange(0, 1601, 2)), shape=(800, 200_000))
    model = LocalRegressor(SVR(gamma=0.5), cell_size=200).fit(rows, y)
    assert model.score(rows, y) > 0.85
    assert all(sp.issparse(cell.support_vectors_) for cell in model.estimators_)


def test_float32_rows_and_a_column_of_targets():
    model, rows = LocalRegressor(SVR(), cell_size=200), X.astype(np.float32)
    expected = model.fit(rows.astype(float), y).predict(rows.astype(float))
    with pytest.warns(DataConversionWarning) as caught:
        model.fit(rows, y[:, None])
    assert len(caught) == 1
    assert_allclose(model.predict(rows), expected, atol=5e-3)


def test_weights_that_leave_fewer_rows_than_the_sample_is_likely_to_meet():
    rows = np.random.default_rng(0).normal(size=(100_000, 3))
    weights, signs = np.zeros(len(rows)), rows[:, 0] > 0
    weights[:12] = 1
    model = LocalClassifier(make_pipeline(PCA(3), SVC())).fit(rows, signs, weights)
    plain = make_pipeline(PCA(3), SVC()).fit(rows[:12], signs[:12])
    assert_array_equal(model.predict(rows[:100]), plain.predict(rows[:100]))


def test_a_class_that_the_cells_at_a_row_lack_never_wins():
    squares = (X // 0.6) @ [10, 1]
    model = LocalClassifier(SVC(C=0.01, probability=True), cell_size=60).fit(X, squares)
    queries = np.random.default_rng(1).uniform(-3, 9, (500, 2))
    is_known = model._partition.shares(queries) @ model._class_counts > 0
    for values in (model.decision_function(queries), model.predict_proba(queries)):
        assert values.shape == (500, 100)
        assert is_known[np.arange(500), values.argmax(axis=1)].all()


@pytest.mark.parametrize(
    "model",
    [
        LocalClassifier(SVC(probability=True)),
        LocalClassifier(NuSVC()),
        LocalRegressor(KernelSearchCV(SVR(), {"C": [1, 2]})),
    ],
)
@pytest.mark.parametrize("cell_size", [2, 7])
def test_tiny_cells(model, cell_size):
    model.set_params(cell_size=cell_size).fit(X[:80], labels[:80])
    assert model.score(X[:80], labels[:80]) > 0.8


def test_the_failure_of_a_cell_says_so():
    model = LocalRegressor(make_pipeline(PCA(2), SVR(C=-1)), cell_size=200)
    with pytest.raises(ValueError, match=r"(?s)C must be.*a cell with \d+ rows"):
        model.fit(X, y)


def test_inside_a_search_with_routed_weights():
    weights, folds = 1 + 9 * (labels == 1), KFold(2)
    model = LocalClassifier(SVC(), cell_size=150)
    expected = [
        model.fit(X[a], labels[a], weights[a]).score(X[b], labels[b], weights[b])
        for a, b in folds.split(X)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        found = cross_val_score(model, X, labels, cv=folds, params={"sample_weight": weights})
        search = GridSearchCV(model, {"estimator__C": [1e-4, 1]}, cv=folds)
        search.fit(X, labels, sample_weight=weights)
    assert_array_equal(found, expected)
    assert search.best_score_ == pytest.approx(np.mean(expected))
