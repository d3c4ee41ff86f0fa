"""`return_std`, against GaussianProcessRegressor and against exact arithmetic."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from probes import functions_run, peak_memory
from saved_models import functions
from saved_models.write import FOLDER, MODELS
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics.pairwise import rbf_kernel

from gramian import KernelRidge, KernelRidgeCV
from gramian._runtime import tuning
from gramian.kernels import RBF, Linear, Matern, Polynomial

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.normal(size=(50, 3)), 2 * RANDOM.normal(size=(70, 3))
Y = np.sin(X) + 1
WEIGHTS = RANDOM.uniform(0.2, 3, 50) * (np.arange(50) % 7 > 0)
KERNELS = {
    "rbf": (RBF(0.5), gp.RBF(1)),
    "sum": (2 * Matern(sigma=1.0) + Linear(), 2 * gp.Matern(1) + gp.DotProduct(0, "fixed")),
    "linear": ("linear", gp.DotProduct(0, "fixed")),
    "narrow poly": (Polynomial(2, 1, 1), gp.DotProduct(1) ** 2),
    "wide poly": (Polynomial(5, 1, 1), gp.DotProduct(1) ** 5),
    "matrices": (lambda A, B: rbf_kernel(A, B, 0.5), gp.RBF(1)),
    "rows": (lambda a, b: np.exp(-0.5 * ((a - b) ** 2).sum()), gp.RBF(1)),
}


def process(kernel, noise, rows=slice(None), y=Y[:, 0]):
    model = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(X[rows], y[rows])
    return model.predict(QUERIES, return_std=True)


@pytest.mark.parametrize("y", [Y[:, 0], Y], ids=["one", "many"])
@pytest.mark.parametrize("name", KERNELS)
def test_matches_a_gaussian_process(name, y, monkeypatch):
    monkeypatch.setattr(tuning, "PANEL_ROWS", 16)
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 1000)
    ours, theirs = KERNELS[name]
    found = KernelRidge(0.1, kernel=ours).fit(X, y).predict(QUERIES, return_std=True)
    for values, expected in zip(found, process(theirs, 0.1, y=y), strict=True):
        assert values.shape == expected.shape
        assert_allclose(values, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("alphas", [[0.1, 0.1, 0.1], [2, 0.01, 2]])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("name", ["rbf", "linear", "narrow poly"])
@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_weights_alphas_and_the_intercept(store, name, intercept, alphas):
    ours, theirs = KERNELS[name]
    model = KernelRidge(alphas, kernel=ours, fit_intercept=intercept).fit(store(X), Y, WEIGHTS)
    found, used = model.predict(store(QUERIES), return_std=True)[1], WEIGHTS > 0
    for deviations, alpha in zip(found.T, alphas, strict=True):
        expected = process(theirs + 1e6 if intercept else theirs, alpha / WEIGHTS[used], used)[1]
        assert_allclose(deviations, expected, rtol=1e-5)


def exact_deviations(rows, queries, alpha, intercept):
    """Eliminate the training rows from the joint covariance, in fractions."""
    both = np.frompyfunc(Fraction, 1, 1)(np.vstack([rows, queries]))
    K = both @ both.T + 10**80 * intercept
    for k in range(len(rows)):
        K = K - np.outer(K[:, k], K[k]) / (K[k, k] + Fraction(alpha))
    return np.sqrt(K.diagonal()[len(rows) :].astype(float))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("width", [4, 7, 12])
def test_columns_in_large_units(width, intercept):
    rows = np.random.default_rng(1).normal(size=(10, width))
    rows[:, :2] *= [1e11, 1e6]
    rows[:, 2] += 1e8
    model = KernelRidge(0.5, fit_intercept=intercept).fit(rows[:8], Y[:8, 0])
    expected = exact_deviations(rows[:8], rows[6:], 0.5, intercept)
    assert_allclose(model.predict(rows[6:], return_std=True)[1], expected, rtol=1e-5)


def test_without_noise_the_training_rows_are_certain():
    for model in (KernelRidge(0, kernel="laplacian"), KernelRidge(0)):
        assert model.fit(X, Y).predict(X, return_std=True)[1].max() < 1e-6


def test_a_chosen_alpha():
    model = KernelRidgeCV([1e-3, 1], kernel=RBF(0.5)).fit(X, Y[:, 0])
    assert_allclose(model.predict(QUERIES, True)[1], process(gp.RBF(1), model.alpha_)[1])


def test_the_factor_is_reused_but_not_saved_and_follows_the_fit():
    model = KernelRidge(0.1, kernel=RBF(0.5)).fit(X, Y[:, 0], WEIGHTS)
    saved = pickle.dumps(model)
    model.set_params(alpha=2, fit_intercept=True)
    assert "Posterior.__init__" in functions_run(model.predict, QUERIES, True)
    assert "Posterior.__init__" not in functions_run(model.predict, QUERIES, True)
    assert len(pickle.dumps(model)) <= len(saved) + 16
    assert_array_equal(model.predict(QUERIES, True), pickle.loads(saved).predict(QUERIES, True))
    model.set_params(fit_intercept=False).fit(X, Y[:, 0])
    assert_allclose(model.predict(QUERIES, True)[1], process(gp.RBF(1), 2)[1])


def test_many_rows_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 2**16)
    rows = np.random.default_rng(1).normal(size=(40_000, 3))
    model = KernelRidge(kernel="rbf").fit(rows[:200], rows[:200, 0])
    assert peak_memory(model.predict, rows, True) < 8 * 40_000 * 200 / 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "rbf", "n_components": 10}, "n_components=None"),
        ({"kernel": "precomputed"}, "precomputed"),
        ({"kernel": "sigmoid", "alpha": 0.01}, "positive definite"),
        ({"kernel": "sigmoid", "alpha": [0.01, 1, 1]}, "positive definite"),
        ({"kernel": "sigmoid", "alpha": 10}, "positive definite"),
        ({"kernel": functions.centred}, "second argument"),
    ],
)
def test_refusals(settings, message):
    data = rbf_kernel(X) if settings["kernel"] == "precomputed" else X
    model = KernelRidge(**settings).fit(data, Y)
    with pytest.raises(ValueError, match=message):
        model.predict(3 * data, return_std=True)


def test_a_model_of_the_release_asks_for_a_refit():
    model, queries, _ = pickle.loads((FOLDER / "KernelRidge.pickle").read_bytes())
    with pytest.raises(ValueError, match="Refit the model"):
        pickle.loads(pickle.dumps(model)).predict(queries, return_std=True)
    assert model.fit(X, Y).predict(queries, return_std=True)[1].shape == (len(queries), 3)


@pytest.mark.parametrize("name", ["_noise", "_row_weights"])
def test_damaged_noise_is_refused_on_loading(name):
    model = MODELS["KernelRidgeCV"]()
    state = model.__getstate__()
    for bad in (state[name][:-1], -state[name], np.nan * state[name]):
        with pytest.raises(ValueError, match=f"damaged: {name}"):
            model.__setstate__(state | {name: bad})
