"""What skl2onnx asks of each class: its outputs, their types, and the nodes that compute them.

A graph computes in float64, whatever its input and output. Float32 would change labels.
"""

from math import comb
from types import ModuleType
from typing import Any

import numpy as np
from onnx import TensorProto
from skl2onnx import _parse, get_model_alias, update_registered_converter
from skl2onnx.common import _registration
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
    guess_proto_type,
)
from skl2onnx.operator_converters.grid_search_cv import convert_sklearn_grid_search_cv
from skl2onnx.shape_calculators import grid_search_cv as search_shapes
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from gramian.decomposition import KernelPCA
from gramian.local import LocalClassifier, LocalRegressor
from gramian.logistic import KernelLogisticRegression
from gramian.nystroem import Nystroem
from gramian.onnx import _local, _meta_estimators, _models
from gramian.onnx._graph import Graph, Value, Values, side_by_side
from gramian.onnx._members import Context, find_gramian_estimators
from gramian.ridge import KernelRidge, KernelRidgeCV
from gramian.search import KernelSearchCV
from gramian.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

_CLASSIFIERS = (SVC, NuSVC, KernelLogisticRegression, LocalClassifier)
_OTHERS = (SVR, NuSVR, OneClassSVM, KernelRidge, KernelRidgeCV, LocalRegressor, KernelPCA, Nystroem)
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [True, False],
    "raw_scores": [True, False],
}
_SEARCH = "GramianKernelSearchCV"


class _MappedScores(FloatTensorType):  # type: ignore[misc]
    """The input of ZipMap, which takes only float32."""


def register() -> None:
    """Enter every estimator in skl2onnx's tables."""
    for cls in (*_CLASSIFIERS, *_OTHERS):
        extras = {"parser": _parse_classifier, "options": _CLASSIFIER_OPTIONS}
        update_registered_converter(
            cls,
            f"Gramian{cls.__name__}",
            _set_output_types,
            _convert,
            **extras if cls in _CLASSIFIERS else {},
        )
    update_registered_converter(
        KernelSearchCV,
        _SEARCH,
        search_shapes.convert_sklearn_grid_search_cv,
        convert_sklearn_grid_search_cv,
        parser=_parse_search,
        options="passthrough",
    )
    for meta_estimator_class in _meta_estimators.BUILDERS:
        _override_converter(get_model_alias(meta_estimator_class))


def _override_converter(alias: str) -> None:
    """Convert a meta-estimator here if it contains a gramian estimator, and as before otherwise."""
    skl2onnx_converter = _registration.get_converter(alias)

    def convert(scope: Any, operator: Any, container: Any) -> None:
        if any(find_gramian_estimators(operator.raw_operator)):
            _convert_meta_estimator(scope, operator, container)
        else:
            skl2onnx_converter(scope, operator, container)

    options = skl2onnx_converter.get_allowed_options()
    _registration.register_converter(alias, convert, overwrite=True, options=options)


def _parse_search(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    check_is_fitted(model)
    if not hasattr(model, "best_estimator_"):
        raise ValueError(
            "A search with refit=False has no best model to convert to ONNX. Set refit=True."
        )
    best = model.best_estimator_
    scope.add_options(id(best), scope.get_options(model) or None)
    outputs = _parse._parse_sklearn(scope, best, inputs, custom_parsers)
    scope.replace_raw_operator(best, model, _SEARCH)  # whose converter hands the options on
    return outputs


def _parse_classifier(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    _graphs(model).check_model(model)
    options = scope.get_options(model, {"zipmap": True, "raw_scores": False})
    zipmap = options["zipmap"]
    if zipmap is True and not _models.gives_probabilities(model):  # as for scikit-learn's SVC
        scope.add_options(id(model), {"zipmap": (zipmap := False)})
    if zipmap and _models.scores_pairs(model, options["raw_scores"]):
        raise ValueError(
            "zipmap needs a score for each class, but decision_function_shape='ovo' gives one for "
            "each pair. Pass options={'zipmap': False}."
        )
    _labels(model, options)
    outputs = _parse._parse_sklearn_classifier(scope, model, inputs, custom_parsers)
    if zipmap is True:
        *_, zipper = scope.operators.values()
        zipper.inputs[1].type = _MappedScores()
    return outputs


def _labels(model: Any, options: dict[str, Any]) -> Any:
    """Return the classes as ONNX holds them: int64 or strings."""
    if options.get("nocl"):
        return np.arange(len(model.classes_))
    classes = model.classes_.tolist()
    if all(isinstance(label, str) for label in classes):
        return np.array(classes, object)
    if model.classes_.dtype.kind in "biufO" and all(
        isinstance(label, int | float) and label == int(label) and abs(label) < 2**63
        for label in classes
    ):
        return np.array(classes, np.int64)
    raise ValueError(
        f"ONNX has labels of int64 or strings only, but classes_ is {model.classes_!r}. Pass "
        "options={'nocl': True} to get positions in classes_."
    )


def _make_label_type(labels: Any, row_count: int | None) -> Any:
    return (StringTensorType if labels.dtype == object else Int64TensorType)([row_count])


def _set_output_types(operator: Any) -> None:
    model, inputs = operator.raw_operator, operator.inputs
    _graphs(model).check_model(model)
    _check_inputs(model, inputs)
    rows, scores = inputs[0].get_first_dimension(), operator.outputs[-1]
    if is_classifier(model):
        options = operator.scope_inst.get_options(model)
        operator.outputs[0].type = _make_label_type(_labels(model, options), rows)
        width = len(model.classes_)
        if _models.scores_pairs(model, options.get("raw_scores", False)):
            width = comb(width, 2)
    else:
        width = _graphs(model).output_width(model)
        if is_outlier_detector(model):
            operator.outputs[0].type = Int64TensorType([rows, 1])
    kind = FloatTensorType
    if isinstance(scores.type, _MappedScores):
        kind = _MappedScores
    elif any(isinstance(variable.type, DoubleTensorType) for variable in (*inputs, scores)):
        kind = DoubleTensorType
    scores.type = kind([rows, width])


def _check_inputs(model: Any, inputs: Any) -> None:
    """Require numbers in the fitted columns: one matrix, or a data frame's column after column."""
    name, shapes = type(model).__name__, [variable.type.shape or [None] * 2 for variable in inputs]
    for variable, shape in zip(inputs, shapes, strict=True):
        if isinstance(variable.type, StringTensorType) or len(shape) != 2:
            raise ValueError(
                f"{name} takes matrices of numbers, but input {variable.raw_name!r} is "
                f"{variable.type!r}."
            )
    widths = [shape[1] for shape in shapes]
    if all(isinstance(width, int) for width in widths) and sum(widths) != model.n_features_in_:
        raise ValueError(
            f"The input has {sum(widths)} features, but {name} was fitted on "
            f"{model.n_features_in_}."
        )
    given, fitted = [x.raw_name for x in inputs], list(getattr(model, "feature_names_in_", ()))
    if given != fitted and set(given) == set(fitted):
        raise ValueError(f"The input's columns must be in the order that {name} was fitted on.")


def _convert(scope: Any, operator: Any, container: Any) -> None:
    graph, options = _start_conversion(scope, operator, container)
    X = side_by_side(
        [Value(graph, variable.full_name).in_float64() for variable in operator.inputs]
    )
    _finish_conversion(graph, _results(operator.raw_operator, X, options), operator, container)


def _convert_meta_estimator(scope: Any, operator: Any, container: Any) -> None:
    model, (label_variable, score_variable) = operator.raw_operator, operator.outputs
    graph, options = _start_conversion(scope, operator, container)
    context = Context(scope, operator, container, graph)
    raw_scores = bool(options.get("raw_scores"))
    predicted, scores = _meta_estimators.build_prediction(context, raw_scores)
    row_count = operator.inputs[0].get_first_dimension()
    if getattr(model, "multilabel_", False):
        label_variable.type = Int64TensorType([row_count, len(model.classes_)])
    else:
        labels = _labels(model, options)
        label_variable.type = _make_label_type(labels, row_count)
        indices = predicted("Cast", to=TensorProto.INT64).take(0)
        predicted = graph.constant(labels).take(indices, 0)
    parts = find_gramian_estimators(model)
    if any(getattr(part, "decision_function_shape", None) == "ovo" for part in parts):
        score_variable.type.shape = [row_count, None]  # there may be a column for each pair
    if any(consumer.type == "SklearnZipMap" for consumer in score_variable.operators_inputs_):
        score_variable.type = _MappedScores(score_variable.type.shape)
    _finish_conversion(graph, [predicted, scores], operator, container)


def _start_conversion(scope: Any, operator: Any, container: Any) -> tuple[Graph, dict[str, Any]]:
    """Return an empty graph, and the options of the operator's model."""
    model = operator.raw_operator
    # A pipeline hands options to the scope, and some ensembles hand them to the container.
    options = scope.get_options(model) | container.get_options(model)
    return Graph(scope.get_unique_variable_name("gramian"), container.target_opset_onnx), options


def _finish_conversion(graph: Graph, results: Values, operator: Any, container: Any) -> None:
    """Make `results` the outputs of `operator`, and add `graph` to `container`."""
    for value, variable in zip(results, operator.outputs, strict=True):
        graph.add_output(value, variable.full_name, guess_proto_type(variable.type))
    for kind in sorted(graph.operators):
        container.check_white_black_list(kind)
    # `add_initializer` would keep a second copy of each, and `add_node` searches the call stack.
    container.initializers.extend(graph.constants)
    container.nodes.extend(graph.nodes)
    container.node_domain_version_pair_sets.add(("", graph.opset))


def _results(model: Any, X: Value, options: dict[str, Any]) -> Values:
    results: Values = _graphs(model).results(model, X, bool(options.get("raw_scores")))
    if is_classifier(model):
        winners = results[0]("ArgMax", axis=1, keepdims=0)
        return [X.graph.constant(_labels(model, options)).take(winners, 0), results[1]]
    if is_outlier_detector(model):
        return [(results[0] >= 0.0)("Where", 1.0, -1.0), results[0]]
    return results


def _graphs(model: Any) -> ModuleType:
    """Return the module with this model's `check_model`, `output_width` and `results`."""
    return _local if isinstance(model, LocalClassifier | LocalRegressor) else _models
