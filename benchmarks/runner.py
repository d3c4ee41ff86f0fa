"""The options that all commands share, and the loop over workloads and contenders."""

import argparse
import json
import os
import platform
import sys
from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatch
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.cases import OPTIONAL_PEERS, OURS, PEERS, YARDSTICKS, library
from benchmarks.worker import Worker
from gramian import build_info


def parser(description, *, budget, limit, peers=True):
    """Return a parser of the shared options, with a command's own defaults."""
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("names", nargs="*", help="workloads to run, as patterns such as 'svm-*'")
    add("--list", action="store_true", help="print the workloads' names and stop")
    add("--data", type=Path, help="a folder of data sets (see data.py); others are generated")
    add("--float32", action="store_true", help="pass float32 input")
    add("--scale", type=float, default=1, help="multiply the numbers of rows by this")
    add("--budget", type=float, default=budget, help="seconds of repeats (default %(default)s)")
    add("--limit", type=float, default=limit, help="seconds for one call (default %(default)s)")
    add("--json", type=Path, help="save the results in this file")
    if peers:
        everyone = [*PEERS, *YARDSTICKS]
        add("--peers", nargs="*", choices=everyone, default=everyone, help="default: all installed")
        add("--baseline", type=Path, help="a folder with another version of gramian, to time too")
    return parser


def select(workloads, options):
    """Return the workloads that the options name, with the data and the peers they ask for."""
    for pattern in options.names:
        if not any(fnmatch(workload.name, pattern) for workload in workloads):
            sys.exit(f"No workload matches {pattern!r}. --list shows their names.")
    if options.data and not any(options.data.glob("*.npz")):
        sys.exit(f"{options.data} holds no .npz files.")
    chosen = [
        _adjust(workload, options)
        for workload in workloads
        if any(fnmatch(workload.name, pattern) for pattern in options.names or ["*"])
    ]
    if options.list:
        print(*(workload.name for workload in chosen), sep="\n")
        sys.exit()
    return chosen


def _adjust(workload, options):
    data = workload.data
    data = replace(
        data,
        rows=max(round(data.rows * options.scale), min(data.rows, 100)),
        test_rows=max(round(data.test_rows * options.scale), min(data.test_rows, 100)),
        dtype="float32" if options.float32 else data.dtype,
        folder=options.data and options.data.resolve(),
    )
    wanted = {OURS, *getattr(options, "peers", ())}
    wanted -= {peer for peer, module in OPTIONAL_PEERS.items() if not find_spec(module)}
    contenders = {key: call for key, call in workload.contenders.items() if library(key) in wanted}
    if getattr(options, "baseline", None):
        contenders["baseline"] = contenders[OURS]
    return replace(workload, data=data, contenders=contenders)


def compare(workloads, options, *, fresh_processes):
    """Yield a record of each workload, in which every library runs in a process of its own."""
    workers = defaultdict(Worker)
    if options.baseline:
        workers["baseline"] = Worker(PYTHONPATH=str(options.baseline.resolve()))
    try:
        for workload in workloads:
            results = {}
            for label in workload.contenders:
                worker = workers[library(label)]
                results[label] = worker.run(workload, label, options.budget, options.limit)
                if fresh_processes:
                    worker.close()
            yield record(workload, results)
    finally:
        for worker in workers.values():
            worker.close()


def record(workload, results):
    """Return a workload's results as plain data, with arrays compared to scikit-learn's first."""
    theirs = (r.get("check", {}) for key, r in results.items() if library(key) == "scikit-learn")
    reference = dict(next(theirs, {}))
    for label, result in results.items():
        if "error" in result:
            print(f"{workload.name}, {label}: {result['error']}", file=sys.stderr)
        check = result.get("check", {})
        for name, value in list(check.items()):
            if np.ndim(value) == 0:
                check[name] = float(value)
            elif np.shape(reference.get(name)) == np.shape(value):
                check[name] = float(abs(value - reference[name]).max() / abs(reference[name]).max())
            else:
                del check[name]
    data = workload.data
    return {
        "name": workload.name,
        "generated": not data.file and data.name != "iris",
        "shape": [data.rows, data.features],
        "dtype": data.dtype,
        "steps": workload.steps,
        "targets": workload.targets,
        "results": results,
    }


def machine():
    """Return one line on the hardware and the versions."""
    info = build_info()
    packages = ("numpy", "scipy", "scikit-learn", "scikit-learn-intelex", "himalaya", "onnxruntime")
    versions = {f"{d.name} {d.version}" for name in packages for d in distributions(name=name)}
    return (
        f"gramian {info['version']} ({info['instruction_set']}, {info['threads']} threads) on "
        f"{platform.system()} {platform.machine()} with {os.cpu_count()} CPUs; "
        f"Python {platform.python_version()}, {', '.join(sorted(versions))}"
    )


def save(records, options):
    """Write the records to the JSON file, if the options name one."""
    if options.json:
        options.json.write_text(json.dumps({"machine": machine(), "workloads": records}, indent=1))
