"""How the threads that run fits divide the cores, and how they stop."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, partial
from queue import Empty, SimpleQueue
from threading import Condition, Thread
from typing import Any

from threadpoolctl import ThreadpoolController

from gramian import _core
from gramian._runtime.progress import interruption_check


@cache
def openmp_libraries() -> Any:
    """Return the loaded OpenMP runtimes whose thread limit is per thread.

    That excludes Microsoft's vcomp, which scikit-learn uses on Windows. Its limit is process-wide,
    so overlapping tasks would restore each other's limit of 1. The lookup takes milliseconds.
    """
    return ThreadpoolController().select(prefix=["libgomp", "libomp", "libiomp"])


class Pool:
    """A worker that has its cores to itself: the calling thread, or another process."""

    @contextmanager
    def task(self) -> Iterator[None]:
        """Enclose one task."""
        yield

    def check_in(self) -> None:
        """Prepare for the next fit."""

    @contextmanager
    def all_threads(self) -> Iterator[None]:
        """Enclose work that the other workers wait for."""
        yield


class _AbandonedError(Exception):
    """Ends a task because another has failed, or the caller was interrupted."""


class ThreadPool(Pool):
    """Threads of one process. An OpenMP limit applies to the thread that sets it."""

    def __init__(self, workers: int, threads: int, tasks: int) -> None:
        self._workers, self._threads = workers, threads
        self._unfinished, self._running, self._stopped = tasks, 0, False
        self._changed = Condition()
        self._libraries = openmp_libraries()

    @contextmanager
    def task(self) -> Iterator[None]:
        """Enclose one task, which does not start once the pool has stopped."""
        _core.allow_all_places()
        with self._changed:
            self._running += 1
        token = interruption_check.set(self._raise_if_stopped)
        try:
            with self._libraries.limit(limits=1):  # which restores the limit afterwards
                self.check_in()
                yield
        finally:
            interruption_check.reset(token)
            with self._changed:
                self._running -= 1
                self._unfinished -= 1
                self._changed.notify_all()

    def check_in(self) -> None:
        """Take this thread's share of the cores, which grows as other threads run out of work."""
        self._raise_if_stopped()
        self._limit(max(1, self._threads // min(self._workers, self._unfinished)))

    @contextmanager
    def all_threads(self) -> Iterator[None]:
        """Enclose work that the other threads wait for."""
        with self._libraries.limit(limits=self._threads):
            yield

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise _AbandonedError

    def _limit(self, threads: int) -> None:
        for library in self._libraries.lib_controllers:
            library.set_num_threads(threads)

    def run(self, tasks: Iterable[Callable[[], Any]], collect: Callable[[Any], None]) -> None:
        """Hand over each task's result as it ends. A failure or Ctrl-C stops the others.

        joblib would poll its threads every 10 ms, which is longer than many sets of fits take.
        """
        pending = deque(partial(copy_context().run, task) for task in tasks)
        ended: SimpleQueue[Future[Any]] = SimpleQueue()
        threads: list[Thread] = []
        waiting = self._unfinished
        try:
            # ThreadPoolExecutor.submit would raise, and lose its task, if a thread cannot start.
            for _ in range(self._workers):
                thread = Thread(target=self._run_pending, args=(pending, ended))
                try:
                    thread.start()
                except RuntimeError:  # "can't start new thread"
                    break
                threads.append(thread)
            self._workers = max(1, len(threads))
            while waiting:
                if not threads:
                    ended.put(_run_task(pending.popleft()))
                try:
                    future = ended.get(timeout=0.05)  # a signal need not end an endless wait
                except Empty:
                    continue
                collect(future.result())
                waiting -= 1
        finally:
            self._stopped = True
            for thread in threads:
                thread.join()
            with self._changed:  # `threads` lacks one that Ctrl-C caught starting
                self._changed.wait_for(lambda: self._running == 0)

    def _run_pending(self, pending: deque[Any], ended: SimpleQueue[Future[Any]]) -> None:
        while not self._stopped:
            try:
                task = pending.popleft()
            except IndexError:
                return
            ended.put(_run_task(task))


def _run_task(task: Callable[[], Any]) -> Future[Any]:
    future: Future[Any] = Future()
    try:
        future.set_result(task())
    except BaseException as error:  # `Future.result` raises it in the calling thread
        future.set_exception(error)
    return future
