"""A GramMatrix and its subsets give the same values, whatever kind of kernel they come from."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from gramian import KernelRidge
from gramian._gram.matrix import GramColumns, GramMatrix
from gramian._gram.opaque import CallableKernel
from gramian._runtime import tuning
from gramian._types import ALL
from gramian.kernels import RBF, Laplacian

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 5))
K = rbf_kernel(X)
FORMS = {
    "native": ("rbf", X),
    "sparse": ("rbf", sp.csr_array(X)),
    "precomputed": ("precomputed", K),
    "sparse precomputed": ("precomputed", sp.csr_array(K)),
    # Its width is right only if the second argument is all of X.
    "matrices": (lambda A, B: rbf_kernel(A, B, gamma=8 / len(B)), X),
    "rows": (lambda a, b: np.exp(-np.square(a - b).sum() / 5), X),
}


@pytest.fixture(params=["whole", "subset", "subset of a subset", "stored subset"])
def part(request):
    """A function that takes that part of a GramMatrix, and the part's rows."""
    first, second = np.arange(39, 5, -1), np.arange(0, 34, 2)
    return {
        "whole": (lambda gram: gram, np.arange(40)),
        "subset": (lambda gram: gram.subset(first), first),
        "subset of a subset": (lambda gram: gram.subset(first).subset(second), first[second]),
        "stored subset": (lambda gram: gram.subset(first).stored(), first),
    }[request.param]


@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_blocks_and_products(form, part, has_room, monkeypatch):
    if not has_room:
        monkeypatch.setattr(tuning, "kernel_budget", lambda: 0)
        monkeypatch.setattr(tuning, "LANDMARK_VALUES", 0)
        monkeypatch.setattr(tuning, "BLOCK_VALUES", 100)
    (kernel, data), (take, rows) = FORMS[form], part
    gram = take(KernelRidge(kernel=kernel)._fit_gram(data))
    expected, some = K[np.ix_(rows, rows)], np.array([7, 2, 11])
    V = np.random.default_rng(0).normal(size=(len(rows), 2))
    assert_allclose(gram.diagonal, 1)
    assert_allclose(gram.block(), expected)
    assert_allclose(gram.block(some), expected[np.ix_(some, some)])
    assert_allclose(gram.block(slice(3, 9), some), expected[3:9, some])
    assert_allclose(gram.block(some, ALL, float32=True), expected[some], atol=1e-6)
    assert_allclose(gram.product(V, some), expected[some] @ V)
    assert_allclose(gram.operator()(V), expected @ V)
    columns = GramColumns(gram, some)
    assert_allclose(columns.apply(V[:3]), expected[:, some] @ V[:3])
    assert_allclose(columns.adjoint(V), expected[some] @ V)
    assert_allclose(
        columns.of_rows(some[:2]).adjoint(V[:2]), expected[np.ix_(some, some[:2])] @ V[:2]
    )


def test_the_cost_of_a_value_is_the_cores():
    def is_expensive(kernel, rows, **options):
        return GramMatrix(kernel._bind(rows), rows).is_expensive(**options)

    narrow, wide = RANDOM.normal(size=(50, 20)), RANDOM.normal(size=(50, 100))
    assert not is_expensive(RBF(), narrow)
    assert is_expensive(Laplacian(), narrow)
    assert is_expensive(RBF(), wide)
    assert not is_expensive(RBF(), wide, scattered=True)
    assert not is_expensive(RBF(), sp.identity(5000, format="csr"))


def test_threads_do_not_wait_for_each_others_diagonals():
    both = threading.Barrier(2, timeout=60)

    def kernel(A, B):
        both.wait()
        return A @ B.T

    grams = [GramMatrix(CallableKernel(kernel, {}, False), X) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        for diagonal in pool.map(lambda gram: gram.diagonal, grams):
            assert_allclose(diagonal, np.square(X).sum(axis=1))
