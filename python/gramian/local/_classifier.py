"""Classification with a model for each cell."""

from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from gramian._base.classifier import Classifier
from gramian._base.estimator import atomic, public
from gramian._base.saved_form import require
from gramian._checks import ParameterError, count_rows
from gramian._runtime import tuning
from gramian._types import Float64, Indices, MatrixLike
from gramian.local._base import LocalModel
from gramian.local._default import make_default_classifier
from gramian.local._docs import documented
from gramian.local._nesting import candidates, innermost, without_searches
from gramian.local._rows import is_dask

_SIGNS = np.array([-1.0, 1.0])


def _is_svm(model: Any) -> bool:
    return hasattr(model, "decision_function_shape")


def _are_all_svms(estimator: Any) -> bool:
    return all(map(_is_svm, candidates(estimator)))


def _all_have_probabilities(estimator: Any) -> bool:
    return all(hasattr(model, "predict_proba") for model in candidates(estimator))


def _offers_probabilities(model: LocalClassifier) -> bool:
    if not _all_have_probabilities(vars(model).get("estimator_", model._template)):
        raise AttributeError(
            "predict_proba needs an estimator that has it, such as SVC(probability=True)."
        )
    return True


@public
@documented
class LocalClassifier(Classifier, LocalModel):
    """Classification of millions of rows, with an exact model in each cell of the input space.

    Time grows in step with the rows. Neighbouring cells overlap, and their outputs blend smoothly.
    It suits data with few features; on wide data, cells lose accuracy.

    Parameters
    ----------
    estimator : classifier, optional
        Each cell fits a copy: an SVM or a model with probabilities, a pipeline that ends in one, or
        a `KernelSearchCV`, which tunes each cell. ``class_weight="balanced"`` refers to all the
        data. A `NuSVC`'s ``nu`` is a share of the largest that is feasible in the cell, once its
        rarest classes have been given more weight. The default is an RBF `SVC` with
        probabilities, tuned on up to three cells. It predicts the most probable class.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list
        The fitted estimator of each cell, or None for a cell with one class.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from gramian import SVC, LocalClassifier
    >>> X = np.random.default_rng(0).uniform(0, 10, (20_000, 2))
    >>> y = np.where(X.astype(int).sum(axis=1) % 2, "white", "black")  # a chessboard
    >>> model = LocalClassifier(SVC(C=10, gamma=5)).fit(X, y)
    >>> model.predict([[0.5, 0.5], [7.5, 2.5]]).tolist()
    ['black', 'white']
    """

    _make_default, _has_classes = make_default_classifier, True
    _unsaved = (*LocalModel._unsaved, "_cell_classes", "_class_sizes", "_has_margins")
    classes_: NDArray[Any]

    @atomic
    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> Self:
        """Cut the cells, and fit their models.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            It may be memory-mapped.
        y : array-like of shape (n_samples,)
            Labels of any one type.
        sample_weight : array-like of shape (n_samples,), optional
            For the estimator, or the last step of a pipeline.

        Returns
        -------
        self
        """
        self._fit(X, y, sample_weight)
        if self._partition is not None:
            for model in filter(_is_svm, map(innermost, self.estimators_)):
                model.decision_function_shape = "ovo"  # votes would not compare between cells
        return self

    def _check_parameters(self, sample_weight: MatrixLike) -> None:
        super()._check_parameters(sample_weight)
        models = candidates(estimator := self._template)
        if not (_are_all_svms(estimator) or _all_have_probabilities(estimator)):
            raise ParameterError(
                f"estimator must be an SVM or have predict_proba, so that cells can be blended; "
                f"got {' or '.join(map(repr, models))}."
                + " Beside other models, SVMs need probability=True."
                * any(map(_is_svm, models))
            )
        if any(getattr(model, "decision_function_shape", None) == "ovo" for model in models):
            raise ParameterError(
                "estimator has decision_function_shape='ovo', but cells differ in their pairs of "
                "classes. Use 'ovr'."
            )

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the class with the highest `decision_function`.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            A Dask array if X is one.
        """
        self._require_fitted()
        if self._partition is None and self._is_calibrated_default and not is_dask(X):
            return np.asarray(self.classes_.take(self.predict_proba(X).argmax(axis=1)))
        return self._apply(X, "predict", self._labels)

    def decision_function(self, X: MatrixLike) -> Float64:
        """Return a score for each class.

        For a given SVM, that is its least margin against another class, and at most -1 in a cell
        that lacks it. For the default and for other models, it is the logarithm of the probability.
        Data that fitted one cell has the values of a given estimator itself.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            With two classes, of shape (n_samples,) and positive for ``classes_[1]``. A Dask array
            if X is one.
        """
        self._require_fitted()
        is_plain = self._partition is None and not is_dask(X)
        if is_plain and (
            self._is_calibrated_default or not hasattr(self.estimators_[0], "decision_function")
        ):
            return _log_odds(self.predict_proba(X))
        return self._apply(X, "decision_function", self._scores)

    @available_if(_offers_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: MatrixLike) -> Float64:
        """Return the probability of each class, in the order of `classes_`.

        The classes that a cell lacks share the probability of one more row than it has.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A Dask array if X is one.
        """
        return self._apply(X, "predict_proba", lambda rows: self._blend(rows, self._probabilities))

    @available_if(_offers_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: MatrixLike) -> Float64:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A Dask array if X is one.
        """
        if is_dask(X):
            return self._lazily(X, "predict_log_proba")
        with np.errstate(divide="ignore"):  # a class without weight has probability 0
            logarithms: Float64 = np.log(self.predict_proba(X))
        return logarithms

    def score(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> float:
        """Return the accuracy of the predictions. For a Dask array, the workers compute it.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if not is_dask(X):
            return float(super().score(X, y, sample_weight))
        from gramian.local._dask.prediction import accuracy

        return accuracy(self.predict, X, y, sample_weight)

    def _no_values(self, method: str) -> NDArray[Any]:
        if method == "predict":
            return self.classes_[:0]
        count = len(self.classes_)
        return np.empty(0 if method == "decision_function" and count == 2 else (0, count))

    @cached_property
    def _has_margins(self) -> bool:
        return _are_all_svms(self.estimator_) and not self._is_calibrated_default

    @property
    def _is_calibrated_default(self) -> bool:
        """Whether it classifies by probabilities, which undo the tuned class weights."""
        return self.estimator is None and hasattr(self.estimator_, "predict_proba")

    @cached_property
    def _cell_classes(self) -> list[Indices]:
        return [np.flatnonzero(counts) for counts in self._counts]

    @property
    def _counts(self) -> Indices:
        """The rows of each class in each cell."""
        if self._class_counts is None:  # `dir` tries every attribute
            raise AttributeError("A model without cells has no counts.")
        return np.asarray(self._class_counts)

    def _labels(self, X: Any) -> NDArray[Any]:
        values = self._blend(X, self._margins if self._has_margins else self._probabilities)
        return np.asarray(self.classes_.take(values.argmax(axis=1)))

    def _scores(self, X: Any) -> Float64:
        if not self._has_margins:
            return _log_odds(self._blend(X, self._probabilities))
        margins = self._blend(X, self._margins)
        return (margins[:, 1] - margins[:, 0]) / 2 if len(self.classes_) == 2 else margins

    def _margins(self, cell: int, X: Any) -> Float64:
        present, model, count = self._cell_classes[cell], self.estimators_[cell], count_rows(X)
        if model is None:
            margins = np.full((count, len(self.classes_)), -1.0)
            margins[:, present[0]] = 1
            return margins
        pairwise = without_searches(model).decision_function(X)
        if len(present) == 2:
            own = pairwise[:, None] * _SIGNS
        else:
            pairs, signs = _opponents(len(present))
            own = np.empty((count, len(present)))
            for rows in tuning.blocks(count, pairs.size):
                own[rows] = (pairwise[rows].take(pairs, axis=1) * signs).min(axis=2)
        if len(present) == len(self.classes_):
            return np.asarray(own)
        margins = np.empty((count, len(self.classes_)))
        margins[:] = own.min(axis=1, keepdims=True, initial=0) - 1
        margins[:, present] = own
        return margins

    def _probabilities(self, cell: int, X: Any) -> Float64:
        present, model, counts = self._cell_classes[cell], self.estimators_[cell], self._counts
        own = 1.0 if model is None else without_searches(model).predict_proba(X)
        if len(present) == len(self.classes_):
            return np.asarray(own)
        unseen = self._class_sizes * (counts[cell] == 0)
        if unseen.any():  # Laplace's rule of succession
            unseen = unseen / (unseen.sum() * (counts[cell].sum() + 2))
        probabilities = np.empty((count_rows(X), len(self.classes_)))
        probabilities[:] = unseen
        probabilities[:, present] = own * (1 - unseen.sum())
        return probabilities

    @cached_property
    def _class_sizes(self) -> Indices:
        return np.asarray(self._counts.sum(axis=0))

    def _check_saved(self) -> None:
        super()._check_saved()
        if self._partition is None:
            require(hasattr(self.estimators_[0], "predict"), "it has no model")
            return
        require(self._counts.dtype.kind == "i", "its counts are not integers")
        shape = len(self.estimators_), len(self.classes_)
        require(self._counts.shape == shape and self._counts.min() >= 0, "its counts are wrong")
        for model, present in zip(self.estimators_, self._cell_classes, strict=True):
            own = self.classes_[present[:1]] if model is None else model.classes_
            is_same = len(present) and np.array_equal(own, self.classes_[present])
            require(is_same, "a cell's classes do not match its counts")


@cache
def _opponents(count: int) -> tuple[Indices, Float64]:
    """Return the pairs that each class is in, and the signs that make their values favour it."""
    first, second = np.triu_indices(count, 1)
    pairs = np.zeros((count, count), np.intp)
    pairs[first, second] = pairs[second, first] = np.arange(len(first))
    rivals = np.nonzero(~np.eye(count, dtype=bool))[1].reshape(count, -1)
    own = np.arange(count)[:, None]
    return pairs[own, rivals], np.where(own < rivals, 1.0, -1.0)


def _log_odds(probabilities: Float64) -> Float64:
    logs: Float64 = np.log(np.maximum(probabilities, np.finfo(float).tiny))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs
