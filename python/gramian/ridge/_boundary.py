"""The warning that the best alpha is on the boundary of `alphas`.

The evidence is the held-out squared error, whatever `scoring` selected the alpha. It has a known
scale, the variance of the target, which a user's score lacks.
"""

import numpy as np
from numpy.typing import NDArray

from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64, Indices
from gramian.ridge._problem import RidgeProblem

# The score has flattened if another factor of 10 in alpha is expected to gain less R^2 than this.
MIN_GAIN_PER_DECADE = 0.02
# A gain is noise unless it exceeds this many standard errors.
MIN_STANDARD_ERRORS = 2


def warn_of_boundary_alphas(
    problem: RidgeProblem, best_indices: Indices, fold_errors: Float64, units: Float64
) -> None:
    """Warn if a selected alpha is the smallest or largest, and the error clearly still falls there.

    `best_indices` has an index into `problem.alphas` for each target, or one for all. `fold_errors`
    holds weighted mean squared errors, with shape (alphas, folds, targets). They and the targets
    of `problem` are in `units`.
    """
    values = sorted(set(alphas := problem.alphas.tolist()))
    if len(values) < 3:
        return
    findings, is_shared, selected = [], len(best_indices) == 1, set(best_indices.tolist())
    for side, outermost in (("smallest", values[:3]), ("largest", values[::-1][:3])):
        indices = [alphas.index(alpha) for alpha in outermost]
        if outermost[0] == 0 or indices[0] not in selected:  # no alpha is below 0
            continue
        variances = _compute_variances(problem)
        # A singular system has infinite errors, and alpha=0 an infinite logarithm.
        with np.errstate(all="ignore"):
            # A necessary condition, which spares most small fits the full test.
            reductions = (fold_errors[indices[1]] - fold_errors[indices[0]]).sum(axis=0)
            min_gain = MIN_GAIN_PER_DECADE * abs(np.log10(outermost[0] / outermost[1]))
            if not (reductions > min_gain * fold_errors.shape[1] * variances).any():
                continue
            errors = _convert_to_r2(fold_errors[indices], variances, units, is_shared=is_shared)
            is_rising = _is_still_rising(errors, np.abs(np.diff(np.log10(outermost))))
        if (targets := np.flatnonzero((best_indices == indices[0]) & is_rising)).size:
            finding = f"alpha={outermost[0]:g} is the {side} value tried"
            if not is_shared:
                finding += f" for {len(targets):,} of {len(units):,} targets (first: {targets[0]})"
            findings.append(finding)
    if findings:
        emit_warning(
            "The best alpha is on the boundary of alphas, where the score still rises: "
            f"{', and '.join(findings)}. Extend alphas in that direction."
        )


def _is_still_rising(errors: Float64, decades: Float64) -> NDArray[np.bool_]:
    """Return whether each column's gain is significant, and likely to continue past the boundary.

    `errors` is 1 - R^2 at three alphas, from the boundary inward, with shape (3, folds, columns).
    `decades` holds the two distances between their logarithms.
    """
    gains = np.diff(errors, axis=0) / decades[:, None, None]
    outer_gain, inner_gain = gains.mean(axis=1)
    standard_error = gains[0].std(axis=0) / max(1, gains.shape[1] - 1) ** 0.5
    # Near an optimum or a plateau the slope decays. Extrapolate it to the next decade.
    decay = np.where(inner_gain > outer_gain, outer_gain / inner_gain, 1)
    expected_gain = outer_gain * decay ** ((1 + decades[0]) / decades.sum())
    is_significant = outer_gain > MIN_STANDARD_ERRORS * standard_error
    return np.asarray(is_significant & (expected_gain > MIN_GAIN_PER_DECADE))


def _compute_variances(problem: RidgeProblem) -> Float64:
    """Return each target's weighted variance, or infinity for a constant one, which has no R^2."""
    weights = problem.weights / problem.weights.sum()
    variances: Float64 = weights @ np.square(problem.targets - weights @ problem.targets)
    variances[variances < 1e-24] = np.inf  # roundoff error, in targets of size 1
    return variances


def _convert_to_r2(
    errors: Float64, variances: Float64, units: Float64, *, is_shared: bool
) -> Float64:
    """Divide squared errors by the variances. If `is_shared`, return two averages over targets."""
    ratios = errors / variances
    if not is_shared:
        return ratios
    # R^2 weights the targets equally, and the mean squared error by their variances.
    weights = np.nan_to_num(variances, posinf=0) * (units / units.max()) ** 2
    return np.stack([ratios.mean(axis=-1), ratios @ weights / weights.sum()], axis=-1)
