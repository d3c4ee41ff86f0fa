"""Local models on other processes, and on a Dask cluster of workers smaller than the data."""

import os
import pickle
import signal
import sys
import time
import warnings

import joblib
import numpy as np
import pytest
from clusters import local_client
from numpy.testing import assert_array_equal
from probes import IS_SANITIZED
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from gramian import SVC, SVR, KernelSearchCV, LocalClassifier, LocalRegressor, build_info

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

# Python and the libraries take over a third of this.
MEMORY_LIMIT = 500e6
X = np.random.default_rng(0).uniform(0, 6, (3000, 2))
y = np.sin(X[:, 0]) + np.cos(X[:, 1])


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with local_client(
        threads_per_worker=2,
        memory_limit=None if IS_SANITIZED else MEMORY_LIMIT,  # a worker would start out full
        env={"OMP_NUM_THREADS": 2},
        local_directory=tmp_path_factory.mktemp("spill"),
    ) as client:
        yield client


def watched_svr(before_fit=lambda: None, **parameters):
    class Watched(SVR):  # local, so that it travels by value
        def fit(self, X, y):
            before_fit()
            self.process_, self.threads_ = os.getpid(), build_info()["threads"]
            return super().fit(X, y)

    return Watched(**parameters)


def is_first(marker):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def test_rows_in_memory_as_joblib_tasks_that_carry_only_their_own(client, monkeypatch):
    sizes, submit = [], client.submit

    def measured(function, *args, tasks, **options):
        sizes.append(len(distributed.protocol.pickle.dumps(tasks)) / len(tasks))
        return submit(function, *args, tasks=tasks, **options)

    monkeypatch.setattr(client, "submit", measured)
    wide = np.hstack([X, np.zeros((len(X), 60))])
    model = LocalRegressor(watched_svr(max_iter=20), cell_size=150)
    with warnings.catch_warnings(action="ignore"):
        expected = model.fit(wide, y).predict(wide)
    with joblib.parallel_config(backend="dask"), pytest.warns(ConvergenceWarning):
        model.fit(wide, y)
    assert_array_equal(model.predict(wide), expected)
    assert {cell.process_ for cell in model.estimators_} <= set(client.run(os.getpid).values())
    assert {cell.threads_ for cell in model.estimators_} == {1}
    largest = max(cell.shape_fit_[0] for cell in model.estimators_)
    assert max(sizes) < wide[:largest].nbytes + 20_000 < len(pickle.dumps(wide)) / 8


def test_rows_in_memory_on_processes():
    model = LocalRegressor(watched_svr(max_iter=20), cell_size=300, n_jobs=2)
    with warnings.catch_warnings(action="ignore"):
        expected = model.fit(X, y).predict(X)
    with joblib.parallel_config(backend="loky"), pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    assert os.getpid() not in {cell.process_ for cell in model.estimators_}
    assert_array_equal(model.predict(X), expected)


def test_a_search_without_a_grid_does_not_depend_on_the_workers(client):
    search = KernelSearchCV(SVC(), cv=3)
    expected = search.fit(X[:300], y[:300] > 0).cv_results_
    for backend in ("dask", "loky"):
        with joblib.parallel_config(backend=backend, n_jobs=2):
            found = search.fit(X[:300], y[:300] > 0).cv_results_
        assert found["params"] == expected["params"]
        assert_array_equal(found["mean_test_score"], expected["mean_test_score"])


def test_more_rows_than_a_worker_may_hold(client, monkeypatch):
    # Three classes in wide stripes: most cells need no fit, so the time goes into the shuffle.
    count, width = 160_000, 400
    places = da.random.default_rng(0).uniform(0, 3, (count, 1), chunks=(2500, 1))
    rows, labels = places * np.eye(1, width), places[:, 0].astype(int)
    assert rows.nbytes > MEMORY_LIMIT
    workers, gather, fetched = client.run(os.getpid), client.gather, []

    def measured(futures, **options):
        results = gather(futures, **options)
        fetched.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(client, "gather", measured)
    model = LocalClassifier(SVC(C=10), cell_size=2000).fit(rows, labels)
    assert 0 < sum(fetched) < rows.nbytes / 10
    assert model.score(rows[:10_000], labels[:10_000]) > 0.99
    assert client.run(os.getpid) == workers  # none was ended for its memory


def select_all_rows(values):
    """Return the same rows in chunks of unknown size, which takes one more computation."""
    return values[da.ones(len(values), dtype=bool, chunks=values.chunks[:1])]


each_local_model = pytest.mark.parametrize(
    ("model", "targets"),
    [(LocalClassifier(SVC(), cell_size=300), y > 0), (LocalRegressor(SVR(), cell_size=300), y)],
)


@each_local_model
def test_fit_and_score_inside_tasks_that_occupy_every_thread(client, model, targets):
    X_train, y_train, weights = X[:900], targets[:900], np.linspace(1, 2, 900)
    arrays = [select_all_rows(da.from_array(a, 450)) for a in (X_train, y_train, weights)]
    thread_count = sum(client.nthreads().values())

    def fit_and_score():
        return clone(model).fit(*arrays).score(*arrays)

    futures = [client.submit(fit_and_score, pure=False) for _ in range(thread_count)]
    distributed.wait(futures, timeout=120)
    expected = clone(model).fit(X_train, y_train, weights).score(X_train, y_train, weights)
    assert client.gather(futures) == pytest.approx([expected] * len(futures))


@each_local_model
def test_every_computation_keeps_the_annotations_of_its_inputs(client, model, targets):
    def require_annotations(block):
        task = distributed.get_worker().state.tasks[distributed.worker.thread_state.key]
        assert task.annotations == {"retries": 2, "priority": 5}
        return block

    def annotate(values):
        lazy = da.from_array(values[:900], 450)
        with dask.annotate(retries=2, priority=5):
            lazy = lazy.map_blocks(require_annotations, meta=values[:0])
        return select_all_rows(lazy)

    arrays = [annotate(values) for values in (X, targets, np.ones(len(y)))]
    assert clone(model).fit(*arrays).score(*arrays) > 0.9


def test_a_failed_read_is_retried(client, tmp_path):
    def fail_once(block):
        if is_first(tmp_path / "failed"):
            raise ConnectionError("The first read fails.")
        return block

    lazy = da.from_array(X, (1000, -1))
    with dask.annotate(retries=1):
        lazy = lazy.map_blocks(fail_once, meta=X[:0])
    model = LocalRegressor(SVR(), cell_size=300)
    assert_array_equal(clone(model).fit(lazy, y).predict(X), model.fit(X, y).predict(X))


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill ends the process there")
def test_ctrl_c_cancels_the_tasks(client, tmp_path):
    caller = os.getpid()

    def interrupt():
        with (tmp_path / "fits").open("a") as file:
            file.write(".")
        if is_first(tmp_path / "sent"):
            os.kill(caller, signal.SIGINT)
        time.sleep(0.2)

    model = LocalRegressor(watched_svr(interrupt), cell_size=50)
    # An interactive session keeps the traceback, and with it the futures.
    with pytest.raises(KeyboardInterrupt) as kept:
        model.fit(da.from_array(X, (500, -1)), y)
    deadline = time.monotonic() + 30
    while client.cluster.scheduler.tasks:
        assert time.monotonic() < deadline, kept
        time.sleep(0.02)
    assert len((tmp_path / "fits").read_text()) < 30


def test_a_fit_survives_a_killed_worker(client, tmp_path):
    def die_once():
        if is_first(tmp_path / "killed"):
            os._exit(1)

    lazy, workers = da.from_array(X, (150, -1)), set(client.run(os.getpid).values())
    model = LocalRegressor(watched_svr(die_once, max_iter=20), cell_size=150)
    with pytest.warns(ConvergenceWarning):
        model.fit(lazy, da.from_array(y, 1000))
    with warnings.catch_warnings(action="ignore"):
        expected = LocalRegressor(SVR(max_iter=20), cell_size=150).fit(X, y).predict(X)
    assert_array_equal(model.predict(lazy).compute(), expected)
    assert workers - set(client.run(os.getpid).values())
    assert {cell.threads_ for cell in model.estimators_} == {1}
