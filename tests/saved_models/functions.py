"""Callable kernels that the saved models name, so they must stay here and stay the same."""

import numpy as np
import scipy.sparse as sp


def gaussian(A, B):
    """It needs floats in arrays: on small integers the squares wrap."""
    squares = (A**2).sum(axis=1)[:, None] + (B**2).sum(axis=1) - 2 * A @ B.T
    return np.exp(-squares / 400)


def centred(A, B):
    """It depends on which rows its second argument holds."""
    return (A - B.mean(axis=0)) @ (B - B.mean(axis=0)).T


def matrix_product(A, B):
    """It needs sparse matrices: for sparse arrays, * works entry by entry."""
    return A @ (B.T * sp.csr_array(np.eye(B.shape[0])))


def of_rows(a, b, width):
    return np.exp(-np.abs(a - b).sum() / width)
