"""From scores back to rows: a learned map, or a search for each row's pre-image."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gramian._checks import as_dense, as_matrix, is_sparse
from gramian._gram.kernel import FittedKernel
from gramian._gram.matrix import GramMatrix
from gramian._linalg.scales import scaling_advice
from gramian._lowrank.routes import Route
from gramian._pairwise import linear_kernel
from gramian._runtime import tuning
from gramian._runtime.tuning import require_memory
from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64, Matrix
from gramian.ridge._problem import RidgeProblem
from gramian.ridge._solver import solve_ridge

_MAX_STEPS = 1000
# The search ends at steps of this size, relative to the kernel's width or the data's if less.
_STEP_TOLERANCE = 1e-6


def require_ridge_memory(kernel: FittedKernel, X: Matrix) -> None:
    """Refuse a learned map that cannot fit, before any time has gone into the components."""
    n, d = X.shape
    require_memory(
        8 * n * (3 * d if kernel.is_linear else 8 * d + n),
        f"fit_inverse_transform=True on {n:,} rows of {d:,} features",
        "Fit on fewer rows, or use pre_image='fixed_point', which learns nothing.",
    )


def fit_ridge_map(
    kernel: FittedKernel, scores: Float64, X: Matrix, alpha: float, feature_names: Any = None
) -> tuple[Float64, Float64]:
    """Return the dual coefficients and the intercept of a regression of the rows on their scores.

    See Bakir, Weston and Schoelkopf, "Learning to find pre-images", 2004.
    """
    X = X.toarray() if is_sparse(X) else np.asarray(X)
    mean = X.mean(axis=0, dtype=np.float64)
    targets = X - mean
    if kernel.is_linear or scores.size == 0:
        # The scores are the eigenvectors of their own Gram matrix, and the rest predicts nothing.
        values = np.einsum("ij,ij->j", scores, scores)
        values[values == 0] = np.inf
        return (scores / values) @ ((scores / (values + alpha)).T @ targets), mean
    alphas, weights = np.full(X.shape[1], float(alpha)), np.ones(len(X))
    fit = solve_ridge(
        GramMatrix(kernel, scores), RidgeProblem(targets, weights, alphas), [Route(None)]
    )
    if not fit.converged:
        advice = scaling_advice(X, feature_names) or "Scale the features."
        emit_warning(
            "KernelPCA's learned inverse did not converge: rounding errors outweigh alpha. "
            f"{advice} Failing that, raise alpha.",
            ConvergenceWarning,
        )
    return np.ascontiguousarray(fit.model.coefficients), mean


def fixed_point_pre_images(
    kernel: FittedKernel, X: Matrix, values: Float64, vectors: Float64, scores: Float64
) -> Float64:
    """Return the rows whose images under the RBF kernel lie nearest to the scores' points.

    Such a point is ``sum_i c_i phi(x_i)``, so its pre-image z maximises ``sum_i c_i k(z, x_i)``.
    The search starts from the training row with the nearest scores.
    """
    n, d = X.shape
    require_memory(8 * len(scores) * d, "The result of inverse_transform", "Pass fewer rows.")
    # Steps are weighted sums of rows, with weights of both signs: an offset would cost digits.
    mean = np.zeros(d) if is_sparse(X) else X.mean(axis=0, dtype=np.float64)
    X = X.astype(np.float64) if is_sparse(X) else X - mean
    roots = np.sqrt(values)
    training_scores = vectors * roots
    half_norms = (training_scores**2).sum(axis=1) / 2
    spread = float(np.linalg.norm(X.data if is_sparse(X) else X)) / n**0.5
    gamma = max(kernel.gammas)
    tolerance = _STEP_TOLERANCE * min(spread, gamma**-0.5 if gamma else np.inf)
    result, unfinished = np.empty((len(scores), d)), 0
    for batch in tuning.blocks(len(scores), 2 * max(n, d)):
        coefficients = (scores[batch] / np.where(roots > 0, roots, np.inf)) @ vectors.T
        coefficients += 1 / n - coefficients.mean(axis=1)[:, None]
        start = X[(scores[batch] @ training_scores.T - half_norms).argmax(axis=1)]
        result[batch] = as_dense(start)
        unfinished += _climb(kernel, X, coefficients, result[batch], tolerance)
    if unfinished:
        emit_warning(
            f"The pre-images of {unfinished} rows did not converge in {_MAX_STEPS} steps. Their "
            "scores may lie far from those of the training rows.",
            ConvergenceWarning,
        )
    result += mean
    return result


def _climb(
    kernel: FittedKernel, X: Matrix, coefficients: Float64, Z: Float64, tolerance: float
) -> int:
    """Move each row of Z to a maximum, and return how many have not arrived.

    A full step is the fixed-point iteration of Mika et al., "Kernel PCA and de-noising in feature
    spaces", 1999. That can diverge, so a step that does not go up is taken back and halved.
    """
    heights, steps = np.full(len(Z), -np.inf), np.zeros_like(Z)
    active = np.arange(len(Z))
    columns = as_matrix(X.T, "X")
    for _ in range(_MAX_STEPS):
        trial = Z[active] + steps[active]
        weights = kernel.gram(trial, X)
        weights *= coefficients[active]
        totals = weights.sum(axis=1)
        rose = totals > heights[active]
        # The divisor is the total, kept positive so that the step follows the gradient.
        divisors = np.maximum(np.abs(totals), 1e-3 * np.abs(weights).max(axis=1))
        # weights @ X, by the core: BLAS threads would spin through the next Gram matrix.
        sums = linear_kernel(weights, columns)
        uphill = (sums - totals[:, None] * trial) / np.where(divisors, divisors, 1)[:, None]
        moved = active[rose]
        Z[moved], heights[moved], steps[moved] = trial[rose], totals[rose], uphill[rose]
        steps[active[~rose]] /= 2
        active = active[np.linalg.norm(steps[active], axis=1) > tolerance]
        if len(active) == 0:
            break
    return len(active)
