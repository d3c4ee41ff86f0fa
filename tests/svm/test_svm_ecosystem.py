"""The SVMs inside scikit-learn's checks and tools."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from reference import clusters, gram, task
from sklearn import svm as libsvm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, BaggingRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.metadata_routing import get_routing_for_object

import gramian
from gramian import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from gramian.kernels import RBF, Linear

CHECKS = [
    pytest.param(estimator, check, id=f"{model}-{check.func.__name__}")
    for model in (
        SVC(),
        SVC(kernel="linear"),
        SVC(kernel="precomputed"),
        NuSVC(),
        SVR(),
        NuSVR(),
        OneClassSVM(),
    )
    for estimator, check in estimator_checks_generator(model)
]


@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_scikit_learns_checks(estimator, check):
    estimator, name = clone(estimator), check.func.__name__
    is_nu_svc = isinstance(estimator, NuSVC)
    if name.startswith("check_sample_weight_equivalence"):
        estimator.set_params(tol=1e-11)  # it compares seven digits
        if is_nu_svc:
            estimator.set_params(nu=0.2)  # its classes weigh 3 : 14, too unequal for the default
    if is_nu_svc and name == "check_class_weight_classifiers":
        # This check cannot hold. It expects a class with 1e-7 of the weight to vanish from the
        # predictions, but a nu-SVC gives both classes the same sum of coefficients. That weight
        # makes every useful nu infeasible, as it would with repeated rows.
        with pytest.raises(ValueError, match="nu is infeasible"):
            check(estimator)
    else:
        check(estimator)


@pytest.mark.parametrize(
    ("name", "wrap", "method"),
    [
        ("SVC", lambda m: make_pipeline(StandardScaler(), m), "decision_function"),
        ("SVC", lambda m: GridSearchCV(m, {"C": [0.1, 9], "gamma": [0.1, 3]}, cv=3), "predict"),
        ("NuSVC", lambda m: CalibratedClassifierCV(m, cv=3), "predict_proba"),
        ("SVC", OneVsRestClassifier, "decision_function"),
        ("SVC", lambda m: BaggingClassifier(m.set_params(gamma=0.2), 3, random_state=0), "predict"),
        ("SVR", lambda m: BaggingRegressor(m.set_params(gamma=0.2), 3, random_state=0), "predict"),
        (
            "SVC",
            lambda m: AdaBoostClassifier(m.set_params(gamma=0.2, C=50), n_estimators=3),
            "predict",
        ),
        ("SVC", lambda m: RFE(m.set_params(kernel="linear")), "transform"),
        ("NuSVR", lambda m: SelectFromModel(m.set_params(kernel="linear")), "transform"),
    ],
)
def test_meta_estimators_give_what_they_give_with_scikit_learns_svm(name, wrap, method):
    X, y = task(getattr(gramian, name), 90, features=6)
    ours, theirs = (
        getattr(wrap(getattr(module, name)(tol=1e-8)).fit(X, y), method)(X)
        for module in (gramian, libsvm)
    )
    assert_allclose(ours, theirs, atol=1e-4)


def test_several_targets():
    X, y = task(SVR)
    predicted = MultiOutputRegressor(SVR()).fit(X, np.c_[y, -y]).predict(X)
    assert_array_equal(predicted[:, 1], SVR().fit(X, -y).predict(X))


def test_feature_elimination_on_sparse_input():
    X, y = clusters(features=2, spread=3)
    X = sp.hstack([sp.random(80, 6, 0.3, random_state=0), X], "csr")
    selector = RFE(SVC(kernel="linear"), n_features_to_select=2).fit(X, y)
    assert_array_equal(selector.get_support(indices=True), [6, 7])


def test_cross_validation_slices_a_precomputed_kernel(svm):
    X, y = task(svm)
    expected = cross_val_predict(svm(gamma=0.3, tol=1e-8), X, y, cv=3)
    predicted = cross_val_predict(svm(kernel="precomputed", tol=1e-8), gram(RBF(0.3), X), y, cv=3)
    assert_allclose(predicted, expected, atol=1e-6)


def test_a_search_tunes_the_parts_of_a_kernel():
    X, y = clusters(150, features=2, spread=0)
    y = np.hypot(*X.T) > 1.2
    kernel = 1.0 * RBF(sigma=1) + Linear()
    grid = {"svc__kernel__k1__scale": [0, 5], "svc__kernel__k1__kernel__gamma": [1e-6, 0.5]}
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC(kernel=kernel)), grid, cv=3)
    assert search.fit(X, y).best_estimator_[-1].kernel == 5 * RBF(gamma=0.5) + Linear()
    assert search.best_score_ > 0.9
    assert kernel == 1.0 * RBF(sigma=1) + Linear()


def test_metadata_routing_delivers_weights(svm):
    X, y = task(svm)
    weights, fold = 1.0 + np.arange(80) % 3, (np.arange(60), np.arange(60, 80))
    with sklearn.config_context(enable_metadata_routing=True):
        results = cross_validate(
            svm().set_fit_request(sample_weight=True),
            X,
            y,
            cv=[fold],
            params={"sample_weight": weights},
            scoring=lambda model, X, y: 0.0,
            return_estimator=True,
        )
    expected = svm().fit(X[:60], y[:60], sample_weight=weights[:60])
    assert_array_equal(results["estimator"][0].dual_coef_, expected.dual_coef_)


@pytest.mark.skipif(
    "enable_metadata_auto_requests" not in sklearn.get_config(), reason="an older scikit-learn"
)
@pytest.mark.parametrize("automatic", [True, False])
@pytest.mark.parametrize("name", [name for name in gramian.__all__ if name[0].isupper()])
def test_weights_are_requested_as_by_scikit_learns_estimators(name, automatic):
    X, y = clusters()
    weights = 1.0 + np.arange(80) % 3
    settings = {"enable_metadata_routing": True, "enable_metadata_auto_requests": automatic}
    with sklearn.config_context(**settings):
        if name != "KernelSearchCV":
            requests = get_routing_for_object(getattr(gramian, name)())
            requests = getattr(requests, "_self_request", requests)  # KernelRidgeCV is a router
            expected = get_routing_for_object(libsvm.SVC()).fit.requests["sample_weight"]
            assert bool(expected) == automatic
            for method in (requests.fit, requests.score):
                assert method.requests.get("sample_weight", expected) == expected
        elif automatic:
            model = make_pipeline(StandardScaler(), SVR(tol=1e-8))
            ours, theirs = (
                search(model, {"svr__C": [1, 9]}).fit(X, y, sample_weight=weights).cv_results_
                for search in (gramian.KernelSearchCV, GridSearchCV)
            )
            assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=1e-6)
        else:
            with pytest.raises(UnsetMetadataPassedError):
                gramian.KernelSearchCV(SVR(), {"C": [1]}).fit(X, y, sample_weight=weights)


def test_decision_boundary_display(svm):
    X, y = task(svm, features=2)
    model = svm().fit(X, y)
    display = DecisionBoundaryDisplay.from_estimator(
        model, X, grid_resolution=9, response_method="predict", ax=Figure().subplots()
    )
    grid = np.c_[display.xx0.ravel(), display.xx1.ravel()]
    assert np.corrcoef(display.response.ravel(), model.predict(grid))[0, 1] == pytest.approx(1)


def test_text_and_notebook_displays():
    model = SVC(C=2, kernel=RBF(3)).fit(*clusters())
    assert repr(model) == "SVC(C=2, kernel=RBF(gamma=3, sigma=None))"
    assert "SVC" in sklearn.utils.estimator_html_repr(model)
