"""The coarse part of a preconditioner: each class's own Hessian, estimated from a sample."""

from collections.abc import Callable

import numpy as np

from gramian._linalg.dense import FLOAT32_EPSILON, inverse_root
from gramian._lowrank.features import sample_rows
from gramian._runtime import tuning
from gramian._types import Float64, Floats, Indices, Operator


def class_solver(
    values_at: Callable[[Indices], Floats],
    rank: int,
    diagonal: Float64,
    always: Indices,
    peak: float = np.inf,
) -> Operator:
    """Invert each class's Hessian in `rank` coarse functions and, after them, the intercept.

    `peak` bounds the squared norm of a row's values. They may be in float32.
    """
    samples = []
    for weights in np.ascontiguousarray(diagonal.T):
        # Rows that add less than the penalty does can stand for each other.
        telling = np.minimum(weights * peak, 1).sum() if peak < np.inf else np.inf
        count = max(min(tuning.SAMPLES_PER_FUNCTION * rank, telling), tuning.FEWEST_SAMPLES)
        samples.append(sample_rows(weights, int(count), always))
    is_delicate = FLOAT32_EPSILON * max(peak, 1) * diagonal.sum(axis=0).max() > 0.3

    # The classes' samples overlap, so each row's values are computed once.
    pooled = np.unique(np.concatenate([rows for rows, _ in samples]))
    places = [np.searchsorted(pooled, rows) for rows, _ in samples]
    hessians = np.zeros((len(samples), rank + 1, rank + 1))
    for part in tuning.blocks(len(pooled), rank // 4):
        values = values_at(pooled[part])
        values = values.astype(np.float64, copy=False) if is_delicate else values
        for hessian, own, (_, weights) in zip(hessians, places, samples, strict=True):
            is_here = (part.start <= own) & (own < part.stop)
            block = values[own[is_here] - part.start]
            block *= np.sqrt(weights[is_here, None]).astype(block.dtype)
            hessian += block.T @ block

    # The intercept has no penalty, but a class that is fitted perfectly gives it no curvature.
    penalty = np.append(np.ones(rank), 1e-12 * diagonal.mean() + 1e-100)
    for hessian in hessians:
        hessian[:] = inverse_root(hessian, penalty)
    roots = hessians.astype(values.dtype, copy=False)

    def solve(V: Float64) -> Floats:
        columns = np.ascontiguousarray(V.T[:, :, None], roots.dtype)
        return np.asarray(roots.transpose(0, 2, 1) @ (roots @ columns))[:, :, 0].T

    return solve
