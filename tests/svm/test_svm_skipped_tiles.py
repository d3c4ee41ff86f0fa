"""On rows that a narrow kernel leaves far apart, skipping tiles changes no answer."""

from functools import lru_cache
from itertools import cycle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import NARROW_KERNELS, assert_optimal, duals, gram, islands, laid_out, make, margins
from sklearn import svm as libsvm
from sklearn.base import is_regressor
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

from gramian import SVC, SVR, NuSVC, NuSVR, OneClassSVM

SVMS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]


def targets(svm, X, classes=2, noise=0.5, seed=0):
    values = np.sin(2 * X[:, 0]) + noise * np.random.default_rng(seed).normal(size=len(X))
    return values if is_regressor(svm()) else values.argsort().argsort() * classes // len(X)


def near(X, count=700):
    """Return rows at all distances from those of X."""
    return X[:count] + np.random.default_rng(2).exponential(1, (count, 1))


@lru_cache(maxsize=1)
def gram_of_islands(name):
    return gram(NARROW_KERNELS[name], islands())


@pytest.mark.parametrize(
    ("name", "svm"),
    [("rbf", svm) for svm in SVMS] + list(zip(list(NARROW_KERNELS)[1:], cycle(SVMS))),
)
def test_each_svm_and_kernel_is_optimal(name, svm):
    rng = np.random.default_rng([list(NARROW_KERNELS).index(name), SVMS.index(svm)])
    X = islands()
    y = targets(svm, X, rng.choice([2, 3]))
    weights = [None, rng.lognormal(size=len(X)), 1.0 * (np.arange(len(X)) % 50)][rng.integers(3)]
    model = make(
        svm,
        kernel=NARROW_KERNELS[name],
        C=10 ** rng.uniform(-1.5, -0.7),
        nu=0.7,
        tol=rng.choice([1e-3, 1e-5]),
        shrinking=rng.random() < 0.7,
    )
    assert_optimal(model.fit(X, y, weights), gram_of_islands(name), y, weights)


@pytest.mark.parametrize(
    "form",
    ["float32", "sparse", "far_off", pytest.param("integers", marks=pytest.mark.every_isa)],
)
def test_each_form_of_the_rows_is_optimal(form):
    X, kernel = islands(features=40 if form == "integers" else 3), NARROW_KERNELS["rbf"]
    y = targets(SVR, X)
    if form == "float32":
        X = X.astype(np.float32)
    elif form == "sparse":
        X = sp.csr_array(laid_out(X, "mostly_zero"))
    elif form == "far_off":
        X += 1e7
    else:
        X = np.minimum(X, 400).round()
    assert_optimal(SVR(kernel=kernel, C=0.5, tol=1e-5).fit(X, y), gram(kernel, X), y)


def test_the_same_bits_for_any_thread_count_and_cache_size():
    # Wide rows in three groups skip tiles, and are still worth caching.
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 250))
    y = rng.random(4000) < 0.5
    X[:, 1] += 6 * y
    X[:, 0] += 120 * rng.integers(3, size=4000)
    models = []
    for threads, cache_size in [(1, 200), (3, 200), (2, 0.5)]:
        with threadpool_limits(threads, "openmp"):
            models.append(SVC(gamma=0.004, cache_size=cache_size, shrinking=False).fit(X, y))
    for model in models[1:]:
        assert_array_equal(model.dual_coef_, models[0].dual_coef_)
        assert_array_equal(model.intercept_, models[0].intercept_)
    assert_optimal(models[0], rbf_kernel(X, gamma=0.004), y)


@pytest.mark.parametrize("svm", SVMS)
def test_a_model_with_enough_support_vectors_predicts_by_its_formula(svm):
    X, kernel = islands(4800), NARROW_KERNELS["rbf"]
    y, rows = targets(svm, X, 3, noise=3), near(X)
    model = make(svm, kernel=kernel, C=0.3, nu=0.9, decision_function_shape="ovo").fit(X, y)
    assert len(model.support_) >= 4000
    K = gram(kernel, rows, X)
    expected = np.column_stack([K[:, d.rows] @ d.values + d.intercept for d in duals(model, y)])
    values = margins(model, rows)
    assert_allclose(values, expected.squeeze(), rtol=0, atol=1e-11 * np.abs(expected).max())
    for part in (slice(1), slice(5, 30), slice(None, None, -2)):
        assert_array_equal(margins(model, rows[part]), values[part])
        assert_array_equal(model.predict(rows[part]), model.predict(rows)[part])


@pytest.mark.parametrize(
    "name", [pytest.param("rbf", marks=pytest.mark.every_isa), "matern_0.5", "sum"]
)
def test_float32_votes_agree_with_float64_values_on_the_boundary(name):
    X = islands(4800)
    y = targets(SVC, X, noise=3)
    model = SVC(kernel=NARROW_KERNELS[name], C=0.1).fit(X, y)
    assert len(model.support_) >= 4000
    values = model.decision_function(X)
    low, high = X[values < 0][:400], X[values > 0][:400]
    for _ in range(34):
        middle = (low + high) / 2
        is_high = model.decision_function(middle)[:, None] > 0
        low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
    assert_array_equal(model.predict(np.vstack([low, high])), np.arange(800) >= 400)


def test_labels_and_probabilities_match_scikit_learn():
    X = islands(5400)
    y = targets(SVC, X, 3, noise=1)
    (X, rows), (y, labels) = np.split(X, [4900]), np.split(y, [4900])
    model = SVC(gamma=2.0, C=0.3, probability=True, random_state=0).fit(X, y)
    assert len(model.support_) >= 4000
    assert (
        np.mean(model.predict(rows) == libsvm.SVC(gamma=2.0, C=0.3).fit(X, y).predict(rows)) > 0.99
    )
    probabilities = model.predict_proba(rows)
    assert log_loss(labels, probabilities) < 0.95 * np.log(3)
    with threadpool_limits(1, "openmp"):
        again = SVC(**model.get_params()).fit(X, y)
        assert_array_equal(again.predict_proba(rows[::-7]), probabilities[::-7])
