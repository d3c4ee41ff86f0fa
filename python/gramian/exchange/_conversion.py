"""Converting every kernel estimator inside a model, however deep it lies."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from gramian._base.estimator import SavedEstimator
from gramian.exchange._patch import MODULES, sklearn_class
from gramian.exchange._sklearn_state import as_gramian, as_sklearn, is_fitted
from gramian.search import KernelSearchCV


def from_sklearn(model: Any) -> Any:
    """Return a copy of a fitted model, with gramian's estimators in place of scikit-learn's.

    It predicts as the original does, and needs no training data. The estimators can lie inside
    pipelines, column transformers, searches and ensembles, whose other parts are copied.

    Parameters
    ----------
    model : estimator
        A fitted `SVC`, `NuSVC`, `SVR`, `NuSVR`, `OneClassSVM`, `KernelPCA`, `KernelRidge` or
        `Nystroem` of scikit-learn, or a model that holds some. Subclasses are left as they are.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the copy would predict otherwise. The message names the setting.

    Examples
    --------
    >>> import gramian, sklearn.svm
    >>> old = sklearn.svm.SVC().fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> model = gramian.from_sklearn(old)
    >>> type(model), model.predict([[0.5], [3.5]])
    (<class 'gramian.SVC'>, array([0, 1]))
    """
    _require_fitted_estimators(model)
    return _replace(model, _is_theirs, as_gramian)


def to_sklearn(model: Any) -> Any:
    """Return a copy of a fitted model, with scikit-learn's estimators in place of gramian's.

    It predicts as the original does, and needs neither training data nor gramian. The estimators
    can lie inside pipelines, column transformers, searches and ensembles, whose other parts are
    copied. A `KernelSearchCV` gives its best model, and a `KernelRidgeCV` a ``KernelRidge``.

    Parameters
    ----------
    model : estimator
        A fitted estimator of gramian, or a model that holds some.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If scikit-learn cannot express the model. The message names the setting.

    Examples
    --------
    >>> import gramian
    >>> ours = gramian.SVC().fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> model = gramian.to_sklearn(ours)
    >>> isinstance(model, gramian.SVC), model.predict([[0.5], [3.5]])
    (False, array([0, 1]))
    """
    _require_fitted_estimators(model)
    return _replace(model, _is_ours, _for_sklearn)


def _for_sklearn(part: Any) -> Any:
    if not isinstance(part, KernelSearchCV):
        return as_sklearn(part)
    if is_fitted(part) and not hasattr(part, "best_estimator_"):
        raise ValueError("A KernelSearchCV with refit=False holds no model to convert.")
    return _replace(getattr(part, "best_estimator_", part.estimator), _is_ours, _for_sklearn)


def _is_ours(part: Any) -> bool:
    return isinstance(part, SavedEstimator)


def _is_theirs(part: Any) -> bool:
    return (name := type(part).__name__) in MODULES and type(part) is sklearn_class(name)


def _require_fitted_estimators(model: Any) -> None:
    """Refuse a model without a fitted kernel estimator of either library."""

    def is_either(part: Any) -> bool:
        return _is_ours(part) or _is_theirs(part)

    if not (found := list(filter(is_either, _parts(model, is_either, set())))):
        kind = model if isinstance(model, type) else f"an instance of {type(model).__name__}"
        raise TypeError(
            f"model must be a fitted {', '.join(MODULES)}, or hold one; got {kind}. Subclasses of "
            "these do not convert."
        )
    # Containers keep an unfitted template beside its fitted clones.
    if not any(map(is_fitted, found)):
        raise NotFittedError(f"model holds no fitted {type(found[0]).__name__}. Call 'fit' first.")


def _replace(model: Any, is_wanted: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Any:
    """Return a deep copy in which the wanted parts are converted."""
    copies: dict[int, Any] = {}
    for part in _parts(model, is_wanted, set()):
        if is_wanted(part):
            copies[id(part)] = convert(part)
        elif isinstance(part, np.ma.MaskedArray):  # of cv_results_; its own deep copy is shallow
            copies[id(part)] = np.ma.array(deepcopy(part.data, copies), mask=deepcopy(part.mask))
    return deepcopy(model, copies)


def _parts(item: Any, is_leaf: Callable[[Any], bool], seen: set[int]) -> Iterator[Any]:
    """Yield all that nested models hold, the innermost first."""
    if id(item) in seen or isinstance(item, type | str | int | float):
        return
    seen.add(id(item))
    inner: Any = ()
    if isinstance(item, list | tuple):
        inner = item
    elif isinstance(item, dict):
        inner = item.values()
    elif isinstance(item, np.ndarray):
        inner = np.asarray(item).flat if item.dtype == object else ()
    elif any(hasattr(type(item), method) for method in ("fit", "predict", "predict_proba")):
        inner = () if is_leaf(item) else getattr(item, "__dict__", {}).values()
    for each in inner:
        yield from _parts(each, is_leaf, seen)
    yield item
