"""KernelPCA's interface, against scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import decomposition
from sklearn.datasets import load_digits, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.metrics import pairwise
from sklearn.utils.estimator_checks import parametrize_with_checks

from gramian import KernelPCA, rbf_kernel_pca
from gramian.kernels import RBF, Linear

X, X_NEW = np.split(np.random.default_rng(0).normal(size=(100, 5)) * [3, 2, 1, 0.5, 0.2] + 1, [80])


@parametrize_with_checks(
    [
        KernelPCA(),
        KernelPCA(2, kernel="rbf", fit_inverse_transform=True),
        KernelPCA(0.9, kernel=RBF(0.1), pre_image="fixed_point"),
        KernelPCA(2, kernel="precomputed"),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_components", [None, 3])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "cosine"])
def test_matches_scikit_learn(kernel, n_components):
    ours = KernelPCA(n_components, kernel=kernel).fit(X)
    theirs = decomposition.KernelPCA(n_components, kernel=kernel).fit(X)
    assert ours.gamma_ == theirs.gamma_
    assert_array_equal(ours.X_fit_, X)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, atol=1e-9)
    assert_allclose(ours.eigenvectors_[:, :5], theirs.eigenvectors_[:, :5], atol=1e-9)
    assert_allclose(ours.transform(X_NEW), theirs.transform(X_NEW), atol=1e-5)


def test_first_component_separates_the_moons():
    moons, label = make_moons(100, random_state=123)
    vectors = rbf_kernel_pca(moons, 15, 2)
    expected = decomposition.KernelPCA(2, kernel="rbf", gamma=15).fit(moons).eigenvectors_
    assert_allclose(np.abs(vectors.T @ expected), np.eye(2), atol=1e-9)
    assert len(set(zip(label, vectors[:, 0] > 0, strict=True))) == 2


def test_rbf_kernel_pca_is_orthonormal_beyond_the_rank():
    vectors = rbf_kernel_pca(np.repeat(X[:3], 4, axis=0), 0.1, 12)
    assert_allclose(vectors.T @ vectors, np.eye(12), atol=1e-12)
    with pytest.raises(ValueError, match="n_components"):
        rbf_kernel_pca(X, 1, 81)


def test_every_form_of_a_kernel_agrees():
    expected = KernelPCA(4, kernel="rbf", gamma=0.1).fit(X).transform(X_NEW)
    for kernel, params in [
        (RBF(0.1), None),
        (pairwise.rbf_kernel, {"gamma": 0.1}),
        (lambda x, y: np.exp(-0.1 * (x - y) @ (x - y)), None),
    ]:
        model = KernelPCA(4, kernel=kernel, kernel_params=params).fit(X)
        assert_allclose(model.transform(X_NEW), expected, atol=1e-10)
    model = KernelPCA(4, kernel="precomputed").fit(RBF(0.1)(X))
    assert_allclose(model.transform(RBF(0.1)(X_NEW, X)), expected, atol=1e-10)


def test_a_callable_may_take_texts():
    words = ["ab", "abc", "cd", "cde", "ae"]
    model = KernelPCA(2, kernel=lambda a, b: len(set(a) & set(b)))
    letters = [[letter in word for letter in "abcde"] for word in words]
    expected = KernelPCA(2).fit_transform(letters)
    assert_allclose(model.fit(words).transform(words), expected, atol=1e-10)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, pd.DataFrame, np.float32])
def test_every_form_of_input_agrees(form, kernel):
    expected = KernelPCA(3, kernel=kernel).fit(X).transform(X_NEW)
    model = KernelPCA(3, kernel=kernel).fit(form(X))
    for rows in (X_NEW, form(X_NEW), sparse.csr_matrix(X_NEW)):
        assert_allclose(model.transform(rows), expected, atol=1e-5)


def test_gamma_scale():
    assert KernelPCA(kernel="rbf", gamma="scale").fit(X).gamma_ == pytest.approx(1 / (5 * X.var()))


def test_output_names():
    scores = KernelPCA(2).set_output(transform="pandas").fit_transform(pd.DataFrame(X))
    assert list(scores.columns) == ["kernelpca0", "kernelpca1"]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("rows", [1, 7, 600])
def test_identical_rows_have_no_components(rows, kernel):
    same = np.full((rows, 3), 0.1)
    model = KernelPCA(kernel=kernel, fit_inverse_transform=True).fit(same)
    assert model.transform(X[:, :3]).shape == (80, 0)
    model = KernelPCA(1, kernel=kernel).fit(same)
    assert_array_equal(model.transform(X[:, :3]), np.zeros((80, 1)))
    assert_array_equal(model.explained_variance_ratio_, [0])


def test_zero_components_are_kept_unless_removed():
    assert_array_equal(KernelPCA(7).fit(X).eigenvalues_[5:], [0, 0])
    assert KernelPCA(7, remove_zero_eig=True).fit_transform(X).shape == (80, 5)
    assert KernelPCA(500, kernel="rbf").fit_transform(X).shape == (80, 80)


@pytest.mark.parametrize("kernel", ["linear", "rbf", 0.5 * RBF(0.1) + Linear()])
def test_a_saved_model_owns_its_state(kernel):
    rows = X.copy()
    model = KernelPCA(3, kernel=kernel, fit_inverse_transform=True).fit(rows)
    scores = model.transform(X_NEW)
    assert_array_equal(rows, X)
    rows[:] = 0
    loaded = pickle.loads(saved := pickle.dumps(model))
    assert b"decomposition" not in saved
    assert_array_equal(loaded.transform(X_NEW), scores)
    assert_array_equal(loaded.inverse_transform(scores), model.inverse_transform(scores))


@pytest.mark.parametrize(
    "params",
    [
        *({"n_components": value} for value in (0, -1, 1.0, 2.5, "all", np.nan)),
        {"alpha": -1},
        {"tol": -1},
        {"max_iter": 0},
        {"iterated_power": "many"},
        {"eigen_solver": "lobpcg"},
        {"n_jobs": 1.5},
        {"copy_X": "no"},
        {"pre_image": "nearest"},
        {"pre_image": "fixed_point", "kernel": "poly"},
        {"fit_inverse_transform": True, "kernel": "precomputed"},
        {"fit_inverse_transform": True, "kernel": "chi2"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(params):
    model = KernelPCA(**params)
    with pytest.raises(ValueError, match=next(iter(params))):
        model.fit(np.eye(4))
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("n", [20, 800])
def test_an_asymmetric_kernel_is_refused(n):
    with pytest.raises(ValueError, match="symmetric"):
        KernelPCA(2, kernel="precomputed").fit(np.random.default_rng(0).random((n, n)))


def test_verbose_shows_passes(capsys):
    KernelPCA(2, kernel="rbf", verbose=1).fit(load_digits().data / 16)
    assert "residual=" in capsys.readouterr().err


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_learned_inverse_is_scikit_learns_with_the_mean_kept(kernel):
    settings = {"kernel": kernel, "fit_inverse_transform": True, "alpha": 0.3}
    centred = X - X.mean(axis=0)
    theirs = decomposition.KernelPCA(3, **settings).fit(centred)
    scores = theirs.transform(X_NEW)
    shift = 0 if kernel == "poly" else 50
    ours = KernelPCA(3, **settings).fit(centred + shift)
    assert_allclose(ours.inverse_transform(scores) - shift, theirs.inverse_transform(scores), 1e-6)


@pytest.mark.parametrize(("kernel", "alpha"), [("sigmoid", 0.01), ("rbf", 0), ("linear", 0)])
def test_learned_inverse_needs_no_definite_system(kernel, alpha):
    rows = np.vstack([X, X])
    model = KernelPCA(8, kernel=kernel, alpha=alpha, fit_inverse_transform=True)
    error = model.inverse_transform(model.fit_transform(rows)) - rows
    assert np.mean(error**2) < 0.2 * X.var(axis=0).mean()


def test_inverse_checks_its_input():
    model = KernelPCA(2, fit_inverse_transform=True).fit(X)
    with pytest.raises(ValueError, match="2 components"):
        model.inverse_transform(X)
    model.set_params(fit_inverse_transform=False).fit(X)
    with pytest.raises(NotFittedError, match="fit_inverse_transform"):
        model.inverse_transform(X[:, :2])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_fixed_point_pre_images_are_nearest_in_feature_space(form):
    model = KernelPCA(10, kernel="rbf", gamma=0.1, pre_image="fixed_point").fit(form(X))
    scores = model.transform(X_NEW)
    coefficients = (scores / np.sqrt(model.eigenvalues_)) @ model.eigenvectors_.T + 1 / len(X)

    def closeness(rows):
        return (pairwise.rbf_kernel(rows, X, gamma=0.1) * coefficients).sum(axis=1)

    found = model.inverse_transform(scores)
    for step in 1e-3 * np.vstack([np.eye(5), -np.eye(5)]):
        assert (closeness(found + step) < closeness(found)).all()


def test_fixed_point_denoises_digits_better_than_linear_pca():
    digits = load_digits().data / 16
    training, clean = digits[:800], digits[-100:]
    noisy = clean + np.random.default_rng(0).normal(scale=0.25, size=clean.shape)

    def error(model):
        return np.mean((model.inverse_transform(model.fit(training).transform(noisy)) - clean) ** 2)

    linear = min(error(decomposition.PCA(count)) for count in range(8, 36))
    assert error(KernelPCA(300, kernel="rbf", gamma=0.1, pre_image="fixed_point")) < 0.8 * linear
