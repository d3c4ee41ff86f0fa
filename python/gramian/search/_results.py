"""Gathering the outcomes into ``cv_results_``."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import FitFailedWarning

from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64, Indices
from gramian.search._path import Outcome


class Trial(NamedTuple):
    """One row of ``cv_results_``."""

    params: dict[str, Any]
    # The most rows that it was trained on, and an outcome for each fold that it saw.
    rows: int
    outcomes: list[Outcome]


def report_failures(outcomes: list[Outcome], error_score: Any) -> None:
    """Warn if some fits or scorers failed, and raise if all fits did."""
    for category, message in dict.fromkeys((type(w), str(w)) for o in outcomes for w in o.warnings):
        emit_warning(message, category)
    errors = Counter(outcome.error for outcome in outcomes if outcome.error is not None)
    details = "Set error_score='raise' to stop at the first failure.\n" + "".join(
        f"\n{count} fits failed with this error:\n{error}" for error, count in errors.items()
    )
    if errors.total() == len(outcomes):
        raise ValueError(f"All the {len(outcomes)} fits failed. {details}")
    if errors:
        emit_warning(
            f"{errors.total()} fits failed out of a total of {len(outcomes)}, and score "
            f"{error_score}. {details}",
            FitFailedWarning,
        )


def metric_names(outcomes: list[Outcome]) -> list[str] | None:
    """Return the names of several metrics, or None for one. A callable tells only by its result."""
    scores = (scores for outcome in outcomes for scores in outcome.scores)
    return next((list(named) for named in scores if isinstance(named, dict)), None)


def tabulate(
    trials: list[Trial], folds: int, error_score: Any, *, with_sizes: bool
) -> dict[str, Any]:
    """Return ``cv_results_``. A fold that a candidate did not see has NaN, and counts nowhere."""
    results: dict[str, Any] = {}
    candidates = [trial.params for trial in trials]
    outcomes = [outcome for trial in trials for outcome in trial.outcomes]
    counts = np.array([len(trial.outcomes) for trial in trials])
    rows = np.array([trial.rows for trial in trials])
    places = np.arange(len(trials)).repeat(counts), [outcome.split_index for outcome in outcomes]
    seen = np.zeros((len(trials), folds), bool)
    seen[places] = True

    def add(key: str, values: list[float], *, by_split: bool) -> Float64:
        table = np.full(seen.shape, np.nan)
        table[places] = values
        if by_split:
            results.update((f"split{i}_{key}", column) for i, column in enumerate(table.T))
        means: Float64 = np.where(seen, table, 0).sum(axis=1) / counts
        with np.errstate(invalid="ignore"):  # an infinite error_score
            results.update({f"mean_{key}": means, f"std_{key}": table.std(axis=1, where=seen)})
        return means

    def score(outcome: Outcome, side: int, name: str) -> Any:
        scores = error_score if outcome.error is not None else outcome.scores[side]
        return scores[name] if isinstance(scores, dict) else scores

    add("fit_time", [outcome.fit_time for outcome in outcomes], by_split=False)
    add("score_time", [outcome.score_time for outcome in outcomes], by_split=False)
    for name in dict.fromkeys(name for params in candidates for name in params):
        results[f"param_{name}"] = _parameter_column(candidates, name)
    results["params"] = candidates
    if with_sizes:
        results.update(n_rows=rows, n_folds=counts)

    sides = ("test", "train")[: max(len(outcome.scores) for outcome in outcomes)]
    for name in metric_names(outcomes) or ["score"]:
        for side, label in enumerate(sides):
            scores = [score(outcome, side, name) for outcome in outcomes]
            means = add(f"{label}_{name}", scores, by_split=True)
            if not np.isfinite(means).all():
                emit_warning(f"One or more of the {label} scores are non-finite: {means}")
            if label == "test":
                results[f"rank_test_{name}"] = _ranks(means, rows * (folds + 1) + counts)
    return results


def _ranks(means: Float64, evidence: Indices) -> Any:
    """Return one more than the number of better candidates. NaN sorts last, and ties with NaN.

    Scores compare only on the same rows and folds, so a candidate with more `evidence` is better.
    """
    places = np.searchsorted(np.sort(-means), -means)
    keys = places - len(means) * np.where(np.isnan(means), 0, evidence)
    return (np.searchsorted(np.sort(keys), keys) + 1).astype(np.int32)


def _parameter_column(candidates: list[dict[str, Any]], name: str) -> Any:
    """Return a parameter's values, masked for the candidates that lack it."""
    given = {index: params[name] for index, params in enumerate(candidates) if name in params}
    plain = all(np.isscalar(value) and not isinstance(value, str) for value in given.values())
    dtype = np.array([*given.values()]).dtype if plain else object
    column = np.ma.MaskedArray(np.zeros(len(candidates), dtype), mask=True)
    for index, value in given.items():
        column[index] = value
    return column
