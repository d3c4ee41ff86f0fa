"""Thread-safe handling of warnings.

`warnings.catch_warnings` replaces the filters of the whole process, and overlapping uses in two
threads restore the wrong ones. So gramian never calls it: its own warnings go through
`emit_warning`, which a context variable can redirect.
"""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from threading import Lock
from typing import Any

type WarningHandler = Callable[[Warning], None]

_PACKAGE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"


def _warn_caller(warning: Warning) -> None:
    warnings.warn(warning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


_handler: ContextVar[WarningHandler] = ContextVar("warning_handler", default=_warn_caller)


def emit_warning(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first stack frame outside gramian, unless `redirect_warnings` is active."""
    _handler.get()(category(message))


@contextmanager
def redirect_warnings(handler: WarningHandler, category: type[Warning] = Warning) -> Iterator[None]:
    """Pass this context's `emit_warning` calls of `category` to `handler`."""
    outer_handler = _handler.get()
    with _handler.set(lambda w: (handler if isinstance(w, category) else outer_handler)(w)):
        yield


def ignore_warnings(category: type[Warning] = Warning) -> AbstractContextManager[None]:
    """Discard this context's `emit_warning` calls of `category`."""
    return redirect_warnings(lambda warning: None, category)


class _FilterGuard:
    """Removes the filters that other libraries leak while fits run on several threads.

    scikit-learn's input validation calls `catch_warnings`. The first fit to start records the
    filters, and the last to end removes any others. It adds none, since a recorded filter may have
    belonged to another thread's `catch_warnings` block.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._fit_count = 0
        self._initial_filters: list[Any] = []

    def __call__[**Params, Result](self, fit: Callable[Params, Result]) -> Callable[Params, Result]:
        @wraps(fit)
        def guarded_fit(*args: Params.args, **kwargs: Params.kwargs) -> Result:
            with self._lock:
                if not self._fit_count:
                    self._initial_filters = list(warnings.filters)
                self._fit_count += 1
            try:
                return fit(*args, **kwargs)
            finally:
                with self._lock:
                    self._fit_count -= 1
                    if not self._fit_count:
                        filters: Any = warnings.filters
                        filters[:] = [entry for entry in filters if entry in self._initial_filters]

        return guarded_fit


preserve_warning_filters = _FilterGuard()
