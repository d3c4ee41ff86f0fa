"""Every estimator with the kernels for tables, against the same model on reference values."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_optimal, clusters, dense, gram, margins
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gramian import (
    SVC,
    SVR,
    KernelLogisticRegression,
    KernelPCA,
    KernelRidge,
    KernelSearchCV,
    NuSVC,
    NuSVR,
    Nystroem,
    OneClassSVM,
)
from gramian.kernels import RBF, Columns, Intersection, Laplacian, Linear, Polynomial, Tanimoto

X, LABELS = clusters(120, 3, 5)
X = np.abs(X + 1) * (X > -0.8)
FRAME = pd.DataFrame(X, columns=list("abcde"))
GAMMAS = np.array([0.5, 0, 0.1, 1, 0.2])
KERNELS = {
    "gammas": RBF(GAMMAS),
    "columns": Columns(RBF([1, 0.2]), [3, 0]) + Columns(Laplacian(0.3), slice(1, None)),
    "linear_columns": Columns(Linear(), [4, 1]),
    "scaled_linear_columns": 2 * Columns(Linear(), slice(1, 4)),
    "features": (Columns(Linear(), [0, 2]) + 1) * Columns(Polynomial(2, 0.2, 1), [1, 4]),
    "linear_plus_one": Linear() + 1,
    "tanimoto": Tanimoto(),
    "intersection": Intersection(),
}
MODELS = [
    *(svm(tol=1e-8) for svm in (SVC, NuSVC, SVR, NuSVR, OneClassSVM)),
    KernelRidge(),
    KernelLogisticRegression(tol=1e-8),
    KernelPCA(2),
]


def outputs(model, X):
    if not hasattr(model, "transform"):
        return margins(model, X)
    features = model.transform(X)
    return features @ features.T


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_model_equals_that_of_the_precomputed_kernel(model, name, store):
    kernel, train, y = KERNELS[name], X[:90], LABELS[:90]
    if isinstance(model, NuSVC):
        model = clone(model).set_params(nu=0.8)
    expected = clone(model).set_params(kernel="precomputed").fit(gram(kernel, train), y)
    model = clone(model).set_params(kernel=kernel).fit(store(train), y)
    actual = outputs(model, store(X))
    assert_allclose(actual, outputs(expected, gram(kernel, X, train)), atol=1e-4)
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), store(X)), actual)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", KERNELS)
def test_all_rows_as_landmarks_give_the_kernel(name, store):
    kernel = KERNELS[name]
    K = gram(kernel, X)
    mapping = Nystroem(kernel, n_components=len(X)).fit(store(X))
    assert_allclose(outputs(mapping, store(X)), K, atol=1e-6)
    ridge = KernelRidge(kernel=kernel, n_components=len(X)).fit(store(X), LABELS)
    expected = K @ np.linalg.solve(K + np.eye(len(X)), LABELS)
    assert_allclose(ridge.predict(store(X)), expected, atol=1e-4)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_ridge_keeps_small_selected_columns_beside_large_ones(store):
    data = X * [1e9, 1, 1, 1, 1]
    model = KernelRidge(kernel=Columns(Linear(), [0, 2, 3]) + 4).fit(store(data), LABELS)
    features = np.column_stack([data[:, [0, 2, 3]], np.full(len(X), 2)])
    sizes = np.linalg.norm(features, axis=0)
    stacked = np.vstack([features, np.eye(4)]) / sizes
    weights = np.linalg.lstsq(stacked, np.append(LABELS, np.zeros(4)), rcond=None)[0] / sizes
    assert_allclose(model.predict(store(data)), features @ weights, atol=1e-6)


@pytest.mark.every_isa
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("density", [0.03, 0.6])
@pytest.mark.parametrize(
    "kernel",
    [
        Tanimoto(),
        Intersection(),
        RBF(0.02) + 1,
        RBF(np.linspace(0, 0.05, 303)),
        Columns(Linear(), np.arange(303) % 7 > 0),
        Columns(Tanimoto(), slice(3, None)) * Columns(RBF(0.5), [0, 1, 2]),
        Columns(RBF(0.02), np.arange(302, 2, -2)) + Columns(Linear(), slice(3, 200)),
    ],
    ids=range(7),
)
def test_float32_and_integer_tiles_end_at_the_float64_optimum(kernel, density, store):
    rng = np.random.default_rng(0)
    data = (rng.random((600, 303)) < density).astype(float)
    data[:5] = 0
    if isinstance(kernel.get_params().get("k1"), Columns):
        data[:, :3] = rng.normal(size=(600, 3))
    y = np.argsort(np.argsort(data @ rng.normal(size=303) + rng.normal(size=600))) // 200
    model = SVC(kernel=kernel, C=3, break_ties=True).fit(store(data), y)
    assert_optimal(model, gram(kernel, data), y)
    new = store(np.abs(data + (data != 0) * rng.normal(size=data.shape)))
    assert_array_equal(model.predict(new), model.decision_function(new).argmax(axis=1))


@pytest.mark.parametrize("name", ["gammas", "columns", "tanimoto", "intersection"])
def test_float32_votes_agree_with_float64_on_the_boundary(name):
    model = SVC(kernel=KERNELS[name], C=30).fit(X, LABELS == 0)
    side = model.decision_function(X) > 0
    low, high = X[~side][:30].repeat(3, axis=0), np.tile(X[side][:30], (3, 1))
    for _ in range(28):
        middle = (low + high) / 2
        is_above = (model.decision_function(middle) > 0)[:, None]
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    assert not model.predict(low).any()
    assert model.predict(high).all()


@pytest.mark.parametrize("make", [SVR, KernelRidge, KernelLogisticRegression, KernelPCA, Nystroem])
def test_the_estimators_own_gamma_and_the_names(make):
    def fitted(**params):
        seeded = {"random_state": 0} if make is Nystroem else {}
        return outputs(make(**params, **seeded).fit(X, LABELS), X)

    gammas = GAMMAS.copy()
    model = make(kernel="rbf", gamma=gammas).fit(X, LABELS)
    before = outputs(model, X)
    gammas[:] = 7
    assert_array_equal(outputs(model, X), before)
    assert_array_equal(model.gamma_, GAMMAS)
    expected = fitted(kernel=RBF(GAMMAS))
    assert_array_equal(fitted(kernel="rbf", gamma=list(GAMMAS)), expected)
    assert_array_equal(fitted(kernel=RBF(), gamma=GAMMAS), expected)
    assert_array_equal(fitted(kernel=RBF(GAMMAS), gamma=GAMMAS), expected)
    assert_array_equal(fitted(kernel="tanimoto"), fitted(kernel=Tanimoto()))
    assert_array_equal(fitted(kernel="intersection"), fitted(kernel=Intersection()))
    for params, message in [
        ({"kernel": RBF(GAMMAS), "gamma": 0.5}, "two values"),
        ({"kernel": RBF(sigma=GAMMAS + 1), "gamma": GAMMAS}, "two values"),
        ({"kernel": "rbf", "gamma": GAMMAS[1:]}, "gamma has 4 values, but X has 5"),
        ({"kernel": "poly", "gamma": GAMMAS}, "takes one gamma"),
        ({"kernel": "linear", "gamma": -GAMMAS}, "gamma must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(**params)


def test_gamma_scale_follows_the_columns_and_the_weights():
    weights = np.arange(len(X)) % 3
    model = SVR(kernel=Columns(RBF(), ["e", "a"])).fit(FRAME, LABELS, sample_weight=weights)
    assert model.gamma_ == pytest.approx(1 / (2 * X[:, [4, 0]].repeat(weights, axis=0).var()))
    model = SVR(kernel=Columns(RBF([2, 3]), [4, 0])).fit(X, LABELS)
    assert_array_equal(model.gamma_, [3, 0, 0, 0, 2])


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_names_are_settled_by_the_fit(model):
    by_name = clone(model).set_params(kernel=Columns(RBF([1, 0.2]), ["d", "a"]))
    by_position = clone(model).set_params(kernel=Columns(RBF([1, 0.2]), [3, 0]))
    expected = outputs(by_position.fit(X, LABELS), X)
    by_name = pickle.loads(pickle.dumps(by_name.fit(FRAME, LABELS)))
    assert_array_equal(outputs(by_name, FRAME), expected)
    with pytest.raises(ValueError, match="feature names should match"):
        outputs(by_name, FRAME[list("edcba")])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(outputs(by_name, X), expected)
    with pytest.raises(ValueError, match="X has no column names"):
        by_name.fit(X, LABELS)


def test_negative_rows_are_refused_at_fit_and_at_predict():
    model = SVC(kernel=Columns(Intersection(), [0, 1])).fit(X * [1, 1, -1, 1, 1], LABELS)
    for action in (model.predict, lambda X: model.fit(X, LABELS)):
        with pytest.raises(ValueError, match="Negative values"):
            action(-X)


@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("model", [SVC(), SVR(tol=1e-7), KernelRidge()], ids=repr)
def test_a_search_over_nested_parameters_by_name(model, in_pipeline):
    kernel = Columns(RBF(), ["a", "d"]) * Columns(Tanimoto(), slice("b", "e")) + 1
    model, prefix = clone(model).set_params(kernel=kernel), ""
    if in_pipeline:
        model = make_pipeline(StandardScaler().set_output(transform="pandas"), model)
        prefix = f"{model.steps[-1][0]}__"
    grid = {
        "alpha" if f"{prefix}alpha" in model.get_params() else "C": [0.3, 3],
        "kernel__k1__k1__kernel__gamma": ["scale", np.array([1, 0.1]), [0, 2]],
        "kernel__k1__k1__columns": [["a", "d"], [4, 2]],
    }
    grid = {prefix + name: values for name, values in grid.items()}
    ours, theirs = (
        search(model, grid, cv=3, error_score="raise").fit(FRAME, LABELS)
        for search in (KernelSearchCV, GridSearchCV)
    )
    scores = ours.cv_results_["mean_test_score"]
    assert_allclose(scores, theirs.cv_results_["mean_test_score"], atol=1e-5)
    assert_allclose(ours.predict(FRAME), theirs.predict(FRAME), atol=1e-5)


@pytest.mark.parametrize("kernel", ["rbf", Columns(RBF(), slice(0, 5)) + Columns(Linear(), 1)])
def test_a_search_over_the_estimators_gammas(kernel):
    grid = {"gamma": [GAMMAS, GAMMAS[::-1], 0.3], "C": [1, 10]}
    ours, theirs = (
        search(SVR(kernel=kernel, tol=1e-7), grid, cv=3).fit(X, LABELS).cv_results_
        for search in (KernelSearchCV, GridSearchCV)
    )
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=1e-5)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_pre_images_follow_the_gamma_of_each_feature(store):
    units = np.array([1, 30, 0.01, 2, 1])
    plain = KernelPCA(20, kernel="rbf", gamma=0.2, pre_image="fixed_point").fit(X)
    model = clone(plain).set_params(gamma=0.2 / units**2).fit(store(X * units))
    restored = model.inverse_transform(model.transform(store(X[:20] * units)))
    assert_allclose(restored / units, plain.inverse_transform(plain.transform(X[:20])), atol=1e-3)


def test_inverses_that_cannot_work_are_refused():
    for name in ("gammas", "columns", "linear_columns", "intersection"):
        with pytest.raises(ValueError, match="Cannot fit_inverse_transform"):
            KernelPCA(5, kernel=KERNELS[name], fit_inverse_transform=True).fit(X)
    with pytest.raises(ValueError, match="needs the RBF kernel"):
        KernelPCA(2, kernel=Columns(RBF(), [0, 1]), pre_image="fixed_point").fit(X)
    model = KernelPCA(20, kernel=Tanimoto() + 1, fit_inverse_transform=True, alpha=1e-6).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), dense(X), atol=0.05)


@pytest.mark.parametrize(
    ("columns", "gammas"),
    [
        (((0, 1), (5, 6)), (1.0, 2.0)),
        (((-1, 1),), (1.0, 2.0)),
        (((3, 4), (0, 1)), (1.0, 2.0)),
        (((0, 2), (1, 3)), ()),
        (((2, 2),), ()),
        (((0.0, 2.0),), ()),
        ((0, 2), ()),
        (((0, 2),), (1.0,)),
        ((), (1.0, 2.0)),
        (((0, 2),), (1.0, -2.0)),
        (((0, 2),), (1.0, np.nan)),
        (((0, 2),), ("1", "2")),
    ],
)
@pytest.mark.parametrize("make", [SVR, KernelRidge])
def test_damaged_columns_and_gammas_are_refused_on_loading(make, columns, gammas):
    state = make(kernel=Columns(RBF([1, 2]), [0, 3])).fit(X, LABELS).__getstate__()
    assert state["_kernel"][-2:] == (((0, 1), (3, 4)), (1.0, 2.0))
    state["_kernel"] = (*state["_kernel"][:-2], columns, gammas)
    with pytest.raises(ValueError, match="damaged"):
        make().__setstate__(state)
