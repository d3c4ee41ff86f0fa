"""Leave-one-out in closed form, against true refits and against RidgeCV."""

import pickle

import exact
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from probes import functions_run, peak_memory
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from gramian import KernelRidge, KernelRidgeCV, Nystroem
from gramian._runtime import tuning
from gramian.kernels import RBF, Columns

# These tests compare errors at fixed alphas, wherever the optimum lies.
pytestmark = pytest.mark.filterwarnings("ignore:The best alpha is on the boundary")

ALPHAS = [1e-3, 0.1, 3, 100]
# With a scorer, `cv_results_` holds the predictions.
PREDICTIONS = {"scoring": "neg_mean_squared_error", "store_cv_results": True}


def regression(n=30, d=4, seed=0):
    """Return rows, three targets with ever more noise, and weights of which some are 0."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, d))
    Y = np.sin(X[:, :1]) + X[:, 1:2] + random.normal(size=(n, 3)) * [0.01, 0.5, 5] + 2
    return X, Y, random.uniform(0.2, 3, n) * (np.arange(n) % 7 > 0)


def held_out(K, Y, weights, alpha, intercept, rows):
    """Predict some rows from the stationarity conditions of a fit to the others."""
    n, weights = len(K), np.where(np.isin(np.arange(len(K)), rows), 0, weights)
    system = np.block(
        [
            [weights[:, None] * K + alpha * np.eye(n), weights[:, None]],
            [np.full((1, n), float(intercept)), np.full((1, 1), float(not intercept))],
        ]
    )
    solution = np.linalg.solve(system, np.vstack([weights[:, None] * Y, 0 * Y[:1]]))
    return K[rows] @ solution[:-1] + solution[-1]


def refits(K, Y, weights, intercept, alphas=ALPHAS):
    rows = [[held_out(K, Y, weights, a, intercept, [i])[0] for a in alphas] for i in range(len(K))]
    return np.transpose(rows, (0, 2, 1))


@parametrize_with_checks([KernelRidgeCV(), KernelRidgeCV(kernel="precomputed", fit_intercept=True)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("kernel", "d", "form"),
    [
        *((name, 4, "dense") for name in ("rbf", "laplacian", "sigmoid", "linear", "poly")),
        *(("linear", d, "dense") for d in (23, 24, 25, 60)),
        ("poly", 2, "dense"),
        *(("rbf", 4, form) for form in ("sparse", "callable", "precomputed")),
        *(("linear", d, "sparse") for d in (4, 60)),
        ("sigmoid", 4, "precomputed"),
    ],
)
def test_leave_one_out_is_that_of_refits(kernel, d, form, intercept):
    X, Y, weights = regression(d=d)
    K = pairwise_kernels(X, metric=kernel)
    data = {"sparse": sp.csr_array(X), "precomputed": K}.get(form, X)
    given = {"callable": rbf_kernel, "precomputed": form}.get(form, kernel)
    settings = {"kernel": given, "fit_intercept": intercept}
    model = KernelRidgeCV(ALPHAS, alpha_per_target=True, **settings, **PREDICTIONS)
    model.fit(data, Y, weights)
    expected = refits(K, Y, weights, intercept)
    assert_allclose(model.cv_results_, expected, rtol=1e-6, atol=1e-7)
    losses = np.einsum("i,ijk->jk", weights, (expected - Y[:, :, None]) ** 2)
    assert_array_equal(model.alpha_, np.take(ALPHAS, losses.argmin(axis=1)))
    model.set_params(scoring=None, store_cv_results=False).fit(data, Y, weights)
    assert_allclose(model.best_score_, -losses.min(axis=1) / len(X), rtol=1e-6)
    assert not hasattr(model, "cv_results_")
    plain = KernelRidge(model.alpha_, **settings).fit(data, Y, weights)
    assert_allclose(model.predict(data), plain.predict(data), atol=1e-6)


@pytest.mark.parametrize("d", [4, 50])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize(
    ("columns", "per_target", "weighted", "intercept"),
    [
        (0, False, False, True),
        (0, True, True, False),
        (slice(None), False, True, True),
        (slice(None), True, False, False),
    ],
)
def test_the_habits_of_ridge_cv(columns, per_target, weighted, intercept, scoring, d):
    X, Y, weights = regression(d=d)
    y, weights = Y[:, columns], weights + 0.1 if weighted else None
    settings = {"fit_intercept": intercept, "scoring": scoring, "store_cv_results": True}
    ours = KernelRidgeCV(ALPHAS, alpha_per_target=per_target, **settings).fit(X, y, weights)
    theirs = RidgeCV(ALPHAS, alpha_per_target=per_target and y.ndim > 1, **settings)
    theirs.fit(X, y, weights)
    assert_array_equal(ours.alpha_, theirs.alpha_, strict=True)
    assert_allclose(ours.best_score_, theirs.best_score_)
    assert ours.cv_results_.shape == theirs.cv_results_.shape
    assert_allclose(ours.cv_results_, theirs.cv_results_, atol=1e-7)
    assert_allclose(ours.predict(X + 1), theirs.predict(X + 1), atol=1e-6)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "sigmoid"])
def test_on_landmarks(kernel, intercept, monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 1)
    X, Y, weights = regression(300)
    shared = {"kernel": kernel, "n_components": 12, "random_state": 0}
    model = KernelRidgeCV(ALPHAS, fit_intercept=intercept, **shared, **PREDICTIONS)
    model.fit(X, Y, weights)
    plain = KernelRidge(model.alpha_, fit_intercept=intercept, **shared).fit(X, Y, weights)
    assert_array_equal(model.component_indices_, plain.component_indices_)
    assert_allclose(model.predict(X), plain.predict(X), atol=1e-6)
    columns = pairwise_kernels(X, model.X_fit_, kernel)
    values, vectors = np.linalg.eigh(columns[model.component_indices_])
    features = (columns @ vectors / np.sqrt(abs(values)))[:, abs(values) > 1e-10]
    for row in (0, 1, model.component_indices_[0], 299):
        expected = held_out(features @ features.T, Y, weights, ALPHAS[1], intercept, [row])
        assert_allclose(model.cv_results_[row, :, 1], expected[0], atol=1e-7)


def test_landmarks_are_those_of_nystroem_and_ridge_cv():
    X, Y, _ = regression(100)
    shared = {"kernel": "rbf", "n_components": 20, "random_state": 0}
    ours = KernelRidgeCV(ALPHAS, fit_intercept=True, **shared).fit(X, Y)
    theirs = make_pipeline(Nystroem(**shared), RidgeCV(ALPHAS)).fit(X, Y)
    assert ours.best_score_ == pytest.approx(theirs[-1].best_score_)


def hostile(case):
    X, Y, weights = regression(14, 20 if "wide" in case else 4)
    if "units" in case:
        X[:, :2] *= [1e11, 1e6]
    if "offset" in case:
        X[:, 2] += 1e9
    if "lonely" in case:  # a category with one member
        X[:, 3] = 1e9 * (np.arange(14) == 3)
    if "outlier" in case:
        X[4] *= 1e7
    if "twins" in case:
        X[5] = X[6]
    if "uniform" in case:
        X *= 1e8
    if "collinear" in case:
        X[:, 3] = X[:, 0]
    if "weights" in case:
        weights[1:4] = 1e-40, 1e-12, 1e9
    return X, Y[:, 1], weights


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    "case",
    [
        f"{shape} {trouble}"
        for shape in ("narrow", "wide")
        for trouble in ("units", "offset", "lonely", "outlier", "uniform", "weights")
    ]
    + ["wide units twins", "narrow units collinear", "narrow units sparse", "wide units landmarks"],
)
def test_columns_in_large_units(case, intercept):
    X, y, weights = hostile(case)
    count = 6 if "landmarks" in case else None
    model = KernelRidgeCV([0.1, 10], fit_intercept=intercept, n_components=count, random_state=0)
    model.set_params(**PREDICTIONS).fit(sp.csr_array(X) if "sparse" in case else X, y, weights)
    landmarks = model.component_indices_ if count else None
    for row in range(6):
        rest = weights * (np.arange(len(y)) != row)
        expected = exact.ridge(X, y, X[[row]], 0.1, rest, intercept, landmarks=landmarks)
        assert_allclose(model.cv_results_[row, 0], expected[0], rtol=1e-5, atol=1e-5)
    expected = exact.ridge(X, y, X, model.alpha_, weights, intercept, landmarks=landmarks)
    assert_allclose(model.predict(X), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_wide_rows_that_leave_their_large_columns_dependent(seed, intercept):
    X, Y, _ = regression(6, 20, seed)
    X[:, :6] *= 10.0 ** np.arange(6, 12)
    weights = np.arange(6.0)
    model = KernelRidge(0.01, fit_intercept=intercept).fit(X, Y[:, 1], weights)
    expected = exact.ridge(X, Y[:, 1], X, 0.01, weights, intercept)
    assert_allclose(model.predict(X), expected, rtol=1e-5)


def test_equal_sparse_rows():
    X = sp.csr_array(np.ones((2, 5)) * [1e8, 1, 2, 3, 4])
    assert_allclose(KernelRidge(fit_intercept=True).fit(X, [1, 3]).predict(X), 2)


def test_scores_that_are_lost_in_rounding_give_a_warning():
    X, Y, _ = regression(120)
    X[:, 0] *= 1e9
    with pytest.warns(ConvergenceWarning, match="leave-one-out scores of 1 of the alphas"):
        KernelRidgeCV([1, 1e22], kernel="precomputed", scoring=lambda m, p, y: -p.std()).fit(
            X @ X.T, Y
        )


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("per_target", [False, True])
def test_the_unit_of_the_targets_does_not_matter(unit, per_target):
    X, Y, _ = regression()
    model = KernelRidgeCV(ALPHAS[::-1], kernel="rbf", alpha_per_target=per_target)
    expected = model.fit(X, Y[:, :2]).alpha_
    assert_array_equal(model.fit(X, unit * Y[:, :2]).alpha_, expected)


@pytest.mark.parametrize("copies", [1, 10])
def test_the_model_comes_from_the_same_decomposition(copies):
    X, Y, weights = regression(60)
    Y = np.tile(Y, copies)
    model = KernelRidgeCV(ALPHAS, kernel="rbf", fit_intercept=True, alpha_per_target=True)
    ran = functions_run(model.fit, X, Y, weights)
    assert not ran & {"DualRidge._solve_directly", "DualRidge._iterate", "LeaveOneOut._refit"}
    plain = KernelRidge(model.alpha_, kernel="rbf", fit_intercept=True).fit(X, Y, weights)
    assert_allclose(model.predict(X + 1), plain.predict(X + 1), atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "cv", "scoring"),
    [
        ({"kernel": "rbf", "gamma": "scale"}, 3, None),
        ({"kernel": "rbf", "fit_intercept": True}, 3, None),
        ({"kernel": "precomputed"}, KFold(3, shuffle=True, random_state=0), "explained_variance"),
        ({"kernel": "rbf"}, ShuffleSplit(2, train_size=0.5, random_state=0), None),
        ({"kernel": "rbf", "n_components": 8, "random_state": 0}, 3, "neg_mean_absolute_error"),
        ({"kernel": Columns(RBF(), ["x0", "x1"])}, GroupKFold(3), None),
    ],
)
@pytest.mark.parametrize("eigh_cost", [0, 10**9], ids=["shared", "refitted"])
def test_folds_are_those_of_a_grid_search(settings, cv, scoring, eigh_cost, monkeypatch):
    monkeypatch.setattr(tuning, "EIGH_IN_CHOLESKYS", eigh_cost)
    X, Y, _ = regression(45)
    X = rbf_kernel(X) if settings["kernel"] == "precomputed" else pd.DataFrame(X).add_prefix("x")
    groups = np.arange(45) % 5 if isinstance(cv, GroupKFold) else None
    model = KernelRidgeCV(ALPHAS, cv=cv, scoring=scoring, **settings).fit(X, Y, groups=groups)
    search = GridSearchCV(KernelRidge(**settings), {"alpha": ALPHAS}, cv=cv, scoring=scoring)
    search.fit(X, Y, groups=groups)
    assert model.alpha_ == search.best_params_["alpha"]
    assert model.best_score_ == pytest.approx(search.best_score_)
    assert_allclose(model.predict(X), search.predict(X), atol=1e-6)


@pytest.mark.parametrize("alphas", [ALPHAS, [0, *ALPHAS]])
@pytest.mark.parametrize("intercept", [False, True])
def test_folds_with_weights_and_an_alpha_for_each_target(alphas, intercept):
    X, Y, weights = regression(45)
    weights = weights + 0.1 * (0 in alphas)
    model = KernelRidgeCV(alphas, kernel="rbf", fit_intercept=intercept, alpha_per_target=True)
    model.set_params(cv=3, scoring="neg_mean_squared_error")
    assert ("Spectrum.fold_errors" in functions_run(model.fit, X, Y, weights)) == (0 not in alphas)
    losses = np.zeros((len(alphas), 3))
    for rows in np.split(np.arange(45), 3):
        for number, alpha in enumerate(alphas):
            predictions = held_out(rbf_kernel(X), Y, weights, alpha or 1e-14, intercept, rows)
            errors = Y[rows] - predictions
            losses[number] += np.average(errors**2, axis=0, weights=weights[rows]) / 3
    assert_array_equal(model.alpha_, np.take(alphas, losses.argmin(axis=0)))
    assert_allclose(model.best_score_, -losses.min(axis=0), rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"alphas": bad}, "alphas") for bad in ([], [1, 0], [-1], [np.nan], [[1]], "a", None)),
        ({"alphas": [-1], "cv": 3}, "alphas"),
        ({"cv": 3, "store_cv_results": True}, "needs cv=None"),
        ({"cv": []}, "no fold"),
        ({"scoring": ["r2"]}, "scoring"),
        ({"scoring": "best"}, "scoring"),
        ({"scoring": lambda *_, **__: np.nan}, "finite score"),
        ({"alpha_per_target": "yes"}, "alpha_per_target"),
    ],
)
def test_bad_parameters(settings, message):
    with pytest.raises(ValueError, match=message):
        KernelRidgeCV(**settings).fit(*regression())


def test_bad_data():
    X, Y, _ = regression()
    with pytest.raises(ValueError, match="2 samples with weight"):
        KernelRidgeCV().fit(X, Y, np.arange(30) == 0)
    with pytest.raises(ValueError, match="groups needs a cv"):
        KernelRidgeCV().fit(X, Y, groups=np.arange(30))


def test_too_many_rows_are_refused_at_once():
    with pytest.raises(MemoryError, match=r"1,000,000 rows needs .* n_components"):
        KernelRidgeCV(kernel=rbf_kernel).fit(np.zeros((10**6, 1)), np.zeros(10**6))


def test_landmark_features_are_not_held(monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 2**16)
    model = KernelRidgeCV(kernel="rbf", n_components=150, random_state=0)
    assert peak_memory(model.fit, *regression(50_000)[:2]) < 8 * 50_000 * 150 / 2


def test_a_saved_model_is_small():
    X, Y, _ = regression(100)
    assert len(pickle.dumps(KernelRidgeCV(kernel="rbf").fit(X, Y))) < 3 * X.nbytes
