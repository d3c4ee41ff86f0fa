"""The exact leave-one-out errors of ridge regression, for all alphas from one decomposition.

Leaving a row out divides its residual by 1 minus its leverage (Rifkin and Lippert, "Notes on
regularized least squares"). Each route also estimates what rounding does to each error. A route in
doubt hands over to the next, and after the last the few rows still in doubt are truly left out.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gramian._checks import take_rows
from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import EPSILON
from gramian._lowrank.features import Features
from gramian._lowrank.routes import ExplicitFeatures
from gramian._runtime import tuning
from gramian._runtime.tuning import require_memory
from gramian._types import ALL, Float64, Indices
from gramian.ridge._axes import has_room_for_svd, is_narrow, principal_axes, relative
from gramian.ridge._problem import ROUNDING_ALLOWED, RidgeProblem
from gramian.ridge._solver import solve_ridge
from gramian.ridge._spectrum import FeatureSpectrum, KernelSpectrum, Spectrum

# Some rows, the number of an alpha, the rows' errors, and the relative rounding in each row.
type _Blocks = Iterator[tuple[Indices, int, Float64, Float64]]

# Losses are summed over this many interleaved subsets of rows, to estimate their standard error.
_SUBSET_COUNT = 10


class LeaveOneOut:
    """The errors of every target at every one of the problem's alphas, which must be positive.

    A row is left out with all its weight. The kernel and the landmarks stay as they are.

    Attributes
    ----------
    units : the size of each target
    problem : the problem with its targets in those units
    subset_losses : for each alpha, subset of rows and target, the weighted sum of squared errors,
        in those units
    predictions : for each row, target and alpha, if `keeps_predictions`
    rounding : for each alpha, the most that rounding may have changed an error by, relatively
    spectrum : the eigenpairs, unless they are those of fewer features than rows
    """

    def __init__(
        self,
        gram: GramMatrix,
        problem: RidgeProblem,
        landmarks: Indices | None,
        *,
        keeps_predictions: bool,
    ) -> None:
        self._gram, self._landmarks = gram, landmarks
        self.problem, self.units = problem.in_own_units()
        shape = (len(problem.alphas), gram.size * keeps_predictions, len(self.units))
        task = f"Keeping the predictions for {shape[0]:,} alphas"
        require_memory(16 * shape[0] * shape[1] * shape[2], task, "Try fewer alphas at a time.")
        self._predictions = np.zeros(shape)
        self.predictions = self._predictions.transpose(1, 2, 0)
        self.spectrum: Spectrum | None = None
        self._is_lossy = False
        routes = self._routes()
        # An indefinite kernel can make a system singular. Its losses are then not finite.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            for route in routes:
                if self._follow(route(), is_last=route is routes[-1]):
                    break

    def _routes(self) -> list[Callable[[], _Blocks]]:
        gram, problem = self._gram, self.problem
        features: Features | None
        if self._landmarks is not None:
            [(features, _, self._is_lossy)] = problem.routes(gram, self._landmarks)
        elif is_narrow(gram, problem.weights):
            features = ExplicitFeatures(gram, problem.fit_intercept)
        else:
            kinds: list[type[Spectrum]] = [KernelSpectrum, FeatureSpectrum]
            return [partial(self._by_spectrum, k) for k in kinds[: 1 + has_room_for_svd(gram)]]
        assert features is not None
        return [partial(self._by_axes, features, by_qr) for by_qr in (False, True)]

    def _follow(self, blocks: _Blocks, *, is_last: bool) -> bool:
        """Sum up a route's errors, unless it is in doubt and there is another. Tell which."""
        problem, refits_left = self.problem, tuning.MOST_REFITS
        self.subset_losses = np.zeros((len(problem.alphas), _SUBSET_COUNT, len(self.units)))
        membership, previous_rows = np.empty(0), None
        self.rounding = np.full(len(problem.alphas), float(self._is_lossy))
        for rows, number, errors, rounding in blocks:
            rounding = np.where(rounding <= 1, rounding, 1.0)
            in_doubt = np.flatnonzero(rounding > ROUNDING_ALLOWED)
            if len(in_doubt) and not is_last:
                self.spectrum = None
                return False
            if len(in_doubt) <= refits_left:
                refits_left -= len(in_doubt)
                for place in in_doubt:
                    if (error := self._refit(rows[place], problem.alphas[number])) is not None:
                        errors[place], rounding[place] = error, 0
            if rows is not previous_rows:  # consecutive alphas share their rows
                membership = np.zeros((_SUBSET_COUNT, len(rows)))
                membership[rows % _SUBSET_COUNT, np.arange(len(rows))] = problem.weights[rows]
                previous_rows = rows
            self.subset_losses[number] += membership @ np.square(errors)
            self.rounding[number] = rounding.max(initial=self.rounding[number])
            if self._predictions.size:
                self._predictions[number, rows] = self.units * (problem.targets[rows] - errors)
        return True

    def _refit(self, row: int, alpha: float) -> Float64 | None:
        """Return a row's errors by a fit to the others, or None if that fails its check."""
        gram, problem, rows = self._gram, self.problem, np.array([row])
        weights = np.where(np.arange(gram.size) == row, 0.0, problem.weights)
        if not weights.any():
            return None
        rest = replace(problem, weights=weights, alphas=np.full(len(self.units), alpha))
        model, _, converged = solve_ridge(gram, rest, rest.routes(gram, self._landmarks))
        if model.feature_weights is None:
            values = gram.block(rows, ALL if model.rows is None else model.rows)
            values = values @ model.coefficients
        else:
            values = gram.kernel.features(take_rows(gram.X, rows)) @ model.feature_weights
        return problem.targets[row] - values[0] - model.intercept if converged else None

    def _by_axes(self, features: Features, by_qr: bool) -> _Blocks:
        """Pass over the rows in blocks, so that their features are never held."""
        problem, weights = self.problem, self.problem.weights
        targets = problem.targets - problem.mean(problem.targets)
        axes = principal_axes(features, weights, problem.alphas, problem.fit_intercept, by_qr=by_qr)
        factors = 1 / (axes.values[:, None] + problem.alphas)
        least_rounding = axes.rounding.max(axis=0, initial=0)
        if not by_qr and least_rounding.max() > ROUNDING_ALLOWED:  # spares two passes
            yield np.arange(1), 0, targets[:1], np.ones(1)
        parts = [*tuning.blocks(len(weights), max(features.size, len(self.units)), least=256)]

        def centred(part: slice) -> Float64:
            return features.rows(np.arange(part.start, part.stop), features.size) - axes.mean

        weighted = weights[:, None] * targets
        if by_qr:  # from the same rounded coordinates as the leverages
            moments = sum((centred(part) @ axes.vectors).T @ weighted[part] for part in parts)
        else:
            moments = features.adjoint(weighted) - np.outer(axes.mean, weighted.sum(axis=0))
            moments = axes.vectors.T @ moments
        for part in parts:
            coordinates = centred(part) @ axes.vectors
            squares = weights[part, None] * coordinates**2
            constant = problem.fit_intercept * weights[part, None] / weights.sum()
            slack = 1 - constant - squares @ factors  # 1 minus the leverage
            rounding = relative(EPSILON + squares @ (factors * axes.rounding), slack)
            rounding = np.maximum(rounding, least_rounding)
            rows = np.arange(part.start, part.stop)
            for number, column in enumerate(factors.T):
                residuals = targets[part] - coordinates @ (column[:, None] * moments)
                errors = residuals / slack[:, [number]]
                yield rows, number, errors, rounding[:, number]

    def _by_spectrum(self, kind: type[Spectrum]) -> _Blocks:
        self.spectrum = spectrum = kind(self._gram, self.problem)
        diagonals, rounding = spectrum.diagonals()
        for number, diagonal in enumerate(diagonals.T):
            errors = spectrum.solution(number)
            errors /= diagonal[:, None]
            yield spectrum.used, number, errors, rounding[:, number]
            if len(spectrum.others) and self._predictions.size:
                errors = spectrum.errors_of_others(number)
                least_rounding = np.full(len(errors), spectrum.rounding[number])
                yield spectrum.others, number, errors, least_rounding
