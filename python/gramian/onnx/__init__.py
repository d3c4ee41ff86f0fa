"""Export to ONNX. Importing this module registers gramian's estimators with skl2onnx.

It needs the packages of the extra ``onnx``.
"""

from importlib.util import find_spec

if find_spec("skl2onnx") is None:
    raise ModuleNotFoundError(
        "gramian.onnx needs skl2onnx. Install it with: pip install skl2onnx onnxruntime",
        name="skl2onnx",
    )

from gramian.onnx._converters import register
from gramian.onnx._export import to_onnx

__all__ = ["to_onnx"]

register()
