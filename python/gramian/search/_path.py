"""Fitting and scoring the candidates of one path."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from traceback import format_exc
from typing import Any

import numpy as np
from joblib import parallel_config
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from gramian._base.estimator import shallow_copy
from gramian._base.resolver import allowing_unused_settings
from gramian._runtime import tuning
from gramian._runtime.pool import Pool
from gramian._runtime.warning_scopes import redirect_warnings
from gramian._types import Float64
from gramian.search._correlation import compute_correlation, compute_outputs, predict_from_outputs
from gramian.search._folds import Dataset, Fold, Inputs, Shared, Split, prepare_fold
from gramian.search._gram import fold_of, is_worth_storing, stored_inputs
from gramian.search._models import convert, is_ours
from gramian.search._scoring import Scores, Scoring, Shortcut
from gramian.svm._base import BaseSVM

# Each candidate's position in the grid and its value of a path's parameter, in order of fitting.
type Points = list[tuple[int, dict[str, Any]]]


@dataclass(frozen=True)
class Job:
    """What all paths have in common."""

    data: Dataset
    scoring: Scoring
    shortcut: Shortcut | None
    # The following are set only without a grid, where fits merely rank candidates.
    # All of y, with which each model's outputs are correlated, and the rows' weights.
    dense_y: NDArray[Any] | None = None
    weights: Float64 | None = None
    # Limits the SVMs that have no max_iter of their own.
    steps_per_row: int | None = None


@dataclass(frozen=True)
class Setting:
    """Candidates that differ in one parameter of `model` at most."""

    # The unfitted last step, and the pipeline that it ends, if any.
    model: Any
    pipeline: Any
    pairwise: bool
    warm: bool
    points: Points

    @property
    def is_one_call(self) -> bool:
        """Whether the core solves the candidates together."""
        return self.warm and isinstance(self.model, BaseSVM) and "C" in self.points[0][1]


@dataclass(frozen=True)
class Path:
    """A setting on one fold."""

    setting: Setting
    split_index: int
    split: Split
    fold: Shared[Fold]
    # The kernel values that it shares with other paths, if any: of all rows, or of its fold.
    gram: Shared[Inputs] | None
    spans_folds: bool = False


@dataclass
class Outcome:
    """The result of one candidate on one fold."""

    candidate: int
    split_index: int
    fit_time: float
    # The traceback, if the fit failed.
    error: str | None = None
    score_time: float = 0.0
    # One for each of `Split.scored`, unless the fit failed.
    scores: list[Scores] = field(default_factory=list)
    # What gramian warned of while scoring, such as a scorer's traceback.
    warnings: list[Warning] = field(default_factory=list)
    # Of the model's outputs with the test rows' y, if `Job.dense_y` is set.
    correlation: float = 0.0
    # An SVM's solver steps for each training row. Inside a wrapper, only a stop at the limit shows.
    steps_per_row: float = 0.0
    is_truncated: bool = False


@allowing_unused_settings()
def run_path(job: Job, path: Path, pool: Pool) -> list[Outcome]:
    """Fit and score each candidate. The time of shared work is spread evenly over them."""
    started, points = perf_counter(), path.setting.points
    stops: list[Warning] = []
    with ExitStack() as stack:
        if job.steps_per_row:
            # A step limit stops solvers on purpose. The refit still warns about the best candidate.
            stack.enter_context(redirect_warnings(stops.append, ConvergenceWarning))
            if not is_ours(path.setting.model):  # a wrapper's own workers would not redirect them
                stack.enter_context(parallel_config(backend="sequential"))
        try:
            walk = _Walk(job, path, pool)
        except Exception as error:
            outcomes = _record_failure(job, error, points, path.split_index)
            preparation = perf_counter() - started
        else:
            preparation = perf_counter() - started
            outcomes = walk.run()
    for outcome in outcomes:
        outcome.fit_time += preparation / len(points)
        if job.steps_per_row and stops and not is_ours(path.setting.model):
            outcome.steps_per_row = job.steps_per_row
        outcome.is_truncated = outcome.steps_per_row >= (job.steps_per_row or math.inf)
    return outcomes


def _record_failure(job: Job, error: Exception, points: Points, split_index: int) -> list[Outcome]:
    """Return outcomes with the traceback of the current `error`, or raise it if it is fatal."""
    if not job.scoring.tolerates(error):
        raise error
    return [Outcome(candidate, split_index, 0.0, format_exc()) for candidate, _ in points]


class _Walk:
    """One run along a path.

    If the scorers need only predictions, the models are *stand-ins* for the user's estimator: they
    may be fitted on converted rows or on kernel values. Otherwise they are the very
    models that a fit of the user's estimator would give.
    """

    def __init__(self, job: Job, path: Path, pool: Pool) -> None:
        self.job, self.path, self.pool = job, path, pool
        setting = path.setting
        # `clone` takes as long as a small fit, and only a callable or a generator has state.
        model = setting.model
        is_stateless = is_ours(model) and isinstance(model.kernel, str)
        is_stateless &= isinstance(getattr(model, "random_state", None), int | None)
        self.template = shallow_copy(model) if is_stateless else clone(model)
        if job.steps_per_row:
            _limit_steps(self.template, job.steps_per_row * len(path.split.train))
        may_stand_in = is_ours(self.template) and job.scoring.needs_only_predictions
        self.fold = path.fold.get(
            lambda: prepare_fold(
                job.data,
                path.split,
                setting.pipeline,
                pairwise=setting.pairwise,
                with_scored=may_stand_in,
            )
        )
        self.inputs, self.targets = self.fold.inputs, self.fold.targets
        self.stands_in = bool(self.inputs.scored)
        self.shortcut: Shortcut | None = None
        if self.stands_in:
            # Invalid input is left to the fits and scorers, which report whose failure it is.
            with suppress(TypeError, ValueError):
                self.inputs = convert(self.template, self.inputs)
                self._read_kernel_values()
                if job.shortcut and job.shortcut.kind == get_tags(self.template).estimator_type:
                    self.shortcut = job.shortcut
                    self.targets = (job.shortcut.truth[path.split.train],)

    def _read_kernel_values(self) -> None:
        model, path = self.template, self.path
        if path.gram is None or not is_worth_storing(model, self.inputs.train):
            return

        def of_all_rows() -> Inputs:
            with self.pool.all_threads():  # the other folds are waiting
                return stored_inputs(model, convert(model, Inputs(self.job.data.X, [])))

        if path.spans_folds:
            self.inputs = fold_of(path.gram.get(of_all_rows).train, path.split, model)
        else:
            weights = self.fold.fit_params.get("sample_weight")
            self.inputs = path.gram.get(lambda: stored_inputs(model, self.inputs, weights))

    def run(self) -> list[Outcome]:
        """Return the outcomes in the order of the points."""
        outcomes = []
        for outcome, model in self._fits():
            self.pool.check_in()
            outcomes.append(outcome)
            if outcome.error is None:
                with redirect_warnings(outcome.warnings.append):
                    self._evaluate(model, outcome)
        return outcomes

    def _fits(self) -> Iterator[tuple[Outcome, Any]]:
        setting = self.path.setting
        if not setting.is_one_call:
            yield from self._fit_one_by_one(setting.points)
            return
        for batch in tuning.batches(len(setting.points), tuning.LONGEST_NATIVE_PATH):
            points = setting.points[batch]
            try:
                fits = self._fit_together(points)
            except TypeError, ValueError:  # single fits show which candidates are invalid
                fits = self._fit_one_by_one(points)
            except Exception as error:
                outcomes = _record_failure(self.job, error, points, self.path.split_index)
                fits = ((outcome, None) for outcome in outcomes)
            yield from fits

    def _fit_together(self, points: Points) -> Iterator[tuple[Outcome, Any]]:
        started = perf_counter()
        penalties = [point["C"] for _, point in points]
        models = self.template._fit_path(
            penalties, self.inputs.train, *self.targets, **self.fold.fit_params
        )
        share = (perf_counter() - started) / len(points)
        outcomes = [Outcome(candidate, self.path.split_index, share) for candidate, _ in points]
        return zip(outcomes, models, strict=True)

    def _fit_one_by_one(self, points: Points) -> Iterator[tuple[Outcome, Any]]:
        setting, template, previous = self.path.setting, self.template, None
        for candidate, point in points:
            started, outcome = perf_counter(), Outcome(candidate, self.path.split_index, 0.0)
            model = template
            if is_ours(template):
                # A model of its own for each candidate, since a scorer may keep or change it.
                model = shallow_copy(previous or template, **point)
                if hasattr(template, "random_state"):
                    model.random_state = deepcopy(template.random_state)
                if previous is not None:
                    model.warm_start = True
            try:
                model.fit(self.inputs.train, *self.targets, **self.fold.fit_params)
            except Exception as error:
                (outcome,) = _record_failure(
                    self.job, error, [(candidate, point)], outcome.split_index
                )
            if setting.warm and outcome.error is None:
                model.warm_start = template.warm_start
                previous = shallow_copy(model)
            outcome.fit_time = perf_counter() - started
            yield outcome, model

    def _evaluate(self, model: Any, outcome: Outcome) -> None:
        """Fill in the scores of `outcome`, and what a search without a grid needs besides."""
        started, split, outputs = perf_counter(), self.path.split, None
        if (y := self.job.dense_y) is not None:
            # Invalid test rows are left to the scorer, which reports them.
            with suppress(TypeError, ValueError):
                predictor, get_features = self._get_predictor(model, 0)
                outputs = compute_outputs(predictor, get_features())
                classes = getattr(model, "classes_", None)
                rows = split.scored[0]
                weights = None if self.job.weights is None else self.job.weights[rows]
                outcome.correlation = compute_correlation(outputs, y[rows], weights, classes)
            if isinstance(model, BaseSVM):
                outcome.steps_per_row = np.max(model.n_iter_) / len(split.train)
        outcome.scores.append(self._score(model, 0, outputs))
        outcome.score_time = perf_counter() - started
        if len(split.scored) > 1:
            outcome.scores.append(self._score(model, 1, None))

    def _get_predictor(self, model: Any, side: int) -> tuple[Any, Callable[[], Any]]:
        """Return the estimator to score, and a function that returns its X for `scored[side]`."""
        if self.stands_in:
            return model, lambda: self.inputs.scored[side]
        # Fresh rows for each call: a step or a scorer may work in place.
        split, pairwise = self.path.split, self.path.setting.pairwise
        get_features = partial(self.job.data.features, split.scored[side], split.train, pairwise)
        return self.fold.assemble(model), get_features

    def _score(self, model: Any, side: int, outputs: Any) -> Scores:
        scoring, rows = self.job.scoring, self.path.split.scored[side]
        predictor, get_features = self._get_predictor(model, side)
        if self.shortcut is None:
            return scoring.of_model(predictor, get_features, self.job.data, rows)
        predict = partial(predict_from_outputs, model, get_features(), outputs)
        return scoring.of_predictions(self.shortcut, predict, rows)


def _limit_steps(estimator: Any, step_limit: int) -> None:
    """Set `max_iter` of `estimator`, or of the SVM that it wraps, unless the user has."""
    for model in (
        [estimator] if is_ours(estimator) else [estimator, *estimator.get_params().values()]
    ):
        if isinstance(model, BaseSVM) and model.max_iter == -1:
            model.max_iter = step_limit
