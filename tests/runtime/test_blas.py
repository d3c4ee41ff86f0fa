"""The limit on BLAS threads. Run these with an OpenMP build of OpenBLAS too."""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from gramian import KernelPCA, KernelRidge, KernelSearchCV, build_info
from gramian._runtime.blas import single_threaded_blas

LIBRARIES = ThreadpoolController()


def counts():
    """The threads of BLAS and of the core, as this thread sees them."""
    blas = {library["num_threads"] for library in LIBRARIES.select(user_api="blas").info()}
    return blas, build_info()["threads"]


def run(thread, function, *arguments):
    return thread.submit(function, *arguments).result()


@pytest.fixture
def threads():
    """Two threads to run calls on. Afterwards, no thread may find its counts changed."""
    if max(counts()[0], default=1) == 1:
        pytest.skip("BLAS has one thread, or threadpoolctl cannot control it")
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        before = counts(), run(first, counts), run(second, counts)
        yield first, second
        assert (counts(), run(first, counts), run(second, counts)) == before
        with LIBRARIES.limit(limits=1):  # which another thread's claim on OpenBLAS would defeat
            assert counts() == ({1}, 1)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("limit", [None, 1, 3])
def test_blas_is_limited_and_the_core_is_not(limit):
    with LIBRARIES.limit(limits=limit):
        before = counts()
        with single_threaded_blas():
            with pytest.raises(ZeroDivisionError), single_threaded_blas():
                _ = 1 / 0
            assert counts() == ({1}, before[1])
        assert counts() == before


@pytest.mark.parametrize("order", sorted(set(permutations([0, 0, 1, 1]))))
def test_two_threads_enter_and_leave_in_any_order(threads, order):
    inside = {}
    for i in order:
        if i in inside:
            run(threads[i], inside.pop(i).__exit__, None, None, None)
        else:
            core = run(threads[i], counts)[1]
            inside[i] = single_threaded_blas()
            run(threads[i], inside[i].__enter__)
            assert run(threads[i], counts) == ({1}, core)


@pytest.mark.parametrize("limit", [1, 3])
def test_a_limit_of_the_user_ends_during_ours(threads, limit):
    ours = single_threaded_blas()
    with threadpool_limits(limit):
        run(threads[0], ours.__enter__)
    run(threads[0], ours.__exit__, None, None, None)


def test_a_limit_of_the_user_comes_and_goes_during_ours(threads):
    ours = single_threaded_blas()
    run(threads[0], ours.__enter__)
    with threadpool_limits(3):
        pass
    assert run(threads[0], counts)[0] == {1}
    run(threads[0], ours.__exit__, None, None, None)


def test_fits_and_searches_in_two_threads(threads):
    X = np.random.default_rng(0).normal(size=(600, 5))
    search = KernelSearchCV(KernelRidge(kernel="rbf"), {"gamma": [0.1, 1]}, cv=2, n_jobs=2)
    models = [search, KernelPCA(3, kernel="rbf")]
    fits = [t.submit(model.fit, X, X[:, 0]) for t, model in zip(threads, models, strict=True)]
    assert [fit.result() for fit in fits] == models


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_child_forked_during_the_limit_is_free_of_it(run_python):
    script = """
        import os, signal
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_info, threadpool_limits
        from gramian import build_info
        from gramian._runtime.blas import single_threaded_blas

        def counts():
            blas = {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}
            return blas, build_info()["threads"]

        def check_child():
            if os.fork() == 0:
                signal.alarm(120)
                found = [counts()]
                with single_threaded_blas():
                    found.append(counts())
                with threadpool_limits(1):
                    found.append(counts())
                print([*found, counts()] == [before, ({1}, 2), ({1}, 1), before], flush=True)
                os._exit(0)
            os.wait()

        before = counts()
        with single_threaded_blas():
            check_child()
        with ThreadPoolExecutor(1) as other:
            limit = single_threaded_blas()
            other.submit(limit.__enter__).result()
            check_child()
            other.submit(limit.__exit__, None, None, None).result()
        print(counts() == before)
    """
    assert run_python(script, OMP_NUM_THREADS=2).split() == ["True"] * 3
