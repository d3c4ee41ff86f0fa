"""What all estimators share: input checks, failing cleanly, and the saved form."""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any, ClassVar, Concatenate

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, metadata_routing
from sklearn.utils.validation import validate_data

from gramian import _core
from gramian._base.resolver import KernelLike, fit_kernel, is_precomputed, is_user_function
from gramian._base.saved_form import Schema, pack, unpack
from gramian._checks import as_matrix, count_rows, is_clean, is_sparse, plain_rows, reject_masked
from gramian._gram.kernel import FittedKernel
from gramian._gram.matrix import GramMatrix
from gramian._types import Float64, Matrix, MatrixLike

# From scikit-learn 1.10 on, this has metadata routing pass sample_weight without being asked to.
_AutoRequestMixin: Any = getattr(metadata_routing, "AutoRequestMixin", object)


def public[Class: type](cls: Class) -> Class:
    """Save a class as ``gramian.Name``, so that saved models survive a move of its module."""
    cls.__module__ = "gramian"
    return cls


def atomic[Estimator: SavedEstimator, **Params, Result](
    fit: Callable[Concatenate[Estimator, Params], Result],
) -> Callable[Concatenate[Estimator, Params], Result]:
    """Seal the attributes that `fit` sets. If it fails or is interrupted, restore the old ones."""

    @wraps(fit)
    def guarded(self: Estimator, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        before = dict(vars(self))
        try:
            self.__dict__.pop("_sealed", None)
            result = fit(self, *args, **kwargs)
            self._seal()
            return result
        except BaseException:
            self.__dict__ = before
            raise

    return guarded


def shallow_copy[Estimator: SavedEstimator](model: Estimator, **attributes: Any) -> Estimator:
    """Copy a model, with some attributes changed. `copy` would go through its saved form."""
    twin = object.__new__(type(model))
    twin.__dict__.update(vars(model), **attributes)
    return twin


class SavedEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose saved form carries the format version."""

    # Attributes that are derived from the others, and so are not saved.
    _unsaved: ClassVar[tuple[str, ...]] = ("_sealed",)
    # Every `KernelEstimator` must set it. Other estimators validate their own state.
    _state_schema: ClassVar[Schema | None] = None

    def __getstate__(self) -> dict[str, Any]:
        return pack(
            {name: value for name, value in vars(self).items() if name not in self._unsaved}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(unpack(state, self._state_schema))

    def _seal(self) -> None:
        """Guard the fitted attributes against edits that would have no effect."""


def read_only(X: Matrix, *, with_indices: bool = True) -> Matrix:
    """Make a write to an array or sparse matrix an error, and return it."""
    for array in (X.data, X.indices, X.indptr)[: 1 + 2 * with_indices] if is_sparse(X) else (X,):
        array.setflags(write=False)
    return X


def reject_text_columns(X: MatrixLike) -> None:
    """Name a column of text in a table that has failed to convert, if it has one."""
    for name, column in _columns(X):
        for value in column if column.dtype.kind in "OSTU" else ():
            if isinstance(value, str | bytes) and not _is_number(value):
                text = value.item() if isinstance(value, np.generic) else value
                raise ValueError(
                    f"X must hold numbers, but its column {name!r} has the text {text!r}. Drop "
                    "the column, or encode it in a pipeline, for example with OneHotEncoder."
                ) from None


def _columns(X: MatrixLike) -> Iterator[tuple[Any, NDArray[Any]]]:
    if hasattr(X, "iloc") and X.ndim == 2:
        yield from ((name, np.asarray(column)) for name, column in X.items())
    elif hasattr(X, "get_columns"):  # polars
        yield from ((column.name, column.to_numpy()) for column in X.get_columns())
    elif isinstance(X, list | np.ndarray):
        with suppress(ValueError):  # rows of unequal length
            if (table := np.asarray(X)).ndim == 2:
                yield from enumerate(table.T)


def _is_number(text: str | bytes) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


class RowEstimator(SavedEstimator, _AutoRequestMixin):  # type: ignore[misc]
    """An estimator that checks and converts its own X."""

    n_features_in_: int

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store the constructor's arguments, given as its `locals()`, under their own names."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _needs_no_checks(self, X: MatrixLike) -> bool:
        """Tell a clean array of the fitted width. Checks take far longer than predicting a row."""
        fitted = vars(self)
        return (
            "feature_names_in_" not in fitted
            and is_clean(X)
            and X.shape[1] == fitted.get("n_features_in_")
        )

    def _check_objects(self, X: MatrixLike, *, reset: bool) -> Any:
        """Check a callable's input. Its values, be they bits, NaN or texts, stay as they are."""
        reject_masked(X, "X")
        shape = getattr(X, "shape", None)
        is_sequence = hasattr(X, "__getitem__") if shape is None else len(shape) > 0
        if not is_sequence or isinstance(X, str | dict) or count_rows(X) == 0:
            raise ValueError(f"X must be a table or a list with at least one sample, got {X!r}.")
        if is_sparse(X):
            _core.all_finite(X := X.tocsr())  # rejects a corrupt matrix, before SciPy walks it
        if shape is not None and (len(shape) > 1 if reset else "n_features_in_" in vars(self)):
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _convert_rows(self, X: MatrixLike, *, reset: bool) -> Matrix:
        if (rows := plain_rows(X)) is not None:
            if reset or not self._has_fitted_columns(X, rows.shape[1]):
                validate_data(self, X, reset=reset, skip_check_array=True)
            return rows
        reject_masked(X, "X")
        if is_sparse(X):
            X = X if X.ndim != 2 or 0 in X.shape else as_matrix(X, "X")
        try:
            checked = validate_data(
                self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32], order="C"
            )
        except ValueError, TypeError:
            reject_text_columns(X)
            raise
        return checked if is_sparse(checked) else as_matrix(checked, "X")

    def _has_fitted_columns(self, X: MatrixLike, width: int) -> bool:
        """Tell whether X plainly has the width of the training rows, and their names or none."""
        fitted, names = vars(self), getattr(X, "columns", None)
        if width != fitted.get("n_features_in_"):
            return False
        if "feature_names_in_" not in fitted:
            return names is None or type(names).__name__ == "RangeIndex"  # pandas's default
        if not isinstance(names, list | None):
            names = names.tolist()
            if {*map(type, names)} != {str}:  # to scikit-learn, a subclass of str is no name
                return False
        return bool(names == np.asarray(fitted["feature_names_in_"]).tolist())


class KernelEstimator(RowEstimator):
    """An estimator with a ``kernel`` parameter. `fit` sets `_kernel`."""

    kernel: KernelLike
    _kernel: FittedKernel
    _kernel_may_take_rows: ClassVar[bool] = True
    # The fitted attributes that refuse an edit. The others are read afresh, so that an edit acts.
    _read_only = frozenset[str]()
    # The same names, except during a fit and before it.
    _sealed: Container[str] = ()

    @property
    def gamma_(self) -> float | Float64:
        """The value of gamma in the fitted kernel, if it has exactly one number or array."""
        self._require_fitted()
        return self._kernel.shown_gamma(getattr(self, "n_features_in_", 0))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._sealed:
            raise AttributeError(
                f"{name} is read-only: {type(self).__name__} would not predict with the new value."
            )
        object.__setattr__(self, name, value)

    def _seal(self) -> None:
        fitted = self.__dict__
        for name in self._read_only - {"X_fit_"} if self._shares_basis else self._read_only:
            if isinstance(value := fitted.get(name), np.ndarray) or is_sparse(value):
                # Predictions follow the indices of sparse rows, but not those of coefficients.
                read_only(value, with_indices=name != "dual_coef_")
        fitted["_sealed"] = self._read_only

    @property
    def _shares_basis(self) -> bool:
        """Whether the user's code gets the array `X_fit_`, and so may need to write to it."""
        return self._kernel.takes_objects

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_kernel" in state:
            state["_kernel"] = self._kernel.saved()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_kernel" in state:
            self._seal()

    def __sklearn_is_fitted__(self) -> bool:
        return "_kernel" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        return tags

    def _check_training_rows(self, X: MatrixLike) -> Matrix:
        """Check the X of `fit`, and note its width and feature names."""
        for name in ("feature_names_in_", "n_features_in_"):
            self.__dict__.pop(name, None)
        if isinstance(X, GramMatrix):  # of a search, whose kernel is settled already
            self.n_features_in_ = X.query_width
            return X
        if is_user_function(self.kernel):
            return self._check_objects(X, reset=True)
        if is_clean(X):
            self.n_features_in_ = X.shape[1]
            return X
        return self._convert_rows(X, reset=True)

    def _fit_gram(self, X: Any, sample_weight: Float64 | None = None) -> GramMatrix:
        """Settle the kernel on checked training rows."""
        return X if isinstance(X, GramMatrix) else GramMatrix(fit_kernel(self, X, sample_weight), X)

    def _check_query_rows(self, X: MatrixLike) -> Matrix:
        """Check the X of `predict` or `transform` against the fitted model."""
        self._require_fitted()
        if not self._needs_no_checks(X):
            check = self._check_objects if self._kernel.takes_objects else self._convert_rows
            X = check(X, reset=False)
        self._kernel.check_domain(X)
        return X


class KernelTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):  # type: ignore[misc]
    """A transformer whose results are float32 if its input is."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
