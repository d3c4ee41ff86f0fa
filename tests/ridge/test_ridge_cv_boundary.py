"""The warning that the best alpha is on the boundary of `alphas`. Other warnings are errors."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, make_friedman1, make_regression
from sklearn.model_selection import ShuffleSplit
from sklearn.preprocessing import scale

from gramian import KernelRidgeCV

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-3, 3, (200, 2))
SIGNAL, NOISE = np.sin(X[:, 0]) + np.cos(X[:, 1]), RANDOM.normal(size=200)
WEIGHTS = np.arange(200.0) % 3
SETTINGS = [
    {},
    {"scoring": "neg_mean_absolute_error"},
    {"n_components": 100, "random_state": 0},
    {"cv": 5},
    {"cv": 10},  # from one eigendecomposition
    {"cv": ShuffleSplit(1, test_size=0.5, random_state=0), "scoring": "neg_mean_squared_error"},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(
    ("alphas", "y", "expected"),
    [
        ([1000, 10, 10, 100], SIGNAL, "alpha=10 is the smallest"),
        (np.logspace(1, 3, 13), SIGNAL, "alpha=10 is the smallest"),
        ([1e-3, 1e-2, 0.1], NOISE, "alpha=0.1 is the largest"),
    ],
)
def test_warns_if_the_score_still_rises(alphas, y, expected, settings):
    with pytest.warns(UserWarning, match=expected) as records:
        KernelRidgeCV(alphas, kernel="rbf", **settings).fit(X, y)
    assert [record.filename for record in records] == [__file__]


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize("factor", [1e-100, 1e100])
def test_warns_at_any_scale_of_targets_and_weights(cv, factor):
    y = np.where(WEIGHTS > 0, SIGNAL, 1e6) * factor
    with pytest.warns(UserWarning, match="smallest"):
        KernelRidgeCV([1e4, 1e5, 1e6], kernel="rbf", cv=cv).fit(X, y, 1000 * WEIGHTS)


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize(
    ("alphas", "y", "expected_alpha"),
    [
        ([1e-6, 1e-5, 1e-4], SIGNAL, 1e-6),  # R^2 is 1 at each
        ([1e4, 1e5, 1e6], SIGNAL * 0 + 3, 1e4),  # no variance to explain
        ([1e3, 1e4, 1e5], NOISE, 1e3),  # each predicts nearly 0
        ([10, 100, 100], SIGNAL, 10),  # two distinct values
        ([1e-4, 0.3, 100], SIGNAL + NOISE / 2, 0.3),
    ],
)
def test_does_not_warn_otherwise(alphas, y, expected_alpha, cv):
    model = KernelRidgeCV(alphas, kernel="rbf", cv=cv, scoring="neg_mean_squared_error")
    assert model.fit(X, y).alpha_ == expected_alpha


def test_does_not_warn_at_zero():
    assert KernelRidgeCV([0, 100, 1000], cv=3).fit(X, X[:, 0]).alpha_ == 0


def test_does_not_warn_of_a_gain_on_one_row():
    """The second feature is nearly constant, so small alphas mispredict only its outlier."""
    rows = np.column_stack([X[:, 0], np.r_[1, 1e-3 * X[1:, 1]]])
    model = KernelRidgeCV([1e-5, 1e-4, 1e-3], store_cv_results=True).fit(rows, NOISE)
    errors = model.cv_results_.mean(axis=0)
    assert model.alpha_ == 1e-3
    assert errors[1] - errors[2] > 0.1 * NOISE.var()


@pytest.mark.parametrize("cv", [None, 5])
def test_counts_the_targets_on_each_boundary(cv):
    Y = np.column_stack([SIGNAL * 0, SIGNAL, 1e-6 * SIGNAL, SIGNAL * 0 + 1])
    model = KernelRidgeCV([10, 100, 1000], kernel="rbf", alpha_per_target=True, cv=cv)
    with pytest.warns(UserWarning, match=r"smallest value tried for 2 of 4 targets \(first: 1\)"):
        model.fit(X, Y)


def test_warns_of_a_shared_alpha_if_one_target_dominates_the_error():
    Y = np.column_stack([1000 * SIGNAL, np.tile(NOISE[:, None], 100)])
    with pytest.warns(UserWarning, match="smallest value tried. Extend"):
        KernelRidgeCV([10, 100, 1000], kernel="rbf").fit(X, Y)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
def test_default_alphas_do_not_warn_on_standardized_data(kernel):
    for features, y in (
        load_diabetes(return_X_y=True),
        make_friedman1(500, noise=1, random_state=0),
        make_regression(300, 5, noise=10, random_state=0),
    ):
        KernelRidgeCV(kernel=kernel).fit(scale(features), scale(y))
