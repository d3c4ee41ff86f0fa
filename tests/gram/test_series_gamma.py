"""A pandas Series of gammas or sigmas is aligned with the columns by name."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.base import clone

import gramian
from gramian.kernels import RBF, Chi2, Columns, Laplacian, Matern

FRAME = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=list("abc"))
TARGET = np.sin(4 * FRAME["a"]) + FRAME["c"]
GAMMA = pd.Series({"c": 5.0, "a": 0.1, "b": 1.0})
ALIGNED = [0.1, 1.0, 5.0]


def compute_rbf(columns):
    scaled = FRAME[columns] * np.sqrt(GAMMA[columns])
    return np.exp(-cdist(scaled, scaled, "sqeuclidean"))


def test_gamma_and_sigma_match_the_definition():
    for kernel in (RBF(GAMMA), RBF(sigma=(2 * GAMMA) ** -0.5)):
        assert_allclose(kernel(FRAME), compute_rbf(["a", "b", "c"]))


@pytest.mark.parametrize("kernel", [Matern, Laplacian, Chi2])
def test_other_kernels_align_gamma(kernel):
    assert_allclose(kernel(GAMMA)(FRAME), kernel(ALIGNED)(FRAME))


@pytest.mark.parametrize("gamma", [GAMMA, GAMMA[["a", "c"]]], ids=["all", "selected"])
@pytest.mark.parametrize("columns", [["c", "a"], [2, 0], [True, False, True]])
def test_columns_aligns_gamma(columns, gamma):
    assert_allclose(Columns(RBF(gamma), columns)(FRAME), compute_rbf(["a", "c"]))
    nested = Columns(Columns(RBF(gamma), ["a", "c"]), [2, 1, 0])
    assert_allclose(nested(FRAME), compute_rbf(["a", "c"]))


@pytest.mark.parametrize("name", ["SVR", "KernelRidge", "KernelRidgeCV", "KernelPCA", "Nystroem"])
def test_estimator_aligns_gamma(name):
    model = clone(getattr(gramian, name)(kernel="rbf", gamma=GAMMA))
    if name == "Nystroem":
        model.set_params(n_components=10)
    model.fit(FRAME, TARGET)
    assert_allclose(pickle.loads(pickle.dumps(model)).gamma_, ALIGNED)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: gramian.KernelSearchCV(model, {"C": [1, 10]}),
        lambda model: gramian.KernelSearchCV(model),
        lambda model: gramian.LocalRegressor(model, cell_size=30, random_state=0),
    ],
    ids=["grid", "no_grid", "local"],
)
def test_meta_estimator_aligns_gamma(wrap):
    actual, expected = (
        wrap(gramian.SVR(kernel=kernel, gamma=gamma)).fit(FRAME, TARGET).predict(FRAME)
        for kernel, gamma in (("rbf", GAMMA), (RBF(), ALIGNED))
    )
    assert_allclose(actual, expected)


def test_search_distinguishes_series_with_equal_values():
    gammas = [GAMMA, pd.Series(GAMMA.to_numpy(), list("abc"))]
    actual, expected = (
        gramian.KernelSearchCV(gramian.SVR(), {"gamma": grid}).fit(FRAME, TARGET).cv_results_
        for grid in (gammas, [ALIGNED, GAMMA.tolist()])
    )
    assert_allclose(actual["mean_test_score"], expected["mean_test_score"])
    assert RBF(gammas[0]) != RBF(gammas[1])


def test_default_index_matches_by_position_unless_columns_are_integers():
    expected, gamma = compute_rbf(["a", "b", "c"]), pd.Series(ALIGNED)
    for X in (FRAME, FRAME.to_numpy(), FRAME.set_axis(range(3), axis=1)[[2, 0, 1]]):
        assert_allclose(RBF(gamma)(X), expected)


@pytest.mark.parametrize(
    ("gamma", "X", "message"),
    [
        (GAMMA[:2], FRAME, "index lacks the columns 'b'"),
        (GAMMA, FRAME[["a", "b"]], "X has no columns 'c'"),
        (GAMMA[["a", "a", "b", "c"]], FRAME, "index repeats 'a'"),
        (GAMMA, FRAME[["a", "a", "b", "c"]], "X repeats the columns 'a'"),
        (GAMMA, FRAME.to_numpy(), "X has no column names"),
    ],
)
def test_rejects_mismatched_names(gamma, X, message):
    with pytest.raises(ValueError, match=f"gamma is a Series .*{message}"):
        RBF(gamma)(X)
