"""Keeping NumPy's BLAS threads out of the way of ours."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from threading import RLock, get_ident
from typing import Any

import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

from gramian import _core
from gramian._runtime import tuning
from gramian._runtime.process import around_forks

_lock = RLock()
_limits: set[_Limit] = set()


@cache
def _libraries() -> Any:
    """Find the loaded BLAS libraries once: the search takes milliseconds."""
    return ThreadpoolController().select(user_api="blas")


def _follows_openmp(library: Any) -> bool:
    """Tell whether the library's thread count is OpenMP's, of which each thread has its own."""
    return bool(library.internal_api == "openblas" and library.threading_layer == "openmp")


def _borrowed_control() -> AbstractContextManager[Any]:
    """Enclose changes of thread counts, with a limit on no library.

    From version 3.8, threadpoolctl gives OpenBLAS to the first thread that sets its count, and
    ignores all others until that thread leaves a limit.
    """
    nothing: AbstractContextManager[Any] = _libraries().select(user_api=[]).limit()
    return nothing


class _Limit:
    """The thread counts that one caller has lowered to 1.

    A count may belong to the process or to a thread. In both cases it is safe to undo one's own
    changes only, in the thread that made them.
    """

    def __init__(self) -> None:
        self._thread = get_ident()
        self._previous: dict[Any, int] = {}
        self._has_fixed_core = False

    def impose(self) -> None:
        _limits.add(self)
        core_threads = _core.available_threads()
        for library in _libraries().lib_controllers:
            if (count := library.num_threads or 1) > 1:
                self._previous[library] = count
                library.set_num_threads(1)
                if library.num_threads != 1:  # another thread has control
                    del self._previous[library]
        if _core.available_threads() < core_threads:  # BLAS and the core follow the same OpenMP
            self._has_fixed_core = True
            _core.fix_threads(core_threads)

    def lift(self) -> None:
        is_own_thread = self._thread == get_ident()  # false only in a forked child
        while self._previous:
            library, count = self._previous.popitem()
            # Any count but 1 has been set by someone else in the meantime.
            if (is_own_thread or not _follows_openmp(library)) and library.num_threads == 1:
                library.set_num_threads(count)
        if self._has_fixed_core and is_own_thread:
            _core.fix_threads(0)
        _limits.discard(self)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread, for a loop that alternates NumPy with native kernel products.

    BLAS threads spin after each call, on the cores that the next product needs. Where callers
    overlap and the count belongs to the process, the limit ends with the one that imposed it.
    """
    limit, undo = _Limit(), ExitStack()
    try:
        with _lock:
            undo.enter_context(_borrowed_control())
            undo.callback(limit.lift)
            limit.impose()
        yield
    finally:
        with _lock:
            undo.close()


def blas_threads(between_tiles: bool, work: float = 0) -> AbstractContextManager[None]:
    """Hold BLAS to one thread if its calls alternate with the core's, and are short."""
    return single_threaded_blas() if between_tiles and work < tuning.LONG_CALL else nullcontext()


def _lift_inherited_limits() -> None:
    """Free a forked child, in which the callers will never end."""
    _lock.release()
    for limit in list(_limits):
        with _borrowed_control():
            limit.lift()


around_forks(_lock.acquire, _lock.release, _lift_inherited_limits)
