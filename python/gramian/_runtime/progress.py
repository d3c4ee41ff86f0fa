"""The progress bar behind ``verbose``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from tqdm import tqdm

from gramian._checks import check_number

# Takes the number of units done so far, and how far the solver is from its tolerance, if known.
type Report = Callable[[int, float | None], None]


# Called at each report. Ctrl-C reaches only the main thread, so a caller that fits in other threads
# sets this to a function that raises once they should stop.
interruption_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


def no_report(done: int, distance: float | None) -> None:
    """Stand in for a bar."""


@contextmanager
def progress(
    verbose: int, title: str, *, unit: str, total: int | None = None, measure: str = "gap"
) -> Iterator[Report]:
    """Yield a function that moves a bar on standard error, or does nothing unless `verbose`."""
    if not isinstance(verbose, np.bool_ | None):
        check_number("verbose", verbose, at_least=0, integer=True)
    check = interruption_check.get()
    if not verbose:
        yield lambda done, distance: check()
        return
    layout = "{l_bar}{bar}| [{elapsed}<{remaining}{postfix}]" if unit == "%" else None
    with tqdm(desc=title, total=total, unit=unit, miniters=0, bar_format=layout) as bar:

        def report(done: int, distance: float | None) -> None:
            check()
            if distance is not None:
                bar.set_postfix_str(f"{measure}={distance:.2g}", refresh=False)
            bar.update(done - bar.n)

        yield report
