"""The linear kernel's short cut: one normal vector in place of the support vectors."""

from itertools import combinations, pairwise

import numpy as np
import scipy.sparse as sp

from gramian import _core
from gramian._checks import as_dense, is_sparse
from gramian._gram.specification import Specification
from gramian._linalg.centring import centred
from gramian._runtime.tuning import require_memory
from gramian._types import Float64, Indices, Matrix
from gramian.svm import _large_columns
from gramian.svm._dual import Dual, Samples, Solved, most_steps, worst_gap

_LINEAR = Specification("linear")


def solve(dual: Dual, X: Matrix, start: Float64 | None) -> list[Solved]:
    """Solve on rows that are moved to the origin and rid of large units, and find the normals."""
    centre, path = None, []
    if dual.formulation != "one_class":  # whose solution depends on the origin
        X, centre = centred(X)
        path = _large_columns.solve(dual, X, start)
    if not path or (worst_gap(path) > dual.tol and most_steps(path) < dual.step_limit):
        unscaled = dual.solve(X, start, most_steps(path))
        if path or centre is not None or has_room_for_normals(X, len(unscaled[0].outcomes.gap)):
            unscaled = [_with_normals(solved, X, dual.samples) for solved in unscaled]
        path = _large_columns.best_of(path, unscaled, dual.samples)
    if centre is not None:
        for solved in path:
            solved.outcomes.intercept[:] -= dots(centre[None], solved.normals)[0]
    return path


def has_room_for_normals(X: Matrix, pairs: int) -> bool:
    """Tell whether to keep dense normals. For many classes, they can far outgrow sparse rows."""
    return not is_sparse(X) or pairs * X.shape[1] <= max(X.nnz, 2**20)


def _with_normals(solved: Solved, X: Matrix, samples: Samples) -> Solved:
    rows, class_starts, coefficients = samples.support(solved.coefficients)
    return solved._replace(normals=as_dense(normals(X[rows], coefficients, class_starts)))


def dots(X: Matrix, Y: Matrix) -> Float64:
    """Return X Y' for dense X and float64 Y. BLAS would round differently for each thread count."""
    if len(Y) == 1 or Y.size == 0:
        return np.asarray(np.einsum("ik,jk->ij", X, Y))
    X, Y = np.ascontiguousarray(X), np.ascontiguousarray(Y)
    return np.asarray(_core.gram(_LINEAR, X, Y, False)[0])


def normals(vectors: Matrix, coefficients: Float64, class_starts: Indices) -> Matrix:
    """Return the normal of each pair of classes, in the storage of the support vectors."""
    classes = [slice(*ends) for ends in pairwise(class_starts)]
    if is_sparse(vectors):
        shares: Matrix = sp.vstack(
            [sp.csr_array(coefficients[:, own]) @ vectors[own] for own in classes], "csr"
        )
    else:
        size = 3 * 8 * len(classes) * len(coefficients) * vectors.shape[1] // 2
        require_memory(
            size, "coef_, with a row for each pair of classes,", "Use fewer classes or features."
        )
        shares = np.vstack([dots(vectors[own].T, coefficients[:, own]).T for own in classes])
    if len(classes) == 1:
        return shares
    a, b = np.array(list(combinations(range(len(classes)), 2))).T
    return shares[a * len(coefficients) + b - 1] + shares[b * len(coefficients) + a]
