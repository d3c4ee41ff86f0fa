"""Each route of logistic regression runs where it is meant to, and reaches the optimum."""

import exact
import numpy as np
import pytest
from numpy.testing import assert_allclose
from probes import functions_run
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels

from gramian import KernelLogisticRegression

STEPS = {
    "kernel": "KernelSpace.combine",
    "landmarks": "LandmarkSpace.__init__",
    "pilot": "LogisticSolver._pilot_start",
    "columns": "LinearSpace.__init__",
    "partial": "PartialCholesky.__init__",
    "span": "row_span",
}


def normal(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


@pytest.mark.parametrize(
    ("X", "params", "expected"),
    [
        (normal(500, 8), {"kernel": "rbf"}, {"kernel"}),
        # The pivots span the whole space; the kernel is indefinite.
        (normal(100, 4), {"kernel": "cosine"}, {"landmarks"}),
        (np.abs(normal(100, 4)), {"kernel": "additive_chi2"}, {"landmarks"}),
        (normal(300, 4), {"kernel": "rbf", "n_components": 20}, {"landmarks"}),
        (normal(900, 4), {"kernel": "rbf", "n_components": 20}, {"landmarks", "pilot"}),
        (normal(300, 4), {"kernel": "linear"}, {"columns"}),
        (normal(600, 500), {"kernel": "linear"}, {"columns", "partial"}),
    ],
)
def test_the_route(X, params, expected):
    y = np.sin(2 * X[:, -1]) + X[:, -2] > 0.5
    model = KernelLogisticRegression(gamma="auto", tol=1e-7, random_state=0, **params)
    if model.kernel != "rbf":
        model.set_params(gamma="scale")
    names = functions_run(model.fit, X, y)
    assert {step for step, name in STEPS.items() if name in names} == expected

    features = X
    if model.kernel != "linear":
        rows = model.component_indices_
        K = pairwise_kernels(X, X[rows], metric=model.kernel)
        values, vectors = np.linalg.eigh(K[rows])
        kept = np.abs(values) > 1e-11
        features = K @ vectors[:, kept] / np.sqrt(np.abs(values[kept]))
    peer = LogisticRegression(solver="newton-cg", tol=1e-10, max_iter=1000).fit(features, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(features), atol=1e-4)


def test_wide_rows_with_many_columns_in_large_units():
    X, y = normal(30, 40), np.arange(30) % 2
    X[:, :12] *= 1e8
    model = KernelLogisticRegression(kernel="linear", tol=1e-6)
    assert STEPS["span"] in functions_run(model.fit, X, y)
    start = np.vstack([model._feature_weights, model.intercept_])
    expected = exact.logistic(X, y, X, 1, np.ones(30), True, start)
    assert_allclose(model.decision_function(X), expected[:, 0], rtol=1e-3, atol=1e-3)
