"""The one-pass Hessian product on landmarks, against float64 NumPy."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from gramian._linalg.curvature import Curvature
from gramian.kernels import RBF, Laplacian, Linear

pytestmark = pytest.mark.every_isa


@pytest.mark.parametrize("float32", [False, True])
@pytest.mark.parametrize("layout", reference.LAYOUTS)
@pytest.mark.parametrize("kernel", [RBF(0.1), Laplacian(0.1) + Linear()])
@pytest.mark.parametrize(("rows", "landmarks", "width"), [(1, 1, 1), (900, 401, 1), (131, 48, 7)])
def test_it_is_the_product_of_three_matrices(rows, landmarks, width, kernel, layout, float32):
    rng = np.random.default_rng(0)
    both = reference.laid_out(rng.normal(size=(rows + landmarks, 12)), layout)
    X, Y = both[:rows], both[rows:]
    A = np.column_stack([reference.gram(kernel, X, Y), np.ones(rows)])
    f, weights = rng.normal(size=(landmarks + 1, width)), rng.uniform(size=(rows, width))
    chances = softmax(3 * rng.normal(size=(rows, width)), axis=1) if width > 1 else None
    values = A @ f
    if chances is not None:
        values -= (chances * values).sum(axis=1, keepdims=True)
    expected = A.T @ (weights * values)

    curvature, native = Curvature(weights, chances), kernel._bind(both, None, None)
    found = native.normal_product(X, Y, f, curvature, float32=float32)
    size = np.abs(expected).max()
    assert_allclose(found, expected, atol=(1e-4 if float32 else 1e-12) * size)
    in_two_passes = curvature.between(A[:, :-1].__matmul__, A[:, :-1].T.__matmul__, f)
    assert_allclose(in_two_passes, expected, atol=1e-12 * size)
    with threadpool_limits(1):
        assert_array_equal(native.normal_product(X, Y, f, curvature, float32=float32), found)
