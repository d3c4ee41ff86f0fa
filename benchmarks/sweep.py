"""Vary one or two factors of a base case at a time, and print the worst speed-up first."""

import sys
from dataclasses import fields
from itertools import product

from benchmarks import cases, report, runner
from benchmarks.data import Data

# gamma is a multiple of 1 / (the expected squared length of a row).
BASE = {"rows": 2_000, "test_rows": 1_000, "features": 20, "C": 1, "gamma": 1}

# Each factor's values in the quick form, and those that the full form adds.
FACTORS = {
    "rows": ([100, 6_000], [500, 20_000, 60_000, 200_000]),
    "features": ([2, 500], [8, 100, 5_000]),
    "classes": ([10, 100], [3, 30]),
    "C": ([0.01, 1_000], [30, 10_000]),
    "gamma": ([0.01, 30], [0.1, 5, 1_000]),
    "kernel": (["linear", "poly", "sigmoid", "laplacian"], ["chi2"]),
    "imbalance": ([100], [10, 1_000]),
    "unscaled": ([1_000], [30]),
    "density": ([0.001, 0.1], [0.01, 0.5, 1.0]),
    "dtype": (["float32"], []),
    "test_rows": ([1, 20_000], [10, 100, 100_000]),
    "n_components": ([2, 100], [30, 500]),
}

# For each model: the factors that both forms vary, then those that only the full form does.
# "a*b" varies two together.
_KERNELS = ("rbf", "chi2", "linear", "polynomial", "sigmoid", "laplacian", "cosine")
_SHAPE = "rows features gamma density dtype test_rows"
_GRAM = "rows features dtype test_rows features*dtype features*test_rows"
PLAN = {
    "SVC": (
        f"{_SHAPE} classes C kernel imbalance unscaled",
        "C*gamma C*kernel rows*features classes*features classes*test_rows density*kernel",
    ),
    "SVR": ("rows features C gamma kernel", f"{_SHAPE} unscaled C*gamma C*kernel"),
    "NuSVC": ("classes", f"{_SHAPE} kernel unscaled"),
    "NuSVR": ("C", f"{_SHAPE} kernel unscaled"),
    "OneClassSVM": ("gamma", f"{_SHAPE} kernel unscaled"),
    "probability": ("classes", f"{_SHAPE} C imbalance"),
    "KernelPCA": ("features gamma n_components", f"{_SHAPE} unscaled gamma*n_components"),
    "KernelRidge": ("features gamma C", f"{_SHAPE} unscaled C*gamma"),
    "Nystroem": ("test_rows", f"{_SHAPE} n_components"),
    "logistic": ("classes C", f"{_SHAPE} imbalance unscaled"),
    "rbf": ("features density dtype test_rows", f"{_GRAM} unscaled"),
    "chi2": ("", _GRAM),
    **dict.fromkeys(_KERNELS[2:], ("", f"{_GRAM} density")),
}

# Peers that store an n x n matrix cannot go past this.
_MOST_STORED_ROWS = 20_000


def _workload(model, changes):
    """Return the base case of a model with these changes, or None if no peer can run it."""
    name = f"{model}:{','.join(f'{key}={value}' for key, value in changes.items()) or 'base'}"
    sparse = "density" in changes
    case = BASE | ({"features": 2_000} if sparse else {}) | changes
    kernel = case.get("kernel", model if model == "chi2" else "rbf")
    data = Data(
        **{field.name: case[field.name] for field in fields(Data) if field.name in case},
        **({"classes": 0} if model in ("SVR", "NuSVR", "KernelRidge") else {}),
        nonnegative=kernel == "chi2",
    )
    C, gamma = case["C"], case["gamma"] / (1 if sparse else data.features)
    stores_matrix = model in ("KernelPCA", "KernelRidge") or model in _KERNELS
    if (stores_matrix and data.rows > _MOST_STORED_ROWS) or (sparse and kernel == "chi2"):
        return None
    landmarks = min(case.get("n_components", 300), data.rows)
    svm = {"kernel": kernel, "gamma": gamma}
    if "unscaled" in changes:
        del svm["gamma"]  # the default, "scale"
    match model:
        case "SVC":
            steps = ("fit", "predict", "decision_function")
            return cases.svm(name, data, model, steps=steps, C=C, **svm)
        case "SVR":
            return cases.svm(name, data, model, C=C, **svm)
        case "NuSVR":
            return cases.svm(name, data, model, nu=0.5, C=C, **svm)
        case "NuSVC" | "OneClassSVM":
            return cases.svm(name, data, model, nu=0.3, **svm)
        case "probability":
            steps = ("fit", "predict_proba")
            return cases.svm(name, data, "SVC", steps=steps, probability=True, C=C, **svm)
        case "KernelPCA":
            return cases.kernel_pca(name, data, case.get("n_components", 10), gamma)
        case "KernelRidge":
            return cases.ridge(name, data, 0.1 / C, gamma)
        case "Nystroem":
            return cases.nystroem(name, data, landmarks, gamma)
        case "logistic":
            return cases.logistic(name, data, landmarks, C, gamma)
    return cases.gram(name, data, model)


def workloads(full):
    """Return the cells of the quick or the full sweep."""
    found = {}
    for model, (quick, more) in PLAN.items():
        for group in ["", *quick.split(), *(more.split() if full else [])]:
            factors = group.split("*") if group else []
            extend = full and len(factors) == 1
            levels = [FACTORS[name][0] + (FACTORS[name][1] if extend else []) for name in factors]
            for values in product(*levels):
                if workload := _workload(model, dict(zip(factors, values, strict=True))):
                    found[workload.name] = workload
    return list(found.values())


def _urgency(cell):
    """Order cells: wrong answers and our time-outs, then by speed-up."""
    fine = not report.is_wrong(cell.record["results"][cases.OURS])
    return fine and "over_limit" not in cell.timing(cases.OURS), cell.speedup or float("inf")


def main(arguments=None):
    """Run the command, and return 1 if an answer of ours is wrong."""
    parser = runner.parser(__doc__, budget=0.1, limit=None)
    parser.add_argument(
        "--full", action="store_true", help="run every cell, which takes over half an hour"
    )
    parser.add_argument(
        "--floor", type=float, default=0.01, help="hide cells where all take fewer seconds (0.01)"
    )
    options = parser.parse_args(arguments)
    options.limit = options.limit or (120 if options.full else 10)
    chosen, records = runner.select(workloads(options.full), options), []
    for record in runner.compare(chosen, options, fresh_processes=False):
        records.append(record)
        runner.save(records, options)
        ratios = (f"{c.step} {c.speedup:.1f}x" for c in report.cells([record]) if c.speedup)
        print(f"{len(records)}/{len(chosen)} {record['name']}", *ratios, sep="  ", file=sys.stderr)

    table = report.Table(chosen)
    print(runner.machine(), table.heading, sep="\n\n")
    for cell in sorted(report.cells(records), key=_urgency):
        times = (cell.timing(label).get("seconds", 0) for label in (cases.OURS, cell.fastest()))
        if max(times) >= options.floor or not _urgency(cell)[0]:
            print(table.row(cell))
    print(report.footer(records))
    return int(any(report.is_wrong(record["results"][cases.OURS]) for record in records))


if __name__ == "__main__":
    sys.exit(main())
