"""From the forms in which a kernel's width can be given to the numbers that the core takes."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gramian._checks import ParameterError, check_number, reject_masked
from gramian._gram.specification import TRAITS, Specification
from gramian._gram.table import Table, get_series_labels
from gramian._types import Float64

type Numbers = float | Sequence[float] | NDArray[Any]
type Gamma = Numbers | Literal["scale", "auto"] | None


def with_gamma(
    name: str, gamma: Gamma, table: Table, coef0: float = 0.0, order: float = 1.0
) -> Specification:
    """Return the specification of the named kernel, with its gamma checked and settled."""
    if gamma is None or isinstance(gamma, str):
        if gamma not in (None, "scale", "auto"):
            raise ParameterError(
                f"gamma must be a number >= 0, 'scale', 'auto' or None; got {gamma!r}."
            )
        return Specification(name, table.gamma(gamma or "auto", name), coef0, order)
    if not _is_array(gamma):
        return Specification(name, check_number("gamma", gamma, at_least=0), coef0, order)
    if not TRAITS[name].takes_column_gammas:
        raise ParameterError(
            f"The {name} kernel takes one gamma, not an array. Scale the features instead."
        )
    gammas = _one_for_each_feature("gamma", gamma, table, 0, np.finfo(float).max)
    return Specification(name, 1.0, coef0, order, column_gammas=tuple(gammas.tolist()))


def sigma_as_gamma(sigma: Numbers, table: Table) -> float | Float64:
    """Return ``1 / (2 sigma^2)``."""
    if _is_array(sigma):
        sigmas = _one_for_each_feature("sigma", sigma, table, 1e-150, math.inf)
        return 0.5 / sigmas / sigmas
    return 0.5 / check_number("sigma", sigma, at_least=1e-150, at_most=1e150) ** 2


def _is_array(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def _one_for_each_feature(
    name: str, given: Any, table: Table, least: float, most: float
) -> Float64:
    reject_masked(given, name)
    try:
        values = np.asarray(given)
    except ValueError:  # its rows differ in length
        values = np.empty(0)
    if values.ndim != 1 or values.size == 0 or values.dtype.kind not in "biuf":
        raise ParameterError(
            f"{name} must be a number, or an array of one number for each feature; got {given!r}."
        )
    values = values.astype(np.float64)
    if len(wrong := np.flatnonzero(~((values >= least) & (values <= most)))):
        kind = "a number" if most == math.inf else "a finite number"
        raise ParameterError(
            f"{name} must be {kind} >= {least:g} for each feature, but {name}[{wrong[0]}] is "
            f"{values[wrong[0]]}."
        )
    return table.align_values(name, values, get_series_labels(given))
