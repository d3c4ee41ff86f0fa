"""A local model as a graph. cpp/local/cell_tree.cpp is the model for a row's shares in the cells.

Each cell's estimator sees only its own rows, and does not run if there are none.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from gramian._base.estimator import KernelEstimator, shallow_copy
from gramian._runtime import tuning
from gramian._types import Float64, Matrix
from gramian.local._classifier import _opponents
from gramian.local._nesting import first_steps, innermost
from gramian.onnx import _models
from gramian.onnx._graph import TINY, Value, Values, in_blocks, side_by_side
from gramian.onnx._measures import dots

_SCALERS = (StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler)
# The first in which ScatterElements can add.
OLDEST_OPSET = 16


def check_model(model: Any) -> None:
    """Refuse a model that no graph can express."""
    model._require_fitted()
    cells = [cell for cell in model.estimators_ if cell is not None]
    parts = [part for cell in cells for part in (*first_steps(cell), innermost(cell))]
    for part in (*model._geometry.steps, *parts):
        if isinstance(part, KernelEstimator):
            _models.check_model(part)
        elif type(part) not in _SCALERS:
            raise ValueError(
                f"This {type(model).__name__} cannot be converted to ONNX: its cells have a "
                f"{type(part).__name__}, and skl2onnx cannot convert that for some rows only. "
                "Cells may have gramian's kernel estimators, and "
                f"{', '.join(cls.__name__ for cls in _SCALERS)}. Other steps can come before the "
                "local model, in a pipeline."
            )


def output_width(model: Any) -> int:
    """Return the number of a regressor's targets."""
    return _models.output_width(innermost(model.estimators_[0]))


def results(model: Any, X: Value, raw_scores: bool) -> Values:
    """Do as `_models.results`."""
    geometry = model._geometry
    if model._partition is None:
        (cell,) = model.estimators_
        inputs = _points(geometry, X) if geometry.takes_points else X
        inputs = _transform(first_steps(cell), inputs)
        if not (is_classifier(model) and model._is_calibrated_default):
            return _models.results(innermost(cell), inputs, raw_scores)
        _, probabilities = _models.results(cell, inputs, False)
        scores = _scores(probabilities("Max", TINY)("Log"), len(model.classes_))
        return [probabilities, scores if raw_scores else probabilities]
    if X.graph.opset < OLDEST_OPSET:
        raise ValueError(
            f"A local model needs target_opset >= {OLDEST_OPSET}, got {X.graph.opset}."
        )
    wants_probabilities = _models.gives_probabilities(model) and not raw_scores

    def block(rows: Value) -> Values:
        if not is_classifier(model):
            return [_blend(model, rows, _predictions, output_width(model))]
        count = len(model.classes_)
        if not model._has_margins:
            ranks = _blend(model, rows, _probabilities, count)
            return [
                ranks,
                ranks if wants_probabilities else _scores(ranks("Max", TINY)("Log"), count),
            ]
        if not wants_probabilities:
            ranks = _blend(model, rows, _margins, count)
            return [ranks, _scores(ranks, count, 0.5)]
        both = _blend(model, rows, _margins_and_probabilities, 2 * count)
        return [both.take(np.arange(count)), both.take(count + np.arange(count))]

    # Tall blocks give each cell many rows at once.
    width = model.n_features_in_ + 2 * model._partition.cell_count
    return in_blocks(block, X, width, least=tuning.BLOCK_VALUES // width)


def _scores(values: Value, count: int, factor: float = 1.0) -> Value:
    """Return decision values. With two classes, d is a multiple of the columns' difference."""
    return values @ (factor * (2 * np.eye(2) - 1)) if count == 2 else values


def _points(geometry: Any, X: Value) -> Value:
    X = _transform(geometry.steps, X)
    return X if geometry.scale is None else X / geometry.scale


def _transform(steps: list[Any], X: Value) -> Value:
    for step in steps:
        if isinstance(step, KernelEstimator):
            (X,) = _models.results(step, X, False)
        elif isinstance(step, MinMaxScaler):
            X = X * step.scale_ + step.min_
        else:
            if getattr(step, "with_mean", False) or getattr(step, "with_centering", False):
                X = X - (step.mean_ if isinstance(step, StandardScaler) else step.center_)
            X = X if step.scale_ is None else X / step.scale_
        if getattr(step, "clip", False):
            low, high = map(float, getattr(step, "feature_range", (-1, 1)))
            X = X("Max", low)("Min", high)
    return X


def _shares(partition: Any, points: Value) -> Value:
    """Return each row's share in each cell."""
    normals, thresholds, children, reaches = partition.arrays
    if partition.cell_count == 1:
        return points.zeros(1) + 1.0
    heights = dots(points, sp.csr_array(normals)) - thresholds
    # How far a row is from lying below each cut, and above it.
    misses = side_by_side([heights, heights("Neg")])("Max", 0.0)
    distances = dots(misses * misses, _paths(children))("Sqrt")
    own_reaches = np.empty(partition.cell_count)
    own_reaches[~children[children < 0]] = reaches[children < 0]
    u = (distances / own_reaches)("Min", 1.0)
    weights = (1.0 - u) * (1.0 - u) * (u * 2.0 + 1.0)
    return weights / weights.sum(keepdims=True)


def _paths(children: Any) -> Matrix:
    """Return a row for each cell, with ones for the sides of the cuts that lead there."""
    count, sides = len(children), {0: list[int]()}
    for cut, own in enumerate(children.tolist()):
        for side, child in enumerate(own):
            sides[child] = [*sides[cut], side * count + cut]
    paths = [sides[~cell] for cell in range(count + 1)]
    starts = np.cumsum([0, *map(len, paths)])
    return sp.csr_array(
        (np.ones(starts[-1]), np.concatenate(paths), starts), (count + 1, 2 * count)
    )


def _blend(model: Any, X: Value, values_of: Any, width: int) -> Value:
    """Return the mean of ``values_of(model, cell, rows)``, weighted by each row's shares."""
    graph, geometry, count = X.graph, model._geometry, model._partition.cell_count
    points = _points(geometry, X)
    inputs = points if geometry.takes_points else X
    shares = _shares(model._partition, points)("Transpose")
    is_member = shares > 0.0

    def cell_values(cell: int, is_needed: Value) -> Value:
        def compute() -> Value:
            rows = inputs("Compress", is_member.take(cell, 0), axis=0)
            if (estimator := model.estimators_[cell]) is None:
                values: Value = values_of(model, cell, rows)
                return values
            rows = _transform(first_steps(estimator), rows)
            return _models.by_blocks(
                innermost(estimator), rows, lambda some: [values_of(model, cell, some)]
            )[0]

        return graph.branch(is_needed, compute, np.empty((0, width)))

    flags = graph.add("Split", [shares.sum() > 0.0, np.ones(count, int)], count, axis=1)
    first, *others = (cell_values(cell, flag) for cell, flag in enumerate(flags))
    # Both list the members cell by cell.
    members, stacked = is_member("NonZero"), first("Concat", *others, axis=0)
    terms = stacked * shares("GatherND", members("Transpose"))("Unsqueeze", [1])
    rows = members.take([1], 0)("Transpose")("Expand", [1, width])
    return X.zeros(width)("ScatterElements", rows, terms, reduction="add")


def _predictions(model: Any, cell: int, X: Value) -> Value:
    return _models.outputs(innermost(model.estimators_[cell]), X)


def _margins(model: Any, cell: int, X: Value, values: Value | None = None) -> Value:
    present = model._cell_classes[cell]
    if model.estimators_[cell] is None:
        return X.zeros(1)("Add", model._margins(cell, np.zeros((1, 1))))
    pairs, signs = _opponents(len(present))
    own = ((values or _predictions(model, cell, X)).take(pairs) * signs).min(2)
    places = np.full(len(model.classes_), len(present))
    places[present] = np.arange(len(present))
    return side_by_side([own, own.min(1, keepdims=True)("Min", 0.0) - 1.0]).take(places)


def _probabilities(model: Any, cell: int, X: Value, values: Value | None = None) -> Value:
    present, estimator = model._cell_classes[cell], model.estimators_[cell]
    placement, unseen = np.eye(len(model.classes_))[present], _unseen(model, cell)
    own = X.zeros(1) + 1.0
    if estimator is not None:
        own = _models.probabilities(innermost(estimator), values or _predictions(model, cell, X))
    return own("MatMul", placement * (1 - unseen.sum()))("Add", unseen)


def _margins_and_probabilities(model: Any, cell: int, X: Value) -> Value:
    values = None if model.estimators_[cell] is None else _predictions(model, cell, X)
    return side_by_side([_margins(model, cell, X, values), _probabilities(model, cell, X, values)])


def _unseen(model: Any, cell: int) -> Float64:
    """Return the probabilities of the classes that a cell lacks, which no row changes."""
    without_estimator = shallow_copy(model, estimators_={cell: None})
    found = without_estimator._probabilities(cell, np.zeros((1, 1))) * (model._counts[cell] == 0)
    return np.ravel(found)
