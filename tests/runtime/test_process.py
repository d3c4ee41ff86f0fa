"""The life of the process: threads bound at its start, forks, and its exit."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import gramian

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")
UNSET = {"OMP_NUM_THREADS": None}


@linux_only
@pytest.mark.parametrize(
    ("first", "binding"),
    [
        ("gramian", {"OMP_PROC_BIND": "true"}),
        ("sklearn.cluster", {"OMP_PROC_BIND": "true"}),
        ("sklearn.cluster", {"OMP_PLACES": "threads"}),
    ],
)
def test_binding_leaves_all_cpus_to_fits_and_searches(run_python, first, binding):
    script = f"""
        import os
        cpus = set(sorted(os.sched_getaffinity(0))[:2])
        os.sched_setaffinity(0, cpus)
        import {first}
        import numpy as np, gramian
        from gramian import SVC, KernelSearchCV

        X, before = np.random.default_rng(0).normal(size=(2000, 8)), os.listdir("/proc/self/task")
        gramian.rbf_kernel(X)
        helpers = set(os.listdir("/proc/self/task")).difference(before)
        assert [os.sched_getaffinity(int(h)) for h in helpers] == [cpus] * (len(cpus) - 1)

        def count_cpus(*_):
            return len(os.sched_getaffinity(0))

        search = KernelSearchCV(SVC(), dict(gamma=[1, 2]), scoring=count_cpus)
        assert search.fit(X[:50], X[:50, 0] > 0).best_score_ == len(cpus)
        print(gramian.build_info()["threads"])
    """
    default = int(run_python("import gramian; print(gramian.build_info()['threads'])", **UNSET))
    if default < min(2, len(os.sched_getaffinity(0))):
        pytest.skip("a CPU quota leaves one thread")
    assert int(run_python(script, **UNSET, **binding)) == min(2, default)


@linux_only
def test_the_import_neither_binds_nor_widens_the_affinity(run_python):
    script = """
        import os
        os.sched_setaffinity(0, cpus := sorted(os.sched_getaffinity(0))[{}:])
        import gramian
        print(gramian.build_info()["threads"] <= len(cpus), os.sched_getaffinity(0) == set(cpus))
    """
    for start in (0, -1):
        assert run_python(script.format(start), **UNSET, OMP_PROC_BIND="true") == "True True"


# A parallel region in the very runtime that the core links, as conda's scikit-learn would run.
SHARED_OPENMP = """
(omp := ctypes.CDLL(ctypes.util.find_library("gomp"))).GOMP_parallel(omp.omp_get_level, None, 2, 0)
""".strip()


@linux_only
@pytest.mark.parametrize(
    "parent",
    ["fit()", "KMeans(2, n_init=1).fit(X)", SHARED_OPENMP, f"import gramian; {SHARED_OPENMP}"],
    ids=["gramian", "scikit-learn", "shared runtime", "shared runtime after the import"],
)
def test_forked_children_have_all_threads_after_the_parent_used_some(run_python, parent):
    script = f"""
        import ctypes.util, os, signal
        import numpy as np
        from sklearn.cluster import KMeans

        X = np.random.default_rng(0).normal(size=(2500, 10))

        def fit():
            import gramian
            return gramian.SVC().fit(X, X[:, 0] > 0).decision_function(X).sum()

        {parent}
        for generation in range(2):
            if os.fork():
                assert os.wait()[1] == 0
                break
            signal.alarm(120)
            import gramian
            before = len(os.listdir("/proc/self/task"))
            gramian.rbf_kernel(X)
            assert len(os.listdir("/proc/self/task")) == before + 1
        print(fit(), flush=True)
        os._exit(0)
    """
    grandchild, child, parent = run_python(script, OMP_NUM_THREADS=2).split()
    assert grandchild == child == parent


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_forkserver_workers_have_all_threads(run_python):
    script = """
        import multiprocessing
        work = "(g := __import__('gramian')).rbf_kernel([[1]] * 2000).min(), g.build_info()"
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            value, info = pool.apply_async(eval, [work, {}]).get(120)
        print(value, info["threads"])
    """
    assert run_python(script, OMP_NUM_THREADS=3) == "1.0 3"


@pytest.mark.skipif(sys.platform != "win32", reason="copies the OpenMP of the Windows wheel")
def test_another_copy_of_openmp_does_not_end_the_process(run_python, tmp_path):
    """Intel's runtime is LLVM's under another name, and each looks for the other as it starts."""
    other = shutil.copy(Path(gramian.__file__).with_name("libomp.dll"), tmp_path / "libiomp5md.dll")
    script = f"""
        import ctypes
        ctypes.CDLL({str(other)!r}).omp_get_max_threads()
        import gramian
        print(gramian.rbf_kernel([[1]] * 3000).min())
    """
    assert run_python(script, KMP_DUPLICATE_LIB_OK=None, OMP_NUM_THREADS=3) == "1.0"


def test_exit_while_daemon_threads_are_in_the_core(run_python):
    script = """
        import os, sys, threading, time
        import numpy as np, scipy.sparse as sp
        from gramian import SVC, kernels, rbf_kernel

        X = np.random.default_rng(0).random((30_000, 40))
        y = np.arange(len(X)) % 2
        model, sparse = SVC().fit(X[:500], y[:500]), sp.csr_array(X[:2000])
        calls = [
            lambda: model.predict(X[:1]),
            lambda: model.predict(X),
            lambda: SVC().fit(X[:100], y[:100]),
            lambda: SVC(C=1000).fit(X, y),
            lambda: rbf_kernel(X[:1000]),
            lambda: rbf_kernel(sparse, sparse[:1]),
            lambda: kernels.Chi2().matmul(X, None, X[:, 0]),
        ]

        def repeat(call):
            started.wait()
            while True:
                call()

        class SlowExit:
            # It runs during the shutdown, and gives every thread the time to ask for the GIL.
            # By then a wait for a lock can fail, and on Windows time.sleep does.
            def __del__(self, now=time.monotonic, write=os.write):
                end = now() + 0.5
                while now() < end:
                    write(1, b"")  # which releases the GIL
                write(1, b"clean")

        sys.modules["slow_exit"] = SlowExit()
        started = threading.Barrier(len(calls) + 1)
        for call in calls:
            threading.Thread(target=repeat, args=[call], daemon=True).start()
        started.wait()
        time.sleep(0.3)
    """
    assert run_python(script, OMP_NUM_THREADS=2) == "clean"


@linux_only
def test_helpers_neither_start_nor_end_during_the_exit(run_python):
    """LLVM's OpenMP would free its state under them, and crash."""
    script = """
        import atexit, os, time

        @atexit.register  # and so runs after gramian's own handler
        def at_exit():
            before = set(os.listdir("/proc/self/task"))
            with threadpool_limits(2, "openmp"):
                print(gramian.rbf_kernel(X).sum())
            time.sleep(0.2)
            print(len(before ^ set(os.listdir("/proc/self/task"))))

        import numpy as np, gramian
        from threadpoolctl import threadpool_limits

        X = np.ones((2000, 8))
        gramian.rbf_kernel(X)
    """
    assert run_python(script, OMP_NUM_THREADS=4).split() == ["4000000.0", "0"]
