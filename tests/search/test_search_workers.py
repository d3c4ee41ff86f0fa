"""KernelSearchCV on threads, processes and a Dask cluster."""

import os
import signal
import threading
import warnings

import joblib
import numpy as np
import pytest
import sklearn
from clusters import local_client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from gramian import SVC, SVR, KernelSearchCV, build_info

X, y = make_classification(300, 50, n_informative=6, flip_y=0.1, random_state=0)
GRID = {"C": [0.1, 1, 10], "gamma": [0.003, 0.01, 0.03]}
PIPELINE = make_pipeline(StandardScaler(), SVC())
PIPELINE_GRID = {f"svc__{name}": values for name, values in GRID.items()}


def scores(estimator, grid, metric="score", **options):
    search = KernelSearchCV(estimator, grid, cv=3, refit=False, error_score="raise", **options)
    results = search.fit(X, y).cv_results_
    return np.array([results[f"split{i}_test_{metric}"] for i in range(3)])


@pytest.mark.parametrize(("estimator", "grid"), [(SVR(), GRID), (PIPELINE, PIPELINE_GRID)])
def test_results_do_not_depend_on_the_workers(estimator, grid):
    expected = scores(estimator, grid, n_jobs=1)
    for options in ({}, {"n_jobs": -1}, {"n_jobs": 5, "pre_dispatch": "all"}):
        assert_array_equal(scores(estimator, grid, **options), expected)
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert_array_equal(scores(estimator, grid), expected)


def process(*_):
    return os.getpid()


def thread(*_):
    return threading.get_native_id()


def test_where_the_paths_run():
    here = threading.get_native_id()
    with threadpool_limits(2, "openmp"):
        if build_info()["threads"] > 1:
            assert here not in scores(SVC(), GRID, scoring=thread)
        assert (scores(SVC(), GRID, scoring=process) == os.getpid()).all()
        assert (scores(LogisticRegression(), {"C": [1, 2]}, scoring=thread) == here).all()
        with joblib.parallel_config(n_jobs=1):
            assert (scores(SVC(), GRID, scoring=thread) == here).all()
    with threadpool_limits(1, "openmp"):
        assert (scores(SVC(), GRID, scoring=thread) == here).all()
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert os.getpid() not in scores(SVC(), GRID, scoring=lambda *_: os.getpid())


def test_threads_divide_the_cores_and_leave_the_settings_alone():
    def threads(*_):
        assert sklearn.get_config()["working_memory"] == 77
        return build_info()["threads"]

    with threadpool_limits(4, "openmp"), sklearn.config_context(working_memory=77):
        total, filters = build_info()["threads"], list(warnings.filters)
        shares = scores(PIPELINE, PIPELINE_GRID, scoring=threads, n_jobs=2)
        assert shares.min() == max(1, total // 2)
        assert (scores(SVC(), GRID, scoring=threads, n_jobs=1) == total).all()
        assert (build_info()["threads"], warnings.filters) == (total, filters)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_a_stopped_search_leaves_no_work_behind(error):
    entered, left, pause = [], [], threading.Event()

    def stop_at_the_second_call(*_):
        entered.append(call := object())
        try:
            if entered.index(call) == 1:
                if error is not KeyboardInterrupt:
                    raise error
                signal.raise_signal(signal.SIGINT)
            pause.wait(0.05)
            return 0
        finally:
            left.append(call)

    grid = {"C": np.linspace(1, 2, 1000)}
    search = KernelSearchCV(SVC(), grid, scoring=stop_at_the_second_call, n_jobs=2)
    with pytest.raises(error):
        search.set_params(error_score="raise").fit(X, y)
    assert len(left) == len(entered) < 1000
    assert not hasattr(search, "cv_results_")


@pytest.fixture(scope="module")
def client():
    with local_client(threads_per_worker=1) as client:
        yield client


def test_a_dask_cluster_gives_the_same_scores(client):
    expected = scores(SVR(), GRID)
    with joblib.parallel_config(backend="dask"):
        assert_array_equal(scores(SVR(), GRID), expected)
        used = scores(SVC(), GRID, scoring=lambda *_: os.getpid())
    assert set(used.flat) <= set(client.run(os.getpid).values())


def test_prediction_over_a_dask_array(client):
    da = pytest.importorskip("dask.array")
    search = KernelSearchCV(PIPELINE, PIPELINE_GRID, cv=3).fit(X, y)
    rows = da.from_array(X, chunks=(64, -1))
    labels = rows.map_blocks(search.predict, drop_axis=1, meta=search.classes_[:0])
    margins = rows.map_blocks(search.decision_function, drop_axis=1, meta=np.empty(0))
    assert_array_equal(labels.compute(), search.predict(X))
    assert_allclose(margins.compute(), search.decision_function(X), atol=1e-12)


def test_a_search_survives_a_killed_dask_worker(client, tmp_path):
    expected, marker = scores(PIPELINE, PIPELINE_GRID), tmp_path / "killed"
    workers = set(client.run(os.getpid).values())

    def die_once(pipeline, X, y):
        if (pipeline[-1].C, pipeline[-1].gamma) == (1, 0.003) and os.getpid() in workers:
            try:
                with marker.open("x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                pass
            else:
                os._exit(1)
        return pipeline.score(X, y)

    with joblib.parallel_config(backend="dask"):
        found = scores(PIPELINE, PIPELINE_GRID, scoring=die_once)
    assert int(marker.read_text()) in workers
    assert_array_equal(found, expected)
