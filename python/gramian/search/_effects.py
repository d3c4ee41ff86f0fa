"""Finding the parameters of a grid that change no candidate."""

from collections import defaultdict
from typing import Any

from gramian._base.estimator import KernelEstimator, shallow_copy
from gramian._base.resolver import SETTINGS, is_precomputed, is_user_function, outline_kernel
from gramian._lowrank.landmarks import are_points
from gramian._runtime.warning_scopes import emit_warning
from gramian.search._plan import configure


def varies_kernel(candidates: list[dict[str, Any]]) -> bool:
    """Tell a grid of kernels, some of which may well have no use for its other parameters."""
    return any(name.rpartition("__")[2] == "kernel" for params in candidates for name in params)


def warn_of_idle_parameters(estimator: Any, candidates: list[dict[str, Any]]) -> bool:
    """Warn if the values of a parameter give the same model in every candidate, and tell so."""
    values: dict[str, dict[str, Any]] = defaultdict(dict)
    for params in candidates:
        for name, value in params.items():
            if name.rpartition("__")[2] in (*SETTINGS, "landmarks", "alpha", "iterated_power"):
                values[name][repr(value)] = value
    idle = [
        name
        for name, tried in values.items()
        if len(tried) > 1
        and all(
            _is_idle(configure(estimator, params), name, list(tried.values()))
            for params in candidates
            if name in params
        )
    ]
    if idle:
        emit_warning(
            f"The search varies {' and '.join(idle)}, with no effect on any candidate. Check the "
            "kernel and the other parameters: KernelRidge and KernelPCA are linear by default.",
        )
    return bool(idle)


def _is_idle(whole: Any, nested_name: str, values: list[Any]) -> bool:
    owner, _, name = nested_name.rpartition("__")
    model = whole.get_params()[owner] if owner else whole
    # Another estimator, or a subclass of ours, may use a parameter in any way.
    if not (isinstance(model, KernelEstimator) and type(model).__module__ == "gramian"):
        return False
    if name == "landmarks":
        return model.n_components is None and not any(map(are_points, values))
    if name == "alpha":  # in KernelPCA, it belongs to the learned inverse
        return not getattr(model, "fit_inverse_transform", True)
    if name == "iterated_power" or is_precomputed(model.kernel) or is_user_function(model.kernel):
        return True
    kernels = [outline_kernel(shallow_copy(model, **{name: value}))[0] for value in values]
    # A value that is refused has an effect, too.
    return all(kernels) and len({kernel.specification for kernel in kernels if kernel}) == 1
