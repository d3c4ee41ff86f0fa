"""The median and nearest-neighbor distances between rows, as a kernel measures them.

They come from the core's kernel values, so they hold for sparse rows and for any offset of X.
"""

import math

import numpy as np

from gramian._data.duplicates import label_duplicates
from gramian._gram.kernel import FittedKernel
from gramian._gram.native import NativeKernel
from gramian._gram.specification import TRAITS, Specification
from gramian._types import Matrix

# The rows among which the median is taken, and those whose nearest neighbors are found.
_MEDIAN_ROW_COUNT, _QUERY_ROW_COUNT = 200, 100
# The range in which -log(k) recovers gamma times the distance from a float64 kernel value k.
_MIN_EXPONENT, _MAX_EXPONENT = 1e-12, 500
# Each iteration corrects gamma by a factor within that range, which covers float64 in this many.
_MAX_ITERATIONS = 100


def make_median_distance_kernel(
    X: Matrix, leaf: Specification | None = None, quantile: float = 0.5
) -> FittedKernel:
    """Return exp(-d / m), where m is the median of d between X's first rows, if they are unequal.

    d is the distance of `leaf`, a kernel that takes a gamma for each column, or else of RBF.
    Another `quantile` can replace the median.
    """
    leaf, X = leaf or Specification("rbf"), X[:_MEDIAN_ROW_COUNT]
    name = leaf.name if TRAITS[leaf.name].distance else "rbf"  # Matern has the distance of RBF
    kernel = Specification(name, columns=leaf.columns)
    labels = label_duplicates(kernel.take_columns(X))
    is_unequal = labels[:, None] != labels
    for _ in range(_MAX_ITERATIONS if is_unequal.any() else 0):
        median = np.quantile(NativeKernel(kernel).gram(X)[is_unequal], 1 - quantile, method="lower")
        exponent = max(-math.log(max(float(median), math.exp(-_MAX_EXPONENT))), _MIN_EXPONENT)
        if (gamma := kernel.gamma / exponent) == math.inf:
            break
        kernel = kernel._replace(gamma=gamma)
        if 1e-3 < exponent < 30:
            break
    return NativeKernel(kernel)


def estimate_neighbor_distance(kernel: FittedKernel, X: Matrix, row_count: int) -> float:
    """Return the median of d / m from a row to the nearest unequal one of `row_count` rows.

    `kernel` is from `make_median_distance_kernel`. X is a random sample, which may have fewer rows.
    """
    values = kernel.gram(X[:_QUERY_ROW_COUNT], X)
    values[values > 1 - _MIN_EXPONENT] = 0  # the row itself and its duplicates
    distance, distance_in_quarter = (
        float(np.median(-np.log(part.max(axis=1).clip(min=1 / math.e))))
        for part in (values, values[:, : max(1, X.shape[0] // 4)])
    )
    # The distance falls as a power of the row count.
    return float(distance * (distance / distance_in_quarter) ** math.log(row_count / X.shape[0], 4))
