"""Running inside someone else's program: threads, signals, memory and imports."""

import ast
import doctest
import os
import signal
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from operator import add
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import NARROW_KERNELS, clusters, islands, margins, task
from threadpoolctl import threadpool_info, threadpool_limits

import gramian
from gramian import SVC, SVR, _core, _cpu, kernels
from gramian.kernels import RBF, Chi2, Polynomial

TESTS = Path(__file__).parents[1]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")


@pytest.mark.parametrize(
    "isa",
    [isa for isa in _core.available_instruction_sets if isa != _core.instruction_set],
)
def test_the_other_instruction_sets(run_python, isa):
    """Run the tests marked `every_isa` on the builds that this process has not loaded."""
    files = [
        str(f)
        for f in sorted(TESTS.rglob("test_*.py"))
        if "mark.every_isa\n" in f.read_text("utf-8")
    ]
    script = f"""
        import gramian, pytest
        assert gramian.build_info()["instruction_set"] == {isa!r}
        raise SystemExit(pytest.main(["-m", "every_isa", "-p", "no:cacheprovider", *{files!r}]))
    """
    assert " passed" in run_python(script, GRAMIAN_ISA=isa)


def test_the_cpu_check_finds_what_numpy_finds():
    extensions = np.show_config("dicts")["SIMD Extensions"]
    found = {*extensions["baseline"], *extensions.get("found", [])}
    assert "avx2" in _cpu.instruction_sets() or not found & {"AVX2", "X86_V3"}
    if sys.platform != "darwin":  # which enables AVX-512 for a thread only at its first use
        assert "avx512" in _cpu.instruction_sets() or not found & {"AVX512_SKX", "X86_V4"}


def test_an_unknown_instruction_set_is_refused(run_python):
    script = """
        try:
            import gramian
        except ImportError as error:
            print(error)
    """
    assert "support only: " + ", ".join(_core.available_instruction_sets) in run_python(
        script, GRAMIAN_ISA="avx1024"
    )


def test_kernels_load_numpy_alone_and_one_build_of_the_core(run_python):
    script = """
        import sys, numpy
        before = set(sys.modules)
        import gramian
        gramian.rbf_kernel([[1, 2]])
        gramian.kernels.Polynomial().feature_map([[1, 2]])
        loaded = set(sys.modules) - before
        print(*{name.split(".")[0] for name in loaded} - sys.stdlib_module_names - {"numpy"})
        print(sum(name.startswith("gramian._core_") for name in loaded))
    """
    assert run_python(script).split() == ["gramian", "1"]


def test_every_imported_library_is_declared():
    project = tomllib.loads((TESTS.parent / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {requirement.partition(">=")[0] for requirement in project["dependencies"]}
    optional = {"onnx": {"onnx", "skl2onnx"}, "_dask": {"dask", "distributed"}}  # in these folders
    imported = set()
    for file in Path(gramian.__file__).parent.rglob("*.py"):
        names = set()
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module.partition(".")[0])
        imported |= names - optional.get(file.parent.name, set())
    imported -= {"gramian", *sys.stdlib_module_names}
    assert {name.replace("sklearn", "scikit-learn") for name in imported} == declared


def test_the_namespace():
    assert "SVC" in dir(gramian)
    assert not hasattr(gramian, "SVM")
    assert gramian.build_info()["version"] == gramian.__version__


@pytest.mark.parametrize(
    ("module", "name"),
    [(gramian, name) for name in gramian.__all__ if name != "__version__"]
    + [(kernels, name) for name in kernels.__all__],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_each_public_name_has_an_example_that_runs(module, name):
    # Estimators claim to live in the top module, so a search by module would miss their methods.
    finder = doctest.DocTestFinder(recurse=name != "kernels")
    examples = finder.find(getattr(module, name), name, module=False, globs=dict(vars(module)))
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    results = [runner.run(example) for example in examples]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


class TestThreads:
    COUNT = "import gramian; print(gramian.build_info()['threads'])"

    def test_omp_num_threads(self, run_python):
        assert run_python(self.COUNT, OMP_NUM_THREADS=3) == "3"

    def test_omp_thread_limit(self, run_python):
        assert run_python(self.COUNT, OMP_NUM_THREADS=3, OMP_THREAD_LIMIT=2) == "2"

    @linux_only
    def test_affinity(self, run_python):
        pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        assert run_python(pin + self.COUNT, OMP_NUM_THREADS=None) == "1"

    def test_threadpoolctl(self):
        before = gramian.build_info()["threads"]
        with threadpool_limits(1):
            assert gramian.build_info()["threads"] == 1
        assert gramian.build_info()["threads"] == before

    def test_a_container_quota_limits_the_threads(self, run_python):
        script = """
            from gramian import _core, build_info
            from gramian._runtime import process
            process.cpu_quota = lambda: 1
            process.configure_threads(_core)
            print(build_info()["threads"])
        """
        assert run_python(script, OMP_NUM_THREADS=None) == "1"

    @linux_only
    def test_only_large_inputs_start_threads(self, run_python):
        script = """
            import os, signal, time, numpy as np, gramian

            def started():
                return len(os.listdir("/proc/self/task")) - before

            before = len(os.listdir("/proc/self/task"))
            gramian.rbf_kernel(np.ones((20, 8)))
            print(started())
            gramian.rbf_kernel(np.ones((2000, 8)))
            signal.alarm(120)
            while started() < 2:  # the caller does not wait for its helpers to start
                time.sleep(0.01)
            print(started())
        """
        assert run_python(script, OMP_NUM_THREADS=3).split() == ["0", "2"]

    @linux_only
    def test_helpers_end_with_their_caller_or_a_new_limit(self, run_python):
        if "libomp" in {library["prefix"] for library in threadpool_info()}:
            pytest.skip("LLVM's OpenMP keeps the threads of an ended team for the next")
        script = """
            import os, signal, threading, time, numpy as np, gramian
            from threadpoolctl import threadpool_limits

            def wait_for(threads):
                while len(os.listdir("/proc/self/task")) != threads:
                    time.sleep(0.01)

            signal.alarm(120)
            X, before = np.ones((2000, 8)), len(os.listdir("/proc/self/task"))
            threading.Thread(target=gramian.rbf_kernel, args=[X]).start()
            wait_for(before)
            for limit in (4, 2, 3):
                with threadpool_limits(limit, "openmp"):
                    gramian.rbf_kernel(X)
                wait_for(before + limit - 1)
            print("ended")
        """
        assert run_python(script, OMP_NUM_THREADS=3) == "ended"

    def test_the_same_bits_for_any_number(self, run_python):
        script = f"""
            import hashlib, sys
            import numpy as np, gramian
            from threadpoolctl import threadpool_limits
            sys.path.insert(0, {str(TESTS)!r})
            from reference import KERNELS, LAYOUTS, laid_out, margins, task

            def results():
                X, y = task(gramian.SVC, 900, features=20)
                kernel = KERNELS["algebra"](5.0)
                for layout in LAYOUTS:
                    for A in (laid_out(X, layout), laid_out(np.float32(X), layout)):
                        yield from (kernel(A), kernel(A[:700], A), gramian.kernels.RBF("scale")(A))
                        yield from (kernel.matmul(B, A, np.float32(X)) for B in (A, A[:700]))
                for name, n, classes, features, params in [
                    ("SVC", 4200, 2, 48, dict()),
                    ("SVC", 1500, 2, 3, dict(C=100)),
                    ("SVC", 1500, 2, 600, dict(kernel="linear", C=0.01)),
                    ("SVC", 900, 4, 600, dict(kernel="linear", C=0.01)),
                    ("NuSVC", 1500, 5, 48, dict(probability=True, random_state=0, cache_size=1)),
                    ("SVR", 2100, 2, 8, dict()),
                    ("NuSVR", 1100, 2, 8, dict()),
                    ("OneClassSVM", 2100, 2, 8, dict()),
                ]:
                    X, y = task(svm := getattr(gramian, name), n, classes, features)
                    model = svm(**params).fit(X, y)
                    yield from (model.dual_coef_, model.intercept_, model.kkt_gap_)
                    yield from (margins(model, X), model.predict(X))

            for threads in (1, 2, 5):
                with threadpool_limits(threads):
                    assert gramian.build_info()["threads"] == threads
                    print(*(hashlib.sha256(np.array(r)).hexdigest()[:8] for r in results()))
        """
        # Idle threads must sleep, since there may be more of them than CPUs.
        printed = run_python(script, OMP_NUM_THREADS=5, OPENBLAS_THREAD_TIMEOUT=4)
        one, two, five = map(str.split, printed.splitlines())
        assert one == two == five

    def test_concurrent_fits_and_predictions(self):
        X, y = clusters(600, classes=3)

        def fit():
            return SVC(probability=True, random_state=0).fit(X, y)

        def outputs(model):
            return np.c_[model.set_params(probability=False).predict(X), margins(model, X)]

        expected, probabilities, shared = outputs(fit()), fit().predict_proba(X), fit()
        with ThreadPoolExecutor(4) as pool:
            # The first predictions race to pack the support vectors.
            for result in pool.map(outputs, [shared] * 8):
                assert_array_equal(result, expected)
            for result in pool.map(lambda _: fit().predict_proba(X), range(6)):
                assert_array_equal(result, probabilities)


@pytest.mark.parametrize("features", [4, 60])
def test_the_same_bits_for_any_cache_size(svm, features):
    X, y = task(svm, 1500, features=features)
    small, large = (svm(shrinking=False, cache_size=size).fit(X, y) for size in (0.2, 200))
    assert_array_equal(small.dual_coef_, large.dual_coef_)
    assert_array_equal(small.intercept_, large.intercept_)


def cpu_clock():
    """Return a clock of this thread's CPU time, or else of the mean of two busy threads."""
    if hasattr(time, "pthread_getcpuclockid"):
        return partial(time.clock_gettime, time.pthread_getcpuclockid(threading.get_ident()))
    return lambda: time.process_time() / 2


def assert_ctrl_c_stops(call):
    """Interrupt a call that would take minutes."""
    done, clock = threading.Event(), cpu_clock()
    start = clock()

    def press():  # it runs only if the call releases the GIL
        while not done.wait(0.01):
            if clock() > start + 0.25:
                signal.raise_signal(signal.SIGINT)
                return

    watcher = threading.Thread(target=press)
    watcher.start()
    try:
        with threadpool_limits(2, "openmp"), pytest.raises(KeyboardInterrupt):
            call()
    finally:
        done.set()
        watcher.join()
    assert clock() < start + 0.25 + 1


class TestCtrlC:
    # Many divisions for each value: long calls that need little memory.
    SLOW_KERNEL = reduce(add, [Chi2(0.01)] * 30)

    @pytest.fixture(scope="class")
    @staticmethod
    def X():
        return np.random.default_rng(0).random((60_000, 40))

    @pytest.mark.parametrize(
        ("classes", "params"), [(2, {}), (12, {"probability": True}), (2, {"kernel": "linear"})]
    )
    def test_fit_stops_and_keeps_the_last_model(self, X, classes, params):
        y = np.arange(len(X)) % classes
        model = SVC(C=1000, random_state=0, **params).fit(X[:40], y[:40])
        expected = model.decision_function(X[:40])
        assert_ctrl_c_stops(lambda: model.fit(X, y))
        assert_array_equal(model.decision_function(X[:40]), expected)
        assert_array_equal(model.fit(X[:40], y[:40]).decision_function(X[:40]), expected)

    @pytest.mark.parametrize("method", ["predict", "decision_function"])
    def test_prediction(self, X, method):
        model = SVC(kernel=self.SLOW_KERNEL).fit(X[:400], np.arange(400) % 2)
        evaluate = getattr(model, method)
        expected = evaluate(X[:40])
        assert_ctrl_c_stops(lambda: evaluate(X))
        assert_array_equal(evaluate(X[:40]), expected)

    def test_gram_matrices_and_products(self, X):
        wide = X.reshape(3000, -1)
        assert_ctrl_c_stops(lambda: self.SLOW_KERNEL(wide[:1500, :300]))
        assert_ctrl_c_stops(lambda: self.SLOW_KERNEL(wide[:1500, :300], wide[1500:, :300]))
        assert_ctrl_c_stops(lambda: Chi2().matmul(X, None, X[:, 0]))
        assert_ctrl_c_stops(lambda: Chi2().matmul(X[1:], X, X[:, 0]))

    def test_work_that_skips_tiles(self):
        X, kernel = islands(400_000), NARROW_KERNELS["sum"]
        assert_ctrl_c_stops(lambda: SVC(kernel=kernel).fit(X, np.arange(len(X)) % 2))
        assert_ctrl_c_stops(lambda: kernel.matmul(X, None, X[:, 0]))
        assert_ctrl_c_stops(lambda: kernel.matmul(X[1:], X, X[:, 0]))


class TestSizes:
    @pytest.mark.parametrize(
        "call",
        [
            lambda: RBF()(np.ones((3_000_000, 1))),
            lambda: SVR(kernel=np.inner).fit(np.ones((2_000_000, 1)), np.ones(2_000_000)),
            lambda: SVC().fit(np.ones((600_000, 1)), np.arange(600_000) // 2),
            lambda: Polynomial(9).feature_map(np.ones((2, 300))),
            lambda: Polynomial(900).feature_map(np.ones((2, 900))),
            lambda: Polynomial(10**12).feature_map(np.ones((2, 2))),
        ],
    )
    def test_work_that_cannot_fit_is_refused_with_its_size(self, call):
        with pytest.raises(MemoryError, match=r"needs (over )?[\d,.]+ GB"):
            call()

    @linux_only
    @pytest.mark.skipif("asan" in os.getenv("LD_PRELOAD", ""), reason="it needs the address space")
    def test_a_failed_allocation_in_the_core_raises(self, run_python):
        script = """
            import resource
            import numpy as np, gramian

            X = np.random.default_rng(0).random((40_000, 400))
            y = np.arange(len(X)) % 3
            expected = gramian.SVC().fit(X[:600], y[:600]).predict(X[:600])
            with open("/proc/self/statm") as status:
                used = int(status.read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + 2**24, resource.RLIM_INFINITY))
            for call in (
                lambda: gramian.rbf_kernel(X[:2], X),
                lambda: gramian.SVC(shrinking=False).fit(X, y > 0),
            ):
                try:
                    call()
                except MemoryError:
                    print("refused")
            resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
            assert np.array_equal(gramian.SVC().fit(X[:600], y[:600]).predict(X[:600]), expected)
        """
        assert run_python(script, OMP_NUM_THREADS=2).split() == ["refused"] * 2

    @pytest.mark.parametrize("kernel", ["rbf", "linear"])
    def test_a_sparse_matrix_with_more_cells_than_32_bits_can_count(self, kernel):
        X, y = clusters(300, classes=3)
        narrow = sp.csr_array(X)
        columns = np.array([0, 2**16, 2**23, 2**24 - 1])[narrow.indices]
        wide = sp.csr_array((narrow.data, columns, narrow.indptr), (300, 2**24))
        model = SVC(kernel=kernel, gamma=0.3, tol=1e-8)
        expected = model.fit(X, y).decision_function(X)
        assert_allclose(model.fit(wide, y).decision_function(wide), expected, atol=1e-5)
        cells = 300 * 2**24
        variance = np.square(X).sum() / cells - (X.sum() / cells) ** 2
        assert_allclose(RBF("scale")(wide), RBF(1 / (2**24 * variance))(X))

    def test_more_columns_than_32_bits_can_count_are_refused(self):
        X = sp.csr_array(([1.0, 2.0], [0, 2**32], [0, 1, 2]), (2, 2**32 + 1))
        with pytest.raises(ValueError, match="columns"):
            RBF(1.0)(X)


def test_verbose_shows_progress_and_the_gap_and_silence_is_the_default(capfd):
    X, y = clusters(classes=4)
    quiet = SVC().fit(X, y)
    assert capfd.readouterr() == ("", "")
    for verbose in (True, np.True_, 2):
        assert_array_equal(SVC(verbose=verbose).fit(X, y).dual_coef_, quiet.dual_coef_)
        out, err = capfd.readouterr()
        assert out == ""
        assert "100%" in err
        assert f"gap={quiet.kkt_gap_.max():.2g}" in err
