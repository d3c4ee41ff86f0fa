"""A graph of tasks, and its run on a cluster or on one of Dask's local schedulers."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any
from uuid import uuid4

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.highlevelgraph import HighLevelGraph
from sklearn import config_context, get_config

from gramian._runtime.blas import single_threaded_blas
from gramian._runtime.progress import interruption_check
from gramian.local._tasks import is_on_dask_worker, one_thread

# The graphs whose caller has failed or was interrupted. Dask cannot stop a task that has started.
_abandoned: set[str] = set()


def compute(*arrays: Any) -> tuple[Any, ...]:
    """Compute Dask arrays, without the task fusion that discards their annotations."""
    with _release_worker_thread():
        results: tuple[Any, ...] = dask.compute(*arrays, optimize_graph=False)
    return results


def _release_worker_thread() -> AbstractContextManager[Any]:
    """Enclose a wait for other tasks. A task that waits in a worker's thread pool can deadlock."""
    if not is_on_dask_worker():
        return nullcontext()
    from distributed import worker_client

    context: AbstractContextManager[Any] = worker_client()
    return context


class Graph:
    """Tasks on top of some Dask arrays. Delayed objects would take long to make in such numbers."""

    def __init__(self, *arrays: Any) -> None:
        self._name, self._config = uuid4().hex, get_config()
        self._get = get_scheduler(collections=arrays)
        self._arrays = arrays
        self._tasks: dict[Hashable, Any] = {}

    def add(self, title: str, function: Callable[..., Any], *inputs: Hashable) -> Hashable:
        """Add a task that calls `function` on the results of others, and return its key."""
        key = f"{title}-{self._name}", len(self._tasks)
        self._tasks[key] = partial(_run_task, self._name, self._config, function), *inputs
        return key

    def share(self, value: Any) -> Hashable:
        """Add a value that many tasks need, so that it is sent once."""
        return self.add("share", partial(_same, value))

    def results(self, keys: list[Hashable]) -> list[Any]:
        """Return the results of some tasks."""
        found: dict[Hashable, Any] = {}
        self.run(keys, found.__setitem__)
        return [found[key] for key in keys]

    def run(self, keys: list[Hashable], collect: Callable[[Hashable, Any], None]) -> None:
        """Hand over the results of some tasks as they end. A failure or Ctrl-C stops the others."""
        client = getattr(self._get, "__self__", None)
        # The arrays' layers hold their annotations, such as `retries`.
        graph = HighLevelGraph.from_collections(self._name, self._tasks, self._arrays)
        try:
            if client is None:
                self._run_here(graph, keys, collect)
            else:
                with _release_worker_thread():
                    self._run_on_cluster(client, graph, keys, collect)
        except BaseException:
            _abandon(self._name)
            if client is not None:
                with suppress(Exception):  # the cluster's loss may be the very failure
                    client.run(_abandon, self._name, on_error="ignore")
            raise

    def _run_here(
        self, graph: Any, keys: list[Hashable], collect: Callable[[Hashable, Any], None]
    ) -> None:
        wanted = set(keys)

        def on_result(key: Hashable, result: Any, *_: Any) -> None:
            if key in wanted:
                collect(key, result)

        with single_threaded_blas():
            hooks = [*Callback.active, (None, None, None, on_result, None)]
            self._get(graph, keys, callbacks=hooks)

    def _run_on_cluster(
        self,
        client: Any,
        graph: Any,
        keys: list[Hashable],
        collect: Callable[[Hashable, Any], None],
    ) -> None:
        from distributed import as_completed

        futures = client.get(graph, keys, sync=False)
        try:
            for batch in as_completed(futures, loop=client.loop).batches():
                for future, result in zip(batch, client.gather(batch), strict=True):
                    collect(future.key, result)
                    future.release()  # or the workers would hold a second copy of the model
        finally:
            for future in futures:
                future.release()


def _same(value: Any) -> Any:
    return value


def _abandon(name: str) -> None:
    _abandoned.add(name)


def _run_task(name: str, config: dict[str, Any], function: Callable[..., Any], *inputs: Any) -> Any:
    def check() -> None:
        if name in _abandoned:
            raise InterruptedError("The fit that this task belongs to has stopped.")

    token = interruption_check.set(check)
    try:
        with config_context(**config), one_thread():
            return function(*inputs)
    finally:
        interruption_check.reset(token)
