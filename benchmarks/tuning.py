"""Measure the regret of automatic tuning against a wide, fine grid, and print a Markdown table.

Regret is the test score of the grid's choice minus that of the automatic choice, in points. For
KernelSearchCV, the grid chooses by the same five-fold cross-validation. For the default local
models, it is the best test score of any fixed parameters that a pattern search finds.
"""

import argparse
import json
import os
import subprocess
import sys
import warnings
import zlib
from fnmatch import fnmatch
from pathlib import Path
from statistics import geometric_mean, mean
from time import perf_counter

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring, euclidean_distances

import gramian
from benchmarks import problems

# Grid fits stop after this many solver steps for each row, or its corners would take hours.
STEPS_PER_ROW = 30


def list_gammas(X, factor):
    """Return gammas from 1/243 over the median squared distance, to 1 over that of neighbors."""
    X = X[:5000] if sp.issparse(X) else X[:5000] - np.median(X[:5000], axis=0)
    distances = euclidean_distances(X[:300], X, squared=True)
    distances[distances < 1e-12 * np.median(distances)] = np.nan
    median, nearest = np.nanmedian(distances), np.median(np.nanmin(distances, axis=1))
    return np.exp(np.arange(-np.log(243 * median), np.log(factor / nearest), np.log(factor)))


def make_reference_grid(problem):
    """Return the grid that an expert with unlimited time would give the problem's estimator."""
    estimator, X, y = problem.estimator, problem.split.X, problem.split.y
    name = next((name for name in ("regressor", "estimator") if hasattr(estimator, name)), "")
    model = getattr(estimator, name, estimator)
    y = estimator.func(y) if hasattr(estimator, "func") else y
    grid, penalties = {"gamma": list_gammas(X, 3)}, 4.0 ** np.arange(-2, 7)
    if isinstance(model, gramian.KernelRidge):
        grid |= {"alpha": 4.0 ** np.arange(-9, 3), "fit_intercept": [True]}
    elif isinstance(model, gramian.NuSVC):
        grid["nu"] = [0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8]
    else:
        grid["C"] = penalties if is_classifier(model) else y.std() * penalties / 4
    if isinstance(model, gramian.SVR):
        grid["epsilon"] = y.std() * np.array([0.05, 0.4])
    if isinstance(model, gramian.SVC) and problem.scoring not in (None, "accuracy"):
        grid["class_weight"] = [None, "balanced"]
    if hasattr(model, "shrinking"):
        grid["max_iter"] = [STEPS_PER_ROW * len(y)]
    return {f"{name}__{key}" if name else key: values for key, values in grid.items()}


def score_on_test_rows(model, problem):
    """Fit `model`, and return its test score in points and the seconds of the fit."""
    started = perf_counter()
    model.fit(problem.split.X, problem.split.y)
    seconds = perf_counter() - started
    score = check_scoring(model, problem.scoring)(model, *problem.split[2:])
    return 100 * score, seconds


def measure_search_reference(problem):
    """Return the test score of the grid's best candidate, fitted to convergence, and the time."""
    grid, started = make_reference_grid(problem), perf_counter()
    search = gramian.KernelSearchCV(
        problem.estimator, grid, scoring=problem.scoring, cv=problem.reference_cv, refit=False
    ).fit(problem.split.X, problem.split.y)
    params = {k: v for k, v in search.best_params_.items() if not k.endswith("max_iter")}
    score, _ = score_on_test_rows(clone(problem.estimator).set_params(**params), problem)
    return score, perf_counter() - started


def measure_local_reference(problem):
    """Return the best test score of an SVM with fixed parameters in every cell, and the time.

    The SVM gets the default's scaled columns. It starts from the best of all coarse gammas.
    """
    started, (X, y, X_test, y_test) = perf_counter(), problem.split
    scale = clone(problem.estimator).fit(X, y).scale_
    if scale is not None:
        problem = problem._replace(split=problems.data.Split(X / scale, y, X_test / scale, y_test))
    has_classes, scores = is_classifier(problem.estimator), {}
    variants = [None, "balanced"] if problem.scoring not in (None, "accuracy") else [None]

    def score(point):
        C, gamma, variant = np.exp2(point[0]), np.exp2(point[1]), point[2]
        if point not in scores:
            options = {"gamma": gamma, "max_iter": STEPS_PER_ROW * 2500}
            if has_classes:
                svm = gramian.SVC(C=C, class_weight=variant, **options)
            else:
                svm = gramian.SVR(C=C * y.std(), epsilon=variant * y.std(), **options)
            model = clone(problem.estimator).set_params(estimator=svm)
            scores[point] = score_on_test_rows(model, problem)[0]
        return scores[point]

    gammas = np.log2(list_gammas(problem.split.X, 8)).round().tolist()
    for variant in variants if has_classes else [0.05, 0.4]:
        best, center = max(((2, gamma, variant) for gamma in gammas), key=score), None
        while best != center:
            center = C, gamma, _ = best
            moves = [(0, 0), (2, 0), (-2, 0), (0, 1), (0, -1), (2, -1), (-2, 1)]
            best = max(((C + a, gamma + b, variant) for a, b in moves), key=score)
            best = best if score(best) > score(center) + 0.05 else center
    return max(scores.values()), perf_counter() - started


def measure_automatic(problem, is_local):
    """Return the test score and the seconds of automatic tuning: the best of two quick fits."""
    model = problem.estimator
    model = model if is_local else gramian.KernelSearchCV(model, scoring=problem.scoring)
    score, seconds = score_on_test_rows(clone(model), problem)
    if seconds < 2:
        seconds = min(seconds, score_on_test_rows(clone(model), problem)[1])
    return score, seconds


def measure_baseline(name, options):
    """Return the same for another version of gramian, or NaN if it cannot tune the estimator."""
    command = [sys.executable, "-m", "benchmarks.tuning", name, "--automatic-only"]
    command += ["--seed", str(options.seed), *["--local"] * options.local]
    command += ["--data", options.data] if options.data else []
    path = os.pathsep.join(map(str, [options.baseline, Path(__file__).parents[1]]))
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))


def parse_arguments(arguments):
    """Return the options, and a function of a random generator for each selected problem."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["*"], help="patterns for the problems of problems.py")
    add("--local", action="store_true", help="measure the default local models, not the search")
    add("--seed", type=int, default=0, help="draw other problems from each family and table")
    add("--data", type=Path, help="a directory of data sets (see data.py), to add samples of them")
    add("--baseline", type=Path, help="a directory with another version of gramian, to compare")
    add("--cache", type=Path, help="a JSON file that keeps the grid's results between runs")
    add("--automatic-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.data and not any(options.data.glob("*.npz")):
        parser.error(f"--data {options.data} holds no .npz files")
    if options.baseline and not (options.baseline / "gramian").is_dir():
        parser.error(f"--baseline {options.baseline} holds no gramian package")
    list_problems = problems.list_local_problems if options.local else problems.list_search_problems
    available = list_problems(options.data)
    names = [name for name in available if any(fnmatch(name, glob) for glob in options.names)]
    if not names:
        parser.error(f"no problem matches {' '.join(options.names)}: try {', '.join(available)}")
    return options, {name: available[name] for name in names}


def main(arguments=None):
    """Run the command."""
    options, selected = parse_arguments(arguments)
    has_cache = options.cache and options.cache.exists()
    references = json.loads(options.cache.read_text()) if has_cache else {}
    regrets, time_ratios = [], []
    if not options.automatic_only:
        columns = ["Problem", "Rows", "Score", "Regret", "Time", "Grid's time"]
        columns += ["Baseline's regret", "Baseline's time"] if options.baseline else []
        print("|", " | ".join(columns), "|\n|---|" + "--:|" * (len(columns) - 1))
    for name, make_problem in selected.items():
        problem = make_problem(np.random.default_rng([options.seed, zlib.crc32(name.encode())]))
        if options.automatic_only:
            try:
                print(json.dumps(measure_automatic(problem, options.local)))
            except ValueError:  # an estimator that this version cannot tune
                print(json.dumps([np.nan, np.nan]))
            return
        score, seconds = measure_automatic(problem, options.local)
        if (key := f"{name} {options.seed} {options.local}") not in references:
            measure = measure_local_reference if options.local else measure_search_reference
            references[key] = measure(problem)
            if options.cache:
                options.cache.write_text(json.dumps(references))
        grid_score, grid_seconds = references[key]
        regrets.append(grid_score - score)
        cells = [name, f"{len(problem.split.y):,}", f"{score:.1f}", f"{regrets[-1]:.1f}"]
        cells += [f"{seconds:.2f} s", f"{grid_seconds:.1f} s"]
        if options.baseline:
            baseline_score, baseline_seconds = measure_baseline(name, options)
            cells += [f"{grid_score - baseline_score:.1f}", f"{baseline_seconds:.2f} s"]
            time_ratios += [seconds / baseline_seconds] if baseline_seconds > 0 else []
        print("|", " | ".join(cells), "|", flush=True)
    print(
        f"\nRegret over {len(regrets)} problems: {mean(regrets):.2f} in the mean, "
        f"{mean(np.maximum(regrets, 0)):.2f} if gains count as 0, and {max(regrets):.2f} at worst."
    )
    if time_ratios:
        print(
            f"Time over the baseline's: {geometric_mean(time_ratios):.2f} in the geometric mean, "
            f"and {max(time_ratios):.2f} at worst."
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of the grid's corners, and of problems without signal
    main()
