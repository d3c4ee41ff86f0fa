"""The search without a grid does not lose to an obvious choice, and hides no failure."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks import problems
from gramian import SVC, SVR, KernelLogisticRegression, KernelRidge, KernelSearchCV, NuSVC
from gramian.kernels import RBF, Columns, Laplacian, Matern
from gramian.search import _path
from gramian.search._folds import Dataset, Split
from gramian.search._splits import make_default_folds
from gramian.search._stages import make_stages
from gramian.svm._base import BaseSVM

X = np.random.default_rng(0).normal(size=(1300, 3))
SIGNAL = np.sin(2 * X[:, 0]) + 0.7 * X[:, 1]
LABELS = SIGNAL > 0


def make_split(make_rows, row_count, seed=0):
    return problems.split_rows(*make_rows(np.random.default_rng(seed), row_count), row_count)


@pytest.mark.parametrize(
    ("make_rows", "row_count", "expert", "tolerance"),
    [
        (problems.make_checkerboard, 3000, SVC(C=10, gamma=3), 0.02),
        (problems.make_rare_islands, 3000, SVC(C=30, gamma=60), 0.003),
        (problems.make_trend_and_detail_labels, 3000, SVC(C=10, gamma=400), 0.02),
        (problems.make_fine_waves, 1500, SVR(C=3, gamma=1e5), 0.02),
        (problems.make_distant_clusters, 600, SVC(C=3, gamma=0.3), 0.02),
        (problems.make_sentinels, 600, SVR(C=10, gamma=0.2), 0.02),
        (problems.make_discrete_rows, 800, SVC(C=3, gamma=2), 0.02),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_matches_expert_parameters(make_rows, row_count, expert, tolerance):
    X, y, X_test, y_test = make_split(make_rows, row_count)
    search = KernelSearchCV(type(expert)()).fit(X, y)
    assert search.score(X_test, y_test) > expert.fit(X, y).score(X_test, y_test) - tolerance


@settings(max_examples=8)
@given(
    st.integers(-2, 4), st.integers(-3, 2), st.sampled_from([SVC, SVR, KernelLogisticRegression])
)
def test_is_never_worse_than_the_given_parameters(log_C, log_gamma, model_class):
    model = model_class(C=10.0**log_C, gamma=10.0**log_gamma)
    y, cv = (SIGNAL if model_class is SVR else LABELS)[:120], KFold(3)
    search = KernelSearchCV(model, cv=cv).fit(X[:120], y)
    assert search.best_score_ >= cross_val_score(model, X[:120], y, cv=cv).mean() - 1e-3
    assert any(
        p["C"] == model.C and p["gamma"] == model.gamma for p in search.cv_results_["params"]
    )


def test_samples_keep_the_rows_of_a_rare_class():
    strata = (np.arange(5000) % 100 == 0).astype(np.intp)
    splits = [Split(train, (test,)) for train, test in KFold(5).split(strata)]
    first_stage, *_ = make_stages(splits, strata, uses_all_splits=False)
    assert first_stage.row_count < 700
    assert {strata[split.train].sum() for split in first_stage.splits.values()} == {40}


def test_breaks_ties_by_a_continuous_score():
    """Most candidates separate these classes, but a narrow kernel fails far from the rows."""
    y = np.arange(100) % 2
    rows = X[:100] + 12 * y[:, None]
    search = KernelSearchCV(SVC()).fit(rows, y)
    assert (search.cv_results_["rank_test_score"] == 1).sum() > 5
    assert search.cv_results_["rank_test_score"][search.best_index_] == 1
    assert search.score(3 * X[100:200] + 12 * y[:, None], y) > 0.97


@pytest.mark.parametrize(
    "kernel",
    [
        "rbf",
        "laplacian",
        Matern(),
        2 * RBF() + 1,
        Columns(RBF(), [0, 3]) * Columns(Laplacian(), [1, 2]),
        Columns(RBF(), [0, 1, 3]) + Columns(RBF(gamma=0.1), [2]),
    ],
    ids=str,
)
def test_offsets_and_constant_columns_change_nothing(kernel):
    rows = np.c_[X[:300], np.zeros(300)]
    searches = []
    for offset in (0, [40.6, -74.1, 1e4, 1.7e9]):
        search = KernelSearchCV(SVR(kernel=kernel), cv=3).fit(rows[:200] + offset, SIGNAL[:200])
        searches.append(search.predict(rows[200:] + offset))
    assert_allclose(*searches, atol=0.02)


def test_each_part_of_a_kernel_gets_a_gamma_in_the_unit_of_its_columns():
    model = SVR(kernel=Columns(RBF(), [0]) + Columns(RBF(), [1]))
    search = KernelSearchCV(model, cv=3).fit(X[:200] * [1e-3, 1e4, 1], SIGNAL[:200])
    assert search.best_params_["gamma"] > 1e13 * search.best_params_["kernel__k2__kernel__gamma"]
    assert search.best_score_ > 0.99


@pytest.mark.parametrize("model", [SVC(), NuSVC()], ids=repr)
def test_balances_classes_if_the_scorer_rewards_it(model):
    X, y, X_test, y_test = make_split(problems.make_rare_noisy_labels, 1500)
    expert = SVC(C=0.3, gamma=0.1, class_weight="balanced").fit(X, y)
    search = KernelSearchCV(model, scoring="roc_auc").fit(X, y)
    assert search.best_params_["class_weight"] == "balanced"
    expected_score = roc_auc_score(y_test, expert.decision_function(X_test))
    assert search.score(X_test, y_test) > expected_score - 0.04


@pytest.mark.parametrize(
    ("model", "scoring"), [(SVC(), None), (SVC(class_weight={True: 2}), "roc_auc")]
)
def test_keeps_class_weight_under_accuracy_or_if_given(model, scoring):
    search = KernelSearchCV(model, scoring=scoring).fit(X[:200], SIGNAL[:200] > 1)
    assert "class_weight" not in search.best_params_


def test_adds_an_intercept_to_ridge():
    search = KernelSearchCV(KernelRidge(kernel="rbf")).fit(X[:200], SIGNAL[:200] + 1e4)
    assert search.best_params_["fit_intercept"] is True
    assert search.score(X[200:], SIGNAL[200:] + 1e4) > 0.95


ROW_FORMATS = {
    "array": np.asarray,
    "list": np.ndarray.tolist,
    "sparse": sp.csc_matrix,
    "mixed_frame": lambda rows: pd.DataFrame(rows).assign(text="a", missing=pd.NA, nan=np.nan),
    "texts": lambda rows: [str(row) for row in rows],
}


@pytest.mark.parametrize("convert", ROW_FORMATS.values(), ids=ROW_FORMATS)
def test_default_folds_keep_duplicates_together(convert):
    originals = np.tile(np.arange(60), 3)
    labels = LABELS[originals].astype(np.intp)
    folds = make_default_folds(Dataset(convert(X[originals]), labels, {}), labels, 5)
    assert_array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(180))
    for train, test in folds:
        assert not set(originals[train]) & set(originals[test])
        assert labels[test].mean() == pytest.approx(labels.mean(), abs=0.1)


@pytest.mark.parametrize(
    "rows",
    [X[:200], X[:200] > 0, X[np.arange(200) % 7], X[np.where(LABELS[:200], 0, np.arange(200))]],
    ids=["distinct", "few_levels", "replicates", "frequent_row"],
)
def test_default_folds_are_scikit_learns_if_new_rows_would_repeat_too(rows):
    assert make_default_folds(Dataset(rows, SIGNAL[:200], {}), None, 5) is None


def test_duplicates_do_not_reward_interpolation():
    problem = problems.make_duplicates_problem(SVR(), False, np.random.default_rng(0))
    X, y, X_test, y_test = problem.split
    expected_score = SVR().fit(X, y).score(X_test, y_test)
    assert KernelSearchCV(SVR()).fit(X, y).score(X_test, y_test) > expected_score - 0.03


@pytest.mark.parametrize("sort_key", [X[:300, 0], SIGNAL[:300]], ids=["feature", "target"])
def test_sorted_rows_are_shuffled(sort_key):
    order = sort_key.argsort()
    assert KernelSearchCV(SVR()).fit(X[order], SIGNAL[order]).best_score_ > 0.95


@pytest.mark.parametrize(
    ("estimator", "y", "prefix"),
    [
        (
            TransformedTargetRegressor(SVR(), func=np.log, inverse_func=np.exp),
            1e6 * np.exp(SIGNAL / 3),
            "regressor__",
        ),
        (
            make_pipeline(
                StandardScaler(),
                TransformedTargetRegressor(make_pipeline(SVR()), transformer=StandardScaler()),
            ),
            1e6 * SIGNAL,
            "transformedtargetregressor__regressor__svr__",
        ),
        (MultiOutputRegressor(SVR(), n_jobs=2), np.c_[SIGNAL, -SIGNAL], "estimator__"),
        (BaggingRegressor(SVR(), 2, random_state=0), SIGNAL, "estimator__"),
        (OneVsRestClassifier(SVC()), np.c_[LABELS, X[:, 2] > 0], "estimator__"),
        (CalibratedClassifierCV(SVC(), cv=2), LABELS, "estimator__"),
    ],
    ids=["log_target", "nested", "multi_output", "bagging", "multilabel", "calibrated"],
)
def test_works_through_wrappers(estimator, y, prefix):
    rows, parameters = 100 * X, repr(estimator.get_params())
    search = KernelSearchCV(estimator, cv=2, n_jobs=1).fit(rows[:200], y[:200])
    assert {f"{prefix}C", f"{prefix}gamma"} <= search.best_params_.keys()
    assert search.score(rows[200:], y[200:]) > 0.83
    assert repr(estimator.get_params()) == parameters


def test_solver_steps_are_bounded_by_those_of_the_best_candidates(monkeypatch):
    """Noisy labels make a large C hundreds of times as slow as the best one."""
    step_counts, adopt = [], BaseSVM._adopt

    def record_steps(model, *arguments):
        step_counts.append(adopt(model, *arguments).n_iter_.max() / model.shape_fit_[0])
        return model

    monkeypatch.setattr(BaseSVM, "_adopt", record_steps)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1500, 9))
    KernelSearchCV(SVC(), n_jobs=1).fit(rows, rows[:, 0] + rng.normal(size=1500) > 0)
    assert max(step_counts) <= 50


def test_raises_if_every_score_is_nan():
    search = KernelSearchCV(SVR(), cv=LeaveOneOut(), scoring="r2")
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match=r"NaN.*'r2'"):
        search.fit(X[:20], SIGNAL[:20])

    def fail(model, X, y):
        raise KeyError("no such metric")

    with pytest.raises(ValueError, match=r"(?s)NaN with scoring=.*fail.*no such metric"):
        KernelSearchCV(SVR(), scoring=fail).fit(X[:50], SIGNAL[:50])


def test_ignores_a_fold_that_no_candidate_can_score():
    def score(model, X, y):
        return np.nan if SIGNAL[0] in y else model.score(X, y)

    with pytest.warns(UserWarning, match=r"ignored the splits \[0\]"):
        search = KernelSearchCV(SVR(), scoring=score).fit(X[:200], SIGNAL[:200])
    assert search.best_score_ > 0.95
    assert np.isnan(search.cv_results_["split0_test_score"]).all()


def test_one_scorer_error_costs_one_candidate():
    call_counts = []

    def fail_once(model, X, y):
        call_counts.append(1)
        if len(call_counts) == 4:
            raise RuntimeError("transient")
        return model.score(X, y)

    with pytest.warns(UserWarning, match="transient|non-finite") as caught:
        search = KernelSearchCV(SVC(), scoring=fail_once, n_jobs=1).fit(X, LABELS)
    assert "transient" in str(caught[0].message)
    assert np.isnan(search.cv_results_["mean_test_score"]).sum() == 1
    assert search.cv_results_["n_rows"].min() < 700


@pytest.mark.parametrize("error_score", [np.nan, "raise"])
@pytest.mark.parametrize(("owner", "name"), [(_path, "convert"), (BaseSVM, "_fit_path")])
def test_internal_assertion_error_propagates(monkeypatch, owner, name, error_score):
    def fail(*arguments):
        raise AssertionError("a bug")

    monkeypatch.setattr(owner, name, fail)
    with pytest.raises(AssertionError, match="a bug"):
        KernelSearchCV(SVC(), error_score=error_score).fit(X, LABELS)


def test_warns_if_no_candidate_beats_a_constant():
    with pytest.warns(UserWarning, match="No candidate scored better than a constant") as caught:
        KernelSearchCV(SVC()).fit(X[:300], np.arange(300) % 30 == 0)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("jitter", [0, 1e-12, 1e-2])
def test_most_rows_in_a_tight_cluster(jitter):
    """Without jitter, the cluster's rows differ only in the signs of their zeros."""
    rows = X[:800, :2] * (X[:800, 2:] > 1) + jitter * X[500:, :2]
    assert KernelSearchCV(SVR()).fit(rows, np.sin(2 * rows[:, 0]) + rows[:, 1]).best_score_ > 0.95


def compute_dot_products(A, B):
    return np.asarray(A) @ np.asarray(B).T


@pytest.mark.parametrize("convert", [np.ndarray.tolist, pd.DataFrame])
def test_callable_kernel_takes_any_container(convert):
    search = KernelSearchCV(SVC(kernel=compute_dot_products)).fit(convert(X[:100]), X[:100, 0] > 0)
    assert search.best_score_ > 0.9


def test_rows_of_unequal_shapes():
    rows = [np.tile(row[:, None], 2 + index % 3) for index, row in enumerate(X[:150])]
    step = FunctionTransformer(lambda arrays: np.array([array.mean(axis=1) for array in arrays]))
    assert KernelSearchCV(make_pipeline(step, SVC())).fit(rows, LABELS[:150]).best_score_ > 0.85


def test_score_that_only_smooth_models_have():
    counts = np.random.default_rng(1).poisson(np.exp(X[:400, 0]))
    search = KernelSearchCV(KernelRidge(kernel="rbf"), scoring="neg_mean_poisson_deviance")
    with pytest.warns(UserWarning, match="Scoring failed|non-finite"):
        assert search.fit(X[:400], counts).best_score_ > -2


@pytest.mark.parametrize(
    "scoring", ["precision_macro", make_scorer(lambda y, p: int((y & p).sum()) / int(p.sum()))]
)
def test_scorer_that_is_undefined_for_a_constant_predictor(scoring):
    search = KernelSearchCV(KernelLogisticRegression(), scoring=scoring, error_score="raise")
    assert search.fit(X[:150], X[:150, 0] > 0.1).best_score_ > 0.9
