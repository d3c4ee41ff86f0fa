"""The solver ends, and its answer meets the KKT conditions in float64."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import (
    KERNELS,
    LAYOUTS,
    NON_NEGATIVE,
    SHIFT_INVARIANT,
    assert_optimal,
    clusters,
    duals,
    gram,
    laid_out,
    make,
    margins,
    optimality,
    task,
)
from sklearn import svm as libsvm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from gramian import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from gramian.kernels import RBF, Linear, Polynomial


def fit_and_collect_warning(model, *data):
    """Return the text of the fit's ConvergenceWarning, if it gives one."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(*data)
    assert len(caught) == model.fit_status_
    return str(caught[0].message) if caught else ""


@st.composite
def problems(draw, svm, sizes, names):
    """Draw an unfitted model with its X, y and weights."""
    # One generator makes all choices, since hypothesis would favour the first of each.
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    name, n, features = rng.choice(names), rng.integers(*sizes), rng.choice([2, 7, 50])
    X, y = task(svm, n, rng.choice([2, 2, 3]), features, rng.integers(1000))
    X *= rng.random(X.shape) < rng.choice([1, 1, 0.3])
    X = np.abs(X + 1) * (X != 0) if name in NON_NEGATIVE else X
    length = np.sqrt(np.square(X).sum(axis=1).mean())
    if name in ("linear", "additive_chi2"):
        X /= length  # their scale acts as C does
    else:
        scale = rng.choice([1, 1e-7, 1e9])
        X, length = scale * X, scale * length
    if name in SHIFT_INVARIANT:
        X += length * rng.choice([0, 30, 1e5])
    elif name == "linear":
        X += rng.choice([0, 5])
    X = laid_out(X.astype(rng.choice([np.float64, np.float32])), rng.choice(LAYOUTS))
    weights = [np.ones(n), rng.integers(4, size=n) * 1.0, rng.lognormal(size=n)][rng.integers(3)]
    weights[np.unique(y, return_index=True)[1][:3]] = 1
    nu = rng.uniform(0.02, 1)
    if svm is NuSVC:
        totals = np.bincount(y, weights)
        nu = (0.3 + 0.7 * nu) * 2 * totals.min() / (totals.min() + totals.max())
    model = make(
        svm,
        kernel=KERNELS[name](length * rng.choice([0.5, 1, 3])),
        C=10 ** rng.uniform(-2, 2.5),
        nu=nu,
        epsilon=rng.choice([0, 0.1, 0.5]),
        tol=rng.choice([1e-3, 1e-3, 1e-6]),
        shrinking=rng.random() < 0.8,
        cache_size=rng.choice([200, 0.5, 1e-3]),
    )
    return model, X, y, weights


def check_problem(model, X, y, weights):
    if warning := fit_and_collect_warning(model, X, y, weights):
        # Too small a nu leaves no margin, and so no solution to scale.
        assert "margin collapsed" in warning
        assert np.abs(model.dual_coef_).max() > 1e4
    else:
        assert_optimal(model, gram(model.kernel, X), y, weights)


@pytest.mark.parametrize("svm", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
class TestRandomProblems:
    @pytest.mark.every_isa
    @settings(max_examples=30)
    @given(data=st.data())
    def test_in_float64_alone(self, svm, data):
        check_problem(*data.draw(problems(svm, (6, 120), list(KERNELS))))

    @settings(max_examples=14)
    @given(data=st.data())
    def test_with_a_float32_stage(self, svm, data):
        names = [name for name in KERNELS if name not in NON_NEGATIVE]  # their reference is slow
        check_problem(*data.draw(problems(svm, (400, 700), names)))

    @settings(max_examples=3)
    @given(data=st.data())
    def test_with_many_working_sets(self, svm, data):
        check_problem(*data.draw(problems(svm, (2050, 2400), ["rbf", "poly", "linear"])))


@pytest.mark.every_isa
@pytest.mark.parametrize("features", [3, 48], ids=["newton_steps", "row_cache"])
def test_a_large_problem_under_each_setting_of_the_solver(svm, features):
    X, y = task(svm, 2100, features=features)
    kernel = RBF(0.5 / features)
    K = gram(kernel, X)
    for params in ({}, {"cache_size": 0.3}, {"shrinking": False}):
        assert_optimal(make(svm, kernel=kernel, C=10, nu=0.45, **params).fit(X, y), K, y)


@pytest.mark.parametrize("gamma", [0.05, 3], ids=["few_support_vectors", "many"])
@pytest.mark.parametrize("cache_size", [200, 0.3])
def test_expensive_values_whatever_the_cache_holds(svm, gamma, cache_size):
    X, y = task(svm, 690, classes=3, features=480)
    X[:, 0] += 8 * y
    kernel, weights = RBF(gamma / 480), np.arange(690) % 40 / 20
    model = make(svm, kernel=kernel, C=10, nu=0.2, epsilon=1, cache_size=cache_size)
    assert_optimal(model.fit(X, y, weights), rbf_kernel(X, gamma=kernel.gamma), y, weights)


@pytest.mark.parametrize("store", [np.asarray, np.float32, np.asfortranarray, sp.csr_array])
def test_a_precomputed_kernel(svm, store):
    X, y = task(svm, 420, classes=3)
    K = gram(RBF(0.3), X).astype(np.float32).astype(np.float64)
    assert_optimal(svm(kernel="precomputed").fit(store(K), y), K, y)


@pytest.mark.parametrize("n", [90, 500])
def test_a_tolerance_that_float32_cannot_reach(svm, n):
    X, y = task(svm, n)
    assert_optimal(svm(gamma=0.4, tol=1e-9).fit(X, y), gram(RBF(0.4), X), y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "C", "gamma"), [(70, 2e6, 5e-4), (1300, 5e3, 0.03)])
def test_a_large_c_with_a_flat_kernel(n, C, gamma, dtype):
    X, y = clusters(n, features=2)
    X = X.astype(dtype)
    assert_optimal(SVC(C=C, gamma=gamma, tol=1e-4).fit(X, y), gram(RBF(gamma), X), y)


@pytest.mark.parametrize("n", [40, 400])
def test_equal_rows_with_different_targets(svm, n):
    X, y = task(svm, n)
    X, y = np.vstack([X, X[::3]]), np.concatenate([y, 1 - y[::3]])
    assert_optimal(make(svm, C=20, nu=0.7, gamma=0.4).fit(X, y), gram(RBF(0.4), X), y)


@pytest.mark.parametrize("svm", [SVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("value", [0.0, 7.0])
@pytest.mark.parametrize("kernel", [RBF(1.0), Linear()], ids=repr)
def test_all_rows_equal(svm, value, kernel):
    X, y = np.full((300, 2), value), np.arange(300) % 2
    assert_optimal(svm(kernel=kernel).fit(X, y), gram(kernel, X), y)


def test_sparse_rows_with_one_huge_column(svm):
    X, y = task(svm, 300)
    X = sp.hstack([X[:, :1] + 3e8, sp.random(300, 500, 0.01, random_state=0)], "csr")
    model, K = svm(gamma=0.2).fit(X, y), gram(RBF(0.2), X)
    assert_optimal(model, K, y)
    (dual,) = duals(model, y)
    np.testing.assert_allclose(margins(model, X), K @ dual.values + dual.intercept, atol=1e-10)


def test_a_precomputed_matrix_that_is_no_kernel_ends():
    K, y = np.random.default_rng(0).random((60, 60)), np.arange(60) % 2
    for matrix in (K + K.T, -K @ K.T, 0 * K):
        model = SVC(kernel="precomputed")
        fit_and_collect_warning(model, matrix, y)
        assert np.abs(model.dual_coef_).max() <= model.C
        assert np.isfinite(model.decision_function(matrix)).all()


def test_class_weights_scale_the_bounds():
    X, y = clusters(400, classes=3)
    factors = np.array([0.1, 1, 25])
    model = SVC(gamma=0.3, class_weight=dict(enumerate(factors))).fit(X, y)
    assert_optimal(model, gram(RBF(0.3), X), y, factors[y])


def test_an_infinite_c_gives_a_hard_margin():
    X, y = clusters(60)
    model = SVC(C=np.inf, gamma=1.0).fit(X, y)
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(1, abs=1e-3)


def test_kernel_values_above_the_range_of_float32():
    X = np.linspace(8, 14, 300)[:, None] * (-1) ** np.arange(300)[:, None]
    model = SVC(kernel="poly", degree=23, gamma=1.0)
    fit_and_collect_warning(model, X, X[:, 0] > 0)
    assert np.array_equal(model.predict(X), X[:, 0] > 0)


@pytest.mark.parametrize(
    ("kernel", "C", "tol"),
    [(Polynomial(4, 30.0), 5, 1e-3), (Linear(), np.inf, 1e-3), (RBF(1.0), 1, 1e-300)],
    ids=["huge_values", "no_hard_margin", "unreachable_tol"],
)
def test_a_hopeless_problem_ends_with_a_warning_that_names_the_cause(kernel, C, tol):
    X, y = clusters(36, features=1)
    X += 6
    model = SVC(kernel=kernel, C=C, tol=tol)
    if warning := fit_and_collect_warning(model, X, y):
        assert "unscaled features" in warning
        assert model.kkt_gap_[0] > tol
    else:
        assert_optimal(model, gram(kernel, X), y)
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("n", [100, 900])
def test_max_iter_warns_and_reports_the_true_gap(svm, n):
    X, y = task(svm, n)
    model = svm(gamma=0.4, max_iter=3)
    with pytest.warns(ConvergenceWarning, match="max_iter=3") as caught:
        model.fit(X, y)
    assert caught[0].filename == __file__
    assert (model.fit_status_, np.max(model.n_iter_)) == (1, 3)
    true = optimality(model, gram(RBF(0.4), X), y, np.ones(n), *duals(model, y))
    assert model.dual_objective_ == pytest.approx(true.objective)
    assert svm is NuSVR or model.kkt_gap_ == pytest.approx(true.gap)


def test_a_max_iter_that_is_not_reached_changes_nothing(svm):
    X, y = task(svm, 300)
    free, limited = svm().fit(X, y), svm(max_iter=10**6).fit(X, y)
    assert free.n_iter_ == limited.n_iter_ > 0
    assert np.array_equal(free.dual_coef_, limited.dual_coef_)


@pytest.mark.parametrize("n", [90, 600])
def test_a_warm_start_is_optimal_whatever_changed(svm, n):
    X, y = task(svm, n, classes=3)
    K = gram(RBF(0.3), X)
    model = svm(gamma=0.3, warm_start=True).fit(X, y)
    for params in ({"C": 8, "nu": 0.7}, {"C": 0.1, "nu": 0.4}):
        model.set_params(**make(svm, gamma=0.3, warm_start=True, **params).get_params())
        assert_optimal(model.fit(X, y), K, y)
    weights = np.arange(n) % 3 * 1.0
    assert_optimal(model.fit(X, y, sample_weight=weights), K, y, weights)
    assert_optimal(model.fit(X, y[::-1]), K, y[::-1])
    assert_optimal(model.fit(X, y > 1), K, 1.0 * (y > 1))
    assert_optimal(model.fit(X[:50], y[:50]), K[:50, :50], y[:50])


def test_a_warm_start_from_the_optimum_takes_few_steps(svm):
    X, y = task(svm, 600, classes=3)
    model = svm(gamma=0.3, warm_start=True)
    cold, warm = (np.sum(model.fit(X, y).n_iter_) for _ in range(2))
    assert warm <= cold / 10


@pytest.mark.parametrize("nu", [1e-7, 0.004, 0.1, 0.6])
def test_one_class_has_at_most_nu_outliers_and_rejects_distant_points(nu):
    X, _ = clusters(300, features=8)
    model = OneClassSVM(nu=nu, gamma=0.2).fit(X)
    assert np.mean(model.predict(X) == -1) <= nu <= len(model.support_) / 300
    assert np.all(model.predict(X + 50) == -1)


@pytest.mark.parametrize(("kernel", "unit"), [(Linear(), 1e-4), (RBF(1e-6), 1)], ids=repr)
def test_one_class_finds_its_outliers_when_the_kernel_hardly_varies(kernel, unit):
    X = unit * (clusters(400)[0] + 4)
    assert 0.17 <= np.mean(OneClassSVM(kernel=kernel, nu=0.2).fit_predict(X) == -1) <= 0.2


def test_nu_at_its_upper_limit():
    X, y = clusters(30)
    for model in (OneClassSVM(nu=1, gamma=0.3), NuSVC(nu=1, gamma=0.3)):
        assert_optimal(model.fit(X, y), gram(RBF(0.3), X), y)
        assert len(model.support_) == 30
        assert np.isfinite(model.decision_function(X)).all()


def test_nu_svc_does_not_depend_on_the_order_of_rows():
    X, y = clusters(240, features=2, spread=1.5)
    forward = NuSVC(gamma=0.15, tol=1e-7).fit(X, y)
    backward = clone(forward).fit(X[::-1], y[::-1])
    np.testing.assert_allclose(
        forward.decision_function(X), backward.decision_function(X), atol=1e-4
    )


@pytest.mark.parametrize("unit", [1e-8, 1e-4, 1e5])
def test_a_linear_nu_svc_does_not_depend_on_the_unit_of_the_features(unit):
    X, y = clusters(300)
    expected = NuSVC(kernel="linear", nu=0.6).fit(X, y).decision_function(X)
    model = NuSVC(kernel="linear", nu=0.6).fit(unit * X, y)
    np.testing.assert_allclose(model.decision_function(unit * X), expected, atol=0.02)


@pytest.mark.parametrize("unit", [1, 0], ids=["overlapping", "all_rows_equal"])
def test_nu_svc_says_when_its_margin_collapses(unit):
    X, y = clusters(150, features=2, spread=0)
    X *= unit
    with pytest.warns(ConvergenceWarning, match=r"margin collapsed.*nu=0\.05"):
        model = NuSVC(nu=0.05, gamma=0.1).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("probability", [False, True])
def test_nu_svc_divides_by_a_negative_margin_as_libsvm_does(probability):
    X, y = load_breast_cancer(return_X_y=True)
    model = NuSVC(kernel="sigmoid", probability=probability, random_state=0).fit(X, y)
    expected = libsvm.NuSVC(kernel="sigmoid").fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=0.02 * expected.max())
    assert model.score(X, y) > 0.7


def test_a_small_weight_on_a_kernel_that_overflows_float32():
    X, y = load_breast_cancer(return_X_y=True)
    kernel = 1e-40 * Polynomial(degree=6, gamma=1, coef0=0)
    model = SVC(kernel=kernel).fit(X, y)
    assert_optimal(model, 1e-40 * (X @ X.T) ** 6, y, np.ones(len(y)))
    np.testing.assert_array_equal(model.predict(X), model.decision_function(X) > 0)
