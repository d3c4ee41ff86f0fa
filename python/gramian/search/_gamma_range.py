"""The useful range of gamma, from pairwise distances, which no offset of X changes."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gramian._base.estimator import shallow_copy
from gramian._base.resolver import fit_kernel, outline_kernel
from gramian._gram.distance_scale import estimate_neighbor_distance, make_median_distance_kernel
from gramian._gram.kernel import FittedKernel
from gramian._gram.specification import TRAITS
from gramian._types import Float64, Indices, Matrix

# The rows that set gamma's unit, and the most among which nearest neighbors are found.
_SAMPLE_SIZE, _MAX_NEIGHBOR_COUNT = 200, 20_000
# The quantile of pairwise distances that counts as the extent of the data.
_FAR_QUANTILE = 0.96
# The largest useful factor on the gamma of a kernel that measures no distance.
_MAX_DOT_PRODUCT_FACTOR = 32.0
# A gamma that no kernel has, by which a parameter's leaf is identified.
_MARKER_GAMMA = 3e-300


class GammaParameter(NamedTuple):
    """A parameter that sets the gamma of one or more parts of the kernel."""

    name: str
    # 1 over the median distance between rows, or the value of "scale" for a dot product.
    unit: float
    # The number that the estimator's own parameters resolve to.
    given_value: float


class GammaRange:
    """The gammas that the search multiplies by one common factor. There may be none."""

    def __init__(self, model: Any, X: Matrix, weights: Float64, shuffled_indices: Indices) -> None:
        self.parameters: list[GammaParameter] = []
        self._distance_kernels: list[FittedKernel] = []
        # The factor at which the kernel spans nearly all rows, even if most are in a tight cluster.
        self.min_factor = 1.0
        self._X, self._indices = X, shuffled_indices
        if not _takes_scalar_gamma(model):
            return
        given_leaves = fit_kernel(model, X, weights).specification.leaves()
        sample = X[shuffled_indices[:_SAMPLE_SIZE]]
        for name, leaf_index in _list_unset_gammas(model):
            leaf = given_leaves[leaf_index]
            if TRAITS[leaf.name].takes_column_gammas:
                self._distance_kernels.append(make_median_distance_kernel(sample, leaf))
                unit = self._distance_kernels[-1].specification.gamma
                widest = make_median_distance_kernel(sample, leaf, _FAR_QUANTILE)
                self.min_factor = min(self.min_factor, widest.specification.gamma / unit)
            else:
                scaled = fit_kernel(shallow_copy(model, gamma="scale"), sample)
                unit = scaled.specification.leaves()[leaf_index].gamma
            parameter = GammaParameter(name, unit, leaf.gamma)
            # The estimator's gamma sets the first part, and each part that can share its value.
            if not self.parameters:
                self.parameters.append(parameter._replace(name="gamma"))
            elif parameter[1:] != self.parameters[0][1:]:
                self.parameters.append(parameter)

    def compute_max_factor(self, row_count: int) -> float:
        """Return the factor at which the kernel falls to 1/e at the nearest of `row_count` rows."""
        if not self._distance_kernels:
            return _MAX_DOT_PRODUCT_FACTOR
        X = self._X[self._indices[: min(row_count, _MAX_NEIGHBOR_COUNT)]]
        # The rows without weight are not among the indices.
        row_count = row_count if X.shape[0] == _MAX_NEIGHBOR_COUNT else X.shape[0]
        # A part on a single column has near neighbors that the whole kernel does not have.
        return 1 / max(estimate_neighbor_distance(k, X, row_count) for k in self._distance_kernels)


def _takes_scalar_gamma(model: Any) -> bool:
    """Return whether the estimator's gamma is one number, and more than a factor as C is."""
    first, second = (outline_kernel(shallow_copy(model, gamma=gamma))[0] for gamma in (1.0, 2.0))
    if not (first and second) or first.gammas == second.gammas or np.ndim(model.gamma):
        return False
    return not (first.specification.name == "poly" and first.specification.coef0 == 0)


def _list_unset_gammas(model: Any) -> list[tuple[str, int]]:
    """Return the parameter name and leaf index of each part that takes the estimator's gamma."""
    if isinstance(model.kernel, str):
        return [("gamma", 0)]
    params, unset_gammas = model.get_params(), []
    for name, value in params.items():
        owner = name.removesuffix("__gamma")
        if owner != name and value is None and params.get(f"{owner}__sigma") is None:
            marked, _ = outline_kernel(clone(model).set_params(gamma=None, **{name: _MARKER_GAMMA}))
            assert marked is not None
            gammas = [leaf.gamma for leaf in marked.specification.leaves()]
            unset_gammas.append((name, gammas.index(_MARKER_GAMMA)))
    return unset_gammas
