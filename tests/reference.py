"""Float64 references, written from the definitions, and the small data sets that tests share."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from gramian import kernels


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=np.float64)


def clusters(n=80, classes=2, features=4, spread=1.0, seed=0):
    """Return unit Gaussians around centres that are `spread` apart in each feature, and labels."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n) % classes
    centres = spread * rng.permuted(np.tile(np.arange(classes), (features, 1)), axis=1).T
    return (centres - centres.mean(axis=0))[labels] + rng.normal(size=(n, features)), labels


def islands(n=4100, features=3, seed=0):
    """Return shuffled groups of rows that lie far apart for the kernels in `NARROW_KERNELS`.

    Within a group, distances reach well past those kernels' range. Some rows are repeated, and a
    few are outliers. The core skips tiles only from 4,000 rows.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(scale=0.3 / np.sqrt(features), size=(n, features))
    X[:, 0] += rng.uniform(0, 25, n)
    X += rng.uniform(0, 300, (12, features))[rng.integers(12, size=n)]
    X[:60] = X[rng.integers(60, 70, 60)]
    X[70:73] *= 1e4
    return rng.permutation(X)


def task(svm, n=80, classes=2, features=4, seed=0):
    """Return X and y for an SVM class. A one-class model ignores its y."""
    X, labels = clusters(n, classes, features, 2 / np.sqrt(features), seed)
    return X, np.cos(X[:, 0]) + labels if svm.__name__.endswith("SVR") else labels


def make(svm, **params):
    """Return an SVM with those of the parameters that it has."""
    return svm(**{name: params[name] for name in params.keys() & svm().get_params().keys()})


def margins(model, X):
    """Return an SVM's real-valued output."""
    return getattr(model, "decision_function", model.predict)(X)


def gram(kernel, X, Y=None):
    """Return the Gram matrix of a kernel object with a numeric gamma, by direct differences."""
    X, Y = dense(X), dense(X if Y is None else Y)
    match kernel:
        case kernels.Columns(part, columns):
            return gram(part, X[:, columns].reshape(len(X), -1), Y[:, columns].reshape(len(Y), -1))
        case kernels.Constant(value):
            return np.full((len(X), len(Y)), float(value))
        case kernels.Sum(k1, k2):
            return gram(k1, X, Y) + gram(k2, X, Y)
        case kernels.Product(k1, k2):
            return gram(k1, X, Y) * gram(k2, X, Y)
        case kernels.Scaled(part, scale):
            return scale * gram(part, X, Y)
    used = X.any(axis=0) | Y.any(axis=0)
    X, Y = np.ascontiguousarray(X[:, used]), np.ascontiguousarray(Y[:, used])

    def distances(metric, gamma):
        if np.ndim(gamma) == 0:
            return gamma * cdist(X, Y, metric)
        return cdist(X, Y, metric, w=np.asarray(gamma, float)[used])

    def chi_squared(gamma):
        gammas = np.broadcast_to(gamma, used.shape)[used]
        return np.array([((x - Y) ** 2 / np.where(x + Y, x + Y, 1)) @ gammas for x in X])

    match kernel:
        case kernels.RBF(gamma):
            return np.exp(-distances("sqeuclidean", gamma))
        case kernels.Matern(gamma, _, nu):
            r = np.sqrt(4 * nu * distances("sqeuclidean", gamma))
            return {0.5: 1, 1.5: 1 + r, 2.5: 1 + r + r**2 / 3}[nu] * np.exp(-r)
        case kernels.Laplacian(gamma):
            return np.exp(-distances("cityblock", gamma))
        case kernels.AdditiveChi2():
            return -chi_squared(1.0)
        case kernels.Chi2(gamma):
            return np.exp(-chi_squared(gamma))
        case kernels.Tanimoto():
            union = cdist(X, Y, "sqeuclidean") + X @ Y.T
            return np.divide(X @ Y.T, union, out=np.ones_like(union), where=union > 0)
        case kernels.Intersection():
            return np.array([np.minimum(x, Y).sum(axis=1) for x in X])
        case kernels.Linear():
            return X @ Y.T
        case kernels.Cosine():
            lengths = np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(Y, axis=1))
            return X @ Y.T / np.where(lengths, lengths, 1)
        case kernels.Polynomial(degree, gamma, coef0):
            return (gamma * X @ Y.T + coef0) ** degree
        case kernels.Sigmoid(gamma, coef0):
            return np.tanh(gamma * X @ Y.T + coef0)
    raise TypeError(kernel)


# Each maps a typical length of a row to a kernel that is neither flat nor zero on such rows.
KERNELS = {
    "rbf": lambda length: kernels.RBF(0.5 / length**2),
    "laplacian": lambda length: kernels.Laplacian(0.2 / length),
    "matern_0.5": lambda length: kernels.Matern(0.5 / length**2, nu=0.5),
    "matern_1.5": lambda length: kernels.Matern(0.5 / length**2, nu=1.5),
    "matern_2.5": lambda length: kernels.Matern(0.5 / length**2, nu=2.5),
    "chi2": lambda length: kernels.Chi2(0.2 / length),
    "additive_chi2": lambda length: kernels.AdditiveChi2(),
    "linear": lambda length: kernels.Linear(),
    "cosine": lambda length: kernels.Cosine(),
    "tanimoto": lambda length: kernels.Tanimoto(),
    "intersection": lambda length: kernels.Intersection(),
    "poly": lambda length: kernels.Polynomial(3, 0.5 / length**2, 1.0),
    "sigmoid": lambda length: kernels.Sigmoid(0.3 / length**2, -0.2),
    "algebra": lambda length: (
        2 * kernels.RBF(1 / length**2) * kernels.Polynomial(2, 0.5 / length**2, 1.0)
        + kernels.Laplacian(0.1 / length)
    ),
}
NON_NEGATIVE = ["chi2", "additive_chi2", "intersection"]
SHIFT_INVARIANT = ["rbf", "laplacian", "matern_0.5", "matern_1.5", "matern_2.5"]
NARROW_KERNELS = {
    "rbf": kernels.RBF(2.0),
    "laplacian": kernels.Laplacian(2.0),
    "matern_0.5": kernels.Matern(2.0, nu=0.5),
    "matern_2.5": kernels.Matern(2.0, nu=2.5),
    "sum": 0.5 * kernels.RBF(8.0) + 2 * kernels.RBF(0.2),
    "indefinite": kernels.RBF(2.0) * kernels.Sigmoid(1e-5, -0.5),
    "columns": kernels.RBF([2.0, 9.0, 0.5]) * kernels.Columns(kernels.Laplacian(0.5), [2, 1]),
}

# The core chooses how to pack rows by their density. Each of these leads to a different choice.
LAYOUTS = ["dense", "mostly_zero", "wide_sparse"]


def laid_out(X, layout, seed=0):
    """Return X with its columns scattered among enough empty ones to get that layout."""
    if layout == "dense":
        return X
    n, d = X.shape
    width = 6 * d + 20 if layout == "mostly_zero" else 14 * d + 300
    wide = np.zeros((n, width), X.dtype)
    wide[:, np.random.default_rng(seed).permutation(width)[:d]] = X
    return wide if layout == "mostly_zero" else sp.csr_matrix(wide)


class Dual(NamedTuple):
    """One solved problem, whose decision function is K[:, rows] @ values + intercept."""

    rows: np.ndarray
    values: np.ndarray
    intercept: float
    signs: np.ndarray | None = None


def duals(model, y):
    """Read each problem's solution from an SVM's public attributes."""
    table = np.zeros((model.dual_coef_.shape[0], len(y)))
    table[:, model.support_] = dense(model.dual_coef_)
    if not hasattr(model, "classes_"):
        return [Dual(np.arange(len(y)), table[0], model.intercept_[0])]
    found = []
    for pair, (a, b) in enumerate(combinations(range(len(model.classes_)), 2)):
        rows = np.flatnonzero(np.isin(y, model.classes_[[a, b]]))
        first = y[rows] == model.classes_[a]
        values = np.where(first, table[b - 1, rows], table[a, rows])
        signs = np.where(first, 1, -1) * (-1 if len(model.classes_) == 2 else 1)
        found.append(Dual(rows, values, model.intercept_[pair], signs))
    return found


class Optimality(NamedTuple):
    gap: float  # the largest violation by a pair of variables
    intercept_error: float  # the largest violation by one variable, given the intercept
    objective: float
    tolerance: float
    rounding: float  # the error of this computation in a decision value


def optimality(model, K, y, weights, dual):
    """Check that a solution is feasible, and measure how far it is from the KKT conditions."""
    kind, b, w = type(model).__name__, dual.values, weights[dual.rows]
    K = K if len(b) == len(K) else K[np.ix_(dual.rows, dual.rows)]
    size, total, epsilon, tolerance = np.abs(b).sum(), 0, getattr(model, "epsilon", 0), model.tol
    intercept = dual.intercept
    if kind.endswith("SVC"):
        # A nu-SVC is the C-SVC whose coefficients use the share nu of their room.
        C = model.C if kind == "SVC" else size / (model.nu * w.sum())
        targets = dual.signs
        lower, upper = np.minimum(C * w * targets, 0), np.maximum(C * w * targets, 0)
    elif kind.endswith("SVR"):
        targets, lower, upper = y, -model.C * w, model.C * w
    else:
        targets, lower, upper, total = 0 * b, 0 * w, w, model.nu * w.sum()
        tolerance *= min(1, total)
        intercept -= tolerance  # which makes inliers of the points on the boundary
    slack = 1e-11 * (upper - lower)
    assert np.all((lower - slack <= b) & (b <= upper + slack))
    assert abs(b.sum() - total) <= 1e-9 * size
    can_rise, can_fall = b < upper - slack, b > lower + slack
    sums = K @ b
    gradient = targets - sums

    def top(mask, values=gradient):
        return values[mask].max(initial=-np.inf)

    def bottom(mask, values=gradient):
        return values[mask].min(initial=np.inf)

    objective = (0 if kind == "NuSVC" else targets @ b) - b @ sums / 2 - epsilon * size
    groups = [(can_rise, can_fall)]
    if kind == "NuSVC":
        groups = [(can_rise & own, can_fall & own) for own in (targets > 0, targets < 0)]
    if kind == "NuSVR":
        assert size <= model.nu * upper.sum() * (1 + 1e-9)
        groups = [(can_rise, b > 0), (b < 0, can_fall)]
    rise = gradient - np.where(b >= 0, epsilon, -epsilon)
    fall = gradient - np.where(b > 0, epsilon, -epsilon)
    gap = max(0, *(top(up, rise) - bottom(down, fall) for up, down in groups))
    residual = gradient - intercept
    if kind == "NuSVR" and size >= model.nu * upper.sum() * (1 - 1e-9):
        # The tube has a width only if all of nu is used. Take the least that fits.
        epsilon = max(0, top(can_rise & (b >= 0), residual), -bottom(can_fall & (b <= 0), residual))
    intercept_error = max(
        top(can_rise, residual - np.where(b >= 0, epsilon, -epsilon)),
        -bottom(can_fall, residual - np.where(b > 0, epsilon, -epsilon)),
    )
    rounding = 2e-14 * (max(K.max(), -K.min()) * size + np.abs(targets).max())
    return Optimality(gap, intercept_error, objective, tolerance, rounding)


def assert_optimal(model, K, y, weights=None):
    """Require the KKT conditions within tol, and true values of kkt_gap_ and dual_objective_."""
    weights = np.ones(len(y)) if weights is None else weights
    is_nu_svr = type(model).__name__ == "NuSVR"
    assert model.fit_status_ == 0
    reports = zip(np.ravel(model.kkt_gap_), np.ravel(model.dual_objective_), strict=True)
    for dual, (gap, objective) in zip(duals(model, y), reports, strict=True):
        true = optimality(model, K, y, weights, dual)
        assert gap <= true.tolerance
        assert true.gap <= gap + true.rounding
        # A nu-SVR's gap also counts parts of a coefficient that cancel in dual_coef_.
        assert is_nu_svr or gap <= true.gap + true.rounding
        assert true.intercept_error <= (2 if is_nu_svr else 1) * true.tolerance + true.rounding
        # Kernel values that cannot affect the gap stay in float32: allow one rounding of each.
        size = np.abs(dual.values).sum()
        allowance = 2**-24 * max(K.max(), -K.min()) * size**2 + true.rounding * size
        allowance = min(allowance, 1e-5 * abs(true.objective) + true.rounding * size)
        assert abs(objective - true.objective) <= allowance
