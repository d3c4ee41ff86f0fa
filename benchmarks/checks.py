"""Checks of an answer, in float64 and without gramian.

Each takes the fitted model, the data and the workload's parameters, and returns named numbers. An
array in place of a number is reported as its relative difference from scikit-learn's.
"""

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import check_array

# A coefficient this close to its bound is on it: peers that solve in float32 round the bound.
_ON_BOUND = 1 - 1e-6
_SAMPLE = 1_000
# A KKT gap that would take more kernel values than this is checked on evenly spaced rows.
_MOST_VALUES = 3e9


def _kernel(X, parameters):
    """Return the kernel function that an SVM with these parameters uses on X."""
    mean_square = X.power(2).mean() if sp.issparse(X) else np.mean(X**2)
    scale = 1 / (X.shape[1] * (mean_square - X.mean() ** 2))
    settings = {"gamma": scale, "degree": 3, "coef0": 0} | parameters
    name = settings.pop("kernel", "rbf")
    return lambda A, B: pairwise_kernels(A, B, name, filter_params=True, **settings)


def _product(kernel, X, Y, V):
    """Return K(X, Y) @ V, a block of rows at a time."""
    step = max(1, 2**23 // Y.shape[0])
    return np.concatenate([kernel(X[i : i + step], Y) @ V for i in range(0, X.shape[0], step)])


def _dual_coefficients(model):
    dual = model.dual_coef_
    return (dual.toarray() if sp.issparse(dual) else dual).astype(np.float64)


def _expansion(model, X, parameters):
    """Return the coefficient of every row, and K times them, for a model without classes."""
    X, coefficients = X.astype(np.float64), np.zeros(X.shape[0])
    coefficients[model.support_] = dual = _dual_coefficients(model)[0]
    return coefficients, _product(_kernel(X, parameters), X, X[model.support_], dual)


def _largest(values, where):
    return np.max(values, axis=0, where=where, initial=-np.inf)


def _solution(model, split, gap):
    return {"KKT gap": gap, "support": len(model.support_) / split.X.shape[0]}


def svc(model, split, parameters):
    """Return the largest KKT gap of any pair of classes, and the test scores."""
    X = check_array(split.X, accept_sparse=True, dtype=np.float64)
    labels = np.unique(split.y, return_inverse=True)[1]
    kernel, dual = _kernel(X, parameters), abs(_dual_coefficients(model))
    if parameters.get("kernel") == "precomputed":
        X, kernel = np.arange(len(labels)), lambda rows, columns: split.X[np.ix_(rows, columns)]
    sizes, step = np.bincount(labels), 1 + int(len(labels) * len(model.support_) / _MOST_VALUES)
    members = [labels == label for label in range(len(sizes))]
    # Entry (r, c) belongs to row r in the problem of its class against class c.
    alpha, margin = np.zeros((2, len(labels), len(sizes)))
    for label, own in enumerate(members):
        columns = own[model.support_]
        support = model.support_[columns]
        alpha[support] = np.insert(dual[:, columns], label, 0, axis=0).T
        sums = np.zeros_like(alpha)
        sums[::step] = _product(kernel, X[::step], X[support], alpha[support])
        margin[own] += sums[own]
        margin[:, label] -= sums[np.arange(len(labels)), labels]

    if "nu" in parameters:  # the coefficients are scaled, so that their sum gives the bound
        totals = np.array([alpha[own].sum(axis=0) for own in members])
        bound = (totals + totals.T + np.eye(len(sizes))) / np.add.outer(sizes, sizes)
        bound /= parameters["nu"]
    else:
        bound = np.full((len(sizes), len(sizes)), parameters.get("C", 1.0))
    members = [own & (np.arange(len(own)) % step == 0) for own in members]
    can_rise = alpha < bound[labels] * _ON_BOUND
    rise = np.array([_largest(1 - margin[own], can_rise[own]) for own in members])
    fall = np.array([_largest(margin[own] - 1, alpha[own] > 0) for own in members])
    if "nu" in parameters:
        gaps = (rise + fall) / bound
    else:
        gaps = np.maximum(rise, fall.T) + np.maximum(fall, rise.T)
    gap = gaps[~np.eye(len(sizes), dtype=bool)].max()
    return _solution(model, split, gap) | classifier(model, split, parameters)


def svr(model, split, parameters):
    """Return the KKT gap and the test score."""
    b, fitted = _expansion(model, split.X, parameters)
    residual, bound = split.y - fitted, parameters.get("C", 1.0) * _ON_BOUND
    # The worst violations among the variables above the tube, and among those below it.
    rise = np.array([_largest(residual, b < bound), _largest(residual, b < 0)])
    fall = np.array([_largest(-residual, b > 0), _largest(-residual, b > -bound)])
    if "nu" in parameters:
        gap = (rise + fall).max()
    else:
        tube = parameters.get("epsilon", 0.1) * np.array([1, -1])
        gap = (rise - tube).max() + (fall + tube).max()
    return _solution(model, split, gap) | regressor(model, split, parameters)


def one_class(model, split, parameters):
    """Return the KKT gap and the share of test rows that are inliers."""
    alpha, fitted = _expansion(model, split.X, parameters)
    gap = _largest(fitted, alpha > 0) + _largest(-fitted, alpha < _ON_BOUND)
    return _solution(model, split, gap) | {"inliers": np.mean(model.predict(split.X_test) > 0)}


def classifier(model, split, parameters):
    """Return the test accuracy, and the log loss if the model gives probabilities."""
    scores = {"accuracy": accuracy_score(split.y_test, model.predict(split.X_test))}
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(split.X_test)
        scores["log loss"] = log_loss(split.y_test, probabilities, labels=model.classes_)
    return scores


def regressor(model, split, parameters):
    """Return the test R^2, which one row does not have."""
    if len(split.y_test) == 1:
        return {}
    return {"R2": r2_score(split.y_test, model.predict(split.X_test))}


def exported(model, split, parameters):
    """Return the test score, and require an exported model to answer as its original does."""
    original, step = getattr(model, "original", model), parameters["step"]
    found, expected = (getattr(each, step)(split.X_test) for each in (model, original))
    rounding = 1e-5 if split.X_test.dtype == np.float32 else 1e-9
    np.testing.assert_allclose(found, expected, rtol=0, atol=rounding * abs(expected).max())
    return (classifier if hasattr(original, "classes_") else regressor)(original, split, parameters)


def exact_ridge(model, split, parameters):
    """Return the test score and some predictions."""
    predictions = model.predict(split.X_test[:_SAMPLE])
    return regressor(model, split, parameters) | {"predictions off by": predictions}


def kernel_pca(model, split, parameters):
    """Return the eigenvalues, and the eigenvectors' largest relative residual on some rows."""
    X, vectors = split.X.astype(np.float64), model.eigenvectors_.astype(np.float64)
    expected = vectors[:_SAMPLE] * model.eigenvalues_
    residuals = _product(_kernel(X, parameters), X[:_SAMPLE], X, vectors - vectors.mean(axis=0))
    # Centring the kernel shifts each column by a constant, which the deviation ignores.
    residual = ((residuals - expected).std(axis=0) / expected.std(axis=0)).max()
    return {"residual": residual, "eigenvalues off by": model.eigenvalues_}


def features(model, split, parameters):
    """Return the relative error of the kernel that a feature map approximates."""
    X = split.X[:_SAMPLE].astype(np.float64)
    exact, mapped = _kernel(X, parameters)(X, X), model.transform(split.X[:_SAMPLE])
    return {"error": np.linalg.norm(mapped @ mapped.T - exact) / np.linalg.norm(exact)}


def gram(function, split, parameters):
    """Return the largest relative error in the first rows of a Gram matrix."""
    X, Y = split.X.astype(np.float64), split.X_test.astype(np.float64)
    exact = _kernel(X, {"coef0": 1} | parameters)(X[:100], Y)
    error = abs(np.asarray(function(split.X[:100], split.X_test)) - exact).max()
    return {"error": error / abs(exact).max()}


def search(model, split, parameters):
    """Return the winner's place in the grid, its score, and the scores of all settings."""
    return {
        "best setting": model.best_index_,
        "best score": model.best_score_,
        "scores off by": model.cv_results_["mean_test_score"],
    }
