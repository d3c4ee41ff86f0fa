"""Kernel logistic regression."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from gramian._base.classifier import Classifier
from gramian._base.estimator import atomic, public
from gramian._base.expansion import KernelExpansion
from gramian._base.resolver import KernelLike
from gramian._base.targets import check_labels, check_sample_weight, class_weights
from gramian._checks import check_number, count_rows
from gramian._lowrank.features import Expansion
from gramian._lowrank.points import padded
from gramian._lowrank.routes import list_routes
from gramian._runtime.progress import progress
from gramian._runtime.tuning import require_classifier_memory
from gramian._types import Float64, Indices, MatrixLike
from gramian.kernels import Gamma
from gramian.logistic._newton import LogisticLoss
from gramian.logistic._solver import LogisticSolver


@public
class KernelLogisticRegression(Classifier, KernelExpansion):
    """Kernel logistic regression for two classes or many, exact or on landmarks.

    It minimises ``C sum w log_loss(f(x) + b) + |f|^2 / 2`` over the kernel's functions ``f``, as
    scikit-learn's ``LogisticRegression`` does over linear ones. More than two classes share one
    multinomial loss. The negative eigenvalues of an indefinite kernel are penalised by their size.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss against the penalty, above 0.
    kernel : str, kernel object or callable, default="rbf"
        A kernel's name, ``"precomputed"``, an object from `gramian.kernels`, or a function of two
        matrices or of two rows.
    degree : float, default=3
        For the polynomial kernel.
    gamma : float, array of shape (n_features,), "scale" or "auto", default="scale"
        For a named kernel, or a kernel object without its own.
    coef0 : float, default=0.0
        For the polynomial and sigmoid kernels.
    kernel_params : dict, optional
        Keyword arguments for a callable, or a named kernel's other parameters.
    fit_intercept : bool, default=True
        Whether to fit a constant ``b``, which is not penalised.
    class_weight : dict or "balanced", optional
        A factor on the weights of each class.
    n_components : int, optional
        Restrict ``f`` to the span of this many training rows, as `Nystroem` does. Time and memory
        then grow in step with the number of rows. The default is the exact model.
    landmarks : {"uniform", "pivoted"} or array-like, default="uniform"
        How those rows are chosen, or your own points in their place, which need no `n_components`:
        see `Nystroem`.
    tol : float, default=1e-4
        The last Newton step is one that promises less than ``tol ** 2`` of the objective. The
        probabilities on the training rows are then right to about `tol`.
    max_iter : int, default=300
        The most Newton steps. Ten are usual, but separable classes in large units can take 200.
    warm_start : bool, default=False
        Start from the last fit, if it has the same rows and classes. With landmarks that are drawn,
        that needs an integer `random_state`. The result is the same within `tol`.
    random_state : int, RandomState or None, default=None
        Chooses the landmarks. The exact model does not depend on it.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray of shape (n_basis, 1) for two classes, else (n_basis, n_classes)
        The coefficient of each row of `X_fit_`. Where columns in large units make their sum cancel,
        predictions use more exact weights on the features of a linear or polynomial kernel.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Minus infinity for a class without weight.
    X_fit_ : ndarray or sparse matrix of shape (n_basis, n_features)
        A copy of the training rows, or of the landmarks. For a precomputed kernel, their indices.
    component_indices_ : ndarray of shape (n_basis,)
        The position of those rows in the training data. Your own points are numbered from
        ``n_samples`` on, as if they followed it.
    n_iter_ : int
        The Newton steps taken.
    gamma_ : float
        The value of gamma in use, if the kernel has exactly one.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the training data has column names.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from gramian import KernelLogisticRegression
    >>> X, y = make_circles(200, noise=0.05, factor=0.3, random_state=0)
    >>> model = KernelLogisticRegression(C=10).fit(X, y)
    >>> model.predict([[0, 0], [1, 0]])
    array([1, 0])
    >>> model.predict_proba([[0, 0]]).round(1)
    array([[0., 1.]])
    """

    _state_schema = "logistic"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: float = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        n_components: int | None = None,
        landmarks: str | MatrixLike = "uniform",
        tol: float = 1e-4,
        max_iter: int = 300,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @atomic
    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its values, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
        sample_weight : float or array-like of shape (n_samples,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        C = check_number("C", self.C, above=0)
        X = self._check_training_rows(X)
        classes, labels = check_labels(y, count_rows(X))
        sample_weight = check_sample_weight(sample_weight, len(labels))
        weights = class_weights(self.class_weight, classes, labels, sample_weight)[labels]
        weights = C * (weights if sample_weight is None else weights * sample_weight)
        active = np.unique(labels[weights > 0])
        if len(active) < 2:
            raise ValueError(
                "At least two classes need weight, but sample_weight and class_weight leave only "
                f"{classes[active].tolist()}."
            )
        if len(active) > 2:
            # On any formulation, Newton's method holds 12 float64 arrays of rows x classes.
            require_classifier_memory(96 * len(labels) * len(active), len(active), len(labels))
        # Rows of the other classes have no weight, so any label serves for them.
        positions = np.searchsorted(active, labels).clip(max=len(active) - 1)
        gram = self._fit_gram(X, sample_weight)
        with progress(self.verbose, type(self).__name__, unit="step", measure="step") as report:
            gram, landmarks = self._landmarks(gram, weights)
            weights = padded(weights, gram.size)
            loss = LogisticLoss(padded(positions, gram.size), weights, len(active))
            settings = self.fit_intercept, self.tol, self.max_iter
            solver = LogisticSolver(gram, loss, *settings, report, self._start())
            # A linear model is faster on kernel values only with few rows, or far more columns.
            most_columns = 10 * len(labels) if len(labels) > 500 else 0
            routes = list_routes(gram, weights, 1.0, self.fit_intercept, landmarks, most_columns)
            fit = solver.solve(routes)
        if len(active) < len(classes):
            byte_count = 8 * len(classes) * (len(fit.model.coefficients) + len(active))
            require_classifier_memory(byte_count, len(classes), len(labels))
            fit = fit._replace(model=_with_all_classes(fit.model, active, len(classes)))
        self.classes_ = classes
        self._keep(gram, fit, "lower C")
        return self

    def _logits(self, X: MatrixLike) -> Float64:
        """Return a column for each class, also if there are two."""
        values = self._outputs(self._check_query_rows(X))
        return np.hstack([np.zeros_like(values), values]) if values.shape[1] == 1 else values

    def decision_function(self, X: MatrixLike) -> Float64:
        """Return the logits.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its values against every training row.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log odds of the second.
        """
        values = self._outputs(self._check_query_rows(X))
        return values[:, 0] if values.shape[1] == 1 else values

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the most probable class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        best = self._logits(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: MatrixLike) -> Float64:
        """Return the probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return softmax(self._logits(X), axis=1)

    def predict_log_proba(self, X: MatrixLike) -> Float64:
        """Return the logarithm of `predict_proba`, which stays finite where that underflows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return log_softmax(self._logits(X), axis=1)


def _with_all_classes(model: Expansion, active: Indices, count: int) -> Expansion:
    """Give every class a column. Those without weight get a logit of minus infinity."""
    spread = (active[:, None] == np.arange(count)).astype(np.float64)
    if len(active) == 2:
        spread = (spread[1:] - spread[:1]) / 2
    model = model.times(lambda outputs: outputs @ spread)
    return model._replace(intercept=np.where(spread.any(axis=0), model.intercept, -np.inf))
