"""The Hessian of a loss in each row's outputs."""

from typing import NamedTuple

import numpy as np

from gramian import _core
from gramian._types import Float64, Operator


class Curvature(NamedTuple):
    """A weight for each row and output. With `chances`, a softmax couples a row's outputs."""

    weights: Float64
    chances: Float64 | None = None

    def between(self, apply: Operator, adjoint: Operator, f: Float64) -> Float64:
        """Return ``A' H A f``, where A is a matrix and, for the last row of f, a column of ones."""
        values = np.ascontiguousarray(apply(f[:-1]) + f[-1], np.float64)
        _core.apply_curvature(values, *self)
        return np.vstack([adjoint(values), values.sum(axis=0)])
