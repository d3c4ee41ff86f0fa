"""The choice of the training rows that stand for all the others."""

from typing import Any

import numpy as np
from scipy.linalg import lapack
from sklearn.utils import check_random_state

from gramian._checks import ParameterError, check_number, count_rows
from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import EPSILON, inverse_lower, significant
from gramian._lowrank.pivoted_cholesky import PivotedCholesky
from gramian._runtime import tuning
from gramian._runtime.blas import blas_threads
from gramian._runtime.tuning import require_memory
from gramian._types import Float64, Indices


def are_points(landmarks: Any) -> bool:
    """Tell the user's own landmarks from a rule that chooses among the training rows."""
    return isinstance(landmarks, list | tuple) or len(getattr(landmarks, "shape", ())) > 0


def uses_landmarks(model: Any) -> bool:
    """Tell whether an estimator's parameters ask for landmarks in place of the exact model."""
    count, landmarks = (getattr(model, name, None) for name in ("n_components", "landmarks"))
    return count is not None or are_points(landmarks)


def check_landmark_parameters(n_components: Any, landmarks: Any, default: int | None) -> None:
    """Check which landmarks are asked for. An `n_components` at its default yields to points."""
    if n_components is not None or not (default is None or are_points(landmarks)):
        check_number("n_components", n_components, at_least=1, integer=True)
    if not are_points(landmarks):
        if not (isinstance(landmarks, str) and landmarks in ("uniform", "pivoted")):
            raise ParameterError(
                f"landmarks must be 'uniform', 'pivoted' or an array of points; got {landmarks!r}."
            )
        return
    if (count := count_rows(landmarks)) == 0:
        raise ParameterError("landmarks is empty. It needs at least one point.")
    if n_components not in (None, default, count):
        raise ParameterError(
            f"n_components={n_components} contradicts landmarks, which has {count:,} points. "
            "Leave n_components out."
        )
    _require_room(count, "Give fewer landmarks.")


def _require_room(count: int, remedy: str) -> None:
    require_memory(56 * count**2, f"A model on {count:,} landmarks", remedy)


def choose_landmarks(
    gram: GramMatrix, weights: Float64, count: int, rule: str, random_state: Any
) -> Indices:
    """Return `count` different rows that have weight, or all of them if there are fewer."""
    random = check_random_state(random_state)
    rows = np.flatnonzero(weights)
    count = min(count, len(rows))
    _require_room(count, "Lower n_components.")
    if np.ptp(weights[rows]) == 0:
        rows = rows[random.permutation(len(rows))]
    else:
        # The order in which the first copy of each row would turn up among shuffled copies.
        rows = rows[np.argsort(np.log(random.exponential(size=len(rows))) - np.log(weights[rows]))]
    if rule == "uniform" or count == len(rows):
        return np.array(rows[:count])

    # Pivots come from a random pool of the rows, if a factor over all would be too large.
    pool = rows[: max(tuning.LANDMARK_VALUES // count, 4 * count)]
    # A partial pool favours heavy rows already.
    pool_weights = weights[pool] if len(pool) == len(rows) else np.ones(len(pool))
    cholesky = PivotedCholesky(gram.subset(pool), pool_weights, count, random)
    with blas_threads(gram.is_tiled, work=len(pool) * count**2):
        while cholesky.can_grow:
            cholesky.grow()
    # A matrix of low rank, or an indefinite one, runs out of pivots.
    return np.concatenate([pool[cholesky.pivots], np.delete(pool, cholesky.pivots)])[:count]


def normalisation(K: Float64, *, symmetric: bool) -> tuple[Float64, Float64]:
    """Return T, for which ``K(X, landmarks) T`` are Nystroem features, and its scale factors.

    K is the kernel among the landmarks; negative eigenvalues count by their size, and what is
    rounding noise is left out. T is the pseudo-inverse root of K if `symmetric`. Otherwise it has
    one column for each factor, the weightiest first, and is usually found without eigenvectors.
    """
    with blas_threads(True, (100 if symmetric else 1) * len(K) ** 3):
        if not symmetric and K.diagonal().min() >= 0 and K.diagonal().any():
            scale = np.sqrt(np.where(K.diagonal() > 0, K.diagonal(), 1.0))
            unit = K / scale / scale[:, None]
            packed, pivots, rank, _ = lapack.dpstrf(unit, tol=(len(K) + 16) * EPSILON, lower=1)
            kept, dropped = pivots[:rank] - 1, pivots[rank:] - 1
            below = packed[rank:, :rank]
            if np.abs(unit[np.ix_(dropped, dropped)] - below @ below.T).max(initial=0) < 1e-9:
                T = np.zeros((len(K), rank))
                T[kept] = inverse_lower(np.tril(packed[:rank, :rank])).T / scale[kept, None]
                return T, T[kept].diagonal()
        spectrum, vectors = np.linalg.eigh(K)
        order = np.argsort(-np.abs(spectrum))[: np.count_nonzero(significant(spectrum, len(K)))]
        factors, vectors = 1 / np.sqrt(np.abs(spectrum[order])), vectors[:, order]
        T = vectors * (np.sign(spectrum[order]) * factors)
        return T @ vectors.T if symmetric else T, factors
