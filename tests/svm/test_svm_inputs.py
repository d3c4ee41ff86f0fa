"""Labels, data frames and callable kernels as users hold them, and errors for bad input."""

from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import clusters, gram, margins, task
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.gaussian_process import kernels as gp
from sklearn.preprocessing import StandardScaler

import gramian
from gramian import SVC, SVR, NuSVC, NuSVR, kernels

X, y = clusters(60, classes=3)
WORDS = np.array(["ant", "bee", "cow"])


def dot(A, B):
    return A @ B.T


@pytest.mark.parametrize(
    "labels",
    [
        WORDS[y],
        WORDS[y].tolist(),
        WORDS[y].astype(object),
        pd.Series(WORDS[y], index=range(60, 0, -1)),
        pd.Series(WORDS[y], dtype="string"),
        pd.Categorical(WORDS[y], categories=["cow", "unused", "bee", "ant"]),
        pd.Series(y, dtype="Int64"),
        pl.Series(WORDS[y]),
        pl.Series(WORDS[y], dtype=pl.Categorical),
        tuple(y - 1.0),
        y.astype(np.uint64) + np.uint64(2**63),
        pd.Series(y + 2**60),
    ],
    ids=lambda labels: f"{type(labels).__name__}-{getattr(labels, 'dtype', '')}",
)
def test_labels_of_any_type_come_back(labels):
    classes = np.unique(np.asarray(labels))
    model = SVC().fit(X, labels)
    assert model.classes_.tolist() == classes.tolist()
    assert model.predict(X).tolist() == classes[SVC().fit(X, y).predict(X)].tolist()


@pytest.mark.parametrize("svm", [SVC, SVR])
def test_a_column_of_targets_is_flattened_with_a_warning(svm):
    with pytest.warns(DataConversionWarning):
        model = svm().fit(X, pd.DataFrame(y))
    assert_array_equal(model.predict(X), svm().fit(X, y).predict(X))


def test_hundreds_of_classes():
    points = np.arange(600.0)[:, None] // 2 + [0, 0.1] * (np.arange(600) % 2)[:, None]
    labels = np.arange(600) // 2
    model = SVC(gamma=1.0).fit(points, labels)
    assert_array_equal(model.predict(points[::7]), labels[::7])


@pytest.mark.parametrize("kernel", ["rbf", "linear", dot])
@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames_and_their_column_names(svm, library, kernel):
    X, y = task(svm)
    frame = library.DataFrame(dict(zip("abcd", X.T, strict=True)))
    if not hasattr(StandardScaler().fit(frame), "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read the column names of this library's version")
    model = svm(kernel=kernel).fit(frame, library.Series(y), library.Series(np.ones(len(y))))
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_allclose(margins(model, frame), margins(svm(kernel=kernel).fit(X, y), X), atol=1e-9)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("abdc")])
    with pytest.warns(UserWarning, match="valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(frame)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("rbf", kernels.RBF(0.3)),
        ("poly", kernels.Polynomial(2, 0.3, -0.5)),
        ("sigmoid", kernels.Sigmoid(0.3, -0.5)),
        ("linear", kernels.Linear()),
        ("laplacian", kernels.Laplacian(0.3)),
        ("chi2", kernels.Chi2(0.3)),
        ("additive_chi2", kernels.AdditiveChi2()),
        ("cosine", kernels.Cosine()),
        ("matern", kernels.Matern(0.3)),
    ],
)
def test_a_name_an_object_a_callable_and_a_matrix_give_one_model(name, kernel):
    A = np.abs(X + 1) / 4
    K = gram(kernel, A)
    params = {"degree": 2, "gamma": 0.3, "coef0": -0.5, "tol": 1e-9}
    expected = SVC(kernel="precomputed", **params).fit(K[:40, :40], y[:40])
    expected = expected.decision_function(K[:, :40])
    for form in (name, kernel, lambda A, B: gram(kernel, A, B)):
        model = SVC(kernel=form, **(params if form is name else {"tol": 1e-9})).fit(A[:40], y[:40])
        assert_allclose(model.decision_function(A), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "store"),
    [(gp.RBF(2.0), np.asarray), (gramian.rbf_kernel, sp.csr_array), (dot, sp.csr_array)],
)
def test_callables_from_elsewhere(svm, function, store):
    X, y = task(svm)
    X = store(X + 1)
    K = function(X, X)
    expected = margins(svm(kernel="precomputed").fit(K, y), K)
    assert_allclose(margins(svm(kernel=function).fit(X, y), X), expected, atol=1e-9)


@pytest.mark.parametrize(
    "collect",
    [list, tuple, pd.Series, lambda items: pd.Series(items).to_numpy()],
    ids=["list", "tuple", "series", "array"],
)
@pytest.mark.parametrize("form", [str, list, set, lambda word: [ord(c) for c in word]])
def test_a_callable_may_compare_any_objects(form, collect):
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    words = collect([form(word) for word in ("ab", "abc", "bcde", "xy", "wxyz", "yz")])
    model = SVC(kernel=shared_letters).fit(words, [0, 0, 0, 1, 1, 1])
    for queries in (["zyxwv", "cab"], ["xyz", "abc"]):
        assert model.predict(collect([form(word) for word in queries])).tolist() == [1, 0]


def test_a_callable_may_look_up_integer_rows_in_a_table(svm):
    X, y = task(svm)
    K, numbers = gram(kernels.RBF(0.3), X), np.arange(len(y))[:, None]
    model = svm(kernel=lambda A, B: K[np.ix_(A[:, 0], B[:, 0])]).fit(numbers, y)
    assert_allclose(margins(model, numbers), margins(svm(kernel="precomputed").fit(K, y), K))


def test_a_callable_may_handle_missing_values():
    gaps = np.where(X > 1.5, np.nan, X)
    model = SVC(kernel=lambda A, B: dot(np.nan_to_num(A), np.nan_to_num(B))).fit(gaps, y)
    filled = np.nan_to_num(gaps)
    assert_array_equal(model.predict(gaps), SVC(kernel=dot).fit(filled, y).predict(filled))


@pytest.mark.parametrize("kernel", ["rbf", "linear", dot, "precomputed"])
@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_a_model_neither_changes_nor_keeps_its_input(svm, kernel, store):
    X, y = task(svm, 40)
    X = gram(kernels.RBF(0.3), X) if kernel == "precomputed" else X + 20
    given = store(X), y.copy(), np.ones(40)
    arrays = [given[0].data if store is sp.csr_array else given[0], *given[1:]]
    before = [array.copy() for array in arrays]
    model = svm(kernel=kernel).fit(*given)
    expected = margins(svm(kernel=kernel).fit(store(X), y, np.ones(40)), X)
    for array, copy in zip(arrays, before, strict=True):
        assert_array_equal(array, copy)
        array[:] = 0
    assert_array_equal(margins(model, X), expected)


def test_changing_parameters_after_fit_changes_no_prediction():
    kernel = kernels.RBF(0.3)
    model = SVC(kernel=kernel).fit(X, y)
    expected = model.decision_function(X)
    kernel.set_params(gamma=9)
    model.set_params(kernel="precomputed", gamma=5, C=100)
    assert_array_equal(model.decision_function(X), expected)


@pytest.mark.parametrize("number", [np.float32, np.float16, np.int32, np.uint8, Fraction])
def test_parameters_may_be_any_kind_of_number(svm, number):
    X, y = task(svm)
    values = {"C": 2, "gamma": 1, "degree": 2, "coef0": 1, "cache_size": 100, "epsilon": 0}
    values = {name: values[name] for name in values.keys() & svm().get_params().keys()}
    expected = margins(svm(kernel="poly", **values).fit(X, y), X)
    model = svm(kernel="poly", max_iter=np.int32(10**8), shrinking=np.True_, verbose=np.False_)
    model.set_params(**{name: number(value) for name, value in values.items()})
    assert_array_equal(margins(model.fit(X, y), X), expected)


def test_the_largest_limits_mean_no_limit():
    model = SVC(cache_size=1e308, max_iter=10**30).fit(X, y)
    assert_array_equal(model.dual_coef_, SVC().fit(X, y).dual_coef_)


@pytest.mark.parametrize(
    ("svm", "name", "values"),
    [
        (SVC, "C", [0, -1, np.nan, "1", None, [1.0], 10**400]),
        (NuSVR, "C", [0, -np.inf]),
        (NuSVC, "nu", [0, 1.01, np.nan, None]),
        (SVR, "epsilon", [-0.1, np.inf]),
        (SVC, "kernel", ["gauss", "RBF", None, 3, kernels.RBF, ["rbf"], np.eye(2)]),
        (SVC, "gamma", [-1, np.inf, "large", [1]]),
        (SVC, "degree", [-1, "2"]),
        (SVC, "coef0", [np.nan, "0"]),
        (SVC, "tol", [0, np.nan]),
        (SVC, "cache_size", [0, "1GB"]),
        (SVC, "max_iter", [-2, 1.5, None]),
        (SVC, "shrinking", ["False", None]),
        (SVC, "warm_start", ["no"]),
        (SVC, "probability", ["False"]),
        (SVC, "break_ties", ["yes"]),
        (SVC, "verbose", [-1, "yes"]),
        (SVC, "decision_function_shape", ["ova", None]),
        (SVC, "class_weight", ["even", [1, 2, 3], {0: -1}, {0: np.nan}, {"0": 2}, {0: 0, 1: 0}]),
    ],
)
def test_a_bad_parameter_is_named(svm, name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            svm(**{name: value}).fit(X, y)


def replaced(array, value):
    changed = array.astype(object if value is None else type(value))
    changed[7] = value
    return changed


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (replaced(X, np.nan), "X contains NaN"),
        (replaced(X, None), "X contains NaN"),
        (replaced(X, np.inf), "X contains infinity"),
        (sp.csr_array(replaced(X, np.nan)), "X contains NaN"),
        (np.ma.masked_less(X, 0), "X has masked values"),
        (replaced(X, 1j), "Complex"),
        (np.full((60, 4), "a"), "text|string"),
        (X[:0], "0 sample"),
        (X[:, :0], "0 feature"),
        (sp.csr_array((0, 4)), "0 sample"),
        (X[:, 0], "2D array"),
        (X[:, :, None], "dim 3"),
    ],
)
def test_a_bad_x_in_fit_or_predict(svm, bad, message):
    with pytest.raises(ValueError, match=message):
        svm().fit(bad, y)
    with pytest.raises(ValueError, match=message):
        svm().fit(X, y).predict(bad)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (replaced(np.ones(60), np.nan), "sample_weight contains NaN"),
        (replaced(np.ones(60), np.inf), "sample_weight contains NaN or infinity"),
        (replaced(np.ones(60), -1.0), "Negative values in sample_weight"),
        (np.zeros(60), "sample_weight are zero"),
        (np.ones(59), "sample_weight has shape"),
        (np.ones((60, 2)), "sample_weight has shape"),
        (["a"] * 60, "sample_weight must hold real numbers"),
        (np.full(60, 1e308), "sample_weight"),
    ],
)
def test_a_bad_sample_weight(svm, bad, message):
    with pytest.raises(ValueError, match=message):
        svm().fit(X, y, sample_weight=bad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SVC().fit(X, 0 * y), "only one class"),
        (lambda: SVC().fit(X, y, sample_weight=y == 1), "at least two classes"),
        (lambda: SVC().fit(X, y + 0.5), "continuous"),
        (lambda: SVC().fit(X, None), "requires y"),
        (lambda: SVC().fit(X, y[1:]), "X has 60 and y has 59"),
        (lambda: SVR().fit(X, y[1:]), "X has 60 and y has 59"),
        (lambda: SVC().fit(X, replaced(y, np.nan)), "y contains NaN"),
        (lambda: SVR().fit(X, replaced(y, np.nan)), "y contains NaN"),
        (lambda: SVR().fit(X, replaced(y, None)), "y contains NaN"),
        (lambda: SVC().fit(X, replaced(WORDS[y], None)), "y has missing labels"),
        (lambda: SVC().fit(X, [np.nan, *WORDS[y[1:]]]), "y has missing labels"),
        (lambda: SVC().fit(X, pd.Series(replaced(WORDS[y], None), dtype="string")), "y has miss"),
        (lambda: SVC().fit(X, np.ma.masked_equal(y, 2)), "y has masked values"),
        (lambda: SVC().fit(X, np.eye(3)[y]), "1d array.*MultiOutputClassifier.*OneVsRestClass"),
        (lambda: SVC().fit(X, np.eye(3)[y].tolist()), "MultiOutputClassifier"),
        (lambda: SVC().fit(X, sp.csr_array(np.eye(3)[y])), "MultiOutputClassifier"),
        (lambda: SVR().fit(X, X), "1d array.*MultiOutputRegressor"),
        (lambda: SVR().fit(X, pd.DataFrame(X)), "MultiOutputRegressor"),
        (lambda: SVC().fit(X, y).predict(X[:, :3]), "X has 3 features.*expecting 4"),
        (lambda: SVC(kernel=dot).fit(X, y).predict(X[:, :3]), "X has 3 features.*expecting 4"),
        (lambda: SVC(kernel="precomputed").fit(X, y), "square"),
        (lambda: SVC(kernel="precomputed").fit(X @ X.T, y).predict(X), "expecting 60"),
        (lambda: SVC(kernel="chi2").fit(X, y), "chi2 kernel needs X >= 0"),
        (lambda: SVC(kernel="chi2").fit(X**2, y).predict(X), "chi2 kernel needs X >= 0"),
        (lambda: SVC(kernel=lambda A, B: A).fit(X, y), "must take two matrices"),
        (lambda: SVC(kernel=lambda a, b: np.exp(-np.sum((a - b) ** 2))).fit(X, y), "two matrices"),
        (lambda: SVC(kernel=np.dot).fit(X, y), "two matrices"),
        (lambda: SVC(kernel=dot).fit(replaced(X, np.nan), y), "contains NaN"),
        (lambda: SVC(kernel="poly", degree=300, gamma=9).fit(X, y), "overflow"),
        (lambda: SVC(kernel="poly", degree=0.5).fit(X, y), "fractional degree"),
        (lambda: SVC(kernel="linear").fit(1e200 * X, y), "overflow"),
        (lambda: SVC(kernel="poly").fit(X, y).predict(1e200 * X), "not finite"),
        (lambda: SVC(kernel="linear").fit(X / 9, y).predict(1e308 * np.sign(X)), "not finite"),
        (lambda: SVC().fit(1e200 * X, y), "Scale the features"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_infeasible_nu_is_refused_before_any_kernel_value():
    model = NuSVC(nu=0.3, kernel=lambda A, B: pytest.fail("the kernel was called"))
    with pytest.raises(ValueError, match=r"nu can be at most 0\.2,"):
        model.fit(X, np.arange(60) < 6)


def test_a_failed_fit_leaves_the_model_as_it_was(svm):
    model = svm(kernel="chi2")
    with pytest.raises(ValueError, match="chi2"):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    expected = margins(model.fit(X**2, y), X**2)
    with pytest.raises(ValueError, match="chi2"):
        model.fit(X[:, :2], y > 0)
    assert_array_equal(margins(model, X**2), expected)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", ["SVC", "SVR", "KernelRidge", "KernelLogisticRegression"])
def test_an_asymmetric_matrix_is_refused_but_not_one_with_rounding_errors(name, store):
    K, model = gram(kernels.RBF(gamma=0.1), X), getattr(gramian, name)(kernel="precomputed")
    with pytest.raises(ValueError, match="must be symmetric"):
        model.fit(store(K / K.sum(axis=1, keepdims=True)), y)
    expected = model.fit(K, y).predict(K)
    rounded = K * (1 + 1e-7 * np.tri(len(K)))
    assert_allclose(model.fit(store(rounded), y).predict(K), expected, atol=0.01)


@pytest.mark.parametrize("name", ["SVC", "KernelRidge", "KernelLogisticRegression"])
def test_an_asymmetric_callable_is_refused(name):
    with pytest.raises(ValueError, match="must be symmetric"):
        getattr(gramian, name)(kernel=lambda A, B: A @ (B + 1).T).fit(X, y)
