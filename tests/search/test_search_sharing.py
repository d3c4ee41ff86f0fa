"""KernelSearchCV does shared work once, and shares nothing that would change a result."""

import weakref

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from gramian import SVC, SVR, KernelLogisticRegression, KernelRidge, KernelSearchCV, NuSVC, _core
from gramian.kernels import RBF, Linear, Sigmoid

WIDE, y = make_classification(120, 200, n_informative=6, flip_y=0.1, random_state=0)
MIDDLING, NARROW = WIDE[:, :60].copy(), WIDE[:, :8].copy()
GRID = {"C": [10, 0.1, 1], "gamma": [0.01, 0.1]}


def search(estimator, grid, X, y=y, **options):
    options = {"cv": 3, "refit": False, "n_jobs": 2} | options
    return KernelSearchCV(estimator, grid, **options).fit(X, y)


def spy(monkeypatch, name, describe):
    """Return a list that gains a description of each call of one of the core's functions."""
    calls, function = [], getattr(_core, name)

    def watched(*args, **kwargs):
        calls.append(describe(*args, **kwargs))
        return function(*args, **kwargs)

    monkeypatch.setattr(_core, name, watched)
    return calls


@pytest.fixture
def starts(monkeypatch):
    """For each call of the SVM solver, its values of C, its nu and whether it starts warm."""

    def describe(penalties, nu, coefficients, **_):
        return penalties, nu, coefficients.any()

    return spy(monkeypatch, "train_svm", describe)


@pytest.fixture
def grams(monkeypatch):
    """The number of rows of each square Gram matrix."""
    return spy(monkeypatch, "gram", lambda kernel, X, Y, float32: X.shape[0] * (Y is None))


def test_a_path_rises_and_starts_warm(starts):
    search(SVC(), GRID, NARROW, n_jobs=1)
    assert starts == [([0.1, 1, 10], 0, False)] * 6
    starts.clear()
    search(NuSVC(), {"nu": [0.6, 0.4]}, NARROW, n_jobs=1)
    assert starts == [([1], 0.4, False), ([1], 0.6, True)] * 3


@pytest.mark.parametrize(
    ("model", "name"),
    [(KernelRidge(kernel="rbf", solver="cg"), "alpha"), (KernelLogisticRegression(), "C")],
)
def test_the_smooth_models_start_warm_from_the_strongest_penalty(monkeypatch, model, name):
    fits, fit = [], type(model).fit

    def watched(self, X, y):
        fits.append((getattr(self, name), self.warm_start and hasattr(self, "dual_coef_")))
        return fit(self, X, y)

    monkeypatch.setattr(type(model), "fit", watched)
    search(model, {name: [1, 10, 0.1]}, NARROW, n_jobs=1)
    order = sorted([0.1, 1, 10], reverse=name == "alpha")
    assert fits == list(zip(order, [False, True, True], strict=True)) * 3


@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "sigmoid"},
        {"kernel": RBF() + Sigmoid()},
        {"kernel": "poly", "coef0": -1},
        {"max_iter": 10**6},
    ],
)
def test_no_warm_start_where_the_start_could_show(starts, params):
    search(SVC(**params), {"C": [0.1, 1]}, NARROW)
    assert [warm for *_, warm in starts] == [False] * 6


def test_a_solver_that_is_cut_short_warns_from_any_thread():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        ours = search(SVR(max_iter=3), GRID, NARROW)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        theirs = GridSearchCV(SVR(max_iter=3), GRID, cv=3, refit=False).fit(NARROW, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_every_model_meets_tol():
    def gap(model, X, y):
        return np.max(model.kkt_gap_)

    results = search(SVC(tol=1e-4), GRID, NARROW, scoring=gap).cv_results_
    assert max(results[f"split{i}_test_score"].max() for i in range(3)) <= 1e-4


def test_earlier_steps_see_each_fold_once_and_no_test_rows():
    fitted, transformed = [], []

    class Scaler(StandardScaler):
        def fit(self, X, y=None):
            fitted.append(len(X))
            return super().fit(X, y)

        def transform(self, X):
            transformed.append(len(X))
            return super().transform(X)

    grid = {"scale__with_std": [True, False], "model__C": [1, 2], "model__gamma": [0.1, 1]}
    search(Pipeline([("scale", Scaler()), ("model", SVC())]), grid, NARROW)
    assert fitted == [80] * 6
    assert sorted(transformed) == [40] * 6 + [80] * 6


def test_a_fold_is_freed_with_its_last_path():
    arrays, alive = [], []

    def track(X):
        alive.append(sum(array() is not None for array in arrays))
        arrays.append(weakref.ref(result := X + 1))
        return result

    pipeline = Pipeline([("track", FunctionTransformer(track)), ("model", SVC())])
    search(pipeline, {"model__gamma": [0.1, 1]}, NARROW, cv=20, n_jobs=1)
    assert len(alive) == 40
    assert max(alive) <= 3


@pytest.mark.parametrize(
    ("model", "grid", "X", "expected"),
    [
        (SVC(), GRID, NARROW, []),
        (SVC(kernel="linear"), {"C": [0.01, 0.1]}, WIDE, []),
        (SVC(), {"C": [1]}, WIDE, []),
        (SVC(), GRID, WIDE, [120] * 2),
        (SVC(), GRID, MIDDLING, []),
        (KernelRidge(kernel="rbf"), {"alpha": [0.1, 1]}, MIDDLING, [120]),
        (SVC(), GRID, sp.csr_array(WIDE), [120] * 2),
        (SVC(kernel="laplacian"), GRID, WIDE[:, :70], [120] * 2),
        (SVR(), GRID | {"epsilon": [0.1, 0.2]}, WIDE, [120] * 2),
        (SVC(kernel=RBF() + Linear()), {"C": [0.1, 1]}, NARROW, []),
        (SVC(kernel=RBF() + Linear()), {"C": [0.1, 1]}, WIDE, []),
        (SVC(kernel=RBF() + Linear(), gamma=0.1), {"C": [0.1, 1]}, WIDE, [120]),
        (SVC(kernel=RBF(sigma=2) + Linear()), {"C": [0.1, 1]}, WIDE, [120]),
        (KernelLogisticRegression(kernel_params={"gamma": 0.1}), {"C": [0.1, 1]}, WIDE, [120]),
        (KernelRidge(kernel="rbf"), {"alpha": [0.1, 1]}, WIDE, [120]),
        (KernelLogisticRegression(gamma=0.1), {"C": [0.1, 1]}, WIDE, [120]),
        (SVC(kernel=lambda A, B: RBF(0.1)(A, B)), {"C": [0.1, 1]}, NARROW, [80] * 3),
        (SVR(gamma="scale"), {"C": [0.1, 1], "epsilon": [0.1, 0.2]}, WIDE, [80] * 3),
        (NuSVC(kernel=2 * RBF("scale")), {"nu": [0.3, 0.5]}, WIDE, [80] * 3),
        (
            Pipeline([("a", StandardScaler()), ("b", NuSVC())]),
            {"b__nu": [0.3, 0.5]},
            WIDE,
            [80] * 3,
        ),
    ],
)
def test_gram_matrices_are_computed_once_where_they_pay(grams, model, grid, X, expected):
    search(model, grid, X)
    assert [rows for rows in grams if rows] == expected


def test_gram_matrices_stay_within_working_memory(grams):
    scores, grid = [], GRID | {"epsilon": [0.1, 0.2]}
    for kibibytes, expected in [(120, [120] * 2), (80, [80] * 6), (40, [])]:
        grams.clear()
        with sklearn.config_context(working_memory=kibibytes / 1024):
            scores.append(search(SVR(tol=1e-8), grid, WIDE).cv_results_["mean_test_score"])
        assert [rows for rows in grams if rows] == expected
    assert_allclose(scores[1:], [scores[0]] * 2, atol=1e-6)


def test_rounds_without_a_grid_reuse_gram_matrices_and_folds(grams):
    gammas = set(search(SVC(), None, WIDE).cv_results_["param_gamma"])
    assert grams.count(120) == len(gammas)
    calls = []
    step = FunctionTransformer(lambda X: calls.append(len(X)) or X)
    search(Pipeline([("step", step), ("model", SVC())]), None, NARROW)
    assert calls.count(40) == 3


@pytest.mark.parametrize(("shift", "stored"), [(0, 1), (3, 0)])
def test_an_svm_with_few_support_vectors_stores_no_gram_matrix(grams, shift, stored):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1500)
    X = (rng.normal(size=(1500, 3)) + shift * labels[:, None]) @ rng.normal(size=(3, 250))
    search(SVC(gamma=1e-4), {"C": [10, 100]}, X, labels)
    assert grams.count(1500) == stored
