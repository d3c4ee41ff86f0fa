"""The fitted estimators inside a meta-estimator, and their methods as values in its graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from skl2onnx import _parse
from skl2onnx.common.data_types import DoubleTensorType, guess_proto_type, guess_tensor_type
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from gramian._base.estimator import RowEstimator, shallow_copy
from gramian.onnx._graph import Graph, Value, side_by_side


def find_gramian_estimators(value: Any) -> Iterator[RowEstimator]:
    """Yield gramian's estimators at any depth of `value`.

    `get_params` would miss those inside a `FrozenEstimator` and those chosen from a search's grid.
    """
    if isinstance(value, RowEstimator):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find_gramian_estimators(item)
    # The items of `calibrated_classifiers_` are not BaseEstimators.
    elif isinstance(value, BaseEstimator) or hasattr(type(value), "predict_proba"):
        yield from find_gramian_estimators(list(vars(value).values()))


@dataclass
class Context:
    """The conversion of one meta-estimator: skl2onnx's three objects, and the graph to extend."""

    scope: Any
    operator: Any
    container: Any
    graph: Graph

    def read_input(self) -> Value:
        """Return the meta-estimator's X in float64."""
        return side_by_side([self.read_variable(variable) for variable in self.operator.inputs])

    def read_variable(self, variable: Any) -> Value:
        """Return a numeric skl2onnx variable as a float64 matrix."""
        return Value(self.graph, variable.full_name).in_float64()("Flatten")

    def declare_variable(self, value: Value, column_count: int) -> Any:
        """Return a matrix as an skl2onnx variable, with the floating-point type of X."""
        tensor_class = type(guess_tensor_type(self.operator.inputs[0].type))
        variable = self.scope.declare_local_variable("input", tensor_class([None, column_count]))
        self.graph.add_output(value, variable.full_name, guess_proto_type(variable.type))
        return variable

    def make_error(self, reason: str) -> ValueError:
        """Return an error that names the meta-estimator."""
        name = type(self.operator.raw_operator).__name__
        return ValueError(f"This {name} cannot be converted to ONNX: {reason}.")


class Member:
    """An estimator of any library, converted by skl2onnx. Its methods return float64 matrices.

    It predicts on `X`, or by default on the meta-estimator's input. With `use_class_indices`,
    `predict` returns indices into `classes_` instead of labels, which must otherwise be numbers.
    """

    def __init__(
        self, context: Context, model: Any, X: Value | None = None, use_class_indices: bool = False
    ) -> None:
        self._context, self._use_class_indices = context, use_class_indices
        inputs = context.operator.inputs
        if X is not None:
            inputs = [context.declare_variable(X, model.n_features_in_)]
        self.model, self._inputs = self._unwrap(model, inputs)
        self._outputs_by_raw_scores: dict[bool, Any] = {}
        self._is_converted_by_gramian = isinstance(self.model, RowEstimator) or (
            is_classifier(self.model) and any(find_gramian_estimators(self.model))
        )

    @property
    def epsilon(self) -> float:
        """The machine epsilon of the probabilities. Other libraries keep the type of the input."""
        is_double = isinstance(self._inputs[0].type, DoubleTensorType)
        dtype = np.float64 if is_double or self._is_converted_by_gramian else np.float32
        return float(np.finfo(dtype).eps)

    def _unwrap(self, model: Any, inputs: Any) -> tuple[Any, Any]:
        """Return the final estimator and its inputs. skl2onnx drops options on the way to it."""
        if isinstance(model, FrozenEstimator):
            return self._unwrap(model.estimator, inputs)
        if isinstance(model, Pipeline):
            for _, step in model.steps[:-1]:
                if step not in (None, "passthrough"):
                    inputs = _parse._parse_sklearn(self._context.scope, step, inputs)
            return self._unwrap(model[-1], inputs)
        if hasattr(model, "best_estimator_"):
            return self._unwrap(model.best_estimator_, inputs)
        return model, inputs

    def _get_outputs(self, raw_scores: bool) -> Any:
        """Return the output variables, and declare the operator on the first call."""
        if raw_scores in self._outputs_by_raw_scores:
            return self._outputs_by_raw_scores[raw_scores]
        scope, container = self._context.scope, self._context.container
        requested = {"zipmap": False, "raw_scores": raw_scores, "nocl": self._use_class_indices}
        options = scope.get_options(self.model, fail=False) | {
            name: value
            for name, value in requested.items()
            if container.has_options(self.model, name)
        }
        # skl2onnx stores options by id, and one model may be needed with both values of raw_scores.
        model_copy = shallow_copy(self.model)
        scope.add_options(id(model_copy), options)
        container.add_options(id(model_copy), options)
        outputs = _parse._parse_sklearn(scope, model_copy, self._inputs)
        if self._is_converted_by_gramian:  # the logit of a float32 near 1 is inaccurate
            outputs[-1].type = DoubleTensorType()
        self._outputs_by_raw_scores[raw_scores] = outputs
        return outputs

    def predict(self) -> Value:
        """Return the predictions as one column. Any declared operator has them."""
        raw_scores = next(iter(self._outputs_by_raw_scores), False)
        return self._context.read_variable(self._get_outputs(raw_scores)[0])

    def predict_proba(self) -> Value:
        """Return a column for each class."""
        return self._context.read_variable(self._get_outputs(False)[1])

    def decision_function(self) -> Value:
        """Return the decision values, which are one column for two classes."""
        has_option = self._context.container.has_options(self.model, "raw_scores")
        if not has_option and hasattr(self.model, "predict_proba"):
            raise self._context.make_error(
                f"it calls {type(self.model).__name__}.decision_function, but skl2onnx converts "
                "only that estimator's predict_proba"
            )
        scores = self._context.read_variable(self._get_outputs(True)[1])
        return scores.take([-1]) if len(self.model.classes_) == 2 else scores

    def call_method(self, name: str) -> Value:
        """Return `predict`, `predict_proba` or `decision_function`."""
        result: Value = getattr(self, name)()
        return result

    def compute_binary_score(self) -> Value:
        """Return the column by which `sklearn.multiclass` ranks the positive class."""
        if not is_classifier(self.model):
            return self.predict()
        if hasattr(self.model, "decision_function"):
            return self.decision_function()
        return self.predict_proba().take([1])

    def encode_predictions(self, class_count: int) -> Value:
        """Return the predicted class indices, one-hot encoded."""
        return self.predict()("Equal", np.arange(class_count, dtype=float)).in_float64()
