"""A kernel whose parameters are all numbers, evaluated by the core on checked input."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gramian import _core
from gramian._checks import is_sparse
from gramian._gram.feature_map import explicit_features, feature_count, is_dot_product
from gramian._gram.kernel import FittedKernel, require_gram_memory
from gramian._gram.specification import TRAITS, Specification
from gramian._linalg.curvature import Curvature
from gramian._runtime import tuning
from gramian._types import Float64, Floats, Matrix


class NativeKernel(FittedKernel):
    """Gram matrices and products of one specified kernel."""

    is_native = True

    def __init__(self, specification: Specification) -> None:
        self.specification = specification
        self.is_linear = specification.name == "linear" and not specification.columns
        self.is_gaussian = specification.name == "rbf" and not specification.columns
        self.has_sparse_features = is_dot_product(specification)
        self._can_overflow = not specification.is_bounded()
        leaves = specification.leaves()
        self._non_negative = [leaf for leaf in leaves if TRAITS[leaf.name].needs_non_negative]
        self.needs_non_negative = bool(self._non_negative)

    @property
    def gammas(self) -> set[float]:
        return {g for leaf in self._with_gamma() for g in leaf.column_gammas or [leaf.gamma]}

    def shown_gamma(self, width: int) -> float | Float64:
        leaves = self._with_gamma()
        if (
            len({(leaf.columns, leaf.column_gammas) for leaf in leaves}) != 1
            or not leaves[0].column_gammas
        ):
            return super().shown_gamma(width)
        gammas = np.zeros(width)
        gammas[leaves[0].positions(width)] = leaves[0].column_gammas
        gammas.setflags(write=False)  # an edit would have no effect
        return gammas

    def _with_gamma(self) -> list[Specification]:
        return [leaf for leaf in self.specification.leaves() if TRAITS[leaf.name].has_gamma]

    @property
    def is_definite(self) -> bool:
        return _core.is_positive_definite(self.specification)

    def saved(self) -> tuple[Any, ...]:
        return self.specification.saved()

    def value_cost(self, X: Matrix) -> float:
        return tuning.MULTIPLY_ADD * _core.value_cost(self.specification, X)

    def feature_count(self, X: Matrix) -> float:
        return feature_count(self.specification, X.shape[1])

    def features(self, X: Matrix) -> Matrix:
        return explicit_features(self.specification, X)

    def check_domain(self, X: Matrix, name: str = "X") -> None:
        for leaf in self._non_negative:
            values = leaf.take_columns(X)
            if (values.data if is_sparse(X) else values).min(initial=0) < 0:
                where = " in its columns" if leaf.columns else ""
                raise ValueError(
                    f"Negative values in data: the {leaf.name} kernel needs {name} >= 0{where}."
                )

    def check_values(self, values: Floats) -> Floats:
        """Return kernel values, or results made from them, if they are finite."""
        if (
            self._can_overflow
            and values.size
            and not _core.all_finite(values.reshape(len(values), -1))
        ):
            raise ValueError(
                f"The kernel's values are not finite in {values.dtype}. Scale the features, or use "
                "a smaller gamma or degree. A fractional degree needs gamma * x.y + coef0 >= 0."
            )
        return values

    def to_float32(self, values: Floats) -> Floats:
        """Return values in float32, provided that they are finite there."""
        with np.errstate(over="ignore"):  # check_values reports it
            return self.check_values(values.astype(np.float32))

    def gram(self, X: Matrix, Y: Matrix | None = None, *, float32: bool = False) -> Floats:
        require_gram_memory(X.shape[0], (X if Y is None else Y).shape[0], float32)
        if float32 and not self._fits_float32(X, Y):
            return self.to_float32(self.gram(X, Y))
        K, is_finite = _core.gram(self.specification, X, Y, float32)
        return K if is_finite else self.check_values(K)

    def diagonal(self, X: Matrix, *, float32: bool = False) -> Floats:
        if float32 and not self._fits_float32(X):
            return self.to_float32(self.diagonal(X))
        return self.check_values(_core.diagonal(self.specification, X, float32))

    def matmul(self, X: Matrix, Y: Matrix, V: Floats, *, float32: bool = False) -> Floats:
        if self.is_linear and _is_cheaper_by_features(X, Y, V):
            with np.errstate(over="ignore", invalid="ignore"):  # check_values reports it
                return self.check_values(np.asarray(X @ (Y.T @ V.astype(np.float64, copy=False))))
        float32 = float32 and self._fits_float32(X, Y)
        return self.check_values(_core.matmul(self.specification, X, Y, V, float32))

    def multiply_symmetric(self, X: Matrix, V: Floats, *, float32: bool = False) -> Floats:
        """Return K(X, X) @ V from one triangle. Unlike `operator`, it checks each entry."""
        if self.is_linear:
            return self.matmul(X, X, V)
        float32 = float32 and self._fits_float32(X)
        return self.check_values(_core.symmetric_matmul(self.specification, X, V, float32))

    def normal_product(
        self, X: Matrix, Y: Matrix, f: Float64, curvature: Curvature, *, float32: bool
    ) -> Floats:
        """Return `Curvature.between` for K(X, Y), computing each value once."""
        float32 = float32 and self._fits_float32(X, Y)
        return self.check_values(
            _core.normal_product(self.specification, X, Y, f, *curvature, float32)
        )

    def operator(
        self, X: Matrix, *, float32: bool = False, stored_bytes: int = 0
    ) -> Callable[[Float64], Floats]:
        """Return V -> K(X, X) @ V. The core may keep `stored_bytes` of kernel values."""
        if self.is_linear:
            return lambda V: self.matmul(X, X, V)
        native = _core.GramOperator(
            self.specification, X, float32 and self._fits_float32(X), stored_bytes
        )
        return lambda V: self.check_values(native.matmul(V))

    def _fits_float32(self, *inputs: Matrix | None) -> bool:
        """Tell whether float32 will do. The parts of a modest value can be out of its range."""
        has_parts = bool(self.specification.parts)
        return not has_parts or all(
            X is None or _core.parts_fit_float32(self.specification, X) for X in inputs
        )


def _is_cheaper_by_features(X: Matrix, Y: Matrix, V: Floats) -> bool:
    """Tell whether X (Y' V) beats (X Y') V. It does unless Y' V is larger than the inputs."""
    return bool(X.shape[1] * V.shape[1] <= max(X.size + Y.size + V.size, 2**20))
