"""Draw the speed chart from results that `python -m benchmarks --json` saved."""

import argparse
import json
from fnmatch import fnmatch
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import report
from benchmarks.cases import OURS, library


def main(arguments=None):
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="JSON files")
    parser.add_argument("picture", type=Path, help="a .png or .svg file to write")
    parser.add_argument("--names", nargs="+", default=["*"], help="patterns such as 'svm-*'")
    options = parser.parse_args(arguments)
    records = {
        record["name"]: record
        for path in options.results
        for record in json.loads(path.read_text())["workloads"]
        if any(fnmatch(record["name"], pattern) for pattern in options.names)
    }
    first_steps = (report.Cell(record, record["steps"][0]) for record in records.values())
    cells = [cell for cell in first_steps if cell.speedup]
    if not cells:
        parser.error("these results compare no such workload with a peer")

    figure = Figure(figsize=(8, 1.2 + 0.3 * len(cells)), layout="constrained")
    axes = figure.subplots()
    names, speedups = [cell.record["name"] for cell in cells], [cell.speedup for cell in cells]
    labels = [
        f"{report.ratio(cell, cell.fastest())}  ({report.duration(cell.timing(OURS))}; "
        f"{library(cell.fastest())} {report.duration(cell.timing(cell.fastest()))})"
        for cell in cells
    ]
    axes.bar_label(axes.barh(names, speedups, color="#2a6f97"), labels, padding=4, fontsize=9)
    axes.axvline(1, color="#999999", linewidth=1, zorder=0)
    axes.set(xlim=(0, 1.7 * max(speedups)), ylim=(len(cells) - 0.4, -0.6))
    axes.set_xlabel("Times faster than the fastest peer, to fit or to compute a Gram matrix")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(options.picture, dpi=130)


if __name__ == "__main__":
    main()
