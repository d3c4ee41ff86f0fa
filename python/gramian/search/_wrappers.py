"""Finds the kernel model inside pipelines and other wrappers, and the data that reaches it."""

from typing import Any, NoReturn

from joblib import parallel_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from gramian._checks import ParameterError
from gramian.logistic import KernelLogisticRegression
from gramian.ridge import KernelRidge
from gramian.search._folds import Dataset, Split, prepare_fold
from gramian.search._plan import require_square
from gramian.svm import SVC, SVR, NuSVC, NuSVR

TUNABLE_MODELS = (SVC, NuSVC, SVR, NuSVR, KernelRidge, KernelLogisticRegression)


def find_tunable_model(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of the model's parameters in `estimator`, and the model."""
    prefix, model = "", estimator
    while not isinstance(model, TUNABLE_MODELS):
        if len(children := _list_wrapped_predictors(model)) != 1:
            raise ParameterError(
                f"param_grid is needed for estimator={estimator!r}. Without one, the estimator "
                f"must be one of gramian's {', '.join(cls.__name__ for cls in TUNABLE_MODELS)}: "
                "alone, as the last step of a Pipeline, or in a wrapper of a single estimator."
            )
        name, model = children[0]
        prefix += f"{name}__"
    return prefix, model


def _list_wrapped_predictors(wrapper: Any) -> list[tuple[str, Any]]:
    if isinstance(wrapper, Pipeline):
        return list(wrapper.steps[-1:])
    # These two would ignore or overwrite the parameters that the search sets.
    if not hasattr(wrapper, "get_params") or isinstance(
        wrapper, type | FrozenEstimator | GridSearchCV
    ):
        return []
    params = wrapper.get_params(deep=False)
    return [(name, value) for name, value in params.items() if hasattr(value, "predict")]


class _FitIntercepted(BaseException):
    """Carries the arguments of the model's first `fit` past any `except Exception` of a wrapper."""


def intercept_training_data(estimator: Any, data: Dataset, split: Split) -> Dataset:
    """Return the training rows of `split` as the model receives them, without fitting the model."""
    pairwise = get_tags(estimator).input_tags.pairwise
    if pairwise:
        require_square(data.X)
    fold = prepare_fold(data, split, None, pairwise=pairwise, with_scored=False)
    estimator = clone(estimator)
    _, model = find_tunable_model(estimator)

    def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> NoReturn:
        raise _FitIntercepted(Dataset(X, y, {"sample_weight": sample_weight}))

    # A subclass keeps the tags and metadata requests that wrappers read, and survives `clone`.
    model.__class__ = type(type(model).__name__, (type(model),), {"fit": fit})
    try:
        with parallel_config(backend="sequential"):
            estimator.fit(fold.inputs.train, *fold.targets or [None], **fold.fit_params)
    except _FitIntercepted as interception:
        training_data: Dataset = interception.args[0]
        return training_data
    raise ParameterError(
        f"param_grid is needed for estimator={estimator!r}, which does not fit its "
        f"{type(model).__name__}."
    )
