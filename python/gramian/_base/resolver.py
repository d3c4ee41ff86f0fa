"""The one place where an estimator's kernel, gamma, degree, coef0 and kernel_params meet.

An estimator's value is *given* if it is neither None nor its constructor's default.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from functools import cache, partial
from inspect import signature
from typing import Any

import numpy as np

from gramian import kernels
from gramian._checks import ParameterError, count_rows, take_rows
from gramian._gram.callables import takes_rows
from gramian._gram.kernel import FittedKernel
from gramian._gram.opaque import CallableKernel, PrecomputedKernel, check_training_gram
from gramian._gram.specification import TRAITS
from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64
from gramian.kernels._base import Kernel, are_equal

type KernelLike = str | Kernel | Callable[..., Any]

NAMED_KERNELS: dict[str, type[Kernel]] = {name: traits.cls for name, traits in TRAITS.items()}
NAMED_KERNELS["polynomial"] = kernels.Polynomial
del NAMED_KERNELS["constant"]  # of use only as a part

# The estimator's parameters that a kernel may take.
SETTINGS = ("gamma", "degree", "coef0")

_reports_unused = ContextVar("reports_unused", default=True)


@contextmanager
def allowing_unused_settings() -> Iterator[None]:
    """Spare this thread's fits the warning about unused settings, which a grid has on purpose."""
    token = _reports_unused.set(False)
    try:
        yield
    finally:
        _reports_unused.reset(token)


def is_precomputed(kernel: Any) -> bool:
    """Tell whether X holds kernel values in place of features."""
    return isinstance(kernel, str) and kernel == "precomputed"


def is_user_function(kernel: Any) -> bool:
    """Tell a callable that only Python can evaluate."""
    return callable(kernel) and not isinstance(kernel, Kernel | type)


def resolve_kernel(model: Any) -> Kernel | None:
    """Return a new kernel object with all that `model` sets, or None if the core has no formula."""
    kernel, params = model.kernel, getattr(model, "kernel_params", None)
    if not isinstance(params, dict | None):
        raise ParameterError(f"kernel_params must be a dict or None, got {params!r}.")
    settings = {name: value for name in SETTINGS if (value := getattr(model, name)) is not None}
    defaults = _defaults(model.__class__)
    given = {name: value for name, value in settings.items() if value is not defaults[name]}
    if given:
        # These check them all, even those that this kernel ignores.
        kernels.RBF(given.get("gamma"))
        kernels.Polynomial(given.get("degree"), None, given.get("coef0"))
        given = {name: v for name, v in given.items() if not are_equal(v, defaults[name])}

    if isinstance(kernel, str) and kernel in NAMED_KERNELS:
        resolved = _named(kernel, params or {})
        unused = _fill(resolved, settings, given, "kernel_params")
        # Names ignore what they do not take, as in scikit-learn. A linear default is easily missed.
        if kernel == defaults["kernel"] == "linear":
            _report(model, unused, "That is the default: pass kernel='rbf', or another kernel.")
        return resolved
    if is_user_function(kernel):
        _report(model, list(given), "A callable gets only the data, and kernel_params if any.")
        return None
    if not (is_precomputed(kernel) or isinstance(kernel, Kernel)):
        raise ParameterError(
            f"kernel must be one of {', '.join(map(repr, NAMED_KERNELS))}, 'precomputed', a kernel "
            f"object or a callable; got {kernel!r}."
        )
    if params:
        raise ParameterError(
            f"kernel_params={params!r} does not apply to kernel={kernel!r}. It is for named "
            "kernels and callables; a kernel object takes its parameters itself."
        )
    if is_precomputed(kernel):
        return None
    assert isinstance(kernel, Kernel)
    kernel._check_depth()
    # An object has defaults for degree and coef0 that suit any data, but none for gamma.
    resolved = kernel._copy()
    unused = _fill(resolved, {"gamma": model.gamma} | given, given, f"kernel={kernel!r}")
    _report(model, unused, "No part of it has such a parameter.")
    return resolved


@cache
def _defaults(estimator: type) -> dict[str, Any]:
    """Return the defaults of the public class. What a subclass passes to it counts as given."""
    public = next(cls for cls in estimator.__mro__ if cls.__module__ == "gramian")
    return {name: parameter.default for name, parameter in signature(public).parameters.items()}


def _named(name: str, params: dict[str, Any]) -> Kernel:
    named = NAMED_KERNELS[name]
    if params and (unknown := params.keys() - (known := [field.name for field in fields(named)])):
        raise ParameterError(
            f"kernel_params has {', '.join(sorted(map(repr, unknown)))}, which kernel={name!r} "
            f"does not take. It takes {', '.join(known) or 'no parameters'}."
        )
    return named(**params)


def _fill(kernel: Kernel, offered: dict[str, Any], given: dict[str, Any], source: str) -> list[str]:
    """Set what the parts of `kernel` leave open, and return the given names that no part has."""
    parts, unused = [vars(part) for part in kernel._parts()], []
    for name, value in offered.items():
        taken = False
        for part in parts:
            if part.get(name, 0) is None and (name != "gamma" or part.get("sigma") is None):
                part[name], taken = value, True
        if taken or name not in given:
            continue
        if not (holders := [part for part in parts if name in part]):
            unused.append(name)
        elif not all(are_equal(part[name], value) for part in holders):
            raise ParameterError(
                f"{name} has two values: the estimator has {name}={value!r}, and {source} sets its "
                f"own{' (or sigma)' if name == 'gamma' else ''}. Give it in one place."
            )
    return unused


def _report(model: Any, unused: list[str], advice: str) -> None:
    if unused and _reports_unused.get():
        emit_warning(
            f"{type(model).__name__} ignores {' and '.join(unused)}: there is no effect with "
            f"kernel={model.kernel!r}. {advice}",
        )


def outline_kernel(model: Any) -> tuple[FittedKernel | None, bool]:
    """Return a stand-in for a native kernel, and whether the real one depends on the rows."""
    try:
        with allowing_unused_settings():
            kernel = resolve_kernel(model)
        return (None, False) if kernel is None else kernel._outline()
    except TypeError, ValueError:  # its fits will report that
        return None, False


def training_names(model: Any) -> Any:
    """Return the names of the columns that `model` is being fitted on, or None."""
    # A search converts a data frame once for many fits, and passes its names in another way.
    return vars(model).get("feature_names_in_", vars(model).get("_column_names"))


def fit_kernel(model: Any, X: Any, weights: Float64 | None = None) -> FittedKernel:
    """Settle an estimator's kernel on its checked training data."""
    if (resolved := resolve_kernel(model)) is not None:
        native = resolved._bind(X, weights, training_names(model))
        native.check_domain(X)
        return native
    if is_precomputed(model.kernel):
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed matrix must be a square matrix. X has shape {X.shape}.")
        check_training_gram(X)
        return PrecomputedKernel()
    params = dict(getattr(model, "kernel_params", None) or {})
    count = count_rows(X)
    by_rows = model._kernel_may_take_rows and takes_rows(
        partial(model.kernel, **params), X, count, lambda k: take_rows(X, np.arange(k) % count)
    )
    return CallableKernel(model.kernel, params, by_rows)
