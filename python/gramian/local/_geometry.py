"""The space in which cells are cut, and the form in which a cell's estimator gets its rows."""

from typing import Any, NamedTuple

import numpy as np

from gramian._base.estimator import reject_text_columns
from gramian._checks import as_matrix, is_sparse
from gramian._types import Float64, Matrix


class Geometry(NamedTuple):
    """Turns rows as the user gave them into points."""

    # Whether the estimator gets the points too. Otherwise it gets the rows as they are.
    takes_points: bool
    # The fitted steps of a pipeline that come before its last.
    steps: list[Any]
    # What each column is divided by, if anything.
    scale: Float64 | None

    def points(self, X: Any) -> Matrix:
        """Return checked numbers for some rows."""
        for step in self.steps:
            X = step.transform(X)
        try:
            return self.scaled(as_matrix(X, "X"))
        except ValueError:
            reject_text_columns(X)
            raise

    def scaled(self, X: Matrix) -> Matrix:
        """Return the points of rows that are checked numbers already."""
        if self.scale is None:
            return X
        if not is_sparse(X):
            return X / self.scale
        X = X.astype(np.float64)
        X.data /= self.scale[X.indices]
        return X

    def inputs(self, X: Any) -> Any:
        """Return what a cell's estimator gets."""
        return self.points(X) if self.takes_points else X
