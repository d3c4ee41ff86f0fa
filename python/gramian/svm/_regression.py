"""Support vector regression."""

from dataclasses import dataclass
from typing import Self

from sklearn.base import RegressorMixin

from gramian._base.estimator import atomic, public
from gramian._base.targets import check_sample_weight, check_targets
from gramian._checks import count_rows
from gramian._types import Float64, MatrixLike
from gramian.svm._base import BaseSVM, NuBounded, Penalised
from gramian.svm._docs import documented
from gramian.svm._dual import Samples
from gramian.svm._training import TrainingSet


class BaseSVR(RegressorMixin, BaseSVM):  # type: ignore[misc]
    """What `SVR` and `NuSVR` share."""

    @atomic
    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> Self:
        """Train on samples and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the Gram matrix, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight)

    def _pose(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike) -> TrainingSet:
        X = self._check_training_rows(X)
        targets = check_targets(y, count_rows(X))
        weights = check_sample_weight(sample_weight, len(targets))
        samples = Samples.without_classes(len(targets), weights)
        return TrainingSet(X, weights, samples._replace(targets=targets[samples.rows]))

    def predict(self, X: MatrixLike) -> Float64:
        """Return the predicted target of each sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the kernel against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._evaluate(X, "pairwise")[:, 0]


@public
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class SVR(BaseSVR, Penalised):
    """Support vector regression: errors smaller than epsilon cost nothing.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on errors. Larger values fit the training data more closely.
    epsilon : float, default=0.1
        The half-width of the tube, in the unit of y.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from gramian import SVR
    >>> SVR(kernel="linear", epsilon=0).fit([[0], [1], [2]], [1, 2, 3]).predict([[4]]).round(2)
    array([5.])
    """

    epsilon: float = 0.1

    _formulation = "epsilon_svr"


@public
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class NuSVR(BaseSVR, Penalised, NuBounded):
    """Support vector regression, with the share of support vectors in place of epsilon.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. At most this share of the weight is outside the tube, and at least this share is
        support vectors.
    C : float, default=1.0
        The penalty on errors. Larger values fit the training data more closely.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from gramian import NuSVR
    >>> NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [1, 2, 3]).predict([[4]]).round(2)
    array([5.])
    """

    _formulation = "nu_svr"
