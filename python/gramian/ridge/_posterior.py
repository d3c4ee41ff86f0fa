"""The posterior variance of the Gaussian process whose mean is the ridge model.

The kernel is the prior covariance, a row's noise has the variance alpha / weight, and an intercept
has a flat prior (Rasmussen and Williams, "Gaussian Processes for Machine Learning", 2.2 and 2.7).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gramian._checks import as_dense, count_rows, take_rows
from gramian._gram.callables import in_floats_like
from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import EPSILON, has_large_values
from gramian._linalg.panel_cholesky import PanelCholesky
from gramian._lowrank.routes import ExplicitFeatures, is_harmless
from gramian._runtime import tuning
from gramian._runtime.tuning import require_memory
from gramian._types import Float64, Floats
from gramian.ridge._axes import has_room_for_svd, is_narrow, principal_axes
from gramian.ridge._problem import ROUNDING_ALLOWED

_NOT_A_COVARIANCE = (
    "return_std needs a positive definite kernel, but this one is indefinite on these rows, or "
    "singular within rounding. Use another kernel, scale the features, or raise alpha."
)


class Posterior:
    """Holds the factor of a model's training rows, for any number of calls."""

    def __init__(
        self, gram: GramMatrix, weights: Float64, alphas: Float64, fit_intercept: bool
    ) -> None:
        distinct, self._columns = np.unique(alphas, return_inverse=True)
        # The kernel's form subtracts from the prior variance, which cancels if that is large.
        on_features = is_narrow(gram, weights) or (
            has_room_for_svd(gram) and not is_harmless(gram, weights, distinct[0])
        )
        form = _OnFeatures if on_features else _OnKernel
        self._form = form(gram, weights, distinct, fit_intercept)

    def deviations(self, X: Any) -> Float64:
        """Return the standard deviation for each row and target."""
        parts = tuning.blocks(count_rows(X), self._form.width, least=64)
        variances = np.vstack([self._form.variances(take_rows(X, rows)) for rows in parts])
        return np.asarray(np.sqrt(variances)[:, self._columns])


class _OnFeatures:
    """The variance as a sum of squares along the principal axes of the explicit features."""

    def __init__(
        self, gram: GramMatrix, weights: Float64, alphas: Float64, fit_intercept: bool
    ) -> None:
        features = ExplicitFeatures(gram, fit_intercept)
        for by_qr in (False, True) if is_narrow(gram, weights) else (True,):
            axes = principal_axes(features, weights, alphas, fit_intercept, by_qr=by_qr)
            if axes.rounding.max() <= ROUNDING_ALLOWED / 100:
                break
        self._kernel, self._centre, self._axes = gram.kernel, features.centre, axes
        self.width = features.size
        totals = axes.values[:, None] + alphas
        # The share of the prior variance that each axis keeps.
        self._shares = np.divide(alphas, totals, out=np.ones(totals.shape), where=totals > 0)
        self._of_intercept = fit_intercept * alphas / weights.sum()

    def variances(self, X: Any) -> Float64:
        """Return a column for each alpha."""
        self._kernel.diagonal(X)  # refuses values that overflow
        centred = as_dense(self._kernel.features(X)) - self._centre - self._axes.mean
        coordinates = centred @ self._axes.vectors
        variances = coordinates**2 @ self._shares + self._of_intercept
        if coordinates.shape[1] < self.width:  # the rows say nothing of the other directions
            for _ in range(2):  # the first pass leaves the rounding of large columns
                centred -= centred @ self._axes.vectors @ self._axes.vectors.T
            variances += np.einsum("ij,ij->i", centred, centred)[:, None]
        return np.asarray(variances)


class _OnKernel:
    """The prior variance less what the training rows explain.

    For each alpha, the inverse of ``S K S + alpha I`` is ``W diag(factors) W'``. With one alpha, W
    is the inverse of a Cholesky factor, and with more it holds the eigenvectors.
    """

    def __init__(
        self, gram: GramMatrix, weights: Float64, alphas: Float64, fit_intercept: bool
    ) -> None:
        self._kernel, self._basis, self.width = gram.kernel, gram.X, gram.size
        self._used = np.flatnonzero(weights)
        self._roots, size = np.sqrt(weights[self._used]), len(self._used)
        require_memory(
            (4 if len(alphas) == 1 else 40) * size**2,
            f"return_std for a model of {size:,} rows",
            "Fit a model on fewer rows for the deviations.",
        )
        rounding = EPSILON * np.abs(weights * gram.diagonal).max()
        if has_large_values(gram.diagonal) and rounding > 1e-3 * alphas[0] > 0:
            raise ValueError(
                "return_std would be lost in rounding: the kernel's values are too large beside "
                "alpha. Scale the features, or raise alpha."
            )

        def panel(rows: slice, alpha: float = alphas[0]) -> Floats:
            rest = slice(rows.start, size)
            block = gram.block(self._used[rest], self._used[rows])
            block *= self._roots[rest, None]
            block *= self._roots[rows]
            np.fill_diagonal(block, block.diagonal() + alpha)
            return np.asfortranarray(block.T)

        self._whiten: Callable[[Float64], Floats]
        if len(alphas) == 1:
            try:
                self._whiten = PanelCholesky(size, panel, lambda rows: None).whiten
            except np.linalg.LinAlgError:
                raise ValueError(_NOT_A_COVARIANCE) from None
            self._factors = np.ones((size, 1))
        else:
            values, vectors = np.linalg.eigh(panel(slice(0, size), 0))
            totals = values[:, None] + alphas
            if totals.min() <= 4 * EPSILON * values[-1]:
                raise ValueError(_NOT_A_COVARIANCE)
            self._whiten, self._factors = lambda rows: rows @ vectors, 1 / totals
        self._constant = self._whiten(self._roots[None])[0] if fit_intercept else None

    def variances(self, X: Any) -> Float64:
        """Return a column for each alpha."""
        K = self._kernel.gram(X, self._basis)
        prior = self._prior(X, K)[:, None]
        K = K if len(self._used) == self.width else K[:, self._used]
        K *= self._roots
        white = self._whiten(np.asarray(K, np.float64))
        variances = prior - white**2 @ self._factors
        if (variances < -1e-4 * np.abs(prior)).any():
            raise ValueError(_NOT_A_COVARIANCE)
        if self._constant is not None:
            image = self._constant[:, None] * self._factors
            variances += (1 - white @ image) ** 2 / (self._constant @ image)
        return np.asarray(variances.clip(min=0))

    def _prior(self, X: Any, K: Floats) -> Floats:
        """Return k(x, x) for rows whose values against the training rows are K."""
        kernel = self._kernel
        if not kernel.takes_objects:
            return np.asarray(kernel.diagonal(X), np.float64)
        X = in_floats_like(self._basis, X)
        height = 32 if kernel.needs_whole_set else 1
        batches = [take_rows(X, rows) for rows in tuning.batches(len(K), height)]
        if kernel.needs_whole_set:
            mirrored = kernel.gram(take_rows(self._basis, slice(32)), batches[0]).T
            if np.abs(mirrored - K[:32, :32]).max() > 1e-5 * np.abs(K[:32]).max():
                raise ValueError(
                    "return_std needs k(x, x) for new rows, but this kernel's values depend on "
                    "the other rows of its second argument. Do such scaling before the kernel."
                )
        return np.concatenate([kernel.gram(rows).diagonal() for rows in batches])
