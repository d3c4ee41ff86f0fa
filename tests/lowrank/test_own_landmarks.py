"""The user's own points as landmarks."""

import pickle

import exact
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV

from gramian import KernelLogisticRegression, KernelRidge, KernelRidgeCV, KernelSearchCV, Nystroem

random = np.random.default_rng(0)
X, QUERIES = random.normal(size=(60, 4)), random.normal(size=(20, 4))
POINTS, WEIGHTS = random.normal(size=(9, 4)), random.integers(0, 4, 60).astype(float)
Y = np.sin(X[:, :2]) + 0.2 * random.normal(size=(60, 2))
LABELS = np.digitize(Y[:, 0], [-0.4, 0.4])
NAMES = list("abcd")

ALL_POINTS = {
    "few": POINTS,
    "one": POINTS[:1],
    "more than rows": 2 * random.normal(size=(90, 4)),
    "repeated": POINTS[[0, 1, 1, 2, 0, 3]],
    "some far": np.r_[POINTS, POINTS + 1e6],
    "all far": POINTS + 1e6,
}
each_set = pytest.mark.parametrize("points", ALL_POINTS.values(), ids=ALL_POINTS)
each_estimator = pytest.mark.parametrize(
    "make", [KernelRidge, KernelRidgeCV, KernelLogisticRegression, Nystroem]
)


def rbf(A, B):
    return np.exp(-0.3 * cdist(A, B, "sqeuclidean"))


def features(rows, points):
    values, vectors = np.linalg.eigh(rbf(points, points))
    kept = values > 1e-12
    return rbf(rows, points) @ vectors[:, kept] / np.sqrt(values[kept])


def outputs(model, rows):
    name = next(n for n in ("transform", "predict_proba", "predict") if hasattr(model, n))
    return getattr(model, name)(rows)


def basis(model):
    return model.components_ if isinstance(model, Nystroem) else model.X_fit_


@each_set
def test_nystroem_projects_on_the_points(points):
    model = Nystroem(gamma=0.3, landmarks=points).fit(X)
    found, expected = model.transform(QUERIES), features(QUERIES, points)
    assert found.shape == (len(QUERIES), len(points))
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-8)


@each_set
@pytest.mark.parametrize("solver", ["auto", "cg"])
@pytest.mark.parametrize("intercept", [False, True])
def test_ridge_is_linear_in_the_features(points, solver, intercept):
    params = {"alpha": np.array([0.1, 2]), "fit_intercept": intercept}
    model = KernelRidge(kernel="rbf", gamma=0.3, landmarks=points, solver=solver, **params)
    truth = Ridge(**params).fit(features(X, points), Y, WEIGHTS)
    expected = truth.predict(features(QUERIES, points))
    assert_allclose(model.fit(X, Y, WEIGHTS).predict(QUERIES), expected, atol=1e-6)


@each_set
@pytest.mark.parametrize("labels", [LABELS, LABELS > 0], ids=["three", "two"])
def test_logistic_regression_is_linear_in_the_features(points, labels):
    params = {"class_weight": {0: 3}, "tol": 1e-8}
    model = KernelLogisticRegression(gamma=0.3, landmarks=points, **params).fit(X, labels, WEIGHTS)
    truth = LogisticRegression(**params).fit(features(X, points), labels, WEIGHTS)
    expected = truth.predict_proba(features(QUERIES, points))
    assert_allclose(model.predict_proba(QUERIES), expected, atol=1e-5)


@each_set
@pytest.mark.parametrize("cv", [None, 3])
def test_cross_validation_scores_only_the_rows(points, cv):
    params = {"alphas": [0.01, 0.3, 10], "fit_intercept": True, "store_cv_results": cv is None}
    model = KernelRidgeCV(kernel="rbf", gamma=0.3, landmarks=points, cv=cv, **params).fit(X, Y)
    truth = RidgeCV(cv=cv, **params).fit(features(X, points), Y)
    assert model.best_score_ == pytest.approx(truth.best_score_)
    assert_allclose(model.predict(QUERIES), truth.predict(features(QUERIES, points)), atol=1e-6)
    if cv is None:
        assert_allclose(model.cv_results_, truth.cv_results_, atol=1e-7)


@each_estimator
def test_training_rows_as_points_give_the_model_of_those_rows(make):
    drawn = make(kernel="rbf", gamma="scale", n_components=12, random_state=0).fit(X, LABELS)
    given = make(kernel="rbf", gamma="scale", landmarks=X[drawn.component_indices_]).fit(X, LABELS)
    assert given.gamma_ == pytest.approx(1 / (4 * X.var()))
    assert_array_equal(basis(given), basis(drawn))
    assert_array_equal(given.component_indices_, np.arange(60, 72))
    assert_allclose(outputs(given, QUERIES), outputs(drawn, QUERIES), atol=1e-5)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(
    ("units", "offset", "count"), [([1e9, 1, 1, 1], 0, 3), ([1e9, 1, 1, 1], 0, 9), (1, 1e5, 9)]
)
def test_large_units_and_far_points_hide_no_feature(degree, units, offset, count):
    rows, points = X[:24] * units, POINTS[:count] * units + offset
    kernel = {"kernel": "poly", "degree": 2, "gamma": 1} if degree == 2 else {}
    model = KernelRidge(landmarks=points, fit_intercept=True, **kernel).fit(rows, Y[:24, 0])
    expected = exact.ridge(
        np.r_[rows, points],
        np.r_[Y[:24, 0], np.zeros(count)],
        rows,
        1,
        np.r_[np.ones(24), np.zeros(count)],
        True,
        lambda dots: (dots + degree - 1) ** degree,
        landmarks=24 + np.arange(count),
    )
    assert_allclose(model.predict(rows), expected, atol=1e-5)


@pytest.mark.parametrize("make", [KernelRidge, KernelRidgeCV, KernelLogisticRegression])
def test_far_points_that_span_all_columns_give_the_exact_linear_model(make):
    model = make(kernel="linear", fit_intercept=True)
    expected = outputs(model.fit(X, LABELS), QUERIES)
    model.set_params(landmarks=1e13 * (ALL_POINTS["more than rows"] + 1000))
    assert_allclose(outputs(model.fit(X, LABELS), QUERIES), expected, atol=1e-5)


@pytest.mark.parametrize("intercept", [False, True])
def test_points_may_span_more_than_the_rows_do(intercept):
    wide = np.random.default_rng(0).normal(size=(32, 16))
    rows, points, y = wide[:12] + 1e6 * np.eye(16)[0], wide[12:], Y[:12, 0]
    model = KernelRidge(1e-3, landmarks=points, fit_intercept=intercept).fit(rows, y)
    expected = exact.ridge(rows, y, wide, 1e-3, np.ones(12), intercept)
    assert_allclose(model.predict(wide), expected, rtol=1e-6, atol=1e-6)
    assert_allclose(wide @ points.T @ model.dual_coef_ + model.intercept_, model.predict(wide))


FORMS = {
    "array": np.asfortranarray,
    "list": np.ndarray.tolist,
    "int8": lambda rows: rows.astype(np.int8),
    "float32": lambda rows: rows.astype(np.float32),
    "sparse": sp.coo_array,
    "pandas": lambda rows: pd.DataFrame(rows, columns=NAMES),
    "polars": lambda rows: pl.DataFrame(rows, NAMES),
}


def rbf_of_any_form(A, B):
    assert type(A) is type(B)
    return rbf(*(rows.toarray() if sp.issparse(rows) else np.asarray(rows) for rows in (A, B)))


@pytest.mark.parametrize("make", [KernelRidge, Nystroem])
@pytest.mark.parametrize("kernel", [{"kernel": "rbf", "gamma": 0.3}, {"kernel": rbf_of_any_form}])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_points_suits_any_form_of_rows(make, kernel, form):
    rows, whole = X.round(), POINTS.round()
    for points, given in [(POINTS, POINTS), *((whole, other(whole)) for other in FORMS.values())]:
        expected = outputs(make(kernel="rbf", gamma=0.3, landmarks=points).fit(rows, Y), rows)
        model = make(landmarks=given, **kernel).fit(form(rows), Y)
        tolerance = 1e-5 if form is FORMS["float32"] else 1e-9
        assert_allclose(outputs(model, form(rows)), expected, atol=tolerance)


@each_estimator
@pytest.mark.parametrize("kernel", ["rbf", rbf])
@pytest.mark.parametrize("frame", [FORMS["pandas"], FORMS["polars"]])
def test_columns_are_matched_by_name(make, kernel, frame):
    model = make(kernel=kernel, landmarks=frame(POINTS)[list("cadb")])
    assert_array_equal(np.asarray(basis(model.fit(FORMS["pandas"](X), LABELS))), POINTS)
    with pytest.raises(ValueError, match=r"landmarks .* lacks \['b'\]"):
        model.set_params(landmarks=frame(POINTS)[list("cad")]).fit(FORMS["pandas"](X), LABELS)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("by_rows", [False, True])
def test_a_callable_takes_objects_as_points(form, by_rows):
    words, points = ["ab", "abc", "cd", "d", "bd", "ace"], ["a", "bcdef", "de"]

    def shared(a, b):
        return len({*str.lower(a)} & {*b})

    def all_shared(A, B):
        return np.array([[shared(a, b) for b in B] for a in A], float)

    K, y = all_shared(words, points), Y[:6, 0]
    expected = K @ np.linalg.solve(K.T @ K + all_shared(points, points), K.T @ y)
    for given in (points, form(points)):
        model = KernelRidge(kernel=shared if by_rows else all_shared, landmarks=given)
        assert_allclose(model.fit(form(words), y).predict(form(words)), expected)


@each_estimator
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_components": 8}, "n_components=8 contradicts landmarks"),
        ({"landmarks": POINTS[:, :3]}, r"landmarks has shape \(9, 3\)"),
        ({"landmarks": POINTS[:, :3], "kernel": rbf}, r"landmarks has shape \(9, 3\)"),
        ({"landmarks": [3, 5, 8, 9]}, "landmarks must be 2-dimensional"),
        ({"landmarks": [[1, 2, 3, 4], [1]]}, "landmarks must hold real numbers"),
        ({"landmarks": POINTS[:0]}, "landmarks is empty"),
        ({"landmarks": 5}, "landmarks must be .* an array of points"),
        ({"landmarks": POINTS * np.nan}, "landmarks contains NaN"),
        ({"landmarks": POINTS * np.nan, "kernel": rbf}, "fails on landmarks"),
        ({"landmarks": np.ma.masked_less(POINTS, 0)}, "landmarks has masked"),
        ({"landmarks": POINTS * 1e200, "kernel": "poly"}, "fails on landmarks"),
        ({"kernel": "chi2"}, "needs landmarks >= 0"),
        ({"kernel": "precomputed"}, "landmarks cannot be points with a precomputed"),
    ],
)
def test_bad_points_are_refused(make, params, message):
    rows = rbf(X, X) if params.get("kernel") == "precomputed" else np.abs(X)
    with pytest.raises(ValueError, match=message):
        make(**{"landmarks": POINTS} | params).fit(rows, LABELS)


@each_estimator
@pytest.mark.parametrize("form", [np.array, sp.csr_array, np.ndarray.tolist])
@pytest.mark.parametrize("kernel", ["rbf", rbf_of_any_form])
def test_a_model_keeps_its_own_copy_of_the_points(make, form, kernel):
    points, rows = form(POINTS), form(X)
    model = clone(make(kernel=kernel, landmarks=points, n_components=9))
    expected = outputs(model.set_params(landmarks=points).fit(rows, LABELS), rows)
    assert "landmarks=" in repr(model)
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), rows), expected)
    assert_array_equal(sp.csr_array(points).toarray(), POINTS)
    (points.data if sp.issparse(points) else points[0])[0] = 7
    assert_array_equal(outputs(model, rows), expected)


def test_a_warm_start_carries_over_and_survives_other_points():
    model = KernelLogisticRegression(C=100, landmarks=POINTS, warm_start=True)
    assert model.fit(X, LABELS).n_iter_ > 2 >= model.fit(X, LABELS).n_iter_
    for landmarks in (-POINTS, POINTS[:4], "uniform", POINTS):
        expected = outputs(clone(model.set_params(landmarks=landmarks)).fit(X, LABELS), QUERIES)
        assert_allclose(outputs(model.fit(X, LABELS), QUERIES), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "penalty", "kernel"),
    [(KernelRidge, "alpha", rbf), (KernelLogisticRegression, "C", "rbf")],
)
def test_a_search_tries_points_beside_the_exact_model(make, penalty, kernel):
    rows, points = FORMS["pandas"](X), FORMS["pandas"](POINTS)[list("dcba")]
    grid = {penalty: [0.1, 10], "landmarks": ["uniform", points, POINTS[:3], -POINTS[:3]]}
    found, expected = (
        search(make(kernel=kernel), grid, cv=2).fit(rows, LABELS).cv_results_
        for search in (KernelSearchCV, GridSearchCV)
    )
    assert_allclose(found["mean_test_score"], expected["mean_test_score"], atol=1e-5)
    assert found["param_landmarks"][-1] is grid["landmarks"][-1]


def test_a_search_without_a_grid_keeps_the_points():
    model = KernelRidge(kernel="rbf", landmarks=POINTS)
    search = KernelSearchCV(model, cv=2).fit(X, Y[:, 0])
    grid = {name: [value] for name, value in search.best_params_.items()}
    expected = GridSearchCV(model, grid, cv=2).fit(X, Y[:, 0])
    assert search.best_score_ == pytest.approx(expected.best_score_)
    assert_array_equal(search.best_estimator_.X_fit_, POINTS)
