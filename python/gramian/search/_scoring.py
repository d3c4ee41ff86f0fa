"""The user's scorers, and the cheapest way to their results."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from inspect import signature
from numbers import Number
from traceback import format_exc
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.metrics import check_scoring, get_scorer
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import process_routing

from gramian._base.targets import check_labels, check_sample_weight, check_targets
from gramian._checks import count_rows
from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64, Indices
from gramian.search._folds import Dataset
from gramian.search._metrics import FORMULAS, Formula

# One number, or one for each metric.
type Scores = float | dict[str, float]

type _ErrorTypes = tuple[type[Exception], ...]

# The class of named scorers and of what `make_scorer` returns. They only ask for predictions.
_StockScorer: type = type(get_scorer("accuracy"))


class Metric(NamedTuple):
    """One scorer."""

    # As in `scoring`: None, a name or a callable.
    given: Any
    scorer: Any
    params: dict[str, Any]


@dataclass(frozen=True)
class Shortcut:
    """Checked targets and weights, with a formula for every metric."""

    kind: str
    formulas: dict[str, tuple[Formula, Float64 | None]]
    truth: NDArray[Any]


def routing_enabled() -> bool:
    """Tell whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


class Scoring:
    """Scores fitted models. A scorer that fails gives `error_score` and a warning."""

    def __init__(self, estimator: Any, scoring: Any, error_score: Any) -> None:
        self._estimator = estimator
        self._combined = check_scoring(estimator, scoring)  # which checks a list or dict as a whole
        self.error_score = error_score
        self._tolerated_errors: _ErrorTypes = () if error_score == "raise" else (Exception,)
        self._fatal_errors: _ErrorTypes = ()
        self.is_multimetric = isinstance(scoring, list | tuple | set | dict)
        if not self.is_multimetric:
            scoring = {"score": scoring}
        elif not isinstance(scoring, dict):
            scoring = {name: name for name in scoring}
        self.metrics = {
            name: Metric(given, check_scoring(estimator, given), {})
            for name, given in scoring.items()
        }

    @property
    def scorers(self) -> Any:
        """The scorer, or a dict of them."""
        return self._pack({name: metric.scorer for name, metric in self.metrics.items()})

    def _pack(self, by_name: dict[str, Any]) -> Any:
        return by_name if self.is_multimetric else by_name["score"]

    def with_error_policy(self, error_score: Any, tolerated_errors: _ErrorTypes) -> Self:
        """Return a copy in which only `tolerated_errors` give `error_score`."""
        scoring = copy(self)
        scoring.error_score, scoring._tolerated_errors = error_score, tolerated_errors
        return scoring

    def for_adaptive_search(self, *, is_on_sample: bool) -> Self:
        """Return a copy for candidates that the user has not chosen, whose bugs must not hide."""
        scoring = copy(self)
        if is_on_sample:  # a step or a scorer may need more rows
            scoring = self.with_error_policy(math.nan, (ValueError, *self._tolerated_errors))
        scoring._fatal_errors = (AssertionError,)
        return scoring

    def tolerates(self, error: Exception) -> bool:
        """Return whether a fit or scorer that raises `error` gets `error_score` and a warning."""
        return isinstance(error, self._tolerated_errors) and not isinstance(
            error, self._fatal_errors
        )

    def _get_metric(self, name: Any) -> Metric:
        return self.metrics[name if name in self.metrics else next(iter(self.metrics))]

    def select_metric(self, name: Any) -> tuple[Any, Self]:
        """Return the metric `name`, or else the first, as it was given and as a copy of its own."""
        scoring, metric = copy(self), self._get_metric(name)
        scoring.metrics = {key: value for key, value in self.metrics.items() if value is metric}
        return metric.given, scoring

    def is_accuracy(self, name: Any) -> bool:
        """Return whether the metric `name`, or else the first, is a classifier's accuracy."""
        return self._get_metric(name).given in (None, "accuracy")

    def has_unit_maximum(self, name: Any) -> bool:
        """Return whether the metric `name`, or else the first, is known to have a maximum of 1."""
        return self._get_metric(name).given in (None, "accuracy", "r2", "roc_auc", "f1")

    def describe_scorer(self, name: Any) -> str:
        """Return a phrase for the metric `name`, or else the first."""
        if (given := self._get_metric(name).given) is None:
            return f"scoring=None ({type(self._estimator).__name__}.score)"
        return f"scoring={given!r}"

    def route(self, params: dict[str, Any]) -> None:
        """Give each scorer the metadata that it requested."""
        routed = process_routing(self._combined, "score", **params) if self.is_multimetric else {}
        for name, metric in self.metrics.items():
            metric.params.update(routed[name]["score"] if self.is_multimetric else params)

    def weigh(self, sample_weight: Any) -> None:
        """Give the weights to each scorer that takes them, as is the rule without routing."""
        for metric in self.metrics.values():
            function = self._estimator.score if metric.given is None else metric.scorer
            if "sample_weight" in signature(function).parameters:
                metric.params["sample_weight"] = sample_weight
            else:
                _warn_unweighted(metric)

    @property
    def needs_only_predictions(self) -> bool:
        """Whether any model with the same predictions may stand in for the user's estimator."""
        # A pipeline's own `score` can route metadata to the earlier steps.
        return all(
            not (params and routing_enabled())
            if given is None
            else isinstance(scorer, _StockScorer)
            for given, scorer, params in self.metrics.values()
        )

    def shortcut(self, data: Dataset) -> Shortcut | None:
        """Check y and the weights once for all fits, if every metric has a formula."""
        kind, count = get_tags(self._estimator).estimator_type, count_rows(data.X)
        formulas = {}
        try:
            for name, (given, _, params) in self.metrics.items():
                if callable(given) or (kind, given) not in FORMULAS:
                    return None
                weights = params.get("sample_weight")
                if params.keys() - {"sample_weight"} or np.isscalar(weights):
                    return None
                formulas[name] = FORMULAS[kind, given], check_sample_weight(weights, count)
            if np.asarray(data.y).ndim != 1:
                return None
            if kind == "regressor":
                return Shortcut(kind, formulas, check_targets(data.y, count))
            classes, codes = check_labels(data.y, count)
        except TypeError, ValueError:  # for each fit to report
            return None
        return Shortcut(kind, formulas, classes[codes])

    def of_model(
        self, model: Any, features: Callable[[], Any], data: Dataset, rows: Indices
    ) -> Scores:
        """Call the scorers on some rows, whose X `features` gives."""

        def score(name: str) -> Any:
            metric = self.metrics[name]
            params = data.metadata(metric.params.copy(), rows)
            try:
                return metric.scorer(model, features(), *data.targets(rows), **params)
            except TypeError:
                # A stock scorer takes weights, and only a call tells whether its metric does.
                is_stock = isinstance(metric.scorer, _StockScorer) and not routing_enabled()
                if not is_stock or params.pop("sample_weight", None) is None:
                    raise
            unweighted = metric.scorer(model, features(), *data.targets(rows), **params)
            if metric.params.pop("sample_weight", None) is not None:
                _warn_unweighted(metric)
            return unweighted

        return self._each(score)

    def of_predictions(
        self, shortcut: Shortcut, predict: Callable[[], NDArray[Any]], rows: Indices
    ) -> Scores:
        """Apply the formulas to the predictions for some rows."""
        predictions: list[NDArray[Any]] = []

        def score(name: str) -> float:
            formula, weights = shortcut.formulas[name]
            if not predictions:
                predictions.append(predict())
            weights = None if weights is None else weights[rows]
            return formula(shortcut.truth[rows], predictions[0], weights)

        return self._each(score)

    def _each(self, score: Callable[[str], Any]) -> Scores:
        values = {}
        for name in self.metrics:
            try:
                values[name] = score(name)
            except Exception as error:
                if not self.tolerates(error):
                    raise
                values[name] = self.error_score
                emit_warning(
                    f"Scoring failed, so this fit scores {self.error_score}:\n{format_exc()}",
                )
        scores = self._pack(values)  # one callable may return a dict as well
        if isinstance(scores, dict):
            return {name: _as_number(value) for name, value in scores.items()}
        return _as_number(scores)


def _warn_unweighted(metric: Metric) -> None:
    emit_warning(
        f"The scoring {metric.scorer} does not support sample_weight, so the models are fitted "
        "with weights but scored without.",
    )


def _as_number(score: Any) -> float:
    number = score.item() if getattr(score, "size", None) == 1 else score
    if not isinstance(number, Number):
        raise ValueError(f"scoring must return a number, got {score!r} ({type(score).__name__}).")
    return float(number)  # type: ignore[arg-type]
