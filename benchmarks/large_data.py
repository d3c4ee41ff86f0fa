"""Set test score against fit time for each way to fit large data, and draw the picture.

Each line joins the sizes of one method: the rows of a subsample, the size of a cell, the number of
landmarks, or the rounds of boosting.
"""

import argparse
import json
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import gramian
from benchmarks import data


class Case(NamedTuple):
    """A data set, with an SVM and a model for landmarks that suit it."""

    title: str
    data: data.Data
    svm: Any
    smooth: Any
    boosting_rounds: tuple[int, ...]
    leaves: int = 31


CASES = {
    "covtype": Case(
        "covtype, class 2 against the rest",
        replace(data.COVTYPE, positive_classes=(2,)),
        gramian.SVC(C=32, gamma=32),
        gramian.KernelLogisticRegression(C=10, gamma=2),
        (30, 200, 500),
        leaves=255,
    ),
    "fashion": Case(
        "Fashion-MNIST",
        replace(data.FASHION, rows=60_000, test_rows=10_000),
        gramian.SVC(C=10),
        gramian.KernelLogisticRegression(C=30),
        (10, 40),
    ),
    "regression": Case(
        "A noisy regression",
        data.Data(150_000, 20_000, 8, classes=0, noise=1),
        gramian.SVR(epsilon=1),
        gramian.KernelRidge(kernel="rbf", gamma="scale", fit_intercept=True),
        (30, 200, 1000),
    ),
}


def contenders(case, count, scale):
    """Yield each method, its size, the rows that it is fitted on, and the estimator."""
    has_classes = case.data.classes > 0
    yield "Exact SVM", count, count, case.svm
    for rows in (count // 30, count // 10, count // 3):
        yield "SVM on a subsample", rows, rows, case.svm
    local = gramian.LocalClassifier if has_classes else gramian.LocalRegressor
    for size in (500, 2000, 8000):
        yield "Cells", size, count, local(case.svm, cell_size=max(20, round(scale * size)))
    for size in (100, 300, 1000):
        landmarks = {"n_components": max(2, round(scale * size)), "random_state": 0}
        yield "Landmarks", size, count, clone(case.smooth).set_params(**landmarks)
    boosting = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    for rounds in case.boosting_rounds:
        settings = {"max_iter": max(1, round(scale * rounds)), "max_leaf_nodes": case.leaves}
        yield "Gradient boosting", rounds, count, boosting(**settings, random_state=0)


def measure(case, folder, scale):
    """Print and return the method, size, seconds and test score of each contender."""
    sizes = {name: round(scale * getattr(case.data, name)) for name in ("rows", "test_rows")}
    X, y, X_test, y_test = replace(case.data, folder=folder, **sizes).load()
    print(f"\n{case.title}: {len(y):,} rows of {X.shape[1]} features\n")
    print("| Method | Size | Fit | Test score |\n|---|--:|--:|--:|")
    points = []
    for method, size, rows, estimator in contenders(case, len(y), scale):
        started = perf_counter()
        model = clone(estimator).fit(X[:rows], y[:rows])
        seconds, score = perf_counter() - started, model.score(X_test, y_test)
        print(f"| {method} | {size:,} | {seconds:.2f} s | {score:.4f} |", flush=True)
        points.append((method, size, seconds, score))
    return {"rows": len(y), "features": X.shape[1], "points": points}


def draw(results, path):
    """Draw a panel for each data set."""
    figure = Figure(figsize=(4 * len(results), 4), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for axes, (name, result) in zip(panels, results.items(), strict=True):
        for method in dict.fromkeys(point[0] for point in result["points"]):
            own = [point[2:] for point in result["points"] if point[0] == method]
            marker = {"marker": "*", "markersize": 13} if len(own) == 1 else {"marker": "o"}
            axes.plot(*zip(*own, strict=True), label=method, **marker)
        case = CASES[name]
        title = f"{case.title}\n{result['rows']:,} rows, {result['features']} features"
        score = "Test accuracy" if case.data.classes else "Test R²"
        axes.set(title=title, xscale="log", xlabel="Seconds to fit", ylabel=score)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def main(arguments=None):
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["*"], help=f"patterns for any of {', '.join(CASES)}")
    add("--data", type=Path, help="a folder of data sets (see data.py); others are generated")
    add("--scale", type=float, default=1, help="multiply all sizes by this")
    add("--json", type=Path, help="a file of results, which this run updates")
    add("--picture", type=Path, help="a .png or .svg file to write")
    options = parser.parse_args(arguments)
    is_saved = options.json and options.json.exists()
    results = json.loads(options.json.read_text()) if is_saved else {}
    for name, case in CASES.items():
        if any(fnmatch(name, pattern) for pattern in options.names):
            results[name] = measure(case, options.data, options.scale)
    if not results:
        parser.error(f"no data set matches {' '.join(options.names)}")
    if options.json:
        options.json.write_text(json.dumps(results))
    if options.picture:
        draw(results, options.picture)


if __name__ == "__main__":
    main()
