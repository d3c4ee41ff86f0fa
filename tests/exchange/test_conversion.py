"""A converted model predicts as its original, or the error names the setting."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from reference import clusters
from saved_models.write import FOLDER
from sklearn import decomposition, kernel_approximation, kernel_ridge
from sklearn import svm as libsvm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import gramian
from gramian import from_sklearn, kernels, to_sklearn

pytestmark = pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning")

SVMS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
THEIRS = {name: getattr(libsvm, name) for name in SVMS} | {
    "KernelPCA": decomposition.KernelPCA,
    "KernelRidge": kernel_ridge.KernelRidge,
    "Nystroem": kernel_approximation.Nystroem,
}
OURS = {name: getattr(gramian, name) for name in THEIRS}
OTHERS = [name for name in THEIRS if name not in SVMS]
METHODS = ["predict", "decision_function", "predict_proba", "score_samples", "transform"]

X, y = clusters(120, classes=4)
X[np.abs(X) < 0.4] = 0
NEW = 1.5 * clusters(200, classes=4, seed=1)[0]

each_way = pytest.mark.parametrize(
    ("classes", "convert"), [(THEIRS, from_sklearn), (OURS, to_sklearn)], ids=["from", "to"]
)
each_class = pytest.mark.parametrize("name", THEIRS)


def make(classes, name, **params):
    sizes = {"KernelPCA": {"n_components": 3}, "Nystroem": {"n_components": 12, "random_state": 0}}
    return classes[name](**sizes.get(name, {}) | params)


def assert_same_outputs(original, converted, rows, atol=1e-8):
    methods = [name for name in METHODS if hasattr(original, name) and hasattr(converted, name)]
    assert methods
    for method in methods:
        expected, found = (getattr(model, method)(rows) for model in (original, converted))
        assert type(found) is type(expected)
        assert found.shape == expected.shape
        if np.asarray(expected).dtype.kind != "f":
            assert_array_equal(found, expected)
        else:  # LIBSVM stops coupling the pairs' probabilities early
            assert_allclose(found, expected, atol=6e-3 if method == "predict_proba" else atol)


def check(model, convert, rows, atol=1e-8):
    """Convert there and back, through a file, and return the first conversion."""
    before = copy.deepcopy(model)
    converted = convert(model)
    saved = pickle.dumps(converted)
    if convert is to_sklearn:
        assert b"gramian" not in saved
    else:
        assert not any(cls.__module__.encode() in saved for cls in THEIRS.values())
    back = (to_sklearn if convert is from_sklearn else from_sklearn)(converted)
    for other in (model, converted, pickle.loads(saved), back):
        assert_same_outputs(before, other, rows, atol)
    return converted


def gaussian(A, B):
    return np.exp(-0.2 * ((A[:, None] - B) ** 2).sum(axis=2))


def gaussian_of_rows(a, b, width=0.2):
    return np.exp(-width * np.sum((a - b) ** 2))


def shared_letters(A, B):
    return np.array([[len(set(a) & set(b)) for b in B] for a in A], float)


@each_way
@each_class
@pytest.mark.parametrize("store", [np.array, sp.csc_array])
@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "rbf"},
        {"kernel": "linear"},
        {"kernel": "poly", "degree": 2, "gamma": 0.3, "coef0": 0.5},
        {"kernel": "sigmoid", "gamma": 0.01, "coef0": 0.0},
    ],
    ids=lambda params: params["kernel"],
)
def test_each_class_and_kernel(classes, convert, name, store, params):
    if name == "Nystroem" and params["kernel"] in ("linear", "sigmoid"):
        params = params | {"n_components": 4}  # more would magnify rounding noise
    model = make(classes, name, **params).fit(store(X), y)
    converted = check(model, convert, store(NEW))
    assert type(converted) is (OURS if classes is THEIRS else THEIRS)[name]
    assert_same_outputs(model, converted, NEW)
    for attribute in ("support_", "dual_coef_", "intercept_", "coef_", "offset_"):
        if hasattr(model, attribute) and name in SVMS:
            pair = (getattr(each, attribute) for each in (model, converted))
            assert_allclose(*(a.toarray() if sp.issparse(a) else a for a in pair), atol=1e-9)
    clone(converted).fit(X, y)  # its parameters are valid


@each_way
@pytest.mark.parametrize("name", ["KernelRidge", "Nystroem"])
@pytest.mark.parametrize("kernel", ["cosine", "laplacian", "chi2", "additive_chi2", "polynomial"])
@pytest.mark.filterwarnings("ignore:Singular matrix")
def test_the_other_named_kernels(classes, convert, name, kernel):
    params = {"n_components": 4} if name == "Nystroem" else {}
    check(classes[name](kernel=kernel, gamma=0.3, **params).fit(abs(X), y), convert, abs(NEW))


@each_way
@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("store", [np.array, sp.csr_matrix])
@pytest.mark.parametrize("labels", [y > 1, np.array(list("dbca"))[y]], ids=["two", "four"])
def test_probabilities(classes, convert, name, store, labels):
    model = classes[name](probability=True, random_state=0).fit(store(X), labels)
    assert hasattr(check(model, convert, store(NEW)), "predict_proba")
    assert not hasattr(convert(classes[name]().fit(X, labels)), "predict_proba")


@each_way
def test_tied_votes_keep_their_winner(classes, convert):
    noise = np.random.default_rng(0).integers(6, size=len(X))
    models = [classes["SVC"](C=10, break_ties=flag).fit(X, noise) for flag in (False, True)]
    assert (models[0].predict(NEW) != models[1].predict(NEW)).any()
    for model in models:
        check(model, convert, NEW)
    check(classes["SVC"](decision_function_shape="ovo", break_ties=False).fit(X, y), convert, NEW)


def test_two_classes_have_no_tied_votes_to_refuse():
    check(gramian.SVC(decision_function_shape="ovo").fit(X, y > 1), to_sklearn, NEW)


@each_way
@pytest.mark.parametrize("name", [*SVMS, "KernelRidge"])
def test_weights_keep_the_gamma_of_the_fit(classes, convert, name):
    weights = np.arange(len(X)) % 3 * (1.0 + (X[:, 0] > 1))
    params = {"class_weight": "balanced"} if name.endswith("C") else {}
    check(classes[name](kernel="rbf", **params).fit(X, y, sample_weight=weights), convert, NEW)


@each_way
@each_class
def test_a_precomputed_kernel(classes, convert, name):
    # scikit-learn's Nystroem fits only with all rows as landmarks.
    params = {"n_components": len(X)} if classes[name] is THEIRS["Nystroem"] else {}
    model = make(classes, name, kernel="precomputed", **params)
    check(model.fit(gaussian(X, X) + 0.1 * np.eye(len(X)), y), convert, gaussian(NEW, X))


@each_way
@pytest.mark.parametrize("name", SVMS)
def test_an_svm_with_a_function(classes, convert, name):
    check(classes[name](kernel=gaussian).fit(X, y), convert, NEW)
    words = ["kernel", "margin", "vector", "gram", "dual", "ridge"]
    check(classes[name](kernel=shared_letters).fit(words, [0, 1] * 3), convert, ["grid", "mean"])


@each_way
@pytest.mark.parametrize("name", OTHERS)
def test_a_function_of_rows_or_a_gaussian_process_kernel(classes, convert, name):
    model = make(classes, name, kernel=gaussian_of_rows, kernel_params={"width": 0.1})
    check(model.fit(X[:20], y[:20]), convert, NEW[:9])
    check(make(classes, name, kernel=Matern(2.0)).fit(X, y), convert, NEW)


@each_way
@each_class
def test_feature_names_and_the_output_setting(classes, convert, name):
    frame, new = (pd.DataFrame(rows, columns=list("abcd")) for rows in (X, NEW))
    model = make(classes, name, kernel="rbf")
    if hasattr(model, "transform"):
        model.set_output(transform="pandas")
    converted = check(model.fit(frame, y), convert, new)
    method = getattr(converted, "predict", None) or converted.transform
    with pytest.raises(ValueError, match="feature names"):
        method(new[list("dcba")])
    if hasattr(model, "transform"):
        assert_array_equal(converted.get_feature_names_out(), model.get_feature_names_out())


@each_way
def test_metadata_requests_carry_over(classes, convert):
    with sklearn.config_context(enable_metadata_routing=True):
        model = classes["SVR"]().set_fit_request(sample_weight="trust").fit(X, y)
        converted = check(model, convert, NEW)
        assert converted.get_metadata_routing().fit.requests == {"sample_weight": "trust"}


@each_way
@each_class
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_other_dtypes(classes, convert, name, dtype):
    model = make(classes, name, kernel="rbf", gamma=0.02).fit((3 * X).astype(dtype), y)
    check(model, convert, 3 * NEW, atol=1e-5)
    check(model, convert, (3 * NEW).astype(dtype), atol=1e-4)


@each_way
@pytest.mark.parametrize("store", [np.array, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_svm_without_support_vectors(classes, convert, store, kernel):
    model = classes["SVR"](kernel=kernel, epsilon=100).fit(store(X), y)
    assert len(model.support_) == 0
    check(model, convert, store(NEW))


@each_way
@each_class
def test_the_copy_shares_no_array(classes, convert, name):
    model = make(classes, name, kernel="rbf").fit(X, y)
    ours, theirs = (
        [value for value in vars(each).values() if isinstance(value, np.ndarray)]
        for each in (model, convert(model))
    )
    assert not any(np.shares_memory(a, b) for a in ours for b in theirs)


@each_way
def test_ridge_with_many_targets(classes, convert):
    check(classes["KernelRidge"]([1, 5], kernel="rbf").fit(X, X[:, :2] ** 2), convert, NEW)


@each_way
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("n_components", [None, 6])
def test_kernel_pca_and_its_inverse(classes, convert, kernel, n_components):
    # We convert an inverse only where the training mean, which scikit-learn leaves out, is zero.
    rows = X + 3 if classes is THEIRS else X - X.mean(axis=0)
    model = classes["KernelPCA"](n_components, kernel=kernel, fit_inverse_transform=True).fit(rows)
    converted, scores = check(model, convert, rows[:9] + 0.1, 1e-6), model.transform(NEW)
    assert_allclose(converted.inverse_transform(scores), model.inverse_transform(scores), 0, 1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_an_arrived_kernel_pca_has_what_ours_adds(kernel):
    rows = gaussian(X, X) if kernel == "precomputed" else X + 20
    ours = gramian.KernelPCA(3, kernel=kernel).fit(rows)
    arrived = from_sklearn(decomposition.KernelPCA(3, kernel=kernel).fit(rows))
    assert_allclose(arrived.explained_variance_ratio_, ours.explained_variance_ratio_)
    if kernel != "precomputed":
        assert_allclose(arrived.score_samples(NEW + 20), ours.score_samples(NEW + 20), atol=1e-6)


def test_an_arrived_model_can_be_fitted_further():
    arrived = from_sklearn(libsvm.SVC().fit(X, y)).set_params(C=3, warm_start=True).fit(X, y)
    expected = gramian.SVC(C=3).fit(X, y).dual_objective_
    assert_allclose(arrived.dual_objective_, expected, rtol=1e-4)
    with pytest.raises(ValueError, match=r"return_std.*from scikit-learn"):
        from_sklearn(kernel_ridge.KernelRidge().fit(X, y)).predict(X, return_std=True)


def test_what_scikit_learn_ignores_stays_without_effect():
    for name in OTHERS:
        extra = {"gamma": 0.05, "unknown": 1}
        model = make(THEIRS, name, kernel="rbf", kernel_params=extra).fit(X, y)
        check(model, from_sklearn, NEW)
    check(kernel_ridge.KernelRidge(gamma=2).fit(X, y), from_sklearn, NEW)
    model = libsvm.SVC().fit(X, y)
    model.intercept_ += 1
    check(model.set_params(gamma=9), from_sklearn, NEW)


@pytest.mark.parametrize(
    "model",
    [
        gramian.SVC(kernel=kernels.RBF(sigma=2)),
        gramian.SVC(kernel=kernels.Matern(nu=np.inf), gamma=None),
        gramian.SVR(kernel=kernels.Polynomial(2.0)),
        gramian.SVR(kernel="polynomial", degree=2.0),
        gramian.NuSVR(kernel=kernels.Linear()),
        gramian.KernelRidge(kernel="rbf", gamma="scale", n_components=30, random_state=0),
        gramian.KernelRidge(kernel="poly", kernel_params={"degree": 2}),
        gramian.KernelRidgeCV(kernel="laplacian", gamma="scale"),
        gramian.KernelPCA(0.8, kernel="rbf", gamma="auto"),
        gramian.KernelPCA(3, kernel="cosine", gamma="scale"),
        gramian.KernelPCA(3, kernel="sigmoid", gamma=2),
        gramian.Nystroem(kernels.RBF(), gamma="scale", n_components=9, landmarks="pivoted"),
        OneVsRestClassifier(gramian.SVC(kernel=kernels.Polynomial(2))),
    ],
    ids=repr,
)
def test_our_own_settings_become_theirs(model):
    converted = check(clone(model).fit(X, y), to_sklearn, NEW)
    if getattr(model, "kernel", None) != "sigmoid":  # too indefinite for scikit-learn's fit
        clone(converted).fit(X, y)


def test_float32_rows_keep_our_precision():
    rows = (X + 100).astype(np.float32)
    check(gramian.KernelRidge().fit(rows, y), to_sklearn, rows, atol=1e-6)


def test_outputs_near_zero_are_not_taken_for_a_loss_of_digits():
    check(gramian.OneClassSVM(kernel="linear").fit(X - X.mean(axis=0)), to_sklearn, NEW)


def test_a_model_in_the_first_format_leaves():
    for name in ("SVC-callable", "KernelPCA", "KernelRidge-precomputed", "SVC-linear-sparse"):
        model, queries, _ = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
        if name == "KernelPCA":
            model.set_params(fit_inverse_transform=False)
        assert_same_outputs(model, to_sklearn(model), queries)


CONTAINERS = {
    "pipeline": lambda c: make_pipeline(StandardScaler(), make(c, "KernelPCA"), c["SVC"]()),
    "union": lambda c: make_union(make(c, "KernelPCA"), make(c, "Nystroem")),
    "columns": lambda c: make_pipeline(
        make_column_transformer((make(c, "Nystroem"), [0, 1]), remainder=c["KernelPCA"](1)), Ridge()
    ),
    "one-vs-rest": lambda c: OneVsRestClassifier(c["SVC"]()),
    "one-vs-one": lambda c: OneVsOneClassifier(c["NuSVC"]()),
    "search": lambda c: GridSearchCV(
        make_pipeline(c["SVC"]()), {"svc": [c["SVC"](), c["NuSVC"]()]}, cv=2
    ),
    "calibrated": lambda c: CalibratedClassifierCV(c["SVC"](), cv=2),
    "bagging": lambda c: BaggingClassifier(c["SVC"](), 2, random_state=0),
    "stacking": lambda c: StackingClassifier([("a", c["SVC"]())], c["SVC"](), cv=2),
    "voting": lambda c: VotingRegressor([("a", c["SVR"]()), ("b", c["KernelRidge"]())]),
    "target": lambda c: TransformedTargetRegressor(c["SVR"](), transformer=StandardScaler()),
}


@each_way
@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(classes, convert, container):
    model = CONTAINERS[container](classes).fit(X, y)
    converted = check(model, convert, NEW)
    assert type(converted) is type(model)
    clone(converted).fit(X, y)


def test_a_search_gives_its_best_model():
    steps = make_pipeline(StandardScaler(), gramian.SVC())
    search = gramian.KernelSearchCV(steps, {"svc__kernel": [kernels.RBF(1), kernels.RBF(0.1)]})
    assert type(check(search.fit(X, y), to_sklearn, NEW)[-1]) is libsvm.SVC
    check(OneVsRestClassifier(clone(search)).fit(X, y), to_sklearn, NEW)


def test_our_own_containers_take_converted_parts():
    search = gramian.KernelSearchCV(libsvm.SVC(), {"C": [1, 2]}, cv=2)
    for model in (search, gramian.LocalClassifier(libsvm.SVC())):
        converted = from_sklearn(model.fit(X, y))
        assert b"sklearn.svm" not in pickle.dumps(converted)
        assert_same_outputs(model, converted, NEW)


def test_a_model_that_needs_no_conversion_is_copied():
    for model, convert in [(gramian.SVC(), from_sklearn), (libsvm.SVC(), to_sklearn)]:
        converted = convert(model.fit(X, y))
        assert converted is not model
        assert_same_outputs(model, converted, NEW)


class MySVC(gramian.SVC):
    pass


TIMESTAMPS = np.column_stack([X, 1.7e9 + 1e6 * np.random.default_rng(0).normal(size=len(X))])


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (gramian.SVC(kernel="laplacian"), X, "kernel='laplacian'"),
        (gramian.KernelRidge(kernel="matern"), X, "kernel='matern'"),
        (gramian.KernelPCA(kernel=kernels.RBF() + kernels.Linear()), X, "kernel=Sum"),
        (gramian.SVR(kernel=kernels.Columns(kernels.RBF(), [0, 1])), X, "kernel=Columns"),
        (gramian.SVR(gamma=[1, 2, 3, 4]), X, "because of gamma"),
        (gramian.SVR(kernel="poly", degree=1.5), abs(X), "degree=1.5"),
        (gramian.SVC(decision_function_shape="ovo"), X, "break_ties=True"),
        (gramian.SVC(class_weight={0: 0}), X, "class_weight"),
        (gramian.KernelRidge(fit_intercept=True), X, "fit_intercept=True"),
        (gramian.KernelRidge(kernel=gaussian), X, "kernel=<function gaussian.*two rows"),
        (gramian.KernelPCA(fit_inverse_transform=True), X + 1, "fit_inverse_transform=True"),
        (gramian.KernelPCA(kernel="rbf", pre_image="fixed_point"), X, "pre_image='fixed_point'"),
        (gramian.SVC(kernel="linear"), TIMESTAMPS, "kernel='linear'.*Scale the features"),
        (gramian.KernelRidge(), TIMESTAMPS, "kernel='linear'.*Scale the features"),
        (gramian.KernelPCA(3), TIMESTAMPS, "kernel='linear'.*Scale the features"),
        (gramian.KernelRidge(kernel="rbf"), X + 1e7, "kernel='rbf'.*Scale the features"),
        (gramian.KernelLogisticRegression(), X, "no class that KernelLogisticRegression"),
        (gramian.LocalClassifier(gramian.SVC()), X, "no class that LocalClassifier"),
        (MySVC(), X, "no class that MySVC"),
        (gramian.KernelSearchCV(gramian.SVC(), {"C": [1]}, refit=False), X, "refit=False"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_scikit_learn_cannot_express_is_refused_by_name(model, rows, message):
    with pytest.raises(ValueError, match=message):
        to_sklearn(make_pipeline(copy.deepcopy(model)).fit(rows, y))


def test_labels_that_scikit_learn_has_shifted_are_refused():
    with pytest.raises(ValueError, match="sample_weight"):
        from_sklearn(libsvm.SVC().fit(X, y, sample_weight=1.0 * (y > 0)))


@each_way
def test_a_model_without_a_fitted_kernel_estimator_is_refused(classes, convert):
    with pytest.raises(NotFittedError, match="no fitted SVC"):
        convert(make_pipeline(classes["SVC"]()))
    for model in (Ridge().fit(X, y), "model.joblib", classes["SVC"], None):
        with pytest.raises(TypeError, match="model must be a fitted SVC"):
            convert(model)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("name", SVMS)
def test_m2cgen_writes_code_with_our_decision_values(name, kernel):
    m2cgen = pytest.importorskip("m2cgen")
    model = OURS[name](kernel=kernel).fit(X[:24], y[:24] % (2 if name == "NuSVC" else 4))
    namespace = {}
    exec(m2cgen.export_to_python(to_sklearn(model)), namespace)
    if name == "SVC":
        model.set_params(decision_function_shape="ovo")
    expected = getattr(model, "decision_function", model.predict)(NEW[:5])
    assert_allclose([namespace["score"](row) for row in NEW[:5]], expected, atol=1e-8)


def test_given_landmarks_set_the_number_of_components():
    ours = gramian.Nystroem(landmarks=X[:5] + 1).fit(X)
    assert gramian.to_sklearn(ours).n_components == 5
