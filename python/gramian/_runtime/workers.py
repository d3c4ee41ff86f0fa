"""Running fits on threads, or as joblib tasks if `joblib.parallel_config` asks for that."""

from collections.abc import Callable, Iterable
from typing import Any

from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from gramian import _core
from gramian._runtime import tuning
from gramian._runtime.blas import single_threaded_blas
from gramian._runtime.pool import Pool, ThreadPool


class _Task:
    """Work that carries its data.

    As an argument, joblib would scatter that to one Dask worker, and lose it with that worker.
    """

    def __init__(self, work: Callable[[Pool], Any], pool: Pool, config: dict[str, Any]) -> None:
        self._work, self._pool, self._config = work, pool, config

    def run(self) -> Any:
        with config_context(**self._config), self._pool.task():
            return self._work(self._pool)


class Workers:
    """The threads or processes that `n_jobs` and joblib's configuration ask for.

    Unless `all_ours`, the estimators may hold the GIL or be unsafe in threads, so they get joblib's
    defaults. Fits that `take_turns` are faster one at a time, each on all cores.
    """

    def __init__(self, n_jobs: int | None, *, all_ours: bool, take_turns: bool = False) -> None:
        self._prefer = "threads" if all_ours else None
        self._backend, _ = get_active_backend(prefer=self._prefer)
        self.in_process: bool = getattr(self._backend, "uses_threads", False)
        if n_jobs is None:
            n_jobs = get_active_backend()[1]
        if n_jobs is None and all_ours:
            n_jobs = (1 if take_turns else _core.available_threads()) if self.in_process else -1
        self._n_jobs = n_jobs
        self.count: int = self._backend.effective_n_jobs(
            self._backend.default_n_jobs if n_jobs is None else n_jobs
        )

    def run[Result](
        self,
        works: Iterable[Callable[[Pool], Result]],
        collect: Callable[[Result], None],
        *,
        total: int,
        most_at_once: int,
        pre_dispatch: int | str = "2*n_jobs",
    ) -> None:
        """Hand over each result as it ends. `total` and `most_at_once` concern threads only."""
        config, threads = get_config(), min(self.count, total, most_at_once)
        threads = max(1, _core.cap_thread_count(threads, tuning.BLAS_BUFFER_BYTES))
        if not self.in_process:
            is_lazy = self._backend.supports_return_generator
            parallel = Parallel(
                n_jobs=self._n_jobs,
                prefer=self._prefer,
                pre_dispatch=pre_dispatch,
                return_as="generator_unordered" if is_lazy else "list",
            )
            for result in parallel(delayed(_Task.run)(_Task(w, Pool(), config)) for w in works):
                collect(result)
        elif threads == 1:
            for result in map(lambda work: work(Pool()), works):  # noqa: C417  (frees each work)
                collect(result)
        else:
            pool = ThreadPool(threads, _core.available_threads(), total)
            with single_threaded_blas():
                pool.run((_Task(work, pool, config).run for work in works), collect)
