"""KernelSearchCV has the interface and the results of GridSearchCV."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, make_scorer, mean_squared_error, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gramian import (
    SVC,
    SVR,
    KernelLogisticRegression,
    KernelRidge,
    KernelSearchCV,
    NuSVC,
    NuSVR,
    OneClassSVM,
)
from gramian.kernels import RBF, Laplacian, Linear

TOL = 1e-8
X, y = make_classification(90, 6, n_informative=4, n_classes=3, random_state=0)
BINARY = y % 2
X_REG, Y_REG = make_friedman1(80, 5, noise=0.5, random_state=0)
WIDE = np.hstack([X, np.random.default_rng(0).normal(scale=0.2, size=(90, 54))])
WEIGHTS = np.random.default_rng(1).integers(0, 4, 90).astype(float)
GRID = {"C": [10, 0.5, 2], "gamma": [0.05, 0.3]}
PIPELINE = Pipeline([("scale", StandardScaler()), ("model", SVC(tol=TOL))])
PIPELINE_GRID = {"model__C": [10, 0.5, 2], "model__gamma": [0.05, 0.3]}


def compare(estimator, grid, X, y, fit=None, atol=1e-5, **options):
    """Run both searches, require the same results, and return ours."""
    options = {"cv": 3, "return_train_score": True} | options
    ours = KernelSearchCV(estimator, grid, **options).fit(X, y, **(fit or {}))
    theirs = GridSearchCV(estimator, grid, **options).fit(X, y, **(fit or {}))
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        found = ours.cv_results_[key]
        assert type(found) is type(expected)
        if key == "params":
            assert repr(found) == repr(expected)
            continue
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), key
        if key.startswith("param_"):
            assert repr(found.tolist()) == repr(expected.tolist())
        elif key.endswith("_time"):
            assert (found >= 0).all()
        else:
            assert_allclose(found, expected, atol=atol, err_msg=key)

    def public(search):
        return {name for name in vars(search) if not name.startswith("_")}

    assert public(ours) == public(theirs)
    for name in ("best_index_", "best_params_", "multimetric_", "n_splits_", "scorer_"):
        assert repr(getattr(ours, name, None)) == repr(getattr(theirs, name, None))
    return ours


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVC(tol=TOL), GRID),
        (SVC(tol=TOL), {}),
        (SVC(tol=TOL), {"gamma": ["scale", "auto", 0.1]}),
        (SVC(tol=TOL), {"C": np.logspace(-1, 2, 4), "class_weight": [None, "balanced", {2: 5}]}),
        (SVC(tol=TOL), {"C": [1, 1, 1.0, 3]}),
        (SVC(tol=TOL, warm_start=True), GRID),
        (SVC(tol=TOL), [{"kernel": ["linear"], "C": [1, 0.1]}, GRID, {"kernel": ["poly"]}]),
        (SVC(tol=TOL, kernel="sigmoid", coef0=-1), {"C": [1, 10, 100], "gamma": [0.5]}),
        (SVC(tol=TOL, kernel=RBF()), {"C": [1, 10], "kernel__gamma": [0.1, 1]}),
        (SVC(tol=TOL), {"C": [1, 10], "kernel": [RBF(0.2), Laplacian(0.1) + 0.1 * Linear()]}),
        (SVC(tol=TOL, kernel=RBF() + Linear()), {"C": [1, 3], "kernel__k1__gamma": [1, "scale"]}),
        (SVC(tol=TOL, kernel=lambda A, B: (A @ B.T + 1) ** 2), {"C": [0.01, 1]}),
        (NuSVC(tol=TOL), {"nu": [0.6, 0.2, 0.4], "gamma": [0.1, 0.3]}),
        (LogisticRegression(), {"C": [0.1, 1]}),
        (PIPELINE, PIPELINE_GRID),
        (PIPELINE, {"scale": [MinMaxScaler(), "passthrough", PCA(3)], "model__C": [1, 10]}),
        (PIPELINE, {"scale__with_std": [False, True], "model__C": [1, 10]}),
        (PIPELINE, {"model": [SVC(tol=TOL), LogisticRegression()], "model__C": [0.3, 10]}),
        (PIPELINE, {"steps": [[("model", SVC(tol=TOL))]], "model__C": [1, 10]}),
        (make_pipeline(SVC(tol=TOL)), {"svc__C": [1, 10]}),
        (make_pipeline(PCA(4), PIPELINE), {"pipeline__model__C": [1, 10]}),
    ],
)
@pytest.mark.parametrize("features", [X, WIDE], ids=["narrow", "wide"])
def test_classifiers(estimator, grid, features):
    compare(estimator, grid, features, y)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVR(tol=TOL), {"C": [10, 1, 30], "epsilon": [0.1, 1]}),
        (SVR(tol=TOL, kernel="linear"), {"C": [10, 1]}),
        (SVR(tol=TOL, epsilon=100), {"C": [1]}),
        (NuSVR(tol=TOL), {"C": [10, 1], "nu": [0.3, 0.6]}),
        (NuSVR(tol=TOL), {"nu": [0.6, 0.3]}),
        (make_pipeline(StandardScaler(), SVR(tol=TOL)), {"svr__C": [10, 1]}),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
def test_regressors(estimator, grid, form):
    if form is not np.asarray and isinstance(estimator, Pipeline):
        estimator = clone(estimator).set_params(standardscaler__with_mean=False)
    compare(estimator, grid, form(X_REG), Y_REG)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"kernel": "rbf"},
        {"kernel": "rbf", "gamma": "scale", "fit_intercept": True},
        {"kernel": "rbf", "solver": "cg", "tol": 1e-10},
        {"kernel": "poly", "degree": 2},
        {"kernel": "matern", "kernel_params": {"nu": 0.5}},
        {"kernel": "rbf", "n_components": 20, "random_state": 0},
        {"kernel": lambda a, b, scale: scale * np.dot(a, b), "kernel_params": {"scale": 2}},
    ],
)
@pytest.mark.parametrize("features", [X, WIDE], ids=["narrow", "wide"])
def test_ridge(params, features):
    model, targets = KernelRidge(**params), np.sin(X[:45, :2])
    compare(model, {"alpha": [0.1, 3, 1]}, features[:45], targets[:, 0], cv=2)
    compare(model, {"alpha": [0.1, 3, [1, 2]]}, features[:45], targets, cv=2)


@pytest.mark.parametrize(
    "params",
    [{}, {"gamma": 0.1, "class_weight": {"a": 3}}, {"n_components": 20, "random_state": 0}],
)
@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
@pytest.mark.parametrize("features", [X, WIDE], ids=["narrow", "wide"])
def test_logistic_regression(params, scoring, features):
    model, labels = KernelLogisticRegression(tol=TOL, **params), np.array(["x", "b", "a"])[y]
    compare(model, {"C": [10, 1, 100]}, features, labels, scoring=scoring)


def test_agrees_with_a_search_over_libsvm():
    ours = KernelSearchCV(SVR(tol=1e-6), GRID).fit(X_REG, Y_REG)
    theirs = GridSearchCV(svm.SVR(tol=1e-6), GRID).fit(X_REG, Y_REG)
    assert ours.best_params_ == theirs.best_params_
    scores = [search.cv_results_["mean_test_score"] for search in (ours, theirs)]
    assert_allclose(*scores, atol=1e-4)


def test_one_class_without_y():
    def mean_margin(model, X):
        return model.decision_function(X).mean()

    compare(OneClassSVM(tol=TOL), {"nu": [0.5, 0.1, 0.3]}, X, None, scoring=mean_margin)


@pytest.mark.parametrize("scoring", ["accuracy", "f1", "roc_auc", make_scorer(f1_score)])
@pytest.mark.parametrize("fit", [{}, {"sample_weight": WEIGHTS}], ids=["plain", "weighted"])
def test_classification_scorers(scoring, fit):
    compare(SVC(tol=TOL), {"C": [3, 1]}, WIDE, BINARY, fit, scoring=scoring)


@pytest.mark.parametrize("fit", [{}, {"sample_weight": list(WEIGHTS[:80])}])
@pytest.mark.parametrize("other", [[], ["explained_variance"]])
def test_regression_scorers(fit, other):
    errors = ["mean_absolute_error", "mean_squared_error", "root_mean_squared_error"]
    scoring = ["r2", *(f"neg_{error}" for error in errors), *other]
    compare(SVR(tol=TOL), GRID, X_REG, Y_REG, fit, scoring=scoring, refit="r2")


def test_r2_of_a_constant_fold():
    targets = np.where(np.arange(80) < 40, 1.0, Y_REG)
    compare(SVR(tol=TOL), {"C": [1]}, X_REG, targets, cv=KFold(2))


@pytest.mark.parametrize("state", [0, np.random.RandomState(0)])
def test_probabilities(state):
    model = SVC(tol=TOL, probability=True, random_state=state)
    search = compare(model, {"C": [1, 10]}, X, y, scoring="neg_log_loss", atol=1e-4)
    assert_array_equal(search.predict_proba(X), search.best_estimator_.predict_proba(X))


@pytest.mark.parametrize("refit", ["f1", False, lambda results: 1])
def test_several_metrics(refit):
    def both(model, X, y):
        return {"hits": model.score(X, y), "f1": f1_score(y, model.predict(X))}

    def support(model, X, y):
        return np.array([len(model.support_) > 0], float)

    for scoring in (["accuracy", "f1"], {"f1": "f1", "support": support}, both):
        compare(SVC(tol=TOL), GRID, X, BINARY, scoring=scoring, refit=refit)


def test_a_scorer_gets_the_fitted_estimator_and_the_rows_as_given():
    frame, labels = pd.DataFrame(WIDE).add_prefix("x"), pd.Series(np.array(list("abc"))[y])
    seen = []

    def keep(estimator, X, y):
        seen.append((estimator, X, estimator.predict(X)))
        return accuracy_score(y, seen[-1][2])

    KernelSearchCV(PIPELINE, PIPELINE_GRID, scoring=keep, cv=2).fit(frame, labels)
    assert len(seen) == 12
    for estimator, rows, predicted in seen:
        model, train = estimator[-1], ~frame.index.isin(rows.index)
        assert (model.kernel, model.warm_start) == ("rbf", False)
        assert_array_equal(estimator.feature_names_in_, frame.columns)
        fresh = clone(estimator).fit(frame[train], labels[train])
        assert_allclose(estimator.decision_function(rows), fresh.decision_function(rows), atol=1e-5)
        assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict(rows), predicted)


def test_steps_that_work_in_place_change_nothing_shared():
    features = X + 5
    pipeline = clone(PIPELINE).set_params(scale__copy=False)
    for scoring in (None, lambda model, X, y: model.score(X, y)):
        options = {"scoring": scoring, "refit": False, "return_train_score": False}
        compare(pipeline, PIPELINE_GRID, features, y, **options)
    assert_array_equal(features, X + 5)


def test_a_subclass_keeps_its_own_methods():
    class Contrary(SVC):
        def predict(self, X):
            return 1 - super().predict(X)

    assert compare(Contrary(tol=TOL), GRID, X, BINARY).best_score_ < 0.5


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.float32,
        sp.coo_matrix,
        sp.csc_array,
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("x"),
        pl.DataFrame,
    ],
)
@pytest.mark.parametrize("features", [X, WIDE], ids=["narrow", "wide"])
def test_forms_of_x(form, features):
    compare(SVC(tol=TOL), GRID, form(features), y)


@pytest.mark.parametrize(
    "labels",
    [
        y.tolist(),
        y - 1.0,
        y > 0,
        np.array(["x", "b", "a"])[y],
        np.array(["x", "b", "a"], object)[y],
        pd.Series(np.array(["x", "b", "a"])[y], index=np.arange(90)[::-1], dtype="category"),
    ],
)
def test_forms_of_y(labels):
    compare(
        SVC(tol=TOL), {"C": [1, 10], "class_weight": [None, {next(iter(labels)): 4}]}, X, labels
    )


def test_texts_and_mixed_columns():
    words = np.array(["red", "green", "blue", "cyan", "pink"])
    texts = [" ".join(words[[label, i % 5, i * i % 5]]) for i, label in enumerate(y)]
    compare(make_pipeline(TfidfVectorizer(), SVC(tol=TOL)), {"svc__C": [1, 10]}, texts, y)

    def common_words(A, B):
        return [[len(set(a.split()) & set(b.split())) for b in B] for a in A]

    compare(SVR(tol=TOL, kernel=common_words), {"C": [1, 10]}, texts, X[:, 0])
    frame = pd.DataFrame({"size": X[:, 0], "colour": words[np.arange(90) % 5]})
    columns = make_column_transformer((OneHotEncoder(), ["colour"]), (StandardScaler(), ["size"]))
    compare(make_pipeline(columns, SVC(tol=TOL)), {"svc__C": [1, 10]}, frame, y)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_precomputed(form):
    K = form(RBF(0.1)(X))
    compare(SVC(tol=TOL, kernel="precomputed"), {"C": [1, 10]}, K, y)
    compare(SVR(tol=TOL), {"kernel": ["precomputed", "rbf"], "C": [1, 10]}, K, X[:, 0])
    with pytest.raises(ValueError, match="square kernel matrix"):
        KernelSearchCV(SVC(kernel="precomputed"), {}).fit(K[:, :50], y)


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(3),
        ShuffleSplit(3, train_size=0.3, test_size=0.2, random_state=0),
        [(np.arange(90) % 3 > 0, np.arange(90) % 3 == 0)],
        [([*range(60), *range(20)], [*range(-30, 0)])] * 2,
        [(np.flatnonzero(y != 1), np.arange(90))] * 2,
    ],
    ids=["time", "small", "masks", "repeats", "missing class"],
)
def test_splitters(cv):
    compare(SVC(tol=TOL), GRID, WIDE, y, cv=cv)


def test_leave_one_out():
    compare(SVC(tol=TOL), {"C": [1, 10]}, X[:15], BINARY[:15], cv=LeaveOneOut())


@pytest.mark.parametrize("features", [X, WIDE], ids=["narrow", "wide"])
def test_groups_and_weights(features):
    fit = {"groups": np.arange(90) // 7, "sample_weight": WEIGHTS}
    grid = {"C": [1, 10], "gamma": ["scale", 0.1]}
    compare(SVC(tol=TOL, class_weight="balanced"), grid, features, y, fit, cv=GroupKFold(3))
    fit = {"model__sample_weight": WEIGHTS, "scale__sample_weight": WEIGHTS[::-1]}
    compare(PIPELINE, {"model__C": [1, 10]}, features, y, fit)


@pytest.mark.parametrize("scoring", ["neg_max_error", lambda model, X, y: model.score(X, y)])
def test_a_scorer_without_weights_warns(scoring):
    fit = {"sample_weight": WEIGHTS[:80]}
    with pytest.warns(UserWarning, match="does not support sample_weight") as caught:
        compare(SVR(tol=TOL), {"C": [1, 10]}, X_REG, Y_REG, fit, scoring=scoring)
    assert len(caught) == 2


@sklearn.config_context(enable_metadata_routing=True)
def test_metadata_routing():
    model = SVR(tol=TOL).set_fit_request(sample_weight="a").set_score_request(sample_weight=True)
    scaler = StandardScaler().set_fit_request(sample_weight=True)
    pipeline = Pipeline([("scale", scaler), ("model", model)])
    fit = {"a": WEIGHTS[:80], "sample_weight": WEIGHTS[10:], "groups": np.arange(80) % 7}
    options = {"fit": fit, "cv": GroupKFold(3)}
    compare(model, GRID, X_REG, Y_REG, **options)
    compare(pipeline, PIPELINE_GRID, X_REG, Y_REG, **options)
    weighted = make_scorer(mean_squared_error).set_score_request(sample_weight="a")
    compare(pipeline, PIPELINE_GRID, X_REG, Y_REG, scoring=weighted, **options)
    both = {
        "weighted": weighted,
        "plain": make_scorer(r2_score).set_score_request(sample_weight=False),
    }
    compare(pipeline, PIPELINE_GRID, X_REG, Y_REG, scoring=both, refit="plain", **options)
    compare(pipeline, PIPELINE_GRID, X_REG, Y_REG, scoring=both, refit="plain")
    unset = SVR().set_fit_request(sample_weight=None)
    with pytest.raises(ValueError, match="not explicitly set as requested"):
        KernelSearchCV(unset, GRID).fit(X_REG, Y_REG, sample_weight=WEIGHTS[:80])


@pytest.mark.parametrize("error_score", [np.nan, -1])
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVC(tol=TOL), {"C": [1, -1, "many", 10], "gamma": [0.1, -1]}),
        (NuSVC(tol=TOL), {"nu": [0.3, 2, 0.5]}),
        (PIPELINE, {"scale": [PCA(3), PCA(1000)], "model__C": [1, 10]}),
    ],
)
@pytest.mark.filterwarnings("ignore:One or more of the")
def test_failed_fits(estimator, grid, error_score):
    with pytest.warns(FitFailedWarning, match="fits failed out of a total") as caught:
        compare(estimator, grid, WIDE, y, error_score=error_score)
    counts = [str(w.message).split()[0] for w in caught if w.category is FitFailedWarning]
    assert counts[0] == counts[1]
    with pytest.raises(ValueError, match="must be"):
        KernelSearchCV(estimator, grid, error_score="raise").fit(WIDE, y)


def test_a_step_that_fails_on_test_rows_is_a_failure_to_score():
    pipeline = make_pipeline(OneHotEncoder(), SVC(tol=TOL))
    features = np.where(np.arange(90) == 0, 7, y)[:, None]
    with pytest.warns(UserWarning, match="Scoring failed"):
        search = compare(pipeline, {"svc__C": [1, 10]}, features, y, error_score=-1)
    assert_array_equal(search.cv_results_["split0_test_score"], -1)
    assert_array_equal(search.cv_results_["split0_train_score"], 1)


def test_a_failed_candidate_ranks_last_with_a_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        search = KernelSearchCV(SVC(), {"C": [-1, 1, -2]}).fit(X, y)
    assert_array_equal(search.cv_results_["rank_test_score"], [2, 1, 2])
    assert [w.category for w in caught] == [FitFailedWarning, UserWarning]
    assert {w.filename for w in caught} == {__file__}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": SVC}, "estimator must be"),
        ({"param_grid": "C"}, "param_grid must be"),
        ({"param_grid": {"C": 1}}, "needs to be a list"),
        ({"param_grid": {"c": [1]}}, "Invalid parameter 'c'"),
        ({"param_grid": {"alpha": [1, 2]}}, "Invalid parameter 'alpha'"),
        ({"param_grid": {"C": [-1]}}, "All the 5 fits failed"),
        ({"param_grid": []}, "No fits were performed"),
        ({"cv": []}, "No fits were performed"),
        ({"scoring": "best"}, "'scoring' parameter"),
        ({"scoring": accuracy_score}, "make_scorer"),
        ({"scoring": lambda *_: "good"}, "scoring must return a number"),
        ({"scoring": ["accuracy", "f1_macro"]}, "refit must be set to a scorer key"),
        ({"scoring": lambda *_: {"a": 1}, "refit": "b"}, "refit must be set to a scorer key"),
        ({"refit": None}, "refit must be"),
        ({"refit": lambda results: 0.5}, "not an integer"),
        ({"refit": lambda results: -1}, "out of range"),
        ({"error_score": "skip"}, "error_score"),
        ({"n_jobs": 1.5}, "n_jobs"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"pre_dispatch": 0}, "pre_dispatch"),
        ({"verbose": -1}, "verbose"),
        ({"return_train_score": "no"}, "return_train_score"),
    ],
)
def test_bad_arguments_leave_the_last_fit(options, message):
    search = KernelSearchCV(SVC(), {"C": [1]}).fit(X, y)
    results = search.cv_results_
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        search.set_params(**options).fit(X, y)
    assert search.cv_results_ is results


def test_delegation_and_pickling():
    grid = {"kernel": [RBF(0.1)], "kernel__gamma": [0.1, 1]}
    search = KernelSearchCV(SVC(), grid)
    with pytest.raises(NotFittedError):
        search.predict(X)
    frame = pd.DataFrame(X).add_prefix("x")
    saved = pickle.dumps(search.fit(frame, y))
    assert b"gramian.search" not in saved
    assert grid["kernel"] == [RBF(0.1)]
    search, best = pickle.loads(saved), SVC(kernel=RBF(search.best_params_["kernel__gamma"]))
    best.fit(frame, y)
    assert_array_equal(search.decision_function(frame), best.decision_function(frame))
    assert search.score(frame, y) == best.score(frame, y)
    assert (search.n_features_in_, list(search.classes_)) == (6, [0, 1, 2])
    assert_array_equal(search.feature_names_in_, frame.columns)
    assert not hasattr(search, "predict_proba")
    assert not hasattr(search, "set_callbacks")

    search.set_params(refit=False).fit(X, y)
    assert not any(hasattr(search, name) for name in ("best_estimator_", "predict"))


@pytest.mark.parametrize(("kernel", "features"), [("rbf", X), ("precomputed", RBF(0.1)(X))])
def test_nested_cross_validation(kernel, features):
    ours, theirs = (
        cross_val_score(search(SVC(tol=TOL, kernel=kernel), {"C": [1, 10]}, cv=2), features, y)
        for search in (KernelSearchCV, GridSearchCV)
    )
    assert_array_equal(ours, theirs)


def test_verbose_counts_the_fits(capsys):
    KernelSearchCV(SVC(), GRID, verbose=2).fit(X, y)
    assert "30/30" in capsys.readouterr().err


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    seed=st.integers(0, 100),
    width=st.sampled_from([1, 5, 50]),
    penalties=st.lists(st.sampled_from([0.3, 1, 4, 20]), min_size=1, unique=True),
    gamma=st.sampled_from(["scale", 0.1, 1.0]),
    weighted=st.booleans(),
)
def test_any_regression_search(seed, width, penalties, gamma, weighted):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(40, width)) / np.sqrt(width)
    targets = np.sin(3 * features.sum(axis=1)) + rng.normal(scale=0.3, size=40)
    fit = {"sample_weight": rng.uniform(0.1, 3, 40)} if weighted else {}
    scores = [
        search(SVR(tol=TOL, gamma=gamma), {"C": penalties}, cv=3)
        .fit(features, targets, **fit)
        .cv_results_["mean_test_score"]
        for search in (KernelSearchCV, GridSearchCV)
    ]
    assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize("model", [SVC(), SVR()], ids=repr)
@pytest.mark.filterwarnings("ignore")  # the checks provoke warnings on purpose
def test_estimator_checks(model):
    check_estimator(KernelSearchCV(model, {"C": [0.1, 1]}, cv=2, error_score="raise"))


@pytest.mark.parametrize(
    ("model", "grid", "message"),
    [
        (
            SVR(),
            {"C": [0.01, 0.1, 1], "gamma": [1e-3, 1, 1e3]},
            r"rises: C=1 is the largest value tried\.",
        ),
        (KernelRidge(kernel="rbf"), {"alpha": [1, 10, 100]}, "alpha=1 is the smallest"),
        (make_pipeline(SVR()), {"svr__gamma": ["scale", 0.1], "svr__C": [3, 1, 2]}, "svr__C=3"),
        (SVR(), [{"C": [1, 2, 3]}, {"kernel": ["sigmoid"], "C": [1e-3, 10]}], "C=3"),
        (SVR(C=100), {"gamma": [1e-4, 0.3, 1e3]}, None),
        (SVR(), {"C": [0.01, 0.1]}, None),
        (SVR(gamma=10), {"C": [1e3, 1e4, 1e5]}, None),
        (KernelRidge(fit_intercept=True), {"alpha": [0, 10, 100]}, None),
    ],
)
def test_a_best_value_on_a_rising_edge_is_reported(model, grid, message):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        KernelSearchCV(model, grid).fit(X_REG, Y_REG)
    assert [w.filename for w in caught] == [__file__] * (message is not None)
    assert all(re.search(message, str(w.message)) for w in caught)
