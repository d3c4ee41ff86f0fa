"""Fits keep within their budgets, counting what the core allocates."""

import numpy as np
import pytest
from probes import peak_memory
from threadpoolctl import threadpool_limits

from gramian import SVC, KernelLogisticRegression, KernelPCA, KernelRidge
from gramian._gram.matrix import GramMatrix
from gramian._runtime import tuning
from gramian.kernels import RBF

N = 5000
TRIANGLE = 4 * N**2


@pytest.fixture(autouse=True)
def _few_threads():
    """Each thread has buffers of its own."""
    with threadpool_limits(2):
        yield


def rows(n, d):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 3)) @ random.normal(size=(3, d))
    return X, X[:, 0] + random.normal(size=n) > 0


@pytest.mark.parametrize(
    ("features", "budget", "least", "most"),
    [(64, 2, 0.9, 1.3), (64, 0.5, 0.4, 0.7), (64, 0.1, 0, 0.2), (3, 2, 0, 0.1)],
)
def test_an_operator_stores_expensive_values_within_the_budget(
    features, budget, least, most, monkeypatch
):
    monkeypatch.setattr(tuning, "kernel_budget", lambda: int(budget * TRIANGLE))
    X, _ = rows(N, features)
    gram = GramMatrix(RBF()._bind(X), X)
    peak = peak_memory(lambda: gram.operator()(np.ones((N, 1))))
    assert least <= peak / TRIANGLE <= most


@pytest.mark.parametrize(
    "model",
    [KernelRidge(kernel="rbf"), KernelLogisticRegression(), KernelPCA(2, kernel="rbf")],
    ids=lambda model: type(model).__name__,
)
def test_cheap_kernel_values_are_not_held(model):
    assert peak_memory(model.fit, *rows(N, 3)) < TRIANGLE / 2


@pytest.mark.parametrize("make", [KernelRidge, KernelLogisticRegression])
def test_landmark_features_are_not_held(make, monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 2**16)
    model = make(kernel="rbf", n_components=200, random_state=0)
    assert peak_memory(model.fit, *rows(60_000, 3)) < 8 * 60_000 * 200 / 2


def test_an_svm_keeps_to_its_cache_size():
    assert peak_memory(SVC(cache_size=10).fit, *rows(N, 100)) < TRIANGLE / 2


def test_an_svm_reads_a_fold_of_a_stored_matrix_in_place():
    X, y = rows(3000, 3)
    train = np.flatnonzero(np.arange(len(X)) % 5)
    fold = GramMatrix(RBF()._bind(X), X).stored().subset(train)
    assert peak_memory(SVC(cache_size=5).fit, fold, y[train]) < 8 * len(train) ** 2 / 2
