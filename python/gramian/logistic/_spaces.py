"""The sets of functions that a logistic model is sought in.

A function is an array with a column for each output. Its last row is the intercept, and the space
gives the other rows their meaning. Each space has a *coarse* part: a few functions that
carry most of the curvature, in which the Hessian is small enough to invert.
"""

from abc import ABC, abstractmethod

import numpy as np

from gramian._gram.matrix import GramMatrix
from gramian._linalg.curvature import Curvature
from gramian._linalg.dense import divide_or_zero, inverse_lower
from gramian._lowrank.features import Features, LandmarkFeatures, LinearFeatures
from gramian._lowrank.partial_cholesky import PartialCholesky
from gramian._lowrank.pivoted_cholesky import PivotedCholesky
from gramian._runtime import tuning
from gramian._runtime.blas import blas_threads
from gramian._types import Float64, Floats, Indices, Operator
from gramian.logistic._class_hessians import class_solver

# Of the log loss, which curves by a quarter at most.
_TYPICAL_CURVATURE = 0.125


class IndefiniteKernelError(ArithmeticError):
    """The kernel matrix is indefinite, or so badly scaled that rounding makes it act that way."""


def agree(values: Floats, expected: Floats, tol: float) -> bool:
    """Tell whether two computations of a function's values are close enough for `tol`."""
    return bool(np.abs(values - expected).max() <= max(tol, 1e-6) * (1 + np.abs(expected).max()))


class FunctionSpace(ABC):
    """Functions on the training rows, with the kernel's norm."""

    # The rows of a function, without the intercept.
    size: int
    coarse_rank: int
    is_tiled: bool

    @abstractmethod
    def values(self, f: Float64) -> Floats:
        """Return the values at the training rows, for a function without its intercept."""

    @abstractmethod
    def combine(self, R: Float64) -> Floats:
        """Return the sum over the training rows of ``R[i] k(x_i, .)``, projected on the space."""

    @abstractmethod
    def dot(self, f: Floats, g: Floats) -> float:
        """Return the inner product, summed over the outputs, of functions without intercepts."""

    @abstractmethod
    def preconditioner(self, diagonal: Float64, fit_intercept: bool) -> Operator:
        """Return nearly the inverse Hessian, given the loss's curvature for each row and class."""

    def normal_product(self, f: Float64, curvature: Curvature) -> Float64:
        """Return the loss's Hessian times f. It may be inexact, which does not move the optimum."""
        return curvature.between(self.values, self.combine, f)

    def note_iterations(self, count: int) -> bool:
        """Learn what the last step cost, and tell whether a better preconditioner is now due."""
        return False

    def note_negative_norm(self) -> None:  # noqa: B027
        """Raise `IndefiniteKernelError`, unless only rounding can make a squared norm negative."""


class SplitSpace(FunctionSpace):
    """A space whose coarse functions are orthonormal, and whose other ones have a single scale."""

    # Training rows that every sample should include.
    landmarks: Indices
    # The largest value of the kernel, if it is known.
    peak = np.inf

    def preconditioner(self, diagonal: Float64, fit_intercept: bool) -> Operator:
        def values_at(rows: Indices) -> Floats:
            values = self.coarse_values(rows)
            return np.hstack([values, np.full((len(rows), 1), fit_intercept, values.dtype)])

        solve = class_solver(values_at, self.coarse_rank, diagonal, self.landmarks, self.peak)
        fine = 1 / (1 + self.fine_curvature(diagonal))

        def precondition(f: Float64) -> Floats:
            solved = np.asarray(solve(np.vstack([self.to_coarse(f[:-1]), f[-1]])), np.float64)
            return np.vstack([self.with_coarse(fine * f[:-1], solved[:-1]), solved[-1]])

        return precondition

    @abstractmethod
    def coarse_values(self, rows: Indices) -> Floats:
        """Return the values of the coarse functions at some rows."""

    @abstractmethod
    def to_coarse(self, f: Float64) -> Floats:
        """Return the inner products of f with the coarse functions."""

    @abstractmethod
    def with_coarse(self, f: Float64, coordinates: Float64) -> Floats:
        """Return f with these coordinates in place of its coarse part."""

    @abstractmethod
    def fine_curvature(self, weights: Float64) -> Float64:
        """Estimate the largest curvature outside the coarse part, for each column of weights."""


def _affordable_rank(iteration_cost: float, width: int) -> int:
    """Return the size of the coarse part whose Hessians cost about one iteration."""
    balanced = (iteration_cost / (2 * tuning.SAMPLES_PER_FUNCTION)) ** (1 / 3)
    return int(max(tuning.SMALL_RANK / 2, balanced) / width ** (1 / 3))


def _raised_rank(rank: int, unexplained_trace: float) -> int:
    """Raise a rank that leaves much unexplained: its many iterations justify larger Hessians."""
    curvature = _TYPICAL_CURVATURE * unexplained_trace / rank
    return int(rank * min(max(curvature, 1) ** (1 / 6), tuning.MOST_RAISED))


class FeatureSpace(FunctionSpace):
    """Linear functions of explicit features."""

    _features: Features
    # The same, in float32 if that is exact enough.
    _fast: Features

    def values(self, f: Float64) -> Floats:
        return self._features.apply(f)

    def combine(self, R: Float64) -> Floats:
        return self._features.adjoint(R)

    def normal_product(self, f: Float64, curvature: Curvature) -> Float64:
        return self._fast.normal_product(f, curvature)

    def dot(self, f: Floats, g: Floats) -> float:
        return float(np.vdot(f, g))


class LandmarkSpace(FeatureSpace, SplitSpace):
    """Linear functions of landmark features. The leading features are the coarse part."""

    def __init__(self, landmarks: LandmarkFeatures, width: int, weights: Float64) -> None:
        features = landmarks.consistent(weights.sum())
        self._features, self.size, self.is_tiled = features, features.size, features.is_tiled
        self._fast = (
            features if isinstance(features, LinearFeatures) else features.in_float32(weights)
        )
        self.landmarks, self.peak = np.empty(0, np.intp), landmarks.peak
        rank = self.size
        if isinstance(features, LandmarkFeatures):
            rank = _affordable_rank(2 * self._fast.product_cost(width), width)
        if rank < self.size:
            # The values of a few random fine functions tell how large such functions are.
            signs = np.random.default_rng(0).choice(np.array([-0.5, 0.5]), (self.size, 4))
            signs[:rank] = 0
            self._unexplained = np.square(self._fast.apply(signs)).sum(axis=1)
            rank = _raised_rank(rank, float(weights @ self._unexplained))
        self.coarse_rank = min(rank, self.size)

    def coarse_values(self, rows: Indices) -> Floats:
        return self._fast.rows(rows, self.coarse_rank)

    def to_coarse(self, f: Float64) -> Floats:
        return f[: self.coarse_rank]

    def with_coarse(self, f: Float64, coordinates: Float64) -> Floats:
        return np.vstack([coordinates, f[self.coarse_rank :]])

    def fine_curvature(self, weights: Float64) -> Float64:
        if self.coarse_rank == self.size:
            return np.zeros(weights.shape[1])
        return np.asarray(self._unexplained @ weights / self.coarse_rank)


class LinearSpace(FeatureSpace):
    """Linear functions of columns of any scale. The largest columns are the coarse part.

    That part starts with what the classes' Hessians can afford, and grows while steps are slow.
    """

    _features: LinearFeatures

    def __init__(self, features: LinearFeatures, width: int, weights: Float64) -> None:
        self._features, self.size, self.is_tiled = features, features.size, False
        self._width, self._row_count = width, len(weights)
        self._iteration_cost = 2 * features.product_cost(width) + tuning.PYTHON_STEP
        # What the slow steps so far have earned for a preconditioner.
        self._budget = 0.0
        self.coarse_rank = self._affordable_rank()
        self._fast = features if self.coarse_rank == self.size else features.in_float32(weights)

    def note_iterations(self, count: int) -> bool:
        self._budget += max(count - 15, 0) * self._iteration_cost / 2
        previous, self.coarse_rank = self.coarse_rank, self._affordable_rank()
        return self.coarse_rank > previous

    def preconditioner(self, diagonal: Float64, fit_intercept: bool) -> Operator:
        features, no_rows = self._features, np.empty(0, np.intp)
        if self.coarse_rank == self.size:

            def values_at(rows: Indices) -> Floats:
                constant = np.full((len(rows), 1), float(fit_intercept))
                return np.hstack([features.rows(rows, self.size), constant])

            return class_solver(values_at, self.size, diagonal, no_rows)
        # Outside the coarse part, the classes share their curvature but for a factor.
        shared = diagonal.mean(axis=1)
        factor = PartialCholesky(features, shared + 1e-100, 1.0, self.coarse_rank, fit_intercept)
        solve = class_solver(factor.block.__getitem__, len(factor.pivots) - 1, diagonal, no_rows)
        fine = 1 + factor.remainders[:, None] * divide_or_zero(diagonal.sum(axis=0), shared.sum())
        return lambda f: factor.solve_rest(f, np.asarray(solve(f[factor.pivots]), float), fine)

    def _affordable_rank(self) -> int:
        def hessians_cost(rank: int) -> float:
            rows = min(
                self._row_count, max(tuning.SAMPLES_PER_FUNCTION * rank, tuning.FEWEST_SAMPLES)
            )
            return self._width * rank**2 * (rows + 2 * rank)

        def fits(values: int) -> bool:
            return values < 4 * tuning.BLOCK_VALUES or tuning.has_room(64 * values)

        size, rank = self.size, tuning.FEWEST_PIVOTS
        is_cheap = hessians_cost(size) <= 2 * self._budget + 4 * self._iteration_cost
        if size <= 4 * rank or (is_cheap and fits((self._width + 8) * size**2)):
            return size
        while (
            (larger := 2 * rank) < size / 2
            and hessians_cost(larger) + self._features.product_cost(larger) <= self._budget
            and fits(larger * (self._row_count + size + self._width * larger))
        ):
            rank = larger
        return rank


def coarse_factor(gram: GramMatrix, weights: Float64, width: int) -> PivotedCholesky:
    """Return as many pivots as pay for themselves in a `KernelSpace`."""
    row_count, budget = gram.size, tuning.PASSES_FOR_PIVOTS * gram.operator_costs(width)[1]
    rank = min(_affordable_rank(2 * budget, width), int((budget / row_count) ** 0.5))
    rank = max(rank, tuning.SMALL_RANK)
    max_rank = tuning.cap_value_count(tuning.FACTOR_VALUES) // row_count + 1
    capacity = min(row_count, tuning.MOST_RAISED * rank, max_rank)
    cholesky = PivotedCholesky(gram, weights, capacity, np.random.default_rng(0))
    with blas_threads(gram.is_tiled, work=row_count * rank**2):
        while cholesky.can_grow:
            cholesky.grow()
            count, trace = len(cholesky.pivots), cholesky.unexplained_trace
            # Curvature well below the penalty's 1 no longer matters.
            is_enough = row_count > tuning.SMALL_RANK and _TYPICAL_CURVATURE * trace < count / 20
            if is_enough or count >= _raised_rank(rank, trace):
                break
    return cholesky


class KernelSpace(SplitSpace):
    """All sums of ``c[i] k(x_i, .)``. A function holds c and, below it, its values K c.

    The pivots of a Cholesky factor span the coarse part.
    """

    def __init__(self, gram: GramMatrix, cholesky: PivotedCholesky) -> None:
        if cholesky.indefinite:
            raise IndefiniteKernelError
        self._count = gram.size
        self.size, self.landmarks = 2 * self._count, cholesky.pivots
        self.coarse_rank, self.is_tiled = len(cholesky.pivots), gram.is_tiled
        self._operator = gram.operator()
        self._factor, self._unexplained = cholesky.factor, cholesky.unexplained
        # Row j holds the coefficients, on the pivots, of coarse function j.
        self._coarse = inverse_lower(np.tril(self._factor[:, self.landmarks].T).astype(np.float64))

    def coefficients(self, f: Float64, tol: float) -> Float64:
        """Return c, after checking that rounding has not parted it from its values."""
        c, values = f[: self._count].copy(), f[self._count :]
        if not agree(self._operator(c), values, tol):
            raise IndefiniteKernelError
        return c

    def values(self, f: Float64) -> Floats:
        return f[self._count :]

    def combine(self, R: Float64) -> Floats:
        return np.vstack([R, self._operator(R)])

    def dot(self, f: Floats, g: Floats) -> float:
        return float(np.vdot(f[: self._count], g[self._count :]))

    def coarse_values(self, rows: Indices) -> Floats:
        return self._factor.take(rows, axis=1).T

    def to_coarse(self, f: Float64) -> Floats:
        return np.asarray(self._coarse @ f[self._count + self.landmarks])

    def with_coarse(self, f: Float64, coordinates: Float64) -> Floats:
        change, f = coordinates - self.to_coarse(f), f.copy()
        f[self.landmarks] += self._coarse.T @ change
        f[self._count :] += (change.T @ self._factor).T
        return f

    def fine_curvature(self, weights: Float64) -> Float64:
        return np.asarray(self._unexplained @ weights / max(self.coarse_rank, 1))

    def note_negative_norm(self) -> None:
        raise IndefiniteKernelError
