"""The kernel objects and functions as users call them: inputs, parameters and errors."""

import math
import pickle
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, dense, gram
from sklearn.base import clone
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise

import gramian
from gramian.kernels import (
    RBF,
    AdditiveChi2,
    Chi2,
    Cosine,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    Scaled,
    Sigmoid,
    Sum,
)

X, Y = np.split(np.random.default_rng(0).random((23, 4)), [14])
BITS = (X > 0.5) * 1.0


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("rbf_kernel", (0.7,)),
        ("laplacian_kernel", (0.7,)),
        ("chi2_kernel", (0.7,)),
        ("polynomial_kernel", (2, 0.7, -1)),
        ("sigmoid_kernel", (0.7, -1)),
        ("linear_kernel", (False,)),
        ("cosine_similarity", (False,)),
    ],
)
def test_functions_match_scikit_learn(name, arguments):
    for call in [(X,), (X, Y), (X, Y, *arguments), (np.float32(X),), (np.float32(X), Y)]:
        ours, theirs = getattr(gramian, name)(*call), getattr(pairwise, name)(*call)
        assert ours.dtype == np.result_type(*call[:2])
        assert_allclose(ours, theirs, atol=100 * np.finfo(ours.dtype).eps)


@pytest.mark.parametrize("name", ["linear_kernel", "cosine_similarity"])
def test_sparse_output(name):
    A, B = sp.csr_array(X * (X > 0.8)), sp.coo_array(Y)
    K = getattr(gramian, name)(A, B, dense_output=False)
    assert sp.issparse(K)
    assert_allclose(K.toarray(), getattr(pairwise, name)(A, B))
    assert_array_equal(A.toarray(), X * (X > 0.8))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_sparse_cosines_of_very_short_or_long_rows(unit):
    K = gramian.cosine_similarity(sp.csr_array(unit * X), dense_output=False)
    assert_allclose(K.toarray(), gram(Cosine(), X))


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, math.inf])
def test_matern_matches_scikit_learn(nu):
    assert_allclose(Matern(sigma=0.8, nu=nu)(X, Y), gp.Matern(0.8, nu=nu)(X, Y))


def test_each_way_to_give_a_width():
    assert_allclose(RBF(sigma=0.5)(X), RBF(gamma=2)(X))
    assert_allclose(RBF("auto")(X), RBF(1 / 4)(X))
    assert_allclose(RBF("scale")(X, Y), RBF(1 / (4 * Y.var()))(X, Y))
    assert_allclose(RBF("scale")(sp.csr_array(BITS)), RBF(1 / (4 * BITS.var()))(BITS))
    assert_allclose(RBF("scale")(BITS + 1e12), RBF("scale")(BITS))
    assert_array_equal(RBF("scale")(np.full((3, 2), 0.1)), 1)


def frozen(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def misaligned_csr(array):
    S = sp.csr_array(array, dtype=float)
    S.data, S.indices, S.indptr = map(misaligned, (S.data, S.indices, S.indptr))
    return S


def untidy_csr(array, index_type=np.int32, dtype=float):
    """Return read-only CSR with falling columns, stored zeros and each entry split in two."""
    n, d = array.shape
    S = sp.csr_array(array.shape, dtype=dtype)
    S.data = frozen(np.hstack([3 * array, -2 * array])[:, ::-1].ravel().astype(dtype))
    S.indices = frozen(np.tile(np.arange(d, dtype=index_type)[::-1], 2 * n))
    S.indptr = frozen(2 * d * np.arange(n + 1, dtype=index_type))
    return S


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda A: np.kron(A, np.ones((3, 2)))[::3, ::2],
    "reversed": lambda A: np.flip(np.flip(A).copy()),
    "read_only": frozen,
    "misaligned": misaligned,
    "misaligned_csr": misaligned_csr,
    "unmasked": np.ma.array,
    "pandas": pd.DataFrame,
    "pandas_nullable": lambda A: pd.DataFrame(A).astype("Int64"),
    # Imported late, since this file is also collected on CPUs that polars cannot run on.
    "polars": lambda A: import_module("polars").DataFrame(A),
    "untidy_csr": untidy_csr,
    "untidy_csr_64": partial(untidy_csr, index_type=np.int64),
    "untidy_csr_int": partial(untidy_csr, dtype=np.int8),
    **{t: partial(np.asarray, dtype=t) for t in ("?", "u1", "i8", "f2", "g", ">f8", "O")},
    **{
        f"{form}_{kind}": getattr(sp, f"{form}_{kind}")
        for form in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
        for kind in ("matrix", "array")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_input_gives_the_same_result_and_stays_unchanged(form):
    stored = FORMS[form](BITS)
    before = pickle.dumps(stored) if form.startswith("untidy") else None
    kernel = RBF(0.3) + Linear()
    K = gram(kernel, BITS)
    assert_allclose(kernel(stored), K, rtol=1e-13)
    assert_allclose(kernel(BITS[:5], stored), K[:5], rtol=1e-13)
    assert_allclose(kernel.matmul(stored, BITS, stored), K @ BITS, rtol=1e-13)
    y = np.arange(len(BITS)) % 2
    for name in ("rbf", "linear"):
        expected = gramian.SVC(kernel=name, tol=1e-9).fit(BITS, y).decision_function(BITS)
        model = gramian.SVC(kernel=name, tol=1e-9).fit(stored, y)
        assert_allclose(model.decision_function(stored), expected, atol=1e-6)
    assert_array_equal(dense(stored), BITS)
    if before:
        assert_array_equal(stored.indices, pickle.loads(before).indices)


def with_entry(value):
    changed = X.astype(type(value))
    changed[-1, -1] = value
    return changed


def corrupt_csr(name, value):
    S = sp.csr_array(X)
    getattr(S, name)[3] = value
    return S


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (with_entry(np.nan), "{} contains NaN"),
        (with_entry(-np.inf), "{} contains infinity"),
        (np.float32(with_entry(np.inf)), "{} contains infinity"),
        (sp.coo_array(with_entry(np.nan)), "{} contains NaN"),
        (sp.csr_array(([1e308, 1e308], [0, 0], [0, 2]), (1, 4)), "{} contains infinity"),
        (with_entry(1j), "{} must hold real numbers"),
        ([["a", "b", "c", "d"]], "{} must hold real numbers"),
        ([[1, 2, 3, 4], [1]], "{} must hold real numbers"),
        ([[10**400, 2, 3, 4]], "{} must hold real numbers"),
        (np.ma.masked_greater(X, 0.9), "{} has masked values"),
        (X[0], "{} must be 2-dimensional"),
        (X[None], "{} must be 2-dimensional"),
        (3.0, "{} must be 2-dimensional"),
        (X[:0], "{} is empty"),
        (X[:, :0], "{} is empty"),
        (X[:, :3], "{} has 3"),
        (corrupt_csr("indices", 4), "sparse"),
        (corrupt_csr("indices", -1), "sparse"),
        (corrupt_csr("indptr", 10**6), "sparse"),
    ],
)
def test_a_bad_matrix_is_named_with_its_fault(bad, message):
    with pytest.raises(ValueError, match=message.format("X")):
        RBF()(bad, Y)
    with pytest.raises(ValueError, match=message.format("Y")):
        RBF()(X, bad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RBF(-1), "gamma must"),
        (lambda: RBF(np.nan), "gamma must"),
        (lambda: RBF(10**400), "gamma must"),
        (lambda: Laplacian("large"), "gamma must"),
        (lambda: RBF(sigma=0), "sigma must"),
        (lambda: RBF(1, 1), "gamma or sigma, not both"),
        (lambda: RBF().set_params(gamma=1, sigma=1)(X), "gamma or sigma, not both"),
        (lambda: RBF().set_params(gamma=-1)(X), "gamma must"),
        (lambda: RBF().set_params(degree=2), "no parameter 'degree'"),
        (lambda: Matern(nu=2), "nu must"),
        (lambda: Matern(nu=np.array([0.5, 1.5])), "nu must"),
        (lambda: Polynomial(degree=-1), "degree must"),
        (lambda: Sigmoid(coef0="1"), "coef0 must"),
        (lambda: -2 * RBF(), "scale must"),
        (lambda: Sum(RBF(), "linear"), "k2 must be a kernel"),
        (lambda: Chi2()(X, -Y), "chi2 kernel needs Y >= 0"),
        (lambda: (AdditiveChi2() + RBF()).diag(sp.csr_array(-X)), "needs X >= 0"),
        (lambda: RBF("scale")(1e200 * X), "Scale the features"),
        (lambda: Polynomial(400, 10)(X), "not finite in float64"),
        (lambda: Polynomial(0.5, coef0=-9)(X), "fractional degree"),
        (lambda: Linear()(np.float32(1e30 * X)), "not finite in float32"),
        (lambda: (1e60 * RBF())(np.float32(X)), "not finite in float32"),
        (lambda: Linear().matmul(1e200 * X, None, X), "not finite in float64"),
        (lambda: Linear().matmul(np.float32(1e30 * X), None, np.float32(X)), "in float32"),
        (lambda: gramian.linear_kernel(sp.csr_array(1e200 * X), None, False), "not finite"),
        (lambda: RBF().matmul(X, Y, X), "V has 14 rows, but Y has 9"),
        (lambda: RBF().matmul(X, None, with_entry(np.nan)), "V contains NaN"),
        (lambda: Polynomial(2.5).feature_map(X), "no real feature map"),
        (lambda: Polynomial(coef0=-1).feature_map(X), "no real feature map"),
        (lambda: Polynomial(5).feature_map(1e100 * X), "not finite"),
        (lambda: Polynomial(5, coef0=1e300).feature_map(X), "not finite"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_vector_gives_a_vector():
    assert_allclose(RBF(1).matmul(X, Y, list(range(9))), gram(RBF(1), X, Y) @ np.arange(9))


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_can_be_cloned_and_pickled(name):
    kernel = KERNELS[name](1.0)
    for copy in (clone(kernel), pickle.loads(pickle.dumps(kernel))):
        assert copy == kernel
        assert copy is not kernel
        assert_array_equal(copy(X), kernel(X))


def test_algebra_nests_and_takes_any_kind_of_number():
    a, b, c = RBF(2), Linear(), Matern(1)
    kernel = (np.float32(0.5) * a + b * 3) * (c + c * a) * np.int64(2)
    assert_allclose(kernel(X, Y), (a(X, Y) + 6 * b(X, Y)) * c(X, Y) * (1 + a(X, Y)))
    assert_array_equal((0 * a)(X), 0)
    for operation in (lambda: a - 1, lambda: a * "2", lambda: a - b, lambda: np.ones(2) * a):
        with pytest.raises(TypeError):
            operation()


def test_nested_parameters():
    kernel = 0.5 * RBF(sigma=1) + Linear()
    assert kernel.get_params()["k1__kernel__sigma"] == 1
    assert list(kernel.get_params(deep=False)) == ["k1", "k2"]
    kernel.set_params(k2__degree=2, k2=Polynomial(), k1__scale=3, k1__kernel__gamma=4)
    assert kernel == Sum(Scaled(RBF(gamma=4), 3), Polynomial(2))


def test_the_order_of_the_quadratic_feature_map():
    root = math.sqrt(2)
    features = Polynomial(2, 1, 1).feature_map([[2, 5]])
    assert_allclose(features, [[1, 2 * root, 5 * root, 4, 25, 10 * root]])


@pytest.mark.parametrize("degree", [0, 1, 2, 3, 6])
@pytest.mark.parametrize("coef0", [0, 1.7])
@pytest.mark.parametrize("d", [1, 4])
def test_the_feature_map_reproduces_the_kernel(degree, coef0, d):
    kernel, A, B = Polynomial(degree, 0.6, coef0), X[:, :d] - 0.5, Y[:, :d]
    features = kernel.feature_map(A)
    assert features.shape[1] == math.comb(d + degree - (coef0 == 0), degree)
    K = features @ kernel.feature_map(sp.csr_array(B)).T
    assert_allclose(K, gram(kernel, A, B), atol=1e-12)
    assert kernel.feature_map(np.float32(A)).dtype == np.float32


@pytest.mark.every_isa
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("row", [0, 17, 200, 402])
def test_a_single_overflow_is_found_anywhere_in_a_gram_matrix(row, dtype):
    rows = np.ones((403, 2), dtype)
    rows[row] = 4 * np.sqrt(np.finfo(dtype).max)
    for other in (None, rows[::-1]):
        with pytest.raises(ValueError, match="not finite"):
            Linear()(rows, other)
