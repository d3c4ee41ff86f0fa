"""What a fitted SVM says: agreement with scikit-learn, labels, probabilities and weights."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, LAYOUTS, clusters, dense, duals, gram, laid_out, margins, task
from sklearn import svm as libsvm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from gramian import SVC, SVR, NuSVC, OneClassSVM
from gramian.kernels import RBF


@pytest.mark.parametrize("store", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "params",
    [{}, {"kernel": "poly", "gamma": "auto", "coef0": 1}, {"kernel": "linear"}],
    ids=["rbf", "poly", "linear"],
)
def test_attributes_and_outputs_match_scikit_learn(svm, params, classes, store):
    X, y = task(svm, 100, classes, features=6)
    X, queries, y = store(X[:70] + 0.5), store(X[70:] + 0.5), y[:70]
    ours = svm(tol=1e-9, **params).fit(X, y)
    theirs = getattr(libsvm, svm.__name__)(tol=1e-9, **params).fit(X, y)
    names = "support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_ offset_ classes_"
    for name in [*names.split(), "shape_fit_", "fit_status_", "n_features_in_"]:
        assert hasattr(ours, name) == hasattr(theirs, name), name
        if hasattr(ours, name):
            a, b = getattr(ours, name), getattr(theirs, name)
            assert (sp.issparse(a), np.shape(a)) == (sp.issparse(b), np.shape(b)), name
            # LIBSVM keeps its kernel values in float32.
            assert_allclose(dense(a), dense(b), atol=1e-3, rtol=1e-3, err_msg=name)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert_allclose(margins(ours, queries), margins(theirs, queries), atol=1e-3)
    if svm is OneClassSVM:
        assert_allclose(ours.score_samples(queries), theirs.score_samples(queries), atol=1e-3)
    if hasattr(ours, "classes_"):
        for model in (ours, theirs):
            model.set_params(decision_function_shape="ovo", break_ties=False)
        assert_allclose(margins(ours, queries), margins(theirs, queries), atol=1e-3)
    assert_allclose(ours.predict(queries), theirs.predict(queries), atol=1e-3)


def test_parameters_and_defaults_are_those_of_scikit_learn(svm):
    theirs = getattr(libsvm, svm.__name__)().get_params()
    ours = svm().get_params()
    assert {name for name in theirs if ours[name] != theirs[name]} <= {"break_ties", "probability"}
    assert not hasattr(svm(**theirs).fit(*task(svm)), "predict_proba")


@pytest.mark.every_isa
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", KERNELS)
def test_decision_values_follow_from_the_attributes(name, layout):
    X, y = clusters(150, classes=4)
    X, kernel = laid_out(np.abs(X + 1), layout), KERNELS[name](3.0)
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X[:90], y[:90])
    K = gram(kernel, X, X[:90])
    expected = np.transpose([K[:, d.rows] @ d.values + d.intercept for d in duals(model, y[:90])])
    for queries in (X, dense(X), sp.csc_array(X), X[:1], X[:33]):
        assert_allclose(model.decision_function(queries), expected[: queries.shape[0]], atol=1e-10)


def straddle_boundaries(model, X):
    """Return points on both sides of a change of class, at distances down to float64's limit."""
    labels = model.predict(X)
    differ = labels != np.roll(labels, 1)
    inside, outside = X[differ][:24], np.roll(X, 1, axis=0)[differ][:24]
    label, points = labels[differ][:24], []
    for _ in range(48):
        points.append(middle := (inside + outside) / 2)
        same = (model.predict(middle) == label)[:, None]
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
    return np.vstack(points)


@pytest.mark.every_isa
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("name", "features"), [*((name, 4) for name in KERNELS), ("rbf", 140), ("laplacian", 40)]
)
def test_predict_follows_the_decision_function_right_up_to_the_boundary(
    name, features, layout, classes
):
    X, y = clusters(120, classes, features, spread=features**-0.5)
    X = laid_out(np.abs(X + 1), layout)
    model = SVC(kernel=KERNELS[name](8 / features), C=30).fit(X, y)
    queries = straddle_boundaries(model, dense(X))
    values = model.decision_function(queries)
    assert_array_equal(model.predict(queries), values > 0 if classes == 2 else values.argmax(1))

    model.set_params(decision_function_shape="ovo", break_ties=False)
    if classes > 2:
        first, second = np.triu_indices(classes, 1)
        winners = np.where(model.decision_function(queries) > 0, first, second)
        votes = (winners[:, :, None] == np.arange(classes)).sum(axis=1)
        assert_array_equal(model.predict(queries), votes.argmax(axis=1))


@pytest.mark.every_isa
@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "sigmoid"])
@pytest.mark.parametrize("C", [1e-30, 1, 1e4])
def test_predict_follows_the_decision_function_at_any_magnitude(kernel, C):
    X, y = clusters(90, classes=3)
    model = SVC(kernel=kernel, C=C).fit(X, y)
    rng = np.random.default_rng(0)
    queries = rng.normal(size=(2500, 4)) * 10 ** rng.choice([0, 0, 0, 1, 5, 25, -40.0], (2500, 1))
    assert_array_equal(model.predict(queries), model.decision_function(queries).argmax(axis=1))


@pytest.mark.parametrize("classifier", [SVC, NuSVC])
def test_tied_votes_go_to_the_more_confident_class_whatever_its_name(classifier):
    X, y = clusters(100, classes=6, spread=0.1)
    queries = clusters(800, seed=1)[0]
    model = classifier(gamma=0.4, tol=1e-9).fit(X, y)
    labels = model.predict(queries)
    assert_array_equal(labels, model.decision_function(queries).argmax(axis=1))
    assert_array_equal(labels, 5 - clone(model).fit(X, 5 - y).predict(queries))
    assert_array_equal(labels, model.set_params(decision_function_shape="ovo").predict(queries))
    assert np.any(labels != model.set_params(break_ties=False).predict(queries))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_row_gets_the_same_value_in_any_batch(svm, layout):
    X, y = task(svm, features=9)
    X = sp.csr_matrix(laid_out(X * (X > 0), layout))
    model = svm().fit(X, y)
    alone = [margins(model, X[[i]])[0] for i in range(12)]
    assert_allclose(alone, margins(model, X)[:12], atol=1e-12)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", lambda A, B: A @ B.T])
def test_svr_with_every_target_inside_the_tube_is_a_constant(kernel, store):
    X, y = store(np.eye(10)), np.linspace(5, 5.2, 10)
    model = SVR(kernel=kernel, epsilon=1).fit(X, y)
    assert model.support_.size == model.dual_coef_.shape[1] == 0
    assert_allclose(model.predict(X), 5.1)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("kernel", "offset"), [("rbf", 2e9), ("linear", 3e4), ("linear", 2e9)])
def test_an_offset_in_the_features_changes_nothing(svm, kernel, offset, store):
    if (svm, kernel) == (OneClassSVM, "linear"):
        kernel = "laplacian"  # a linear one-class model is measured from the origin
    X, y = task(svm)
    X = (X + offset) - offset
    model = svm(kernel=kernel, tol=1e-7)
    expected = margins(model.fit(X, y), X)
    moved = store(X + offset)
    assert_allclose(margins(model.fit(moved, y), moved), expected, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-100, 1e-22, 1e22, 1e100])
def test_the_default_gamma_undoes_the_unit_of_the_features(svm, unit):
    X, y = task(svm, 300)
    expected = margins(svm(tol=1e-7).fit(X, y), X)
    assert_allclose(margins(svm(tol=1e-7).fit(unit * X, y), unit * X), expected, atol=1e-5)


@pytest.mark.parametrize("n", [60, 500])
def test_targets_stay_in_float64_when_the_features_are_float32(n):
    X, y = task(SVR, n)
    X = X.astype(np.float32)
    expected = SVR(tol=1e-5).fit(X, y).predict(X)
    assert_allclose(SVR(tol=1e-5).fit(X, y + 1e8).predict(X) - 1e8, expected, atol=1e-3)


class TestWeights:
    @pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
    @pytest.mark.parametrize("kernel", ["rbf", "linear"])
    def test_a_weight_counts_copies_of_a_row(self, svm, kernel, store):
        X, y = task(svm, classes=3)
        counts = np.random.default_rng(0).integers(4, size=len(y))
        X += 1
        X[counts == 0] *= 50  # would change gamma="scale" if these rows counted
        model = svm(kernel=kernel, tol=1e-8)
        if "class_weight" in model.get_params():
            model.set_params(class_weight="balanced")
        weighted = clone(model).fit(store(X), y, sample_weight=counts)
        model.fit(X.repeat(counts, axis=0), y.repeat(counts))
        assert_allclose(margins(weighted, X[counts > 0]), margins(model, X[counts > 0]), atol=1e-5)
        assert counts[weighted.support_].all()
        assert_array_equal(dense(weighted.support_vectors_), X[weighted.support_])

    def test_a_weight_of_zero_deletes_a_row_and_column_of_a_precomputed_kernel(self, svm):
        X, y = task(svm)
        K, kept = gram(RBF(0.3), X), np.arange(len(y)) % 4 != 1
        model = svm(kernel="precomputed", tol=1e-8)
        expected = margins(model.fit(K[np.ix_(kept, kept)], y[kept]), K[:, kept])
        assert_allclose(margins(model.fit(K, y, sample_weight=kept), K), expected, atol=1e-6)

    @pytest.mark.parametrize("classifier", [SVC, NuSVC])
    def test_class_weights_are_sample_weights(self, classifier):
        X, y = clusters()
        model = classifier(gamma=0.3, tol=1e-8)
        plain = model.fit(X, y).decision_function(X)
        by_row = model.fit(X, y, sample_weight=np.where(y, 2.5, 1)).decision_function(X)
        by_class = model.set_params(class_weight={1: 2.5}).fit(X, y).decision_function(X)
        assert_allclose(by_class, by_row, atol=1e-6)
        assert np.abs(by_class - plain).max() > 0.05

    @pytest.mark.parametrize("absent", range(4))
    @pytest.mark.parametrize("classifier", [SVC, NuSVC])
    @pytest.mark.parametrize("params", [{}, {"break_ties": False}, {"kernel": "linear"}], ids=str)
    def test_a_class_without_weight_is_kept_but_never_predicted(self, classifier, params, absent):
        X, y = clusters(120, classes=4, spread=0.8)
        kept = y != absent
        model = classifier(tol=1e-8, **params)
        expected = model.fit(X[kept], y[kept]).predict(X)
        assert_array_equal(model.fit(X, y, sample_weight=kept).predict(X), expected)
        assert_array_equal(model.classes_, range(4))
        assert_array_equal(model.decision_function(X).shape, (120, 4))
        model.set_params(probability=True, random_state=0).fit(X, y, sample_weight=kept)
        assert_array_equal(model.predict_proba(X)[:, absent], 0)
        assert_array_equal(model.predict_log_proba(X)[:, absent], -np.inf)


@pytest.mark.parametrize("classifier", [SVC, NuSVC])
class TestProbabilities:
    @pytest.mark.every_isa
    @pytest.mark.parametrize("classes", [2, 5])
    def test_probabilities_do_not_change_predict(self, classifier, classes):
        X, y = clusters(300, classes=5, spread=0.5)
        y = y if classes == 5 else y == 0
        model = classifier(class_weight="balanced")
        raw, labels = model.fit(X, y).decision_function(X), model.predict(X)
        p = model.set_params(probability=True, random_state=0).fit(X, y).predict_proba(X)
        assert p.min() > 0
        assert_allclose(p.sum(axis=1), 1)
        assert_array_equal(model.predict(X), labels)
        assert (labels != p.argmax(axis=1)).any()
        assert_allclose(model.predict_log_proba(X), np.log(p))
        assert_array_equal(model.decision_function(X), raw)

    def test_two_classes_follow_the_fitted_sigmoid(self, classifier):
        X, y = clusters()
        model = classifier(probability=True, random_state=0).fit(X, y)
        exponent = model.probB_ - model.probA_ * model.decision_function(X)
        assert_allclose(model.predict_proba(X)[:, 0], 1 / (1 + np.exp(exponent)))

    def test_the_seed_decides(self, classifier):
        X, y = clusters(classes=3)
        first, again, other = (
            classifier(probability=True, random_state=seed).fit(X, y).predict_proba(X)
            for seed in (1, np.random.RandomState(1), 2)
        )
        assert_array_equal(first, again)
        assert not np.array_equal(first, other)

    @pytest.mark.parametrize("per_class", [1, 2, 3, 6])
    @pytest.mark.parametrize("gamma", [0.1, 5, 1000])
    def test_tiny_data_is_never_inverted(self, classifier, per_class, gamma):
        y = np.repeat([0, 1], per_class)
        X = (np.arange(len(y)) + 4.0 * y)[:, None]
        for seed in range(6):
            model = classifier(gamma=gamma, probability=True, random_state=seed).fit(X, y)
            p = model.predict_proba(X)[:, 1]
            assert p[y == 0].max() < 0.5 < p[y == 1].min()

    def test_log_loss_is_no_worse_than_scikit_learns(self, classifier):
        X, y = load_digits(return_X_y=True)
        train, test = (X[:500], y[:500]), X[500:]
        theirs = getattr(libsvm, classifier.__name__)(random_state=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # scikit-learn is dropping the option
            if "probability" in theirs.get_params():
                theirs.set_params(probability=True).fit(*train)
            else:
                theirs = CalibratedClassifierCV(theirs, ensemble=False).fit(*train)
            limit = log_loss(y[500:], theirs.predict_proba(test))
        ours = classifier(probability=True, random_state=0).fit(*train)
        assert log_loss(y[500:], ours.predict_proba(test)) <= 1.02 * limit  # the folds differ

    def test_they_need_the_option_at_fit(self, classifier):
        X, y = clusters()
        model = classifier().fit(X, y)
        assert not hasattr(model, "predict_proba")
        assert not hasattr(model, "predict_log_proba")
        with pytest.raises(NotFittedError, match="probability=False"):
            model.set_params(probability=True).predict_proba(X)


def test_nu_svc_has_probabilities_even_if_nu_is_infeasible_for_a_fold():
    X, y = clusters(9)[0], np.arange(9) < 2
    for seed in range(10):
        model = NuSVC(nu=4 / 9, probability=True, random_state=seed).fit(X, y)
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
        assert model.probA_[0] < 0
