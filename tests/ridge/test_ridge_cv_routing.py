"""`KernelRidgeCV` under scikit-learn's metadata routing."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline

from gramian import KernelRidgeCV, KernelSearchCV

ALPHAS = [0.1, 10]
X = np.random.default_rng(0).normal(size=(60, 3))
y = np.sin(X[:, 0]) + X[:, 1]
GROUPS, WEIGHTS = np.arange(60) % 10, 1.0 + np.arange(60) % 7


@pytest.fixture(autouse=True)
def _enable_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def compute_expected_score(rows=slice(None), **params):
    with sklearn.config_context(enable_metadata_routing=False):
        params = {name: values[rows] for name, values in params.items()}
        model = KernelRidgeCV(ALPHAS, cv=GroupKFold(3), scoring="r2")
        return model.fit(X[rows], y[rows], **params).best_score_


@pytest.mark.parametrize("name", ["groups", "site"])
def test_groups_and_weights_pass_through_a_pipeline(name):
    cv = GroupKFold(3).set_split_request(groups=name)
    model = KernelRidgeCV(ALPHAS, cv=cv, scoring="r2").set_fit_request(sample_weight=True)
    make_pipeline(model).fit(X, y, sample_weight=WEIGHTS, **{name: GROUPS})
    assert model.best_score_ == compute_expected_score(sample_weight=WEIGHTS, groups=GROUPS)


def test_nested_cross_validation_splits_groups():
    results = cross_validate(
        KernelRidgeCV(ALPHAS, cv=GroupKFold(3), scoring="r2"),
        X,
        y,
        cv=GroupKFold(2),
        params={"groups": GROUPS},
        return_estimator=True,
        return_indices=True,
    )
    for model, rows in zip(results["estimator"], results["indices"]["train"], strict=True):
        assert model.best_score_ == compute_expected_score(rows, groups=GROUPS)


def test_search_routes_groups():
    model = KernelRidgeCV(ALPHAS, cv=GroupKFold(3), scoring="r2")
    search = KernelSearchCV(model, {"kernel": ["linear"]}, cv=2).fit(X, y, groups=GROUPS)
    assert search.best_estimator_.best_score_ == compute_expected_score(groups=GROUPS)


@pytest.mark.parametrize("cv", [None, 3, KFold(3), [(np.arange(40), np.arange(40, 60))]])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_direct_fit_needs_no_request(cv, weights):
    model = KernelRidgeCV(ALPHAS, cv=cv, scoring="neg_mean_absolute_error")
    actual = model.fit(X, y, weights).best_score_
    with sklearn.config_context(enable_metadata_routing=False):
        assert actual == model.fit(X, y, weights).best_score_


def test_rejects_metadata_that_nothing_requests():
    with pytest.raises(TypeError, match="groups"):
        KernelRidgeCV(cv=KFold(3)).fit(X, y, groups=GROUPS)
    with (
        sklearn.config_context(enable_metadata_routing=False),
        pytest.raises(TypeError, match="site"),
    ):
        KernelRidgeCV().fit(X, y, site=GROUPS)
