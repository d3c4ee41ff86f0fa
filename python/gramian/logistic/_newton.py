"""Newton's method with conjugate gradients for logistic regression in a `FunctionSpace`.

It minimises ``sum w loss(f(x) + b) + |f|^2 / 2``. Gradients and steps are functions, and conjugate
gradients run in the kernel's own inner product, so that an iteration costs one kernel product.
"""

import math
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gramian._linalg.conjugate_gradient import ConjugateGradient
from gramian._linalg.curvature import Curvature
from gramian._lowrank.features import sample_rows
from gramian._runtime import tuning
from gramian._runtime.blas import blas_threads
from gramian._runtime.progress import Report
from gramian._types import Float64, Floats, Indices, Operator
from gramian.logistic._spaces import FunctionSpace, agree

_MOST_INNER_STEPS = 250


class LogisticLoss:
    """The weighted log loss of logits: one column for two classes, else one for each class."""

    def __init__(self, labels: Indices, weights: Float64, class_count: int) -> None:
        self.weights, self._labels = weights[:, None], labels
        self.width = 1 if class_count == 2 else class_count
        self._is_label = labels[:, None] == np.arange(class_count)[-self.width :]
        self._at_labels = (np.arange(len(labels)), labels)

    def __call__(self, logits: Floats) -> float:
        if self.width == 1:
            losses = np.logaddexp(0, np.where(self._is_label, -logits, logits))[:, 0]
        else:
            # Summing the rivals alone keeps the digits of a loss near 0.
            margins = logits - logits[self._at_labels][:, None]
            top = margins.max(axis=1)
            rivals = np.where(self._is_label, 0, np.exp(margins - top[:, None])).sum(axis=1)
            losses = top + np.log1p(rivals + np.expm1(-top))
        return float(self.weights[:, 0] @ losses)

    def thinned(self, step: int) -> tuple[Indices, LogisticLoss]:
        """Return one in `step` of each class's rows, and an estimate of the loss from those."""
        count = max(self.width, 2)
        weights = np.zeros(len(self._labels))
        for own in (np.flatnonzero(self._labels == label) for label in range(count)):
            drawn, raised = sample_rows(self.weights[own, 0], 1 + len(own) // step, own[:0])
            weights[own[drawn]] = raised
        rows = np.flatnonzero(weights)
        return rows, LogisticLoss(self._labels[rows], weights[rows], count)

    def prior_logits(self) -> Float64:
        """Return the best logits that are the same for all rows."""
        inside = self.weights[:, 0] @ self._is_label
        if self.width == 1:
            return np.asarray(np.log(inside) - np.log(self.weights[:, 0] @ ~self._is_label))
        return np.asarray(np.log(inside) - np.log(inside).mean())

    def derivatives(self, logits: Floats) -> tuple[Float64, Float64, Curvature]:
        """Return the gradient, the diagonal of the Hessian, and the Hessian."""
        if self.width == 1:
            chances, against = expit(logits), expit(-logits)
        else:
            chances = np.exp(logits - logits.max(axis=1, keepdims=True))
            chances /= chances.sum(axis=1, keepdims=True)
            rivals = np.where(self._is_label, 0, chances).sum(axis=1, keepdims=True)
            against = np.where(self._is_label, rivals, 1 - chances)
        weighted = self.weights * chances
        diagonal = weighted * against
        hessian = Curvature(diagonal)
        if self.width > 1:
            hessian = Curvature(weighted, np.asarray(chances, float))
        return np.where(self._is_label, -self.weights * against, weighted), diagonal, hessian


class NewtonSolution(NamedTuple):
    """A function with its intercept in the last row, and how the solver got to it."""

    function: Float64
    iterations: int
    converged: bool
    logits: Floats
    objective: float


class Newton:
    """One fit."""

    def __init__(self, space: FunctionSpace, loss: LogisticLoss, fit_intercept: bool) -> None:
        self._space, self._loss, self._fit_intercept = space, loss, fit_intercept
        self._blas_limit = ExitStack()

    def solve(
        self, start: Float64 | None, tol: float, max_iter: int, report: Report
    ) -> NewtonSolution:
        """Step until one promises less than ``tol^2`` of the objective. `start` may be ignored."""
        with self._blas_limit:
            self._blas_limit.enter_context(blas_threads(self._space.is_tiled))
            f, logits, objective = self._better_start(start)
            precondition, known_diagonal, was_easy = None, 0.0 * logits, True
            # With this many rows, a new preconditioner costs less than an iteration.
            is_cheap = len(logits) > 20 * tuning.SAMPLES_PER_FUNCTION * self._space.coarse_rank
            for iteration in range(1, max_iter + 1):
                slopes, diagonal, loss_hessian = self._loss.derivatives(logits)
                drift = np.abs(diagonal - known_diagonal).sum()
                # With a large C, a change in a few rows can spoil the preconditioner.
                limit = 0.25 if was_easy and not is_cheap else 0.005
                if precondition is None or drift > limit * diagonal.sum():
                    precondition, known_diagonal = self._preconditioner(diagonal), diagonal
                gradient = self._pull_back(slopes, f)
                hessian = partial(self._hessian_product, loss_hessian)
                step, count = self._step(hessian, precondition, gradient, objective, tol)
                # The squared Newton decrement: twice what the objective has left to fall.
                decrement = -float(self._dot(gradient, step))
                distance = math.sqrt(abs(decrement) / objective)
                report(iteration, distance)
                if count < _MOST_INNER_STEPS and distance <= tol:
                    return self._checked(
                        NewtonSolution(f, iteration, True, logits, objective), step, tol
                    )
                if decrement <= 0:
                    self._space.note_negative_norm()
                    break
                change = self._logits(step)
                length, objective = self._search(f, logits, objective, step, change, decrement)
                if length == 0:
                    break
                f, logits = f + length * step, logits + length * change
                was_easy = count < 8 and 1 <= length <= 1.5
                if self._space.note_iterations(count):
                    precondition = None
        return NewtonSolution(f, iteration, False, logits, objective)

    def _checked(self, solution: NewtonSolution, step: Float64, tol: float) -> NewtonSolution:
        """Take the last step if it gains, judged by logits that are not a running sum."""
        f = solution.function + step
        logits = self._logits(f)
        if self._objective(f, logits) <= (1 + 1e-13) * solution.objective:
            return solution._replace(function=f, logits=logits)
        # Where the loss is flat, a step that promises next to nothing can be long, and ruinous.
        is_true = agree(self._logits(solution.function), solution.logits, tol)
        return solution._replace(converged=is_true)

    def _logits(self, f: Float64) -> Float64:
        return np.asarray(self._space.values(f[:-1]) + f[-1])

    def _dot(self, f: Floats, g: Floats) -> Float64:
        return np.asarray(self._space.dot(f[:-1], g[:-1]) + f[-1] @ g[-1])

    def _objective(self, f: Float64, logits: Floats) -> float:
        penalty = self._space.dot(f[:-1], f[:-1]) / 2
        loss = self._loss(logits)
        if penalty < -1e-6 * loss:
            self._space.note_negative_norm()
        return loss + penalty

    def _pull_back(self, slopes: Floats, f: Float64) -> Float64:
        """Return the gradient, given the loss's slopes at the rows and the penalised f."""
        function = self._space.combine(np.asarray(slopes, np.float64)) + f[:-1]
        return np.vstack([function, self._fit_intercept * slopes.sum(axis=0)])

    def _hessian_product(self, loss_hessian: Curvature, f: Float64) -> Float64:
        image = self._space.normal_product(f, loss_hessian)
        image[:-1] += f[:-1]
        image[-1] *= self._fit_intercept
        return image

    def _better_start(self, start: Float64 | None) -> tuple[Float64, Floats, float]:
        cold = np.zeros((self._space.size + 1, self._loss.width))
        cold[-1] = self._fit_intercept * self._loss.prior_logits()
        starts: list[tuple[Float64, Floats]] = [(cold, cold[-1] + 0 * self._loss.weights)]
        if start is not None:
            start[-1] *= self._fit_intercept
            starts.append((start, self._logits(start)))
        scored = [(f, logits, self._objective(f, logits)) for f, logits in starts]
        return min(scored, key=lambda candidate: candidate[2])

    def _preconditioner(self, diagonal: Float64) -> Operator:
        space = self._space
        work = 3 * tuning.SAMPLES_PER_FUNCTION * self._loss.width * space.coarse_rank**3
        if is_long := work > tuning.LONG_CALL / 2:
            self._blas_limit.close()
        inverse = space.preconditioner(diagonal, self._fit_intercept)
        if is_long:
            self._blas_limit.enter_context(blas_threads(space.is_tiled))

        def centred(f: Floats) -> Float64:
            # Adding one function to all classes changes no probability, so the optimum has none.
            return np.asarray(f if self._loss.width == 1 else f - f.mean(axis=1, keepdims=True))

        return lambda f: centred(inverse(centred(f)))

    def _step(
        self,
        hessian: Operator,
        precondition: Operator,
        gradient: Float64,
        objective: float,
        tol: float,
    ) -> tuple[Float64, int]:
        """Return an inexact Newton step, and its iterations: the limit, if it fell short."""
        cg = ConjugateGradient(hessian, precondition, -gradient, self._dot)
        # Steps get more exact as they get shorter, until their error is far below `tol`.
        energy = float(cg.energy)
        share = min(max(math.sqrt(abs(energy) / objective), 1e-3), 0.1)
        goal = max(share * energy, min(0.1 * energy, (tol / 30) ** 2 * objective))
        noise = 1e-20 * objective
        for count in range(_MOST_INNER_STEPS):
            if abs(cg.energy) <= max(goal, noise):
                return cg.solution, count
            if cg.energy < 0 or cg.curvature <= 0:
                self._space.note_negative_norm()
                break
            cg.step()
        return cg.solution, _MOST_INNER_STEPS

    def _search(
        self,
        f: Float64,
        logits: Floats,
        objective: float,
        step: Float64,
        change: Floats,
        decrement: float,
    ) -> tuple[float, float]:
        """Return a length for the step, or 0 if none gains, and the objective there."""

        def objective_at(length: float) -> float:
            return self._objective(f + length * step, logits + length * change)

        length, rounding = 1.0, 1e-13 * objective
        while (
            not (reached := objective_at(length)) <= objective - length * decrement / 10 + rounding
        ):
            length /= 2
            if length < 1e-15:
                return 0.0, objective
        # The loss flattens as margins grow, so early steps fall short. Longer ones cost no product.
        while (
            1 <= length < 8
            and objective - reached > 0.52 * decrement + rounding
            and (further := objective_at(1.5 * length)) < reached
        ):
            length, reached = 1.5 * length, further
        return length, reached
