"""The kernels that are a function of what two rows have in common, such as their dot product."""

from dataclasses import dataclass

from gramian._checks import check_number
from gramian._gram.feature_map import polynomial_features
from gramian._gram.specification import Specification
from gramian._gram.table import Table
from gramian._types import Floats, MatrixLike
from gramian.kernels._base import Kernel
from gramian.kernels._gamma import Gamma, with_gamma


def _coef0(coef0: float | None) -> float:
    return 1.0 if coef0 is None else check_number("coef0", coef0)


@dataclass(eq=False)
class Linear(Kernel, name="linear"):
    """The dot product, ``x . y``.

    Examples
    --------
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """


@dataclass(eq=False)
class Cosine(Kernel, name="cosine", is_bounded=True):
    """The cosine similarity, ``x . y / (|x| |y|)``. It is 0 for a row of zeros.

    Examples
    --------
    >>> Cosine()([[3, 4]], [[2, 0]])
    array([[0.6]])
    """


@dataclass(eq=False)
class Tanimoto(Kernel, name="tanimoto", is_bounded=True):
    """The Tanimoto kernel, ``x . y / (|x|^2 + |y|^2 - x . y)``. It is 1 for two rows of zeros.

    On fingerprints of bits it is the Jaccard index: of the bits that either row has, the share that
    both have. It is positive definite on counts and on any real numbers too.

    Examples
    --------
    >>> Tanimoto()([[1, 1, 0, 1]], [[1, 0, 1, 1]])
    array([[0.5]])
    """


@dataclass(eq=False)
class Intersection(Kernel, name="intersection", needs_non_negative=True):
    """The histogram intersection kernel, ``sum min(x, y)``, for features >= 0.

    Examples
    --------
    >>> Intersection()([[3, 1]], [[2, 4]])
    array([[3.]])
    """


@dataclass(eq=False)
class Polynomial(Kernel, name="poly"):
    """The polynomial kernel, ``(gamma x . y + coef0)^degree``.

    Parameters
    ----------
    degree : float, optional
        The default is 3, unless the estimator is given a ``degree`` other than its default.
    gamma : float, "scale", "auto" or None, default=None
        See `Kernel`.
    coef0 : float, optional
        The default is 1, unless the estimator is given a ``coef0`` other than its default.

    Examples
    --------
    >>> Polynomial(degree=2, gamma=1, coef0=1)([[1, 2]], [[3, 4]])
    array([[144.]])
    """

    degree: float | None = None
    gamma: Gamma = None
    coef0: float | None = None

    def _specify(self, table: Table) -> Specification:
        degree = check_number("degree", 3 if self.degree is None else self.degree, at_least=0)
        return with_gamma("poly", self.gamma, table, coef0=_coef0(self.coef0), order=degree)

    def feature_map(self, X: MatrixLike) -> Floats:
        """Return ``phi(X)``, such that ``phi(X) @ phi(Y).T`` is the Gram matrix.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, comb(n_features + degree, degree))
            One column for each monomial, in rising degree. Within a degree, powers of one feature
            come first, then products of two, and so on. With ``coef0=0``, only the monomials of
            the full degree have a column.

        Examples
        --------
        >>> Polynomial(degree=2, gamma=1, coef0=1).feature_map([[1.0, 3.0]]).round(2)
        array([[1.  , 1.41, 4.24, 1.  , 9.  , 4.24]])
        """
        native, X, _ = self._prepare(X, None)
        settled = native.specification
        gamma, coef0, degree = settled.gamma, settled.coef0, settled.order
        if coef0 < 0 or not degree.is_integer():
            raise ValueError(
                f"{self!r} has no real feature map: that needs coef0 >= 0 and a whole degree."
            )
        return native.check_values(polynomial_features(X, int(degree), gamma, coef0))


@dataclass(eq=False)
class Sigmoid(Kernel, name="sigmoid"):
    """The sigmoid kernel, ``tanh(gamma x . y + coef0)``. It is not positive definite.

    Parameters
    ----------
    gamma : float, "scale", "auto" or None, default=None
        See `Kernel`.
    coef0 : float, optional
        The default is 1, unless the estimator is given a ``coef0`` other than its default.

    Examples
    --------
    >>> Sigmoid(gamma=0.5, coef0=0)([[1, 1]]).round(3)
    array([[0.762]])
    """

    gamma: Gamma = None
    coef0: float | None = None

    def _specify(self, table: Table) -> Specification:
        return with_gamma("sigmoid", self.gamma, table, coef0=_coef0(self.coef0))
