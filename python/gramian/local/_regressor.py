"""Regression with a model for each cell."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from gramian._base.estimator import atomic, public
from gramian._base.saved_form import require
from gramian._types import Float64, MatrixLike
from gramian.local._base import LocalModel
from gramian.local._default import make_default_regressor
from gramian.local._docs import documented
from gramian.local._nesting import without_searches
from gramian.local._rows import is_dask


@public
@documented
class LocalRegressor(RegressorMixin, LocalModel):  # type: ignore[misc]
    """Regression on millions of rows, with an exact model in each cell of the input space.

    Time grows in step with the rows. Neighbouring cells overlap, and their predictions blend
    smoothly. It suits data with few features; on wide data, cells lose accuracy.

    Parameters
    ----------
    estimator : regressor, optional
        Each cell fits a copy. It may be a pipeline, or a `KernelSearchCV`, which tunes each cell.
        The default is an RBF `KernelRidge` with an intercept, tuned on up to three cells.
    {parameters}

    Attributes
    ----------
    estimators_ : list
        The fitted estimator of each cell.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from gramian import SVR, LocalRegressor
    >>> X = np.linspace(0, 100, 20_000)[:, None]
    >>> model = LocalRegressor(SVR(gamma=1, epsilon=0.01)).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2], [21.5 * np.pi]]).round(1)
    array([ 1., -1.])
    """

    _make_default, _has_classes = make_default_regressor, False

    @atomic
    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> Self:
        """Cut the cells, and fit their models.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            It may be memory-mapped.
        y : array-like of shape (n_samples,), or (n_samples, n_targets) if the estimator takes that
        sample_weight : array-like of shape (n_samples,), optional
            For the estimator, or the last step of a pipeline.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight)

    def predict(self, X: MatrixLike) -> Float64:
        """Predict the targets.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            A Dask array if X is one.
        """
        return self._apply(X, "predict", lambda block: self._blend(block, self._cell_values))

    def score(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> float:
        """Return the R2 of the predictions. For a Dask array, the workers compute it.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if not is_dask(X):
            return float(super().score(X, y, sample_weight))
        from gramian.local._dask.prediction import r2

        return r2(self.predict, X, y, sample_weight)

    def _cell_values(self, cell: int, X: Any) -> Float64:
        return np.asarray(without_searches(self.estimators_[cell]).predict(X), np.float64)

    def _check_saved(self) -> None:
        super()._check_saved()
        require(all(hasattr(model, "predict") for model in self.estimators_), "a cell has no model")
