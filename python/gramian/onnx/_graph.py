"""Writes ONNX graphs as if with arrays: a `Value` stands for a tensor, and operators add nodes."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from gramian._runtime import tuning

OLDEST_OPSET = 13
# Protocol buffers, and so ONNX files, end at 2 GiB.
_MOST_BYTES = 2**31 - 2**26
_SMALL_BYTES = 1024
TINY = float(np.finfo(np.float64).tiny)


class Graph:
    """The nodes and constants of one estimator, all named with one prefix.

    Attributes
    ----------
    operators : set of str
        The kinds of node in use, in the bodies of loops too.
    """

    def __init__(self, prefix: str, opset: int) -> None:
        if opset < OLDEST_OPSET:
            raise ValueError(f"gramian needs target_opset >= {OLDEST_OPSET}, got {opset}.")
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.operators: set[str] = set()
        self.opset = opset
        self._names = (f"{prefix}_{number}" for number in count())
        self._bytes = 0
        # A body holds its own. Large ones stay outside, since each level of nesting copies them.
        self._small_constants = self.constants

    def require_room(self, size: int) -> None:
        """Refuse to add constants of this many bytes, if the model could then not be saved."""
        if self._bytes + size > _MOST_BYTES:
            raise ValueError(
                f"The model needs at least {(self._bytes + size) / 1e9:,.1f} GB in float64, but an "
                "ONNX model ends at 2.1 GB. Fit one with fewer support vectors or landmarks."
            )

    def constant(self, values: Any) -> Value:
        """Add an array as float64, int64 or strings."""
        array = np.asarray(values)
        if isinstance(values, float):
            # ONNX Runtime would round a factor of lower rank to float32, to fuse it into a MatMul.
            array = array.reshape(1, 1)
        if array.dtype.kind in "fiu":
            array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)
        self.require_room(array.nbytes)
        self._bytes += array.nbytes
        holder = self._small_constants if array.nbytes < _SMALL_BYTES else self.constants
        holder.append(numpy_helper.from_array(array, name := next(self._names)))
        return Value(self, name)

    def add(self, operator: str, inputs: Sequence[Any], outputs: int, **attributes: Any) -> Values:
        """Add a node. Inputs that are not values become constants."""
        sources = [(x if isinstance(x, Value) else self.constant(x)).name for x in inputs]
        results = self._values(outputs)
        names = [result.name for result in results]
        self.nodes.append(helper.make_node(operator, sources, names, names[0], **attributes))
        self.operators.add(operator)
        return results

    def add_output(self, value: Value, name: str, element_type: int) -> None:
        """Convert `value` to `element_type`, as the tensor `name` that other operators read."""
        if element_type == TensorProto.STRING:
            value("Identity")
        else:
            value("Cast", to=element_type)
        self.nodes[-1].output[0] = name

    def scan(
        self,
        step: Callable[..., Values],
        states: Values,
        sequence: Value,
        element: int,
        rank: int,
    ) -> Values:
        """Call ``step(*states, item)`` for each item of a sequence, whose type is `element`.

        It returns the new states and any other results, which are stacked. All are in float64
        and have this rank.
        """
        inputs = self._values(len(states) + 1)
        types = [TensorProto.DOUBLE] * len(states) + [element]
        body = self._body(step, dict(zip(inputs, types, strict=True)), rank)
        return self.add("Scan", [*states, sequence], len(body.output), body=body, num_scan_inputs=1)

    def branch(self, condition: Value, then: Callable[[], Value], otherwise: Any) -> Value:
        """Return a matrix that is computed only if the condition holds, or else a constant one."""
        return condition(
            "If",
            then_branch=self._body(lambda: [then()], {}, 2),
            else_branch=self._body(lambda: [self.constant(otherwise)], {}, 2),
        )

    def _body(self, function: Callable[..., Values], inputs: dict[Value, int], rank: int) -> Any:
        outer, declare = (self.nodes, self._small_constants), helper.make_tensor_value_info
        self.nodes, self._small_constants = [], []
        # Each output needs a name of its own, even if two are equal.
        outputs = [value("Identity") for value in function(*inputs)]
        body = helper.make_graph(
            self.nodes,
            next(self._names),
            [declare(value.name, kind, None) for value, kind in inputs.items()],
            [declare(value.name, TensorProto.DOUBLE, [None] * rank) for value in outputs],
            self._small_constants,
        )
        self.nodes, self._small_constants = outer
        return body

    def _values(self, number: int) -> Values:
        return [Value(self, next(self._names)) for _ in range(number)]


def _binary(operator: str, *, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def apply(value: Value, other: Any) -> Value:
        return value.graph.add(operator, [other, value] if reflected else [value, other], 1)[0]

    return apply


def _rounds_to(operand: Any, number: int) -> bool:
    if isinstance(operand, Value) or np.size(operand) != 1:
        return False
    return bool(0 < abs(operand - number) < 1 and np.float32(operand) == number)


class Value:
    """A tensor in a graph. ``value("Name", *inputs, **attributes)`` applies an ONNX operator."""

    __array_ufunc__ = None  # lets `array - value` reach __rsub__

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self.graph.add(operator, [self, *inputs], 1, **attributes)[0]

    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", reflected=True)
    __lt__, __gt__, __ge__ = _binary("Less"), _binary("Greater"), _binary("GreaterOrEqual")

    # ONNX Runtime drops a single term that is 0 in float32, and a single factor that is 1 there.

    def __add__(self, other: Any) -> Value:
        return self("Neg").__rsub__(other) if _rounds_to(other, 0) else self("Add", other)

    def __mul__(self, other: Any) -> Value:
        return self("Mul", 2 * other)("Mul", 0.5) if _rounds_to(other, 1) else self("Mul", other)

    def in_float64(self) -> Value:
        """Convert numbers or flags."""
        return self("Cast", to=TensorProto.DOUBLE)

    def take(self, positions: Any, axis: int = 1) -> Value:
        """Do as `numpy.take`."""
        return self("Gather", positions, axis=axis)

    def sum(self, axis: int = 1, *, keepdims: bool = False) -> Value:
        """Do as `numpy.sum`."""
        return self("ReduceSum", [axis], keepdims=int(keepdims))

    def min(self, axis: int, *, keepdims: bool = False) -> Value:
        """Do as `numpy.min`."""
        if self.graph.opset < 18:
            return self("ReduceMin", axes=[axis], keepdims=int(keepdims))
        return self("ReduceMin", [axis], keepdims=int(keepdims))

    def zeros(self, width: int) -> Value:
        """Return a row of zeros for each row of this matrix."""
        shape = self("Shape").take([0], 0)("Concat", [width], axis=0)
        return self.graph.constant(0.0)("Expand", shape)


Values = list[Value]


def side_by_side(parts: Values) -> Value:
    """Join the columns of matrices."""
    return parts[0]("Concat", *parts[1:], axis=1) if len(parts) > 1 else parts[0]


def in_blocks(
    function: Callable[[Value], Values],
    rows: Value,
    width: int,
    *,
    least: int = 1,
    element: int = TensorProto.DOUBLE,
) -> Values:
    """Apply a function to a few rows at a time, if its temporaries have this width for each row.

    It returns matrices with a row for each row. Memory then does not grow with the batch.
    """
    most = max(least, tuning.ONNX_BLOCK_VALUES // max(width, 1))
    shape = rows("Shape")
    size, columns = shape.take([0], 0), shape.take([1], 0)
    # Scan needs one block or more, all of one height. Rows of zeros fill the last.
    last = size("Max", 1) - 1
    blocks = last / most + 1
    height = last / blocks + 1
    padded = rows("Pad", (blocks * height - size) * [0, 0, 1, 0])
    stack = padded("Reshape", blocks("Concat", height, columns, axis=0))
    results = rows.graph.scan(function, [], stack, element, rank=2)
    return [result("Flatten", axis=2)("Slice", [0], size, [0]) for result in results]
