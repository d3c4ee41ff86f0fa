"""The kernels that are a function of a distance."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from gramian._checks import ParameterError
from gramian._gram.specification import Specification
from gramian._gram.spread import absolute_difference, chi_squared
from gramian._gram.table import Table
from gramian.kernels._base import Kernel
from gramian.kernels._gamma import Gamma, Numbers, sigma_as_gamma, with_gamma


@dataclass(eq=False)
class _Radial(Kernel):
    """A kernel whose width is given as either gamma or sigma."""

    gamma: Gamma = None
    sigma: Numbers | None = None

    def _gamma(self, table: Table) -> Gamma:
        if self.sigma is None:
            return self.gamma
        if self.gamma is not None:
            raise ParameterError("Give gamma or sigma, not both: gamma = 1 / (2 sigma^2).")
        return sigma_as_gamma(self.sigma, table)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Either width replaces the other, so that a search can tune either."""
        if params.get("gamma") is not None or params.get("sigma") is not None:
            params = {"gamma": None, "sigma": None} | params
        return super().set_params(**params)


@dataclass(eq=False)
class RBF(_Radial, name="rbf", is_bounded=True, takes_column_gammas=True):
    """The Gaussian kernel, ``exp(-gamma |x - y|^2)``.

    Parameters
    ----------
    gamma : float, array-like of shape (n_features,), "scale", "auto" or None, default=None
        See `Kernel`.
    sigma : float or array-like of shape (n_features,), optional
        The width, instead of ``gamma = 1 / (2 sigma^2)``.

    Examples
    --------
    >>> RBF(sigma=1.0)([[0.0]], [[0.0], [1.0]]).round(3)
    array([[1.   , 0.607]])
    >>> RBF(gamma=[1, 0])([[0, 0]], [[1, 9]]).round(3)
    array([[0.368]])
    """

    def _specify(self, table: Table) -> Specification:
        return with_gamma("rbf", self._gamma(table), table)


@dataclass(eq=False)
class Matern(
    _Radial, name="matern", is_bounded=True, takes_column_gammas=True, orders=(0.5, 1.5, 2.5)
):
    """The Matern kernel: like `RBF`, for functions that are less smooth.

    With ``r = sqrt(2 nu) |x - y| / sigma``, it is ``exp(-r)`` for ``nu=0.5``, ``(1 + r) exp(-r)``
    for ``nu=1.5`` and ``(1 + r + r^2 / 3) exp(-r)`` for ``nu=2.5``.

    Parameters
    ----------
    gamma : float, array-like of shape (n_features,), "scale", "auto" or None, default=None
        See `Kernel`.
    sigma : float or array-like of shape (n_features,), optional
        The length scale, instead of ``gamma = 1 / (2 sigma^2)``.
    nu : {0.5, 1.5, 2.5, inf}, default=1.5
        The smoothness. Infinity gives `RBF`.

    Examples
    --------
    >>> Matern(sigma=1.0, nu=0.5)([[0.0]], [[1.0]]).round(3)
    array([[0.368]])
    """

    nu: float = 1.5

    def _specify(self, table: Table) -> Specification:
        if not isinstance(self.nu, Real) or self.nu not in (0.5, 1.5, 2.5, math.inf):
            raise ParameterError(f"nu must be 0.5, 1.5, 2.5 or inf, got {self.nu!r}.")
        if self.nu == math.inf:
            return with_gamma("rbf", self._gamma(table), table)
        return with_gamma("matern", self._gamma(table), table, order=float(self.nu))


@dataclass(eq=False)
class Laplacian(
    Kernel,
    name="laplacian",
    is_bounded=True,
    takes_column_gammas=True,
    distance=absolute_difference,
):
    """The Laplacian kernel, ``exp(-gamma sum |x - y|)``.

    Parameters
    ----------
    gamma : float, array-like of shape (n_features,), "scale", "auto" or None, default=None
        See `Kernel`.

    Examples
    --------
    >>> Laplacian(gamma=0.5)([[0, 0]], [[1, 1]]).round(3)
    array([[0.368]])
    """

    gamma: Gamma = None

    def _specify(self, table: Table) -> Specification:
        return with_gamma("laplacian", self.gamma, table)


@dataclass(eq=False)
class Chi2(
    Kernel,
    name="chi2",
    is_bounded=True,
    takes_column_gammas=True,
    needs_non_negative=True,
    distance=chi_squared,
):
    """The chi-squared kernel, ``exp(-gamma sum (x - y)^2 / (x + y))``, for features >= 0.

    Parameters
    ----------
    gamma : float, array-like of shape (n_features,), "scale", "auto" or None, default=None
        See `Kernel`.

    Examples
    --------
    >>> Chi2()([[3, 1]], [[1, 1]]).round(3)
    array([[0.368]])
    """

    gamma: Gamma = None

    def _specify(self, table: Table) -> Specification:
        return with_gamma("chi2", 1.0 if self.gamma is None else self.gamma, table)


@dataclass(eq=False)
class AdditiveChi2(Kernel, name="additive_chi2", needs_non_negative=True):
    """The additive chi-squared kernel, ``-sum (x - y)^2 / (x + y)``, for features >= 0.

    Examples
    --------
    >>> AdditiveChi2()([[3, 1]], [[1, 1]])
    array([[-1.]])
    """
