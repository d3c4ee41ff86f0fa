"""Time gramian against its peers, and print a Markdown table."""

import sys

from benchmarks import report, runner
from benchmarks.cases import OURS
from benchmarks.workloads import WORKLOADS


def main(arguments=None):
    """Run the command, and return 1 if an answer of ours is wrong."""
    options = runner.parser(__doc__, budget=2, limit=300).parse_args(arguments)
    workloads = runner.select(WORKLOADS, options)
    table, records = report.Table(workloads), []
    print(runner.machine(), table.heading, sep="\n\n", flush=True)
    for record in runner.compare(workloads, options, fresh_processes=True):
        records.append(record)
        runner.save(records, options)
        print(*map(table.row, report.cells([record])), sep="\n", flush=True)
    print(report.footer(records))
    return int(any(report.is_wrong(record["results"][OURS]) for record in records))


if __name__ == "__main__":
    sys.exit(main())
