"""Exact kernel ridge regression, by conjugate gradients or by factorisation.

With S the roots of the weights and P the projection that takes out the intercept, the coefficients
are S u, where ``(P S K S P + alpha I) u = P S y``. Conjugate gradients are preconditioned by a
randomly pivoted Cholesky factor (Diaz, Epperly, Frangella, Tropp and Webber, "Robust, randomized
preconditioning for kernel ridge regression"). They hand over to a factorisation when their rate
shows that it would finish first.
"""

import math
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from gramian._gram.matrix import GramMatrix
from gramian._linalg.conjugate_gradient import ConjugateGradient
from gramian._linalg.dense import (
    EPSILON,
    FLOAT32_EPSILON,
    SpectralInverse,
    candidate_solutions,
    divide_or_zero,
    has_large_values,
    shifted_inverse,
)
from gramian._linalg.panel_cholesky import PanelCholesky
from gramian._lowrank.features import Expansion
from gramian._lowrank.pivoted_cholesky import PivotedCholesky
from gramian._lowrank.routes import Fit
from gramian._runtime import tuning
from gramian._runtime.blas import blas_threads
from gramian._runtime.tuning import require_memory
from gramian._types import Float64, Floats, Operator
from gramian.ridge._problem import ROUNDING_ALLOWED, RidgeProblem

# Relative residuals that rounding leaves of a factorisation, where there is no other route.
_WORTH_A_WARNING, _WORTH_SALVAGING = 1e-4, 1e-2
_ALTERNATIVE = "Set n_components to train on that many landmarks, or raise alpha."


def _norms(V: Floats) -> Float64:
    return np.asarray(np.linalg.norm(V, axis=0))


class DualRidge:
    """One fit. `solve` picks the route."""

    def __init__(self, gram: GramMatrix, problem: RidgeProblem) -> None:
        self._gram, self._problem = gram, problem
        self._size, self._width = len(problem.weights), len(problem.alphas)
        self._roots = np.sqrt(problem.weights)[:, None]
        self._constant = self._roots / np.linalg.norm(self._roots)
        self._rhs = self._roots * (problem.targets - problem.mean(problem.targets))
        self._setup_cost, self._pass_cost = gram.operator_costs(self._width)
        self._iteration_cost = self._pass_cost
        self._solution = np.zeros(self._rhs.shape)
        # The mean of the solution's function, as of the last `_residual`.
        self._mean_value = np.zeros(self._width)
        self._iterations = 0

    def solve(self, start: Float64 | None, *, is_last_resort: bool) -> Fit:
        """Return the model on all rows. Iterations begin at `start`, if that helps.

        Only a last resort spends time on a system that is singular within rounding.
        """
        problem, direct_cost = self._problem, self._direct_cost()
        can_factor = tuning.can_factor(self._size)
        # What the iterations may cost before a factorisation would have been the better buy.
        patience = direct_cost if problem.solver == "auto" and can_factor else math.inf
        iterate = problem.solver == "cg" or (
            problem.solver == "auto"
            and (problem.alphas.min() > 0 or not can_factor)
            and self._setup_cost + tuning.FEWEST_PASSES * (self._pass_cost + 1e8) < patience
        )
        if start is not None:
            self._solution = self._project(divide_or_zero(start, self._roots))
        converged = problem.expects_solved_start and self._is_solved()
        if iterate and not converged:
            with blas_threads(self._gram.is_tiled):
                residual = self._warm_residual()
            precondition = self._low_rank_preconditioner(patience)
            converged = self._iterate(precondition, residual, patience)
        if not converged and (not iterate or patience < math.inf):
            converged = self._solve_directly(is_last_resort)
        if not converged and is_last_resort:
            self._residual()  # for the intercept
        elif converged and not is_last_resort:
            # Predictions round their large terms in another way than the residual did.
            terms = _norms(np.sqrt(self._diagonal)[:, None] * self._solution)
            rounding = EPSILON * np.sqrt(self._diagonal.sum()) * terms
            converged = bool((rounding <= ROUNDING_ALLOWED * _norms(self._rhs)).all())
        coefficients = self._roots * self._project(self._solution)
        intercept = problem.mean(problem.targets) - self._mean_value
        return Fit(Expansion(coefficients, intercept), max(self._iterations, 1), converged)

    # The system

    @cached_property
    def _operator(self) -> Operator:
        return self._gram.operator()

    @cached_property
    def _diagonal(self) -> Float64:
        """The sizes of the diagonal entries of S K S."""
        return np.asarray(self._problem.weights * np.abs(self._gram.diagonal))

    def _project(self, U: Floats) -> Float64:
        if self._problem.fit_intercept:
            U = U - self._constant * (self._constant.T @ U)
        return np.asarray(U, np.float64)

    def _kernel_product(self, operator: Operator, U: Float64) -> Float64:
        return self._project(self._roots * operator(self._roots * self._project(U)))

    def _product(self, operator: Operator, U: Float64) -> Float64:
        return self._kernel_product(operator, U) + self._problem.alphas * U

    def _residual(self) -> Float64:
        values = self._operator(self._roots * self._project(self._solution))
        self._mean_value = self._problem.mean(values)
        fitted = self._roots * (values - self._mean_value)
        return self._project(self._rhs - fitted - self._problem.alphas * self._solution)

    def _errors(self) -> Float64:
        return divide_or_zero(_norms(self._residual()), _norms(self._rhs))

    def _is_solved(self) -> bool:
        if self._width > 16:
            return self._mixtures_are_solved()
        return bool(self._errors().max() <= self._problem.tol)

    def _warm_residual(self) -> Float64:
        """Return the residual, after dropping the columns of the start that are worse than 0."""
        if not self._solution.any():
            return self._rhs
        residual = self._residual()
        helps = _norms(residual) < _norms(self._rhs)
        self._solution *= helps
        self._mean_value = self._mean_value * helps
        return np.where(helps, residual, self._rhs)

    def _fits_float32(self, error: float) -> bool:
        """Tell whether float32 holds the system, given the error in units of its epsilon."""
        in_range = 1e-12 < self._diagonal.max() < 1e12 and 1e-12 < self._roots.max() < 1e12
        return bool(in_range and error * FLOAT32_EPSILON < self._problem.alphas.min())

    # Iterations

    @cached_property
    def _float32_passes(self) -> bool:
        """Whether to iterate on float32 values. Stored ones would make the float64 checks slow."""
        error = 1e3 * math.sqrt(self._size) * self._diagonal.max()
        return self._gram.is_tiled and self._setup_cost == 0 and self._fits_float32(error)

    def _low_rank_preconditioner(self, patience: float) -> Operator:
        size, alphas, trace = self._size, self._problem.alphas, self._diagonal.sum()
        float32 = self._fits_float32(10 * trace)
        # The factor costs this times the square of its rank, and each use this times the rank.
        making = (2.5 if float32 else 5) * size
        using = (1 if float32 else 2) * size * (tuning.READ + 2.5 * self._width)
        pass_cost = self._pass_cost / (2 if self._float32_passes else 1)
        affordable = min(patience / 6, 30 * pass_cost)
        max_rank = tuning.cap_value_count(tuning.FACTOR_VALUES) // size + 1
        capacity = min(size, int(math.sqrt(affordable / making)) + 1, max_rank)
        weights, random = self._problem.weights, np.random.default_rng(0)
        cholesky = PivotedCholesky(self._gram, weights, capacity, random, float32=float32)
        with blas_threads(self._gram.is_tiled, work=making * capacity**2 / 10):
            # Grow while the passes that are saved outweigh the work on the factor.
            previous = math.inf
            while cholesky.can_grow:
                cholesky.grow()
                rank = len(cholesky.pivots)
                spread = cholesky.unexplained_trace / max(rank, 1) / max(alphas.min(), 1e-300)
                passes = min(3 + 12 * math.sqrt(spread), 1e12)
                estimate = making * rank**2 + passes * (pass_cost + using * rank)
                if passes < 4 or estimate > previous - pass_cost / 2:
                    break
                previous = estimate
            # The unexplained part acts like more alpha. The last term keeps the inverse stable.
            shifts = alphas + cholesky.unexplained_trace / size + 1e-11 * trace
            self._iteration_cost = pass_cost + using * len(cholesky.pivots)
            return self._woodbury(cholesky.factor, np.where(shifts > 0, shifts, 1.0))

    def _woodbury(self, factor: Floats, shifts: Float64) -> Operator:
        """Return the inverse of the system with F' F for K, and overwrite F."""
        dtype = factor.dtype
        factor *= self._roots.T.astype(dtype)
        if self._problem.fit_intercept:
            constant = self._constant.astype(dtype)
            factor -= (factor @ constant) * constant.T
        inverse = shifted_inverse(np.asarray(factor @ factor.T, np.float64), shifts)

        def precondition(R: Float64) -> Floats:
            inner = inverse(np.asarray(factor @ R.astype(dtype), np.float64))
            return np.asarray((R - (inner.T.astype(dtype) @ factor).T) / shifts)

        return precondition

    def _iterate(
        self, precondition: Operator, residual: Float64, patience: float, *, mixed: bool = True
    ) -> bool:
        """Improve the solution in rounds, each checked in float64. Tell whether it met `tol`."""
        problem = self._problem
        float32 = mixed and self._float32_passes
        fast = self._gram.operator(float32=True, store=False) if float32 else self._operator
        scale, previous = _norms(self._rhs), math.inf
        with blas_threads(self._gram.is_tiled and mixed):
            while True:
                # A factorisation would leave a residual of this size, too.
                rounding = EPSILON * self._diagonal.sum() * _norms(self._solution)
                allowed = np.maximum(
                    problem.tol * scale, rounding.clip(0, ROUNDING_ALLOWED * scale)
                )
                excess = divide_or_zero(_norms(residual), allowed).max()
                if excess <= 1:
                    return True
                if not excess < previous / 4:
                    if not float32:
                        return False
                    float32, fast = False, self._operator
                previous = excess
                # Rounds of equal length, each within what float32 can resolve.
                rounds = math.ceil(math.log(2 * excess) / math.log(3e4)) if float32 else 1
                reduction = (2 * excess) ** (-1 / rounds)
                goals = np.maximum(reduction * excess, 0.5) * allowed
                product = partial(self._product, fast)
                if not self._run_round(product, precondition, residual, goals, patience):
                    return False
                residual = self._residual()

    def _run_round(
        self,
        product: Operator,
        precondition: Operator,
        residual: Float64,
        goals: Float64,
        patience: float,
    ) -> bool:
        """Bring the residual's norms down to `goals`, unless that would take too long."""
        units, scale = _norms(residual), _norms(self._rhs)
        cg = ConjugateGradient(product, precondition, divide_or_zero(residual, units))
        history: list[float] = []  # the least relative residual so far, after each step
        reached = False
        while not reached and self._iterations < self._problem.max_iter:
            cg.step()
            self._iterations += 1
            norms = units * _norms(cg.residual)
            reached = bool((norms <= goals).all())
            history.append(min([divide_or_zero(norms, scale).max(), *history[-1:]]))
            self._problem.report(self._iterations, history[-1])
            if not reached and self._is_too_slow(history, patience):
                break
        self._solution += units * cg.solution
        return reached

    def _is_too_slow(self, history: list[float], patience: float) -> bool:
        spent = self._iterations * self._iteration_cost
        if len(history) < 6 or spent < patience / 8:
            return False
        recent = len(history) // 2
        rate = math.log(history[-recent - 1] / history[-1]) / recent
        remaining = math.log(history[-1] / self._problem.tol)
        # The rate tends to improve, hence the benefit of the doubt.
        return spent > 2 * patience or remaining * self._iteration_cost > 1.5 * patience * rate

    # Factorisations

    def _direct_cost(self) -> float:
        size, count = (
            self._size,
            min(len(np.unique(self._problem.alphas)), tuning.EIGH_IN_CHOLESKYS),
        )
        values = size**2 / 2 * (self._gram.value_cost + tuning.READ)
        return count * (values + size**3 / 2.5) + 2.5 * size**2 * self._width

    def _solve_directly(self, is_last_resort: bool) -> bool:
        """Solve by factorisation, and tell whether the true residual confirms the answer."""
        require_memory(4 * self._size**2, f"Factoring {self._size:,} rows", _ALTERNATIVE)
        if "_operator" in vars(self) and self._problem.fit_intercept:
            _ = self._centring  # while the stored kernel values are still there
        alphas = self._problem.alphas
        distinct = np.unique(alphas)
        if len(distinct) == 1 and self._refine_float32_factor():
            return True
        vars(self).pop("_operator", None)  # makes room for the factor
        if self._setup_cost > self._direct_cost() / 8 and self._gram.fits:
            self._gram = self._gram.stored()  # the factor and the check share the kernel values
        self._operator = self._gram.operator(store=False)
        self._solution = np.zeros(self._rhs.shape)
        if len(distinct) > tuning.EIGH_IN_CHOLESKYS:
            self._solution = SpectralInverse(self._matrix(0), alphas)(self._rhs)
        else:
            for alpha in distinct:
                with suppress(np.linalg.LinAlgError):
                    rhs = self._rhs[:, alphas == alpha]
                    self._solution[:, alphas == alpha] = self._factor(alpha, float32=False)(rhs)
        if self._width > 16 and self._mixtures_are_solved():
            return True
        errors = self._errors()
        if not is_last_resort:
            return bool((errors <= max(self._problem.tol, ROUNDING_ALLOWED)).all())
        for alpha in np.unique(alphas[~(errors <= _WORTH_SALVAGING)]):
            targets = ~(errors <= _WORTH_SALVAGING) & (alphas == alpha)
            errors[targets] = self._salvage(alpha, targets, errors[targets])
            self._residual()  # for the intercept
        return bool((errors <= max(self._problem.tol, _WORTH_A_WARNING)).all())

    def _mixtures_are_solved(self) -> bool:
        """Check many targets for the price of a few: each one's residual shows in a random sum."""
        problem = self._problem
        random = np.random.default_rng(0).standard_normal((self._width, 3))
        shares = divide_or_zero(random, _norms(self._rhs)[:, None])
        coefficients = self._roots * self._project(self._solution)
        values = self._operator(np.column_stack([coefficients @ shares, problem.weights]))
        row_means = values[:, -1] / problem.weights.sum()
        self._mean_value = problem.fit_intercept * (row_means @ coefficients)
        fitted = self._roots * (values[:, :-1] - self._mean_value @ shares)
        residual = (self._rhs - problem.alphas * self._solution) @ shares - fitted
        return bool(_norms(residual).max() <= problem.tol)

    def _refine_float32_factor(self) -> bool:
        """Factor in float32, in half the time, and iterate to the float64 answer, if that pays."""
        setup_cost = 0 if "_operator" in vars(self) else self._setup_cost
        iteration_cost = self._pass_cost + self._size**2 * (tuning.READ / 2 + self._width)
        if (
            self._problem.solver != "auto"
            or setup_cost + 6 * iteration_cost > self._direct_cost() / 2.5
            or not self._fits_float32(32 * math.sqrt(self._size) * self._diagonal.max())
        ):
            return False
        try:
            factor = self._factor(self._problem.alphas[0], float32=True)
        except np.linalg.LinAlgError:
            return False
        self._solution, self._iteration_cost = np.zeros(self._rhs.shape), iteration_cost
        patience = self._direct_cost() + self._iterations * self._iteration_cost
        return self._iterate(factor, self._rhs, patience, mixed=False)

    def _factor(self, alpha: float, *, float32: bool) -> PanelCholesky:
        # The bar counts iterations, so this only keeps its clock running.
        return PanelCholesky(
            self._size,
            partial(self._panel, alpha=alpha, float32=float32),
            lambda rows: self._problem.report(self._iterations, None),
        )

    def _salvage(self, alpha: float, targets: NDArray[np.bool_], errors: Float64) -> Float64:
        """Solve an indefinite or singular system as well as can be, and return the errors left."""
        rhs, best = self._rhs[:, targets], self._solution[:, targets]
        matrix = self._matrix(alpha)
        # No solution removes the part of the residual in a null space, if there truly is one.
        is_singular = alpha == 0 and not has_large_values(self._gram.diagonal)
        for candidate in candidate_solutions(matrix, rhs, may_be_regular=alpha > 0):
            residual = rhs - self._kernel_product(self._operator, candidate) - alpha * candidate
            if is_singular:
                image = self._kernel_product(self._operator, residual)
                residual = image / (np.linalg.norm(matrix) or 1.0)
            reached = divide_or_zero(_norms(residual), _norms(rhs))
            is_better = ~(errors <= np.maximum(reached, _WORTH_A_WARNING))
            best = np.where(is_better, candidate, best)
            errors = np.where(is_better, reached, errors)
            if (errors <= _WORTH_A_WARNING).all():
                break
        self._solution[:, targets] = best
        return errors

    def _matrix(self, alpha: float) -> Float64:
        task = f"Solving a singular or indefinite system of {self._size:,} rows"
        require_memory(56 * self._size**2, task, _ALTERNATIVE)
        return np.asarray(self._panel(slice(0, self._size), alpha, float32=False), np.float64)

    @cached_property
    def _centring(self) -> Floats:
        """The z for which subtracting q z' + z q' projects S K S, where q is `_constant`.

        It leaves q with a typical eigenvalue in place of 0. The right-hand side has no part in q.
        """
        image = self._roots * self._operator(self._roots * self._constant)
        excess = float(np.vdot(self._constant, image) + self._diagonal.mean())
        return np.asarray(image - excess / 2 * self._constant)

    def _panel(self, rows: slice, alpha: float, float32: bool) -> Floats:
        """Return some rows of the system from the diagonal on, in Fortran order."""
        rest = slice(rows.start, self._size)
        block = self._gram.block(rest, None if rows == rest else rows, float32=float32)
        if (self._roots != 1).any():
            block *= self._roots[rest]
            block *= self._roots[rows].T
        if self._problem.fit_intercept:
            pair = np.hstack([self._constant, self._centring])
            with blas_threads(True):
                block -= pair[rest] @ pair[rows, ::-1].T
        np.fill_diagonal(block, block.diagonal() + alpha)
        return np.asfortranarray(block.T)
