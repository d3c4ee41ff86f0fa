"""Each route of kernel PCA runs where it is meant to, and finds the leading eigenvalues."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from probes import functions_run
from sklearn.metrics.pairwise import pairwise_kernels

from gramian import KernelPCA
from gramian._runtime import tuning

STEPS = {
    "matrix": "dense_eigenpairs",
    "factor": "factor_eigenpairs",
    "lanczos": "Iteration.run",
    "sample": "Iteration._extend",
    "inverse": "inverted_eigenpairs",
    "deflation": "deflated_components",
}


def normal(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


@pytest.mark.parametrize(
    ("X", "count", "kernel", "expected"),
    [
        (normal(60, 8), 30, "rbf", {"matrix"}),
        (normal(300, 3), None, "poly", {"matrix", "factor"}),
        (normal(300, 8), 3, "linear", {"factor"}),
        (normal(300, 4) * [1e6, 3, 2, 1], 3, "linear", {"factor", "deflation"}),
        (normal(700, 4), 3, "rbf", {"lanczos"}),
        (normal(900, 4), 3, "rbf", {"lanczos", "sample"}),
        (np.arange(700.0)[:, None], 2, "rbf", {"lanczos", "inverse"}),
    ],
)
def test_the_route(X, count, kernel, expected, monkeypatch):
    monkeypatch.setattr(tuning, "MANY_ROWS", 800)
    monkeypatch.setattr(tuning, "CACHED_ROWS", 750)
    model = KernelPCA(count, kernel=kernel)
    names = functions_run(model.fit, X)
    assert {step for step, name in STEPS.items() if name in names} == expected

    if kernel == "linear":
        values = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    else:
        centring = np.eye(len(X)) - 1 / len(X)
        values = np.linalg.eigvalsh(centring @ pairwise_kernels(X, metric=kernel) @ centring)[::-1]
    assert_allclose(model.eigenvalues_, values[: len(model.eigenvalues_)], rtol=1e-6)
