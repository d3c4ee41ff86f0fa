"""Rows with huge kernel values do not prevent the optimum on the other rows."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_optimal, gram
from sklearn import svm as libsvm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import polynomial_kernel
from threadpoolctl import threadpool_limits

import gramian
from gramian.kernels import RBF, Linear, Polynomial

CUBIC = Polynomial(3, 0.25, 1)
NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def make_data(name, row_count):
    """Return training rows, their targets and query rows."""
    X = np.random.default_rng(0).normal(size=(row_count + 200, 4))
    y = (X[:, 0] + 0.3 * X[:, 1] ** 3 + np.sin(3 * X[:, 2]))[:row_count]
    return X[:row_count], y > 0 if name.endswith("SVC") else y, X[row_count:]


def fit_with_outliers(model, X, y):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X has outliers", ConvergenceWarning)
        return model.fit(X, y)


def compute_outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("size", [1e7, 1e14])
@pytest.mark.parametrize("row_count", [150, 1200])
@pytest.mark.parametrize("precomputed", [False, True])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_polynomial_model_matches_the_outlier_limit(name, precomputed, row_count, size):
    """In the limit, a misclassified outlier on axis 0 removes the feature x0^3 from the kernel."""
    X, y, queries = make_data(name, row_count)
    X[0], y[0] = [-size, 0, 0, 0], True

    def compute_limit_kernel(A):
        return polynomial_kernel(A, X[1:], 3, 0.25, 1) - (0.25 * np.outer(A[:, 0], X[1:, 0])) ** 3

    reference = getattr(libsvm, name)(kernel="precomputed", C=0.1, tol=1e-5)
    reference.fit(compute_limit_kernel(X[1:]), y[1:])
    model = getattr(gramian, name)(kernel="precomputed" if precomputed else CUBIC, C=0.1, tol=1e-5)
    fit_with_outliers(model, CUBIC(X) if precomputed else X, y)
    actual = compute_outputs(model, CUBIC(queries, X) if precomputed else queries)
    assert_allclose(actual, compute_outputs(reference, compute_limit_kernel(queries)), atol=5e-3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("kernel", "size"), [(CUBIC, 1e3), (RBF(0.3) + Linear(), 1e7)], ids=["poly", "sum"]
)
def test_resolvable_outlier_meets_tol_and_predicts_a_larger_one(name, kernel, size):
    X, y, queries = make_data(name, 500)
    X[0], y[0] = [-size, 0, 0, 0], True
    model = getattr(gramian, name)(kernel=kernel).fit(X, y)
    assert_optimal(model, gram(kernel, X), y)
    expected = compute_outputs(model, queries)
    X[0] *= 1e8
    actual = compute_outputs(fit_with_outliers(model, X, y), queries)
    assert_allclose(actual, expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize("name", NAMES[:4])
def test_identical_outliers_with_conflicting_targets(name):
    X, y, _ = make_data(name, 500)
    clean = getattr(libsvm, name)(kernel="poly", gamma=0.25, coef0=1).fit(X[6:], y[6:])
    X[:6] = 1e9
    model = fit_with_outliers(getattr(gramian, name)(kernel=CUBIC), X, y)
    assert model.score(X[6:], y[6:]) > clean.score(X[6:], y[6:]) - 0.04


@pytest.mark.filterwarnings("ignore:C=1 is too large")
def test_many_unresolvable_rows_fall_back_to_a_lower_c():
    X, y, _ = make_data("SVR", 200)
    X[y > 0.5] *= 300
    model = fit_with_outliers(gramian.SVR(kernel=CUBIC), X, y)
    assert np.abs(model.predict(X) - y).mean() < np.abs(y - np.median(y)).mean()


@pytest.mark.filterwarnings("ignore:C=1 is too large")
def test_more_outliers_than_features_leave_a_useful_model():
    X, y, _ = make_data("SVR", 600)
    X[:40] *= 10 ** np.random.default_rng(1).uniform(3, 8, (40, 1))
    model = fit_with_outliers(gramian.SVR(kernel=CUBIC), X, y)
    assert np.abs(model.predict(X[40:]) - y[40:]).mean() < 1.1 * np.abs(y - np.median(y)).mean()


def test_unresolvable_outlier_warns_with_the_true_gap():
    X, y, _ = make_data("SVR", 150)
    X[0, 0] = 1e9
    with pytest.warns(ConvergenceWarning, match="X has outliers"):
        model = gramian.SVR(kernel=CUBIC).fit(X, y)
    assert model.kkt_gap_ > model.tol


def test_multiclass_model_is_independent_of_thread_count():
    X, y, _ = make_data("SVR", 1500)
    X[:3, 0], y = [1e7, -1e8, 1e9], np.digitize(y, [-0.5, 0.5])
    model = fit_with_outliers(gramian.SVC(kernel=CUBIC, probability=True, random_state=0), X, y)
    assert np.isfinite(model.predict_proba(X)).all()
    expected = model.dual_coef_
    with threadpool_limits(1, "openmp"):
        assert_array_equal(fit_with_outliers(model, X, y).dual_coef_, expected)
