"""The contenders that a careful user would write with NumPy and SciPy."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist

from benchmarks import pure_python


def linear_kernel(X, Y=None):
    """Return the bare matrix product."""
    return X @ (X if Y is None else Y).T


def rbf_kernel(X, Y=None, *, gamma):
    """Return exp(-gamma |x - y|^2), in place on one product."""
    K = linear_kernel(2 * gamma * X, X if Y is None else Y)
    K -= gamma * (X**2).sum(axis=1)[:, None]
    K -= gamma * ((X if Y is None else Y) ** 2).sum(axis=1)
    return np.exp(K, out=K)


def polynomial_kernel(X, Y=None, *, gamma):
    """Return (gamma x . y + 1)^3."""
    K = linear_kernel(gamma * X, X if Y is None else Y)
    K += 1
    K *= K * K  # faster than a power
    return K


def sigmoid_kernel(X, Y=None, *, gamma):
    """Return tanh(gamma x . y + 1)."""
    K = linear_kernel(gamma * X, X if Y is None else Y)
    K += 1
    return np.tanh(K, out=K)


def laplacian_kernel(X, Y=None, *, gamma):
    """Return exp(-gamma sum |x - y|)."""
    return np.exp(-gamma * cdist(X, X if Y is None else Y, "cityblock"))


class SVC(pure_python.SVC):
    """The same SMO, with its loops as array operations."""

    def _solve(self, X, y):
        K = rbf_kernel(X, gamma=self.gamma)
        gradient = np.where(y, 1.0, -1.0)
        upper, lower = np.maximum(0, gradient * self.C), np.minimum(0, gradient * self.C)
        b = np.zeros(len(y))
        while True:
            i = np.where(b < upper, gradient, -np.inf).argmax()
            slopes = np.where(b > lower, gradient[i] - gradient, 0)
            if (gap := slopes.max()) < self.tol:
                return b, gradient[i] - gap / 2
            newton = slopes / np.maximum(2 - 2 * K[i], 1e-12)
            j = (abs(slopes) * newton).argmax()
            step = min(newton[j], upper[i] - b[i], b[j] - lower[j])
            b[i] += step
            b[j] -= step
            gradient -= step * (K[i] - K[j])

    def predict(self, X):
        """Return 0 or 1 for each row."""
        K = rbf_kernel(X, self.support_vectors_, gamma=self.gamma)
        return (K @ self.dual_coef_[0] + self.intercept_ > 0).astype(int)


class KernelPCA:
    """RBF kernel PCA by ARPACK on the stored matrix."""

    def __init__(self, n_components, gamma):
        self.n_components, self.gamma = n_components, gamma

    def fit(self, X, y=None):
        """Find the leading eigenvectors."""
        K = rbf_kernel(X, gamma=self.gamma)
        self.X, self.means = X, K.mean(axis=0)
        K -= self.means
        K -= (self.means - self.means.mean())[:, None]
        values, vectors = eigsh(K, self.n_components, which="LA")
        self.eigenvalues_, self.eigenvectors_ = values[::-1], vectors[:, ::-1]
        return self

    def transform(self, X):
        """Project rows onto the components."""
        weights = self.eigenvectors_ / np.sqrt(self.eigenvalues_)
        return rbf_kernel(X, self.X, gamma=self.gamma) @ weights - self.means @ weights


class KernelRidge:
    """RBF kernel ridge by Cholesky."""

    def __init__(self, alpha, gamma):
        self.alpha, self.gamma = alpha, gamma

    def fit(self, X, y):
        """Solve for the coefficients."""
        K = rbf_kernel(X, gamma=self.gamma)
        K[np.diag_indices_from(K)] += self.alpha
        self.X = X
        self.dual_coef_ = cho_solve(cho_factor(K.T, overwrite_a=True, check_finite=False), y)
        return self

    def predict(self, X):
        """Return the predicted targets."""
        return rbf_kernel(X, self.X, gamma=self.gamma) @ self.dual_coef_
