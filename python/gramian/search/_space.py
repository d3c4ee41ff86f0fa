"""The candidates of a search without a grid: a lattice whose units come from the data."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from gramian._base.estimator import shallow_copy
from gramian._base.resolver import allowing_unused_settings, fit_kernel
from gramian._base.targets import check_labels, check_sample_weight, check_targets, class_weights
from gramian._checks import check_number, count_rows, take_rows
from gramian._data.column_statistics import compute_column_variances, compute_dominant_variance
from gramian._gram.matrix import GramMatrix
from gramian._types import Float64
from gramian.logistic import KernelLogisticRegression
from gramian.ridge import KernelRidge
from gramian.search._diagnostics import warn_of_dominant_columns
from gramian.search._folds import Dataset, Inputs, Split
from gramian.search._gamma_range import GammaRange
from gramian.search._models import convert
from gramian.search._wrappers import find_tunable_model, intercept_training_data
from gramian.svm import SVR, NuSVC
from gramian.svm._base import BaseSVM
from gramian.svm._classification import largest_nu

# The factors of one step along C or alpha, along gamma and nu, and along epsilon.
_PENALTY_FACTOR, _GAMMA_FACTOR, _EPSILON_FACTOR = 10**0.5, 2.0, 10**0.5
# The rows on which the kernel's variance is measured.
_MEASURED_ROW_COUNT = 200
# The lowest gamma step of the coarse grid, and the most values of gamma in it.
_MIN_COARSE_GAMMA, _MAX_COARSE_GAMMA_COUNT = -4, 12
# The most values below those, for rows that lie far beyond the median distance.
_MAX_FAR_GAMMA_COUNT = 4
# The steps from the lowest useful gamma to the limit, where the kernel is about linear.
_GAMMA_MARGIN = 6
# A target is skewed if the fraction of rows below its mean is this far from a half.
_MIN_SKEWNESS = 0.13
# Balanced class weights are tried from the first ratio of the largest class to the smallest, and
# are part of the coarse grid from the second.
_MIN_IMBALANCE, _RARE_CLASS_IMBALANCE = 1.5, 3


class Point(NamedTuple):
    """Steps from the origin. A higher `penalty` or `gamma` fits the training rows more closely."""

    penalty: int = 0
    gamma: int = 0
    epsilon: int = 0
    # 1 for class_weight="balanced".
    balance: int = 0
    # Whether it stands for the estimator's own parameters. The steps are then the nearest ones.
    is_given: bool = False


class SearchSpace:
    """Turns points into parameters, so that a point means the same in any unit of X, y or weight.

    The penalty is relative to the variance of the rows in the kernel's feature space. That shrinks
    with gamma, so the valley of good scores, along which C * gamma is constant, follows an axis.
    """

    def __init__(self, estimator: Any, data: Dataset, split: Split, *, may_balance: bool) -> None:
        self._prefix, model = find_tunable_model(estimator)
        self._model = model = clone(model)
        data = intercept_training_data(estimator, data, split)
        if isinstance(model, BaseSVM):  # the others' parameters are checked by their first fit
            model._check_parameters()
        self._X = X = convert(model, Inputs(data.X, [])).train
        weights = check_sample_weight(data.fit_params["sample_weight"], count_rows(X))
        weights = np.ones(count_rows(X)) if weights is None else weights
        used_indices = np.flatnonzero(weights)
        shuffled_indices = np.random.default_rng(0).permutation(used_indices)
        self._measured_indices = np.sort(shuffled_indices[:_MEASURED_ROW_COUNT])
        self._get_variance = cache(self._measure_variance)
        self._get_max_gamma = cache(self._measure_max_gamma)
        with allowing_unused_settings():
            self._gamma_range = GammaRange(model, X, weights, shuffled_indices)
        self._min_gamma = round(math.log(self._gamma_range.min_factor, _GAMMA_FACTOR))
        warn_of_dominant_columns(model, X, used_indices)

        self._y_unit, self._weight_unit = 1.0, float(weights[used_indices].mean())
        self._fixed_params: dict[str, Any] = {}
        has_balance, self._has_rare_class, self._initial_epsilon = False, False, 0
        if is_classifier(model):
            classes, labels = check_labels(data.y, len(weights))
            weights = weights * class_weights(model.class_weight, classes, labels, weights)[labels]
            self._weight_unit = float(weights[used_indices].mean()) or 1.0
            self._class_totals = totals = np.asarray(np.bincount(labels, weights), np.float64)
            imbalance = float(totals.max() / totals.min(where=totals > 0, initial=np.inf))
            has_balance = may_balance and model.class_weight is None and imbalance >= _MIN_IMBALANCE
            self._has_rare_class = has_balance and imbalance >= _RARE_CLASS_IMBALANCE
        elif not isinstance(model, KernelRidge):
            self._measure_targets(check_targets(data.y, len(weights)), weights)
        elif not model.fit_intercept:
            self._fixed_params["fit_intercept"] = True

        # Beyond these limits a model is constant, or its problem too ill-conditioned to solve.
        has_gamma, has_epsilon = bool(self._gamma_range.parameters), isinstance(model, SVR)
        min_penalty = -3 if isinstance(model, NuSVC) else -10
        max_penalty = 16 if isinstance(model, KernelRidge) else 10
        self._lower_bounds = (
            min_penalty,
            (self._min_gamma - _GAMMA_MARGIN) * has_gamma,
            -6 * has_epsilon,
            0,
        )
        self._upper_bounds = max_penalty, 50 * has_gamma, 3 * has_epsilon, int(has_balance)

    def _measure_targets(self, y: Float64, weights: Float64) -> None:
        deviations = y - np.average(y, weights=weights)
        self._y_unit = float(np.sqrt(np.average(deviations**2, weights=weights))) or 1.0
        # With a small epsilon, SVR estimates the median, which may never beat the constant mean.
        fraction_below = np.average(deviations < 0, weights=weights)
        self._initial_epsilon = int(abs(fraction_below - 0.5) > _MIN_SKEWNESS)
        # An SVR's tol is in the unit of y. On tiny targets, any model at all would meet it.
        if check_number("tol", self._model.tol, above=0) > 0.05 * self._y_unit:
            self._fixed_params["tol"] = min(self._model.tol, 1e-3 * self._y_unit)

    def make_coarse_grid(self, row_count: int, *, is_minimal: bool) -> list[Point]:
        """Return points for each gamma that `row_count` rows support, the central ones first."""
        max_gamma = max(2, self._get_max_gamma(row_count) - 1)
        stride = max(2, math.ceil((max_gamma - _MIN_COARSE_GAMMA) / _MAX_COARSE_GAMMA_COUNT))
        gammas = sorted(range(_MIN_COARSE_GAMMA, max_gamma + 1, stride), key=abs)
        gammas += range(self._min_gamma, _MIN_COARSE_GAMMA - 1, 2)[:_MAX_FAR_GAMMA_COUNT]
        # Pairs of a penalty and a balance. Balanced weights raise the penalty of the rare class.
        rows = (
            [(0, 0), (2, 0), (-2, 1), (0, 1)] if self._has_rare_class else [(0, 0), (-2, 0), (2, 0)]
        )
        if is_minimal:
            rows = [(0, 0), (-2, 1)] if self._has_rare_class else [(0, 0)]
        epsilon = self._initial_epsilon
        return self._clip(
            [(penalty, g, epsilon, balance) for penalty, balance in rows for g in gammas]
        )

    def list_regularized_points(self, points: list[Point]) -> list[Point]:
        """Return `points` with much stronger regularization."""
        return self._clip([(p.penalty - steps, *p[1:4]) for steps in (3, 6) for p in points])

    def list_narrower_points(self, point: Point, row_count: int) -> list[Point]:
        """Return a point for each coarse gamma above `point`'s that `row_count` rows support."""
        if not self._gamma_range.parameters:
            return []
        gammas = range(max(0, self._get_max_gamma(row_count) - 2), max(point.gamma + 1, -2), -2)
        gammas = gammas[:_MAX_COARSE_GAMMA_COUNT]
        return self._clip([(0, gamma, point.epsilon, point.balance) for gamma in gammas])

    def list_neighbors(self, point: Point, moves: list[Point]) -> list[Point]:
        """Return the points that these moves lead to."""
        return self._clip(np.add(point, moves)[:, :4])

    def _clip(self, steps: Any) -> list[Point]:
        clipped = np.clip(np.reshape(steps, (-1, 4)), self._lower_bounds, self._upper_bounds)
        return list(dict.fromkeys(Point(*row) for row in clipped.astype(int).tolist()))

    def count_slow_steps(self, point: Point) -> int:
        """Return the steps from the origin that each make a fit a few times slower."""
        is_svm = not isinstance(self._model, KernelRidge | KernelLogisticRegression)
        return is_svm * (max(point.penalty, 0) + max(-point.epsilon, 0))

    def locate_given_params(self) -> list[Point]:
        """Return the point that stands for the estimator's own parameters, if they are feasible."""
        steps, given = np.zeros(4, int), self._get_given_params()
        # The smaller class of another fold may have a row less.
        if "nu" in given and given["nu"] > 0.9 * largest_nu(self._class_totals):
            return []
        for axis, name in ((1, "gamma"), (0, "C"), (0, "nu"), (0, "alpha"), (2, "epsilon")):
            if name in given:  # each parameter is geometric along its axis
                points = (
                    Point(*steps.tolist()),
                    Point(*(steps + np.eye(4, dtype=int)[axis]).tolist()),
                )
                origin, one_step = (self._compute_params(point)[name] for point in points)
                ratio = np.clip(np.mean(given[name]) / origin, 1e-100, 1e100)
                steps[axis] = round(math.log(ratio, one_step / origin))
                steps = np.clip(steps, self._lower_bounds, self._upper_bounds)
        return [Point(*steps.tolist())._replace(is_given=True)]

    def get_params(self, point: Point) -> dict[str, Any]:
        """Return the parameters to set on the user's estimator at `point`."""
        params = self._get_given_params() if point.is_given else self._compute_params(point)
        return {self._prefix + name: value for name, value in params.items()}

    def _get_given_params(self) -> dict[str, Any]:
        gammas = {gamma.name: gamma.given_value for gamma in self._gamma_range.parameters}
        names = self._compute_params(Point())
        return {
            name: gammas[name] if name in gammas else getattr(self._model, name) for name in names
        }

    def _compute_params(self, point: Point) -> dict[str, Any]:
        model, params = self._model, dict[str, Any]()
        C = (
            10
            * _PENALTY_FACTOR**point.penalty
            / (self._get_variance(point.gamma) * self._weight_unit)
        )
        if isinstance(model, NuSVC):
            max_nu = 1.0 if point.balance else largest_nu(self._class_totals)
            params["nu"] = 0.1 * max_nu / _GAMMA_FACTOR**point.penalty
        elif isinstance(model, KernelRidge):
            params["alpha"] = 1 / C
        elif isinstance(model, KernelLogisticRegression):
            params["C"] = 10 * C  # its loss needs larger margins than the hinge
        else:
            params["C"] = C / _PENALTY_FACTOR * self._y_unit
        if isinstance(model, SVR):
            params["epsilon"] = 0.1 * self._y_unit * _EPSILON_FACTOR**point.epsilon
        if self._upper_bounds[3]:
            params["class_weight"] = "balanced" if point.balance else None
        return params | self._fixed_params | self._compute_gammas(point.gamma)

    def _compute_gammas(self, step: int) -> dict[str, float]:
        return {name: unit * _GAMMA_FACTOR**step for name, unit, _ in self._gamma_range.parameters}

    def _measure_max_gamma(self, row_count: int) -> int:
        return round(math.log(self._gamma_range.compute_max_factor(row_count), _GAMMA_FACTOR))

    @allowing_unused_settings()
    def _measure_variance(self, gamma_step: int) -> float:
        """Return half the average squared distance between rows in the kernel's feature space."""
        gammas = self._compute_gammas(gamma_step)
        model = shallow_copy(self._model, **gammas)
        if len(gammas) > 1:  # nested names
            model = clone(self._model).set_params(**gammas)
            model._column_names = self._model._column_names
        if get_tags(model).input_tags.pairwise:
            gram = GramMatrix(fit_kernel(model, self._X), self._X).subset(self._measured_indices)
        else:
            sample = take_rows(self._X, self._measured_indices)
            gram = GramMatrix(fit_kernel(model, sample), sample)
        # A linear model gives a column in large units a small weight, which needs no small penalty.
        if gram.kernel.is_linear and (variances := compute_column_variances(gram.X)[1]).any():
            return float(np.minimum(variances, compute_dominant_variance(variances)).sum())
        K = gram.block()
        means = np.add.outer(K.diagonal(), K.diagonal()) / 2
        distances = np.abs(means - K)
        distances = distances[distances > 1e-14 * np.abs(means)]
        # Outliers dominate the mean only if the kernel is unbounded, so that its diagonal varies.
        if not len(distances):
            return 1.0
        is_bounded = np.ptp(K.diagonal()) <= 1e-9 * np.abs(means).max()
        return float(distances.mean() if is_bounded else np.median(distances))
