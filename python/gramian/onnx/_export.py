"""skl2onnx's entry point, with the lowest opset that gramian's graphs need as the default."""

from typing import Any

import skl2onnx

from gramian.local import LocalClassifier, LocalRegressor
from gramian.onnx import _graph, _local
from gramian.onnx._members import find_gramian_estimators


def to_onnx(
    model: Any, X: Any = None, *, target_opset: int | dict[str, int] | None = None, **kwargs: Any
) -> Any:
    """Convert a fitted model to an ONNX graph that old runtimes also load.

    `skl2onnx.to_onnx` defaults to the latest opset. It derives the IR version from `target_opset`
    alone, so a registered converter cannot lower it.

    Parameters
    ----------
    model : estimator
        A fitted estimator, pipeline or meta-estimator.
    X : array or data frame, optional
        A sample of the input, which gives its type and its number of features.
    target_opset : int or dict, optional
        The default is 13 (IR version 7), or 16 (IR version 8) if `model` contains a local model.
    **kwargs
        Passed to `skl2onnx.to_onnx`.

    Returns
    -------
    onnx.ModelProto
    """
    if target_opset is None:
        parts = find_gramian_estimators(model)
        has_local_model = any(isinstance(part, LocalClassifier | LocalRegressor) for part in parts)
        target_opset = _local.OLDEST_OPSET if has_local_model else _graph.OLDEST_OPSET
    return skl2onnx.to_onnx(model, X, target_opset=target_opset, **kwargs)
