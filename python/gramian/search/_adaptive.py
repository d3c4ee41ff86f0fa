"""The search without a grid: a coarse grid on few rows, then pattern searches on more and more.

Scores compare only within a stage. A stage passes on its best points only if they beat a constant
predictor, and the next one also tries the larger gammas that the smaller sample cannot support.
"""

import math
from typing import Any

import numpy as np

from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Indices
from gramian.search._folds import Split
from gramian.search._path import Job
from gramian.search._results import Trial
from gramian.search._score_table import NoScoresError, PooledObjective, ScoreTable
from gramian.search._space import Point, SearchSpace
from gramian.search._stages import Stage, make_stages
from gramian.search._workers import Evaluator

# Along each axis, and along the diagonal on which a smaller gamma makes up for a larger penalty.
_PLANE_MOVES = [Point(-1, 0), Point(0, -1), Point(1, 0), Point(0, 1), Point(1, -1), Point(-1, 1)]
# In the coarse grid's stride. There, the best epsilon is mostly chance, and a small one is slow.
_COARSE_MOVES = [Point(2 * move.penalty, 2 * move.gamma) for move in _PLANE_MOVES]
_EPSILON_MOVES = [Point(epsilon=1), Point(epsilon=-1)]
_ALL_MOVES = [*_PLANE_MOVES, *_EPSILON_MOVES, Point(balance=1), Point(balance=-1)]
# More rows support a closer fit, so a large stage tries only these moves, for this many rounds.
_CLOSER_MOVES, _LARGE_STAGE_ROUND_COUNT = [Point(penalty=1), Point(gamma=1)], 3
_MAX_ROUND_COUNT = 8

# Fraction of a stage's folds on which every candidate is scored, if it has over this many rows.
_SCREENING_FOLD_FRACTION, _MIN_SCREENING_ROW_COUNT = 0.4, 500
# Number of top candidates that are also scored on the remaining folds.
_TOP_CANDIDATE_COUNT = 3
# A pattern search ends with a gain under this fraction of the score's standard error.
_NEGLIGIBLE_GAIN = 0.2
# An error (1 - score) is negligible under this value and this fraction of a constant predictor's.
_NEGLIGIBLE_ERROR, _NEGLIGIBLE_ERROR_FRACTION = 0.01, 0.1
# A correlation with the targets is significant from this many standard errors.
_MIN_CORRELATION_Z_SCORE = 4

# On targets with little noise, ever smaller gains would lead to fits of many minutes. So a step to
# a slower fit must gain this fraction of the coarse grid's best score minus its median.
_COST_PENALTY_FRACTION = 0.003
# An SVM is scored as it stands after this many times the solver steps of the best candidate so far,
# within these limits for each training row. Most fits need under ten.
_STEP_LIMIT_FACTOR, _MIN_STEPS_PER_ROW, _MAX_STEPS_PER_ROW = 5, 20, 300


class AdaptiveSearch:
    """Runs the stages. `metric` names the score to follow, if the scorer gives several."""

    def __init__(
        self,
        estimator: Any,
        job: Job,
        evaluate: Evaluator,
        metric: Any,
        objective: PooledObjective | None,
    ) -> None:
        self.estimator, self.job, self.evaluate = estimator, job, evaluate
        self.metric, self.objective = metric, objective
        self.needs_all_splits = objective is not None and objective.needs_all_splits
        self.cost_penalty = 0.0
        self.steps_per_row = _MIN_STEPS_PER_ROW

    def run(self, splits: list[Split], strata: Indices) -> list[Trial]:
        """Return the candidates of all stages."""
        largest_split = max(splits, key=lambda split: len(split.train))
        may_balance = self.objective is not None or not self.job.scoring.is_accuracy(self.metric)
        space = SearchSpace(self.estimator, self.job.data, largest_split, may_balance=may_balance)
        trials: list[Trial] = []
        previous = None
        for stage in make_stages(splits, strata, uses_all_splits=self.needs_all_splits):
            search = _StageSearch(self, space, stage)
            try:
                search.run(previous)
            except NoScoresError:
                search.table.report_missing_scores()
                continue
            search.table.warn_of_dropped_folds()
            trials += search.table.list_trials()
            previous = search
        assert previous is not None  # the last stage has scores, or has raised
        previous.warn_unless_better_than_constant()
        return trials


class _StageSearch:
    """Decides which candidates one stage scores, and on which folds."""

    def __init__(self, search: AdaptiveSearch, space: SearchSpace, stage: Stage) -> None:
        self._search, self._space, self.stage = search, space, stage
        self.table = ScoreTable(
            space, stage, search.job, search.evaluate, search.metric, search.objective
        )
        # The points that compete. Others have lost on one fold.
        self._points: dict[Point, None] = {}

    def run(self, previous: _StageSearch | None) -> None:
        """Search from the best points of the `previous` stage, or else from a coarse grid."""
        space, stage = self._space, self.stage
        moves = _CLOSER_MOVES if stage.is_large else _ALL_MOVES
        if previous is not None and previous.is_informative():
            points = previous.get_top_points()[: 1 if stage.is_large else 2]
            if not previous.is_nearly_perfect():
                points = self._compare_with_narrower_points(points)
            points += space.list_neighbors(points[0], moves)
            center = points[0]
        else:
            self._search_coarse_grid()
            if not stage.is_last:
                return
            center = self.get_top_points()[0]
            points = space.list_neighbors(center, moves)
        if stage.is_last:
            points += (given := space.locate_given_params())
            self.table.score(given, self.table.folds, _MAX_STEPS_PER_ROW)
        self._run_pattern_search(center, points, moves)
        if stage.is_last and math.isnan(self._get_best_score()):  # each has NaN on some fold
            self.table.raise_for_nan_scores()

    def _compare_with_narrower_points(self, points: list[Point]) -> list[Point]:
        """Put the best of the larger gammas before `points`, if it wins on the first fold."""
        narrower = self._space.list_narrower_points(points[0], self.stage.row_count)
        folds = self.table.folds[: None if self._search.needs_all_splits else 1]
        self.table.score([points[0], *narrower], folds, self._search.steps_per_row)
        return [self._select_top_points([points[0], *narrower], folds)[0], *points]

    def _search_coarse_grid(self) -> None:
        points = self._space.make_coarse_grid(self.stage.row_count, is_minimal=self.stage.is_large)
        self._search.cost_penalty = 0.0
        # A score such as the Poisson deviance is undefined unless the model is smooth enough.
        self.table.score(points, folds := self._screening_folds, self._search.steps_per_row)
        if all(np.isnan(self.table.get_scores(point, folds)).any() for point in points):
            points += self._space.list_regularized_points(points)
        self._add_points(points)
        means = np.array([self.table.get_scores(p, self._screening_folds).mean() for p in points])
        if len(means := means[np.isfinite(means)]):
            self._search.cost_penalty = _COST_PENALTY_FRACTION * (means.max() - np.median(means))
        if not self.stage.is_large and (self.stage.is_last or self.is_informative()):
            center = self.get_top_points()[0]
            neighbors = self._space.list_neighbors(center, _COARSE_MOVES)
            self._run_pattern_search(center, neighbors, _COARSE_MOVES)

    def _run_pattern_search(self, center: Point, points: list[Point], moves: list[Point]) -> None:
        """Try `points`, and then the best point's neighbors until none is better."""
        for _ in range(_LARGE_STAGE_ROUND_COUNT if self.stage.is_large else _MAX_ROUND_COUNT):
            self._add_points(points)
            best = self.get_top_points()[0]
            if best == center:
                return
            if self.table.is_complete(center):
                old_scores, new_scores = (
                    self.table.get_scores(p, self.table.folds, self._search.cost_penalty)
                    for p in (center, best)
                )
                standard_error = new_scores.std() / math.sqrt(len(new_scores))
                if new_scores.mean() - old_scores.mean() <= _NEGLIGIBLE_GAIN * standard_error:
                    return
            center, points = best, self._space.list_neighbors(best, moves)

    @property
    def _screening_folds(self) -> list[int]:
        # On few rows, fits are cheap and one fold's score is noisy.
        is_small = self.stage.row_count <= _MIN_SCREENING_ROW_COUNT or len(self.table.folds) <= 2
        if is_small or self._search.needs_all_splits:
            return self.table.folds
        return self.table.folds[: math.ceil(_SCREENING_FOLD_FRACTION * len(self.table.folds))]

    def _add_points(self, points: list[Point]) -> None:
        """Score `points` on the screening folds, and the best of all so far on the other folds."""
        self._points |= dict.fromkeys(points)
        folds = list(self._screening_folds)
        self.table.score(list(self._points), folds, self._search.steps_per_row)
        if not self.table.drop_unscorable_folds(folds):
            top_points = self._select_top_points([p for p in self._points if not p.is_given], folds)
            self.table.score(top_points, self.table.folds, self._search.steps_per_row)
            self.table.drop_unscorable_folds(list(self.table.folds))
        if folds != self._screening_folds:  # the next fold takes the place of a dropped one
            self._add_points([])
        self._update_step_limit()

    def _update_step_limit(self) -> None:
        """Follow the best point's solver steps, and fit it again if a lower limit stopped it."""
        outcomes = self.table.outcomes[self.get_top_points()[0]]
        steps = max(outcome.steps_per_row for outcome in outcomes.values())
        limit = int(np.clip(_STEP_LIMIT_FACTOR * steps, _MIN_STEPS_PER_ROW, _MAX_STEPS_PER_ROW))
        self._search.steps_per_row = limit
        # An early stop regularizes, so the converged model may score much lower.
        if folds := [f for f, o in outcomes.items() if o.is_truncated and o.steps_per_row < limit]:
            for fold in folds:
                del outcomes[fold]
            self._add_points([])

    def _select_top_points(self, points: list[Point], folds: list[int]) -> list[Point]:
        return self.table.rank(points, folds, self._search.cost_penalty)[:_TOP_CANDIDATE_COUNT]

    def get_top_points(self) -> list[Point]:
        """Return the best few of the points that have been scored on every fold."""
        return self._select_top_points(
            list(filter(self.table.is_complete, self._points)), self.table.folds
        )

    def _get_best_score(self) -> float:
        scores = [self.table.get_scores(p, self.table.folds) for p in self.get_top_points()]
        return float(np.fmax.reduce(np.mean(scores, axis=1)))

    def _ties_with_constant(self) -> bool:
        """Return whether the best score is at most a constant predictor's, up to roundoff."""
        return self._get_best_score() <= self.table.constant_score + 1e-12 * abs(
            self.table.constant_score
        )

    def is_informative(self) -> bool:
        """Return whether the best point beats a constant predictor, by more than chance."""
        test_row_count = sum(len(self.stage.splits[fold].scored[0]) for fold in self.table.folds)
        correlation = self.table.get_correlation(self.get_top_points()[0], self.table.folds)
        is_chance = correlation * math.sqrt(test_row_count) < _MIN_CORRELATION_Z_SCORE
        return not (is_chance or self._ties_with_constant())

    def is_nearly_perfect(self) -> bool:
        """Return whether the best point leaves too little error for a larger gamma to remove."""
        if not (
            self._search.objective or self._search.job.scoring.has_unit_maximum(self._search.metric)
        ):
            return False
        error, constant_error = 1 - self._get_best_score(), 1 - self.table.constant_score
        return error < _NEGLIGIBLE_ERROR and error < _NEGLIGIBLE_ERROR_FRACTION * constant_error

    def warn_unless_better_than_constant(self) -> None:
        """Warn if no candidate has learned anything that the scorer rewards."""
        y = self._search.job.dense_y
        if y is not None and (y != y[0]).any() and self._ties_with_constant():
            emit_warning(
                "No candidate scored better than a constant predictor with "
                f"{self._search.job.scoring.describe_scorer(self._search.metric)}. Check that X is "
                "scaled and predicts y. For a rare class, try scoring='roc_auc' or 'f1'."
            )
