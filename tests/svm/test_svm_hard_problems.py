"""Problems that strain the solver: many free variables, many ties, and a huge C."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, assert_optimal, clusters, duals, gram, make, task
from sklearn import svm as libsvm
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from gramian import SVC, SVR, NuSVR
from gramian.kernels import RBF, Polynomial, Sigmoid


def free_count(model):
    sizes = np.abs(model.dual_coef_)
    return np.sum((sizes > 0) & (sizes < (1 - 1e-9) * sizes.max()))


def test_more_free_variables_than_a_working_set_holds(svm):
    X, y = task(svm, 2500, features=7)
    model = make(svm, gamma=0.7, C=100, nu=0.2, epsilon=0.01, tol=1e-6).fit(X, y)
    assert free_count(model) > 1000
    assert_optimal(model, gram(RBF(0.7), X), y)
    with threadpool_limits(1, "openmp"):
        assert_array_equal(svm(**model.get_params()).fit(X, y).dual_coef_, model.dual_coef_)


@pytest.mark.parametrize(
    "kernel",
    [KERNELS["algebra"](2.0), Polynomial(4, 0.1, 1.0), RBF(0.2) + 0.1 * Sigmoid(0.1, -1.0)],
    ids=["composite", "uneven_diagonal", "indefinite"],
)
@pytest.mark.parametrize("svm", [SVC, SVR])
def test_many_free_variables_with_weights_and_repeated_rows(svm, kernel):
    X, y = task(svm, 1400, features=12)
    X[-200:] = X[:200]
    weights = np.random.default_rng(0).lognormal(size=1400) * (np.arange(1400) % 20 > 0)
    model = svm(kernel=kernel, C=10).fit(X, y, weights)
    assert_optimal(model, gram(kernel, X), y, weights)


@pytest.mark.every_isa
@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_the_worst_violators_are_found_behind_many_equal_ones(epsilon):
    X, y = np.arange(30_000.0)[:, None], np.zeros(30_000)
    y[-2:] = 5, -5
    model = SVR(gamma=100, C=10, epsilon=epsilon).fit(X, y)
    assert_allclose(model.predict(X[-3:]), [0, 5 - epsilon, epsilon - 5], atol=1e-3)


@pytest.mark.every_isa
@pytest.mark.parametrize(("unit", "tol"), [(1, 1e-8), (1, 1e-10), (1e5, 1e-3)])
def test_a_gap_far_below_epsilon_takes_about_as_many_steps_as_in_scikit_learn(unit, tol):
    X, y = task(SVR, 700, classes=3, features=32)
    y *= unit
    params = {"gamma": 0.015, "C": 5 * unit, "epsilon": 0.1 * unit, "tol": tol}
    model = SVR(**params).fit(X, y)
    assert_optimal(model, gram(RBF(0.015), X), y)
    assert model.n_iter_ < 3 * libsvm.SVR(**params).fit(X, y).n_iter_


def fit_quietly(model, X, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(X, y)


@pytest.mark.parametrize("C", [1e15, np.inf])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("svm", [SVC, SVR, NuSVR])
def test_a_huge_c_is_as_good_as_a_large_one(svm, kernel, C):
    X, y = task(svm, 120, features=2)
    X, y = np.vstack([X, X[:10]]), np.concatenate([y, 1 - y[:10]])  # so that no model fits all

    def loss(model):
        if svm is SVC:
            return np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).mean()
        return np.maximum(0, np.abs(model.predict(X) - y) - getattr(model, "epsilon", 0)).mean()

    large = fit_quietly(svm(kernel=kernel, C=1e10), X, y)
    huge = fit_quietly(svm(kernel=kernel, C=C), X, y)
    assert loss(huge) <= 1.05 * loss(large)
    assert loss(huge) <= 1.05 * loss(svm(kernel=kernel, C=1e3).fit(X, y))


@pytest.mark.parametrize("n", [100, 600])
@pytest.mark.parametrize("C", [1e15, np.inf])
def test_a_huge_c_on_separable_classes_is_the_hard_margin(n, C):
    X, y = clusters(n, classes=3, spread=6)
    model, hard = (SVC(gamma=0.1, C=value, tol=1e-7).fit(X, y) for value in (C, 1e4))
    assert model.fit_status_ == 0
    assert_allclose(model.decision_function(X), hard.decision_function(X), atol=1e-5)


def test_a_c_out_of_reach_warns_and_reports_the_true_gap():
    X, y = clusters(100, features=2)
    with pytest.warns(ConvergenceWarning, match=r"C=1e\+15 is too large"):
        model = SVC(kernel="linear", C=1e15).fit(X, y)
    (dual,) = duals(model, y)
    gradient = dual.signs - X @ (X.T @ dual.values)
    can_rise, can_fall = (dual.signs > 0) | (dual.values < 0), (dual.signs < 0) | (dual.values > 0)
    gap = gradient[can_rise].max() - gradient[can_fall].min()
    assert model.kkt_gap_[0] == pytest.approx(gap, abs=0.05)
