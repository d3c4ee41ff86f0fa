"""Support vector classification, one class against another for every pair."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from gramian._base.classifier import Classifier
from gramian._base.estimator import atomic, public
from gramian._base.targets import check_labels, check_sample_weight, class_weights
from gramian._checks import check_flags, check_option, count_rows
from gramian._types import Float64, MatrixLike
from gramian.svm._base import BaseSVM, NuBounded, Penalised
from gramian.svm._docs import documented
from gramian.svm._dual import Samples
from gramian.svm._training import TrainingSet

_FOLDS = 5


def largest_nu(totals: Float64) -> float:
    """Return the largest nu that is feasible for all pairs of classes with these total weights."""
    return float(2 / (1 + totals.max() / totals.min(where=totals > 0, initial=np.inf)))


def _wants_probabilities(model: BaseSVC) -> bool:
    # "deprecated" is scikit-learn's default, which arrives with parameters copied from its SVC.
    return bool(model.probability) and str(model.probability) != "deprecated"


def _offers_probabilities(model: BaseSVC) -> bool:
    if not _wants_probabilities(model):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@dataclass(kw_only=True, repr=False, eq=False)
class BaseSVC(Classifier, BaseSVM):
    """What `SVC` and `NuSVC` share."""

    probability: bool = False
    class_weight: dict[Any, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = True
    random_state: Any = None

    _state_schema = "svc"

    @atomic
    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> Self:
        """Train on labelled samples.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the Gram matrix, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
            Labels of any one type.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight)

    def _pose(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike) -> TrainingSet:
        check_flags(
            probability=str(self.probability) != "deprecated" and self.probability,
            break_ties=self.break_ties,
        )
        check_option("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        X = self._check_training_rows(X)
        self.classes_, labels = check_labels(y, count_rows(X))
        weights = check_sample_weight(sample_weight, len(labels))
        self.class_weight_ = class_weights(self.class_weight, self.classes_, labels, weights)

        row_weights = np.ones(len(labels)) if weights is None else weights
        bounds = self.class_weight_[labels] * row_weights
        rows = np.argsort(labels.astype(np.min_scalar_type(len(self.classes_))), kind="stable")
        rows = rows[bounds[rows] > 0]
        totals = np.asarray(np.bincount(labels, bounds), np.float64)
        if np.count_nonzero(totals) < 2:
            raise ValueError(
                "sample_weight and class_weight must leave weight on at least two classes."
            )
        self._check_class_totals(totals[totals > 0])
        class_starts = np.searchsorted(labels[rows], np.arange(len(totals) + 1))
        samples = Samples(rows, class_starts, bounds[rows])
        if _wants_probabilities(self):
            # Dealing out each class in a random order spreads it evenly over the folds.
            keys = labels[rows] + check_random_state(self.random_state).uniform(size=len(rows))
            folds = np.empty_like(rows)
            folds[np.argsort(keys)] = np.arange(len(rows)) % _FOLDS
            samples = samples._replace(folds=folds, weights=row_weights[rows])
        return TrainingSet(X, weights, samples)

    def _check_class_totals(self, totals: Float64) -> None:
        """Refuse class weights that make the problem infeasible."""

    def decision_function(self, X: MatrixLike) -> Float64:
        """Return the margin of each sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the kernel against all training samples.

        Returns
        -------
        ndarray
            With two classes, of shape (n_samples,) and positive for ``classes_[1]``. Otherwise, for
            "ovr", each class's votes plus a confidence of less than 1/3; for "ovo", a column for
            each pair, positive for its first class.
        """
        self._require_fitted()
        if len(self.classes_) == 2:
            return -self._evaluate(X, "pairwise")[:, 0]
        return self._evaluate(
            X, "one_vs_rest" if self.decision_function_shape == "ovr" else "pairwise"
        )

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the class of each sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the kernel against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._require_fitted()
        winners = self._evaluate(X, "winner" if self.break_ties else "first_winner")[:, 0]
        return np.asarray(self.classes_[winners.astype(np.intp)])

    @available_if(_offers_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: MatrixLike) -> Float64:
        """Return the probability of each class. It needs ``probability=True``.

        The probabilities describe the data and ignore ``class_weight``, so the most probable class
        need not be the one that `predict` returns.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the kernel against all training samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        self._require_fitted()
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._evaluate(X, "probabilities")

    @available_if(_offers_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: MatrixLike) -> Float64:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the kernel against all training samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        with np.errstate(divide="ignore"):  # a class without weight has probability 0
            return np.asarray(np.log(self.predict_proba(X)))


@public
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class SVC(BaseSVC, Penalised):
    """Support vector classification.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on errors. Larger values fit the training data more closely.
    {parameters}
    {classifier_parameters}

    Attributes
    ----------
    {classifier_attributes}
    {attributes}

    Examples
    --------
    >>> from gramian import SVC
    >>> model = SVC().fit([[0, 0], [1, 0], [3, 3], [4, 3]], ["near", "near", "far", "far"])
    >>> model.predict([[0, 1], [3, 4]]).tolist()
    ['near', 'far']
    """

    _formulation = "c_svc"


@public
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class NuSVC(BaseSVC, NuBounded):
    """Support vector classification, with the share of support vectors in place of C.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. For each pair of classes, at most this share of the weight is inside the margin,
        and at least this share is support vectors.
    {parameters}
    {classifier_parameters}

    Attributes
    ----------
    {classifier_attributes}
    {attributes}

    Examples
    --------
    >>> from gramian import NuSVC
    >>> NuSVC().fit([[0], [1], [3], [4]], [0, 0, 1, 1]).predict([[0.5], [3.5]])
    array([0, 1])
    """

    _formulation = "nu_svc"

    def _check_class_totals(self, totals: Float64) -> None:
        if self.nu > largest_nu(totals) * (1 + 1e-12):
            raise ValueError(
                f"specified nu is infeasible: with classes of total weight {totals.min():g} and "
                f"{totals.max():g}, nu can be at most {largest_nu(totals):.4g}, but it is "
                f"{self.nu}. Lower nu, or even out the classes with class_weight='balanced'."
            )
