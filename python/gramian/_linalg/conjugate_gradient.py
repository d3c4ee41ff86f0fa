"""Preconditioned conjugate gradients, one step at a time: the caller decides when to stop."""

from collections.abc import Callable

import numpy as np

from gramian._linalg.dense import column_dots, divide_or_zero
from gramian._types import Float64, Floats, Operator


class ConjugateGradient:
    """Solves ``product(solution) = rhs``, starting from zero.

    `dot` is an inner product in which both operators are symmetric. The default treats each column
    as a system of its own; one that returns a single number couples them.
    """

    def __init__(
        self,
        product: Operator,
        precondition: Operator,
        rhs: Float64,
        dot: Callable[[Floats, Floats], Float64] = column_dots,
    ) -> None:
        self._product, self._precondition, self._dot = product, precondition, dot
        self.solution = np.zeros(rhs.shape)
        self.residual = rhs.copy()
        self._direction = np.asarray(precondition(rhs), np.float64)
        # The squared error in the norm of the system, as far as the preconditioner knows it.
        self.energy = dot(rhs, self._direction)
        # Of the last direction. It is positive while the system looks positive definite.
        self.curvature = np.ones_like(self.energy)

    def step(self) -> None:
        """Apply each operator once, and improve the solution."""
        image = self._product(self._direction)
        self.curvature = self._dot(self._direction, image)
        length = divide_or_zero(self.energy, self.curvature)
        self.solution += length * self._direction
        self.residual -= length * image
        preconditioned = self._precondition(self.residual)
        previous, self.energy = self.energy, self._dot(self.residual, preconditioned)
        momentum = divide_or_zero(self.energy, previous) * self._direction
        self._direction = np.asarray(preconditioned + momentum, np.float64)
