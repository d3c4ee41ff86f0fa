"""Logistic regression by the first route that passes its own check."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import EPSILON
from gramian._lowrank.features import Expansion, LandmarkFeatures
from gramian._lowrank.routes import Fit, Route
from gramian._runtime.progress import Report, no_report
from gramian._runtime.tuning import require_classifier_memory, require_memory
from gramian._types import Float64, Floats
from gramian.logistic._newton import LogisticLoss, Newton, NewtonSolution
from gramian.logistic._spaces import (
    FunctionSpace,
    IndefiniteKernelError,
    KernelSpace,
    LandmarkSpace,
    LinearSpace,
    coarse_factor,
)

# The shares of the objective that the rounding of kernel values may leave in doubt.
_WORTH_ANOTHER_ROUTE, _WORTH_A_WARNING = 1e-5, 1e-3


@dataclass
class LogisticSolver:
    """One fit. Newton's method begins at `start`, if that carries over and helps."""

    gram: GramMatrix
    loss: LogisticLoss
    fit_intercept: bool
    tol: float
    max_iter: int
    report: Report
    start: Expansion | None

    def solve(self, routes: Iterable[Route]) -> Fit:
        """Return the model."""
        for route in routes:
            fit = self._on_gram(route) if route.features is None else self._on_features(route)[0]
            if fit is not None and fit.converged:
                break
        assert fit is not None
        return fit._replace(converged=fit.converged and not route.is_lossy)

    def _on_gram(self, route: Route) -> Fit | None:
        """Fit on kernel values. Only a last resort spends time on the spectrum of their matrix."""
        gram, weights = self.gram, self.loss.weights[:, 0]
        cholesky = coarse_factor(gram, weights, self.loss.width)
        rows, fit = cholesky.pivots, None
        if cholesky.indefinite or cholesky.unexplained_trace > 0:
            if (class_count := self.loss.width) > 1:
                # For each class: 28 float64 vectors of length n, and a Hessian on the pivots.
                class_bytes = 8 * (28 * gram.size + len(rows) ** 2)
                require_classifier_memory(class_count * class_bytes, class_count, gram.size)
            try:
                space = KernelSpace(gram, cholesky)
                guess = route.carry_over(self.start, gram.size, self.loss.width)
                guess = None if guess is None else self._with_intercept(space.combine(guess))
                solution = self._newton(space, guess)
                f = solution.function
                model = Expansion(space.coefficients(f[:-1], self.tol), f[-1].copy())
                fit = Fit(model, solution.iterations, solution.converged)
            except IndefiniteKernelError:
                if not route.is_last:
                    return None
                rows = np.flatnonzero(weights)
                require_memory(
                    56 * len(rows) ** 2,
                    f"The kernel is indefinite, or too badly scaled. Solving {len(rows):,} rows",
                    "Scale the features, or set n_components to train on that many landmarks.",
                )
        if fit is None:
            # Either the pivots span the whole space, or the kernel's spectrum is needed.
            rows = rows if len(rows) else np.flatnonzero(weights)[:1]
            fit, solution = self._on_features(Route(LandmarkFeatures(gram, rows)))
        # A feature that the kernel values have rounded away could still gain about this much.
        slopes = self.loss.derivatives(solution.logits)[0]
        hidden = EPSILON * np.abs(gram.diagonal) @ np.square(slopes).sum(axis=1)
        share = _WORTH_A_WARNING if route.is_last else _WORTH_ANOTHER_ROUTE
        return fit._replace(converged=fit.converged and not hidden > share * solution.objective)

    def _on_features(self, route: Route) -> tuple[Fit, NewtonSolution]:
        features, loss = route.features, self.loss
        assert features is not None
        guess = route.carry_over(self.start, self.gram.size, loss.width)
        guess = None if guess is None else self._with_intercept(guess, features.centre @ guess)
        space: FunctionSpace
        if isinstance(features, LandmarkFeatures):
            if guess is None and self.gram.size > 32 * features.size:
                guess = self._pilot_start(features)
            space = LandmarkSpace(features, loss.width, loss.weights[:, 0])
        else:
            space = LinearSpace(features, loss.width, loss.weights[:, 0])
        solution = self._newton(space, guess)
        V, intercept = solution.function[:-1], solution.function[-1].copy()
        model = features.expansion(
            V, intercept, lambda V: -loss.derivatives(features.apply(V) + intercept)[0]
        )
        return Fit(model, solution.iterations, solution.converged), solution

    def _pilot_start(self, features: LandmarkFeatures) -> Float64:
        """Take the first steps on an eighth of the rows, which saves half of those on all."""
        rows, loss = self.loss.thinned(8)
        space = LandmarkSpace(features.of_rows(rows), loss.width, loss.weights[:, 0])
        return Newton(space, loss, self.fit_intercept).solve(None, 0.2, 6, no_report).function

    def _with_intercept(self, function: Floats, shift: Floats | float = 0) -> Float64 | None:
        assert self.start is not None
        guess = np.vstack([function, self.start.intercept + shift])
        return guess if np.isfinite(guess).all() else None

    def _newton(self, space: FunctionSpace, guess: Float64 | None) -> NewtonSolution:
        newton = Newton(space, self.loss, self.fit_intercept)
        return newton.solve(guess, self.tol, self.max_iter, self.report)
