"""Sparse large columns are often linearly dependent. Predictions on new rows are still exact."""

import warnings

import exact
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from gramian import KernelLogisticRegression, KernelRidge, KernelRidgeCV
from gramian._runtime import tuning

SHAPES = [(8, 11), (12, 30), (14, 10)]


def make_problem(seed, shape, unit):
    """Return training rows, targets, weights and query rows."""
    rng = np.random.default_rng(seed)
    row_count, column_count = shape
    X = rng.normal(size=(row_count + 30, column_count))
    X *= rng.random(X.shape) < rng.choice([0.12, 0.3])
    X *= np.where(rng.random(column_count) < 0.6, unit, 1)
    weights = rng.uniform(0.1, 3, row_count) * (np.arange(row_count) > 0)
    return X[:row_count], rng.normal(size=row_count), weights, X


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-4 * (1 + np.abs(expected).max()))


@settings(max_examples=150, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from(SHAPES),
    unit=st.sampled_from([1e6, 1e9, 1e12]),
    alpha=st.sampled_from([0, 1]),
    fit_intercept=st.booleans(),
    container=st.sampled_from([np.asarray, sp.csr_array]),
)
@example(seed=8, shape=(14, 10), unit=1e6, alpha=1, fit_intercept=False, container=np.asarray)
@example(seed=398, shape=(14, 10), unit=1e12, alpha=0, fit_intercept=False, container=np.asarray)
def test_ridge_matches_exact_solution(seed, shape, unit, alpha, fit_intercept, container):
    X, y, weights, queries = make_problem(seed, shape, unit)
    model = KernelRidge(alpha, fit_intercept=fit_intercept).fit(container(X), y, weights)
    assert_close(model.predict(queries), exact.ridge(X, y, queries, alpha, weights, fit_intercept))


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("seed", "shape"), [(10, (8, 11)), (25, (8, 11)), (18, (14, 10))])
class TestRelatedModels:
    def test_leave_one_out_matches_exact_refits(self, seed, shape, fit_intercept):
        X, y, _, queries = make_problem(seed, shape, 1e12)
        model = KernelRidgeCV(alphas=[1.0], kernel="linear", fit_intercept=fit_intercept).fit(X, y)
        held_out = [
            exact.ridge(X, y, X[[i]], 1, weights, fit_intercept)[0]
            for i, weights in enumerate(1 - np.eye(len(X)))
        ]
        assert -model.best_score_ == pytest.approx(np.mean((held_out - y) ** 2), rel=1e-4)
        expected = exact.ridge(X, y, queries, 1, np.ones(len(X)), fit_intercept)
        assert_close(model.predict(queries), expected)

    def test_logistic_weights_lie_in_the_span_of_the_rows(self, seed, shape, fit_intercept):
        X, y, weights, queries = make_problem(seed, shape, 1e12)
        model = KernelLogisticRegression(kernel="linear", fit_intercept=fit_intercept)
        logits = model.fit(X, y > 0, weights).decision_function(queries)
        assert_close(logits, exact.ridge(X, logits[: len(X)], queries, 0, weights, fit_intercept))


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_dependent_columns_in_sparse_rows_too_large_to_densify(fit_intercept, monkeypatch):
    monkeypatch.setattr(tuning, "DENSIFIED_VALUES", 200)
    rng = np.random.default_rng(0)
    queries = rng.normal(size=(30, 60)) * (rng.random((30, 60)) < 0.3)
    queries[:, :3] *= 1e9
    queries[:20, :3] = 0
    queries[:2, :3] = 1e9 * rng.normal(size=(2, 3))
    X, y = queries[:20], rng.normal(size=20)
    model = KernelRidge(fit_intercept=fit_intercept).fit(sp.csr_array(X), y)
    assert_close(model.predict(queries), exact.ridge(X, y, queries, 1, np.ones(20), fit_intercept))


def fit_wide_sparse_problem(seed, unit, large_fraction, alpha):
    """Return the predictions of a fit, the exact ones, and whether the fit warned."""
    rng = np.random.default_rng(seed)
    queries = rng.normal(size=(45, 60)) * (rng.random((45, 60)) < rng.choice([0.05, 0.12, 0.3]))
    queries *= np.where(rng.random(60) < large_fraction, unit, 1)
    X, y, weights = queries[:15], rng.normal(size=15), rng.uniform(0.1, 3, 15)
    # A duplicate row with another target makes the dual system inconsistent.
    X[0] = X[1]
    model = KernelRidge(alpha, fit_intercept=seed % 2 == 0)
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(sp.csr_array(X), y, weights)
    expected = exact.ridge(X, y, queries, alpha, weights, model.fit_intercept)
    return model.predict(queries), expected, bool(records)


@pytest.mark.parametrize("large_fraction", [0.05, 0.2, 0.6])
@pytest.mark.parametrize("unit", [1, 100, 1e4, 1e9])
@pytest.mark.parametrize("can_densify", [True, False])
@pytest.mark.parametrize("alpha", [0, 1e-8, 1])
def test_wide_sparse_fit_is_exact_or_warns(alpha, can_densify, unit, large_fraction, monkeypatch):
    monkeypatch.setattr(tuning, "DENSIFIED_VALUES", 1000 if can_densify else 200)
    for seed in range(12 if alpha == 0 else 4):
        actual, expected, has_warned = fit_wide_sparse_problem(seed, unit, large_fraction, alpha)
        if has_warned:
            assert not can_densify
            assert unit > 100
        else:
            assert_close(actual, expected)


def test_word_counts_without_alpha_give_the_minimum_norm_solution(monkeypatch):
    monkeypatch.setattr(tuning, "DENSIFIED_VALUES", 200)
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, 5001)
    queries = rng.multinomial(60, frequencies / frequencies.sum(), 250).astype(float)
    X, y = queries[np.r_[1, 1:200]], rng.normal(size=200)
    model = KernelRidge(alpha=0).fit(sp.csr_array(X), y)
    assert_allclose(model.predict(queries), queries @ np.linalg.lstsq(X, y)[0], atol=1e-5)


def make_counts_with_large_columns(large_column_count):
    """Return 60 rows of word counts and timestamps, their targets, and query rows."""
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, 601)
    counts = rng.multinomial(200, frequencies / frequencies.sum(), 80)
    # Two timestamps are nearly collinear. More columns are uncorrelated.
    timestamps = 1.7e9 + 1e8 * rng.random((80, 1)) + 1e5 * rng.random((80, 2))
    large_columns = np.c_[timestamps, 1e7 * rng.normal(size=(80, 40))]
    queries = np.c_[counts, large_columns[:, :large_column_count]]
    return queries[:60], rng.normal(size=60), queries


@pytest.mark.parametrize("large_column_count", [1, 2, tuning.MOST_PIVOTS + 8])
@pytest.mark.parametrize("alphas", [[1], [1e-3], [1e-8], [1e-8, 1e-3, 1]])
def test_word_counts_with_large_columns_match_exact_solution(
    alphas, large_column_count, monkeypatch
):
    monkeypatch.setattr(tuning, "DENSIFIED_VALUES", 200)
    X, y, queries = make_counts_with_large_columns(large_column_count)
    model = KernelRidge(alphas).fit(sp.csr_array(X), np.outer(y, np.ones(len(alphas))))
    for alpha, actual in zip(alphas, model.predict(queries).T, strict=True):
        assert_allclose(actual, exact.ridge(X, y, queries, alpha, np.ones(60), False), atol=1e-5)


def test_warm_start_outside_the_row_span_does_not_change_the_solution(monkeypatch):
    monkeypatch.setattr(tuning, "DENSIFIED_VALUES", 200)
    X, y, queries = make_counts_with_large_columns(1)
    model = KernelRidge(1e-8, warm_start=True)
    model.fit(sp.csr_array(X + 0.1 * np.roll(X, 1, axis=0)[:, np.r_[599:-1:-1, 600]]), y)
    model.fit(sp.csr_array(X), y)
    assert_close(model.predict(queries), exact.ridge(X, y, queries, 1e-8, np.ones(60), False))


def test_unverified_solution_warns_and_names_the_large_columns(monkeypatch):
    monkeypatch.setattr(tuning, "DENSIFIED_VALUES", 200)
    X, y, _ = make_counts_with_large_columns(5)
    # The large columns are linearly dependent, and too many values to project onto their span.
    X[:, -1] = X[:, -2] + X[:, -3]
    with pytest.warns(ConvergenceWarning, match="Scale columns 60"):
        KernelRidge().fit(sp.csr_array(X), y)
