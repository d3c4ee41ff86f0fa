"""The Gram matrix of the training rows, whose centred form kernel PCA decomposes."""

from typing import Any

import numpy as np

from gramian._checks import as_dense, is_float32
from gramian._gram.kernel import FittedKernel
from gramian._gram.matrix import GramMatrix
from gramian._gram.opaque import require_mirrored
from gramian._linalg.centring import centred
from gramian._linalg.dense import EPSILON, FLOAT32_EPSILON
from gramian._types import Float64, Floats, Operator


class CentredGram(GramMatrix):
    """K(X, X), and what is needed to centre it and to tell its eigenvalues from rounding errors.

    `means` and `diagonal` describe K before centring. The first use of the matrix sets `means`.
    """

    means: Float64

    def __init__(self, kernel: FittedKernel, X: Any) -> None:
        self.has_float32_input = is_float32(X)
        # Centring undoes a shift of the linear kernel's rows, but only after it has cost digits.
        X, self.shift = centred(X.astype(np.float64, copy=False)) if kernel.is_linear else (X, None)
        super().__init__(kernel, X)

    @property
    def trace(self) -> float:
        """The sum of the eigenvalues of the centred matrix."""
        return float((self.diagonal - self.means).sum())

    @property
    def magnitude(self) -> float:
        """About n times a typical entry before centring, which rounding errors are relative to."""
        return float(max(np.abs(self.diagonal).sum(), np.abs(self.means).sum()))

    def noise(self, values: Float64 | float, epsilon: float) -> Any:
        """Estimate the rounding error of a product with the eigenvectors of these eigenvalues."""
        return epsilon * (self.magnitude / self.size**0.5 + 2 * np.abs(values))

    def zero_level(self, largest: float) -> float:
        """Return the size up to which an eigenvalue may be nothing but rounding error."""
        level = max(1e-12 * largest, 4 * EPSILON * self.magnitude)
        if (
            self.has_float32_input and not self.kernel.is_native
        ):  # the values were computed in float32
            return max(level, float(2 * self.noise(largest, FLOAT32_EPSILON)))
        return level

    def features(self) -> Float64:
        """Return the F whose F F' is the centred matrix of the linear kernel."""
        X = as_dense(self.X)
        centre = X.mean(axis=0)
        self.means = X @ centre
        return np.asarray(X - centre)

    def matrix(self) -> Float64:
        """Return the centred matrix as a new array."""
        K = np.asarray(self.block(), np.float64)
        if not self.kernel.is_native:
            probes = np.random.default_rng(0).standard_normal((self.size, 4))
            _require_symmetry(probes, K @ probes)
        self.diagonal = K.diagonal().copy()
        self.means = K.mean(axis=1)
        halves = self.means - self.means.mean() / 2
        K -= halves
        K -= halves[:, None]
        return K

    def measuring_operator(self, *, float32: bool) -> Operator:
        """Return V -> K V. For centred V, centring the result completes the centred product."""
        multiply = self.operator(float32=float32)
        is_first = True

        def multiply_and_measure(V: Float64) -> Floats:
            nonlocal is_first
            if not is_first:
                return multiply(V)
            is_first = False
            # One more column costs far less than a pass of its own.
            images = multiply(np.column_stack([V, np.ones(self.size)]))
            self.means = np.asarray(images[:, -1] / self.size, np.float64)
            if not self.kernel.is_native:
                _require_symmetry(V, images[:, :-1], self.magnitude / self.size)
            return images[:, :-1]

        return multiply_and_measure


def _require_symmetry(probes: Float64, images: Floats, entry_size: float = 0) -> None:
    """Refuse an asymmetric matrix, given its products with some vectors."""
    projected = probes.T @ images
    require_mirrored(projected, projected.T, entry_size)
