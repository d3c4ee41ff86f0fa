"""The leading eigenpairs of a centred Gram matrix, by the route that is expected to cost least."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gramian._checks import is_sparse
from gramian._linalg.dense import column_dots, has_large_values
from gramian._linalg.lanczos import basis_capacity
from gramian._linalg.scales import spreads_differ
from gramian._runtime import tuning
from gramian._runtime.process import memory_limit
from gramian._runtime.progress import Report
from gramian._runtime.tuning import require_memory
from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64
from gramian.decomposition._centred_gram import CentredGram
from gramian.decomposition._deflation import RESOLVED, deflated_components
from gramian.decomposition._direct import dense_eigenpairs, factor_eigenpairs, is_small_share
from gramian.decomposition._iterative import (
    FLOAT32_TOLERANCE,
    Iteration,
    block_size,
    block_width,
)
from gramian.decomposition._shift_invert import inverted_eigenpairs

_DEFAULT_TOLERANCE = 1e-6


class Route(NamedTuple):
    """A way to the eigenpairs. Only the ratios between estimates of `seconds` matter."""

    name: Literal["covariance", "dense", "krylov"]
    seconds: float
    memory: int


def _eigh_seconds(size: int, count: int) -> float:
    return (5e-11 * size**3 + 4e-8 * size**2) * (1 if is_small_share(count, size) else 2)


def _routes(gram: CentredGram, count: int) -> list[Route]:
    """List the routes that apply, cheapest first."""
    n, width = gram.size, block_width(count)
    dense_seconds = _eigh_seconds(n, count)
    routes = [Route("dense", dense_seconds, 8 * n * n * (3 if is_small_share(count, n) else 5))]
    product_seconds = n * n * (1e-10 + 1.2e-11 * width)
    if gram.kernel.is_linear:
        d = gram.X.shape[1]
        routes[0] = routes[0]._replace(seconds=dense_seconds + 1e-11 * n * gram.X.size)
        product_seconds = gram.X.size * (1e-9 + (1e-9 if is_sparse(gram.X) else 3e-11) * width)
        if d < n:
            seconds = n * d * (3e-9 + 1e-11 * d) + _eigh_seconds(d, count)
            routes.append(Route("covariance", seconds, 8 * (2 * n * (d + count) + 5 * d * d)))
    if (capacity := basis_capacity(n, width)) >= 3 * width:
        seconds = 2e-4 + product_seconds + 3e-10 * n * width**2 + _eigh_seconds(3 * width, width)
        memory = 8 * (n * (3 * capacity // 2 + 5 * width) + 5 * capacity**2)
        seconds *= tuning.TYPICAL_STEPS / (4 if block_size(gram, width) < width else 1)
        routes.append(Route("krylov", seconds, memory))
    return sorted(routes, key=lambda route: route.seconds)


@dataclass
class Spectrum:
    """Finds eigenpairs with positive eigenvalues: largest first, as columns, with fixed signs."""

    gram: CentredGram
    may_iterate: bool
    tol: float
    max_iter: int | None
    rng: np.random.Generator
    report: Report
    feature_names: Any = None
    steps: int = 0
    # Whether float32 kernel values were accurate enough.
    float32: bool = False
    # Those of the linear kernel, if they cannot be had from the eigenvectors.
    axes: Float64 | None = None

    def leading(self, count: int) -> tuple[Float64, Float64]:
        """Return `count` eigenpairs, or all the positive ones if there are fewer."""
        gram = self.gram
        values, vectors = self._positive_pairs(count)
        is_short = len(values) < (
            min(count, gram.size - 1, gram.X.shape[1]) if gram.kernel.is_linear else count
        )
        is_inexact = len(values) > 0 and values[:count][-1] < RESOLVED * values[0]
        if is_short or is_inexact:
            advice = gram.scaling_advice(self.feature_names)
            if (
                gram.kernel.is_linear
                and (advice or spreads_differ(gram.X))
                and (not is_sparse(gram.X) or math.prod(gram.X.shape) <= tuning.DENSIFIED_VALUES)
            ):
                values, vectors, axes = deflated_components(
                    gram,
                    (values, vectors),
                    count,
                    lambda rest, wanted: replace(self, gram=rest)._positive_pairs(wanted),
                )
                signed = _fix_signs(vectors)
                self.axes = axes * np.sign(column_dots(signed, vectors))
                return values, signed
            if (
                is_short
                and advice
                and count < gram.size
                and gram.kernel.is_native
                and has_large_values(gram.diagonal)
            ):
                emit_warning(
                    f"KernelPCA found only {len(values)} of {count} components: rounding errors "
                    f"may hide the others. {advice}",
                    ConvergenceWarning,
                )
        return values[:count].copy(), _fix_signs(vectors[:, :count])

    def explaining(self, share: float) -> tuple[Float64, Float64, float]:
        """Return the fewest eigenpairs that hold a share of the variance, and the variance."""
        gram = self.gram
        # Negative eigenvalues would hide part of the variance from the trace.
        count = min(16, gram.size) if gram.kernel.is_definite else gram.size
        while True:
            values, vectors = self._positive_pairs(count)
            missing = share * (total := self.variance(values)) - values.sum()
            if missing <= 0 or len(values) < count or count == gram.size:
                count = int(np.searchsorted(np.cumsum(values), share * total)) + 1
                return values[:count].copy(), _fix_signs(vectors[:, :count]), total
            # No later eigenvalue is larger than the last, so at least this many are missing.
            count = min(2 * (len(values) + math.ceil(missing / values[-1])), gram.size)

    def variance(self, values: Float64) -> float:
        """Return the trace, or the sum of these eigenvalues if negative ones leave it smaller."""
        return max(self.gram.trace, float(values.sum()))

    def _positive_pairs(self, count: int) -> tuple[Float64, Float64]:
        if self.gram.kernel.is_linear:
            count = min(count, self.gram.X.shape[1])
        values, vectors = self._solve(count)
        rank = np.count_nonzero(values > self.gram.zero_level(values.max(initial=0)))
        return values[:rank], vectors[:, :rank]

    def _solve(self, count: int) -> tuple[Float64, Float64]:
        route, *others = self._feasible_routes(count)
        found = None
        if route.name == "krylov":
            # By default, a stubborn spectrum goes to a factorisation once that has become cheaper.
            fallback = others[0] if others and self.max_iter is None else None
            limit = self.max_iter or max(1000, self.gram.size)
            if fallback:
                share = fallback.seconds / route.seconds / (8 if fallback.name == "dense" else 1)
                limit = round(tuning.TYPICAL_STEPS * max(3, share))
            default = FLOAT32_TOLERANCE if self.gram.has_float32_input else _DEFAULT_TOLERANCE
            iteration = Iteration(
                self.gram, count, self.tol or default, limit, self.rng, self._report
            )
            pairs = iteration.run()
            self.steps, self.float32 = self.steps + iteration.steps, iteration.float32
            if iteration.converged:
                return pairs
            if fallback is None:
                emit_warning(
                    f"KernelPCA did not converge in {limit} iterations, which happens where "
                    "eigenvalues lie close together. Raise max_iter or tol, or use "
                    "eigen_solver='dense'.",
                    ConvergenceWarning,
                )
                return pairs
            route = fallback
            if route.name == "dense" and 40 * count < self.gram.size:
                found = inverted_eigenpairs(
                    self.gram, iteration.estimates, count, iteration.tolerance, self.rng
                )
        if route.name == "covariance":
            found = factor_eigenpairs(self.gram, self.gram.features(), count)
        self.steps, self.float32 = self.steps + 1, False
        found = found or dense_eigenpairs(self.gram, count)
        self.report(self.steps, None)
        return found

    def _report(self, steps: int, residual: float | None) -> None:
        self.report(self.steps + steps, residual)

    def _feasible_routes(self, count: int) -> list[Route]:
        n = self.gram.size
        routes = [r for r in _routes(self.gram, count) if self.may_iterate or r.name != "krylov"]
        least = min(route.memory for route in routes)
        require_memory(
            least,
            f"Kernel PCA with {'all' if count == n else f'{count:,}'} components of {n:,} rows",
            "Set n_components to a small integer, with eigen_solver='auto', which never needs the "
            "whole Gram matrix; or apply PCA to the features from Nystroem.",
        )
        limit = max(least, tuning.cap_to_rlimits(memory_limit(), fraction=0.5))
        return [route for route in routes if route.memory <= limit]


def _fix_signs(vectors: Float64) -> Float64:
    """Make each column's largest entry positive: the first one, if symmetry makes several tie."""
    sizes = np.abs(vectors)
    rows = (sizes >= (1 - 1e-5) * sizes.max(axis=0)).argmax(axis=0)
    signs = np.sign(vectors[rows, np.arange(len(rows))])
    return np.asarray(np.multiply(vectors, signs, order="C"))
