"""`KernelPCA.score_samples` against float64 NumPy and against PCA's reconstruction error."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, dense, gram
from saved_models import functions
from saved_models.write import FOLDER
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gramian import KernelPCA
from gramian.kernels import RBF, Columns, Linear, Tanimoto

ALL_KERNELS = {name: make(2.0) for name, make in KERNELS.items()} | {
    "columns": Columns(RBF([0.5, 2]), [2, 0]) * Columns(Tanimoto(), slice(1, None)) + 1,
    "scaled_linear": 2 * Linear(),
}


def rows(count, width=5, seed=0):
    X = np.random.default_rng(seed).normal(size=(count, width)) * np.linspace(2, 0.5, width)
    return np.maximum(X, 0)


def by_definition(function, X, queries, count):
    """Return minus the squared distances, from one Gram matrix of all rows."""
    K, n = function(np.vstack([dense(X), dense(queries)])), X.shape[0]
    means = K[:, :n].mean(axis=1)
    K = K - means - means[:, None] + means[:n].mean()
    values, vectors = np.linalg.eigh(K[:n, :n])
    scores = K[n:, :n] @ vectors[:, -count:] / np.sqrt(values[-count:])
    return (scores**2).sum(axis=1) - K.diagonal()[n:]


def by_pca(X, queries, count):
    pca = PCA(count, svd_solver="full").fit(X)
    return -((queries - pca.inverse_transform(pca.transform(queries))) ** 2).sum(axis=1)


@pytest.mark.parametrize("store", [np.asarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("name", ALL_KERNELS)
def test_each_kernel_follows_the_definition_in_any_batch(name, store):
    kernel, X, queries = ALL_KERNELS[name], store(rows(60)), store(rows(70, seed=1))
    model = KernelPCA(3, kernel=kernel).fit(X)
    found = model.score_samples(queries)
    assert found.dtype == np.float64
    assert_allclose(found, by_definition(lambda Z: gram(kernel, Z), X, queries, 3), atol=1e-10)
    singly = [model.score_samples(queries[i : i + 1])[0] for i in range(70)]
    assert_array_equal(singly, found)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_iterated_model_follows_the_definition(dtype):
    X, queries = rows(3200).astype(dtype), rows(30, seed=1).astype(dtype)
    model = KernelPCA(4, kernel="poly", degree=2, gamma=0.2).fit(X)
    assert model.n_iter_ > 1
    features = KERNELS["poly"](1).set_params(degree=2, gamma=0.2).feature_map
    expected = by_pca(features(dense(X)), features(dense(queries)), 4)
    assert_allclose(model.score_samples(queries), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e8, 1), (1e8, 1e3), (0, 1e9), (1e6, 1e9)])
def test_the_linear_kernel_gives_the_reconstruction_error(store, offset, unit):
    X, queries = (rows(n, seed=n) * [unit, 1, 1, 1, 1] + offset for n in (80, 20))
    found = KernelPCA(3).fit(store(X)).score_samples(store(queries))
    assert_allclose(found, by_pca(X - offset, queries - offset, 3), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_wide_sparse_rows_give_the_reconstruction_error(offset):
    Z = sp.random(50, 3000, density=0.005, random_state=0).toarray()
    Z[:, 0] += 1
    shifted = sp.csr_array(Z + offset * (np.arange(3000) == 0))
    model = KernelPCA(10).fit(shifted[:40])
    assert model._axes is None
    for queries in (shifted, shifted.toarray()):
        assert_allclose(model.score_samples(queries), by_pca(Z[:40], Z, 10), rtol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "additive_chi2", functions.gaussian])
def test_rows_in_the_span_score_zero_and_never_more(kernel):
    X = 5 * rows(25)
    found = KernelPCA(kernel=kernel).fit(X).score_samples(X)
    assert found.max() <= 0
    assert found.min() > -1e-7


@pytest.mark.parametrize(("kernel", "expected"), [("linear", -2), ("rbf", 2 / np.e - 2)])
@pytest.mark.parametrize("count", [None, 2])
def test_without_components_it_is_the_distance_to_the_mean(kernel, expected, count):
    model = KernelPCA(count, kernel=kernel).fit(np.ones((4, 2)))
    assert_allclose(model.score_samples([[0, 0], [1, 1]]), [expected, 0], atol=1e-14)


def test_functions_of_matrices_and_of_rows():
    X, queries = 8 * rows(40), (8 * rows(70, seed=1)).astype(np.uint8)  # whose squares would wrap
    model = KernelPCA(3, kernel=functions.gaussian).fit(X)
    expected = by_definition(lambda Z: gram(RBF(1 / 400), Z), X, queries, 3)
    assert_allclose(model.score_samples(queries), expected, atol=1e-12)
    model = KernelPCA(3, kernel=lambda a, b: np.exp(-((a - b) ** 2).sum() / 400)).fit(X)
    assert_allclose(model.score_samples(queries), expected, atol=1e-12)


def test_a_function_of_texts():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    texts = ["ab", "abc", "xy", "xyz", "a", "cab", "zb", "q"]
    bits = np.array([[letter in text for letter in "abcqxyz"] for text in texts], float)
    model = KernelPCA(2, kernel=shared_letters).fit(texts[:5])
    assert_allclose(model.score_samples(texts), by_pca(bits[:5], bits, 2), atol=1e-12)


def test_kernels_without_a_diagonal_are_refused():
    X = rows(30)
    with pytest.raises(ValueError, match="from all rows of its second argument"):
        KernelPCA(2, kernel=functions.centred).fit(X).score_samples(X)
    model = KernelPCA(2, kernel="precomputed")
    assert not hasattr(model, "score_samples")
    with pytest.raises(AttributeError) as caught:
        model.fit(X @ X.T).score_samples(X @ X.T)
    assert "precomputed kernel does not hold" in str(caught.value.__cause__)
    with pytest.raises(NotFittedError):
        KernelPCA().score_samples(X)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_pipeline_offers_it_and_a_new_fit_forgets_the_old(kernel):
    X = pd.DataFrame(rows(50), columns=list("abcde"))
    model = KernelPCA(2, kernel=kernel)
    model.fit(X + 3).score_samples(X)
    scaled = StandardScaler().fit_transform(X)
    expected = clone(model).fit(scaled).score_samples(scaled)
    assert_array_equal(make_pipeline(StandardScaler(), model).fit(X).score_samples(X), expected)


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("KernelPCA*.pickle")), ids=lambda p: p.stem)
def test_earlier_models_offer_it(path):
    model, queries, _ = pickle.loads(path.read_bytes())
    expected = clone(model).fit(model.X_fit_).score_samples(queries)
    assert_allclose(model.score_samples(queries), expected, atol=1e-12)


def test_a_functions_values_are_computed_once_and_not_held(monkeypatch):
    sizes = []

    def counted(A, B):
        sizes.append(len(A) * len(B))
        return A @ B.T

    model = KernelPCA(2, kernel=counted).fit(rows(500))
    queries = rows(4000, seed=1)
    monkeypatch.setattr("gramian._runtime.tuning.BLOCK_VALUES", 2**15)
    sizes.clear()
    model.score_samples(queries)
    assert max(sizes) <= 2**15
    assert sum(sizes) < 1.1 * 500 * 4000
