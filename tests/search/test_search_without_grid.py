"""KernelSearchCV finds good parameters by itself, in any unit, and says what it tried."""

import pickle
import signal
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine, make_classification, make_friedman1, make_moons
from sklearn.ensemble import VotingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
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
from gramian.kernels import RBF, Columns, Linear
from gramian.search import _stages

X, y = make_moons(120, noise=0.25, random_state=0)
X_REG, Y_REG = make_friedman1(120, 5, noise=0.5, random_state=0)
MANY, LABELS = make_moons(1500, noise=0.25, random_state=0)
RIDGE = KernelRidge(kernel="rbf", fit_intercept=True)


def search(estimator, X=X, y=y, fit=None, **options):
    return KernelSearchCV(estimator, **{"cv": 3} | options).fit(X, y, **(fit or {}))


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (SVC(), {"C": np.logspace(-1, 3, 5)}),
        (NuSVC(), {"nu": [0.3, 0.45, 0.6]}),
        (KernelLogisticRegression(), {"C": np.logspace(0, 3, 4)}),
        (SVR(), {"C": np.logspace(0, 3, 4), "epsilon": [0.1, 1]}),
        (NuSVR(), {"C": np.logspace(0, 3, 4)}),
        (RIDGE, {"alpha": np.logspace(-5, 0, 6)}),
    ],
)
def test_it_does_as_well_as_a_grid(model, grid):
    data = (X, y) if hasattr(model, "class_weight") else (X_REG, Y_REG)
    grid = grid | {"gamma": np.logspace(-1, 1, 4)}
    ours = search(model, *data)
    assert ours.best_params_.keys() == grid.keys()
    assert ours.best_score_ > GridSearchCV(model, grid, cv=3).fit(*data).best_score_ - 0.02
    best = clone(model).set_params(**ours.best_params_)
    assert ours.best_estimator_.get_params() == best.get_params()
    assert ours.best_score_ == pytest.approx(cross_val_score(best, *data, cv=3).mean(), abs=0.01)
    assert np.max(getattr(ours.best_estimator_, "kkt_gap_", 0)) <= model.tol


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (SVC(kernel="linear"), {"C"}),
        (SVC(kernel="poly"), {"C"}),
        (SVC(kernel="poly", coef0=1), {"C", "gamma"}),
        (SVC(kernel="laplacian"), {"C", "gamma"}),
        (SVC(kernel="matern"), {"C", "gamma"}),
        (SVC(kernel=RBF(2)), {"C"}),
        (SVC(kernel=RBF(2) + Linear()), {"C"}),
        (SVC(kernel=Columns(RBF(), [0]) * Columns(RBF(2), [1])), {"C", "gamma"}),
        (SVC(gamma=[1, 2]), {"C"}),
        (SVC(kernel=lambda A, B: RBF(2)(A, B)), {"C"}),
        (make_pipeline(StandardScaler(), SVC()), {"svc__C", "svc__gamma"}),
        (make_pipeline(make_pipeline(SVC())), {"pipeline__svc__C", "pipeline__svc__gamma"}),
    ],
)
def test_only_parameters_with_an_effect_are_searched(model, names):
    found = search(model)
    assert found.best_params_.keys() == names
    assert found.best_score_ > 0.7


def test_a_precomputed_kernel_gives_the_same_as_its_formula():
    ours, theirs = search(SVC(kernel="precomputed"), RBF(2)(X)), search(SVC(kernel=RBF(2)))
    assert ours.best_params_ == pytest.approx(theirs.best_params_)


@pytest.mark.parametrize("model", [SVR(), SVR(kernel="linear"), RIDGE], ids=repr)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e4, 1e-6), (1e-3, 1e3)])
def test_units_do_not_matter(model, x_unit, y_unit):
    plain = search(model, X_REG, Y_REG)
    other = search(model, x_unit * (X_REG + 50), y_unit * (Y_REG + 7))
    assert_allclose(
        other.predict(x_unit * (X_REG + 50)) / y_unit - 7, plain.predict(X_REG), atol=0.1
    )


def test_weights_count_but_not_their_unit():
    weights = np.where(np.arange(120) % 4, 1.0, 0.0)
    noisy = np.where(weights > 0, Y_REG, 1e6)
    plain, small = (search(SVR(), X_REG, noisy, {"sample_weight": k * weights}) for k in (1, 1e-4))
    assert_allclose(plain.predict(X_REG), small.predict(X_REG), atol=0.1)
    assert plain.score(X_REG, Y_REG) > 0.9


def test_fine_detail_is_found():
    x = np.random.default_rng(0).uniform(size=(400, 1))
    found = search(RIDGE, x, np.sin(150 * x[:, 0]))
    assert found.best_score_ > 0.95
    assert found.gamma_ < found.cv_results_["param_gamma"].max()


def test_the_ranges_widen_to_a_tiny_penalty():
    found = search(RIDGE, X, np.sin(X[:, 0]) * X[:, 1], scoring="neg_mean_absolute_error")
    assert found.best_params_["alpha"] < 1e-3 * found.cv_results_["param_alpha"][:15].min()


def test_results_list_the_rows_and_folds_of_each_candidate():
    found = search(SVC(), MANY, LABELS, cv=5, return_train_score=True)
    table = pd.DataFrame(found.cv_results_)
    scores = table.filter(regex=r"split\d_test")
    assert_array_equal(scores.count(axis=1), table.n_folds)
    assert_allclose(scores.mean(axis=1), table.mean_test_score)
    assert_allclose(scores.std(axis=1, ddof=0), table.std_test_score, atol=1e-12)
    assert table.mean_train_score.notna().all()
    assert table.n_rows.min() == pytest.approx(600, abs=2)
    assert set(table.n_folds[table.n_rows == 1200]) == {1, 2, 5}
    ordered = table.sort_values(["n_rows", "n_folds", "mean_test_score"], ascending=False)
    assert ordered.rank_test_score.is_monotonic_increasing
    expected = cross_val_score(found.best_estimator_, MANY, LABELS)
    assert_allclose(scores.iloc[found.best_index_], expected, atol=0.004)


def test_it_is_repeatable_on_any_workers_and_reloads():
    first, second = (search(SVC(), MANY, LABELS, n_jobs=n_jobs) for n_jobs in (1, 2))
    saved = pickle.dumps(second)
    assert b"gramian.search" not in saved
    second = pickle.loads(saved)
    assert first.cv_results_["params"] == second.cv_results_["params"]
    assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (first, second)))
    assert_array_equal(first.decision_function(X), second.decision_function(X))


def test_on_many_rows_few_candidates_see_them_all(monkeypatch):
    monkeypatch.setattr(_stages, "LARGE_ROW_COUNT", 300)
    found = search(SVC(), MANY, LABELS, cv=5)
    results = found.cv_results_
    assert results["n_folds"][results["n_rows"] == 1200].sum() <= 12
    assert results["n_rows"][found.best_index_] == 1200
    assert found.best_score_ > 0.9


def test_samples_keep_groups_apart_and_rare_classes_in():
    groups, labels = np.arange(1500) % 10, np.where(np.arange(1500) < 10, 2, LABELS)
    sizes = set()

    def scorer(model, X, y):
        train = model[0].rows_
        assert not set(groups[train]) & set(groups[X[:, 2].astype(int)])
        assert set(labels[train]) == {0, 1, 2}
        sizes.add(len(train))
        return model.score(X, y)

    class Spy(StandardScaler):
        def fit(self, X, y=None):
            self.rows_ = X[:, 2].astype(int)
            return self

        def transform(self, X):
            return X[:, :2]

    options = {"cv": GroupKFold(5), "scoring": scorer, "error_score": "raise"}
    numbered = np.c_[MANY, np.arange(1500)]
    search(make_pipeline(Spy(), SVC()), numbered, labels, {"groups": groups}, **options)
    assert min(sizes) < 700 < max(sizes) == 1200


def test_a_step_that_needs_all_rows_gets_them():
    class Demanding(StandardScaler):
        def fit(self, X, y=None):
            if len(X) < 1000:
                raise ValueError("too few rows")
            return super().fit(X, y)

    with pytest.warns(UserWarning, match="(?s)skipped its stage on 600 .* too few rows") as caught:
        found = search(make_pipeline(Demanding(), SVC()), MANY, LABELS, error_score="raise")
    assert len(caught) == 1
    assert set(found.cv_results_["n_rows"]) == {1000}


@pytest.mark.parametrize("cv", [LeaveOneOut(), TimeSeriesSplit(3), ShuffleSplit(1, random_state=0)])
def test_splitters(cv):
    data = X[:30], y[:30]
    found = search(SVC(kernel=RBF(2)), *data, cv=cv)
    assert found.best_score_ == pytest.approx(
        cross_val_score(found.best_estimator_, *data, cv=cv).mean()
    )


def test_the_search_follows_the_metric_that_decides():
    metrics = ["neg_median_absolute_error", "r2"]
    for refit, leading in [("r2", "r2"), (False, metrics[0])]:
        several = search(RIDGE, X_REG, Y_REG, scoring=metrics, refit=refit)
        alone = search(RIDGE, X_REG, Y_REG, scoring=leading)
        assert several.cv_results_["params"] == alone.cv_results_["params"]
    assert search(SVC(), refit=lambda results: 4).best_index_ == 4


def test_nu_stays_feasible_for_unequal_classes():
    features, labels = make_classification(200, 5, weights=[0.93], random_state=0)
    found = search(NuSVC(), features, labels, scoring="roc_auc", error_score="raise")
    assert found.best_score_ > 0.8


def test_sparse_texts_and_routed_weights():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"word{k}" for k in rng.integers(8 * c, 8 * c + 20, 6)) for c in y]
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC().set_fit_request(sample_weight=True)
        scoring = get_scorer("accuracy").set_score_request(sample_weight=True)
        fit = {"sample_weight": rng.uniform(1, 2, 120)}
        found = search(make_pipeline(TfidfVectorizer(), model), texts, y, fit, scoring=scoring)
    assert found.best_score_ > 0.9


@pytest.mark.parametrize("form", [np.ndarray.tolist, pd.DataFrame, sp.csc_array])
def test_forms_of_x(form):
    assert search(SVC(), form(X)).best_params_ == pytest.approx(search(SVC()).best_params_)


@pytest.mark.parametrize(("X", "y"), [(np.ones((30, 2)), Y_REG[:30]), (X_REG, np.ones(120))])
def test_constant_data(X, y):
    assert np.isfinite(search(SVR(), X, y).predict(X)).all()


@pytest.mark.parametrize("form", [lambda X: X, sp.csr_array], ids=["frame", "sparse"])
def test_warns_of_dominant_columns(form):
    wine, labels = load_wine(return_X_y=True, as_frame=True)
    name = "12" if form is sp.csr_array else "'proline'"
    with pytest.warns(UserWarning, match=f"variance is in columns {name}") as caught:
        search(SVC(), form(wine), labels)
    assert [w.filename for w in caught] == [__file__]


@pytest.mark.parametrize("model", [SVC(kernel="linear"), KernelLogisticRegression(kernel="linear")])
def test_a_timestamp_does_not_set_a_linear_models_penalty(model):
    X, y = load_wine(return_X_y=True)
    X = np.c_[StandardScaler().fit_transform(X), np.random.default_rng(0).uniform(1e9, 2e9, len(X))]
    with pytest.warns(UserWarning, match="column 13"):
        assert KernelSearchCV(model).fit(X, y).best_score_ > 0.95


def test_scaling_ends_that_warning():
    assert (
        search(make_pipeline(StandardScaler(), SVC()), *load_wine(return_X_y=True)).best_score_
        > 0.97
    )


@pytest.mark.parametrize(
    "estimator",
    [
        OneClassSVM(),
        LogisticRegression(),
        make_pipeline(SVC(), None),
        VotingRegressor([("first", SVR()), ("second", SVR())]),
        GridSearchCV(SVC(), {"C": [1]}),
    ],
)
def test_other_estimators_need_a_grid(estimator):
    with pytest.raises(ValueError, match="param_grid is needed"):
        search(estimator)


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (SVC(), np.where(X > 2, np.nan, X), y, "NaN"),
        (SVC(), X, np.zeros(120), "two classes"),
        (SVR(), X, None, "y is None"),
        (SVC(kernel="round"), X, y, "kernel must be"),
        (SVC(kernel="precomputed"), X, y, "square"),
        (SVC(kernel="chi2"), X, y, "Negative values"),
        (SVC(tol=-1), X, y, "tol must be"),
    ],
)
def test_bad_input(model, X, y, message):
    with pytest.raises(ValueError, match=message):
        search(model, X, y)


def test_ctrl_c_stops_it_and_leaves_the_warning_filters():
    def interrupt(X):
        if len(X) < 700:
            signal.raise_signal(signal.SIGINT)
        return X

    filters = list(warnings.filters)
    stopped = KernelSearchCV(make_pipeline(FunctionTransformer(interrupt), SVC()), n_jobs=1)
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(MANY, LABELS)
    assert not hasattr(stopped, "cv_results_")
    assert warnings.filters == filters


def test_verbose_counts_the_fits(capsys):
    found = search(SVC(), verbose=1)
    assert f" {found.cv_results_['n_folds'].sum()}fit " in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore")  # the checks provoke warnings on purpose
def test_estimator_checks():
    check_estimator(KernelSearchCV(SVC(kernel="linear"), cv=2, error_score="raise"))


def test_targets_without_noise_do_not_lead_to_endless_fits():
    X, y = make_friedman1(700, random_state=0)
    steps = []

    def score(model, X, y):
        steps.append(model.n_iter_ / model.shape_fit_[0])
        return model.score(X, y)

    search = KernelSearchCV(SVR(), cv=2, scoring=score).fit(X[:400], y[:400])
    assert max(steps) <= 300
    assert len(steps) < 120
    assert search.score(X[400:], y[400:]) > 0.95
