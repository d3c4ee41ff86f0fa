"""Ridge regression on explicit features, by conjugate gradients on the normal equations.

They are preconditioned by the same equations on a sample of the rows, after Rudi, Carratino and
Rosasco, "FALKON: an optimal large scale kernel method", drawn by leverage. Where iterations cost
much the sample is all the rows, and they only polish the answer. Many sparse columns get a
`PartialCholesky` instead.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from gramian._linalg.conjugate_gradient import ConjugateGradient
from gramian._linalg.curvature import Curvature
from gramian._linalg.dense import (
    EPSILON,
    column_dots,
    divide_or_zero,
    inverse_root,
    shifted_inverse,
)
from gramian._lowrank.features import Features, LandmarkFeatures, LinearFeatures, sample_rows
from gramian._lowrank.partial_cholesky import PartialCholesky
from gramian._lowrank.routes import MIN_PIVOT_EIGENVALUE, ExplicitFeatures, Fit, are_independent
from gramian._runtime import tuning
from gramian._runtime.blas import blas_threads
from gramian._runtime.tuning import require_memory
from gramian._types import Float64, Operator
from gramian.ridge._problem import ROUNDING_ALLOWED, RidgeProblem

# The rows for each feature from which leverages are estimated.
_PILOT_ROWS = 3
# The relative error on new rows that weights outside the span of the training rows may cause.
_MAX_NULL_SPACE_ERROR = 1e-5
# Below this fraction of the median column's sum of squares, wide rows are solved as for alpha=0.
_NEGLIGIBLE_ALPHA = 1e-5

# Maps a residual to the ratio of the error that it bounds on new rows to the tolerance.
type _Excess = Callable[[Float64], float]


class FeatureRidge:
    """One fit."""

    def __init__(
        self, features: LandmarkFeatures | ExplicitFeatures, problem: RidgeProblem
    ) -> None:
        self._features, self._problem = features, problem
        self._weights = problem.weights[:, None]
        self._targets = problem.targets - problem.mean(problem.targets)
        self._scale = column_dots(self._targets, self._weights * self._targets)
        # What the intercept takes out of each feature.
        size = features.size
        self._mean = features.mean(problem.weights) if problem.fit_intercept else np.zeros(size)
        self._iterations = 0
        # Whether rounding alone decides the value at some row.
        self._has_lost_row = False
        # With a negligible alpha, a bound on the curvature per feature that preconditioning misses.
        self._noise: Float64 | None = None
        row_count = np.count_nonzero(problem.weights)
        self._is_wide = isinstance(features, LinearFeatures) and size > row_count
        # Set for wide rows, where the preconditioned residual hides weights outside their span.
        self._span_factor: PartialCholesky | None = None
        # For each target, whether alpha is too small to pull the weights back into that span.
        self._is_alpha_negligible = problem.alphas == 0
        if self._is_wide:
            median = _compute_nonzero_median(self._squares)
            self._is_alpha_negligible = problem.alphas <= _NEGLIGIBLE_ALPHA * median

    def solve(self, start: Float64 | None) -> Fit:
        """Return the model. Iterations begin at the weights `start`, if that helps."""
        problem = self._problem
        self._solution, errors = np.zeros((self._features.size, len(self._scale))), self._targets
        if start is not None:
            errors = self._targets - self._values(start)
            loss = column_dots(errors, self._weights * errors)
            helps = loss + problem.alphas * column_dots(start, start) < self._scale
            # Iterations would keep the part of the start that is outside the span of the rows.
            helps &= ~(self._is_wide & self._is_alpha_negligible)
            self._solution, errors = start * helps, np.where(helps, errors, self._targets)
        self._residual = self._adjoint(errors) - problem.alphas * self._solution
        for inverse, allowance, is_exact in self._preconditioners():
            self._inverse = inverse
            limit = min(self._iterations + allowance, problem.max_iter)
            with blas_threads(self._features.is_tiled):
                converged = self._iterate(limit, is_exact)
            if converged or self._iterations >= problem.max_iter:
                break
        if converged and self._span_factor is not None:
            converged = self._verify_row_span(self._span_factor)
        intercept = problem.mean(problem.targets) - self._mean @ self._solution
        model = self._features.expansion(self._solution, intercept, self._on_rows)
        return Fit(model, max(self._iterations, 1), converged and not self._has_lost_row)

    def _on_rows(self, V: Float64) -> Float64:
        """Return the coefficients on the training rows that give these weights."""
        alphas = self._problem.alphas
        coefficients = divide_or_zero(self._weights * (self._targets - self._values(V)), alphas)
        if (free := alphas == 0).any():
            # The least coefficients with the right sum lie in the span of the features.
            cg = ConjugateGradient(self._product, self._inverse, V * free)
            goal = self._problem.tol**2 * cg.energy
            for _ in range(self._iterations):
                cg.step()
                if (cg.energy <= goal).all():
                    break
            coefficients[:, free] = self._weights * self._values(cg.solution[:, free])
        return coefficients

    def _verify_row_span(self, factor: PartialCholesky) -> bool:
        """Return whether the weights outside the span of the rows are verified to be negligible.

        The optimum has none, so ``weights - Phi' c`` bounds them for any coefficients c.
        Independent pivots can absorb their own part of that difference, which is dominated by
        roundoff error.
        """
        problem, is_negligible = self._problem, self._is_alpha_negligible
        squares = self._squares.copy()
        squares[factor.pivots[:-1]] = 0
        tolerance = max(problem.tol, _MAX_NULL_SPACE_ERROR)

        def compute_excess(difference: Float64) -> float:
            reduced = factor.eliminate_pivots(np.pad(difference, ((0, 1), (0, 0))))[squares > 0]
            return self._error(squares.max() * column_dots(reduced, reduced)) / tolerance

        alphas = problem.alphas
        if is_negligible.any():
            # Take c = W Phi z, where z solves the unregularized normal equations for the weights.
            weights = self._solution * is_negligible
            inverse = self._make_span_inverse(factor, squares)
            cg = ConjugateGradient(self._multiply_scatter, inverse, weights)
            _reduce_residual(cg, compute_excess, problem.max_iter)
            if compute_excess(weights - self._multiply_scatter(cg.solution)) <= 1:
                alphas = np.where(is_negligible, 0, alphas)
            elif alphas.min() == 0:
                return False
        return self._refine_solution(alphas, compute_excess)

    def _refine_solution(self, alphas: Float64, compute_excess: _Excess) -> bool:
        """Reduce ``residual / alphas`` to an excess of 1, and return whether that succeeded.

        That is ``Phi' c - weights`` for ``c = W errors / alphas``. It skips targets with alpha=0.
        """
        errors = self._targets - self._values(self._solution)
        difference = divide_or_zero(self._residual, alphas)
        excess = compute_excess(difference)
        while not excess <= 1:
            cg = ConjugateGradient(self._product, self._inverse, difference)
            iteration_limit = self._problem.max_iter - self._iterations
            self._iterations += _reduce_residual(cg, compute_excess, iteration_limit)
            step = alphas * cg.solution
            # Recomputing the errors would add roundoff of the targets' size, divided by alpha.
            solution, errors = self._solution + step, errors - self._values(step)
            difference = divide_or_zero(self._adjoint(errors) - alphas * solution, alphas)
            previous, excess = excess, compute_excess(difference)
            if not excess <= max(previous / 2, 1):
                return False
            self._solution = solution
        return True

    def _values(self, V: Float64) -> Float64:
        values = self._features.apply(V)
        return np.asarray(values - self._problem.mean(values))

    def _adjoint(self, values: Float64) -> Float64:
        # The sums are 0 but for rounding, which a large mean would magnify.
        weighted = self._weights * values
        return np.asarray(self._features.adjoint(weighted) - self._mean[:, None] * weighted.sum(0))

    def _product(self, V: Float64) -> Float64:
        return self._multiply_scatter(V) + self._problem.alphas * V

    def _multiply_scatter(self, V: Float64) -> Float64:
        f = np.vstack([V, -self._mean @ V])
        image = self._features.normal_product(f, self._curvature)
        return np.asarray(image[:-1] - np.outer(self._mean, image[-1]))

    @cached_property
    def _squares(self) -> Float64:
        assert isinstance(self._features, LinearFeatures)
        return self._features.squares(self._problem.weights)

    @cached_property
    def _curvature(self) -> Curvature:
        return Curvature(np.tile(self._weights, len(self._scale)))

    def _error(self, energy: Float64) -> float:
        return math.sqrt(divide_or_zero(np.abs(energy), self._scale).max())

    def _unseen_energy(self) -> Float64 | float:
        """Return the least that is left to gain in directions that the preconditioner misses."""
        if self._noise is None:
            return 0
        energy = column_dots(self._residual, divide_or_zero(self._residual, self._noise))
        return np.where(self._is_alpha_negligible, energy, 0)

    def _move(self, step: Float64) -> None:
        """Change the solution, and compute its residual afresh."""
        self._solution = self._solution + step
        errors = self._targets - self._values(self._solution)
        self._residual = self._adjoint(errors) - self._problem.alphas * self._solution

    def _iterate(self, limit: float, is_exact: bool) -> bool:
        """Improve the solution in rounds, and tell whether its true residual met `tol`."""
        problem, previous = self._problem, math.inf
        if is_exact:
            self._move(np.asarray(self._inverse(self._residual), np.float64))
            self._iterations += 1
        while True:
            cg = ConjugateGradient(self._product, self._inverse, self._residual)
            error = self._error(cg.energy + self._unseen_energy())
            problem.report(self._iterations, error)
            if error <= problem.tol:
                if is_exact:  # one more correction is free, and gains as many digits again
                    self._solution = self._solution + self._inverse(self._residual)
                return True
            if self._iterations >= limit:
                return False
            if not error < previous / 2:
                return error <= ROUNDING_ALLOWED
            previous = error
            while error > 0.9 * problem.tol and self._iterations < limit:
                cg.step()
                self._iterations += 1
                error = self._error(cg.energy)
                problem.report(self._iterations, error)
            self._move(cg.solution)

    def _preconditioners(self) -> Iterator[tuple[Operator, float, bool]]:
        """Yield ever better ones, with the iterations that each gets and whether it is exact."""
        features, problem = self._features, self._problem
        row_count, size = len(problem.weights), features.size
        if isinstance(features, LinearFeatures):
            is_wide = self._is_wide
            if is_wide or (features.is_sparse and size > tuning.MOST_SPARSE_COLUMNS):
                if problem.solver == "cholesky" and not is_wide:
                    require_memory(
                        40 * size**2, f"Factoring {size:,} columns", "Use solver='auto'."
                    )
                else:
                    factor = None
                    if is_wide:
                        self._span_factor = factor = self._factor_independent_pivots(features)
                        if self._is_alpha_negligible.any():
                            # Both preconditioners understate the residuals of small columns.
                            self._noise = self._squares[:, None]
                            inverse = self._make_span_inverse(factor, self._squares)
                            yield inverse, problem.max_iter / 2, False
                    may_factor = not is_wide and tuning.has_room(40 * size**2)
                    # Iterations get the time that the factorisation would take.
                    allowance = size**3 / 2 / max(features.product_cost(len(problem.alphas)), 1)
                    allowance = min(allowance, problem.max_iter / 2) if may_factor else math.inf
                    # Eliminating any other column would lead out of the span of wide rows.
                    rank = min(self._count_large_columns(1e4), tuning.MOST_PIVOTS)
                    if factor is None or len(factor.pivots) - 1 < rank:
                        factor = self._factor_largest_columns(features, rank)
                    yield self._partial_inverse(factor, factor.remainders), allowance, False
                    if not may_factor:
                        return
        count = _sample_size(features, problem)
        swamping = features.swamping_rows(problem.weights, problem.alphas.min() or math.inf)
        weights = problem.weights.copy()
        weights[swamping], apart = 0, None
        if len(swamping):
            apart = (features.rows(swamping, size) - self._mean) * np.sqrt(self._weights[swamping])
            self._has_lost_row = EPSILON * np.abs(apart).max() > math.sqrt(problem.weights.sum())
        fast, leverages = features, None
        if count < row_count:
            if isinstance(features, LandmarkFeatures):
                with np.errstate(over="ignore"):  # which rules float32 out
                    fast = features.in_float32(problem.weights / problem.alphas.min())
            leverages = self._leverages(fast, weights)
        while True:
            sample = sample_rows(weights, count, features.landmarks, leverages)
            source = fast if count < row_count else features
            scatter = source.scatter(*sample, self._mean, problem.alphas.min() / 10)
            inverse = shifted_inverse(scatter, problem.alphas, apart)
            if problem.alphas.min() == 0 and isinstance(features, LinearFeatures):
                self._noise = 64 * size * EPSILON * scatter.diagonal()[:, None]
            if count >= row_count:
                yield inverse, math.inf, True
                return
            # A sample that misses something converges slowly, and a larger one takes over.
            yield inverse, 3 * _expected_iterations(features, problem, count), False
            count *= 4

    def _leverages(self, features: Features, weights: Float64) -> Float64:
        """Estimate how much each row matters to the scatter matrix, from a small sample's."""
        alpha, count = self._problem.alphas.min(), _PILOT_ROWS * (features.size + 1)
        sample = sample_rows(weights, count, features.landmarks)
        scatter = features.scatter(*sample, np.zeros(features.size), alpha / 10)
        return features.leverages(inverse_root(scatter, alpha))

    def _count_large_columns(self, min_ratio: float) -> int:
        """Return the number of sums of squares that exceed `min_ratio` times the median."""
        median = _compute_nonzero_median(self._squares)
        return int(np.count_nonzero(self._squares / min_ratio > median))

    def _factor_largest_columns(self, features: LinearFeatures, rank: int) -> PartialCholesky:
        problem = self._problem
        return PartialCholesky(
            features, problem.weights, problem.alphas.min(), rank, problem.fit_intercept
        )

    def _factor_independent_pivots(self, features: LinearFeatures) -> PartialCholesky:
        """Eliminate only independent columns whose weights add a negligible amount to the norm."""
        problem, rank = self._problem, self._count_large_columns(1e8)
        # Any such column that is not eliminated dominates the error bound of `_verify_row_span`.
        values_per_pivot = 4 * (len(problem.weights) + features.size)
        max_rank = tuning.cap_value_count(tuning.FACTOR_VALUES) // values_per_pivot
        if rank > max_rank or rank > np.count_nonzero(problem.weights):
            rank = min(rank, tuning.MOST_PIVOTS)
        factor = self._factor_largest_columns(features, rank)
        # Nearly collinear pivots lead out of the span, and only a positive alpha can correct that.
        min_eigenvalue = MIN_PIVOT_EIGENVALUE if problem.alphas.min() > 0 else 1e-6
        pivot_columns = factor.block[:, :-1]
        if are_independent(pivot_columns, problem.weights, problem.fit_intercept, min_eigenvalue):
            return factor
        return self._factor_largest_columns(features, 0)

    def _make_span_inverse(self, factor: PartialCholesky, squares: Float64) -> Operator:
        """Return a preconditioner with a constant diagonal, which keeps steps in the rows' span."""
        return self._partial_inverse(factor, np.full(1, _compute_nonzero_median(squares)))

    def _partial_inverse(self, factor: PartialCholesky, remainders: Float64) -> Operator:
        problem = self._problem
        pivots = factor.block[:, :-1] - problem.mean(factor.block[:, :-1])
        inverse = shifted_inverse(pivots.T @ (self._weights * pivots), problem.alphas)
        diagonal = remainders[:, None] + problem.alphas

        def precondition(R: Float64) -> Float64:
            # These equations have the intercept eliminated, which leaves its gradient 0.
            zeros = np.zeros((1, R.shape[1]))
            on_pivots = np.vstack([inverse(R[factor.pivots[:-1]]), zeros])
            return factor.solve_rest(np.vstack([R, zeros]), on_pivots, diagonal)[:-1]

        return precondition


def _reduce_residual(cg: ConjugateGradient, compute_excess: _Excess, iteration_limit: int) -> int:
    """Iterate to an excess of 0.5, a margin for the true residual. Return the iteration count."""
    for iteration in range(iteration_limit):
        if not compute_excess(cg.residual) > 0.5:
            return iteration
        cg.step()
    return max(iteration_limit, 0)


def _compute_nonzero_median(squares: Float64) -> float:
    return float(np.median(squares[squares > 0])) if squares.any() else 0.0


def _expected_iterations(features: Features, problem: RidgeProblem, count: int) -> float:
    if count >= len(problem.weights):
        return 1
    # Each gains the relative error of the sample's scatter matrix.
    return math.log(problem.tol) / math.log(1.1 * math.sqrt((features.size + 1) / count))


def _sample_size(features: Features, problem: RidgeProblem) -> int:
    """Return the number of rows that balances the preconditioner against the iterations."""
    row_count, size = len(problem.weights), features.size + 1
    # Without alpha, a direction that the sample lacks would be lost.
    if problem.solver == "cholesky" or problem.alphas.min() == 0:
        return row_count
    iteration_cost = (1 if features.is_tiled else 2) * features.product_cost(len(problem.alphas))
    row_cost = 1.1 * size**2 + 2 * features.product_cost(1) / row_count
    samples = [size * 2**power for power in range(3, 12) if size * 2**power < row_count]
    return min(
        samples if samples and problem.solver == "cg" else [*samples, row_count],
        key=lambda count: (
            (count + (count < row_count) * 2 * _PILOT_ROWS * size) * row_cost
            + _expected_iterations(features, problem, count) * iteration_cost
        ),
    )
