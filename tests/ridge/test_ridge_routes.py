"""Each route of ridge regression runs where it is meant to, and gives the exact model."""

import exact
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from probes import functions_run
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

from gramian import KernelRidge
from gramian._lowrank.features import sample_rows
from gramian._runtime import tuning
from gramian.ridge._dual import DualRidge

STEPS = {
    "iterations": "DualRidge._low_rank_preconditioner",
    "factor": "PanelCholesky.__init__",
    "spectrum": "SpectralInverse.__init__",
    "salvage": "DualRidge._salvage",
    "mixtures": "DualRidge._mixtures_are_solved",
    "scatter": "LinearFeatures.scatter",
    "partial": "PartialCholesky.__init__",
    "span": "row_span",
    "landmarks": "LandmarkFeatures.scatter",
}


def normal(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


def fit(X, targets=1, **params):
    """Return the steps of a fit, after comparing it with a dense solve."""
    model, Y = KernelRidge(**params), np.sin(normal(X.shape[0], targets) + 1)
    names = functions_run(model.fit, X, Y)
    rows = model.component_indices_
    K = pairwise_kernels(X, X[rows], metric=model.kernel)
    for y, alpha in enumerate(np.broadcast_to(model.alpha, targets)):
        if len(rows) == X.shape[0]:
            coefficients = np.linalg.solve(K + alpha * np.eye(len(K)), Y[:, y])
        else:
            coefficients = np.linalg.solve(K.T @ K + alpha * K[rows], K.T @ Y[:, y])
        assert_allclose(model.predict(X)[:, y], K @ coefficients, atol=2e-5)
    return {step for step, name in STEPS.items() if name in names}, model


@pytest.mark.parametrize(
    ("X", "params", "expected"),
    [
        (normal(200, 4), {"kernel": "rbf"}, {"factor"}),
        (normal(200, 4), {"kernel": "rbf", "solver": "cg"}, {"iterations"}),
        (normal(200, 4), {"kernel": "rbf", "targets": 20}, {"factor", "mixtures"}),
        (
            normal(60, 4),
            {"kernel": "rbf", "targets": 30, "alpha": np.linspace(1, 2, 30)},
            {"spectrum", "mixtures"},
        ),
        (normal(200, 4), {"kernel": "sigmoid", "alpha": 0.1}, {"factor", "salvage"}),
        (normal(200, 4), {}, {"scatter"}),
        (normal(30, 90), {}, {"factor"}),
        (sp.random(900, 800, 0.003, "csr", random_state=0), {}, {"partial"}),
        (normal(200, 4), {"kernel": "rbf", "n_components": 20}, {"landmarks"}),
    ],
)
def test_the_route(X, params, expected, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_SPARSE_COLUMNS", 100)
    assert fit(X, random_state=0, **params)[0] == expected


@pytest.mark.parametrize(("large", "step"), [(1, "partial"), (12, "span")])
def test_wide_rows_with_columns_in_large_units(large, step):
    X, y, model = normal(16, 40), np.sin(np.arange(16.0)), KernelRidge()
    X[:, :large] *= 1e8
    assert STEPS[step] in functions_run(model.fit, X, y)
    assert_allclose(model.predict(X), exact.ridge(X, y, X, 1, np.ones(16), False), atol=1e-5)


@pytest.fixture
def precisions(monkeypatch):
    """Whether each factor is in float32."""
    seen, factor = [], DualRidge._factor

    def watched(self, alpha, *, float32):
        seen.append(float32)
        return factor(self, alpha, float32=float32)

    monkeypatch.setattr(DualRidge, "_factor", watched)
    return seen


@pytest.mark.parametrize(
    ("d", "alpha", "factors"), [(3, 0.1, []), (12, 1e-2, [True]), (6, 1e-7, [False])]
)
def test_slow_iterations_hand_over_to_a_factor(d, alpha, factors, precisions, monkeypatch):
    monkeypatch.setattr(DualRidge, "_direct_cost", lambda self: 2e10)
    if factors:
        monkeypatch.setattr(DualRidge, "_is_too_slow", lambda self, *_: not precisions)
    steps, _ = fit(normal(1500, d), kernel="rbf", alpha=alpha)
    assert "iterations" in steps
    assert precisions == factors


def test_many_rows_precondition_landmarks_with_a_sample():
    model = KernelRidge(kernel="rbf", n_components=10, solver="cg", random_state=0)
    steps, model = fit(normal(3000, 4), **model.get_params())
    assert steps == {"landmarks"}
    assert model.n_iter_ > 2  # the scatter matrix of all rows would need one


def test_a_sample_by_leverage_serves_rows_with_heavy_tails():
    X = np.random.default_rng(0).standard_t(1.5, (20_000, 3))
    y, model = X @ [1, 2, 3] + normal(len(X), 1)[:, 0], KernelRidge(solver="cg")
    assert "Features.leverages" in functions_run(model.fit, X, y)
    weights = np.linalg.solve(X.T @ X + np.eye(3), X.T @ y)
    assert_allclose(model.predict(np.eye(3)), weights, rtol=1e-6)


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_the_sample_is_independent_of_rows_from_a_usual_seed(seed):
    values = np.random.default_rng(seed).random(10_000)
    rows, _ = sample_rows(np.ones(len(values)), 1000, np.arange(0))
    assert values[rows].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("solver", ["auto", "cg"])
@pytest.mark.parametrize("seed", range(5))
def test_an_outlier_hides_no_other_row_from_polynomial_landmarks(seed, solver):
    X = np.random.default_rng(seed).normal(size=(3000, 4))
    y, X[0, 0] = np.sin(X[:, 1]), 1e4
    model = KernelRidge(kernel="poly", n_components=8, solver=solver, random_state=0).fit(X, y)
    K = (X @ model.X_fit_.T / 4 + 1) ** 3
    # With the large row first, Householder's QR keeps the digits of the others.
    Q, R = np.linalg.qr(np.vstack([K, np.linalg.cholesky(K[model.component_indices_]).T]))
    assert_allclose(model.predict(X[1:]), K[1:] @ np.linalg.solve(R, y @ Q[:-8]), atol=1e-6)

    X[0, 0] = 1e8
    with pytest.warns(ConvergenceWarning, match="Scale column 0"):
        model.set_params(fit_intercept=True).fit(X, y)
