"""A preconditioner for linear models that has no use for a dense Hessian, nor for scaled columns.

It eliminates the intercept and the largest columns exactly, and keeps only the diagonal of what
that leaves of the others (Bellavia, Gondzio and Morini, "A matrix-free preconditioner for sparse
symmetric positive definite systems and least-squares problems").
"""

import numpy as np

from gramian._linalg.dense import EPSILON, column_dots, inverse_root
from gramian._lowrank.features import LinearFeatures
from gramian._types import Float64


class PartialCholesky:
    """Splits ``[Phi 1]' W [Phi 1] + penalty I`` into a dense block and a diagonal.

    A function has a row for each feature, and a last one for the intercept, which has no penalty.

    Attributes
    ----------
    pivots : the `rank` eliminated features, and the intercept's row
    block : their values at the training rows
    root : the R for which R' R is the inverse of their own Hessian
    remainders : for each other feature, the weighted square that the pivots do not explain
    """

    def __init__(
        self,
        features: LinearFeatures,
        weights: Float64,
        penalty: float,
        rank: int,
        fit_intercept: bool,
    ) -> None:
        squares = features.squares(weights)
        largest = np.argsort(-squares, kind="stable")[: min(rank, np.count_nonzero(squares))]
        self.pivots = np.append(largest, features.size)
        constant = np.full((len(weights), 1), float(fit_intercept))
        self.block = np.hstack([features.columns(largest), constant])
        weighted = weights[:, None] * self.block
        penalties = np.append(np.full(len(largest), penalty), float(not fit_intercept))
        self.root = inverse_root(self.block.T @ weighted, penalties)
        explained = self.root @ features.adjoint(weighted).T
        explained[:, largest] = 0
        # Column j is the regression of feature j on the pivots.
        self._regression = self.root.T @ explained
        remainders = np.maximum(squares - column_dots(explained, explained), 64 * EPSILON * squares)
        remainders[largest] = 0
        # Wide rows leave directions that only the penalty curves. Iterations keep out of those as
        # long as the columns have one scale, so only columns that stand out get their own.
        used = np.sort(remainders[remainders > 0])[::-1]
        row_count = np.count_nonzero(weights)
        floor = min(1e3 * used[row_count], used[0]) if len(used) > row_count else 0
        self.remainders = np.maximum(remainders, floor)

    def eliminate_pivots(self, gradient: Float64) -> Float64:
        """Return the right-hand side for the other features. The pivots' rows are unchanged."""
        return np.asarray(gradient[:-1] - self._regression.T @ gradient[self.pivots])

    def solve_rest(self, gradient: Float64, on_pivots: Float64, diagonal: Float64) -> Float64:
        """Return the solution, given that of the pivots alone and a diagonal for the rest."""
        rest = self.eliminate_pivots(gradient)
        solution = np.zeros(gradient.shape)
        np.divide(rest, diagonal, out=solution[:-1], where=diagonal > 0)
        solution[self.pivots] = on_pivots - self._regression @ solution[:-1]
        return solution
