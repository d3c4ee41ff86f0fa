"""One interface to all that ``kernel=`` accepts: a name, an object, a callable or "precomputed".

Kernel values are asked for between input rows X and a *basis*: what a model keeps of its training
rows. That is the rows themselves, or their indices if the kernel is precomputed.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramian._checks import count_rows, take_rows
from gramian._gram.specification import Specification
from gramian._runtime import tuning
from gramian._runtime.tuning import require_memory
from gramian._types import ALL, Float64, Floats, Indices, Matrix, Rows


class FittedKernel(ABC):
    """A kernel whose parameters are settled. The defaults suit one that has no formula."""

    # The core gets either rows and a formula, or values.
    specification = Specification("precomputed")
    is_native = False
    # The plain dot product, and the RBF kernel with one gamma or many, each of all columns.
    is_linear = is_gaussian = False
    # Whether it is the dot product or a multiple, whose features are as sparse as the rows.
    has_sparse_features = False
    needs_non_negative = False
    # Whether it is the user's code, which gets the user's data as they are.
    takes_objects = False
    # Whether a value may depend on the other rows of the basis, which must then be all rows.
    needs_whole_set = False

    @property
    def gammas(self) -> set[float]:
        """The values of gamma in the kernel's parts."""
        return set()

    def shown_gamma(self, width: int) -> float | Float64:
        """Return an estimator's `gamma_`: one number, or one for each of its columns."""
        if len(gammas := self.gammas) != 1:
            raise AttributeError(f"gamma_ needs a kernel with one gamma; this has {len(gammas)}.")
        return gammas.pop()

    @property
    def is_definite(self) -> bool:
        """Whether the kernel is known to have no negative eigenvalue on any data."""
        return False

    @abstractmethod
    def saved(self) -> tuple[Any, ...]:
        """Return the saved form, which holds no class of ours."""

    @abstractmethod
    def value_cost(self, X: Any) -> float:
        """Return the cost of one value on rows like these."""

    @abstractmethod
    def gram(self, X: Any, Y: Any = None, *, float32: bool = False) -> Floats:
        """Return K(X, Y) for a basis Y, or K(X, X) for the training rows, as a new array."""

    @abstractmethod
    def diagonal(self, X: Any) -> Floats:
        """Return K(x, x) for each training row."""

    def check_domain(self, X: Any, name: str = "X") -> None:  # noqa: B027
        """Require values that the kernel is defined on."""

    def basis(self, X: Any, rows: Indices) -> Any:
        """Return the basis made of some training rows."""
        return take_rows(X, rows)

    def values_for_core(self, X: Any, basis: Any) -> Iterator[Matrix]:
        """Yield the dense values of query rows against all training rows, a batch at a time."""
        parts = [*tuning.blocks(count_rows(X), count_rows(basis))]
        for rows in parts if len(parts) > 1 else [ALL]:
            yield self.gram(take_rows(X, rows), basis)

    def block(self, X: Any, rows: Rows, columns: Rows | None, *, float32: bool = False) -> Floats:
        """Return part of the training rows' Gram matrix. None stands for the same rows again."""
        Y = None if columns is None else take_rows(X, columns)
        return self.gram(take_rows(X, rows), Y, float32=float32)

    def matmul(self, X: Any, Y: Any, V: Floats, *, float32: bool = False) -> Floats:
        """Return K(X, Y) @ V in float64, for a 2-dimensional V, without holding all of K."""
        if len(V) == 0:
            return np.zeros((count_rows(X), V.shape[1]))
        parts = tuning.blocks(count_rows(X), len(V))
        return np.vstack([self.gram(take_rows(X, rows), Y) @ V for rows in parts])

    def feature_count(self, X: Any) -> float:
        """Return the width of `features`, or infinity if the kernel has none."""
        return math.inf

    def features(self, X: Matrix) -> Matrix:
        """Return, in float64, the phi(X) whose dot products are the kernel. It may be X itself."""
        raise NotImplementedError


def require_gram_memory(rows: int, columns: int, float32: bool) -> None:
    """Refuse a Gram matrix that cannot fit."""
    require_memory(
        rows * columns * (4 if float32 else 8),
        f"A {rows:,} x {columns:,} Gram matrix",
        "Compute it in blocks of rows, or multiply by it with a kernel object's matmul method.",
    )
