"""The dual problems of an SVM as the core takes them, and their solutions."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gramian import _core
from gramian._gram.specification import Specification
from gramian._runtime.progress import Report
from gramian._types import Float64, Indices, Matrix

NO_VALUES = np.empty(0)
_NO_INDICES = np.empty(0, dtype=np.intp)


class Samples(NamedTuple):
    """The rows that have weight, sorted by class. cpp/svm/train.hpp describes the fields."""

    rows: Indices
    class_starts: Indices
    bounds: Float64
    targets: Float64 = NO_VALUES
    folds: Indices = _NO_INDICES
    weights: Float64 = NO_VALUES

    @classmethod
    def without_classes(cls, count: int, weights: Float64 | None) -> Samples:
        """Return the samples of a regression or one-class problem, bounded by their weights."""
        rows = np.arange(count) if weights is None else np.flatnonzero(weights)
        bounds = np.ones(count) if weights is None else weights[rows]
        return cls(rows, np.array([0, len(rows)]), bounds)

    def pairs(self) -> Iterator[tuple[Indices, Indices]]:
        """Yield the places of each problem's coefficients, in LIBSVM's layout."""
        classes = np.split(np.arange(len(self.rows)), self.class_starts[1:-1])
        if len(classes) == 1:
            yield np.zeros_like(classes[0]), classes[0]
        for a, b in combinations(range(len(classes)), 2):
            slots = np.repeat([b - 1, a], [len(classes[a]), len(classes[b])])
            yield slots, np.concatenate([classes[a], classes[b]])

    def support(self, coefficients: Float64) -> tuple[Indices, Indices, Float64]:
        """Return the support vectors' rows, where each class starts, and their coefficients."""
        used = np.flatnonzero(coefficients.any(axis=0))
        starts = np.searchsorted(used, self.class_starts)
        return self.rows[used], starts, coefficients.take(used, axis=1)


class Outcomes(NamedTuple):
    """One value for each pair of classes, or a single one. See cpp/svm/train.hpp."""

    intercept: Float64
    gap: Float64
    tolerance: Float64
    objective: Float64
    steps: Float64
    penalty: Float64
    slope: Float64
    offset: Float64
    scaled_gap: Float64


class Solved(NamedTuple):
    """The solutions at one value of C."""

    coefficients: Float64  # of all samples
    outcomes: Outcomes
    normals: Float64 | None = None


class Dual(NamedTuple):
    """All that the core's solver needs, apart from the rows."""

    formulation: str
    kernel: Specification
    samples: Samples
    penalties: list[float]
    nu: float
    epsilon: float
    tol: float
    step_limit: int
    cache_bytes: int
    shrinking: bool
    report: Report

    def solve(self, X: Matrix, start: Float64 | None, steps_before: int = 0) -> list[Solved]:
        """Solve for each C in turn."""
        settings = self._asdict()
        samples = settings.pop("samples")
        others = max(1, len(samples.class_starts) - 2)
        coefficients = np.zeros((len(self.penalties), others, len(samples.rows)))
        if start is not None:
            coefficients[0] = start
        settings["step_limit"] -= steps_before
        table = _core.train_svm(X=X, coefficients=coefficients, **samples._asdict(), **settings)
        if not np.isfinite(table).all():
            raise ValueError(
                "The solution is not finite. Scale X and y, or use a smaller C, gamma or degree. "
                "A fractional degree needs gamma * x.y + coef0 >= 0."
            )
        table[:, Outcomes._fields.index("steps")] += steps_before
        tables = table.reshape(len(self.penalties), -1, table.shape[1])
        return [
            Solved(matrix, Outcomes(*rows.T.copy()))
            for matrix, rows in zip(coefficients, tables, strict=True)
        ]


def worst_gap(path: list[Solved]) -> float:
    """Return the largest KKT gap."""
    return max(float(solved.outcomes.gap.max()) for solved in path)


def most_steps(path: list[Solved]) -> int:
    """Return the most steps that a problem has taken."""
    return max((int(solved.outcomes.steps.max()) for solved in path), default=0)
