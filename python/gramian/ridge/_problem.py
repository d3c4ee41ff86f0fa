"""What the ridge solvers are given."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import divide_or_zero
from gramian._lowrank.routes import Route, list_routes
from gramian._runtime.progress import Report, no_report
from gramian._types import Float64, Floats, Indices

# Where rounding keeps a solution from a smaller `tol`, this relative error counts as success.
ROUNDING_ALLOWED = 1e-6


@dataclass(frozen=True)
class RidgeProblem:
    """For each column y of `targets`, minimise ``sum w (y - f(x) - b)^2 + alpha |f|^2``."""

    targets: Float64
    weights: Float64
    alphas: Float64
    fit_intercept: bool = False
    solver: str = "cholesky"
    tol: float = 1e-7
    max_iter: int = 1
    report: Report = no_report
    # Whether the start is likely to be the answer, and so is worth checking before any other work.
    expects_solved_start: bool = False

    def in_own_units(self) -> tuple[RidgeProblem, Float64]:
        """Return the problem with targets of size 1, whose squares are in range, and the units."""
        targets = np.where(self.weights[:, None] > 0, self.targets, 0.0)
        units = np.abs(targets).max(axis=0)
        return replace(self, targets=divide_or_zero(targets, units)), units

    def routes(self, gram: GramMatrix, landmarks: Indices | None) -> Iterable[Route]:
        """Return the routes to the model on these landmarks, or to the exact one."""
        return list_routes(gram, self.weights, self.alphas.min(), self.fit_intercept, landmarks)

    def mean(self, values: Floats) -> Float64:
        """Return the constant that best fits each column: its mean, or 0 without an intercept."""
        if not self.fit_intercept:
            return np.zeros(values.shape[1])
        return np.asarray((self.weights / self.weights.sum()) @ values)
