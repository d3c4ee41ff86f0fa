"""Turns records of results into Markdown."""

from collections import defaultdict
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.cases import OURS, PEERS, YARDSTICKS, library

_TOL = 1e-3  # every SVM runs with its default
_TARGETED = ("scikit-learn", "intelex", "himalaya")  # the peers that a target refers to


class Cell(NamedTuple):
    """One step of one workload."""

    record: dict
    step: str

    def timing(self, label):
        """Return a contender's measurements, which are empty if it did not get this far."""
        return self.record["results"].get(label, {"steps": {}})["steps"].get(self.step, {})

    def fastest(self, libraries=PEERS):
        """Return the label of the fastest contender from these libraries, or None."""
        labels = [k for k in self.record["results"] if library(k) in libraries and self.timing(k)]
        return min(labels, key=lambda label: self.timing(label)["seconds"], default=None)

    def ratio(self, label):
        """Return a contender's time over ours, or None if that is unknown."""
        ours, theirs = self.timing(OURS), self.timing(label)
        if not (ours and theirs) or ("over_limit" in ours and "over_limit" in theirs):
            return None
        return theirs["seconds"] / ours["seconds"]

    @property
    def speedup(self):
        """The fastest peer's time over ours, or None."""
        return self.ratio(self.fastest())


def cells(records):
    """Return a cell for each step of each record."""
    return [Cell(record, step) for record in records for step in record["steps"]]


def is_wrong(result):
    """Tell whether a run raised an error or stopped short of the tolerance."""
    return "error" in result or not result.get("check", {}).get("KKT gap", 0) <= _TOL


def line(texts):
    """Return one line of a table."""
    return f"| {' | '.join(texts)} |"


def heading(titles):
    """Return the first two lines of a table."""
    return f"{line(titles)}\n{line('---' for _ in titles)}"


def duration(timing):
    """Format a step's time."""
    seconds = timing["seconds"]
    unit, size = (
        ("s", 1) if seconds >= 0.9995 else ("ms", 1e-3) if seconds >= 1e-4 else ("µs", 1e-6)
    )
    return f"{'> ' * ('over_limit' in timing)}{seconds / size:.3g} {unit}"


def check(result):
    """Format the check of an answer."""
    if "error" in result:
        return "**failed**"
    text = ", ".join(
        f"{name} {value:.{4 if abs(value) > 0.01 else 3}g}"
        for name, value in result.get("check", {}).items()
    )
    return f"**{text}**" if is_wrong(result) else text


def ratio(cell, label):
    """Format a contender's time over ours, which is a bound if either ran out of time."""
    if (value := cell.ratio(label)) is None:
        return ""
    bound = "> " * ("over_limit" in cell.timing(label)) + "< " * ("over_limit" in cell.timing(OURS))
    return f"{bound}{value:,.{2 if value < 2 else 1 if value < 100 else 0}f}x"


class Table:
    """The comparison table, with a column for each library that these workloads use."""

    def __init__(self, workloads):
        used = {library(label) for workload in workloads for label in workload.contenders}
        self.libraries = [name for name in (*PEERS, *YARDSTICKS) if name in used]
        times = ["Workload", "Step", "Speed-up", "Target", OURS, *self.libraries]
        self.heading = heading([*times, "Peak MB, ours / peer", "Our answer", "Peer's answer"])

    def row(self, cell):
        """Return a cell's line. The peer in its last columns is the fastest one."""
        results, peer, ours = cell.record["results"], cell.fastest(), cell.timing(OURS)
        target = cell.record["targets"].get(cell.step)
        reached = cell.ratio(cell.fastest(_TARGETED))
        missed = target and reached and reached < target
        peaks = (cell.timing(label).get("megabytes") for label in (OURS, peer))
        return line(
            [
                cell.record["name"] + "†" * cell.record["generated"],
                cell.step,
                ratio(cell, peer),
                f"{target:g}x{' (missed)' if missed else ''}" if target else "",
                duration(ours) if ours else "",
                *(self._time(cell, name) for name in self.libraries),
                " / ".join(f"{peak:,.0f}" if peak else "-" for peak in peaks),
                check(results[OURS]),
                check(results.get(peer, {})),
            ]
        )

    def _time(self, cell, name):
        if label := cell.fastest([name]):
            notes = ", ".join(filter(None, [ratio(cell, label), *label.split()[1:]]))
            return duration(cell.timing(label)) + (f" ({notes})" if notes else "")
        failed = any("error" in r for k, r in cell.record["results"].items() if library(k) == name)
        return "failed" if failed else ""


def footer(records):
    """Return the key to the table, and the mean speed-up of each step."""
    speedups = defaultdict(list)
    for cell in cells(records):
        if cell.speedup:
            speedups[cell.step].append(cell.speedup)
    means = ", ".join(f"{step} {geometric_mean(values):.1f}x" for step, values in speedups.items())
    return (
        "\n† Generated data. The speed-up is over the fastest peer; `product` (a bare `X @ Y.T`), "
        "`grid-search` (GridSearchCV over gramian's estimator), `onnxruntime` (gramian's model, "
        "exported) and `baseline` are not peers. "
        "Targets refer to the fastest of scikit-learn, intelex and himalaya. "
        'A KKT gap in bold is over `tol`; "support" is the share of rows that are support vectors; '
        '"off by" is relative to scikit-learn.'
        + (f"\n\nGeometric mean of the speed-ups: {means}." if means else "")
    )
