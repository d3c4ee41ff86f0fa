"""A few eigenpairs of a large Gram matrix: where to start, in which precision, when to stop."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from gramian._linalg.dense import EPSILON, FLOAT32_EPSILON
from gramian._linalg.lanczos import BlockLanczos
from gramian._runtime import tuning
from gramian._runtime.blas import blas_threads
from gramian._runtime.progress import Report, no_report
from gramian._types import Float64, Floats, Operator
from gramian.decomposition._centred_gram import CentredGram

# The tolerance from which float32 kernel values can be enough.
FLOAT32_TOLERANCE = 1e-5


def block_width(count: int) -> int:
    """Return the size of a block: the wanted vectors, and guards that widen their gap."""
    return count + max(6, count // 4)


def block_size(gram: CentredGram, width: int) -> int:
    """Return how many vectors to multiply at a time.

    A narrow block takes more passes and fewer vectors in all, so it pays where kernel values cost
    little.
    """
    if gram.kernel.takes_objects:
        return width
    if gram.size <= tuning.CACHED_ROWS and not gram.kernel.is_linear:
        block = tuning.NARROW_BLOCK * math.ceil(width / 64)
    elif not gram.is_tiled or _is_stored(gram) or gram.size < tuning.MANY_ROWS:
        block = 2 * tuning.NARROW_BLOCK * math.ceil(width / 96)
    elif gram.is_expensive() or width < 96:  # a wide block starts from a sample
        return width
    else:
        block = max(4 * tuning.NARROW_BLOCK, width // 8)
    return block if 3 * block <= 2 * width else width


def _is_stored(gram: CentredGram) -> bool:
    return gram.stored_share() >= 2 / 3


@dataclass
class Iteration:
    """One search for the `count` leading eigenpairs.

    A pair is done when its residual is under `tolerance` times the distance from its eigenvalue to
    the last one of the block. That bounds the angle between the vector and the block's true
    eigenspace (Davis and Kahan, 1970), however flat the spectrum is.
    """

    gram: CentredGram
    count: int
    tolerance: float
    max_steps: int
    rng: np.random.Generator
    report: Report = no_report
    steps: int = 0
    converged: bool = False
    # Whether float32 kernel values proved accurate enough for the result.
    float32: bool = False
    # The last Ritz values of the whole block.
    estimates: Float64 = field(init=False)

    def run(self) -> tuple[Float64, Float64]:
        """Return the eigenvalues, largest first, and the eigenvectors as columns."""
        gram, width = self.gram, block_width(self.count)
        # From some width on, NumPy's share of the work is too large to leave to one thread.
        with blas_threads(gram.is_tiled and width < 256):
            is_large = gram.is_tiled and gram.size >= tuning.MANY_ROWS
            block = block_size(gram, width)
            start = self.rng.random((block, gram.size)) - 0.5
            may_try_float32 = self.tolerance >= FLOAT32_TOLERANCE or not _is_stored(self.gram)
            if is_large and gram.size >= 40 * width:
                if _is_stored(self.gram):
                    # Passes are cheap, and computing the values a second time would not be.
                    sample, pilot = self._solve_sample(start)
                    may_try_float32 |= replace(self, gram=sample)._is_above_float32_noise(pilot)
                elif block == width:
                    start = self._extend(*self._solve_sample(start), start)
            if is_large and self.max_steps > 1 and may_try_float32 and self._fits_float32():
                solver = self._iterate(start, float32=True)
                if not self._is_accurate_in_float32(solver):
                    start = solver.vectors(width)
                    del solver  # frees its basis and stored kernel values
                    solver = self._iterate(start, float32=False)
            else:
                solver = self._iterate(start, float32=False)
            self.estimates = solver.values[:width]
            vectors = solver.polished_vectors if gram.kernel.is_definite else solver.vectors
            return solver.values[: self.count], vectors(self.count).T

    def _iterate(self, start: Float64, *, float32: bool) -> BlockLanczos:
        multiply = self.gram.measuring_operator(float32=float32)
        solver = self._converge(multiply, start, float32)
        margins = np.clip(1e-3 / self.tolerance, 10, 1e3) * self._tolerances(solver)[: self.count]
        run = solver.first_full_run(margins, self.gram.zero_level(solver.values[0]))
        if run is None or not self.converged:
            return solver
        self.converged = False
        if self.steps >= self.max_steps - float32:
            return solver
        # A wide block keeps what is known, and looks for more copies in random directions.
        known = solver.vectors(min(run + len(start), self.count))
        start = self.rng.random((solver.width, self.gram.size)) - 0.5
        start[: len(known)] = known
        del solver
        return self._converge(multiply, start, float32)

    def _converge(self, multiply: Operator, start: Float64, float32: bool) -> BlockLanczos:
        solver = BlockLanczos(multiply, start, block_width(self.count), self.rng)
        self.float32, self.converged, tolerances = float32, False, None
        # Float32 leaves a step for float64.
        while not self.converged and self.steps < self.max_steps - float32:
            room = self.max_steps - float32 - self.steps
            used = solver.step(tolerances, room * solver.width)
            self.steps += min(room, math.ceil(used / solver.width))
            tolerances = self._tolerances(solver)
            excess = float((solver.residuals / tolerances)[: self.count].max())
            self.converged = excess <= 1
            self.report(self.steps, excess * self.tolerance)
        return solver

    def _goals(self, solver: BlockLanczos) -> Float64:
        values = solver.values[: solver.width]
        return np.asarray(self.tolerance * (values - max(values[-1], 0)))

    def _tolerances(self, solver: BlockLanczos) -> Float64:
        """Return the residual at which each vector of the block needs no more work."""
        gram, values = self.gram, solver.values[: solver.width]
        if self.float32:  # leaves half of the goal for the rounding errors that float64 will show
            goals, floor = self._goals(solver) / 2, gram.noise(values, FLOAT32_EPSILON) / 4
        else:
            goals, floor = self._goals(solver), 4 * gram.noise(values[0], EPSILON)
        tolerances = np.maximum(goals, floor + np.finfo(np.float64).tiny)
        zero = gram.zero_level(values[0])
        tolerances[(values < zero) & (tolerances < zero)] = zero
        tolerances[self.count :] = 1e4 * tolerances[self.count - 1]
        return np.asarray(tolerances)

    def _is_above_float32_noise(self, solver: BlockLanczos) -> bool:
        noise = self.gram.noise(solver.values[: self.count], FLOAT32_EPSILON)
        return bool((noise <= self._goals(solver)[: self.count]).all())

    def _is_accurate_in_float32(self, solver: BlockLanczos) -> bool:
        if not (self.converged and self._is_above_float32_noise(solver)):
            return False
        return self.tolerance >= FLOAT32_TOLERANCE or (
            _is_stored(self.gram) and self._meets_goals_in_float64(solver)
        )

    def _meets_goals_in_float64(self, solver: BlockLanczos) -> bool:
        """Measure the true residuals where the vectors peak, and on a sample of the other rows."""
        gram, vectors = self.gram, np.ascontiguousarray(solver.vectors(self.count).T)
        size = gram.size // 40
        by_height = np.argsort(-np.abs(vectors).max(axis=1))
        rows = np.r_[by_height[:size], self.rng.choice(by_height[size:], 2 * size, replace=False)]
        residuals = gram.product(vectors, rows) - gram.means @ vectors
        squares = np.square(residuals - solver.values[: self.count] * vectors[rows])
        totals = squares[:size].sum(axis=0) + (gram.size - size) * squares[size:].mean(axis=0)
        # The margin covers the sampling error many times over.
        return bool((np.sqrt(totals) <= 0.75 * self._goals(solver)[: self.count]).all())

    def _fits_float32(self) -> bool:
        return bool(1e-10 < np.abs(self.gram.diagonal).max() < 1e10)

    def _solve_sample(self, noise: Float64) -> tuple[CentredGram, BlockLanczos]:
        """Find approximate eigenpairs of a tenth of the rows."""
        gram, width = self.gram, block_width(self.count)
        rows = np.sort(self.rng.choice(gram.size, max(gram.size // 10, 8 * width), replace=False))
        sample = CentredGram(gram.kernel, gram.X[rows])
        pilot = Iteration(sample, self.count, 1e-3, 3, self.rng)
        return sample, pilot._converge(
            sample.measuring_operator(float32=False), noise[:, : len(rows)], float32=False
        )

    def _extend(self, sample: CentredGram, pilot: BlockLanczos, noise: Float64) -> Float64:
        """Extend a sample's eigenvectors to all rows. As a start, that saves about two passes.

        The noise stays in, to bring along any direction that the sample has missed.
        """
        vectors = np.ascontiguousarray(pilot.vectors(len(noise)).T)
        extended = self.gram.kernel.matmul(self.gram.X, sample.X, vectors).T
        return _unit_rows(extended) + 0.1 * _unit_rows(noise)


def _unit_rows(rows: Floats) -> Float64:
    rows = np.array(rows, order="C")
    rows -= rows.mean(axis=1)[:, None]
    rows /= np.abs(rows).max() or 1.0
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1), EPSILON)[:, None])
