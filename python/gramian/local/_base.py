"""What the local classifier and regressor share: input checks, the blend and the saved form."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags

from gramian._base.estimator import KernelEstimator, RowEstimator, shallow_copy
from gramian._base.resolver import is_user_function
from gramian._base.saved_form import checked_csr, reporting_damage, require
from gramian._base.targets import require_memory_for_cells
from gramian._checks import (
    ParameterError,
    check_number,
    count_rows,
    is_sparse,
    take_rows,
)
from gramian._gram.table import get_series_labels
from gramian._runtime import tuning
from gramian._runtime.progress import progress
from gramian._runtime.warning_scopes import preserve_warning_filters
from gramian._runtime.workers import Workers
from gramian._types import Float64, Indices, MatrixLike
from gramian.local._geometry import Geometry
from gramian.local._nesting import candidates, first_steps, innermost, searches, takes_weights
from gramian.local._partition import OVERLAP, Partition
from gramian.local._rows import is_dask, row_blocks
from gramian.local._source import InMemory, Source
from gramian.local._training import train_cells, train_plain

# Takes a cell and rows in the form of its estimator, and returns a row of values for each.
CellValues = Callable[[int, Any], Float64]


class LocalModel(RowEstimator):
    """An estimator with a model for each cell. With no `_partition`, there is one plain model."""

    _make_default: ClassVar[Callable[[], Any]]
    _has_classes: ClassVar[bool]
    _geometry: Geometry
    _partition: Partition | None
    # The rows of each class in each cell.
    _class_counts: Indices | None
    # The shape of one row's targets.
    _target_shape: tuple[int, ...]

    def __init__(
        self,
        estimator: Any = None,
        *,
        cell_size: int = 2000,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    @property
    def _template(self) -> Any:
        return type(self)._make_default() if self.estimator is None else self.estimator

    @property
    def scale_(self) -> Float64 | None:
        """What the default estimator's columns are divided by, or None if they stay as they are."""
        self._require_fitted()
        return self._geometry.scale

    def __sklearn_is_fitted__(self) -> bool:
        return "estimators_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if hasattr(model := self._template, "__sklearn_tags__") and not isinstance(model, type):
            tags.input_tags.sparse = get_tags(model).input_tags.sparse
            is_multiple = get_tags(innermost(model)).target_tags.multi_output
            tags.target_tags.multi_output = is_multiple and not self._has_classes
        return tags

    def _check_parameters(self, sample_weight: MatrixLike) -> None:
        check_number("cell_size", self.cell_size, at_least=2, integer=True)
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, integer=True)
        estimator, kind = self._template, "classifier" if self._has_classes else "regressor"
        is_object = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
        if not (is_object and (is_classifier if self._has_classes else is_regressor)(estimator)):
            raise ParameterError(f"estimator must be a {kind} object or None, got {estimator!r}.")
        if get_tags(estimator).input_tags.pairwise:
            raise ParameterError(
                "estimator has a precomputed kernel, but cells are cut by the features of the rows."
            )
        for search in searches(estimator):
            is_rule = isinstance(search.cv, int | np.integer | None) or hasattr(search.cv, "split")
            if not (search.refit and is_rule):
                raise ParameterError(
                    "estimator has a search that is to run in each cell, so it needs refit, and a "
                    "number or a splitter as its cv."
                )
        if sample_weight is not None and not takes_weights(estimator):
            names = " or ".join(type(model).__name__ for model in candidates(estimator))
            raise ValueError(f"sample_weight was given, but {names} takes none.")

    @preserve_warning_filters
    def _fit(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike) -> Self:
        self._check_parameters(sample_weight)
        for name in ("feature_names_in_", "n_features_in_", *self._unsaved):
            self.__dict__.pop(name, None)
        estimator = clone(self._template)
        # A kernel object may select columns by their names, and a function may take any values.
        kernels = [getattr(model, "kernel", "") for model in candidates(estimator)]
        is_array = isinstance(X, np.ndarray) or is_dask(X)
        takes_points = not first_steps(estimator) and all(
            isinstance(kernel, str) or (is_array and not is_user_function(kernel))
            for kernel in kernels
        )
        # A Series of gammas or sigmas needs the column names too.
        takes_points &= is_array or not any(map(_has_series_parameter, candidates(estimator)))
        self._geometry = geometry = Geometry(takes_points, [], None)
        is_default = self.estimator is None
        with progress(self.verbose, type(self).__name__, unit="%", total=100) as report:
            source = self._open(X, y, sample_weight)
            require_memory_for_cells(
                source.classes, source.count, self.cell_size, candidates(estimator)
            )
            if source.count <= self.cell_size:
                trained = train_plain(
                    source, estimator, geometry, is_default=is_default, cell_size=self.cell_size
                )
            else:
                trained = train_cells(
                    source,
                    estimator,
                    geometry,
                    is_default=is_default,
                    cell_size=self.cell_size,
                    feature_count=vars(self).get("n_features_in_", 1),
                    random_state=self.random_state,
                    report=lambda share: report(int(100 * share), None),
                )
            report(100, None)
        if self._has_classes:
            self.classes_ = source.classes
        self.estimator_, self.estimators_ = trained.estimator, trained.models
        self._geometry, self._partition = trained.geometry, trained.partition
        self._class_counts, self._target_shape = trained.class_counts, trained.target_shape
        return self

    def _open(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike) -> Source:
        """Check the training data. Most of a large X is checked later, a block at a time."""
        has_classes, many = self._has_classes, get_tags(self).target_tags.multi_output
        if is_dask(X):
            from gramian.local._dask.source import InDask

            if self.n_jobs not in (None, -1):
                raise ParameterError(
                    f"n_jobs is {self.n_jobs}, but X is a Dask array, and Dask's scheduler decides "
                    "how many cells are fitted at once. Leave n_jobs at None."
                )
            X = self._check_dask_array(X, reset=True)
            return InDask(X, y, sample_weight, has_classes=has_classes, many=many)
        X = self._check_layout(X, reset=True)
        fit_bytes = min(24 * ((1 + OVERLAP) * self.cell_size) ** 2, tuning.SOLVER_BYTES)
        is_ours = isinstance(innermost(self._template), KernelEstimator)
        return InMemory(
            X,
            y,
            sample_weight,
            has_classes=has_classes,
            many=many,
            workers=Workers(self.n_jobs, all_ours=is_ours),
            most_at_once=max(1, int(tuning.kernel_budget() // fit_bytes)),
        )

    def _check_dask_array(self, X: Any, *, reset: bool) -> Any:
        """Check the width of a Dask array, and return it in blocks of whole rows."""
        from gramian.local._dask.arrays import whole_rows

        X = whole_rows(X, counted=reset)
        self._check_layout(np.zeros((1, *X.shape[1:])), reset=reset)
        return X

    def _check_layout(self, X: MatrixLike, *, reset: bool) -> Any:
        """Check the shape and the names of X, and return it in a form whose rows can be taken."""
        if not self._geometry.takes_points:
            return self._check_objects(X, reset=reset)
        if is_sparse(X) or len(getattr(X, "shape", ())) != 2 or X.shape[0] <= self.cell_size:
            return self._convert_rows(X, reset=reset)
        self._convert_rows(take_rows(X, slice(2)), reset=reset)
        return X

    def _lazily(self, X: Any, method: str) -> NDArray[Any]:
        """Return a method's values for a Dask array, as one."""
        from gramian.local._dask.prediction import map_rows

        self._require_fitted()
        X = self._check_dask_array(X, reset=False)
        model = shallow_copy(self)  # which a later fit leaves alone
        model.__dict__.pop("feature_names_in_", None)  # or each block would warn of them again
        values: NDArray[Any] = map_rows(model, method, X, self._no_values(method))
        return values

    def _no_values(self, method: str) -> NDArray[Any]:
        """Return what a method would give for no rows."""
        return np.empty((0, *self._target_shape))

    def _apply(
        self, X: MatrixLike, method: str, blend: Callable[[Any], NDArray[Any]]
    ) -> NDArray[Any]:
        """Return a method of the plain model if there is one, or else `blend` of checked blocks."""
        if is_dask(X):
            return self._lazily(X, method)
        self._require_fitted()
        if self._partition is None:
            inputs = self._geometry.inputs(self._check_layout(X, reset=False))
            return np.asarray(getattr(self.estimators_[0], method)(inputs))
        if not self._needs_no_checks(X):
            X = self._check_layout(X, reset=False)
        if count_rows(X) == 1:
            return blend(X)
        return np.concatenate([blend(take_rows(X, block)) for block in row_blocks(X)])

    def _blend(self, X: Any, values_of: CellValues) -> Float64:
        """Return the mean of the cells' values, weighted by each row's shares in them."""
        assert self._partition is not None
        points = self._geometry.points(X)
        inputs = points if self._geometry.takes_points else X
        if points.shape[0] == 1:  # the same sums, without a sparse matrix
            shares, cells, _ = self._partition.locate(points)
            if len(cells) == 1:
                return values_of(cells[0], inputs)
            pairs = sorted(zip(cells.tolist(), shares.tolist(), strict=True))
            return np.asarray(sum(share * values_of(cell, inputs) for cell, share in pairs))
        by_cell, total = self._partition.shares(points).tocsc(), None
        for cell in np.flatnonzero(np.diff(by_cell.indptr)).tolist():
            members = slice(*by_cell.indptr[cell : cell + 2])
            rows = by_cell.indices[members]
            values = values_of(cell, take_rows(inputs, rows))
            total = np.zeros((points.shape[0], *values.shape[1:])) if total is None else total
            total[rows] += (values.T * by_cell.data[members]).T
        return np.asarray(total)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if not self.__sklearn_is_fitted__():
            return state
        partition = state.pop("_partition")
        state["_geometry"] = tuple(self._geometry)
        if partition is not None:
            normals, *others = partition.arrays
            state["_cuts"] = (normals.data, normals.indices, normals.indptr, normals.shape), *others
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            with reporting_damage():
                self._geometry, self._partition = Geometry(*self._geometry), None
                if "_cuts" in state:
                    normals, *others = self.__dict__.pop("_cuts")
                    self._partition = Partition(checked_csr(*normals), *others)
                self._check_saved()

    def _check_saved(self) -> None:
        cells = 1 if self._partition is None else self._partition.cell_count
        require(len(self.estimators_) == cells, "estimators_ does not match the cells")
        require(hasattr(self.estimator_, "fit"), "estimator_ is no estimator")
        shape, (takes_points, steps, scale) = self._target_shape, self._geometry
        require(len(shape) <= 1 and all(size > 0 for size in shape), "the targets' shape is wrong")
        require(all(hasattr(step, "transform") for step in steps), "a step is no transformer")
        require(not takes_points or self.n_features_in_ > 0, "it has no features")
        require(
            scale is None or (scale.shape == (self.n_features_in_,) and (scale > 0).all()),
            "scale_ does not match the features",
        )


def _has_series_parameter(model: Any) -> bool:
    params = getattr(model, "kernel_params", None)
    values = [getattr(model, "gamma", None), *(params.values() if isinstance(params, dict) else ())]
    return any(get_series_labels(value) is not None for value in values)
