"""What a task needs where it runs beside others: one thread, and a way back for its warnings."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from gramian import _core
from gramian._runtime.blas import single_threaded_blas
from gramian._runtime.pool import openmp_libraries
from gramian._runtime.warning_scopes import emit_warning


@contextmanager
def one_thread() -> Iterator[None]:
    """Enclose a Dask task. Dask runs as many of those at once as it may use cores."""
    _core.allow_all_places()
    with openmp_libraries().limit(limits=1), single_threaded_blas():
        yield


def is_on_dask_worker() -> bool:
    """Tell whether a cluster's worker is running this, without importing Dask."""
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_worker() is not None
    return False


def summarize_warnings(cell_warnings: Iterable[Warning]) -> None:
    """Emit the first warning of each kind with a count, since every cell may have given one."""
    by_kind: dict[tuple[type[Warning], str], list[Warning]] = defaultdict(list)
    for warning in cell_warnings:
        by_kind[type(warning), re.sub(r"[\W\d]", "", str(warning))[:24]].append(warning)
    for first, *others in by_kind.values():
        count = f"The cells gave {len(others):,} more such warnings."
        emit_warning(f"{first} ({count if others else 'One cell gave this warning.'})", type(first))
