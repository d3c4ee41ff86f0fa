import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import kernel_approximation
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from gramian import Nystroem
from gramian.kernels import RBF


def rows(n=200, d=5, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


@pytest.mark.filterwarnings("ignore:n_components > n_samples")
@parametrize_with_checks(
    [Nystroem(), Nystroem(n_components=5, landmarks="pivoted"), Nystroem("precomputed")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "sigmoid", "chi2"])
def test_matches_scikit_learn(kernel):
    X = np.abs(rows())
    ours = Nystroem(kernel, n_components=20, random_state=3).fit(X)
    theirs = kernel_approximation.Nystroem(kernel, n_components=20, random_state=3).fit(X)
    assert_array_equal(ours.component_indices_, theirs.component_indices_)
    assert_array_equal(ours.components_, theirs.components_)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-8)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    kernel=st.sampled_from(["rbf", "linear", "poly", "cosine"]),
    landmarks=st.sampled_from(["uniform", "pivoted"]),
    count=st.integers(1, 60),
    d=st.sampled_from([1, 3, 50]),
    scale=st.sampled_from([1e-9, 1, 30]),
    sparse=st.booleans(),
)
def test_features_reproduce_the_kernel_among_landmarks(kernel, landmarks, count, d, scale, sparse):
    X = scale * np.repeat(rows(30, d), 2, axis=0)
    model = Nystroem(kernel, n_components=count, landmarks=landmarks, random_state=0)
    features = model.fit_transform(sp.coo_array(X) if sparse else X)
    chosen, K = model.component_indices_, pairwise_kernels(X, metric=kernel)
    assert len(set(chosen)) == count
    assert_allclose(
        features[chosen] @ features[chosen].T, K[chosen][:, chosen], atol=1e-7 * K.max()
    )


def test_pivoting_finds_small_clusters():
    X = np.vstack([0.1 * rows(2000, 2), 50 * rows(8, 2, seed=1)])
    errors = {}
    for landmarks in ("uniform", "pivoted"):
        features = Nystroem(n_components=30, landmarks=landmarks, random_state=0).fit_transform(X)
        errors[landmarks] = (1 - (features**2).sum(axis=1)).max()
    assert errors["pivoted"] < 1e-3
    assert errors["uniform"] > 0.9


@pytest.mark.parametrize("landmarks", ["uniform", "pivoted"])
def test_every_form_of_kernel_gives_the_same_features(landmarks):
    X, X_test = rows(40), rows(7, seed=1)
    params = {"n_components": 10, "landmarks": landmarks, "random_state": 0}
    expected = Nystroem(gamma=0.2, **params).fit(X).transform(X_test)
    for kernel in (RBF(0.2), rbf_kernel, lambda x, y: np.exp(-0.2 * np.sum((x - y) ** 2))):
        assert_allclose(Nystroem(kernel, **params).fit(X).transform(X_test), expected, atol=1e-10)
    model = pickle.loads(pickle.dumps(Nystroem("precomputed", **params).fit(rbf_kernel(X))))
    assert_allclose(model.transform(rbf_kernel(X_test, X)), expected, atol=1e-10)


@pytest.mark.parametrize("d", [2, 30])
def test_float32_features_stay_accurate_when_landmarks_are_close(d):
    X = rows(d=d).astype(np.float32)
    model = Nystroem(random_state=0).fit(X)
    assert model.transform(X).dtype == np.float32
    assert_allclose(model.transform(X), model.transform(X.astype(np.float64)), atol=2e-5)


def test_more_components_than_rows_warns():
    with pytest.warns(UserWarning, match="n_components > n_samples"):
        assert Nystroem().fit_transform(rows(12)).shape == (12, 12)


def test_too_many_landmarks_are_refused():
    with pytest.raises(MemoryError, match="Lower n_components"):
        Nystroem(n_components=10**6).fit(np.ones((10**6, 1)))


@pytest.mark.parametrize(
    "params",
    [
        {"n_components": 0},
        {"landmarks": None},
        {"n_jobs": "all"},
        {"gamma": 1, "kernel": rbf_kernel},
    ],
)
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        Nystroem(**params).fit(rows())
