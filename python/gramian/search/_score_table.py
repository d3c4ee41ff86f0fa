"""The scores of one stage's candidates on its folds, which are computed when they are needed."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64
from gramian.search._baseline import score_constant_predictor
from gramian.search._folds import Store
from gramian.search._path import Job, Outcome
from gramian.search._plan import sharing_budget
from gramian.search._results import Trial, report_failures
from gramian.search._scoring import Scores
from gramian.search._space import Point, SearchSpace
from gramian.search._stages import Stage
from gramian.search._workers import Evaluator


class PooledObjective(NamedTuple):
    """Replaces the scorer's result, for splits of several problems that are tuned together."""

    # Takes an outcome and its point's penalty steps. Its mean over the splits is an R2.
    compute_score: Callable[[Outcome, int], float]
    # Whether the problems differ, so that no candidate can be judged on some of the splits.
    needs_all_splits: bool


class NoScoresError(Exception):
    """Every candidate of a stage has a mean score of NaN."""


class ScoreTable:
    """An outcome for each point and fold. `metric` names the score, if the scorer gives several."""

    def __init__(
        self,
        space: SearchSpace,
        stage: Stage,
        job: Job,
        evaluate: Evaluator,
        metric: Any,
        objective: PooledObjective | None,
    ) -> None:
        self._space, self._stage, self._evaluate = space, stage, evaluate
        self._metric, self._objective = metric, objective
        scoring = job.scoring.for_adaptive_search(is_on_sample=not stage.is_last)
        self._job = replace(job, scoring=scoring)
        self._store = Store(sharing_budget(), rounds=2)
        # The indices of the splits that have given a score, or have not been tried.
        self.folds = list(stage.splits)
        self.outcomes: dict[Point, dict[int, Outcome]] = {}
        self._params: dict[Point, dict[str, Any]] = {}
        self._dropped_outcomes: list[Outcome] = []

    def score(self, points: list[Point], folds: list[int], steps_per_row: int) -> None:
        """Fill in the outcomes of `points` on `folds`."""
        points_by_folds: dict[tuple[int, ...], list[Point]] = {}
        for point in dict.fromkeys(points):
            if point not in self._params:
                self._params[point], self.outcomes[point] = self._space.get_params(point), {}
            if missing := tuple(fold for fold in folds if fold not in self.outcomes[point]):
                points_by_folds.setdefault(missing, []).append(point)
        job = replace(self._job, steps_per_row=steps_per_row)
        for missing, group in points_by_folds.items():
            candidates = [self._params[point] for point in group]
            splits = [self._stage.splits[fold] for fold in missing]
            table = self._evaluate(job, candidates, splits, self._store)
            for point, row in zip(group, table, strict=True):
                for fold, outcome in zip(missing, row, strict=True):
                    outcome.split_index = fold
                    if self._objective and outcome.scores:
                        outcome.scores = [self._objective.compute_score(outcome, point.penalty)]
                    self.outcomes[point][fold] = outcome

    def drop_unscorable_folds(self, folds: list[int]) -> bool:
        """Drop those of `folds` on which every score is NaN, and return whether there were any."""
        dropped_count = len(self._dropped_outcomes)
        for fold in folds:
            by_fold = [outcomes for outcomes in self.outcomes.values() if fold in outcomes]
            if all(math.isnan(self._get_score(outcomes[fold])) for outcomes in by_fold):
                self.folds.remove(fold)
                self._dropped_outcomes += [outcomes.pop(fold) for outcomes in by_fold]
        if not self.folds:
            raise NoScoresError
        return len(self._dropped_outcomes) > dropped_count

    def _select_metric(self, scores: Scores) -> float:
        if not isinstance(scores, dict):
            return scores
        return scores[self._metric if self._metric in scores else next(iter(scores))]

    def _get_score(self, outcome: Outcome) -> float:
        score = self._select_metric(outcome.scores[0]) if outcome.scores else math.nan
        return score if math.isfinite(score) else math.nan

    def get_scores(self, point: Point, folds: list[int], cost_penalty: float = 0) -> Float64:
        """Return the scores of `point`, minus `cost_penalty` for each step that slows its fit."""
        scores: Float64 = np.array([self._get_score(self.outcomes[point][fold]) for fold in folds])
        return scores - cost_penalty * self._space.count_slow_steps(point)

    def get_correlation(self, point: Point, folds: list[int]) -> float:
        """Return the mean correlation of `point`'s outputs with the targets."""
        return sum(self.outcomes[point][fold].correlation for fold in folds) / len(folds)

    def rank(self, points: list[Point], folds: list[int], cost_penalty: float) -> list[Point]:
        """Sort `points`, best first, by NaN count on `folds`, mean score and correlation."""
        scores = np.array([self.get_scores(point, folds, cost_penalty) for point in points])
        nan_counts, means = np.isnan(scores).sum(axis=1), np.nansum(scores, axis=1)
        correlations = np.array([self.get_correlation(point, folds) for point in points])
        # float32 makes ties of the means that differ only by their order of summation.
        means /= np.abs(means).max() or 1
        order = np.lexsort((-correlations, -means.astype(np.float32), nan_counts))
        return [points[index] for index in order]

    def is_complete(self, point: Point) -> bool:
        """Return whether `point` has been scored on every fold."""
        return len(self.outcomes[point]) == len(self.folds)

    @cached_property
    def constant_score(self) -> float:
        """The mean score of a constant predictor, or NaN if the scorer gives it none."""
        if self._objective:
            return 0
        estimator, splits = self._evaluate.estimator, (self._stage.splits[f] for f in self.folds)
        scores = [score_constant_predictor(estimator, self._job, self._metric, s) for s in splits]
        return sum(scores) / len(scores)

    def raise_for_nan_scores(self) -> NoReturn:
        """Raise `NoScoresError`, and keep the outcomes without a score for its report."""
        outcomes = (outcome for by_fold in self.outcomes.values() for outcome in by_fold.values())
        self._dropped_outcomes += [o for o in outcomes if math.isnan(self._get_score(o))]
        raise NoScoresError

    def list_trials(self) -> list[Trial]:
        """Return a row of ``cv_results_`` for each point."""
        return [
            Trial(self._params[point], self._stage.row_count, list(outcomes.values()))
            for point, outcomes in self.outcomes.items()
            if outcomes
        ]

    def _describe_dropped_outcomes(self) -> str:
        scorer = self._job.scoring.describe_scorer(self._metric)
        causes = (o.error or next(iter(o.warnings), None) for o in self._dropped_outcomes)
        if cause := next(filter(None, causes), None):
            return f"with {scorer}. The first failure was:\n{cause}"
        test_row_count = len(self._stage.splits[self._dropped_outcomes[0].split_index].scored[0])
        return (
            f"with {scorer}, which may be undefined on a test fold of {test_row_count:,} rows, or "
            "on one that lacks a class. Change scoring or cv."
        )

    def report_missing_scores(self) -> None:
        """Raise `ValueError` in the last stage. Warn in another, since more rows may help."""
        if not self._stage.is_last:
            emit_warning(
                f"The search skipped its stage on {self._stage.row_count:,} training rows, where "
                f"every candidate scored NaN {self._describe_dropped_outcomes()}"
            )
            return
        if all(outcome.error for outcome in self._dropped_outcomes):
            report_failures(self._dropped_outcomes, self._job.scoring.error_score)
        raise ValueError(
            f"Every candidate scored NaN {self._describe_dropped_outcomes()}"
        ) from None

    def warn_of_dropped_folds(self) -> None:
        """Warn if the result rests on fewer folds than `cv` has given."""
        if self._dropped_outcomes and self._stage.is_last:
            dropped = sorted(self._stage.splits.keys() - self.folds)
            emit_warning(
                f"The search ignored the splits {dropped} of cv, where every candidate scored NaN "
                f"{self._describe_dropped_outcomes()}"
            )
