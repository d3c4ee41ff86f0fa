"""Ridge's system on the rows, in its eigenvectors: any alpha then costs one product.

With G the inverse of the system and u its solution, a fit without some rows I has the weighted
errors ``inverse(G[I, I]) u[I]`` there. Unlike 1 minus a leverage, G's diagonal does not cancel.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import EPSILON, divide_or_zero
from gramian._linalg.graded_svd import graded_svd
from gramian._lowrank.features import Expansion
from gramian._lowrank.routes import ExplicitFeatures
from gramian._runtime.tuning import require_memory
from gramian._types import ALL, Float64, Indices
from gramian.ridge._axes import relative
from gramian.ridge._problem import RidgeProblem


class Spectrum(ABC):
    """The eigenpairs for a problem whose alphas are candidates for every target.

    They are found in coordinates where all rows weigh 1. A Householder reflection turns the
    intercept's direction into the first coordinate, which is dropped.

    Attributes
    ----------
    used, others : the rows that have an effect, and the rest
    rounding : for each alpha, the relative error of its system's eigenvalues
    is_definite : whether all the systems are positive definite, and so are those of any folds
    """

    def __init__(self, gram: GramMatrix, problem: RidgeProblem) -> None:
        weights = problem.weights
        require_memory(
            40 * int(np.count_nonzero(weights)) ** 2,
            f"Leave-one-out on {np.count_nonzero(weights):,} rows",
            "Set n_components to train on that many landmarks, or cv=5 to use folds.",
        )
        self._gram, self._problem = gram, problem
        # A row that is too light to move the model would drown in the others' rounding.
        heavy = np.sort(weights)[-2:][0]
        stiffness = heavy * np.abs(gram.diagonal).max() / problem.alphas.min()
        counts = weights > EPSILON * heavy / max(1, stiffness)
        self.used, self.others = np.flatnonzero(counts), np.flatnonzero(~counts)
        self._roots = np.sqrt(weights[self.used, None])
        self._normal = self._roots / np.linalg.norm(self._roots)
        self._normal[0] += 1
        self._normal /= np.sqrt(self._normal[0, 0])
        self._values, vectors, rounding = self._decompose()
        self.rounding = rounding.max(axis=0)
        self.is_definite = bool(self._values.min() + problem.alphas.min() > 0)
        self._vectors = self._expand(vectors)
        self._targets = problem.targets - problem.mean(problem.targets)
        self._moments = self._vectors.T @ (self._roots * self._targets[self.used])
        self._factors = 1 / (self._values[:, None] + problem.alphas)

    @abstractmethod
    def _decompose(self) -> tuple[Float64, Float64, Float64]:
        """Return the values, the vectors' coordinates, and each value's rounding at each alpha."""

    @abstractmethod
    def _predict_others(self, solution: Float64) -> Float64:
        """Return the centred values at the `others`, given a solution's part in each vector."""

    def _reduce(self, A: Float64) -> Float64:
        """Return the coordinates of some columns, and overwrite those."""
        if (self._roots != 1).any():
            A *= self._roots
        if not self._problem.fit_intercept:
            return A
        A -= self._normal * (self._normal.T @ A)
        return A[1:]

    def _expand(self, V: Float64) -> Float64:
        """Return orthonormal columns of coordinates as orthonormal columns on the rows."""
        if not self._problem.fit_intercept:
            return V
        expanded = -self._normal * (self._normal[1:].T @ V)
        expanded[1:] += V
        return np.asarray(expanded)

    def diagonals(self) -> tuple[Float64, Float64]:
        """Return G's diagonal for each alpha, and the relative rounding of each row's error."""
        diagonals = self._vectors**2 @ self._factors
        rounding = relative(EPSILON * np.abs(self._factors).max(axis=0), diagonals)
        return diagonals, np.maximum(rounding, self.rounding)

    def solution(self, number: int) -> Float64:
        """Return u over the roots of the weights, for the alpha of this number."""
        solution = self._vectors @ (self._factors[:, [number]] * self._moments)
        return np.asarray(np.divide(solution, self._roots, out=solution))

    def errors_of_others(self, number: int) -> Float64:
        """Return the errors at the rows that every fit leaves out in effect."""
        values = self._predict_others(self._factors[:, [number]] * self._moments)
        return np.asarray(self._targets[self.others] - values)

    def fold_errors(self, places: Indices) -> Iterator[Float64]:
        """Yield, for each alpha, the errors at some of the `used` rows of a fit to the rest."""
        vectors = self._vectors[places]
        for factors in self._factors.T:
            scaled = vectors * factors
            yield np.linalg.solve(scaled @ vectors.T, scaled @ self._moments) / self._roots[places]


class KernelSpectrum(Spectrum):
    """The eigenpairs of the kernel matrix."""

    def _decompose(self) -> tuple[Float64, Float64, Float64]:
        problem, weights = self._problem, self._problem.weights[self.used]
        K = np.asarray(self._gram.block(self.used if len(self.others) else ALL), np.float64)
        self._means = problem.fit_intercept * (weights / weights.sum()) @ K
        values, vectors = np.linalg.eigh(self._reduce(self._reduce(K).T))
        # The intercept may have taken the largest eigenvalue away, but not its rounding.
        noise = EPSILON * np.abs(values).max(initial=abs(float(self._means @ weights)))
        return values, vectors, relative(noise, values[:, None] + problem.alphas)

    def _predict_others(self, solution: Float64) -> Float64:
        coefficients = self._roots * (self._vectors @ solution)
        values = self._gram.product(coefficients, self.others, self.used)
        return np.asarray(values - self._means @ coefficients)

    def model(self, alphas: Float64) -> Expansion:
        """Return the model with an alpha for each target, but for its intercept."""
        coefficients = np.zeros(self._targets.shape)
        solution = divide_or_zero(self._moments, self._values[:, None] + alphas)
        coefficients[self.used] = self._roots * (self._vectors @ solution)
        return Expansion(coefficients, np.zeros(len(alphas)))


class FeatureSpectrum(Spectrum):
    """The same from the explicit features, whose small columns the kernel matrix rounds away."""

    def _decompose(self) -> tuple[Float64, Float64, Float64]:
        problem = self._problem
        features = ExplicitFeatures(self._gram, problem.fit_intercept)
        centred = features.rows(np.arange(self._gram.size), features.size)
        centred -= problem.mean(centred)
        reduced = self._reduce(centred[self.used])
        # Zero columns complete the eigenvectors, if the rows outnumber the features.
        reduced = np.pad(reduced, ((0, 0), (0, max(len(reduced) - features.size, 0))))
        vectors, roots, axes, errors = graded_svd(reduced, problem.alphas.min())
        self._others = centred[self.others] @ axes[: features.size] * roots
        totals = np.sqrt(roots[:, None] ** 2 + problem.alphas)
        return roots**2, vectors, relative(errors[:, None], totals)

    def _predict_others(self, solution: Float64) -> Float64:
        return np.asarray(self._others @ solution)
