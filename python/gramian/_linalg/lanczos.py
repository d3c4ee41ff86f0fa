"""Block Lanczos for the largest eigenvalues of a centred symmetric matrix.

The state is a Krylov decomposition (Stewart, "A Krylov-Schur algorithm for large eigenproblems",
2001): ``K Q = Q H + P B``, where Q has been multiplied by K and the *pending* block P has not. The
Ritz pairs come from H and their residuals from B. Each step multiplies only the directions of P
that still matter to some residual, so the passes get narrower as vectors converge.

A block that is wider than the number of pairs wanted takes the fewest passes over K, and misses no
copy of a repeated eigenvalue. A narrow one needs a third as many vectors in all, but finds only as
many copies as it has rows. Centring is implicit: every vector is kept orthogonal to the constant
one.

Vectors are rows here, which keeps each block contiguous.
"""

import math

import numpy as np

from gramian._linalg.dense import EPSILON
from gramian._types import Float64, Floats, Operator


def basis_capacity(n: int, width: int) -> int:
    """Return how many vectors of length n are kept for a block of `width`, before a restart."""
    return min(n - 1 - 2 * width, 4 * width + 96)


class BlockLanczos:
    """The Ritz pairs of a growing Krylov space.

    Parameters
    ----------
    multiply : callable
        Returns K @ V.
    start : ndarray of shape (block, n)
        The first block, of at most `width` rows.
    width : int
        The number of pairs to follow. `basis_capacity` must be at least three times this.
    rng : Generator
        Supplies new directions when the space becomes invariant.
    """

    # After a step: all Ritz values, largest first, and the residual norms of the first `width`.
    values: Float64
    residuals: Float64

    def __init__(
        self,
        multiply: Operator,
        start: Floats,
        width: int,
        rng: np.random.Generator,
    ) -> None:
        self._multiply, self._rng, self.width = multiply, rng, width
        self._block, n = start.shape
        self._capacity = basis_capacity(n, width)
        rows = self._capacity + self._block
        # The constant vector, then Q, then P.
        self._storage = np.empty((1 + rows, n))
        self._storage[0] = n**-0.5
        self._basis = self._storage[1:]
        self._basis[: self._block] = self._orthonormalise(start - start.mean(axis=1)[:, None], 0)
        # H, with B below it.
        self._projected = np.zeros((rows, self._capacity))
        self._size = 0

    def vectors(self, count: int) -> Float64:
        """Return the leading Ritz vectors."""
        return np.asarray(self._rotation[:, :count].T @ self._basis[: self._size])

    def polished_vectors(self, count: int) -> Float64:
        """Return the leading Ritz vectors after a power step, whose product is known already.

        That shrinks their errors if K has no negative eigenvalues. Pairs that are too inexact to
        stay orthonormal through it are left as they are.
        """
        values = self.values[:count]
        divisors = np.where(self.residuals[:count] < 1e-5 * values, values, np.inf)
        corrections = self._residual_coordinates()[:, :count] / divisors
        coordinates = np.vstack([self._rotation[:, :count], corrections])
        return np.asarray(coordinates.T @ self._basis[: self._pending.stop])

    def step(self, tolerances: Float64 | None, most: int) -> int:
        """Work on residuals above their tolerances; at first, on all. Return the vectors used.

        A narrow block is multiplied many times, up to about `most` vectors in all.
        """
        if self._block < self.width:
            # A restart frees half of the room, and the first step must yield enough Ritz values.
            room = self._capacity // (1 if tolerances is None else 2)
            wanted = min(self._vectors_needed(tolerances), most, room)
            least = self.width + 2 * self._block - self._size
            counts = [self._block] * max(1, max(wanted, least) // self._block)
        else:
            counts = [self.width if tolerances is None else self._bring_forward(tolerances)]
        if self._size + sum(counts) > self._capacity:
            self._restart()
        for count in counts:
            self._expand(count)
        size = self._size
        values, rotation = np.linalg.eigh(self._projected[:size, :size])
        self.values, self._rotation = values[::-1], np.ascontiguousarray(rotation[:, ::-1])
        self.residuals = np.asarray(np.hypot.reduce(self._residual_coordinates(), axis=0))
        return sum(counts)

    def _vectors_needed(self, tolerances: Float64 | None) -> int:
        """Guess how many more vectors it takes, since each look at the Ritz pairs is costly."""
        if tolerances is None:
            return int(1.75 * self.width + 7 * self._block)
        excess = self.residuals / tolerances
        # Towards the end, each pass gains about two thirds of a digit.
        passes = math.ceil(1.6 * math.log10(max(excess.max(), 1)))
        return int(max(passes * self._block, 1.5 * np.count_nonzero(excess > 1)))

    def first_full_run(self, margins: Float64, zero: float) -> int | None:
        """Find a leading value that a whole narrow block of them match. More may be hidden."""
        if self._block == self.width:
            return None
        first = self.values[: len(margins)]
        last = self.values[self._block - 1 :][: len(first)]
        return next(map(int, np.flatnonzero((first - last <= margins) & (first > zero))), None)

    @property
    def _pending(self) -> slice:
        return slice(self._size, self._size + self._block)

    def _residual_coordinates(self) -> Float64:
        coupling = self._projected[self._pending, : self._size]
        return np.asarray(coupling @ self._rotation[:, : self.width])

    def _bring_forward(self, tolerances: Float64) -> int:
        """Turn P so that the directions that matter come first, and return their number."""
        turn, excess, _ = np.linalg.svd(self._residual_coordinates() / tolerances)
        count = max(1, int(np.count_nonzero(excess > 0.5)))
        if count < self.width:
            for array in (self._basis, self._projected):
                array[self._pending] = turn.T @ array[self._pending]
        return count

    def _restart(self) -> None:
        """Shrink Q to its leading Ritz vectors."""
        kept = self._capacity // 2
        coupling = self._projected[self._pending, : self._size] @ self._rotation[:, :kept]
        self._basis[:kept] = self.vectors(kept)
        self._basis[kept : kept + self._block] = self._basis[self._pending]
        self._size = kept
        self._projected[:] = 0
        self._projected[:kept, :kept] = np.diag(self.values[:kept])
        self._projected[self._pending, :kept] = coupling

    def _expand(self, count: int) -> None:
        """Move the first rows of P to Q, and refill P from their images."""
        basis, projected, size, pending = self._basis, self._projected, self._size, self._pending
        moved, fresh = slice(size, size + count), slice(pending.stop, pending.stop + count)
        images = np.array(self._multiply(np.ascontiguousarray(basis[moved].T)).T, float, order="C")
        images -= images.mean(axis=1)[:, None]
        # By symmetry, the images' coordinates in Q are known, and most of them are zero.
        projected[:size, moved] = projected[moved, :size].T
        projected[pending, moved] = basis[pending] @ images.T
        near = slice(int(projected[: pending.stop, moved].any(axis=1).argmax()), pending.stop)
        images -= projected[near, moved].T @ basis[near]
        basis[fresh] = self._orthonormalise(images, pending.stop)
        projected[fresh, moved] = basis[fresh] @ images.T
        self._size += count

    def _orthonormalise(self, block: Floats, known_count: int) -> Float64:
        """Return orthonormal rows that span what `block` adds to the first rows of the basis."""
        known = self._storage[: 1 + known_count]
        rows, _ = _whiten(block / (max(block.max(), -block.min()) or 1.0))
        while True:
            rows -= (rows @ known.T) @ known
            if (lost := np.einsum("ij,ij->i", rows, rows) < EPSILON).any():
                rows[lost] = self._rng.standard_normal(rows[lost].shape) / rows.shape[1] ** 0.5
                continue
            rows, smallest = _whiten(rows)
            # Unless the rows had shrunk much, whitening has not magnified their rounding errors.
            if smallest > 0.1:
                return rows


def _whiten(rows: Floats) -> tuple[Float64, float]:
    """Make rows orthonormal as far as their Gram matrix tells, and give its least eigenvalue.

    This is SVQB (Stathopoulos and Wu, 2002): as fast as Cholesky QR, and defined at any rank.
    """
    values, vectors = np.linalg.eigh(rows @ rows.T)
    lengths = np.sqrt(np.maximum(values, EPSILON * values[-1] or 1.0))
    return np.asarray((vectors / lengths).T @ rows, np.float64), float(values[0])
