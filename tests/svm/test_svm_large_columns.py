"""Linear SVMs reach their optimum beside columns in large units, and hopeless fits end soon."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from gramian import SVC, SVR, NuSVC, NuSVR


def beside_large_columns(svm, n, classes, sizes, seed=0):
    """Return rows whose last columns have these sizes, and a target that needs every column."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 8 + len(sizes)))
    y = X.sum(axis=1) / 3 + 0.3 * random.normal(size=n)
    X[:, 8:] *= sizes
    if svm in (SVC, NuSVC):
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    return X, y


@settings(max_examples=100)
@given(
    svm=st.sampled_from([SVC, NuSVC, SVR, NuSVR]),
    n=st.sampled_from([60, 600]),
    classes=st.integers(2, 3),
    powers=st.lists(st.integers(-3, 9), min_size=1, max_size=3),
    container=st.sampled_from([np.asarray, sp.csr_array]),
    seed=st.integers(0, 9),
)
def test_the_kkt_conditions_hold_at_any_scale(svm, n, classes, powers, container, seed):
    X, y = beside_large_columns(svm, n, classes, 10.0 ** np.array(powers), seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, n)
    model = svm(kernel="linear", **{"nu": 0.7} if svm is NuSVC else {})
    model.fit(container(X), y, weights)
    for dual, normal in zip(reference.duals(model, y), reference.dense(model.coef_), strict=True):
        rows, b = X[dual.rows], dual.values
        assert (abs(b @ rows - normal) <= 1e-13 * abs(b) @ abs(rows)).all()
        # K b cancels to nothing in float64. This matrix gives the normal's values in its place.
        K = np.outer(rows @ normal, b / (b @ b))
        found = reference.optimality(model, K, y, weights, dual)
        assert found.gap <= model.tol
        assert found.intercept_error <= 2 * model.tol


@pytest.mark.parametrize("svm", [SVC, NuSVC, SVR, NuSVR])
def test_the_reported_gap_and_objective_are_those_of_the_real_problem(svm):
    X, y = beside_large_columns(svm, 500, 2, [1000])
    model = svm(kernel="linear").fit(X, y)
    (dual,) = reference.duals(model, y)
    found = reference.optimality(model, X @ X.T, y, np.ones(len(y)), dual)
    assert found.gap <= np.max(model.kkt_gap_) + found.rounding <= model.tol
    assert_allclose(model.dual_objective_, found.objective, rtol=1e-6)


def test_sparse_rows_beside_a_timestamp_give_the_model_of_scaled_ones():
    random = np.random.default_rng(0)
    words = sp.csr_array(random.uniform(size=(1000, 500)) < 0.02, dtype=float)
    time = random.uniform(size=(1000, 1))
    y = words @ random.normal(size=500) + 6 * time[:, 0] > 3
    raw, small = (sp.hstack([words, column], "csr") for column in (1.7e9 + 3e7 * time, 30 * time))
    model = SVC(kernel="linear", probability=True, random_state=0)
    expected = model.fit(small, y).predict_proba(small)
    assert_allclose(model.fit(raw, y).predict_proba(raw), expected, atol=0.02)


@pytest.mark.parametrize("sentinel", [-1e6, -1e10, -1e15])
def test_one_huge_value_does_not_cost_its_column_its_weight(sentinel):
    X, y = reference.clusters(600, features=3)
    X[0, 0] = -1e3
    expected = SVC(kernel="linear").fit(X, y)
    assert 0 not in expected.support_
    X[0, 0] = sentinel
    assert_allclose(SVC(kernel="linear").fit(X, y).coef_, expected.coef_, atol=0.01)


def test_max_iter_counts_the_steps_at_every_scale():
    X, y = beside_large_columns(SVC, 500, 2, [1e9])
    with pytest.warns(ConvergenceWarning, match="max_iter=50"):
        assert SVC(kernel="linear", max_iter=50).fit(X, y).n_iter_ == 50


def test_nu_svc_gives_up_on_a_margin_that_has_collapsed():
    X, y = reference.clusters(3000, features=20, spread=0.1)
    with pytest.warns(ConvergenceWarning, match="Raise nu"):
        assert NuSVC(nu=0.2, gamma=1e-4).fit(X, y).n_iter_ < 1_200_000


@pytest.mark.parametrize("svm", [SVC, NuSVC])
def test_classes_without_weight_change_nothing(svm):
    X, y = beside_large_columns(svm, 400, 4, [1e6])
    expected = svm(kernel="linear").fit(X[y > 1], y[y > 1]).predict(X)
    assert (svm(kernel="linear").fit(X, y, y > 1).predict(X) == expected).mean() > 0.99
