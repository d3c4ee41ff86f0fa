"""Ridge regression by the first route that passes its own check."""

from collections.abc import Iterable

from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import divide_or_zero
from gramian._lowrank.features import Expansion
from gramian._lowrank.routes import Fit, Route
from gramian.ridge._dual import DualRidge
from gramian.ridge._primal import FeatureRidge
from gramian.ridge._problem import RidgeProblem


def solve_ridge(
    gram: GramMatrix, problem: RidgeProblem, routes: Iterable[Route], start: Expansion | None = None
) -> Fit:
    """Return the model. Iterations begin at `start`, if that carries over and helps."""
    problem, units = problem.in_own_units()
    for route in routes:
        guess = route.carry_over(start, gram.size, len(units))
        guess = None if guess is None else divide_or_zero(guess, units)
        if route.features is None:
            fit = DualRidge(gram, problem).solve(guess, is_last_resort=route.is_last)
        else:
            fit = FeatureRidge(route.features, problem).solve(guess)
        if fit.converged:
            break
    model = fit.model.times(lambda outputs: units * outputs)
    return Fit(model, fit.iterations, fit.converged and not route.is_lossy)
