"""The contenders in plain loops."""

import math

import numpy as np


def rbf_kernel(X, Y=None, *, gamma):
    """Return the Gram matrix as a list of lists."""
    rows, columns = X.tolist(), (X if Y is None else Y).tolist()
    gram = []
    for x in rows:
        gram.append([])
        for y in columns:
            distance = 0.0
            for a, b in zip(x, y, strict=True):
                distance += (a - b) * (a - b)
            gram[-1].append(math.exp(-gamma * distance))
    return gram


class SVC:
    """Two classes and the RBF kernel, by second-order SMO (Fan, Chen and Lin, JMLR 6, 2005)."""

    def __init__(self, C, gamma, tol=1e-3):
        self.C, self.gamma, self.tol = C, gamma, tol

    def fit(self, X, y):
        """Train on labels 0 and 1."""
        coefficients, self.intercept_ = self._solve(X, y)
        self.support_ = np.flatnonzero(coefficients)
        self.support_vectors_ = X[self.support_]
        self.dual_coef_ = np.array([coefficients])[:, self.support_]
        return self

    def _solve(self, X, y):
        K = rbf_kernel(X, gamma=self.gamma)
        gradient = [1.0 if label else -1.0 for label in y]
        upper = [max(0.0, sign * self.C) for sign in gradient]
        lower = [min(0.0, sign * self.C) for sign in gradient]
        b, everyone = [0.0] * len(y), range(len(y))
        while True:
            i = max((k for k in everyone if b[k] < upper[k]), key=gradient.__getitem__)
            slopes = {k: gradient[i] - gradient[k] for k in everyone if b[k] > lower[k]}
            if (gap := max(slopes.values())) < self.tol:
                return b, gradient[i] - gap / 2
            newton = {k: slope / max(2 - 2 * K[i][k], 1e-12) for k, slope in slopes.items()}
            _, j = max((abs(slopes[k]) * newton[k], k) for k in slopes)
            step = min(newton[j], upper[i] - b[i], b[j] - lower[j])
            b[i] += step
            b[j] -= step
            for k in everyone:
                gradient[k] -= step * (K[i][k] - K[j][k])

    def predict(self, X):
        """Return 0 or 1 for each row."""
        b = self.dual_coef_[0].tolist()
        return [
            int(sum(k * c for k, c in zip(row, b, strict=True)) + self.intercept_ > 0)
            for row in rbf_kernel(X, self.support_vectors_, gamma=self.gamma)
        ]
