"""Randomly pivoted Cholesky: a low-rank factor of a kernel matrix from a few of its rows.

Each pivot is drawn in proportion to the diagonal that the factor does not yet explain (Chen,
Epperly, Tropp and Webber, "Randomly pivoted Cholesky"). Drawing a block of candidates and thinning
it by rejection keeps that distribution and puts the work into matrix products (Epperly, Tropp and
Webber, "Embrace rejection: kernel matrix approximation by accelerated randomly pivoted Cholesky").
"""

import numpy as np

from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import inverse_lower
from gramian._runtime import tuning
from gramian._types import ALL, Float64, Floats, Indices

# Shares of a row's diagonal: what rounding leaves of it, and what rounding cannot take from it.
_FLOAT64_LIMITS = (1e-13, 1e-4)
_FLOAT32_LIMITS = (1e-5, 1e-2)


class PivotedCholesky:
    """A factor F of at most `capacity` rows, with F' F close to the Gram matrix.

    Its rows count in proportion to their `weights`. The factor may be in `float32`.
    """

    def __init__(
        self,
        gram: GramMatrix,
        weights: Float64,
        capacity: int,
        random: np.random.RandomState | np.random.Generator,
        *,
        float32: bool = False,
    ) -> None:
        self._gram, self._weights, self._random, self._float32 = gram, weights, random, float32
        self._explained, self._overshot = _FLOAT32_LIMITS if float32 else _FLOAT64_LIMITS
        self.diagonal = gram.diagonal
        self.unexplained = self.diagonal.clip(min=0)
        self._rows: Floats = np.empty((capacity, gram.size), np.float32 if float32 else float)
        self.pivots: Indices = np.empty(0, np.intp)
        # Once the matrix shows that it is indefinite, the factor stays as it was.
        self.indefinite = bool(self.diagonal.min() < 0 or not self.diagonal.any())

    @property
    def factor(self) -> Floats:
        """F, with a row for each pivot."""
        return self._rows[: len(self.pivots)]

    @property
    def unexplained_trace(self) -> float:
        """The weighted trace of K - F' F."""
        return float(self._weights @ self.unexplained)

    @property
    def can_grow(self) -> bool:
        """Whether there is room for another pivot, and use for one."""
        has_room = len(self.pivots) < len(self._rows)
        return has_room and not self.indefinite and self.unexplained_trace > 0

    def grow(self) -> None:
        """Draw one block of candidates, and add those that are accepted."""
        chances = self._weights * self.unexplained
        count = min(tuning.PIVOT_CANDIDATES, 2 * len(self._rows))
        candidates = self._random.choice(len(chances), count, p=chances / chances.sum())
        accepted, triangle = self._thin(candidates)
        new, rank = candidates[accepted], len(self.pivots)
        if len(new) == 0:
            return
        values = self._gram.block(new, ALL, float32=self._float32)
        values -= self.factor[:, new].T @ self.factor
        inverse = inverse_lower(triangle).astype(values.dtype)
        rows = np.matmul(inverse, values, out=self._rows[rank : rank + len(new)])
        left = self.unexplained - np.einsum("ij,ij->j", rows, rows)
        if (left < -self._overshot * self.diagonal).any():
            self.indefinite = True
            return
        left[new] = 0
        self.unexplained = np.where(left > self._explained * self.diagonal, left, 0.0)
        self.pivots = np.concatenate([self.pivots, new])

    def _thin(self, candidates: Indices) -> tuple[list[int], Float64]:
        """Return the positions of the accepted candidates, and the Cholesky factor among them."""
        known = self.factor[:, candidates].astype(np.float64)
        block = self._gram.block(candidates, candidates)
        block -= known.T @ known
        left = block.diagonal().copy()
        noise = self._explained * self.diagonal[candidates]
        self.unexplained[candidates[left <= noise]] = 0
        thresholds = np.maximum(self._random.random(len(left)) * left, noise)
        factor = np.zeros(block.shape)
        accepted: list[int] = []
        for position, threshold in enumerate(thresholds):
            rank = len(accepted)
            if left[position] > threshold and len(self.pivots) + rank < len(self._rows):
                row = block[position] - factor[:rank, position] @ factor[:rank]
                factor[rank] = row / np.sqrt(left[position])
                left -= factor[rank] ** 2
                accepted.append(position)
        return accepted, np.tril(factor[: len(accepted), accepted].T)
