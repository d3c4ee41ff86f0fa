"""The forms in which a ridge or logistic model can be solved, and the order to try them in.

A kernel value sums over the features, so one in large units rounds the others away. Explicit
features keep them apart, where the kernel has any and they fit in memory.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._checks import as_dense, is_sparse
from gramian._gram.matrix import GramMatrix
from gramian._linalg.centring import centred
from gramian._linalg.dense import EPSILON, column_squares, divide_or_zero, has_large_values
from gramian._linalg.row_span import row_span
from gramian._lowrank.features import Expansion, LandmarkFeatures, LinearFeatures
from gramian._runtime import tuning
from gramian._types import Float64, Indices, Matrix, Operator

# The share of the penalty up to which the rounding of kernel values is harmless.
_HARMLESS = 1e-7
# The smallest eigenvalue of their correlation matrix at which large columns can be eliminated.
MIN_PIVOT_EIGENVALUE = 1e-11


class ExplicitFeatures(LinearFeatures):
    """A kernel's own features, less a centre if the model has an intercept to make up for it.

    With `rows`, they are coordinates in the span of those training rows, where the optimum lies.
    If those are `landmarks`, it is sought there, on the rows that are `used`.
    """

    def __init__(
        self,
        gram: GramMatrix,
        fit_intercept: bool,
        rows: Indices | None = None,
        *,
        landmarks: bool = False,
        used: Indices | None = None,
    ) -> None:
        _ = gram.diagonal  # refuses values whose squares overflow
        values = gram.kernel.features(gram.X)
        self._rows = rows if landmarks else None
        self._basis: Matrix | None = None
        if rows is not None:
            # With an intercept, the coefficients on all rows sum to zero.
            self._basis = row_span(values, rows, of_differences=fit_intercept and not landmarks)
            values = values @ self._basis
        self._among = values[rows] if landmarks else None
        self._narrowing: Float64 | None = None
        if self._basis is not None and used is not None and values.shape[1] > len(used):
            # The user's points can span directions that the rows leave open, which stall a solver.
            self._narrowing = row_span(values, used, of_differences=fit_intercept)
            values, self._basis = values @ self._narrowing, self._basis @ self._narrowing
        values, centre = centred(values, by_column=True) if fit_intercept else (values, None)
        super().__init__(values)
        self.centre = np.zeros(self.size) if centre is None else centre

    def get_block(self, rows: Indices, columns: Indices) -> Float64:
        """Return some rows of some columns, as a new array."""
        block = self._X[rows][:, columns] if self.is_sparse else self._X[np.ix_(rows, columns)]
        return np.asarray(as_dense(block))

    def project_columns(self, columns: Indices, rows: Indices, *, of_differences: bool) -> None:
        """Replace some columns by their coordinates in the span of `rows`, and keep the others."""
        block = self.columns(columns)
        span = row_span(block, rows, of_differences=of_differences)
        kept = np.setdiff1d(np.arange(self.size), columns)
        identity = sp.eye_array(self.size, format="csc")
        self._basis = sp.hstack([identity[:, columns] @ sp.csc_array(span), identity[:, kept]])
        parts = [block @ span, self._X[:, kept]]
        self.centre = self._basis.T @ self.centre
        super().__init__(
            sp.hstack([*map(sp.csr_array, parts)], "csr") if self.is_sparse else np.hstack(parts)
        )

    def expansion(self, V: Float64, intercept: Any, on_rows: Operator | None = None) -> Expansion:
        """Return the model that has these weights. `on_rows` gives its coefficients on all rows."""
        if self._among is not None:  # the least coefficients on the landmarks
            sizes = np.linalg.norm(self._among, axis=0)[:, None]
            in_span = V if self._narrowing is None else self._narrowing @ V
            coefficients = np.linalg.lstsq(self._among.T / sizes, in_span / sizes, rcond=None)[0]
        else:
            assert on_rows is not None
            coefficients = on_rows(V)
        weights = V if self._basis is None else self._basis @ V
        return Expansion(np.asarray(coefficients), intercept - self.centre @ V, self._rows, weights)

    def weights_of(self, model: Expansion) -> Float64 | None:
        """Return the weights nearest to a model, if it has weights on as many features."""
        weights, basis = model.feature_weights, self._basis
        if weights is None or len(weights) != (self.size if basis is None else basis.shape[0]):
            return None
        return weights if basis is None else basis.T @ weights


class Fit(NamedTuple):
    """What a solver has found."""

    model: Expansion
    iterations: int
    # Whether it is known to be the optimum.
    converged: bool


class Route(NamedTuple):
    """One form of the problem."""

    # None stands for the whole kernel matrix.
    features: LandmarkFeatures | ExplicitFeatures | None
    is_last: bool = True
    # Whether rounding may have hidden features, so that the best model on the rest is not the best.
    is_lossy: bool = False

    def carry_over(self, model: Expansion | None, row_count: int, width: int) -> Float64 | None:
        """Return an earlier model in this route's unknowns, if it has any such form."""
        if model is None or model.coefficients.shape[1] != width:
            return None
        if self.features is not None:
            return self.features.weights_of(model)
        has_all = model.rows is None or np.array_equal(model.rows, np.arange(len(model.rows)))
        return model.coefficients if has_all and len(model.coefficients) == row_count else None


def list_routes(
    gram: GramMatrix,
    weights: Float64,
    penalty: float,
    fit_intercept: bool,
    landmarks: Indices | None,
    most_columns: int = 0,
) -> Iterable[Route]:
    """Return the routes to the model. Each is for the case that those before it fail."""
    if landmarks is None:
        return exact_routes(gram, weights, penalty, fit_intercept, most_columns)
    return [landmark_route(gram, weights, penalty, fit_intercept, landmarks)]


def exact_routes(
    gram: GramMatrix, weights: Float64, penalty: float, fit_intercept: bool, most_columns: int
) -> Iterator[Route]:
    """Yield the routes to the exact model.

    Up to `most_columns`, a linear model is faster on its features even if there are fewer rows.
    """
    kernel, X = gram.kernel, gram.X
    count = kernel.feature_count(X)
    if count == math.inf:
        yield Route(None)
        return
    rows, is_linear = np.flatnonzero(weights), kernel.has_sparse_features
    values, may_iterate = len(weights) * count, count < len(rows)
    has_room = tuning.has_room(16 * values) and not (
        is_linear and is_sparse(X) and values > tuning.DENSIFIED_VALUES
    )
    prefers_features = is_linear and (may_iterate or count <= most_columns)
    if not (is_linear or has_room) or (
        not prefers_features and is_harmless(gram, weights, penalty)
    ):
        yield Route(None)
        return
    if not is_linear and 2 * count >= len(rows):
        yield Route(None, is_last=False)
    if is_linear and not may_iterate:
        _ = gram.diagonal  # refuses values whose squares overflow
        features = kernel.features(X)
        all_squares = column_squares(features, weights)
        squares = all_squares[all_squares > 0] if all_squares.any() else all_squares
        are_alike = EPSILON * squares.sum() <= _HARMLESS * np.median(squares)
        if are_alike and not prefers_features:
            yield Route(None, is_last=False)
        # Among directions that the rows leave open, iterations find the least weights only if
        # all but a few columns are alike, or small beside the penalty. Those few must be
        # independent, or they leave such a direction among themselves.
        usual = max(penalty, prefers_features * np.median(squares))
        is_large = not has_room or (
            is_sparse(X)
            and values > tuning.DENSIFIED_VALUES / 8
            and _can_precondition(squares, penalty)
        )
        few = np.flatnonzero(all_squares > 1e4 * usual)
        may_iterate = is_large or (
            len(few) <= tuning.FEWEST_PIVOTS
            and are_independent(as_dense(features[:, few]), weights, fit_intercept)
        )
    if may_iterate:
        # No variable holds these features, so that the next route can reuse their memory.
        yield Route(
            _make_independent_features(gram, weights, penalty, fit_intercept), is_last=not has_room
        )
    if has_room:
        yield Route(ExplicitFeatures(gram, fit_intercept, rows))


def _find_large_columns(squares: Float64, penalty: float) -> Indices:
    """Return the columns whose roundoff error matters beside `penalty`, or the smallest column."""
    curvature = penalty or squares[squares > 0].min(initial=math.inf)
    return np.flatnonzero(EPSILON * squares > _HARMLESS * curvature)


def _can_precondition(squares: Float64, penalty: float) -> bool:
    """Return whether `PartialCholesky` suits wide rows whose columns have these sums of squares."""
    if penalty == 0:  # nothing then pulls the weights back into the span of the rows
        return False
    large_squares = squares[_find_large_columns(squares, penalty)]
    if len(large_squares) == 0 or squares.max() <= 1e8 * squares.min():
        return True
    # It eliminates a few columns far above the median, and the penalty keeps the others minimal.
    is_eliminated = large_squares > 1e4 * np.median(squares)
    return bool(len(large_squares) <= tuning.MOST_PIVOTS and is_eliminated.all())


def _make_independent_features(
    gram: GramMatrix, weights: Float64, penalty: float, fit_intercept: bool
) -> ExplicitFeatures:
    """Return features in which the large columns are linearly independent.

    Otherwise roundoff decides the weights in their null space, and no training residual shows it.
    """
    features = ExplicitFeatures(gram, fit_intercept)
    squares = features.squares(weights)
    columns, rows = _find_large_columns(squares, penalty), np.flatnonzero(weights)
    if len(columns) == 0:
        return features
    if penalty == 0 and np.count_nonzero(squares) < len(rows):
        columns = np.flatnonzero(squares)  # without a penalty, every null direction is affected
    value_count = gram.size * len(columns)
    if not tuning.has_room(24 * value_count) or (
        features.is_sparse and value_count > tuning.DENSIFIED_VALUES
    ):
        return features
    # Columns that are independent on a sample of the rows are independent on all of them.
    stride = max(1, len(rows) // (4 * len(columns) + 64))
    for sample in [rows[::stride], rows] if stride > 1 else [rows]:
        if len(columns) <= len(sample) and are_independent(
            features.get_block(sample, columns),
            weights[sample],
            fit_intercept,
            MIN_PIVOT_EIGENVALUE,
        ):
            return features
    features.project_columns(columns, rows, of_differences=fit_intercept)
    return features


def are_independent(
    columns: Float64, weights: Float64, fit_intercept: bool, min_eigenvalue: float = 1e-6
) -> bool:
    """Tell whether no column is nearly a combination of the others, on the rows with weight."""
    columns = columns - fit_intercept * columns[weights.argmax()]  # a constant leaves exactly 0
    columns -= fit_intercept * (weights / weights.sum()) @ columns
    columns *= np.sqrt(weights)[:, None]
    unit = divide_or_zero(columns, np.linalg.norm(columns, axis=0))
    return bool(np.linalg.eigvalsh(unit.T @ unit).min(initial=1) > min_eigenvalue)


def landmark_route(
    gram: GramMatrix, weights: Float64, penalty: float, fit_intercept: bool, rows: Indices
) -> Route:
    """Return the route to the best model in the span of some landmarks."""
    features = LandmarkFeatures(gram, rows)
    # Rounding among points without weight is not bounded by the sizes of the training rows.
    if not features.is_blurred or (weights[rows].all() and is_harmless(gram, weights, penalty)):
        return Route(features)
    if has_room_for_span(gram, len(rows)):
        used = np.flatnonzero(weights)
        return Route(ExplicitFeatures(gram, fit_intercept, rows, landmarks=True, used=used))
    matters = EPSILON * float(weights @ gram.diagonal) > 1e-3 * penalty
    return Route(features, is_lossy=matters and has_large_values(gram.diagonal))


def has_room_for_span(gram: GramMatrix, landmark_count: int) -> bool:
    """Tell whether `ExplicitFeatures` on this many landmarks exist, and fit in memory."""
    kernel, X = gram.kernel, gram.X
    count = kernel.feature_count(X)
    if not kernel.has_sparse_features:
        return tuning.has_room(16 * gram.size * count)
    return not is_sparse(X) or tuning.has_room(16 * max(X.shape) * min(landmark_count, count))


def is_harmless(gram: GramMatrix, weights: Float64, penalty: float) -> bool:
    """Tell whether the rounding of kernel values is small beside the penalty."""
    return bool(EPSILON * (weights @ np.abs(gram.diagonal)) <= _HARMLESS * penalty)
