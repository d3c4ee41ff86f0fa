import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from gramian import KernelLogisticRegression, Nystroem
from gramian.kernels import Polynomial
from gramian.logistic import _newton


def classification(n=150, d=4, classes=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, d))
    scores = 3 * np.sin(X @ random.normal(size=(d, classes)) / np.sqrt(d))
    y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    y[:classes] = np.arange(classes)
    return X, y, random.normal(size=(30, d))


def reference(**params):
    return LogisticRegression(solver="newton-cg", tol=1e-11, max_iter=1000, **params)


@parametrize_with_checks(
    [
        KernelLogisticRegression(),
        KernelLogisticRegression(kernel="linear"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("d", [3, 24])
def test_equals_logistic_regression_on_the_feature_map(d, classes, intercept):
    X, y, X_test = classification(400, d, classes)
    weights = np.arange(1.0, 401) % 5
    kernel = Polynomial(degree=2, gamma=1 / d, coef0=1)
    params = {"C": 2, "fit_intercept": intercept, "class_weight": {0: 3}}
    ours = KernelLogisticRegression(kernel=kernel, **params).fit(X, y, weights)
    theirs = reference(**params).fit(kernel.feature_map(X), y, weights)
    mapped = kernel.feature_map(X_test)
    assert_allclose(ours.decision_function(X_test), theirs.decision_function(mapped), 1e-4, 1e-4)
    assert_allclose(ours.predict_proba(X_test), theirs.predict_proba(mapped), atol=1e-4)
    assert_allclose(ours.predict_log_proba(X_test), theirs.predict_log_proba(mapped), 1e-4, 1e-4)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    n=st.sampled_from([6, 60, 350]),
    d=st.sampled_from([1, 5, 70]),
    classes=st.sampled_from([2, 3, 6]),
    kernel=st.sampled_from(["linear", "rbf", "poly", "laplacian"]),
    form=st.sampled_from(["dense", "sparse", "precomputed", "callable"]),
    C=st.sampled_from([1e-3, 1, 300]),
)
def test_solves_the_stationarity_conditions(n, d, classes, kernel, form, C):
    """At the optimum, f is C K times the errors of the probabilities, and those sum to 0."""
    X, y, _ = classification(n, d, classes, seed=n + d)
    K = pairwise_kernels(X, metric=kernel)
    model = KernelLogisticRegression(C=C, kernel=kernel, tol=1e-8)
    if form in ("dense", "sparse") and kernel != "linear":
        model.set_params(gamma="auto", coef0=int(kernel == "poly"))
    if form == "sparse":
        X = sp.csc_array(X)
    elif form == "precomputed":
        X, model.kernel = K, form
    elif form == "callable":
        model.kernel = lambda A, B: pairwise_kernels(A, B, metric=kernel)
    model.fit(X, y)
    errors = (np.eye(classes)[y] - model.predict_proba(X))[:, -len(model.intercept_) :]
    f = model.decision_function(X).reshape(n, -1) - model.intercept_
    assert_allclose(f, C * K @ errors, atol=1e-6 * (1 + C * K.max()))
    assert_allclose(errors.sum(axis=0), 0, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("kernel", "d", "m"), [("rbf", 2, 40), ("rbf", 60, 260), ("rbf", 8, 260), ("sigmoid", 9, 30)]
)
def test_landmarks_equal_nystroem_features_with_logistic_regression(kernel, d, m, classes):
    X, y, X_test = classification(1300, d, classes)
    params = {"kernel": kernel, "gamma": 1 / d, "coef0": 0, "n_components": m, "random_state": 0}
    model = KernelLogisticRegression(C=5, **params).fit(X, y)
    mapping = Nystroem(**params).fit(X)
    expected = reference(C=5).fit(mapping.transform(X), y).predict_proba(mapping.transform(X_test))
    assert_allclose(model.predict_proba(X_test), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["sigmoid", "additive_chi2"])
def test_indefinite_kernel_is_penalised_by_the_size_of_its_eigenvalues(kernel):
    X, y, _ = classification(260)
    X = np.abs(X)
    spectrum, vectors = np.linalg.eigh(pairwise_kernels(X, metric=kernel))
    features = vectors * np.sqrt(np.abs(spectrum))
    model = KernelLogisticRegression(kernel=kernel, gamma="auto", coef0=1).fit(X, y)
    expected = reference().fit(features, y).predict_proba(features)
    assert_allclose(model.predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_separable_classes_with_a_huge_c(kernel, classes):
    X, y, _ = classification(300, 6, classes)
    X[:, :classes] += 12 * np.eye(classes)[y]
    model = KernelLogisticRegression(C=1e10, kernel=kernel).fit(X, y)
    assert model.predict_proba(X)[np.arange(300), y].min() > 1 - 1e-7


def test_a_huge_c_on_overlapping_classes_converges():
    X, y = load_breast_cancer(return_X_y=True)
    model = KernelLogisticRegression(C=1e8).fit(X, y)
    spectrum, vectors = np.linalg.eigh(rbf_kernel(X, gamma=1 / (X.shape[1] * X.var())))
    features = vectors[:, spectrum > 1e-13] * np.sqrt(spectrum[spectrum > 1e-13])
    peer = LogisticRegression(C=1e8, solver="newton-cholesky", tol=1e-12).fit(features, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(features), atol=1e-3)


def test_linear_kernel_is_accurate_on_unscaled_features():
    X, y, _ = classification(300, classes=3)
    expected = reference(C=1e12).fit(X, y).predict_proba(X)
    X = X * [1e7, 1, 1e-2, 1] + [0, 1e4, 0, 0]
    model = KernelLogisticRegression(C=1e12, kernel="linear").fit(X, y)
    assert_allclose(model.predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "cosine"])
def test_constant_rows_give_the_class_shares(kernel):
    model = KernelLogisticRegression(kernel=kernel).fit(np.zeros((4, 2)), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[0, 0]]), [[0.25, 0.75]])


@pytest.mark.parametrize("form", ["dense", "wide", "precomputed"])
@pytest.mark.parametrize("classes", [2, 4])
def test_many_rows_with_a_rare_class_and_uneven_weights(classes, form):
    X, y, _ = classification(900, 60 if form == "wide" else 4, classes)
    weights = np.where(y == 1, 0, np.arange(900.0) % 4)
    weights[np.flatnonzero(y == 1)[3]] = 5
    kernel = "precomputed" if form == "precomputed" else "rbf"
    X = pairwise_kernels(X, metric="rbf") if form == "precomputed" else X
    model = KernelLogisticRegression(kernel=kernel, gamma="auto", n_components=12, random_state=0)
    model.fit(X, y, weights)
    K = X if form == "precomputed" else pairwise_kernels(X, metric="rbf")
    K = K[:, model.component_indices_]
    features = K @ np.linalg.inv(np.linalg.cholesky(K[model.component_indices_])).T
    expected = reference().fit(features, y, weights).predict_proba(features)
    assert_allclose(model.predict_proba(X), expected, atol=1e-4)


def test_a_weight_is_that_many_copies():
    X, y, X_test = classification(300, classes=3)
    weights = np.arange(300) % 4
    model = KernelLogisticRegression(class_weight="balanced", tol=1e-8)
    expected = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X_test)
    assert_allclose(model.fit(X, y, weights).predict_proba(X_test), expected, atol=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("classes", [3, 4])
def test_a_class_without_weight_stays_and_is_never_predicted(classes, kernel):
    X, y, X_test = classification(classes=classes)
    names = np.array(list("abcd"))[y]
    model = KernelLogisticRegression(kernel=kernel, warm_start=True)
    model.fit(X, names, y != 1).fit(X, names, y != 1)
    without = KernelLogisticRegression(kernel=kernel).fit(X[y != 1], names[y != 1])
    assert_array_equal(model.classes_, list("abcd")[:classes])
    assert_array_equal(model.predict(X_test), without.predict(X_test))
    expected = np.insert(without.predict_proba(X_test), 1, 0, axis=1)
    assert_allclose(model.predict_proba(X_test), expected, atol=1e-5)
    with pytest.raises(ValueError, match="two classes need weight"):
        model.fit(X, names, y == 1)


@pytest.mark.parametrize("params", [{}, {"n_components": 50}, {"kernel": "linear"}])
@pytest.mark.parametrize("classes", [2, 3])
def test_warm_start_saves_steps_and_keeps_the_answer(classes, params):
    X, y, X_test = classification(400, 6, classes)
    warm = KernelLogisticRegression(C=10, warm_start=True, random_state=0, **params).fit(X, y)
    cold = KernelLogisticRegression(C=12, random_state=0, **params).fit(X, y)
    assert warm.set_params(C=12).fit(X, y).n_iter_ < cold.n_iter_
    for X_new, y_new in [(X, y), (X[::-1], y), (X[:300], y[:300] == 0)]:
        expected = cold.fit(X_new, y_new).predict_proba(X_test)
        assert_allclose(warm.fit(X_new, y_new).predict_proba(X_test), expected, atol=1e-4)


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning, match="lower C"):
        KernelLogisticRegression(max_iter=1).fit(*classification()[:2])


def test_an_interrupted_fit_keeps_the_last_model(monkeypatch):
    X, y, X_test = classification(300)
    model = KernelLogisticRegression(warm_start=True).fit(X, y)
    expected = model.predict_proba(X_test)

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(_newton.Newton, "_search", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(C=100).fit(X, y)
    assert_array_equal(model.predict_proba(X_test), expected)


def test_precomputed_landmark_model_survives_saving():
    X, y, X_test = classification(classes=3)
    params = {"n_components": 20, "landmarks": "pivoted", "random_state": 0}
    expected = KernelLogisticRegression(gamma="auto", **params).fit(X, y).predict_proba(X_test)
    model = KernelLogisticRegression(kernel="precomputed", **params).fit(rbf_kernel(X), y)
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict_proba(rbf_kernel(X_test, X)), expected, atol=1e-8)


def test_verbose_shows_the_steps(capsys):
    KernelLogisticRegression(verbose=True).fit(*classification()[:2])
    assert "step=" in capsys.readouterr().err


@pytest.mark.parametrize("params", [{"C": 0}, {"C": np.inf}, {"class_weight": 2}, {"gamma": -1}])
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        KernelLogisticRegression(**params).fit(*classification()[:2])


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_a_cubic_kernel_on_unscaled_features_separates_the_classes(load):
    # The kernel's values reach 1e22, so the penalty is next to nothing.
    X, y = load(return_X_y=True)
    model = KernelLogisticRegression(kernel="poly", gamma=1, max_iter=200).fit(X, y)
    assert model.predict_proba(X)[np.arange(len(y)), y].min() > 0.999
