"""Ridge and logistic regression in 120 digits, where the scales of the columns cannot matter."""

from decimal import Decimal, localcontext
from functools import wraps

import numpy as np


def _in_many_digits(function):
    @wraps(function)
    def precise(*arguments, **options):
        with localcontext(prec=120):
            return function(*arguments, **options).astype(float)

    return precise


def _exact(values):
    return np.frompyfunc(Decimal, 1, 1)(np.asarray(values, float))


def _solve(A, B):
    """Gaussian elimination, for a matrix that needs no pivoting."""
    system = np.column_stack([A, B])
    for k in range(len(A)):
        system[k, k:] /= system[k, k]
        system[k + 1 :, k:] -= np.outer(system[k + 1 :, k], system[k, k:])
    solution = system[:, len(A) :]
    for k in reversed(range(len(A))):
        solution[:k] -= np.outer(system[:k, k], solution[k])
    return solution


@_in_many_digits
def ridge(X, y, queries, alpha, weights, intercept, kernel=lambda dots: dots, landmarks=None):
    """Return the predictions for a kernel of dot products. Alpha 0 is the limit from above."""
    used = weights > 0
    basis = _exact(X[used] if landmarks is None else X[landmarks])
    X, y, weights = _exact(X[used]), _exact(y[used]), _exact(weights[used])
    K, K_queries = kernel(X @ basis.T), kernel(_exact(queries) @ basis.T)
    alpha, ones = Decimal(alpha or 1e-50), _exact(np.ones(len(y)))
    if landmarks is None:
        solved = _solve(K + np.diag(alpha / weights), np.column_stack([y, ones]))
        constant = intercept * solved[:, 0].sum() / solved[:, 1].sum()
        return K_queries @ (solved[:, 0] - constant * solved[:, 1]) + constant
    means, mean = (intercept * weights @ values / weights.sum() for values in (K, y))
    weighted = (K - means).T * weights
    system = weighted @ (K - means) + alpha * kernel(basis @ basis.T)
    system += np.diag(system.diagonal() / 10**90)  # the landmarks may be dependent
    return (K_queries - means) @ _solve(system, weighted @ (y - mean))[:, 0] + mean


@_in_many_digits
def logistic(X, y, queries, C, weights, intercept, start):
    """Return the logits of the linear model, by Newton's method from `start`.

    Like the result, that has one column for two classes. Its last row is the intercept.
    """
    X, queries = (_exact(np.c_[rows, np.full(len(rows), intercept)]) for rows in (X, queries))
    weights, f = Decimal(C) * _exact(weights), _exact(start)
    size, width = f.shape
    is_label = _exact(y[:, None] == np.arange(max(width, 2))[-width:])
    penalty = _exact(np.r_[np.ones(size - 1), 1e-80 if intercept else 1])
    for _ in range(30):
        odds = np.exp(X @ f)
        chances = odds / (odds.sum(axis=1) + (width == 1))[:, None]
        gradient = (X.T * weights) @ (chances - is_label) + penalty[:, None] * f
        hessian = np.block(
            [
                [(X.T * (weights * p * ((a == b) - q))) @ X for b, q in enumerate(chances.T)]
                for a, p in enumerate(chances.T)
            ]
        )
        hessian += np.diag(np.tile(penalty, width))
        step = _solve(hessian, gradient.T.ravel()).reshape(width, size).T
        f = f - step
        if np.abs(queries @ step).max() < 1e-3:
            return queries @ f
    raise AssertionError("The start is far from the optimum.")
