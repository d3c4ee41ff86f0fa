"""Products leave out the tiles where a narrow kernel is negligible, and lose no accuracy by it."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import NARROW_KERNELS, gram, islands, laid_out
from threadpoolctl import threadpool_limits

from gramian import KernelLogisticRegression, KernelPCA, KernelRidge
from gramian.kernels import RBF, Linear

TOLERANCE = {np.float64: 1e-11, np.float32: 1e-4}


def assert_product(product, K, V):
    """Each result is accurate relative to the size of its own row of K, down to a tiny one."""
    allowed = TOLERANCE[product.dtype.type] * np.abs(K).sum(axis=1, keepdims=True)
    assert np.all(np.abs(product - K @ V) <= allowed + 1e-24 * np.abs(K).max())


def operands(dtype=np.float64, features=3):
    """Return Y, a V for it, and rows at all distances from Y."""
    rng = np.random.default_rng(1)
    Y = islands(features=features)
    X = Y[:600].copy()
    X[:, -1] += rng.exponential(2, 600)
    return X.astype(dtype), Y.astype(dtype), rng.uniform(-1, 1, (len(Y), 3)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", NARROW_KERNELS)
def test_products_match_the_definition(name, dtype):
    kernel, (X, Y, V) = NARROW_KERNELS[name], operands(dtype)
    assert_product(kernel.matmul(X, Y, V), gram(kernel, X, Y), V)
    assert_product(kernel.matmul(Y, None, V)[::9], gram(kernel, Y[::9], Y), V)


def test_the_kernel_is_cut_off_on_these_rows():
    """Otherwise the other tests here would not reach the code that skips."""
    kernel, Y = RBF(2.0), islands()
    column = kernel._bind(Y).operator(Y)(np.eye(len(Y), 1))[:, 0]
    true = gram(kernel, Y, Y[:1])[:, 0]
    assert 1e-30 < true[column == 0].max() < 2**-52


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1e-6, 1e5])
def test_far_rows_keep_their_digits_whatever_the_scale_of_the_kernel(scale, dtype):
    kernel, (X, Y, V) = scale * RBF(2.0), operands(dtype)
    assert_product(kernel.matmul(X, Y, V), gram(kernel, X, Y), V)


@pytest.mark.parametrize(("dtype", "large_weight"), [(np.float32, 1e8), (np.float64, 1e18)])
@pytest.mark.parametrize("pattern", ["one_large", "large_region", "zero_region"])
def test_each_entry_is_accurate_for_any_range_of_weights(pattern, dtype, large_weight):
    rng = np.random.default_rng(0)
    kernel, Y = RBF(4.0), rng.uniform(0, 20, (4000, 2)).astype(dtype)
    V = rng.normal(size=(len(Y), 3)).astype(dtype)
    distances = np.linalg.norm(Y - Y[0], axis=1)
    is_changed = distances == 0 if pattern == "one_large" else distances < 2.5
    V[is_changed, 1] *= 0 if pattern == "zero_region" else large_weight
    rows = np.argsort(distances)[:400]
    K = gram(kernel, Y[rows], Y)
    allowed_error = TOLERANCE[dtype] * (K @ np.abs(V))
    for product in (kernel.matmul(Y[rows], Y, V), kernel.matmul(Y, None, V)[rows]):
        assert np.all(np.abs(product - K @ V) <= allowed_error)
    assert_array_equal(kernel.matmul(Y[rows[-9:]], Y, V), kernel.matmul(Y[rows], Y, V)[-9:])


def test_ordinary_weights_keep_the_truncated_product():
    """A row that is computed again without truncation would differ in its last bits."""
    kernel, (_, Y, V) = RBF(2.0), operands(np.float32)
    truncated = kernel._bind(Y).operator(Y, float32=True)(V).astype(np.float32)
    assert (kernel.matmul(Y, None, V) == truncated).all(axis=1).mean() > 0.995


def test_a_sum_with_a_part_that_reaches_everywhere():
    kernel, (X, Y, V) = RBF(2.0) + 1e-9 * Linear(), operands()
    assert_product(kernel.matmul(X, Y, V), gram(kernel, X, Y), V)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("features", [1, pytest.param(17, marks=pytest.mark.every_isa), 140])
def test_any_width_and_storage(features, dtype):
    kernel, (X, Y, V) = RBF(2.0), operands(dtype, features)
    K = gram(kernel, X, Y)
    assert_product(kernel.matmul(X, Y, V), K, V)
    if features < 100:
        both = sp.csr_array(laid_out(np.vstack([X, Y]), "mostly_zero"))
        assert_product(kernel.matmul(both[: len(X)], both[len(X) :], V), K, V)


def test_rows_at_the_ends_of_float64():
    kernel, (X, Y, V) = RBF(2.0), operands()
    X[:4, 0] = Y[:4, 0] = [1.7e308, -1.7e308, 1e200, 5e-324]
    with np.errstate(over="ignore"):
        assert_product(kernel.matmul(X, Y, V), gram(kernel, X, Y), V)
        assert_product(kernel.matmul(Y, None, V)[:300], gram(kernel, Y[:300], Y), V)


@pytest.mark.every_isa
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["rbf", "matern_2.5", "sum"])
def test_the_same_bits_for_any_batch_and_thread_count(name, dtype):
    kernel, (X, Y, V) = NARROW_KERNELS[name], operands(dtype)
    X = np.vstack([X, Y[:1400]])
    whole, symmetric = kernel.matmul(X, Y, V), kernel.matmul(Y, None, V)
    # Batches of a few rows are not worth ordering, and skip nothing.
    for rows in (slice(1), slice(7, 200), slice(None, None, -3)):
        assert_array_equal(kernel.matmul(X[rows], Y, V), whole[rows])
    for threads in (1, 3):
        with threadpool_limits(threads, "openmp"):
            assert_array_equal(kernel.matmul(X, Y, V), whole)
            assert_array_equal(kernel.matmul(Y, None, V), symmetric)


class TestModels:
    @pytest.fixture(scope="class")
    @staticmethod
    def data():
        X = islands()
        return X, np.sin(X[:, 0]), gram(RBF(2.0), X)

    def test_ridge_solves_its_system(self, data):
        X, y, K = data
        model = KernelRidge(0.1, kernel="rbf", gamma=2.0, solver="cg").fit(X, y)
        fitted = K @ model.dual_coef_
        assert np.linalg.norm(fitted + 0.1 * model.dual_coef_ - y) < 1e-6 * np.linalg.norm(y)
        assert_allclose(model.predict(X), fitted, atol=1e-10)

    def test_ridge_predictions_are_accurate_beside_one_large_coefficient(self, data):
        X, y, K = data
        model = KernelRidge(1e6, kernel="rbf", gamma=2.0).fit(X, np.r_[1e20, y[1:]])
        allowed_error = 1e-11 * (K @ np.abs(model.dual_coef_))
        assert np.all(np.abs(model.predict(X) - K @ model.dual_coef_) <= allowed_error)

    def test_logistic_regression_has_no_gradient(self, data):
        X, y, K = data
        model = KernelLogisticRegression(kernel="rbf", gamma=2.0, tol=1e-8).fit(X, y > 0)
        coefficients = np.ravel(model.dual_coef_)
        scores = K @ coefficients + model.intercept_
        assert_allclose(model.decision_function(X), scores, atol=1e-10)
        assert_allclose(K @ ((y > 0) - 1 / (1 + np.exp(-scores)) - coefficients), 0, atol=1e-3)

    def test_kernel_pca_finds_eigenvectors(self, data):
        X, _, K = data
        model = KernelPCA(4, kernel="rbf", gamma=2.0, random_state=0).fit(X)
        vectors, values = model.eigenvectors_, model.eigenvalues_
        images = K @ (vectors - vectors.mean(axis=0))
        assert_allclose(images - images.mean(axis=0), vectors * values, atol=1e-5 * values[0])
        assert_allclose(model.transform(X), vectors * np.sqrt(values), atol=1e-4)
