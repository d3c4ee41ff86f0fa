"""The default local models are close to the best fixed parameters on awkward tables."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import problems
from gramian import SVC, SVR, LocalClassifier, LocalRegressor


def make_split(make_rows, row_count, seed=0):
    return problems.split_rows(*make_rows(np.random.default_rng(seed), row_count), row_count)


@pytest.mark.parametrize(
    ("make_rows", "row_count", "expert"),
    [
        (problems.make_small_region, 12_000, SVR(C=1, gamma=4, epsilon=0.01)),
        (problems.make_trend_and_detail, 3000, SVR(C=3, gamma=600, epsilon=0.05)),
        (problems.make_sentinels, 1000, SVR(C=10, gamma=0.2)),
        (problems.make_small_region_labels, 12_000, SVC(C=10, gamma=10)),
        (problems.make_sentinel_labels, 3000, SVC(C=3, gamma=0.3)),
        (problems.make_constant_column, 500, SVC(C=3, gamma=0.3)),
        (problems.make_discrete_rows, 900, SVC(C=3, gamma=2)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_matches_expert_parameters(make_rows, row_count, expert):
    X, y, X_test, y_test = make_split(make_rows, row_count)
    model_class = LocalClassifier if isinstance(expert, SVC) else LocalRegressor
    expected_score = model_class(expert, cell_size=1000).fit(X, y).score(X_test, y_test)
    tolerance = 0.005 if make_rows is problems.make_small_region_labels else 0.03
    assert model_class(cell_size=1000).fit(X, y).score(X_test, y_test) > expected_score - tolerance


def test_finds_signal_in_columns_of_small_values():
    X, y, X_test, y_test = make_split(problems.make_mixed_units, 600)
    X[::5, 0] = X_test[::5, 0] = -999
    model = LocalRegressor().fit(X, y)
    assert_allclose(model.scale_[:2], 1, atol=0.3)
    assert model.score(X_test, y_test) > 0.5


@pytest.mark.parametrize("row_count", [1500, 6000])
def test_classifier_ranks_and_calibrates_rare_positives(row_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count + 10_000, 4))
    probabilities = expit(1.5 * X[:, 0] - 4.5)
    X, y, X_test, y_test = problems.split_rows(X, rng.random(len(X)) < probabilities, row_count)
    expected = probabilities[row_count:]
    model = LocalClassifier().fit(X, y)
    actual = model.predict_proba(X_test)[:, 1]
    assert roc_auc_score(y_test, actual) > roc_auc_score(y_test, expected) - 0.03
    assert log_loss(y_test, actual) < 1.1 * log_loss(y_test, expected)
    assert_array_equal(model.predict(X_test), actual > 0.5)
    assert_allclose(expit(model.decision_function(X_test)), actual, atol=1e-9)


def test_calibration_survives_cells_of_repeated_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(6000, 2))
    y = rng.random(len(X)) < 0.1 + 0.4 * X.sum(axis=1)
    model = LocalClassifier(SVC(probability=True), cell_size=200).fit(X, y)
    assert_allclose(model.predict_proba([[0, 0], [0, 1], [1, 1]])[:, 1], [0.1, 0.5, 0.9], atol=0.1)


def test_regressor_estimates_the_mean_of_a_zero_inflated_target():
    X, y, X_test, y_test = make_split(problems.make_zero_inflated, 6000)
    model = LocalRegressor().fit(X, y)
    assert model.predict(X_test).mean() == pytest.approx(y.mean(), rel=0.05)
    assert model.score(X_test, y_test) > 0.04


def test_regressor_takes_several_targets_and_sparse_rows():
    X, y, X_test, y_test = make_split(problems.make_offset_target, 600)
    targets = np.c_[y, -y]
    expected = LocalRegressor(cell_size=300).fit(X, targets).predict(X_test)
    actual = LocalRegressor(cell_size=300).fit(sp.csr_array(X), targets).predict(X_test)
    assert_allclose(actual, expected, atol=1e-3)
    assert np.corrcoef(actual[:, 1], -y_test)[0, 1] > 0.85


@pytest.mark.parametrize("model", [LocalClassifier(), LocalRegressor()], ids=repr)
def test_weights_equal_copies_in_one_cell(model):
    X, y, X_test, _ = make_split(problems.make_constant_column, 100)
    counts = np.arange(100) % 3
    predict = getattr(model, "predict_proba", model.predict)
    model.fit(X, y, counts)
    expected = predict(X_test)
    model.fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(predict(X_test), expected)


@pytest.mark.parametrize("row_count", [1500, 5000])
@pytest.mark.parametrize(
    "rates", [[0.02, 0.05, 0.1, 0.3], [0.1, 0.3, 0.6, 0.9], [0.05, 0.5, 0.5, 0.95]]
)
def test_probabilities_of_discrete_rows_are_their_frequencies(rates, row_count):
    rng = np.random.default_rng(2)
    X = rng.integers(2, size=(row_count, 2))
    y = rng.random(row_count) < np.take(rates, X @ [1, 2])
    model = LocalClassifier().fit(X, y)
    assert_allclose(model.predict_proba([[0, 0], [1, 0], [0, 1], [1, 1]])[:, 1], rates, atol=0.06)
