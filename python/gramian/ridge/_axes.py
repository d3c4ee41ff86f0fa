"""The principal axes of explicit features, along which ridge regression is solved for any alpha."""

from typing import NamedTuple

import numpy as np

from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import EPSILON
from gramian._linalg.graded_svd import graded_svd
from gramian._lowrank.features import Features
from gramian._runtime import tuning
from gramian._runtime.tuning import require_memory
from gramian._types import Float64


class Axes(NamedTuple):
    """Eigenpairs of the features' weighted scatter matrix about `mean`."""

    mean: Float64
    values: Float64
    vectors: Float64
    # For each value and alpha, the error of their sum, relative to that sum.
    rounding: Float64


def is_narrow(gram: GramMatrix, weights: Float64) -> bool:
    """Tell whether the kernel has explicit features that fit, and too few to match every row."""
    kernel = gram.kernel
    count = kernel.feature_count(gram.X)
    fits = kernel.has_sparse_features or tuning.has_room(16 * gram.size * count)
    return fits and count < int(np.count_nonzero(weights)) - 1


def has_room_for_svd(gram: GramMatrix) -> bool:
    """Tell whether the kernel has explicit features that can be held and decomposed whole."""
    return tuning.has_room(64 * gram.size * gram.kernel.feature_count(gram.X))


def principal_axes(
    features: Features, weights: Float64, alphas: Float64, fit_intercept: bool, *, by_qr: bool
) -> Axes:
    """Return the axes. The slower way, `by_qr`, does not square the condition of the features."""
    size, rows = features.size, np.flatnonzero(weights)
    task = f"Decomposing {size:,} features"
    require_memory(64 * size * min(size, len(rows)), task, "Use fewer features or landmarks.")
    mean = features.mean(weights) if fit_intercept else np.zeros(size)
    if not by_qr:
        scatter = features.scatter(rows, weights[rows], mean, 1e-7 * alphas.min())
        values, vectors = np.linalg.eigh(scatter)
        values = values.clip(min=0)
        noise = EPSILON * values.max(initial=0)
        return Axes(mean, values, vectors, relative(noise, values[:, None] + alphas))
    R = np.empty((0, size))
    for part in tuning.blocks(len(rows), size, least=2 * size):
        block = np.sqrt(weights[rows[part], None]) * (features.rows(rows[part], size) - mean)
        R = np.asarray(np.linalg.qr(np.vstack([R, block]), mode="r"))
    _, roots, vectors, errors = graded_svd(R, alphas.min())
    rounding = relative(errors[:, None], np.sqrt(roots[:, None] ** 2 + alphas))
    return Axes(mean, roots**2, vectors, rounding)


def relative(errors: Float64 | float, values: Float64) -> Float64:
    """Return errors as shares of the sizes of their values, up to 1."""
    return np.asarray(errors / np.maximum(np.abs(values), errors + np.finfo(float).tiny))
