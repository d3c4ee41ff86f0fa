"""Every kernel, precision, layout and sink against direct differences in float64."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import KERNELS, LAYOUTS, NON_NEGATIVE, SHIFT_INVARIANT, dense, gram, laid_out

from gramian.kernels import RBF, Cosine, Laplacian, Linear, Matern, Polynomial, Sigmoid

pytestmark = pytest.mark.every_isa

TOLERANCE = {np.float32: 2e-5, np.float64: 2e-13}
every_dtype = pytest.mark.parametrize("dtype", TOLERANCE)
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def rows(n, d, name="", seed=0):
    """Return rows of length about 1, with a few zeros."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.9) / np.sqrt(d)
    return np.abs(X) if name in NON_NEGATIVE else X


def assert_near(actual, expected, dtype, size):
    assert (actual.shape, actual.dtype) == (expected.shape, dtype)
    assert np.abs(actual - expected).max() <= TOLERANCE[dtype] * size


def assert_all_routes_agree(kernel, X, split, columns=2, K=None):
    """Check the square and the oblong Gram matrix, both products and the diagonal."""
    dtype, K = X.dtype.type, gram(kernel, X) if K is None else K
    size = np.abs(K).max()
    square = kernel(X)
    assert_near(square, K, dtype, size)
    assert np.array_equal(square, square.T)
    assert_near(kernel.diag(X), K.diagonal(), dtype, size)
    assert_near(kernel(X[:split], X[split:]), K[:split, split:], dtype, size)
    V = np.random.default_rng(1).normal(size=(len(K), columns)).astype(dtype)
    size *= np.linalg.norm(V, axis=0).max()
    assert_near(kernel.matmul(X, None, V), K @ V, dtype, size)
    product = kernel.matmul(X[:split], X[split:], V[split:])
    assert_near(product, K[:split, split:] @ V[split:], dtype, size)


@every_dtype
@every_layout
@pytest.mark.parametrize("name", KERNELS)
def test_each_kernel_across_block_edges(name, layout, dtype):
    for n, split, d, columns in [(2, 1, 1, 1), (66, 17, 7, 3), (202, 9, 3, 50), (51, 26, 131, 9)]:
        X = laid_out(rows(n, d, name).astype(dtype), layout)
        assert_all_routes_agree(KERNELS[name](1.0), X, split, columns)


@every_dtype
@pytest.mark.parametrize("name", ["rbf", "laplacian", "chi2", "poly"])
def test_each_remainder_of_rows_and_features(name, dtype):
    kernel, total = KERNELS[name](1.0), 100
    X = rows(total, 5, name).astype(dtype)
    K = gram(kernel, X)
    for n in range(1, total):
        assert_near(kernel(X[:n]), K[:n, :n], dtype, K.max())
        assert_near(kernel(X[:n], X[n:]), K[:n, n:], dtype, K.max())
    for d in [*range(1, 72), 127, 128, 129, 255, 256, 257, 1000]:
        assert_all_routes_agree(kernel, rows(11, d, name).astype(dtype), 4, columns=d % 60 + 1)


@every_dtype
@pytest.mark.parametrize(("width", "density"), [(200, 0.04), (700, 0.01)])
def test_many_blocks_of_rows_with_different_patterns(width, density, dtype):
    X = sp.random(1600, width, density, "csr", dtype, random_state=0)
    dots = gram(Linear(), X)  # these rows are short, so nothing cancels
    K = np.exp(-0.25 * (dots.diagonal() + dots.diagonal()[:, None] - 2 * dots))
    assert_all_routes_agree(RBF(0.25), X, 1550, K=K)
    assert_all_routes_agree(RBF(0.25), X, 50, K=K)


@every_dtype
@every_layout
@pytest.mark.parametrize("name", [*SHIFT_INVARIANT, "chi2"])
@pytest.mark.parametrize(
    "hazard", ["offset", "one_large_column", "outliers", "far_clusters", "near_duplicates"]
)
def test_distances_survive_cancellation(hazard, name, layout, dtype):
    X = rows(70, 6, name)
    far = 2e9 if dtype is np.float64 else 3e5
    if hazard == "offset":
        X += far
    elif hazard == "one_large_column":
        X[:, 2] += far
    elif hazard == "outliers":
        X[[0, 1, 35]] *= far**2
    elif hazard == "far_clusters":
        X += far * (np.arange(70) % 3)[:, None]
    else:
        X[35:] = X[:35] * (1 + 1e-6 * np.arange(35)[:, None])
    assert_all_routes_agree(KERNELS[name](1.0), laid_out(X.astype(dtype), layout), 30)


@every_layout
@pytest.mark.parametrize(
    "name", sorted(KERNELS.keys() - {"linear", "additive_chi2", "intersection"})
)
@pytest.mark.parametrize(
    ("dtype", "exponent"),
    [(np.float32, -100), (np.float32, 100), (np.float64, -480), (np.float64, 480)],
)
def test_the_unit_of_the_features_does_not_matter(dtype, exponent, name, layout):
    X, unit = laid_out(rows(40, 5, name).astype(dtype), layout), 2.0**exponent
    K = gram(KERNELS[name](1.0), X)
    assert_all_routes_agree(KERNELS[name](unit), X * dtype(unit), 15, K=K)


@every_dtype
@every_layout
@pytest.mark.parametrize("kind", [RBF, Laplacian, Matern])
@pytest.mark.parametrize("gamma", [1e11, 1e60, 1e300])
def test_a_huge_gamma_tells_equal_rows_from_all_others(gamma, kind, layout, dtype):
    copies = np.arange(50) % 20
    X = laid_out(rows(20, 13).astype(dtype)[copies], layout)
    assert_all_routes_agree(kind(gamma), X, 25, K=1.0 * (copies == copies[:, None]))


@every_dtype
@pytest.mark.parametrize("kind", [RBF, Laplacian, Matern])
@pytest.mark.parametrize("gamma", [0, 1e-300])
def test_a_vanishing_gamma_gives_ones(gamma, kind, dtype):
    assert_all_routes_agree(kind(gamma), rows(20, 3).astype(dtype) * 1e30, 7, K=np.ones((20, 20)))


@every_dtype
@every_layout
@pytest.mark.parametrize("kind", [RBF, Laplacian, Matern])
def test_rows_near_the_largest_number_are_far_from_all_others(kind, layout, dtype):
    X = rows(30, 4).astype(dtype)
    K = gram(kind(1.0), X)
    X[3], X[20] = 0.9 * np.finfo(dtype).max, -0.9 * np.finfo(dtype).max
    K[[3, 20]] = K[:, [3, 20]] = 0
    K[[3, 20], [3, 20]] = 1
    assert_all_routes_agree(kind(1.0), laid_out(X, layout), 10, K=K)


@every_dtype
def test_exp_and_tanh_keep_their_relative_accuracy(dtype):
    eps, origin = np.finfo(dtype).eps, np.zeros((1, 1), dtype)
    x = np.geomspace(1e-12, -0.75 * np.log(np.finfo(dtype).tiny), 3000).astype(dtype)[:, None]
    error = Laplacian(1.0)(x, origin) / np.exp(-dense(x)) - 1
    assert np.all(np.abs(error) <= 8 * eps * (1 + x))
    for sign in (1, -1):
        tanh = Sigmoid(1.0, 0.0)(x, origin + sign)
        np.testing.assert_allclose(tanh, np.tanh(sign * dense(x)), rtol=16 * eps)


@every_dtype
@pytest.mark.parametrize("degree", [0, 1, 2, 5, 12, 0.5, 2.5])
def test_polynomial_degrees(degree, dtype):
    coef0 = 2.0 if degree % 1 else -0.5
    assert_all_routes_agree(Polynomial(degree, 0.4, coef0), rows(30, 6).astype(dtype), 11)


@every_dtype
@every_layout
def test_cosine_ignores_each_rows_length_and_is_zero_for_empty_rows(layout, dtype):
    X = rows(30, 5).astype(dtype)
    X[4] = 0
    lengths = np.finfo(dtype).max ** np.linspace(-0.8, 0.8, 30)
    stretched = laid_out((X * lengths[:, None]).astype(dtype), layout)
    assert_all_routes_agree(Cosine(), stretched, 12, K=gram(Cosine(), X))


@settings(max_examples=60)
@given(
    name=st.sampled_from(list(KERNELS)),
    counts=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    densities=st.tuples(*[st.sampled_from([0, 0.01, 0.1, 1])] * 2),
    stores=st.tuples(*[st.sampled_from([np.asarray, sp.csr_array])] * 2),
    dtypes=st.tuples(*[st.sampled_from(list(TOLERANCE))] * 2),
    d=st.sampled_from([1, 9, 60, 300]),
)
def test_the_two_sides_may_differ_in_density_storage_and_precision(
    name, counts, densities, stores, dtypes, d
):
    rng = np.random.default_rng(d)
    X, Y = (
        store((rows(n, d, name, seed) * (rng.random((n, d)) < density)).astype(dtype))
        for seed, n, density, store, dtype in zip(
            (0, 1), counts, densities, stores, dtypes, strict=True
        )
    )
    kernel, dtype = KERNELS[name](1.0), np.result_type(*dtypes).type
    K, V = gram(kernel, X, Y), np.ones(counts[1], dtype)
    size = max(1, np.abs(K).max())
    assert_near(kernel(X, Y), K, dtype, size)
    assert_near(kernel.matmul(X, Y, V), K @ V, dtype, size * len(V))


@pytest.mark.parametrize(
    "kernel",
    [
        1e-60 * Polynomial(2, 1e30, 1e30),
        1e60 * Polynomial(2, 1e-30, 1e-30),
        1e30 * (1e30 * Polynomial(2, 1e-30, 1e-30)),
        Polynomial(1, 1e40, 1e40) * Polynomial(1, 1e-40, 1e-40),
    ],
)
def test_float32_values_whose_parts_are_out_of_its_range(kernel):
    X = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    expected = (np.float64(X) @ X.T + 1) ** 2
    assert kernel(X).dtype == kernel.diag(X).dtype == np.float32
    assert_allclose(kernel(X, X[:7]), expected[:, :7], atol=1e-4)
    assert_allclose(kernel.diag(X), expected.diagonal(), atol=1e-4)
    assert_allclose(kernel.matmul(X, None, X), expected @ X, atol=1e-3)
    assert_allclose(kernel.matmul(X[:7], X, X), expected[:7] @ X, atol=1e-3)


def test_a_float32_product_that_underflows_before_its_weight():
    X = np.float32(1e-11) * np.random.default_rng(0).random((5, 4), np.float32)
    assert_allclose((Linear() * Linear() * 1e11)(X), 1e11 * (np.float64(X) @ X.T) ** 2, 1e-6)
