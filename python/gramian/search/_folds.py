"""The rows of one fold, taken through the earlier steps of a pipeline."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from gramian._checks import count_rows, is_sparse, take_rows
from gramian._types import Indices


class Split(NamedTuple):
    """The rows of one round of cross-validation."""

    train: Indices
    # The test rows, and then the training rows if those are scored too.
    scored: tuple[Indices, ...]


class Inputs(NamedTuple):
    """The X that a model is fitted on, and its X for each of `Split.scored`."""

    train: Any
    scored: list[Any]


@dataclass(frozen=True)
class Dataset:
    """The arguments of `fit`, as the user gave them."""

    X: Any
    y: Any
    fit_params: dict[str, Any]

    def features(self, rows: Indices, train: Indices, pairwise: bool) -> Any:
        """Return a copy of some rows of X. Of a kernel matrix, only the training columns."""
        if not pairwise:
            return take_rows(self.X, rows)
        if isinstance(self.X, np.ndarray) or is_sparse(self.X):
            return self.X[np.ix_(rows, train)]
        return self.X.iloc[rows, train] if hasattr(self.X, "iloc") else self.X[rows][:, train]

    def targets(self, rows: Indices) -> tuple[Any, ...]:
        """Return the positional arguments that follow X: some rows of y, if there is a y."""
        return () if self.y is None else (take_rows(self.y, rows),)

    def metadata(self, params: dict[str, Any], rows: Indices) -> dict[str, Any]:
        """Return `params`, with some rows of those that have an entry for each sample."""
        return {
            name: take_rows(indexable(value)[0], rows)
            if _length(value) == count_rows(self.X)
            else value
            for name, value in params.items()
        }


def _length(value: Any) -> int | None:
    if isinstance(value, str | dict) or hasattr(value, "fit"):
        return None
    if hasattr(value, "shape") or hasattr(value, "__array__"):
        return next(iter(np.shape(value)), None)
    return len(value) if hasattr(value, "__len__") else None


@dataclass(frozen=True)
class Fold:
    """What the last step receives in one round. Paths share it, so nothing may change it."""

    inputs: Inputs
    targets: tuple[Any, ...]
    fit_params: dict[str, Any]
    # The fitted earlier steps, in a pipeline whose last step is vacant.
    pipeline: Any = None

    def assemble(self, model: Any) -> Any:
        """Return the fitted estimator that ends in `model`."""
        return model if self.pipeline is None else _with_last_step(self.pipeline, model)


class _Recorder(BaseEstimator):  # type: ignore[misc]
    """A last step that notes what its pipeline passes to it, so the pipeline does the routing."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        self.received_ = X, params
        return self

    def predict(self, X: Any) -> Any:
        return X

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.model)


def _with_last_step(pipeline: Any, model: Any) -> Any:
    pipeline = copy(pipeline)
    pipeline.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], model)]
    return pipeline


def prepare_fold(
    data: Dataset, split: Split, pipeline: Any, *, pairwise: bool, with_scored: bool
) -> Fold:
    """Take a fold's rows, and fit the earlier steps of `pipeline`, if any, on the training rows.

    The scored inputs are left empty if they are not wanted or cannot be had.
    """

    def features(rows: Indices) -> Any:
        return data.features(rows, split.train, pairwise)

    X, targets = features(split.train), data.targets(split.train)
    fit_params = data.metadata(data.fit_params, split.train)
    wanted = split.scored if with_scored else ()
    if pipeline is None:
        return Fold(Inputs(X, [features(rows) for rows in wanted]), targets, fit_params)

    recorder = _Recorder(pipeline.steps[-1][1])
    pipeline = _with_last_step(clone(pipeline), recorder).fit(X, *targets, **fit_params)
    X, fit_params = recorder.received_
    scored = []
    # This is a failure to score and not to fit. The scorer meets it again, and reports it.
    with suppress(TypeError, ValueError):
        scored = [pipeline.predict(features(rows)) for rows in wanted]
    return Fold(Inputs(X, scored), targets, fit_params, _with_last_step(pipeline, None))


class Shared[Value]:
    """A cell that is filled once, and freed with the last path that refers to it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._content: list[Value] = []

    def get(self, compute: Callable[[], Value]) -> Value:
        """Return the value. Other threads wait while one computes it."""
        with self._lock:
            if not self._content:
                self._content.append(compute())
            return self._content[0]

    def __reduce__(self) -> tuple[Any, ...]:
        # It arrives empty in another process, still shared by the paths that travel together.
        return Shared, ()


class Store:
    """Cells that outlast their paths, for later rounds on the same splits. The oldest go first."""

    def __init__(self, budget: float = 0, rounds: int = 1) -> None:
        # How many rounds are likely to read a cell.
        self._budget, self.rounds = budget, rounds
        self._cells: dict[Hashable, tuple[Shared[Any], int]] = {}

    def cell(self, key: Hashable, size: int) -> Shared[Any]:
        """Return the cell of this key, or a new one that will hold about `size` bytes."""
        cell, _ = self._cells[key] = self._cells.pop(key, (Shared(), max(size, 1)))
        while sum(size for _, size in self._cells.values()) > self._budget:
            del self._cells[next(iter(self._cells))]
        return cell
