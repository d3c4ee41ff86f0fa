"""Names for the types that the modules share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Float64 = NDArray[np.float64]
type Indices = NDArray[np.intp]

# Whatever a user may pass: lists, arrays, data frames, sparse matrices.
type MatrixLike = Any
# Checked input: a finite float32 or float64 array in C order, or a canonical CSR matrix.
type Matrix = Any
# Some rows of a matrix.
type Rows = Indices | slice
ALL = slice(None)
# Multiplies by a matrix that need not exist.
type Operator = Callable[[Float64], Floats]
