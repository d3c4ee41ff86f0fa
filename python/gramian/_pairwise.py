"""Gram matrices under the names and signatures of `sklearn.metrics.pairwise`."""

import numpy as np

from gramian._checks import is_sparse
from gramian._types import Floats, Matrix, MatrixLike
from gramian.kernels import RBF, Chi2, Cosine, Gamma, Laplacian, Linear, Polynomial, Sigmoid


def rbf_kernel(X: MatrixLike, Y: MatrixLike = None, gamma: Gamma = None) -> Floats:
    """Return the Gaussian kernel, ``exp(-gamma |x - y|^2)``, for each pair of rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples_X, n_features)
    Y : array-like or sparse matrix of shape (n_samples_Y, n_features), optional
        The default is ``X``.
    gamma : float or array-like of shape (n_features,), optional
        The default is ``1 / n_features``.

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)

    Examples
    --------
    >>> rbf_kernel([[0.0], [1.0]], gamma=1.0).round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    return RBF(gamma)(X, Y)


def laplacian_kernel(X: MatrixLike, Y: MatrixLike = None, gamma: Gamma = None) -> Floats:
    """Return ``exp(-gamma sum |x - y|)`` for each pair of rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples_X, n_features)
    Y : array-like or sparse matrix of shape (n_samples_Y, n_features), optional
        The default is ``X``.
    gamma : float or array-like of shape (n_features,), optional
        The default is ``1 / n_features``.

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)

    Examples
    --------
    >>> laplacian_kernel([[0, 0]], [[1, 1]], gamma=0.5).round(3)
    array([[0.368]])
    """
    return Laplacian(gamma)(X, Y)


def chi2_kernel(X: MatrixLike, Y: MatrixLike = None, gamma: Gamma = 1.0) -> Floats:
    """Return ``exp(-gamma sum (x - y)^2 / (x + y))`` for each pair of rows, all >= 0.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples_X, n_features)
    Y : array-like or sparse matrix of shape (n_samples_Y, n_features), optional
        The default is ``X``.
    gamma : float or array-like of shape (n_features,), default=1.0

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)

    Examples
    --------
    >>> chi2_kernel([[3, 1]], [[1, 1]]).round(3)
    array([[0.368]])
    """
    return Chi2(gamma)(X, Y)


def polynomial_kernel(
    X: MatrixLike, Y: MatrixLike = None, degree: float = 3, gamma: Gamma = None, coef0: float = 1
) -> Floats:
    """Return ``(gamma x . y + coef0)^degree`` for each pair of rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples_X, n_features)
    Y : array-like or sparse matrix of shape (n_samples_Y, n_features), optional
        The default is ``X``.
    degree : float, default=3
    gamma : float, optional
        The default is ``1 / n_features``.
    coef0 : float, default=1

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)

    Examples
    --------
    >>> polynomial_kernel([[1, 2]], [[3, 4]], degree=2, gamma=1)
    array([[144.]])
    """
    return Polynomial(degree, gamma, coef0)(X, Y)


def sigmoid_kernel(
    X: MatrixLike, Y: MatrixLike = None, gamma: Gamma = None, coef0: float = 1
) -> Floats:
    """Return ``tanh(gamma x . y + coef0)`` for each pair of rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples_X, n_features)
    Y : array-like or sparse matrix of shape (n_samples_Y, n_features), optional
        The default is ``X``.
    gamma : float, optional
        The default is ``1 / n_features``.
    coef0 : float, default=1

    Returns
    -------
    ndarray of shape (n_samples_X, n_samples_Y)

    Examples
    --------
    >>> sigmoid_kernel([[1, 1]], gamma=0.5, coef0=0).round(3)
    array([[0.762]])
    """
    return Sigmoid(gamma, coef0)(X, Y)


def linear_kernel(X: MatrixLike, Y: MatrixLike = None, dense_output: bool = True) -> Matrix:
    """Return the dot product of each pair of rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples_X, n_features)
    Y : array-like or sparse matrix of shape (n_samples_Y, n_features), optional
        The default is ``X``.
    dense_output : bool, default=True
        If False, and both inputs are sparse, return a sparse matrix.

    Returns
    -------
    ndarray or sparse matrix of shape (n_samples_X, n_samples_Y)

    Examples
    --------
    >>> linear_kernel([[1, 2]], [[3, 4]])
    array([[11.]])
    """
    if dense_output or not _both_sparse(X, Y):
        return Linear()(X, Y)
    native, X, Y = Linear()._prepare(X, Y)
    K = X @ Y.T
    native.check_values(K.data)
    return K


def cosine_similarity(X: MatrixLike, Y: MatrixLike = None, dense_output: bool = True) -> Matrix:
    """Return ``x . y / (|x| |y|)`` for each pair of rows, and 0 for a row of zeros.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples_X, n_features)
    Y : array-like or sparse matrix of shape (n_samples_Y, n_features), optional
        The default is ``X``.
    dense_output : bool, default=True
        If False, and both inputs are sparse, return a sparse matrix.

    Returns
    -------
    ndarray or sparse matrix of shape (n_samples_X, n_samples_Y)

    Examples
    --------
    >>> cosine_similarity([[3, 4]], [[2, 0]])
    array([[0.6]])
    """
    if dense_output or not _both_sparse(X, Y):
        return Cosine()(X, Y)
    _, X, Y = Cosine()._prepare(X, Y)
    cosines = _unit_rows(X) @ _unit_rows(Y).T
    np.clip(cosines.data, -1, 1, out=cosines.data)  # rounding can take them just past 1
    return cosines


def _both_sparse(X: MatrixLike, Y: MatrixLike) -> bool:
    return is_sparse(X) and (Y is None or is_sparse(Y))


def _unit_rows(X: Matrix) -> Matrix:
    unit = X.copy()
    unit.eliminate_zeros()
    counts = np.diff(unit.indptr)
    # Unlike a sum of squares, hypot neither overflows nor underflows.
    lengths = np.hypot.reduceat(np.abs(unit.data, dtype=np.float64), unit.indptr[:-1][counts > 0])
    unit.data /= lengths.repeat(counts[counts > 0])
    return unit
