"""Looking through the pipelines and searches around the model that a cell fits."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter


def layers(estimator: Any) -> Iterator[Any]:
    """Yield an estimator and those inside it, down to the model. A fitted search has its best."""
    yield estimator
    if isinstance(estimator, Pipeline):
        yield from layers(estimator.steps[-1][1])
    elif isinstance(estimator, GridSearchCV):
        yield from layers(getattr(estimator, "best_estimator_", estimator.estimator))


def innermost(estimator: Any) -> Any:
    """Return the model that makes the predictions."""
    *_, model = layers(estimator)
    return model


def searches(estimator: Any) -> list[Any]:
    """Return the searches among the layers."""
    return [layer for layer in layers(estimator) if isinstance(layer, GridSearchCV)]


def _grids(estimator: Any) -> Iterator[Any]:
    for search in searches(estimator):
        grids = search.param_grid if isinstance(search.param_grid, list) else [search.param_grid]
        yield from (grid for grid in grids if isinstance(grid, Mapping))


def candidates(estimator: Any) -> list[Any]:
    """Return the model, and any that a search may put in its place."""
    lists = (values for grid in _grids(estimator) for values in grid.values())
    options = (option for values in lists if isinstance(values, list | tuple) for option in values)
    models = (o for o in options if hasattr(o, "predict") and not hasattr(o, "transform"))
    return [innermost(estimator), *map(innermost, models)]


def change_everywhere(estimator: Any, name: str, change: Callable[[Any], Any]) -> None:
    """Change a parameter of every candidate model that has it, and its values in any grid."""
    for model in candidates(estimator):
        if hasattr(model, name):
            setattr(model, name, change(getattr(model, name)))
    for grid in _grids(estimator):
        for key in (key for key in grid if key.rpartition("__")[2] == name):
            grid[key] = [change(value) for value in grid[key]]


def without_searches(estimator: Any) -> Any:
    """Return the same steps and model, with no search around them."""
    if isinstance(estimator, GridSearchCV):
        return without_searches(getattr(estimator, "best_estimator_", estimator.estimator))
    if isinstance(estimator, Pipeline):
        *steps, (name, last) = estimator.steps
        if (bare := without_searches(last)) is not last:
            return Pipeline([*steps, (name, bare)])
    return estimator


def first_steps(estimator: Any) -> list[Any]:
    """Return the transformers that the rows pass through before they reach the model."""
    pipelines = (layer for layer in layers(estimator) if isinstance(layer, Pipeline))
    steps = (step for pipeline in pipelines for _, step in pipeline.steps[:-1])
    return [step for step in steps if hasattr(step, "transform")]


def takes_weights(estimator: Any) -> bool:
    """Tell whether the model takes `sample_weight`, whichever a search chooses."""
    return all(has_fit_parameter(model, "sample_weight") for model in candidates(estimator))


def weight_argument(estimator: Any) -> str:
    """Return the argument of `fit` that takes weights to the model, without metadata routing."""
    names = (layer.steps[-1][0] for layer in layers(estimator) if isinstance(layer, Pipeline))
    return "__".join([*names, "sample_weight"])
