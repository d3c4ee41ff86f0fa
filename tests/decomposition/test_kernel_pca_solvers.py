"""Every route to the eigenpairs, against float64 NumPy on hard spectra."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score

from gramian import KernelPCA
from gramian._runtime import tuning
from gramian._runtime.blas import single_threaded_blas

N = 900


@pytest.fixture(autouse=True)
def _quiet_blas():
    """The references' BLAS threads would only spin against other work at these sizes."""
    with single_threaded_blas():
        yield


@pytest.fixture(params=["small", "large"])
def size_class(request, monkeypatch):
    """Also take the path of large problems: a start from a sample, and float32 passes."""
    if request.param == "large":
        monkeypatch.setattr(tuning, "MANY_ROWS", 0)
        monkeypatch.setattr(tuning, "CACHED_ROWS", 0)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def centre(K):
    K = K - K.mean(axis=0)
    return K - K.mean(axis=1)[:, None]


def rbf_minus_one(X, gamma):
    """Centring removes the 1, and this form loses no digits to it."""
    return np.expm1(-gamma * cdist(X, X, "sqeuclidean"))


def assert_leading_pairs(model, X, K, accuracy=1e-6):
    """Check the eigenpairs and the projection in a way that allows for repeated eigenvalues."""
    values, vectors = np.linalg.eigh(centre(K))
    values, vectors = values[::-1], vectors[:, ::-1]
    found, count = model.eigenvalues_, len(model.eigenvalues_)
    assert_allclose(found, np.maximum(values[:count], 0), accuracy, 2e-12 * values[0])
    V = model.eigenvectors_[:, found > 0]
    assert_allclose(V.T @ V, np.eye(V.shape[1]), atol=1e-8)
    is_other = np.abs(values[:, None] - found[found > 0]) > 1e-7 * values[0]
    assert np.linalg.norm(is_other * (vectors.T @ V), axis=0).max() < 10 * accuracy
    scores = model.eigenvectors_ * np.sqrt(found)
    assert_allclose(model.transform(X), scores, atol=10 * accuracy * np.abs(scores).max())


CLUSTER = normal(N // 30, 2)
RBF_CASES = {
    "smooth": (normal(N, 3), 0.3),
    "many features": (normal(N, 60), 0.02),
    "nearly the identity": (normal(N, 30), 0.4),
    "the identity": (50.0 * np.arange(N)[:, None], 1),
    "tiny gamma": (normal(N, 30), 1e-9),
    "30 equal clusters": (np.vstack([CLUSTER + 100 * i for i in range(30)]), 0.5),
    "five distinct rows": (np.repeat(normal(5, 3), N // 5, axis=0), 0.5),
    "a grid": (np.arange(N, dtype=float)[:, None], 0.01),
    "a far clump": (np.vstack([normal(N - 6, 8), np.full((6, 8), 30.0)]), 0.6),
}


@pytest.mark.usefixtures("size_class")
@pytest.mark.parametrize("count", [2, 20, 30])
@pytest.mark.parametrize("case", RBF_CASES)
def test_hard_rbf_spectra(case, count):
    X, gamma = RBF_CASES[case]
    # A limit on the passes rules out a switch to the dense route.
    model = KernelPCA(count, kernel="rbf", gamma=gamma, max_iter=2000).fit(X)
    assert_leading_pairs(model, X, rbf_minus_one(X, gamma))


@pytest.mark.usefixtures("size_class")
@pytest.mark.parametrize("count", [3, 25, None])
def test_indefinite_kernel(count):
    X = normal(N, 4)
    model = KernelPCA(count, kernel="sigmoid", gamma=0.5, coef0=1).fit(X)
    assert_leading_pairs(model, X, np.tanh(0.5 * X @ X.T + 1))
    assert 0 < model.explained_variance_ratio_.sum() <= 1 + 1e-12


@pytest.mark.usefixtures("size_class")
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("count", [4, 30, None])
def test_low_rank_kernel_at_any_scale(count, scale):
    X = normal(N, 3) * scale
    model = KernelPCA(count, kernel="poly", gamma=1, coef0=0).fit(X)
    assert np.count_nonzero(model.eigenvalues_) == min(count or 10, 10)
    assert_leading_pairs(model, X, (X @ X.T) ** 3)


def test_all_components_of_a_smooth_kernel():
    X = normal(N, 2)
    assert_leading_pairs(KernelPCA(kernel="rbf").fit(X), X, rbf_minus_one(X, 0.5))


@pytest.mark.usefixtures("size_class")
@pytest.mark.parametrize("gamma", [0.1, 1e-7])
def test_float32_input(gamma):
    X = normal(N, 6).astype(np.float32)
    model = KernelPCA(4, kernel="rbf", gamma=gamma).fit(X)
    assert model.transform(X).dtype == np.float32
    assert_leading_pairs(model, X, rbf_minus_one(X, gamma), 1e-5)


@pytest.mark.parametrize("count", [8, None])
def test_float32_rounding_in_a_precomputed_kernel_is_not_a_component(count):
    X = (normal(N, 3) + 5).astype(np.float32)
    assert np.count_nonzero(KernelPCA(count, kernel="precomputed").fit(X @ X.T).eigenvalues_) == 3


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("n", "d", "count"), [(N, 6, None), (40, 300, None), (N, 700, 3), (N, 2000, 3)]
)
def test_linear_kernel_with_an_offset(n, d, count, form):
    X = normal(n, d) * (np.abs(normal(n, d, seed=1)) > 1.5) * np.logspace(0, -3, d)
    X[:, 0] += 1e7
    centred = X - X.mean(axis=0)
    assert_leading_pairs(KernelPCA(count).fit(form(X)), form(X), centred @ centred.T)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 15), st.sampled_from([0, 0.5, 0.95]))
def test_any_spectrum(seed, count, repeats, decay):
    n = 450
    basis = np.linalg.qr(centre(normal(n, n, seed=seed))[:, :120])[0]
    values = np.concatenate([decay ** (np.arange(100) // repeats), -3 * np.ones(20)])
    K = (basis * values) @ basis.T
    model = KernelPCA(count, kernel="precomputed", random_state=seed).fit(K)
    assert_leading_pairs(model, K, K)


@pytest.mark.parametrize("spread", [0, 1e-12, 1e-9, 1e-6, 1e-4, 1e-2])
@pytest.mark.parametrize(
    ("first", "copies"), [(2, 4), (9, 5), (50, 9), (0, 17), (5, 40), (30, 18), (40, 33)]
)
def test_more_copies_of_an_eigenvalue_than_a_narrow_block_holds(first, copies, spread):
    n = 450
    basis = np.linalg.qr(centre(normal(n, n))[:, :200])[0]
    values = 0.8 ** np.insert(np.arange(201.0 - copies), first, [first] * (copies - 1))
    values *= 1 + spread * np.linspace(1, 0, 200)
    K = (basis * values) @ basis.T
    model = KernelPCA(60, kernel="precomputed", max_iter=2000).fit(K)
    assert_allclose(model.eigenvalues_, values[:60], 1e-6)


@pytest.mark.parametrize("max_iter", [1, 2, 3, 8])
def test_the_search_for_more_copies_under_any_limit(max_iter):
    X = np.eye(60)[np.arange(N) % 60]
    model = KernelPCA(50, kernel="rbf", gamma=1, max_iter=max_iter)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(X)
    assert not caught or max_iter < 8
    assert_allclose(model.eigenvalues_[: 4 if caught else 50], -15 * np.expm1(-2))


@pytest.mark.parametrize("count", [30, 60])
def test_many_components_of_a_stored_kernel_with_many_rows(count):
    X = normal(3000, 10) @ normal(10, 50, seed=1) / 3
    model = KernelPCA(count, kernel="rbf").fit(X)
    V, K = model.eigenvectors_, centre(rbf_minus_one(X, 1 / 50))
    assert_allclose(K @ V, V * model.eigenvalues_, atol=1e-6)
    assert_allclose(model.eigenvalues_, eigsh(K, count)[0][::-1], 1e-6)


def test_sparse_columns_with_an_offset_and_a_zero():
    X = normal(100, 400) * np.linspace(1, 3, 400) + 1e5
    X[0] = 0
    U, lengths, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    scores = KernelPCA(5).fit(sparse.csr_array(X)).transform(sparse.csr_array(X))
    assert_allclose(np.abs(scores[:, 1:]), np.abs(U * lengths)[:, 1:5], atol=2e-5)


@pytest.mark.parametrize("share", [0.3, 0.8, 0.99])
@pytest.mark.parametrize("kernel", ["rbf", "sigmoid", "linear"])
def test_a_share_of_the_variance(kernel, share):
    X = normal(N, 5)
    K = {"rbf": rbf_minus_one(X, 0.2), "sigmoid": np.tanh(0.2 * X @ X.T + 1), "linear": X @ X.T}
    values = np.maximum(np.linalg.eigvalsh(centre(K[kernel]))[::-1], 0)
    ratios = values / values.sum()
    expected = ratios[: np.count_nonzero(np.cumsum(ratios) < share) + 1]
    assert_allclose(KernelPCA(share, kernel=kernel).fit(X).explained_variance_ratio_, expected)


@pytest.mark.usefixtures("size_class")
def test_iteration_repeats_and_agrees_with_the_dense_route():
    X = normal(N, 4) * [2, 1.5, 1, 0.5]
    first, second = (KernelPCA(5, kernel="rbf").fit(X) for _ in range(2))
    dense = KernelPCA(5, kernel="rbf", eigen_solver="dense").fit(X)
    assert dense.n_iter_ == 1 < first.n_iter_ < 15
    assert_array_equal(first.eigenvectors_, second.eigenvectors_)
    assert_allclose(first.eigenvectors_, dense.eigenvectors_, atol=1e-7)
    assert_allclose(first.explained_variance_ratio_, dense.explained_variance_ratio_, 1e-10)
    tight = KernelPCA(5, kernel="rbf", tol=1e-13).fit(X)
    assert_allclose(tight.eigenvectors_, dense.eigenvectors_, atol=1e-12)


@pytest.mark.usefixtures("size_class")
@pytest.mark.parametrize("max_iter", [1, 2])
def test_too_few_passes_warn(max_iter):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = KernelPCA(3, kernel="rbf", max_iter=max_iter).fit(normal(N, 10))
    assert model.n_iter_ == max_iter


@pytest.mark.parametrize(("shape", "count"), [((N,), 2), ((N,), 12), ((N,), 40), ((150, 6), 5)])
def test_a_stubborn_spectrum_is_factorised(shape, count):
    X = np.indices(shape, dtype=float).reshape(len(shape), -1).T
    model = KernelPCA(count, kernel="rbf", gamma=1).fit(X)
    assert_leading_pairs(model, X, rbf_minus_one(X, 1))


@pytest.mark.parametrize(
    ("params", "alternative"),
    [
        ({}, "n_components"),
        ({"n_components": 2, "eigen_solver": "dense"}, "eigen_solver='auto'"),
        ({"n_components": 2, "fit_inverse_transform": True}, "fixed_point"),
    ],
)
def test_work_beyond_memory_is_refused(params, alternative):
    with pytest.raises(MemoryError, match=f"needs [0-9,.]+ GB.*{alternative}"):
        KernelPCA(kernel="rbf", **params).fit(normal(1_000_000, 1))


def test_linear_kernel_needs_no_gram_matrix():
    X = normal(1_000_000, 2) * [2, 1]
    assert_allclose(KernelPCA().fit(X).eigenvalues_ / len(X), [4, 1], 0.01)


def test_learned_inverse_checks_its_ridge_solve():
    X = load_breast_cancer().data
    model = KernelPCA(5, kernel="poly", degree=2, fit_inverse_transform=True)
    with pytest.warns(ConvergenceWarning, match="learned inverse.*Scale columns 23, 3"):
        scores = model.fit_transform(X)
    assert r2_score(X, model.inverse_transform(scores), multioutput="variance_weighted") > 0.9


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("large", [1, 4])
def test_small_columns_beside_any_number_of_large_ones(large, offset, form):
    Z = np.linalg.qr(centre(normal(80, 80))[:, :5])[0]
    spreads = np.array([1e10 / 2**i if i < large else 30 / 2**i for i in range(5)])
    model = KernelPCA(5).fit(form(Z * spreads + offset))
    assert_allclose(model.eigenvalues_, spreads**2, 1e-5)
