"""Hands a training set to the core's solver, and reads its solutions."""

from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from gramian._gram.matrix import GramMatrix
from gramian._runtime import tuning
from gramian._runtime.progress import progress
from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64, Indices
from gramian.svm import _linear
from gramian.svm._dual import Dual, Outcomes, Samples, worst_gap

# An infinite C asks for a hard margin, but the solver's arithmetic needs a finite one.
_LARGEST_PENALTY = 1e100


class TrainingSet(NamedTuple):
    """The checked arguments of `fit`."""

    X: Any
    sample_weight: Float64 | None
    samples: Samples


class Solution(NamedTuple):
    """A trained model, with the core's signs."""

    support: Indices
    class_starts: Indices  # among the support vectors
    coefficients: Float64
    outcomes: Outcomes
    normals: Float64 | None  # for the linear kernel, where they are the faster way to predict


def solve(
    model: Any, gram: GramMatrix, samples: Samples, penalties: list[float], start: Float64 | None
) -> list[Solution]:
    """Solve for each C in turn, with the other parameters of `model`.

    `start` holds coefficients for all rows. One of another shape is ignored.
    """
    specification, X, rows = gram.for_core(samples.rows)
    classes = len(samples.class_starts) - 1
    others, row_count = max(1, classes - 1), len(samples.rows)
    byte_count = (len(penalties) + 1) * tuning.estimate_svm_bytes(classes, row_count)
    tuning.require_classifier_memory(byte_count, classes, row_count)
    if start is not None:
        start = start[:, samples.rows] if start.shape == (others, gram.size) else None
    penalties = [min(float(C), _LARGEST_PENALTY) for C in penalties]
    with progress(model.verbose, type(model).__name__, unit="%", total=100) as report:
        dual = Dual(
            model._formulation,
            specification,
            samples._replace(rows=rows),
            penalties,
            nu=getattr(model, "nu", 0.0),
            epsilon=getattr(model, "epsilon", 0.0),
            tol=model.tol,
            step_limit=2**62 if model.max_iter == -1 else min(int(model.max_iter), 2**62),
            cache_bytes=tuning.cache_bytes(model.cache_size),
            shrinking=model.shrinking,
            report=report,
        )
        path = _linear.solve(dual, X, start) if gram.kernel.is_linear else dual.solve(X, start)
        report(100, worst_gap(path))

    solutions = []
    for C, (matrix, outcomes, normals) in zip(penalties, path, strict=True):
        _warn_unless_converged(model, outcomes, C, gram)
        solutions.append(Solution(*samples.support(matrix), outcomes, normals))
    return solutions


def _warn_unless_converged(model: Any, outcomes: Outcomes, C: float, gram: GramMatrix) -> None:
    short = outcomes.gap > outcomes.tolerance
    if not short.any():
        return
    if model.max_iter != -1 and outcomes.steps[short].max() >= model.max_iter:
        cause = f"Solver terminated early (max_iter={model.max_iter}). Raise it or scale X"
    elif (outcomes.scaled_gap <= outcomes.tolerance)[short].all():
        cause = (
            "X has outliers whose kernel values are so large that float64 cannot resolve their own "
            "decision values. All other rows meet tol. Clip or remove the outliers"
        )
    elif model._formulation == "nu_svc":
        cause = f"The margin collapsed: the classes overlap too much for nu={model.nu}. Raise nu"
    elif (reached := outcomes.penalty[short].min()) < C:
        cause = (
            f"C={model.C:g} is too large for float64 on this data, so the model is that of "
            f"C={reached:.2g}. The usual cause is unscaled features, or classes that overlap"
        )
    else:
        cause = (
            "The solver stopped making progress. The usual cause is unscaled features or "
            "targets, or else a very large C or a very small tol"
        )
    message = f"{cause}. The KKT gap is {outcomes.gap.max():.3g}, with tol={model.tol:g}."
    advice = gram.scaling_advice(getattr(model, "feature_names_in_", None))
    emit_warning(f"{message} {advice}".rstrip(), ConvergenceWarning)
