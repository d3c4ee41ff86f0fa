"""Under `ulimit -v` and `ulimit -d`, fits use smaller caches and fewer threads."""

import sys
import textwrap

import pytest
from probes import IS_SANITIZED

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="rlimits are read only on Linux"),
    pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer maps terabytes"),
]

PRELUDE = """
import os, resource
import numpy as np, psutil
from gramian import *
from gramian._runtime import tuning

def set_headroom(mebibytes):
    usage = psutil.Process().memory_info()
    used_bytes = usage.vms if LIMIT == resource.RLIMIT_AS else usage.data
    resource.setrlimit(LIMIT, (used_bytes + (mebibytes << 20), resource.getrlimit(LIMIT)[1]))

def make_data(row_count, feature_count):
    X = np.random.default_rng(0).normal(size=(row_count, feature_count))
    return X * 0.7 ** np.arange(feature_count), X[:, 0] > 0
"""


@pytest.fixture(params=["RLIMIT_AS", "RLIMIT_DATA"])
def run_limited(request, run_python):
    """A function that runs a script, in which `set_headroom` sets one of the two limits."""

    def run(script, **variables):
        script = f"{PRELUDE}\nLIMIT = resource.{request.param}\n{textwrap.dedent(script)}"
        return run_python(script, **{"OPENBLAS_NUM_THREADS": 1, "OMP_NUM_THREADS": 2} | variables)

    return run


def test_budgets_follow_the_headroom(run_limited):
    run_limited("""
        import pytest

        assert tuning.has_room(2**25) and tuning.cache_bytes(200) == 200 << 20
        set_headroom(100)
        for budget in (tuning.kernel_budget(), tuning.cache_bytes(200)):
            assert budget == pytest.approx(25 << 20, rel=0.1)
        assert tuning.has_room(2**24) and not tuning.has_room(2**25)
        assert tuning.can_factor(3000) and not tuning.can_factor(4000)
        with pytest.raises(MemoryError, match=r"needs 0.2 GB, but ulimit -v or -d leaves 0.10 GB"):
            tuning.require_memory(2 * 10**8, "The task", "")
    """)


def test_result_is_identical_if_thread_stacks_do_not_fit(run_limited):
    script = """
        from threadpoolctl import threadpool_limits

        X, y = make_data(3000, 10)
        with threadpool_limits(1):
            expected = SVC().fit(X, y).dual_coef_
        set_headroom(30)
        assert np.array_equal(SVC().fit(X, y).dual_coef_, expected)
    """
    run_limited(script, OMP_NUM_THREADS=16)


def test_large_headroom_keeps_all_threads(run_limited):
    """The stack size of OpenMP's threads, which would not fit, has no effect."""
    script = """
        set_headroom(4000)
        initial_count = len(os.listdir("/proc/self/task"))
        assert rbf_kernel(np.ones((2000, 8))).all()
        print(len(os.listdir("/proc/self/task")) - initial_count)
    """
    assert run_limited(script, OMP_NUM_THREADS=4, OMP_STACKSIZE="3G") == "3"


def test_fits_succeed_with_smaller_caches(run_limited):
    """Without a limit, each of these fits allocates more than the headroom."""
    run_limited("""
        X, y = make_data(9000, 64)
        models = [
            KernelPCA(2, kernel="rbf"),
            KernelRidge(kernel="rbf"),
            KernelLogisticRegression(C=0.01),
            SVC(cache_size=250),
        ]
        set_headroom(200)
        for model in models:
            model.fit(*(make_data(9000, 300) if isinstance(model, SVC) else (X, y)))
    """)


def test_thread_pools_succeed_with_fewer_threads(run_limited):
    script = """
        X, y = make_data(400, 3)
        models = [
            KernelSearchCV(KernelLogisticRegression(), {"gamma": [0.1, 1]}, cv=8),
            LocalClassifier(SVC(), cell_size=30),
        ]
        set_headroom(120)
        assert all(model.fit(X, y).score(X, y) > 0.9 for model in models)
    """
    run_limited(script, OMP_NUM_THREADS=16)
