"""What the search knows about this package's estimators."""

from copy import copy
from inspect import signature
from numbers import Real
from typing import Any

from gramian._base.estimator import KernelEstimator
from gramian._base.resolver import SETTINGS, is_precomputed, is_user_function, outline_kernel
from gramian._checks import is_clean
from gramian.search._folds import Inputs

# The parameters that settle the kernel.
KERNEL_PARAMETERS = ("kernel", "kernel_params", *SETTINGS)
# The parameters that a path can follow, by preference, and the direction in which fits get harder.
PATH_DIRECTIONS = {"C": 1, "nu": 1, "alpha": -1}


def is_ours(model: Any) -> bool:
    """Tell an estimator that paths apply to. A user's subclass may behave in any way."""
    return (
        isinstance(model, KernelEstimator)
        and type(model).__module__ == "gramian"
        and hasattr(model, "warm_start")
    )


def may_start_warm(model: Any) -> bool:
    """Tell whether a fit ends at the same model from any start.

    It need not if the kernel is indefinite, or if `max_iter` was lowered to cut the solver short.
    """
    usual = signature(type(model)).parameters["max_iter"].default
    limit = model.max_iter
    if not isinstance(limit, Real) or not (limit == usual or 0 < usual < limit):
        return False
    if is_user_function(model.kernel) or is_precomputed(model.kernel):
        return True
    kernel, _ = outline_kernel(model)
    return kernel is not None and kernel.is_definite


def convert(model: Any, inputs: Inputs) -> Inputs:
    """Return inputs in the form that `model` takes without converting them again.

    The model keeps the names of the columns, by which its kernel may select them.
    """
    checker = copy(model)
    train = checker._check_training_rows(inputs.train)
    model._column_names = getattr(checker, "feature_names_in_", None)
    check = checker._check_objects if is_user_function(model.kernel) else checker._convert_rows
    scored = [X if is_clean(X) else check(X, reset=False) for X in inputs.scored]
    return Inputs(train, scored)
