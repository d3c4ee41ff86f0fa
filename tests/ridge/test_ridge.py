import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import kernel_ridge
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from gramian import KernelRidge, Nystroem
from gramian._runtime import tuning
from gramian.kernels import RBF, Linear
from gramian.ridge import _dual

SOLVERS = ["cholesky", "cg"]


def regression(n=120, d=4, targets=None, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, d))
    Y = np.sin(X @ random.normal(size=(d, targets or 1))) + 0.1 * random.normal(size=(n, 1)) + 2
    return X, Y if targets else Y[:, 0], random.normal(size=(30, d))


def exact_predictions(K, K_test, y, alpha, weights=None, intercept=False):
    """Solve the stationarity conditions, with the intercept as one more unknown."""
    n = len(K)
    weights = np.ones(n) if weights is None else weights
    system = np.block(
        [
            [weights[:, None] * K + alpha * np.eye(n), weights[:, None]],
            [np.full((1, n), float(intercept)), np.full((1, 1), float(not intercept))],
        ]
    )
    solution = np.linalg.solve(system, np.append(weights * y, 0))
    return K_test @ solution[:-1] + solution[-1]


@parametrize_with_checks(
    [
        KernelRidge(),
        KernelRidge(kernel="rbf", gamma="scale", alpha=0.1, fit_intercept=True),
        KernelRidge(kernel="precomputed"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian", "cosine"])
def test_matches_scikit_learn(kernel, solver):
    X, Y, X_test = regression(450, targets=3)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(X))
    params = {"alpha": [0.1, 2, 0.1], "kernel": kernel}
    ours = KernelRidge(**params, solver=solver, tol=1e-10).fit(X, Y, weights)
    theirs = kernel_ridge.KernelRidge(**params).fit(X, Y, weights)
    assert_allclose(ours.predict(X_test), theirs.predict(X_test), atol=1e-7)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    n=st.sampled_from([1, 2, 17, 90, 400]),
    d=st.sampled_from([1, 5, 70]),
    kernel=st.sampled_from(["linear", "rbf", "poly", "laplacian"]),
    form=st.sampled_from(["dense", "sparse", "precomputed", "callable"]),
    solver=st.sampled_from(SOLVERS),
    alpha=st.sampled_from([1e-3, 1, 100]),
    intercept=st.booleans(),
    weighted=st.booleans(),
)
def test_solves_the_stationarity_conditions(n, d, kernel, form, solver, alpha, intercept, weighted):
    X, y, X_test = regression(n, d, seed=n + d)
    weights = (np.arange(n) + 1.0) % 4 if weighted else None
    K, K_test = (pairwise_kernels(rows, X, metric=kernel) for rows in (X, X_test))
    expected = exact_predictions(K, K_test, y, alpha, weights, intercept)
    model = KernelRidge(alpha, kernel=kernel, fit_intercept=intercept, solver=solver)
    if form == "sparse":
        X = sp.csc_array(X)
    elif form == "precomputed":
        X, X_test, model.kernel = K, K_test, form
    elif form == "callable":
        model.kernel = lambda A, B: pairwise_kernels(A, B, metric=kernel)
    assert_allclose(model.fit(X, y, weights).predict(X_test), expected, atol=2e-5, rtol=2e-5)


def test_float32_factor_is_refined_to_float64(monkeypatch):
    monkeypatch.setattr(tuning, "FEWEST_PASSES", np.inf)
    monkeypatch.setattr(_dual.DualRidge, "_direct_cost", lambda self: 1e12)
    X, y, X_test = regression(900, 8)
    model = KernelRidge(0.01, kernel="rbf", fit_intercept=True, tol=1e-10).fit(X, y)
    expected = exact_predictions(rbf_kernel(X), rbf_kernel(X_test, X), y, 0.01, intercept=True)
    assert 1 < model.n_iter_ < 8
    assert_allclose(model.predict(X_test), expected, atol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "cholesky"])  # CG alone may or may not converge
@pytest.mark.parametrize("kernel", ["sigmoid", "additive_chi2"])
def test_indefinite_kernels(kernel, solver):
    X, y, X_test = map(np.abs, regression(200))
    K, K_test = (pairwise_kernels(rows, X, metric=kernel) for rows in (X, X_test))
    assert np.linalg.eigvalsh(K)[0] < -0.1
    model = KernelRidge(0.1, kernel=kernel, solver=solver).fit(X, y)
    assert_allclose(model.predict(X_test), exact_predictions(K, K_test, y, 0.1), atol=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_zero_alpha_gives_the_least_norm_solution(kernel):
    X, y, X_test = regression(30)
    X, y = np.vstack([X, X[:5]]), np.append(y, y[:5] + 1)
    X, X_test = (np.column_stack([rows, rows[:, 0]]) for rows in (X, X_test))
    model = KernelRidge(0, kernel=kernel).fit(X, y)
    expected = np.linalg.pinv(pairwise_kernels(X, metric=kernel), 1e-13) @ y
    assert_allclose(model.dual_coef_, expected, rtol=1e-6, atol=1e-8)
    K_test = pairwise_kernels(X_test, X, metric=kernel)
    assert_allclose(model.predict(X_test), K_test @ expected, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_different_alphas(kernel, solver):
    X, Y, X_test = regression(targets=30)
    alphas = np.geomspace(1e-3, 10, 30)
    ours = KernelRidge(alphas, kernel=kernel, solver=solver).fit(X, Y)
    theirs = kernel_ridge.KernelRidge(alphas, kernel=kernel).fit(X, Y)
    assert_allclose(ours.predict(X_test), theirs.predict(X_test), atol=1e-5)


def test_many_targets_get_their_own_intercepts():
    X, Y, X_test = regression(targets=20)
    weights = np.arange(120.0) % 3
    model = KernelRidge(0.1, kernel="rbf", fit_intercept=True).fit(X, Y, weights)
    K, K_test = rbf_kernel(X), rbf_kernel(X_test, X)
    expected = [exact_predictions(K, K_test, y, 0.1, weights, intercept=True) for y in Y.T]
    assert_allclose(model.predict(X_test).T, expected, atol=1e-9)


@pytest.mark.parametrize("alpha", [0, 1e-9])
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_linear_kernel_is_accurate_on_unscaled_features(container, alpha):
    X, y, _ = regression(300)
    design = np.column_stack([X, np.ones(len(X))])
    expected = design @ np.linalg.lstsq(design, y, rcond=None)[0]
    X = container(design * [1e7, 1, 1e-2, 1, 0.1] + [0, 1e6, 0, 0, 0])
    model = KernelRidge(alpha, fit_intercept=True).fit(X, y)
    assert_allclose(model.predict(X), expected, atol=1e-6)


def test_linear_kernel_on_very_sparse_features():
    X = sp.random(600, 200, density=0.02, format="csr", random_state=0)
    y = regression(600)[1]
    expected = Ridge(0.1).fit(X.toarray(), y).predict(X)
    assert_allclose(KernelRidge(0.1, fit_intercept=True).fit(X, y).predict(X), expected, atol=1e-8)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("size", [0, 1e-200, 1e200])
def test_targets_of_any_size(size, solver):
    X, y, X_test = regression()
    model = KernelRidge(kernel="rbf", solver=solver)
    expected = size * model.fit(X, y).predict(X_test)
    assert_allclose(model.fit(X, size * y).predict(X_test), expected, rtol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("landmarks", ["uniform", "pivoted"])
@pytest.mark.parametrize(("kernel", "d"), [("rbf", 2), ("rbf", 60), ("linear", 5), ("sigmoid", 9)])
def test_landmarks_equal_nystroem_features_with_ridge(kernel, d, landmarks, solver):
    X, Y, X_test = regression(1500, d, targets=2)
    params = {"kernel": kernel, "n_components": 40, "landmarks": landmarks, "random_state": 0}
    model = KernelRidge([0.1, 3], fit_intercept=True, solver=solver, **params).fit(X, Y)
    mapping = Nystroem(**params).fit(X)
    expected = (
        Ridge(np.array([0.1, 3])).fit(mapping.transform(X), Y).predict(mapping.transform(X_test))
    )
    assert_array_equal(model.component_indices_, mapping.component_indices_)
    assert_allclose(model.predict(X_test), expected, atol=1e-5)


@pytest.mark.parametrize("form", ["rbf", "precomputed", rbf_kernel])
def test_weighted_landmark_model_solves_its_normal_equations(form, monkeypatch):
    monkeypatch.setattr(tuning, "LANDMARK_VALUES", 0)
    X, y, _ = regression(600)
    weights = np.arange(600.0) % 3
    K = rbf_kernel(X)
    data = K if form == "precomputed" else X
    model = KernelRidge(0.5, kernel=form, n_components=25, random_state=0).fit(data, y, weights)
    rows = model.component_indices_
    assert weights[rows].all()
    system = K[rows] @ (weights[:, None] * K[:, rows]) + 0.5 * K[np.ix_(rows, rows)]
    expected = K[:, rows] @ np.linalg.solve(system, K[rows] @ (weights * y))
    assert_allclose(model.predict(data), expected, atol=1e-6)


@pytest.mark.parametrize("n_components", [None, 50])
def test_warm_start_saves_iterations_and_keeps_the_answer(n_components):
    X, y, X_test = regression(900, 8)
    params = {"kernel": "rbf", "solver": "cg", "n_components": n_components, "random_state": 0}
    warm = KernelRidge(0.1, warm_start=True, **params).fit(X, y).set_params(alpha=0.1001).fit(X, y)
    cold = KernelRidge(0.1001, **params).fit(X, y)
    assert warm.n_iter_ < cold.n_iter_
    assert_allclose(warm.predict(X_test), cold.predict(X_test), atol=1e-5)
    for X_new, y_new in [(X[::-1], 1e-9 * y), (X[:500], y[:500])]:
        expected = cold.fit(X_new, y_new).predict(X_test)
        assert_allclose(warm.fit(X_new, y_new).predict(X_test), expected, rtol=1e-4)


@pytest.mark.parametrize("n_components", [None, 50])
def test_too_few_iterations_warn(n_components):
    X, y, _ = regression(900, 8)
    model = KernelRidge(1e-3, kernel="rbf", solver="cg", max_iter=1, n_components=n_components)
    with pytest.warns(ConvergenceWarning, match="raise alpha") as caught:
        model.fit(X, y)
    assert caught[0].filename == __file__


def test_a_factor_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"GB.*n_components"):
        KernelRidge(kernel="rbf", solver="cholesky").fit(np.ones((10**6, 1)), np.ones(10**6))


def test_saved_model_owns_its_data_and_the_input_is_unchanged():
    X, y, X_test = regression()
    frame, before = pd.DataFrame(X.copy()), (X.copy(), y.copy())
    model = KernelRidge(kernel=0.5 * RBF() + Linear(), fit_intercept=True).fit(X, y)
    assert_array_equal(X, before[0])
    assert_array_equal(y, before[1])
    expected = model.predict(X_test)
    X[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X_test), expected)
    assert_array_equal(model.fit(frame, list(y)).predict(X_test), expected)


def test_verbose_shows_the_residual(capsys):
    KernelRidge(kernel="rbf", solver="cg", verbose=True).fit(*regression()[:2])
    assert "residual=" in capsys.readouterr().err


@pytest.mark.parametrize(
    "params",
    [
        {"alpha": -1},
        {"alpha": "big"},
        {"alpha": [1, 2]},
        {"alpha": [np.nan]},
        {"solver": "lu"},
        {"tol": 0},
        {"max_iter": 0},
        {"n_components": 2.5},
        {"landmarks": "kmeans"},
        {"fit_intercept": "no"},
    ],
)
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        KernelRidge(**params).fit(*regression()[:2])
