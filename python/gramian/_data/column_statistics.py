"""The variances of X's columns without their outliers, and the columns that dominate distances."""

import numpy as np
from sklearn.utils.sparsefuncs import mean_variance_axis

from gramian._checks import as_dense, is_sparse
from gramian._types import Float64, Indices, Matrix

# Columns dominate if each has this many times the typical standard deviation, and together they
# have this fraction of the variance. The common words of a vocabulary exceed the maximum count.
DOMINANCE_RATIO, _DOMINANT_VARIANCE_FRACTION, _MAX_DOMINANT_COUNT = 10, 0.9, 20
# A value is an outlier from this many median absolute deviations of its column's distinct values.
_OUTLIER_DEVIATIONS = 30
# Wider rows are texts or images, which have no sentinel values.
_MAX_ROBUST_COLUMN_COUNT = 300


def replace_outliers(X: Matrix) -> Matrix:
    """Return X in float64, with its column's median for each outlier or sentinel, such as -999."""
    if X.shape[1] > _MAX_ROBUST_COLUMN_COUNT:
        return X.astype(np.float64)
    X = np.array(as_dense(X), np.float64)
    # Distinct values, so that a sentinel counts once however many rows have it.
    values = np.sort(X, axis=0)
    is_distinct = np.diff(values, axis=0, prepend=-np.inf) > 0
    middles = (is_distinct.sum(axis=0) // 2)[None]

    def compute_medians(table: Float64) -> Float64:
        return np.take_along_axis(np.sort(np.where(is_distinct, table, np.inf), axis=0), middles, 0)

    centers = compute_medians(values)
    limits = _OUTLIER_DEVIATIONS * compute_medians(np.abs(values - centers))
    return np.where(np.abs(X - centers) > limits, centers, X)


def compute_column_variances(X: Matrix) -> tuple[Indices, Float64]:
    """Return the columns that may not be zero, and their variances without outliers."""
    X = replace_outliers(X)
    if not is_sparse(X):
        return np.arange(X.shape[1]), (X - X[0]).var(axis=0)
    columns = np.unique(X.indices)
    return columns, mean_variance_axis(X[:, columns], 0)[1] if len(columns) else np.empty(0)


def compute_dominant_variance(variances: Float64) -> float:
    """Return the variance from which a column is far wider than the median one."""
    return float(DOMINANCE_RATIO**2 * np.quantile(variances[variances > 0], 0.5, method="lower"))


def find_dominant_columns(variances: Float64) -> Indices:
    """Return the indices in `variances` of the few columns that decide distances alone, if any."""
    if not variances.any():
        return np.arange(0)
    indices = np.flatnonzero(variances > compute_dominant_variance(variances))
    is_few = len(indices) <= min(len(variances) / 2, _MAX_DOMINANT_COUNT)
    dominates = variances[indices].sum() > _DOMINANT_VARIANCE_FRACTION * variances.sum()
    return indices if is_few and dominates else indices[:0]
