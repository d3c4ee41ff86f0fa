"""Models reach their optimum whatever the units of the columns, or warn."""

import pickle

import exact
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from probes import peak_memory
from scipy.special import softmax
from sklearn import kernel_ridge
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score

from gramian import KernelLogisticRegression, KernelPCA, KernelRidge, KernelSearchCV, Nystroem
from gramian._runtime import tuning
from gramian.kernels import RBF, Linear, Polynomial
from gramian.ridge import _dual

QUERIES = 8
POWERS = st.integers(-3, 9)
CONTAINERS = st.sampled_from([np.asarray, sp.csr_array])
# How the columns differ: one, more than a preconditioner takes out, or all, in scale or in offset.
UNITS = st.sampled_from(["one", "many", "each", "all", "timestamp", "two timestamps", "offsets"])


def unscaled(n, d, units, power, seed=0):
    """Return n training rows and some queries, and a target that needs the small columns too."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n + QUERIES, d))
    y = X[:n, :5].sum(axis=1) + 0.5 * random.normal(size=n)
    if units in ("one", "many", "all"):
        X[:, : {"one": 1, "many": 12, "all": d}[units]] *= 10.0**power
    elif units == "each":
        X *= 10 ** random.uniform(-3, 9, d)
    elif units == "offsets":
        X += 10 ** random.uniform(0, 6, d)
    else:
        X[:, 0] = 1.7e9 + random.uniform(0, 3e7, len(X))
        X[:, 1] += X[:, 0] * (units == "two timestamps")
    return X, y


def some_weights(n, weighted):
    return np.arange(1.0, n + 1) % 5 if weighted else np.ones(n)


def assert_near(actual, expected, share):
    assert_allclose(actual, expected, rtol=0, atol=share * (1 + np.abs(expected).max()))


@settings(max_examples=150)
@given(
    d=st.sampled_from([3, 19, 20, 23, 24, 25, 70]),
    units=UNITS,
    power=POWERS,
    container=CONTAINERS,
    alpha=st.sampled_from([0, 1e-6, 1, 100]),
    intercept=st.booleans(),
    weighted=st.booleans(),
    solver=st.sampled_from(["auto", "cholesky", "cg"]),
    landmarks=st.sampled_from([None, None, 6]),
    most_sparse_columns=st.sampled_from([2, 2000]),
)
def test_linear_ridge(
    d, units, power, container, alpha, intercept, weighted, solver, landmarks, most_sparse_columns
):
    X, y = unscaled(24, d, units, power)
    weights = some_weights(24, weighted)
    model = KernelRidge(
        alpha, fit_intercept=intercept, solver=solver, n_components=landmarks, random_state=0
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "MOST_SPARSE_COLUMNS", most_sparse_columns)
        model.fit(container(X[:24]), y, weights)
    rows = model.component_indices_ if landmarks else None
    expected = exact.ridge(X[:24], y, X, alpha, weights, intercept, landmarks=rows)
    assert_near(model.predict(container(X)), expected, 1e-4)


@settings(max_examples=40)
@given(
    d=st.sampled_from([3, 15, 16, 17, 34]),
    units=UNITS,
    power=POWERS,
    container=CONTAINERS,
    classes=st.sampled_from([2, 2, 3]),
    intercept=st.booleans(),
    weighted=st.booleans(),
)
def test_linear_logistic_regression(d, units, power, container, classes, intercept, weighted):
    X, scores = unscaled(16, d, units, power)
    y, weights = scores.argsort().argsort() * classes // 16, some_weights(16, weighted)
    model = KernelLogisticRegression(kernel="linear", fit_intercept=intercept, tol=1e-6)
    model.fit(container(X[:16]), y, weights)
    on_columns = model._feature_weights
    start = np.vstack(
        [model.X_fit_.T @ model.dual_coef_ if on_columns is None else on_columns, model.intercept_]
    )
    expected = exact.logistic(X[:16], y, X, 1, weights, intercept, start)
    if classes == 2:
        assert_near(model.decision_function(container(X)), expected[:, 0], 1e-3)
    else:  # the margin of one separable class may be too small a part of the objective to show
        assert_allclose(model.predict_proba(container(X)), softmax(expected, axis=1), atol=1e-3)


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (Polynomial(2, 1, 1), lambda dots: (dots + 1) ** 2),
        (Polynomial(3, 0.25, 0), lambda dots: (dots / 4) ** 3),
        (3 * Linear(), lambda dots: 3 * dots),
        (Linear() * Linear() + 2 * Polynomial(1, 1, 1), lambda dots: dots**2 + 2 * dots + 2),
    ],
)
@settings(max_examples=25)
@given(
    d=st.sampled_from([2, 5, 9, 30]),
    power=POWERS,
    container=CONTAINERS,
    intercept=st.booleans(),
    landmarks=st.sampled_from([None, None, 10]),
)
def test_ridge_with_kernels_that_have_features(
    kernel, formula, d, power, container, intercept, landmarks
):
    X, y = unscaled(24, d, "one", power)
    weights = some_weights(24, True)
    model = KernelRidge(kernel=kernel, fit_intercept=intercept, n_components=landmarks)
    model.set_params(random_state=0).fit(container(X[:24]), y, weights)
    rows = model.component_indices_ if landmarks else None
    expected = exact.ridge(X[:24], y, X, 1, weights, intercept, formula, rows)
    assert_near(pickle.loads(pickle.dumps(model)).predict(container(X)), expected, 1e-4)


@pytest.mark.parametrize("d", [10, 60])
def test_each_target_keeps_its_own_alpha(d):
    X, y = unscaled(24, d, "timestamp", 0)
    alphas = [0, 1e-3, 1, 1e3]
    model = KernelRidge(alphas, fit_intercept=True).fit(X[:24], np.outer(y, [1, 2, 3, 4]))
    for column, alpha in enumerate(alphas):
        expected = exact.ridge(X[:24], (column + 1) * y, X, alpha, np.ones(24), True)
        assert_near(model.predict(X)[:, column], expected, 1e-6)


@pytest.mark.parametrize(("d", "classes"), [(60, 20), (700, 3)])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_logistic_regression_with_many_columns_beside_a_timestamp(d, classes, container):
    """The timestamp's weight costs next to nothing, as it also does in units of 1e4 seconds."""
    X, scores = unscaled(520, d, "timestamp", 0)
    y = scores.argsort().argsort() * classes // 520
    model = KernelLogisticRegression(C=0.1, kernel="linear").fit(container(X[:520]), y)
    logits = model.decision_function(container(X))
    X[:, 0] = (X[:, 0] - 1.7e9) / 1e4
    peer = LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10).fit(X[:520], y)
    assert_near(logits, peer.decision_function(X), 1e-3)


@pytest.mark.parametrize("d", [2500, 9000])
def test_sparse_rows_with_a_price_stay_sparse(d):
    random, n = np.random.default_rng(0), 4000
    places = np.arange(n).repeat(10), random.integers(d, size=10 * n)
    words, price = sp.csr_array((np.ones(10 * n), places)), random.lognormal(12.5, 0.6, (n, 1))
    y = words @ random.normal(size=words.shape[1]) + 1e-5 * price[:, 0]
    X = sp.hstack([words, price], "csr")
    ridge, logistic = KernelRidge(), KernelLogisticRegression(kernel="linear")
    peak = max(peak_memory(ridge.fit, X, y), peak_memory(logistic.fit, X, y > 3))
    assert peak < 8 * n * d / 4
    milder = sp.hstack([words, price / 1e4], "csr")
    peer = Ridge(fit_intercept=False, solver="lsqr", tol=1e-14).fit(milder, y)
    assert_near(ridge.predict(X), peer.predict(milder), 1e-5)
    peer = LogisticRegression(solver="newton-cg", tol=1e-10).fit(milder, y > 3)
    assert_near(logistic.decision_function(X), peer.decision_function(milder), 1e-3)


def test_conflicting_duplicates_in_large_units():
    X, y = 1e5 * np.random.default_rng(0).normal(size=(3, 100))[[0, 1, 2, 0, 1]], np.arange(5)
    model = KernelLogisticRegression(kernel="linear").fit(X, y)
    assert_allclose(model.predict_proba(X)[y, y], [0.5, 0.5, 1, 0.5, 0.5], atol=1e-4)
    assert_allclose(KernelRidge(0).fit(X, y).predict(X), [1.5, 2.5, 2, 1.5, 2.5])


def test_polynomial_ridge_on_raw_measurements():
    X, y = load_breast_cancer(return_X_y=True)
    assert KernelRidge(kernel="poly").fit(X, y).score(X, y) == pytest.approx(0.976, abs=1e-3)


def test_polynomial_logistic_regression_beside_a_large_column():
    X, scores = unscaled(200, 4, "one", 6)
    kernel = Polynomial(2, 1, 1)
    model = KernelLogisticRegression(kernel=kernel, warm_start=True).fit(X[:200], scores > 0)
    features, start = kernel.feature_map(X), np.zeros((16, 1))
    sizes = np.abs(features).max(axis=0)
    start[:-1, 0] = np.linalg.lstsq(features / sizes, model.decision_function(X), rcond=None)[0]
    start[:-1, 0] /= sizes
    expected = exact.logistic(features[:200], scores > 0, features, 1, np.ones(200), True, start)
    assert_near(model.decision_function(X), expected[:, 0], 1e-4)
    assert model.fit(X[:200], scores > 0).n_iter_ == 1


@pytest.mark.parametrize("degree", [3, 5])
def test_out_of_reach_is_no_worse_than_scikit_learn_and_names_the_column(degree, monkeypatch):
    monkeypatch.setattr(tuning, "has_room", lambda values: False)
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    with pytest.warns(ConvergenceWarning, match="rounding.*'worst area'"):
        model = KernelRidge(kernel="poly", degree=degree).fit(X, y)
    with pytest.warns((UserWarning, RuntimeWarning)):
        peer = kernel_ridge.KernelRidge(kernel="poly", degree=degree).fit(X, y)
    assert model.score(X, y) > max(peer.score(X, y), 0.9)


@pytest.mark.parametrize("landmarks", [None, 30])
@pytest.mark.parametrize("estimator", [KernelRidge, KernelLogisticRegression])
def test_a_kernel_without_features_warns_beside_a_timestamp(estimator, landmarks):
    X, y = unscaled(80, 4, "timestamp", 0)
    frame = pd.DataFrame(X[:80], columns=["time", "a", "b", "c"])
    model = estimator(kernel=Linear() + RBF(1), n_components=landmarks, random_state=0)
    with pytest.warns(ConvergenceWarning, match="Scale column 'time'"):
        model.fit(frame, y > 0)


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg"])
@pytest.mark.parametrize("alpha", [0, 1, np.geomspace(1, 10, 30)])
def test_a_precomputed_matrix_that_has_lost_features_warns(alpha, solver):
    X, y = unscaled(80, 4, "timestamp", 0)
    with pytest.warns(ConvergenceWarning, match="Scale the features"):
        KernelRidge(alpha, kernel="precomputed", solver=solver).fit(
            X[:80] @ X[:80].T, np.outer(y, np.ones(30))
        )


@pytest.mark.parametrize("targets", [1, 20])
def test_a_wrong_factor_is_noticed(targets, monkeypatch):
    monkeypatch.setattr(_dual.PanelCholesky, "__call__", lambda self, V: 0.5 * V)
    X, y = load_wine(return_X_y=True)
    y = np.sin(np.outer(y + 1, np.arange(1, targets + 1)))
    expected = kernel_ridge.KernelRidge(kernel="rbf", gamma=1e-4).fit(X, y).predict(X)
    assert_allclose(KernelRidge(kernel="rbf", gamma=1e-4).fit(X, y).predict(X), expected)


def test_a_search_scores_the_models_that_it_fits():
    X, y = unscaled(90, 4, "one", 6)
    model = KernelRidge(kernel="poly", degree=2)
    search = KernelSearchCV(model, {"alpha": [1, 10]}, cv=3).fit(X[:90], y)
    expected = cross_val_score(model, X[:90], y, cv=3).mean()
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(expected)


@settings(max_examples=60)
@given(
    shape=st.sampled_from([(30, 6), (30, 29), (30, 80), (900, 700)]),
    power=st.integers(6, 12),
    count=st.sampled_from([4, None]),
    container=CONTAINERS,
)
def test_linear_pca_finds_the_components_beside_a_large_column(shape, power, count, container):
    """They tend to those of what a regression on that column leaves of the others."""
    n, d = shape
    count = 4 if n > 100 else count
    X = unscaled(n, d, "one", power)[0] * np.r_[1, 9, 6, 4, np.ones(d - 4)]
    X[:, 0] += 10.0 ** (power + 1)
    model = KernelPCA(count, fit_inverse_transform=True, alpha=0)
    fitted, scores = model.fit_transform(container(X[:n])), model.transform(container(X))
    large, rest = np.split(X - X[:n].mean(axis=0), [1], axis=1)
    rest -= large @ (large[:n].T @ rest[:n]) / np.sum(large[:n] ** 2)
    axes = np.linalg.svd(rest[:n], full_matrices=False)[2][: (count or min(n - 1, d)) - 1]
    assert_allclose(np.abs(scores[:, 1:]), np.abs(rest @ axes.T), atol=1e-4)
    assert_allclose(fitted[:, 1:], scores[:n, 1:], atol=1e-4)
    expected = X[:, 1:] - rest + rest @ axes.T @ axes
    assert_allclose(model.inverse_transform(scores)[:, 1:], expected, atol=1e-4)


def test_linear_pca_takes_no_rounding_error_for_a_component():
    X = unscaled(40, 4, "timestamp", 0)[0]
    X = np.c_[X, X[:, 0] / 3, X[:, 1] - X[:, 2]]
    assert len(KernelPCA().fit(X).eigenvalues_) == 4
    wide = unscaled(7, 40, "each", 0)[0]
    assert len(KernelPCA().fit(np.r_[wide, wide[:3]]).eigenvalues_) == 14


@settings(max_examples=40)
@given(d=st.sampled_from([5, 12, 40]), power=st.integers(8, 12), container=CONTAINERS)
def test_nystroem_keeps_the_small_columns(d, power, container):
    X, y = unscaled(30, d, "one", power)
    mapping = Nystroem("linear", n_components=12, random_state=0).fit(container(X[:30]))
    features = mapping.transform(container(X))
    rows = mapping.component_indices_
    expected = exact.ridge(X[:30], y, X, 1, np.ones(30), False, landmarks=rows)
    assert_near(exact.ridge(features[:30], y, features, 1, np.ones(30), False), expected, 1e-5)


@pytest.mark.parametrize("transformer", [KernelPCA, Nystroem])
def test_transformers_warn_of_what_they_cannot_recover(transformer):
    frame = pd.DataFrame(unscaled(80, 4, "timestamp", 0)[0], columns=["time", "a", "b", "c"])
    with pytest.warns(ConvergenceWarning, match="Scale column 'time'"):
        transformer(kernel=Linear() + RBF(1), n_components=4).fit(frame)
