"""Rows of small integers, or of their multiples, train on exact 16-bit tiles."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, assert_optimal, gram, make, margins, task
from sklearn import svm as libsvm
from threadpoolctl import threadpool_limits

from gramian import SVC, SVR

pytestmark = pytest.mark.every_isa


def integers(svm, n=450, features=61, largest=255, seed=0):
    """Return signed integers, many of them 1 so that a sample of rows shows the step, and y."""
    X, y = task(svm, n, 3, features, seed)
    X = np.round(X * largest / np.abs(X).max())
    X[:, 0] = 1
    return X, y


def check(svm, name, X, y, **params):
    kernel = KERNELS[name](np.sqrt(np.median(np.square(X, dtype=float).sum(axis=1))))
    # Such a tolerance shows an entry that was rounded.
    model = make(svm, kernel=kernel, C=5, tol=1e-8, **params).fit(X, y)
    assert_optimal(model, gram(kernel, X), y)


@pytest.mark.parametrize("name", ["rbf", "matern_0.5", "matern_2.5", "poly", "sigmoid"])
def test_each_svm_and_kernel_is_optimal(svm, name):
    rng = np.random.default_rng(list((svm.__name__ + name).encode()))
    X, y = integers(svm, rng.integers(390, 700), rng.choice([32, 61, 300]), rng.choice([2, 255]))
    check(svm, name, X / rng.choice([1, 255, 1e-5, 3e9]), y)


@pytest.mark.parametrize("name", ["rbf", "poly"])
@pytest.mark.parametrize("length", [2**14, 2**14 + 1, 2**15 - 1, 2**15, 2**16, 2**52])
def test_opposite_rows_at_and_past_the_limits_of_the_sums(name, length):
    X, y = integers(SVR, largest=3000)
    X[[5, 6]] = 0
    X[[5, 6], 7] = length, -length
    check(SVR, "rbf" if length > 1e6 else name, X, y)


@pytest.mark.parametrize("step", [1, 1 / 255])
@pytest.mark.parametrize("misfit", [0.5, 1e-6])
def test_one_entry_that_is_no_multiple_is_not_rounded(step, misfit):
    X, y = integers(SVR, largest=2)
    X[[201, 449], [3, 60]] += misfit
    check(SVR, "rbf", step * X, y, epsilon=0)


def test_float32_pixels_are_not_taken_for_exact_multiples():
    X, y = integers(SVR)
    check(SVR, "rbf", np.float32(X / 255), y)


def test_any_storage_and_thread_count_gives_the_same_bits():
    X, y = integers(SVC, 1500, largest=16)
    X = np.abs(X)
    expected = SVC(gamma=1e-3).fit(X, y)
    for threads, store in enumerate([np.uint8, np.float32, np.asfortranarray, sp.csr_array], 1):
        with threadpool_limits(threads, "openmp"):
            model = SVC(gamma=1e-3).fit(store(X), y)
        assert_array_equal(sp.csr_array(model.dual_coef_).toarray(), expected.dual_coef_)


def test_pixels_give_scikit_learns_model(svm):
    X, y = integers(svm)
    X, rows = X / 255, X[:50] / 250
    expected = getattr(libsvm, svm.__name__)(tol=1e-7).fit(X, y)
    assert_allclose(margins(svm(tol=1e-7).fit(X, y), rows), margins(expected, rows), atol=1e-4)


def test_many_small_classes_share_a_stored_kernel():
    X, y = integers(SVC, 600, 400)
    check(SVC, "rbf", X, y + 3 * (np.arange(600) % 2))
