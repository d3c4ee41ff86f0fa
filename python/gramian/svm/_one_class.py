"""Novelty and outlier detection."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import OutlierMixin

from gramian._base.estimator import atomic, public
from gramian._base.targets import check_sample_weight
from gramian._checks import count_rows
from gramian._types import Float64, Indices, MatrixLike
from gramian.svm._base import BaseSVM, NuBounded
from gramian.svm._docs import documented
from gramian.svm._dual import Samples
from gramian.svm._training import TrainingSet


@public
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class OneClassSVM(OutlierMixin, BaseSVM, NuBounded):  # type: ignore[misc]
    """Finds a region that holds most of the training samples.

    Samples within the solver's tolerance of the boundary are inliers. That tolerance is ``tol``,
    times ``nu * n_samples`` where this is below 1, and smaller still if the kernel hardly varies.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. At most this share of the training weight is outside the region, and at least
        this share is support vectors.
    {parameters}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ``decision_function`` is ``score_samples`` less this.
    {attributes}

    Examples
    --------
    >>> from gramian import OneClassSVM
    >>> OneClassSVM(nu=0.1, gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [20]])
    array([ 1, -1])
    """

    _formulation = "one_class"
    _state_schema = "one_class_svm"

    @atomic
    def fit(self, X: MatrixLike, y: MatrixLike = None, sample_weight: MatrixLike = None) -> Self:
        """Find the region.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the Gram matrix, of shape (n_samples, n_samples).
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        self.offset_ = -self._fit(X, y, sample_weight).intercept_
        return self

    def _pose(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike) -> TrainingSet:
        X = self._check_training_rows(X)
        weights = check_sample_weight(sample_weight, count_rows(X))
        return TrainingSet(X, weights, Samples.without_classes(count_rows(X), weights))

    def decision_function(self, X: MatrixLike) -> Float64:
        """Return the signed margin of each sample, which is negative for outliers.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the kernel against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._evaluate(X, "pairwise")[:, 0]

    def score_samples(self, X: MatrixLike) -> Float64:
        """Return `decision_function` without its offset.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the kernel against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: MatrixLike) -> Indices:
        """Return 1 for inliers and -1 for outliers.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the kernel against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.where(self.decision_function(X) >= 0, 1, -1)
