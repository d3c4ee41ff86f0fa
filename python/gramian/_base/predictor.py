"""Predictions of a weighted sum of kernel functions. Only the SVMs' votes are made elsewhere."""

from typing import Any

import numpy as np

from gramian._checks import take_rows
from gramian._gram.kernel import FittedKernel
from gramian._runtime import tuning
from gramian._types import ALL, Float64


def evaluate(
    kernel: FittedKernel,
    X: Any,
    basis: Any,
    coefficients: Float64,
    feature_weights: Float64 | None = None,
    *,
    float32: bool = False,
) -> Float64:
    """Return ``K(X, basis) @ coefficients``, or the same from weights on the kernel's features.

    Those are the more exact where columns in large units make the sum cancel.
    """
    if feature_weights is None:
        return np.asarray(kernel.matmul(X, basis, coefficients, float32=float32), np.float64)
    if kernel.is_linear:
        return np.asarray(X @ feature_weights)
    kernel.diagonal(X)  # refuses values that overflow
    parts = [ALL] if kernel.has_sparse_features else tuning.blocks(X.shape[0], len(feature_weights))
    return np.vstack([kernel.features(take_rows(X, rows)) @ feature_weights for rows in parts])
