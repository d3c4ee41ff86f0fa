"""The thread pool of searches and local models."""

import threading
from functools import partial

import pytest
from threadpoolctl import OpenMPController, ThreadpoolController

from gramian import _core
from gramian._runtime import pool


def run_tasks(function, task_count, worker_count):
    """Return the results of `function(index)`, each computed as a task of a `ThreadPool`."""
    thread_pool, results = pool.ThreadPool(worker_count, worker_count, task_count), []

    def run_task(index):
        with thread_pool.task():
            return function(index)

    thread_pool.run((partial(run_task, index) for index in range(task_count)), results.append)
    return results


@pytest.mark.parametrize("max_thread_count", [0, 1, 2])
def test_all_tasks_run_if_threads_cannot_start(max_thread_count, monkeypatch):
    started_threads = []

    class LimitedThread(threading.Thread):
        def start(self):
            if len(started_threads) == max_thread_count:
                raise RuntimeError("can't start new thread")
            started_threads.append(self)
            super().start()

    monkeypatch.setattr(pool, "Thread", LimitedThread)
    assert sorted(run_tasks(lambda index: index, 10, 4)) == list(range(10))
    started_threads.clear()
    with pytest.raises(ZeroDivisionError):
        run_tasks(lambda index: 1 / (index - 5), 10, 4)
    assert not any(thread.is_alive() for thread in started_threads)


class ProcessWideRuntime(OpenMPController):
    """A mock of vcomp, which has one thread limit for all threads."""

    prefix, filepath, version = "vcomp", "vcomp140.dll", None

    def __init__(self):
        self.limits = [8]

    def get_num_threads(self):
        return self.limits[-1]

    def set_num_threads(self, num_threads):
        self.limits.append(num_threads)


def test_only_per_thread_openmp_limits_are_changed(monkeypatch):
    runtime, controller = ProcessWideRuntime(), ThreadpoolController()
    controller.lib_controllers.append(runtime)
    monkeypatch.setattr(pool, "ThreadpoolController", lambda: controller)
    monkeypatch.setattr(pool, "openmp_libraries", pool.openmp_libraries.__wrapped__)
    barrier = threading.Barrier(2, timeout=60)

    def get_thread_count(_):
        barrier.wait()  # the tasks overlap
        return _core.available_threads()

    assert run_tasks(get_thread_count, 2, 2) == [1, 1]
    assert runtime.limits == [8]
