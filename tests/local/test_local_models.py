"""Local models against plain ones, on tidy and awkward data."""

import pickle
import signal
import threading
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gramian import (
    SVC,
    SVR,
    KernelLogisticRegression,
    KernelRidge,
    KernelRidgeCV,
    KernelSearchCV,
    LocalClassifier,
    LocalRegressor,
    NuSVC,
    NuSVR,
)
from gramian.kernels import RBF, Columns


def waves(count, seed=0):
    X = np.random.default_rng(seed).uniform(0, 6, (count, 2))
    return X, np.sin(X[:, 0]) + np.cos(1.5 * X[:, 1])


def bands(values):
    return np.array(["low", "middle", "top"])[np.digitize(values, [-0.5, 0.8])]


def swapping(*models):
    return KernelSearchCV(Pipeline([("model", models[0])]), {"model": list(models)}, cv=2)


X, y = waves(2000)
X_test, y_test = waves(500, seed=1)
labels, labels_test = bands(y), bands(y_test)


@parametrize_with_checks(
    [
        LocalClassifier(),
        LocalRegressor(),
        LocalClassifier(KernelLogisticRegression(tol=1e-8)),
        LocalRegressor(KernelRidge(kernel="rbf")),
    ]
)
def test_estimator_checks(estimator, check, quick_tuning):
    check(estimator)


@parametrize_with_checks(
    [
        LocalClassifier(KernelLogisticRegression(), cell_size=40),
        LocalClassifier(SVC(), cell_size=40),
        LocalRegressor(KernelRidge(0.1), cell_size=40),
    ]
)
def test_estimator_checks_with_many_cells(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        pytest.skip("Cells are sized by rows, so copies of rows are cut into other cells.")
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(probability=True, random_state=0, class_weight="balanced"),
        make_pipeline(StandardScaler(), KernelLogisticRegression()),
        KernelSearchCV(SVC(), {"C": [1, 10]}),
    ],
)
def test_one_cell_is_the_plain_classifier(estimator):
    local = LocalClassifier(estimator, cell_size=300).fit(X[:300], labels[:300])
    plain = clone(estimator).fit(X[:300], labels[:300])
    for method in ("predict", "decision_function", "predict_proba"):
        assert hasattr(local, method) == hasattr(plain, method)
        if hasattr(plain, method):
            assert_array_equal(getattr(local, method)(X_test), getattr(plain, method)(X_test))


def test_one_cell_is_the_plain_regressor():
    weights = np.arange(len(y)) % 3
    local, plain = (model.fit(X, y, weights) for model in (LocalRegressor(SVR()), SVR()))
    assert_array_equal(local.predict(X_test), plain.predict(X_test))


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(C=10),
        NuSVC(nu=0.1),
        KernelLogisticRegression(C=100),
        make_pipeline(StandardScaler(), SVC(C=10)),
        KernelSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 30]}, cv=3),
        make_pipeline(StandardScaler(), KernelSearchCV(SVC(), cv=2)),
    ],
)
def test_classifiers_in_cells(estimator):
    weights = 1 + np.arange(len(y)) % 2
    model = LocalClassifier(estimator, cell_size=400).fit(X, labels, weights)
    assert len(model.estimators_) > 4
    assert model.score(X_test, labels_test) > 0.95
    scores = model.decision_function(X_test)
    assert_array_equal(model.classes_[scores.argmax(axis=1)], model.predict(X_test))


@pytest.mark.parametrize(
    "estimator",
    [
        SVR(epsilon=0.01, C=10),
        NuSVR(C=10),
        KernelRidge(1e-3, kernel="rbf"),
        KernelRidge(1e-3, kernel="rbf", n_components=60),
        KernelRidgeCV(kernel="rbf"),
        KernelSearchCV(SVR(epsilon=0.01), {"C": [1, 10]}, cv=2),
    ],
)
def test_regressors_in_cells(estimator):
    assert LocalRegressor(estimator, cell_size=400).fit(X, y).score(X_test, y_test) > 0.995


def test_several_targets():
    model = LocalRegressor(KernelRidge(1e-3, kernel="rbf"), cell_size=200)
    both = model.fit(X, np.column_stack([y, 2 * y])).predict(X_test)
    assert_allclose(both, model.fit(X, y).predict(X_test)[:, None] * [1, 2], atol=1e-5)


def test_a_regression_has_no_seams():
    noisy = y + np.random.default_rng(0).normal(size=len(y))
    model = LocalRegressor(SVR(), cell_size=100).fit(X, noisy)
    # A jump would not shrink with the step.
    steps = [np.abs(np.diff(model.predict(np.linspace([0, 0], [6, 5], n)))) for n in (5000, 50_000)]
    assert steps[1].max() < 0.11 * steps[0].max() < 0.01


def test_a_row_alone_gets_the_values_that_it_gets_in_a_batch():
    model = LocalClassifier(SVC(), cell_size=100).fit(X, labels)
    alone = [model.decision_function(row[None])[0] for row in X_test[:100]]
    assert_array_equal(alone, model.decision_function(X_test[:100]))


@pytest.mark.parametrize("estimator", [SVC(C=10, probability=True), KernelLogisticRegression(C=50)])
def test_cells_with_one_class_and_a_class_that_few_cells_have(estimator):
    def label(rows):
        return np.where(np.hypot(*(rows - 1).T) < 0.7, "a", np.where(rows[:, 0] < 4, "b", "c"))

    model = LocalClassifier(estimator, cell_size=150).fit(X, label(X))
    assert None in model.estimators_
    truth, probabilities = label(X_test), model.predict_proba(X_test)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.min() > 0
    assert log_loss(truth, probabilities) < 0.06
    assert model.score(X_test, truth) > 0.98
    for name, scores in zip(model.classes_, model.decision_function(X_test).T, strict=True):
        assert roc_auc_score(truth == name, scores) > 0.99


def test_a_search_copes_with_a_single_row_of_a_class():
    stray = X[:, 0] > 3
    stray[::400] ^= True
    search = KernelSearchCV(SVC(), {"C": [1, 10]}, error_score="raise")
    model = LocalClassifier(search, cell_size=150).fit(X, stray)
    assert model.score(X_test, X_test[:, 0] > 3) > 0.98


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss"])
@pytest.mark.parametrize("step", [400, 50])
def test_scores_that_need_every_class_in_every_fold(scoring, step):
    stray = X[:600, 0] > 3
    stray[::step] ^= True
    search = KernelSearchCV(SVC(probability=True), {"C": [1, 10]}, scoring=scoring, cv=4)
    model = LocalClassifier(search, cell_size=150).fit(X[:600], stray)
    assert all(np.isfinite(getattr(cell, "best_score_", 0)) for cell in model.estimators_)
    assert model.score(X_test, X_test[:, 0] > 3) > 0.95


def test_a_stray_class_does_not_collapse_the_margin_of_a_nu_svm():
    noisy = (X[:, 0] > 3) ^ (np.arange(len(X)) % 50 == 0)
    noisy = np.where(np.arange(len(X)) % 199 == 1, 2, noisy)
    model = LocalClassifier(NuSVC(gamma=1), cell_size=400).fit(X, noisy)  # which would warn
    assert model.score(X_test, X_test[:, 0] > 3) > 0.96


def test_a_grid_that_swaps_the_model():
    search = swapping(SVC(probability=True), KernelLogisticRegression(C=10))
    model = LocalClassifier(search, cell_size=150).fit(X[:800], labels[:800])
    assert len({type(cell.best_estimator_[-1]) for cell in model.estimators_ if cell}) == 2
    assert model.score(X_test, labels_test) > 0.9
    assert_allclose(model.decision_function(X_test), model.predict_log_proba(X_test))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [(NuSVC, "nu", 0.4), (SVC, "class_weight", "balanced"), (SVC, "class_weight", {"top": 3})],
)
def test_a_value_in_a_grid_means_what_it_does_in_the_model(kind, name, value):
    estimators = (
        kind(**{name: value}),
        KernelSearchCV(kind(), {name: [value]}, cv=2),
        swapping(kind(**{name: value})),
    )
    plain, *searched = (
        LocalClassifier(estimator, cell_size=300).fit(X[:900], labels[:900])
        for estimator in estimators
    )
    for model in searched:
        assert_allclose(model.decision_function(X_test), plain.decision_function(X_test), atol=0.01)
    assert estimators[1].param_grid == {name: [value]}


def test_copies_of_a_row_become_weights():
    rows = np.vstack([X, np.full((20_000, 2), 3.0)])
    noise = np.random.default_rng(0).normal(size=20_000)
    regressor = LocalRegressor(KernelRidge(0.01, kernel="rbf"), cell_size=200)
    regressor.fit(rows, np.concatenate([y, np.sin(3) + np.cos(4.5) + noise - noise.mean()]))
    assert max(len(cell.X_fit_) for cell in regressor.estimators_) < 1000
    assert regressor.score(X_test, y_test) > 0.99

    classifier = LocalClassifier(SVC(C=10), cell_size=200)
    classifier.fit(rows, np.concatenate([labels, np.where(noise > 0.5, "low", "middle")]))
    assert classifier.predict([[3, 3]]) == "middle"
    assert classifier.score(X_test, labels_test) > 0.94


def test_rows_that_are_all_equal():
    model = LocalRegressor(KernelRidge(kernel="rbf", fit_intercept=True), cell_size=50)
    assert_allclose(model.fit(np.ones((2000, 3)), y).predict(np.ones((2, 3))), y.mean())


def test_rows_without_weight_are_ignored():
    spoilt = np.arange(len(y)) % 3 == 0
    model = LocalRegressor(SVR(), cell_size=200)
    first = model.fit(X, y, ~spoilt).predict(X_test)
    assert_array_equal(model.fit(X, np.where(spoilt, 99, y), ~spoilt).predict(X_test), first)


def test_balanced_class_weights_refer_to_all_the_data():
    counts = dict(zip(*np.unique(labels, return_counts=True), strict=True))
    weights = np.array([len(labels) / 3 / counts[label] for label in labels])
    balanced = LocalClassifier(SVC(gamma=1, class_weight="balanced"), cell_size=200).fit(X, labels)
    weighted = LocalClassifier(SVC(gamma=1), cell_size=200).fit(X, labels, weights)
    assert_allclose(
        balanced.decision_function(X_test), weighted.decision_function(X_test), atol=0.01
    )


def test_a_class_without_weight_is_never_predicted():
    model = LocalClassifier(KernelLogisticRegression(class_weight={"low": 0}), cell_size=200)
    assert not model.fit(X, labels).predict_proba(X_test)[:, 0].any()


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "integers": lambda rows: rows.astype(np.int16),
    "objects": lambda rows: rows.astype(object),
    "pandas": lambda rows: pd.DataFrame(rows, np.arange(len(rows))[::-1], ["a", "b"]),
    "polars": lambda rows: pl.DataFrame(rows, ["a", "b"], orient="row"),
    "csr": sp.csr_array,
    "coo": sp.coo_matrix,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_rows_gives_the_same_model(form):
    rows, queries = np.floor(10 * X), np.floor(10 * X_test)
    model = LocalRegressor(KernelRidge(kernel="rbf", gamma=0.01), cell_size=200)
    expected = model.fit(rows, y).predict(queries)
    assert_allclose(model.fit(form(rows), y).predict(form(queries)), expected, atol=1e-5)
    assert_allclose(model.predict(form(queries[:1])), expected[:1], atol=1e-5)


def test_frames_reach_pipelines_and_kernels_with_their_names():
    frame = pd.DataFrame({"a": 1000 * X[:, 0], "b": X[:, 1], "kind": np.where(y > 0, "up", "down")})
    encoder = OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer((encoder, ["kind"]), remainder=StandardScaler())
    model = LocalRegressor(make_pipeline(steps, SVR()), cell_size=400).fit(frame, y)
    assert model.score(frame, y) > 0.98
    model = LocalRegressor(SVR(kernel=Columns(RBF(1), ["b"])), cell_size=400)
    assert (
        model.fit(frame[["a", "b"]], np.cos(X[:, 1])).score(frame[["a", "b"]], np.cos(X[:, 1]))
        > 0.9
    )


def test_the_default_needs_no_scaling():
    wine = load_wine(return_X_y=True)
    assert (
        LocalClassifier().fit(*(part[::2] for part in wine)).score(*(part[1::2] for part in wine))
        > 0.94
    )
    noisy = y[:600] + 0.1 * np.random.default_rng(0).normal(size=600)
    model = LocalRegressor(cell_size=150).fit(X[:600] * [1e6, 1] + [1e9, 0], 1e5 * noisy)
    assert model.score(X_test * [1e6, 1] + [1e9, 0], 1e5 * y_test) > 0.99
    model = LocalClassifier(cell_size=150).fit(X[:600] * [1e-150, 1e-140], labels[:600])
    assert model.score(X_test * [1e-150, 1e-140], labels_test) > 0.94


def test_a_memory_map_is_not_copied(tmp_path, monkeypatch):
    monkeypatch.setattr("gramian._runtime.tuning.BLOCK_VALUES", 2**15)
    rows = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.int32, (100_000, 64))
    rows[:, 0] = np.arange(len(rows))
    is_late = rows[:, 0] > 50_000
    tracemalloc.start()
    try:
        model = LocalClassifier(SVC(), cell_size=2000).fit(rows, is_late)
        score = model.score(rows, is_late)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert score > 0.999
    assert peak < rows.nbytes / 2


def test_it_is_repeatable_on_any_threads_and_reloads():
    model = LocalClassifier(SVC(probability=True), cell_size=300)
    expected = model.fit(X, labels).predict_proba(X_test)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X_test), expected)
    assert_array_equal(model.set_params(n_jobs=1).fit(X, labels).predict_proba(X_test), expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["_cuts"][2].fill(0),
        lambda state: state["_cuts"][2].fill(-1),
        lambda state: state["_cuts"][3].fill(np.nan),
        lambda state: state["_cuts"][0][1].fill(9),
        lambda state: state["estimators_"].pop(),
        lambda state: state["_class_counts"].fill(0),
        lambda state: state.pop("_geometry"),
        lambda state: state.pop("_target_shape"),
    ],
)
def test_a_damaged_model_is_refused(damage):
    state = LocalClassifier(SVC(), cell_size=300).fit(X, labels).__getstate__()
    damage(state)
    with pytest.raises(ValueError, match="damaged"):
        LocalClassifier().__setstate__(state)


def test_the_threads_of_a_search_in_a_cell_warn_once_too():
    search = KernelSearchCV(SVR(max_iter=2), {"gamma": [1, 2]}, cv=2, n_jobs=2)
    with warnings.catch_warnings(record=True, action="always") as caught:
        LocalRegressor(search, cell_size=500, n_jobs=1).fit(X, y)
    assert [warning.category for warning in caught].count(ConvergenceWarning) == 1


def test_the_cells_warn_once_and_show_progress(capsys):
    with warnings.catch_warnings(record=True, action="always") as caught:
        LocalRegressor(SVR(max_iter=2), cell_size=200, verbose=1).fit(X, y)
    assert [warning.category for warning in caught] == [ConvergenceWarning]
    assert caught[0].filename == __file__
    assert "more such warnings" in str(caught[0].message)
    assert "100%" in capsys.readouterr().err
    with warnings.catch_warnings(action="error"):  # a filter for the plain warning still applies
        warnings.filterwarnings("ignore", str(caught[0].message)[:12])
        LocalRegressor(SVR(max_iter=2), cell_size=200).fit(X, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LocalClassifier(SVR()), "must be a classifier"),
        (LocalRegressor(SVR), "must be a regressor"),
        (LocalRegressor(SVR(kernel="precomputed")), "precomputed"),
        (LocalRegressor(cell_size=1), "cell_size"),
        (LocalRegressor(KernelSearchCV(SVR(), refit=False)), "refit"),
        (LocalClassifier(swapping(SVC(), KernelLogisticRegression())), "probability=True"),
        (LocalClassifier(SVC(decision_function_shape="ovo")), "ovr"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y > 0)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_cells(n_jobs):
    started = []

    class Interrupting(SVR):
        def fit(self, X, y):
            started.append(self)
            if started[0] is self:
                signal.raise_signal(signal.SIGINT)
            threading.Event().wait(0.02)
            return super().fit(X, y)

    model, threads = (
        LocalRegressor(Interrupting(), cell_size=10, n_jobs=n_jobs),
        threading.enumerate(),
    )
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert len(started) < 100
    assert set(threading.enumerate()) <= set(threads)
    assert not hasattr(model, "estimators_")


def test_a_late_nan_is_found_and_the_last_model_stays():
    model = LocalRegressor(SVR(), cell_size=200).fit(X, y)
    expected, spoilt = model.predict(X_test), np.vstack([X, X, [[0, np.nan]]])
    with pytest.raises(ValueError, match="X contains NaN"):
        model.fit(spoilt, np.zeros(len(spoilt)))
    with pytest.raises(ValueError, match="X contains NaN"):
        model.predict(spoilt)
    assert_array_equal(model.predict(X_test), expected)
