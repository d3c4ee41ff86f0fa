"""Kernels for tables: a gamma for each feature, Columns, Tanimoto, Intersection and Constant."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import LAYOUTS, gram, laid_out
from scipy.spatial.distance import cdist
from sklearn.base import clone

import gramian
from gramian.kernels import (
    RBF,
    Chi2,
    Columns,
    Constant,
    Cosine,
    Intersection,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    Sigmoid,
    Sum,
    Tanimoto,
)

TOLERANCE = {np.float32: 2e-5, np.float64: 2e-13}
every_dtype = pytest.mark.parametrize("dtype", TOLERANCE)
WITH_GAMMAS = [RBF, Laplacian, Chi2, Matern, lambda gamma: Matern(gamma, nu=0.5)]
X = np.random.default_rng(0).random((30, 5))
FRAME = pd.DataFrame(X, columns=list("abcde"))


def assert_agrees(kernel, X, K=None):
    """Check the square and the oblong Gram matrix, both products and the diagonal."""
    K, split = gram(kernel, X) if K is None else K, X.shape[0] // 3
    V = np.random.default_rng(1).normal(size=(len(K), 2)).astype(X.dtype) / len(K) ** 0.5
    square, oblong = kernel(X), kernel(X[:split], X[split:])
    assert_array_equal(square, square.T)
    assert_array_equal(kernel(X[1:2], X[split:]), oblong[1:2])
    for actual, expected in [
        (square, K),
        (oblong, K[:split, split:]),
        (kernel.diag(X), K.diagonal()),
        (kernel.matmul(X, None, V), K @ V),
        (kernel.matmul(X[:split], X[split:], V[split:]), K[:split, split:] @ V[split:]),
    ]:
        assert actual.dtype == X.dtype
        assert_allclose(actual, expected, rtol=0, atol=TOLERANCE[X.dtype.type] * np.abs(K).max())


def random_kernel(rng, width, density, depth=0):
    """Return a tree of sums, products and selections, for rows of this width."""
    choice = rng.integers(4 if depth == 0 else 0, 7 if depth < 3 else 4)
    if choice == 4:
        start = rng.integers(width)
        columns = [
            rng.permutation(width)[: rng.integers(1, width + 1)],
            slice(start, rng.integers(start, width) + 1),
            slice(start, None, rng.choice([-2, -1, 3])),
            (rng.random(width) < 0.7) | (np.arange(width) == start),
        ][rng.integers(4)]
        size = len(np.arange(width)[columns])
        return Columns(random_kernel(rng, size, density, depth + 1), columns)
    if choice > 4:
        first, second = (random_kernel(rng, width, density, depth + 1) for _ in range(2))
        return first + 0.5 * second if choice == 5 else (first + 1) * second
    gamma = 1 / (1 + width * density)
    if choice < 2:
        gammas = gamma * rng.exponential(size=width) * (rng.random(width) < rng.choice([0.6, 1]))
        return WITH_GAMMAS[rng.integers(len(WITH_GAMMAS))](gammas)
    others = [Tanimoto(), Intersection(), Linear(), Cosine(), RBF(gamma), Polynomial(2, gamma, 1)]
    return others[rng.integers(len(others))]


@pytest.mark.every_isa
@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from([(1, 1), (3, 1), (14, 0.8), (90, 0.1), (300, 0.9), (700, 0.02)]),
    dtype=st.sampled_from(list(TOLERANCE)),
    store=st.sampled_from([np.asarray, sp.csr_array]),
)
def test_any_combination_matches_its_formula(seed, shape, dtype, store):
    rng, (width, density) = np.random.default_rng(seed), shape
    size = (rng.integers(6, 70), width)
    X = (rng.random(size) * (rng.random(size) < density)).astype(dtype)
    assert_agrees(random_kernel(rng, width, density), store(X))


@pytest.mark.every_isa
@every_dtype
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("make", WITH_GAMMAS)
@pytest.mark.parametrize("hazard", ["units", "offset", "far_clusters", "ignored_giant"])
def test_gammas_survive_cancellation(hazard, make, layout, dtype):
    rng = np.random.default_rng(0)
    X, gammas = rng.random((70, 14)), rng.random(14) / 3
    far = 2e9 if dtype is np.float64 else 3e5
    if hazard == "units":
        units = np.geomspace(1e-25, 1e25, 14)
        X, gammas = X * units, gammas / units ** (1 if make in (Laplacian, Chi2) else 2)
    elif hazard == "offset":
        X += far
    elif hazard == "far_clusters":
        X += far * (np.arange(70) % 3)[:, None]
    else:
        X[:, 3], gammas[3] = X[:, 3] * np.finfo(dtype).max, 0
    X = X.astype(dtype)
    K = gram(make(gammas[gammas > 0]), X[:, gammas > 0])
    spread = sp.csr_array(laid_out(gammas[None], layout)).toarray()[0]
    unused = sp.csr_array(laid_out(np.ones((1, 14)), layout)).toarray()[0] == 0
    assert_agrees(make(spread + unused), laid_out(X, layout), K)


@pytest.mark.every_isa
@pytest.mark.parametrize(
    "kernel",
    [
        RBF([3000, 3000, 0]),
        RBF([3000, 3000, 0.1]),
        Laplacian([300, 200, 100]),
        Columns(RBF(3000), [0, 1]),
        Columns(RBF(3000), [0]) + Columns(RBF(3000), [1, 2]),
        RBF([400, 500, 600]) * Columns(Tanimoto(), [1, 2]),
        RBF(3000) + 1,
    ],
    ids=repr,
)
def test_products_of_narrow_kernels_skip_nothing_that_counts(kernel):
    rng = np.random.default_rng(0)
    X, V = rng.random((4100, 3)), rng.normal(size=4100)
    expected = gram(kernel, X[::20], X) @ V
    for dtype, tolerance in [(np.float64, 1e-11), (np.float32, 1e-3)]:
        A, W = X.astype(dtype), V.astype(dtype)
        assert_allclose(kernel.matmul(A, None, W)[::20], expected, atol=tolerance)
        assert_allclose(kernel.matmul(A.copy(), A, W)[::20], expected, atol=tolerance)


def test_sigma_and_gamma_agree_for_each_feature():
    sigma = np.array([1, 2, 0.5, np.inf, 4])
    assert_allclose(RBF(sigma=sigma)(X), np.exp(-cdist(X / sigma, X / sigma, "sqeuclidean") / 2))
    assert_allclose(Matern(sigma=list(sigma), nu=0.5)(X), np.exp(-cdist(X / sigma, X / sigma)))
    assert_allclose(Matern(sigma=sigma, nu=np.inf)(X), gramian.rbf_kernel(X, gamma=0.5 / sigma**2))
    assert_array_equal(RBF(np.zeros(5))(X), 1)
    assert_allclose(Laplacian(pd.Series([2] * 5))(X), Laplacian(2)(X))


@pytest.mark.parametrize(
    "gamma", [[], [1, -1], [1, np.nan], [np.inf], [[1, 2]], ["1", "2"], [1, None], [1, [2]], [1j]]
)
def test_bad_gammas_are_refused_at_once(gamma):
    with pytest.raises(ValueError, match="gamma must be"):
        RBF(gamma)
    if gamma != [np.inf]:
        with pytest.raises(ValueError, match="sigma must be"):
            Matern(sigma=gamma)


def test_gammas_must_suit_the_kernel_and_the_data():
    with pytest.raises(ValueError, match="gamma has 1 values, but X has 5"):
        RBF([1])(X)
    with pytest.raises(ValueError, match="sigma has 5 values, but Columns gives its kernel 2"):
        Columns(RBF(sigma=np.ones(5)), [0, 1])(X)
    with pytest.raises(ValueError, match="sigma must be"):
        RBF(sigma=[1, 0])
    with pytest.raises(ValueError, match="gamma has masked values"):
        RBF(np.ma.masked_equal([1, 2], 2))
    for make in (Polynomial, Sigmoid):
        with pytest.raises(ValueError, match="takes one gamma"):
            make(gamma=[1, 2])


@pytest.mark.parametrize(
    ("columns", "positions"),
    [
        (2, [2]),
        ("d", [3]),
        ([3, 0], [3, 0]),
        ((-1, 1), [4, 1]),
        (range(1, 4), [1, 2, 3]),
        (np.array([4, 2], np.uint8), [4, 2]),
        (["e", "b"], [4, 1]),
        (FRAME.columns[1:3], [1, 2]),
        (slice(3, None), [3, 4]),
        (slice(None), [0, 1, 2, 3, 4]),
        (slice(None, None, -1), [4, 3, 2, 1, 0]),
        (slice("b", "d"), [1, 2, 3]),
        (slice(None, "c", 2), [0, 2]),
        ([True, False, False, True, False], [0, 3]),
        (pd.Series([False, True, True, False, True]), [1, 2, 4]),
    ],
    ids=repr,
)
def test_ways_to_select_columns(columns, positions):
    inner = RBF(np.arange(1.0, len(positions) + 1))
    assert_allclose(Columns(inner, columns)(FRAME), gram(inner, X[:, positions]))


@pytest.mark.parametrize(
    "columns",
    [
        *([], None, 1.0, [0.0], [0, "a"], [True, 2], [[0, 1]], {0, 1}, [1, 1], ["a", "a"], len),
        *([False] * 5, slice(0, "c"), slice(0, 3, 0), slice(0.5, 2), slice("c", "a", -1)),
    ],
    ids=repr,
)
def test_bad_selections_are_refused_at_once(columns):
    with pytest.raises(ValueError, match="columns"):
        Columns(RBF(), columns)


@pytest.mark.parametrize(
    ("columns", "data", "message"),
    [
        ([5], X, "position 5, which is out of range for 5"),
        ([-6, 0], X, "position -6"),
        ([10**30], X, "out of range"),
        ([4, -1], X, "column 4 more than once"),
        (slice(5, None), X, "selects none"),
        ([True, False], X, "mask in columns has 2 values, but X has 5"),
        (["a"], X, "X has no column names"),
        (["a", "z"], FRAME, "'z', which is not among 'a', 'b'"),
        (["a"], FRAME.set_axis(list("abcda"), axis=1), "more than once"),
    ],
)
def test_selections_must_suit_the_data(columns, data, message):
    with pytest.raises(ValueError, match=message):
        Columns(RBF(), columns)(data)


def test_names_are_looked_up_in_either_frame_and_within_a_selection():
    kernel = Columns(Columns(RBF([1, 5]), ["d", "b"]) + Columns(Linear(), 0), ["e", "b", "d"])
    expected = gram(RBF([1, 5]), X[:, [3, 1]]) + np.outer(X[:, 4], X[:, 4])
    for pair in [(FRAME, X), (X, FRAME), (FRAME, FRAME.copy())]:
        assert_allclose(kernel(*pair), expected)
    with pytest.raises(ValueError, match="X and Y have different column names"):
        kernel(FRAME, FRAME[list("edcba")])
    with pytest.raises(ValueError, match="not among 'b', 'c'"):
        Columns(Columns(RBF(), "a"), [1, 2])(FRAME)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("make", [RBF, Laplacian, Chi2])
@pytest.mark.parametrize("rule", ["scale", "auto"])
def test_rules_for_gamma_see_only_the_selected_columns(rule, make, store):
    data = X * [1, 10, 100, 3, 30]
    kernel = Columns(make(rule), [3, 0]) + Columns(Columns(make(rule), slice(1, 3)), slice(1, 5))
    expected = make(rule)(data[:, [3, 0]]) + make(rule)(data[:, 2:4])
    assert_allclose(kernel(store(data)), expected)


def test_a_slice_of_a_very_wide_matrix_takes_no_memory():
    width = 2**31 - 1
    wide = sp.csr_array(([1.0, 2, 3, 4], [0, 7, 7, width - 1], [0, 2, 4]), (2, width))
    assert_array_equal(Columns(Linear(), slice(1, None)).diag(wide), [4, 25])


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("make", [Intersection, Chi2])
def test_only_a_kernels_own_columns_must_be_non_negative(make, store):
    data = X * [1, -1, 1, 1, -1]
    kernel = Columns(make(), [0, 2, 3]) + Linear()
    assert_allclose(kernel(store(data)), make()(X[:, [0, 2, 3]]) + data @ data.T)
    for kernel in (make(), Columns(make(), [0, 4])):
        with pytest.raises(ValueError, match=f"Negative values.*{make.__name__.lower()} kernel"):
            kernel(store(X), store(data))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array, pd.DataFrame])
def test_tanimoto_on_bits_is_the_jaccard_index(store, dtype):
    bits = np.random.default_rng(0).random((40, 600)) < 0.6
    bits[[3, 17]] = False
    K = Tanimoto()(store(bits.astype(dtype)))
    assert_allclose(K, 1 - cdist(bits, bits, "jaccard"), atol=1e-15)
    assert K[3, 17] == K[3, 3] == 1
    assert K[3, 4] == 0


@pytest.mark.every_isa
@every_dtype
@pytest.mark.parametrize("layout", LAYOUTS)
def test_tanimoto_takes_rows_of_any_size_and_sign(layout, dtype):
    base = np.random.default_rng(0).normal(size=(12, 5)).astype(dtype)
    base[:2] = 0
    limits = np.finfo(dtype)
    units = [limits.tiny * 2.0**20, limits.tiny**0.5, 1, 2.0 ** (limits.maxexp - 4)]
    K = np.kron(np.eye(4), gram(Tanimoto(), base))
    is_zero = np.tile(~base.any(axis=1), 4)
    K[np.ix_(is_zero, is_zero)] = 1
    assert_agrees(Tanimoto(), laid_out(np.vstack([base * dtype(u) for u in units]), layout), K)
    assert np.linalg.eigvalsh(K).min() > -1e-12


def test_adding_a_number():
    assert RBF() + 1 == Sum(RBF(), Constant(1))
    assert np.float64(2) + RBF() == Sum(Constant(2), RBF())
    assert sum([RBF(), Linear()]) == RBF() + Linear()
    assert_allclose(((Linear() + 1) * (Linear() + 1))(X), Polynomial(2, 1, 1)(X))
    assert_array_equal(Constant(3)(X), np.full((30, 30), 3.0))
    assert_allclose((1e-40 * (Linear() + 1e40))(X.astype(np.float32)), 1, rtol=1e-6)
    for value in (-1, np.nan, np.inf):
        with pytest.raises(ValueError, match="value must be"):
            RBF() + value
    with pytest.raises(TypeError):
        RBF() + "1"


def test_kernels_with_arrays_are_cloned_compared_printed_and_tuned():
    kernel = Columns(RBF(np.array([1.0, 2.0])), np.array([0, 3])) * Tanimoto() + 1
    assert clone(kernel) == kernel == pickle.loads(pickle.dumps(kernel))
    assert b"gramian.kernels." not in pickle.dumps(kernel)
    assert eval(repr(kernel), vars(gramian.kernels) | {"array": np.array}) == kernel
    assert RBF([1, 2]) == RBF(np.array([1.0, 2.0])) != RBF([1, 2, 3])
    assert RBF([1, 1]) != RBF(1) != RBF("scale") != RBF(np.ones(2)) != Laplacian(np.ones(2))
    assert Columns(RBF(), [True, False]) != Columns(RBF(), [1, 0])
    other = clone(kernel).set_params(k1__k1__kernel__sigma=[1, 3], k1__k1__columns=[2, 1])
    assert other != kernel
    other.set_params(k2__value=2)
    assert_allclose(other(X), RBF(sigma=[1, 3])(X[:, [2, 1]]) * Tanimoto()(X) + 2)
