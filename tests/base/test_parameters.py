"""Kernel parameters take effect or are refused, in every estimator and in searches."""

from contextlib import nullcontext

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import clusters
from sklearn import svm as libsvm
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import gramian
from gramian import SVC, KernelLogisticRegression, KernelPCA, KernelRidge, KernelSearchCV, Nystroem
from gramian.kernels import RBF, Chi2, Cosine, Laplacian, Linear, Matern, Polynomial, Sigmoid

X, y = clusters(40)
X = np.abs(X + 1)
SCALE = 1 / (4 * X.var())
WITH_KERNEL_PARAMS = ["KernelRidge", "KernelLogisticRegression", "KernelPCA", "Nystroem"]
ESTIMATORS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", *WITH_KERNEL_PARAMS]


def fit(name, **params):
    options = {"n_components": 5, "random_state": 0} if name in ("KernelPCA", "Nystroem") else {}
    return getattr(gramian, name)(**options, **params).fit(X, y)


def output(model):
    names = ("decision_function", "transform", "predict")
    return next(getattr(model, name) for name in names if hasattr(model, name))(X)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(
    ("params", "meaning"),
    [
        ({"kernel": RBF(), "gamma": 0.3}, RBF(0.3)),
        ({"kernel": RBF(), "gamma": "scale"}, RBF(SCALE)),
        ({"kernel": RBF(), "gamma": None}, RBF(1 / 4)),
        ({"kernel": RBF(0.3), "gamma": 0.3}, RBF(0.3)),
        ({"kernel": RBF(sigma=1)}, RBF(0.5)),
        ({"kernel": Chi2(), "gamma": 0.3}, Chi2(0.3)),
        ({"kernel": Chi2(), "gamma": None}, Chi2(1)),
        (
            {"kernel": 2 * Matern() * RBF(sigma=1) + Laplacian(2) + Linear(), "gamma": 0.3},
            2 * Matern(0.3) * RBF(0.5) + Laplacian(2) + Linear(),
        ),
        ({"kernel": Polynomial(), "gamma": 0.1}, Polynomial(3, 0.1, 1)),
        ({"kernel": Polynomial(gamma=0.1), "degree": 2, "coef0": 3}, Polynomial(2, 0.1, 3)),
        ({"kernel": RBF(1) + 0.1 * Sigmoid(0.01), "coef0": 2}, RBF(1) + 0.1 * Sigmoid(0.01, 2)),
    ],
)
def test_an_object_takes_what_it_leaves_open(name, params, meaning):
    before = repr(params["kernel"])
    assert_allclose(output(fit(name, **params)), output(fit(name, kernel=meaning)), atol=1e-7)
    assert repr(params["kernel"]) == before


@pytest.mark.parametrize("name", ESTIMATORS)
def test_by_default_an_object_is_its_name(name):
    for kernel, named in [(RBF(), "rbf"), (Laplacian(), "laplacian"), (Chi2(), "chi2")]:
        assert fit(name, kernel=kernel).gamma_ == fit(name, kernel=named).gamma_


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(
    "params",
    [
        {"kernel": RBF(2), "gamma": 0.5},
        {"kernel": RBF(sigma=2), "gamma": "auto"},
        {"kernel": Chi2(1.0), "gamma": 0.5},
        {"kernel": RBF(0.5) + RBF(2) + Linear(), "gamma": 0.5},
        {"kernel": Polynomial(degree=3), "degree": 2},
        {"kernel": Sigmoid(coef0=1), "coef0": 2},
    ],
)
def test_two_values_are_refused(name, params):
    with pytest.raises(ValueError, match=f"{list(params)[1]} has two values"):
        fit(name, **params)


@pytest.mark.parametrize("name", WITH_KERNEL_PARAMS)
def test_kernel_params_win_over_defaults(name):
    for kernel, params, meaning in [
        ("rbf", {"gamma": 2}, RBF(2)),
        ("matern", {"sigma": 1, "nu": 0.5}, Matern(0.5, nu=0.5)),
        ("poly", {"degree": 2, "coef0": 3, "gamma": 0.1}, Polynomial(2, 0.1, 3)),
    ]:
        found = fit(name, kernel=kernel, kernel_params=params)
        assert_allclose(output(found), output(fit(name, kernel=meaning)))


@pytest.mark.parametrize("name", WITH_KERNEL_PARAMS)
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"kernel": "matern", "kernel_params": {"length_scale": 2}}, "'length_scale'.*sigma, nu"),
        ({"kernel": "linear", "kernel_params": {"gamma": 2}}, "takes no parameters"),
        ({"kernel": "rbf", "kernel_params": {"gamma": 2}, "gamma": 3}, "two values"),
        ({"kernel": "rbf", "kernel_params": {"sigma": 2}, "gamma": 3}, "two values"),
        ({"kernel": RBF(), "kernel_params": {"gamma": 2}}, "does not apply"),
        ({"kernel": "precomputed", "kernel_params": {"gamma": 2}}, "does not apply"),
    ],
)
def test_kernel_params_that_cannot_act_are_refused(name, params, message):
    with pytest.raises(ValueError, match=message):
        fit(name, **params)


@pytest.mark.parametrize(
    ("model", "ignored"),
    [
        (KernelPCA(2, gamma=15), "gamma"),
        (KernelRidge(degree=2, coef0=0), "degree and coef0"),
        (SVC(kernel=Linear() + Cosine(), gamma=2), "gamma"),
        (SVC(kernel=RBF(), degree=2), "degree"),
        (KernelRidge(kernel=gramian.rbf_kernel, gamma=2), "gamma"),
    ],
)
def test_a_parameter_without_effect_gives_a_warning(model, ignored):
    with pytest.warns(UserWarning, match=f"ignores {ignored}:"):
        model.fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_scikit_learns_parameters_carry_over(kernel):
    theirs = libsvm.SVC(kernel=kernel, gamma=0.3, degree=2, tol=1e-8).fit(X, y)
    assert_allclose(output(SVC(**theirs.get_params()).fit(X, y)), output(theirs), atol=1e-4)


def test_a_subclass_has_its_defaults_take_effect():
    class Narrow(SVC):
        def __init__(self, degree=2):
            super().__init__(kernel=Polynomial(gamma=1), degree=degree)

    assert_allclose(output(Narrow().fit(X, y)), output(fit("SVC", kernel=Polynomial(2, 1))))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_gamma_is_shown_if_there_is_one(name):
    assert not hasattr(getattr(gramian, name)(), "gamma_")
    assert fit(name, kernel="rbf", gamma="scale").gamma_ == pytest.approx(SCALE)
    assert fit(name, kernel=2 * RBF(sigma=1) + Linear() + Laplacian(0.5)).gamma_ == 0.5
    assert not hasattr(fit(name, kernel=RBF(1) + RBF(2)), "gamma_")
    assert hasattr(fit(name, kernel="linear"), "gamma_") == (name == "KernelPCA")


@pytest.mark.parametrize("kernel", ["laplacian", "chi2"])
class TestScaleOfDistances:
    @settings(max_examples=25)
    @given(seed=st.integers(0, 99), power=st.integers(-100, 100), density=st.floats(0.1, 1))
    def test_it_follows_the_unit_and_counts_weights_in_any_storage(
        self, kernel, seed, power, density
    ):
        rng = np.random.default_rng(seed)
        A = rng.lognormal(size=(30, 6)) * (rng.random((30, 6)) < density) * 10.0 ** np.arange(6)
        counts = rng.integers(4, size=30)
        repeated = A.repeat(counts, axis=0)
        mean = repeated.mean(axis=0)
        terms = np.abs(repeated - mean)
        if kernel == "chi2":
            terms = terms**2 / np.maximum(repeated + mean, 1e-300)
        for store in (np.asarray, sp.csr_array):
            model = KernelRidge(kernel=kernel, gamma="scale")
            model.fit(store(10.0**power * A), A[:, 0], sample_weight=counts)
            assert model.gamma_ * 10.0**power * terms.sum(axis=1).mean() == pytest.approx(1)

    @pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
    def test_constant_columns_do_not_count(self, kernel, store):
        model, weights = SVC(kernel=kernel), np.linspace(0.1, 1, 40)
        expected = model.fit(X, y, weights).gamma_
        wider = np.c_[X, np.full(40, 1.7e18 + 256), np.zeros(40)]
        assert model.fit(store(wider), y, weights).gamma_ == pytest.approx(expected)
        for constant in (0, 0.1):
            assert model.fit(store(np.full((40, 2), constant)), y, weights).gamma_ == 1

    def test_it_is_about_as_good_as_rbf_on_the_digits(self, kernel):
        A, labels = load_digits(return_X_y=True)
        ours, rbf = (
            SVC(kernel=name).fit(A[:600:2], labels[:600:2]).score(A[1:600:2], labels[1:600:2])
            for name in (kernel, "rbf")
        )
        assert ours > rbf - 0.05


@pytest.mark.parametrize(
    ("model", "grid", "idle"),
    [
        (KernelRidge(), {"gamma": [0.1, 1], "alpha": [1, 2]}, "gamma"),
        (SVC(), {"degree": [2, 3], "gamma": ["scale", "auto"]}, "degree"),
        (SVC(), {"kernel": ["linear", "rbf"], "coef0": [0, 1]}, "coef0"),
        (SVC(kernel=Polynomial()), {"coef0": [0, 1]}, "coef0"),
        (KernelRidge(), {"landmarks": ["uniform", "pivoted"]}, "landmarks"),
        (make_pipeline(KernelPCA(2), SVC()), {"kernelpca__gamma": [1, 2]}, "kernelpca__gamma"),
        (make_pipeline(KernelPCA(2), SVC()), {"kernelpca__alpha": [1, 2]}, "kernelpca__alpha"),
        (KernelRidge(), {"kernel": ["linear", "rbf"], "gamma": [1e3, 1e4]}, None),
        (SVC(), {"kernel": [Linear(), RBF()], "gamma": [0.1, 1]}, None),
        (SVC(), [{"kernel": ["linear"], "degree": [2]}, {"kernel": ["poly"], "degree": [3]}], None),
    ],
)
def test_a_search_warns_once_of_a_parameter_that_changes_no_candidate(model, grid, idle):
    with pytest.warns(UserWarning, match=f"varies {idle},") if idle else nullcontext([0]) as caught:
        KernelSearchCV(model, grid, cv=2, n_jobs=2).fit(X, y)
    assert len(caught) == 1


def test_a_search_passes_on_the_warning_about_a_fixed_parameter():
    with pytest.warns(UserWarning, match="ignores gamma") as caught:
        KernelSearchCV(KernelRidge(gamma=2), {"alpha": [1, 2]}, cv=2).fit(X, y)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (SVC(kernel=RBF() + Laplacian(), tol=1e-8), {"C": [1, 9], "gamma": ["scale", 0.1]}),
        (KernelLogisticRegression(kernel_params={"sigma": 9}, tol=1e-8), {"C": [1, 9]}),
        (KernelRidge(kernel=2 * Chi2(), gamma="scale"), {"alpha": [0.1, 1]}),
    ],
)
def test_a_search_resolves_parameters_as_a_fit_does(model, grid):
    A = np.tile(X, 12) * np.linspace(1, 3, 40)[:, None]
    scoring = "r2" if isinstance(model, KernelRidge) else "roc_auc"
    ours, theirs = (
        search(model, grid, scoring=scoring, cv=3).fit(A, y)
        for search in (KernelSearchCV, GridSearchCV)
    )
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), atol=1e-6)
    assert getattr(ours, "gamma_", None) == getattr(theirs.best_estimator_, "gamma_", None)


def test_nystroem_refuses_gamma_with_a_callable_as_scikit_learn_does():
    with pytest.raises(ValueError, match="do not apply"):
        Nystroem(gramian.rbf_kernel, gamma=1).fit(X)
