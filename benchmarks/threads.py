"""Time gramian alone on 1, 2, 4, ... threads, and print a Markdown table."""

import sys

from benchmarks import report, runner
from benchmarks.cases import OURS
from benchmarks.worker import Worker
from benchmarks.workloads import WORKLOADS
from gramian import build_info

DEFAULT = ["gram-rbf-128", "svm-*", "large-*", "pca-letter-50", "ridge-housing", "logistic-adult"]


def _time(cell, label, first):
    timing, base = cell.timing(label), cell.timing(first)
    if not timing:
        return ""
    known = base and "over_limit" not in base | timing and label != first
    return report.duration(timing) + (
        f" ({base['seconds'] / timing['seconds']:.2f}x)" if known else ""
    )


def main(arguments=None):
    """Run the command, and return 1 if an answer is wrong."""
    most = build_info()["threads"]
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    parser = runner.parser(__doc__, budget=1, limit=300, peers=False)
    parser.add_argument("--threads", nargs="+", type=int, default=counts, help=f"default: {counts}")
    options = parser.parse_args(arguments)
    options.names = options.names or DEFAULT
    workloads, records = runner.select(WORKLOADS, options), []
    workers = {
        f"{count} threads" if count > 1 else "1 thread": Worker(
            OMP_NUM_THREADS=str(count), OPENBLAS_NUM_THREADS=str(count)
        )
        for count in options.threads
    }
    labels = list(workers)
    print(runner.machine(), report.heading(["Workload", "Step", *labels, "Answer"]), sep="\n\n")
    for workload in workloads:
        results = {}
        for label, worker in workers.items():
            results[label] = worker.run(workload, OURS, options.budget, options.limit)
            worker.close()
        records.append(runner.record(workload, results))
        runner.save(records, options)
        worst = max(reversed(results.values()), key=report.is_wrong)
        for cell in report.cells(records[-1:]):
            times = (_time(cell, label, labels[0]) for label in labels)
            print(report.line([workload.name, cell.step, *times, report.check(worst)]), flush=True)
    return int(any(report.is_wrong(r) for record in records for r in record["results"].values()))


if __name__ == "__main__":
    sys.exit(main())
