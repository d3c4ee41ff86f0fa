"""The short way for plain input gives the results, warnings and errors of scikit-learn's checks."""

import warnings
from itertools import combinations, combinations_with_replacement
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gramian
from gramian._base import estimator

NAMES = ["a", "b", "c"]
ROWS = np.random.default_rng(0).uniform(0, 9, (30, 3))
LABELS = np.arange(30) % 2
PLAIN = ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u2", "u1", "bool"]
NUMPY = [*PLAIN, ">f4", ">f8", "longdouble", "c16", "O", "U8", "m8[s]"]
PANDAS = [*NUMPY, "Int64", "Float32", "boolean", "category", "string", "Sparse[float32]"]
POLARS = [pl.Float64, pl.Float32, pl.Int64, pl.Int16, pl.UInt8, pl.UInt64, pl.Boolean]
POLARS += [pl.String, pl.Date, pl.Decimal(20, 2), pl.Int128]
ODD_NAMES = [
    *(["b", "a", "c"], ["a", "b", "d"], ["a", "a", "c"], ["a", "b", 2], [0, 1, 2], [0, 0, 1]),
    *([np.str_(name) for name in NAMES], ["a", "b", pd.NA], [("a",), ("b",), ("c",)]),
]
MODELS = [gramian.SVC().fit(X, LABELS) for X in (ROWS, pd.DataFrame(ROWS, columns=NAMES))]
# An old scikit-learn sees no names in a new polars frame, and warns falsely that they are missing.
SEES_POLARS_NAMES = hasattr(gramian.SVC().fit(pl.DataFrame(ROWS), LABELS), "feature_names_in_")


def outcome(check, X):
    """Return all that a caller can see of a check."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            rows = check(X)
            result = rows.dtype, rows.shape, rows.tobytes() if hasattr(rows, "flags") else rows.nnz
        except (Exception, pl.exceptions.PanicException) as error:
            result = type(error), str(error)
    return result, [(warning.category, str(warning.message)) for warning in caught]


def outcomes(X):
    fresh = gramian.SVC()
    models = MODELS if SEES_POLARS_NAMES or not isinstance(X, pl.DataFrame) else MODELS[:1]
    found = [outcome(model._check_query_rows, X) for model in models]
    return [*found, outcome(fresh._check_training_rows, X), repr(vars(fresh))]


def assert_both_ways_agree(X):
    short = outcomes(X)
    with mock.patch.object(estimator, "plain_rows", return_value=None):
        assert short == outcomes(X)


@st.composite
def tables(draw):
    """Mostly valid tables, with each kind of fault now and then."""

    def mostly(usual, others):
        return draw(st.sampled_from(usual if draw(st.integers(0, 3)) else others))

    def cast(values, dtype):
        return values.astype(int if dtype[0] in "Imu" else "f4").astype(dtype)

    height, width = mostly([1, 2], [0, 5]), mostly([3], [0, 2, 3])
    values = ROWS[:height, :width] * mostly([1], [-1, 1e7])
    gap = mostly([0], [np.nan, np.inf, None]) if values.size else 0
    kind = draw(st.sampled_from(["pandas", "pandas", "polars", "list", "array"]))
    if kind == "list":
        types = [mostly([float, int, bool], [np.float32, str, np.complex64]) for _ in range(width)]
        rows = [[to(value) for to, value in zip(types, row, strict=True)] for row in values]
        if values.size:
            rows[-1][-1:] = mostly([[gap]], [[], [2**63 + 1], [10**400], [[1.0]]])
        return rows
    if kind == "polars":
        frame = pl.DataFrame(dict(zip(mostly([NAMES], ODD_NAMES[:2]), values.T, strict=False)))
        types = {name: mostly(POLARS[:7], POLARS) for name in frame.columns}
        frame = frame.cast(types, strict=False)
        return frame if gap == 0 else frame.with_columns(pl.lit(gap, pl.Float64).alias("a"))
    with np.errstate(all="ignore"):
        if kind == "array":
            values[-1:, -1:] = gap
            array = values.astype(mostly(PLAIN, NUMPY), order=draw(st.sampled_from("CF")))
            return mostly([array], [array[::-1], array.ravel(), array[None], np.ma.array(array)])
        dtypes = [mostly(PLAIN, PANDAS) for _ in range(width)]
        dtypes = dtypes[:1] * width if draw(st.booleans()) else dtypes
        columns = [
            pd.Series(values[:, i] > 4 if t == "boolean" else values[:, i])
            for i, t in enumerate(dtypes)
        ]
        frame = pd.DataFrame({i: cast(columns[i], t) for i, t in enumerate(dtypes)})
    if gap != 0:
        frame[0] = gap
    names = pd.Index(mostly([NAMES], ODD_NAMES)[:width], mostly([None], [object]))
    frame.columns = mostly([names], [pd.RangeIndex(width)])
    return frame


@settings(max_examples=400)
@given(tables())
def test_the_short_way_agrees_with_the_careful_way(X):
    assert_both_ways_agree(X)


def test_each_mix_of_plain_columns_gets_the_same_precision():
    for dtypes in combinations(PLAIN, 3):
        columns = zip(NAMES, ROWS[:2].T, dtypes, strict=True)
        assert_both_ways_agree(pd.DataFrame({name: x.astype(t) for name, x, t in columns}))


@pytest.mark.parametrize("names", ODD_NAMES)
def test_other_names_get_the_same_answer(names):
    assert_both_ways_agree(pd.DataFrame(ROWS, columns=pd.Index(names, object)))


def test_each_pair_of_polars_columns_gets_the_same_answer():
    number = pl.Series([1, 2])
    columns = [number.cast(dtype) for dtype in [*POLARS, pl.Duration, pl.Datetime, pl.Time]]
    columns += [pl.Series([None, None]), pl.Series([True, None]), pl.Series([1, None])]
    columns += [number.cast(pl.String).cast(pl.Categorical), number.reshape((2, 1))]
    columns += [pl.Series([[1.0], [2.0]]), number.reshape((2, 1, 1))]
    columns += [pl.Series([{"x": 1}, {"x": 2}]), pl.Series([{"x": 1, "y": 2}] * 2)]
    for a, b in combinations_with_replacement(columns, 2):
        assert_both_ways_agree(pl.DataFrame({"a": a, "b": b, "c": b}))
    for a in columns:
        assert_both_ways_agree(pl.DataFrame({"a": a}))


ROW = {"a": [1], "b": [2.5], "c": [True]}
FORMS = {
    "pandas": pd.DataFrame(ROW),
    "polars": pl.DataFrame(ROW),
    "unnamed": pd.DataFrame([[1, 2.5, True]]),
    "list": [[1, 2.5, True]],
    "integers": np.array([[1, 2, 1]]),
    "fortran": np.asfortranarray(ROWS[:2]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "name", ["SVC", "SVR", "KernelRidge", "KernelLogisticRegression", "KernelPCA", "Nystroem"]
)
def test_plain_rows_take_the_short_way(name, form):
    X = FORMS[form]
    params = {"n_components": 5, "random_state": 0} if name == "Nystroem" else {}
    train = pd.DataFrame(ROWS, columns=NAMES) if form in ("pandas", "polars") else ROWS
    model, unnamed = (getattr(gramian, name)(**params).fit(T, LABELS) for T in (train, ROWS))
    methods = ("predict", "decision_function", "predict_proba", "transform", "score_samples")
    for method in (method for method in methods if hasattr(model, method)):
        expected = getattr(unnamed, method)(np.array(X, float, order="C"))
        with mock.patch.object(estimator, "validate_data", side_effect=AssertionError):
            assert_array_equal(getattr(model, method)(X), expected)
