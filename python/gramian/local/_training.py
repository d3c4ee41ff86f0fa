"""The course of a local model's fit: a sample, the cuts, the default's tuning, and the cells."""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import check_random_state

from gramian._base.targets import class_weights
from gramian._runtime import tuning
from gramian._types import ALL, Indices
from gramian.local._cell import Cell, Recipe, Router, fit, has_weight
from gramian.local._default import compute_default_scale, tune_default
from gramian.local._geometry import Geometry
from gramian.local._nesting import candidates, change_everywhere, first_steps
from gramian.local._partition import Partition, build_partition, sample_positions
from gramian.local._pilot_cells import DRAW_COUNT, PilotCell, select_pilot_cells
from gramian.local._rows import TrainingRows
from gramian.local._source import Source
from gramian.local._tasks import summarize_warnings

# Scales and a pipeline's steps are fitted on a cell's worth of rows, or so many if that is more.
# With too few of those that have weight, the others serve too.
_GEOMETRY_ROWS, _FEWEST_GEOMETRY_ROWS = 1000, 30
# The default estimator samples this many rows, to find a signal that is confined to a few of them.
_PILOT_SAMPLE_SIZE = 40_000


class Trained(NamedTuple):
    """The outcome of a fit. With no partition, there is one plain model."""

    estimator: Any
    models: list[Any]
    geometry: Geometry
    partition: Partition | None
    class_counts: Indices | None
    target_shape: tuple[int, ...]


def train_plain(
    source: Source, estimator: Any, geometry: Geometry, *, is_default: bool, cell_size: int
) -> Trained:
    """Fit one model on all the rows."""
    rows = source.take(ALL)
    if is_default:
        rows = rows.merge_copies(geometry.points(rows.X))  # then weights act as copies do
        rows = rows.take(np.flatnonzero(has_weight(rows, None)))
        geometry = _with_scale(geometry, rows)
        points = _convert_to_points(rows, geometry)
        estimator = tune_default(estimator, [PilotCell(0, DRAW_COUNT, 1)], [points], cell_size)
        if getattr(estimator, "probability", False):  # calibration cross-validates too
            rows, _ = rows.split_repeated_rows(points.X, cell_size)
    y = rows.y if source.classes is None else source.classes[rows.y]
    model = fit(clone(estimator), geometry.inputs(rows.X), y, rows.weights)
    return Trained(estimator, [model], geometry, None, None, y.shape[1:])


def train_cells(
    source: Source,
    estimator: Any,
    geometry: Geometry,
    *,
    is_default: bool,
    cell_size: int,
    feature_count: int,
    random_state: Any,
    report: Callable[[float], None],
) -> Trained:
    """Cut the cells and fit their models. `report` takes the share of them that is done."""
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
    seed, classes = int(rng.integers(2**31)), source.classes
    _prepare_for_cells(estimator, seed)
    in_cells = clone(estimator)
    counted_classes = _settle_class_weights(in_cells, source)

    min_size = min(_PILOT_SAMPLE_SIZE, tuning.BLOCK_VALUES // feature_count) if is_default else 0
    drawn = source.take(sample_positions(source.count, cell_size, rng, min_size))
    sampled_share, target_shape = len(drawn.y) / source.count, drawn.y.shape[1:]
    # Where few rows have weight, the sample may have none. One row then gives one cell.
    counted = np.flatnonzero(has_weight(drawn, counted_classes))
    sample = drawn
    if len(counted) < len(drawn.y):
        sample = drawn.take(counted if len(counted) else np.arange(1))
    some = sample if len(counted) >= _FEWEST_GEOMETRY_ROWS else drawn
    some = some.take(np.sort(rng.permutation(len(some.y))[: max(cell_size, _GEOMETRY_ROWS)]))
    del drawn
    geometry = _with_scale(geometry, some) if is_default else geometry
    geometry = _with_steps(geometry, estimator, some, classes)
    partition = build_partition(
        geometry.points(sample.X), cell_size * sampled_share, rng, lambda: report(0)
    )
    router = Router(geometry, partition, counted_classes)
    if is_default:
        estimator = in_cells = _tune_on_pilot_cells(estimator, source, router, sample, cell_size)
    del sample

    cells: dict[int, Cell] = {}

    def collect(index: int, cell: Cell) -> None:
        cells[index] = cell
        report(len(cells) / partition.cell_count)

    source.map_cells(router, Recipe(in_cells, geometry, cell_size, classes).fit, collect)
    models, counts, cell_warnings = zip(*(cells[index] for index in range(len(cells))), strict=True)
    summarize_warnings(chain.from_iterable(cell_warnings))
    class_counts = None if classes is None else np.array(counts)
    return Trained(estimator, list(models), geometry, partition, class_counts, target_shape)


def _tune_on_pilot_cells(
    estimator: Any, source: Source, router: Router, sample: TrainingRows, cell_size: int
) -> Any:
    points, classes = _convert_to_points(sample, router.geometry), source.classes
    cells = select_pilot_cells(points, router.members(sample), has_classes=classes is not None)
    cell_rows = source.gather(router, [cell.index_in_partition for cell in cells])
    if classes is not None:  # these are the first cells whose classes are known
        class_count = min(len(np.unique(rows.y)) for rows in cell_rows)
        cell_bytes = tuning.estimate_svm_bytes(class_count, class_count)
        model_bytes = router.partition.cell_count * cell_bytes
        tuning.require_classifier_memory(model_bytes, len(classes), source.count)
    cell_points = [_convert_to_points(rows, router.geometry) for rows in cell_rows]
    return tune_default(estimator, cells, cell_points, cell_size)


def _convert_to_points(rows: TrainingRows, geometry: Geometry) -> TrainingRows:
    return rows._replace(X=geometry.points(rows.X))


def _prepare_for_cells(estimator: Any, seed: int) -> None:
    """Seed what has no seed, and let encoders pass the categories that a cell has not seen."""
    for model in (estimator, *candidates(estimator)):
        for name, value in model.get_params().items():
            if value is None and name.endswith("random_state"):
                model.set_params(**{name: seed})
            elif isinstance(value, OneHotEncoder) and value.handle_unknown == "error":
                value.set_params(handle_unknown="ignore")
            elif isinstance(value, OrdinalEncoder) and value.handle_unknown == "error":
                value.set_params(handle_unknown="use_encoded_value", unknown_value=-1)


def _settle_class_weights(estimator: Any, source: Source) -> NDArray[np.bool_] | None:
    """Give each class its weight by name, and tell which have any, unless all do.

    Weights refer to all the data: "balanced" within a cell would inflate each stray row.
    """
    classes, totals, found = source.classes, source.class_totals, []
    if classes is None or totals is None:
        return None

    def settle(class_weight: Any) -> Any:
        found.append(class_weights(class_weight, classes, np.arange(len(classes)), totals))
        by_name = dict(zip(classes.tolist(), found[-1].tolist(), strict=True))
        return None if class_weight is None else by_name

    change_everywhere(estimator, "class_weight", settle)
    factors = np.array(found or [np.ones(len(classes))])
    if np.count_nonzero(totals * factors, axis=1).min() < 2:
        raise ValueError(
            "sample_weight and class_weight must leave weight on at least two classes."
        )
    return None if factors.all() else np.asarray(factors.any(axis=0))


def _with_scale(geometry: Geometry, rows: TrainingRows) -> Geometry:
    rows = _convert_to_points(rows, geometry)
    return geometry._replace(scale=compute_default_scale(rows.merge_copies(rows.X).X))


def _with_steps(
    geometry: Geometry, estimator: Any, rows: TrainingRows, classes: NDArray[Any] | None
) -> Geometry:
    """Cut the cells where the model measures distances: after the steps of a pipeline."""
    steps, X = [clone(step) for step in first_steps(estimator)], rows.X
    for step in steps:
        X = step.fit_transform(X, rows.y if classes is None else classes[rows.y])
    return geometry._replace(steps=steps)
