"""Which rows a cell gets, and the fit of its model."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import clone

from gramian._base.targets import class_weights
from gramian._runtime.warning_scopes import redirect_warnings
from gramian._types import Float64, Indices, Matrix
from gramian.local._geometry import Geometry
from gramian.local._nesting import (
    candidates,
    change_everywhere,
    searches,
    takes_weights,
    weight_argument,
    without_searches,
)
from gramian.local._partition import Partition
from gramian.local._rows import TrainingRows, row_blocks
from gramian.svm import NuSVC
from gramian.svm._classification import largest_nu

FOLDS = 5
# In a NuSVC, a third class weighs at least this share of the largest. Otherwise one stray row would
# allow only a tiny nu, and the margin between the main classes would collapse.
_RARE_SHARE = 0.1
Splits = list[tuple[Indices, Indices]]


def has_weight(rows: TrainingRows, counted_classes: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
    """Tell which samples count at all."""
    counts = np.ones(len(rows.y), bool) if rows.weights is None else rows.weights > 0
    return counts if counted_classes is None else counts & counted_classes[rows.y]


class Router(NamedTuple):
    """Sends rows to cells."""

    geometry: Geometry
    partition: Partition
    # Whether each class has weight, if any lacks it.
    counted_classes: NDArray[np.bool_] | None

    def members(self, rows: TrainingRows) -> Matrix:
        """Return a boolean CSR matrix that tells which cells each row belongs to."""
        blocks = [self._block_members(rows.take(block)) for block in row_blocks(rows.X)]
        return sp.vstack(blocks, format="csr")

    def _block_members(self, rows: TrainingRows) -> Matrix:
        members = self.partition.shares(self.geometry.points(rows.X))
        members.data = np.repeat(has_weight(rows, self.counted_classes), np.diff(members.indptr))
        members.eliminate_zeros()
        # This halves their memory. SciPy widens the indices again if all blocks need that.
        indices, starts = members.indices.astype(np.int32), members.indptr.astype(np.int32)
        return sp.csr_array((members.data, indices, starts), shape=members.shape)


class Cell(NamedTuple):
    """A fitted cell. With one class, it needs no estimator."""

    estimator: Any
    class_counts: Indices | None
    warnings: list[Warning]


class Recipe(NamedTuple):
    """All that the fit of a cell needs apart from its rows."""

    estimator: Any
    geometry: Geometry
    cell_size: int
    classes: NDArray[Any] | None

    def fit(self, rows: TrainingRows) -> Cell:
        """Fit a copy of the estimator on a cell's rows, as `Router` selects them."""
        cell_warnings: list[Warning] = []
        with redirect_warnings(cell_warnings.append):
            try:
                return Cell(*self._fit(rows), cell_warnings)
            except ValueError as error:
                error.add_note(f"This happened in the fit of a cell with {len(rows.y):,} rows.")
                raise

    def _fit(self, rows: TrainingRows) -> tuple[Any, Indices | None]:
        estimator, counts = clone(self.estimator), None
        if self.classes is not None:
            counts = np.bincount(rows.y, minlength=len(self.classes))
            if np.count_nonzero(counts) < 2:
                return None, counts
        size = len(rows.y)
        # No cut parts equal rows.
        if size > 2 * self.cell_size and takes_weights(estimator):
            run = math.ceil(size / self.cell_size) if self.classes is None else None
            rows = rows.merge_copies(self.geometry.points(rows.X), run)
            if any(getattr(model, "probability", False) for model in candidates(estimator)):
                rows, _ = rows.split_repeated_rows(self.geometry.points(rows.X), self.cell_size)
        if self.classes is not None and any(isinstance(m, NuSVC) for m in candidates(estimator)):
            _adapt_nu(estimator, self.classes, np.bincount(rows.y, rows.weights, len(self.classes)))
        estimator = _adapt_searches(estimator, rows.y, has_classes=self.classes is not None)
        y = rows.y if self.classes is None else self.classes[rows.y]
        return fit(estimator, self.geometry.inputs(rows.X), y, rows.weights), counts


def fit(estimator: Any, X: Any, y: NDArray[Any], weights: Float64 | None) -> Any:
    """Fit an estimator, with weights for its model if there are any."""
    arguments = {} if weights is None else {weight_argument(estimator): weights}
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **arguments)


def _adapt_nu(estimator: Any, classes: NDArray[Any], totals: NDArray[Any]) -> None:
    """Make nu feasible in a cell, whose classes are far less equal than those of all the data."""
    shares = []

    def raise_rare_classes(class_weight: Any) -> dict[Any, float]:
        factors = class_weights(class_weight, classes, np.arange(len(classes)), totals)
        *_, second, largest = np.sort(weighted := totals * factors)
        raised = np.maximum(weighted, min(second, _RARE_SHARE * largest))
        factors *= np.divide(raised, weighted, out=np.ones(len(classes)), where=weighted > 0)
        shares.append(largest_nu(totals * factors))
        return dict(zip(classes.tolist(), factors.tolist(), strict=True))

    change_everywhere(estimator, "class_weight", raise_rare_classes)
    change_everywhere(estimator, "nu", lambda nu: nu * min(shares))


def deal_folds(strata: Indices, count: int) -> Splits:
    """Deal out each stratum to `count` folds. One with too few rows is always trained on."""
    folds = np.empty(len(strata), np.intp)
    folds[np.argsort(strata, kind="stable")] = np.arange(len(strata)) % count
    folds[np.bincount(strata)[strata] < count] = -1
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(count)]
    return splits if (folds >= 0).any() else []


def _with_every_class(splits: Splits, labels: Indices) -> Splits:
    """Add a row of each rare class to every test set, as scores like ROC AUC and log loss need.

    The rows of a class take turns. A class's only row is trained on too.
    """
    sizes = np.bincount(labels)
    rare = [
        np.flatnonzero(labels == c) for c in np.flatnonzero((sizes > 0) & (sizes < len(splits)))
    ]
    complete = []
    for k, (train, test) in enumerate(splits):
        held = np.array([rows[k % len(rows)] for rows in rare], np.intp)
        complete.append(
            (np.setdiff1d(train, held[sizes[labels[held]] > 1]), np.union1d(test, held))
        )
    return complete


def _adapt_searches(estimator: Any, y: NDArray[Any], *, has_classes: bool) -> Any:
    """Give a search folds that it can use, where a class has fewer rows than there are folds."""
    strata = y if has_classes else np.zeros(len(y), np.intp)
    for search in searches(estimator):
        is_number = isinstance(search.cv, int | np.integer)
        count = search.cv if is_number else getattr(search.cv, "n_splits", FOLDS)
        if not has_classes and len(y) < 2 * count:  # R2 needs two rows
            return without_searches(estimator)
        if np.unique(strata, return_counts=True)[1].min() < count:
            if not (splits := deal_folds(strata, count)):
                return without_searches(estimator)
            is_accuracy = search.scoring in (None, "accuracy")
            search.cv = splits if is_accuracy else _with_every_class(splits, strata)
    return estimator
