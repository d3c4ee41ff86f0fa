"""Local models on Dask arrays, with Dask's local schedulers, against the same rows in memory."""

import pickle
import re
import signal
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from gramian import SVC, SVR, KernelRidge, LocalClassifier, LocalRegressor, build_info

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

rng = np.random.default_rng(0)
X = rng.uniform(0, 6, (2200, 3)) * (rng.uniform(size=(2200, 3)) < 0.9)
y = np.sin(X[:, 0]) + np.cos(X[:, 1])
labels = np.array(["low", "middle", "top"])[np.digitize(y, [-0.5, 0.8])]
weights = rng.uniform(size=len(y)) * (np.arange(len(y)) > 400)
METHODS = "predict", "decision_function", "predict_proba", "predict_log_proba"


def assert_same_model(model, X_lazy, X, *targets):
    """Fit both forms of X. Each of `targets` is a pair of a lazy form and a plain one."""
    lazy, plain = zip(*targets, strict=True)
    expected = clone(model).fit(X, *plain)
    model.fit(X_lazy, *lazy)
    assert len(model.estimators_) == len(expected.estimators_)
    for method in (name for name in METHODS if hasattr(model, name)):
        values, truth = getattr(model, method)(X_lazy), getattr(expected, method)(X)
        assert isinstance(values, da.Array)
        assert (values.dtype, values.shape[1:]) == (truth.dtype, truth.shape[1:])
        assert_array_equal(values.compute(), truth, strict=True)
    assert_allclose(model.score(X_lazy, *lazy), expected.score(X, *plain), rtol=1e-12)


def unknown_sizes(values):
    lazy = da.from_array(np.concatenate([values[:700], values]), 350)
    return lazy[da.arange(len(lazy), chunks=350) >= 700]


LAYOUTS = {
    "one block": lambda: da.from_array(X, -1),
    "two stages": lambda: da.from_array(X, (125, -1)),
    "column chunks": lambda: da.from_array(X, (1000, 2)),
    "empty chunks": lambda: da.from_array(X, ((0, 1, 1199, 0, 1000, 0), 3)),
    "unknown sizes": lambda: unknown_sizes(X),
    "sparse": lambda: da.from_array(X, (900, -1)).map_blocks(sp.coo_array),
    "sparse column chunks": lambda: da.from_array(X, (900, 2)).map_blocks(sp.csr_matrix),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_model_of_the_rows_in_memory(layout):
    lazy, plain = LAYOUTS[layout](), sp.csr_array(X) if "sparse" in layout else X
    chunks = str(lazy.chunks)
    classifier = LocalClassifier(SVC(class_weight="balanced"), cell_size=400)
    lazy_labels, lazy_weights = da.from_array(labels, 777), unknown_sizes(weights)
    assert_same_model(classifier, lazy, plain, (lazy_labels, labels), (lazy_weights, weights))
    assert str(lazy.chunks) == chunks


@pytest.mark.parametrize("cell_size", [100, 400])
@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (LocalClassifier(), y > 0),
        (LocalClassifier(SVC(probability=True, random_state=0)), labels.astype(object)),
        (LocalRegressor(SVR()), y),
        (LocalRegressor(KernelRidge(kernel="rbf")), np.column_stack([y, np.ones(len(y))])),
    ],
)
def test_other_models_in_cells_and_in_one(model, targets, cell_size, quick_tuning):
    order = np.argsort(y[:400])  # so that most blocks have one class
    rows, targets = X[order], targets[order]
    model = clone(model).set_params(cell_size=cell_size)
    for lazy in (targets.tolist(), da.from_array(targets, 90))[targets.dtype == object :]:
        assert_same_model(model, da.from_array(rows, (134, -1)), rows, (lazy, targets))


def test_texts_and_several_cells_in_a_task(monkeypatch):
    monkeypatch.setattr("gramian.local._dask.source._FEWEST_TASKS", 2)
    texts = np.array([f"a{a:.0f} b{b:.0f}" for a, b, _ in X[:600]], object)
    model = LocalRegressor(make_pipeline(CountVectorizer(), SVR()), cell_size=100, n_jobs=-1)
    with dask.config.set(scheduler="synchronous"):
        lazy = clone(model).fit(da.from_array(texts, 250), y[:600])
        found = lazy.predict(da.from_array(texts, 250)).compute()
    assert_array_equal(found, model.set_params(n_jobs=1).fit(texts, y[:600]).predict(texts))


def test_only_the_targets_are_lazy():
    model = LocalRegressor(SVR(), cell_size=300)
    expected = model.fit(X, y, weights).predict(X)
    assert_array_equal(model.fit(X, da.from_array(y), da.from_array(weights)).predict(X), expected)


def test_the_shuffle_takes_far_fewer_tasks_than_blocks_times_cells():
    from gramian.local._dask.shuffle import shuffle

    class Counter:
        tasks = 0

        def add(self, *_):
            self.tasks += 1

    graph = Counter()
    groups = [cells for cells, _ in shuffle(graph, [None] * 1000, range(50_000), 8)]
    assert [cell for cells in groups for cell in cells] == list(range(50_000))
    assert graph.tasks < 50_000


def test_a_prediction_is_lazy_and_holds_one_copy_of_the_model_as_it_was():
    model = LocalRegressor(SVR(epsilon=0), cell_size=300).fit(X, y)
    expected, size = model.predict(X), len(pickle.dumps(model))
    model.predict(da.from_array(X).map_blocks(lambda _: 1 / 0, meta=X[:0]))
    lazy = model.predict(da.from_array(X, (100, -1)))
    tasks = dict(lazy.__dask_graph__()).values()
    assert sum(len(pickle.dumps(task)) > size / 2 for task in tasks) == 1
    model.fit(X, -y)
    assert_array_equal(lazy.compute(), expected)


class Watched(SVR):
    def fit(self, X, y):
        self.threads_ = build_info()["threads"]
        return super().fit(X, y)


def test_tasks_take_one_thread_and_warn_and_show_progress(capsys):
    model = LocalRegressor(Watched(max_iter=2), cell_size=200, verbose=1)
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        threadpool_limits(4, "openmp"),
    ):
        model.fit(da.from_array(X, (500, -1)), y)
    assert {cell.threads_ for cell in model.estimators_} == {1}
    assert [warning.category for warning in caught] == [ConvergenceWarning]
    assert f"{len(model.estimators_) - 1} more" in str(caught[0].message)
    assert "100%" in capsys.readouterr().err


def test_ctrl_c_stops_the_tasks():
    started = []

    class Interrupting(SVR):
        def fit(self, X, y):
            started.append(self)
            if started[0] is self:
                signal.raise_signal(signal.SIGINT)
            return super().fit(X, y)

    model = LocalRegressor(Interrupting(), cell_size=20)
    with pytest.raises(KeyboardInterrupt), dask.config.set(num_workers=2):
        model.fit(da.from_array(X, (500, -1)), y)
    assert len(started) < 50
    assert not hasattr(model, "estimators_")


def spoilt(values, value):
    values = values.copy()
    values[-1] = value
    return da.from_array(values, 500)


LAZY = da.from_array(X, (500, -1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoilt(X, np.nan), labels), "X contains NaN"),
        ((LAZY[:, 0], labels), "2D array"),
        ((LAZY[:0], labels[:0]), "X is empty"),
        ((LAZY, None), "requires y"),
        ((LAZY, da.from_array(labels[1:])), "inconsistent numbers"),
        ((LAZY, da.ones(len(y), chunks=500)), "one class"),
        ((LAZY, da.from_array(y)), "continuous"),
        ((LAZY, spoilt(y.round(), np.nan)), "y contains NaN"),
        ((LAZY, spoilt(labels.astype(object), None)), "missing labels"),
        ((LAZY, labels, spoilt(weights, -1)), "Negative values in sample_weight"),
        ((LAZY, labels, da.zeros(len(y))), "sample_weight are zero"),
    ],
)
def test_bad_data_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        LocalClassifier(SVC(), cell_size=300).fit(*arguments)


def test_other_mistakes_are_named():
    model = LocalRegressor(SVR(), cell_size=300)
    with pytest.warns(DataConversionWarning):
        model.fit(LAZY, da.from_array(y[:, None]))
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(LAZY[:, :2])
    with pytest.raises(ValueError, match="y contains NaN"):
        model.fit(LAZY, spoilt(y, np.nan))
    with pytest.raises(TypeError, match=r"only Dask arrays.*to_dask_array"):
        model.fit(dask.delayed(X), y)
    with pytest.raises(ValueError, match="n_jobs"):
        model.set_params(n_jobs=2).fit(LAZY, y)


def mask_last_value(values, chunks, is_masked=True):
    masked = np.ma.masked_array(values, np.zeros(values.shape, bool))
    masked.mask.flat[-1] = is_masked
    return da.from_array(masked, chunks)


each_local_model = pytest.mark.parametrize(
    ("model", "targets"),
    [(LocalClassifier(SVC(), cell_size=400), labels), (LocalRegressor(SVR(), cell_size=400), y)],
)


@each_local_model
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
@pytest.mark.parametrize("chunks", [(500, -1), (700, 2)])
def test_masked_values_are_rejected(model, targets, name, chunks):
    arguments = {"X": X, "y": targets, "sample_weight": weights}
    masked = mask_last_value(arguments[name], chunks[: arguments[name].ndim])
    fitted = clone(model).fit(X, targets)
    # Dask allows blocks of another type than `meta`.
    undeclared = masked.map_blocks(lambda block: block, meta=arguments[name][:0])
    for values in (masked, undeclared, masked.compute()):
        if name == "X" and not isinstance(values, da.Array):
            continue
        for method in (clone(model).fit, fitted.score):
            with pytest.raises(ValueError, match=f"^{name} has masked values"):
                method(**arguments | {"X": LAZY, name: values})
        if name == "X":
            with pytest.raises(ValueError, match=r"^X has masked values"):
                fitted.predict(values).compute()


@each_local_model
def test_masked_arrays_without_masked_values_are_accepted(model, targets):
    lazy_X, lazy_y, lazy_weights = (
        mask_last_value(values, 700, is_masked=False) for values in (X, targets, weights)
    )
    assert_same_model(clone(model), lazy_X, X, (lazy_y, targets), (lazy_weights, weights))


@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_the_documented_block_prediction_accepts_empty_chunks(method):
    page = (Path(__file__).parents[2] / "docs" / "large-data.md").read_text("utf-8")
    namespace = {"np": np}
    exec(re.search(r"```python\n(def predict_blocks.*?)```", page, re.DOTALL)[1], namespace)
    predict = getattr(SVC().fit(X[:200], labels[:200]), method)
    for lazy in (LAYOUTS["empty chunks"](), LAYOUTS["column chunks"](), unknown_sizes(X)):
        assert_array_equal(namespace["predict_blocks"](predict, lazy).compute(), predict(X))


@pytest.mark.parametrize("model", [SVR(), LocalRegressor(SVR(), cell_size=100)])
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_masked_dask_arrays_are_rejected_when_loaded_into_memory(model, name):
    arguments = {"X": X[:200], "y": y[:200], "sample_weight": np.ones(200)}
    masked = mask_last_value(arguments[name], 100)
    with pytest.raises(ValueError, match=f"^{name} has masked values"):
        clone(model).fit(**arguments | {name: masked})
    if name == "X":
        with pytest.raises(ValueError, match=r"^X has masked values"):
            np.asarray(clone(model).fit(**arguments).predict(masked))
