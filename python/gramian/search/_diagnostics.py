"""Warnings that a search is unlikely to have found the best model."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gramian._base.resolver import outline_kernel
from gramian._data.column_statistics import (
    DOMINANCE_RATIO,
    compute_column_variances,
    compute_dominant_variance,
    find_dominant_columns,
)
from gramian._linalg.scales import name_columns
from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Indices

_MEASURED_ROW_COUNT = 2000
# The parameters that a grid can always be widened along.
_UNBOUNDED = ("C", "alpha", "gamma")


def warn_of_dominant_columns(model: Any, X: Any, row_indices: Indices) -> None:
    """Warn if a few of the columns that `model` receives decide the kernel's values alone."""
    kernel, _ = outline_kernel(model)
    if kernel is None or kernel.specification.depends_on_positions():
        return
    sample = X[row_indices[:: 1 + len(row_indices) // _MEASURED_ROW_COUNT]]
    columns, variances = compute_column_variances(sample)
    if len(indices := find_dominant_columns(variances)):
        name, fraction = type(model).__name__, variances[indices].sum() / variances.sum()
        column_names = name_columns(columns[indices], variances[indices], model._column_names)
        median_deviation = compute_dominant_variance(variances) ** 0.5 / DOMINANCE_RATIO
        emit_warning(
            f"X is poorly scaled as {name} receives it: {fraction:.1%} of the variance is in "
            f"{column_names} (standard deviation up to {variances.max() ** 0.5:.3g}, median column "
            f"{median_deviation:.3g}), which dominates the kernel. Unless that is intended, "
            f"standardize X, for example with make_pipeline(StandardScaler(), {name}())."
        )


def warn_of_rising_edges(results: dict[str, Any], metric: str, best: int, folds: int) -> None:
    """Warn if the best of three or more values is the last, and clearly beats the one before."""
    candidates = results["params"]
    scores = np.column_stack([results[f"split{i}_test_{metric}"] for i in range(folds)])

    def is_unbounded(name: str, value: Any) -> bool:
        return name.rpartition("__")[2] in _UNBOUNDED and isinstance(value, Real)

    def others(params: dict[str, Any]) -> list[tuple[str, str]]:
        return [(name, "" if is_unbounded(name, v) else repr(v)) for name, v in params.items()]

    best_settings = others(candidates[best])
    comparable = [
        index for index, params in enumerate(candidates) if others(params) == best_settings
    ]
    edges = []
    for name, value in candidates[best].items():
        if not (is_unbounded(name, value) and 0 < value < math.inf):
            continue
        values = sorted({candidates[index][name] for index in comparable})
        if len(values) < 3 or values[0] < value < values[-1]:
            continue
        side, inner = ("smallest", values[1]) if value == values[0] else ("largest", values[-2])
        adjacent_candidates = [index for index in comparable if candidates[index][name] == inner]
        adjacent_candidate = min(
            adjacent_candidates, key=results[f"rank_test_{metric}"].__getitem__
        )
        if np.isfinite(scores[[best, adjacent_candidate]]).all():
            gains = scores[best] - scores[adjacent_candidate]
            if gains.mean() > gains.std() / math.sqrt(max(1, folds - 1)):
                edges.append(f"{name}={float(value):g} is the {side} value tried")
    if edges:
        emit_warning(
            f"The best candidate is on the edge of the grid, where the score still rises: "
            f"{', and '.join(edges)}. Widen param_grid.",
        )
