"""A user's kernel function gets the user's data, and gives the model of its precomputed matrix."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from reference import clusters
from sklearn.model_selection import GridSearchCV

import gramian
from gramian import SVC, KernelLogisticRegression, KernelPCA, KernelRidge, KernelSearchCV, Nystroem

X, y = clusters(50, features=3, spread=2)
TAKE_ROWS = ["KernelRidge", "KernelLogisticRegression", "KernelPCA", "Nystroem"]
EXACT = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", *TAKE_ROWS[:3]]


def make(name, kernel):
    if name in ("KernelPCA", "Nystroem"):
        return getattr(gramian, name)(kernel=kernel, n_components=2, random_state=0)
    return getattr(gramian, name)(kernel=kernel, tol=1e-8)


def output(model, A):
    names = ("decision_function", "transform", "predict")
    return next(getattr(model, name) for name in names if hasattr(model, name))(A)


def assert_is_precomputed(name, kernel, A, matrix_kernel=None):
    gram, train, new = matrix_kernel or kernel, A[:40], A[40:]
    expected = output(make(name, "precomputed").fit(gram(train, train), y[:40]), gram(new, train))
    assert_allclose(output(make(name, kernel).fit(train, y[:40]), new), expected, atol=1e-5)


def shared_bits(A, B):
    return (A[:, None] & B).sum(axis=2) / 10


def same_codes(A, B):
    return (np.asarray(A, object)[:, None] == np.asarray(B, object)).sum(axis=2)


def by_column_names(A, B):
    return np.outer(A["a"], B["a"]) + np.outer(A["b"], B["b"])


def filled(A, B):
    return np.nan_to_num(A) @ np.nan_to_num(B).T + np.isnan(A) @ np.isnan(B).T


def centred(A, B):
    return (A - B.mean(axis=0)) @ (B - B.mean(axis=0)).T


def standardised_rbf(A, B):
    return gramian.rbf_kernel(A / B.std(axis=0), B / B.std(axis=0))


def sparse_bits(A, B):
    assert A.dtype == B.dtype == bool
    return (A @ B.T).toarray() + 2.0 * (A.astype(int) @ B.T).toarray()


BITS = np.random.default_rng(0).random((50, 30)) < 0.4
CODES = np.random.default_rng(0).choice(["01", "1", "1.0", "2"], (50, 6))


@pytest.mark.parametrize("name", [*EXACT, "Nystroem"])
@pytest.mark.parametrize(
    ("kernel", "A"),
    [
        (shared_bits, BITS),
        (shared_bits, BITS.astype(np.uint8)),
        (sparse_bits, sp.csr_array(BITS)),
        (same_codes, CODES),
        (same_codes, CODES.tolist()),
        (same_codes, pd.DataFrame(CODES).assign(size=np.arange(50) % 3).rename(columns=str)),
        (by_column_names, pd.DataFrame(X, columns=list("abc"))),
        (filled, np.where(X > 1.5, np.nan, X)),
    ],
    ids=["bool", "uint8", "sparse", "digits", "list", "mixed frame", "frame", "nan"],
)
def test_the_data_arrive_untouched(name, kernel, A):
    assert_is_precomputed(name, kernel, A)


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("kernel", [centred, standardised_rbf])
def test_the_second_argument_is_the_whole_training_set(name, kernel):
    def watched(A, B):
        assert_allclose(B, X[:40])
        return kernel(A, B)

    assert_is_precomputed(name, watched, X, kernel)


@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(solver="cg", fit_intercept=True, tol=1e-9),
        KernelRidge(solver="cholesky"),
        KernelLogisticRegression(tol=1e-8),
        KernelPCA(2),
    ],
)
def test_also_where_solvers_work_in_blocks(model):
    A, labels = clusters(700, features=3)
    K = standardised_rbf(A, A)
    weights = {} if isinstance(model, KernelPCA) else {"sample_weight": np.arange(700) % 3}
    expected = output(model.set_params(kernel="precomputed").fit(K, labels, **weights), K)
    ratio = getattr(model, "explained_variance_ratio_", 0)
    model.set_params(kernel=standardised_rbf).fit(A, labels, **weights)
    assert_allclose(output(model, A), expected, atol=1e-5)
    assert_allclose(getattr(model, "explained_variance_ratio_", 0), ratio)


@pytest.mark.parametrize("make", [KernelRidge, KernelLogisticRegression])
def test_on_landmarks_they_are_the_second_argument(make):
    options = {"n_components": 8, "random_state": 0}
    model = make(kernel=standardised_rbf, **options).fit(X, y)
    landmarks = X[model.component_indices_]
    assert_allclose(model.X_fit_, landmarks)
    expected = make(kernel="rbf", gamma="auto", **options).fit(A := X / landmarks.std(axis=0), y)
    assert_allclose(output(model, X), output(expected, A), atol=1e-3)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (gramian.SVR(kernel=centred, tol=1e-8), {"C": [0.1, 1]}),
        (KernelRidge(kernel=standardised_rbf), {"alpha": [0.1, 1]}),
    ],
)
def test_in_a_search_it_is_the_folds_training_set(model, grid):
    A = X[np.argsort(X[:, 0])]
    ours, theirs = (
        search(model, grid, cv=3).fit(A, A[:, 1] ** 2).cv_results_["mean_test_score"]
        for search in (KernelSearchCV, GridSearchCV)
    )
    assert_allclose(ours, theirs, atol=1e-5)


def test_a_search_passes_bits_on():
    ours, theirs = (
        search(SVC(kernel=shared_bits), {"C": [1, 9]}, error_score="raise").fit(BITS, BITS[:, 0])
        for search in (KernelSearchCV, GridSearchCV)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("name", TAKE_ROWS)
@pytest.mark.parametrize("width", [2, 3, 40])
@pytest.mark.parametrize(
    "kernel",
    [
        lambda a, b: (np.dot(a, b) + 1) ** 2,
        lambda a, b: a @ b.T / np.linalg.norm(a) / np.linalg.norm(b),
    ],
    ids=["dot", "cosine"],
)
def test_a_function_of_two_rows_is_told_at_any_width(name, width, kernel):
    A = np.random.default_rng(0).normal(size=(50, width)) / width**0.5
    assert_is_precomputed(name, kernel, A, lambda P, Q: [[kernel(p, q) for q in Q] for p in P])


@pytest.mark.parametrize("store", [np.ndarray.tolist, pd.DataFrame])
@pytest.mark.parametrize(
    ("model", "kernel"),
    [
        (SVC(), lambda A, B: np.exp(-((A[:, None] - B) ** 2).sum(axis=2))),
        (KernelRidge(), lambda A, B: np.exp(-((A[:, None] - B) ** 2).sum(axis=2))),
        (KernelRidge(), lambda a, b: np.exp(-((a - b) ** 2).sum())),
        (Nystroem(n_components=5, random_state=0), lambda a, b: np.exp(-((a - b) ** 2).sum())),
    ],
)
def test_a_function_that_needs_arrays_takes_lists_and_frames_of_numbers(model, kernel, store):
    expected = output(model.set_params(kernel=kernel).fit(X, y), X)
    assert_allclose(output(model, store(X)), expected)
    assert_allclose(output(model.fit(store(X), y), store(X)), expected)


@pytest.mark.parametrize("name", EXACT)
def test_a_later_change_to_the_data_does_not_reach_the_model(name):
    model = make(name, standardised_rbf).fit(A := X.copy(), y)
    expected = output(model, X)
    A[:] = 0
    assert_allclose(output(model, X), expected)


@pytest.mark.parametrize("bad", [None, 3, "text", [], np.empty((0, 3)), np.float64(1)])
def test_input_without_samples_is_refused(bad):
    with pytest.raises(ValueError, match="at least one sample"):
        SVC(kernel=centred).fit(bad, y)
