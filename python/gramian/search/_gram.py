"""Gram matrices that several fits read, where that is cheaper than computing values again."""

from typing import Any

import numpy as np
from sklearn.base import clone

from gramian._base.resolver import (
    allowing_unused_settings,
    fit_kernel,
    is_user_function,
    outline_kernel,
)
from gramian._base.targets import check_sample_weight
from gramian._checks import as_matrix, count_rows, take_rows
from gramian._gram.matrix import GramMatrix
from gramian._lowrank.landmarks import uses_landmarks
from gramian._runtime.warning_scopes import ignore_warnings
from gramian._types import ALL, Indices
from gramian.search._folds import Inputs, Split, prepare_fold
from gramian.svm._base import BaseSVM

# A pilot fit takes one row in so many. With fewer than the least, storing costs next to nothing.
_PILOT_STEP, _FEWEST_PILOT_ROWS = 8, 100


def is_worth_storing(model: Any, X: Any) -> bool:
    """Tell whether `model` needs all kernel values of X, and they cost more than reading them."""
    if uses_landmarks(model):
        return False
    kernel, _ = outline_kernel(model)
    if kernel is None or kernel.is_linear:  # a linear model works on the features themselves
        return is_user_function(model.kernel)
    try:
        sample = as_matrix(take_rows(X, slice(None, None, 1 + count_rows(X) // 256)), "X")
        with allowing_unused_settings():
            gram = GramMatrix(fit_kernel(model, sample), sample)
        return gram.is_expensive(scattered=isinstance(model, BaseSVM))
    except TypeError, ValueError:  # texts or the like, which earlier steps turn into features
        return True


def needed_share(setting: Any, job: Any, train: Indices) -> float:
    """Estimate the share of its kernel values that a fit computes, from a pilot on a few rows.

    An SVM needs only those of its support vectors.
    """
    model, count = setting.model, len(train) // _PILOT_STEP
    if (
        not isinstance(model, BaseSVM)
        or is_user_function(model.kernel)
        or count < _FEWEST_PILOT_ROWS
    ):
        return 1
    rows = np.random.default_rng(0).choice(train, count, replace=False)
    # The pilot may have too few rows. The real fits meet any other failure again, and report it.
    try:
        fold = prepare_fold(
            job.data, Split(rows, ()), setting.pipeline, pairwise=False, with_scored=False
        )
    except Exception as error:
        if isinstance(error, ValueError) or job.scoring.tolerates(error):
            return 1
        raise
    pilot = clone(model).set_params(verbose=0, **setting.points[0][1])
    try:
        with ignore_warnings():
            pilot.fit(fold.inputs.train, *fold.targets, **fold.fit_params)
    except TypeError, ValueError:
        return 1
    return len(pilot.support_) / count


def depends_on_rows(model: Any, X: Any, train: Indices) -> bool:
    """Tell a kernel that takes something from the training rows, or may, as a callable can."""
    if not is_user_function(model.kernel):
        return outline_kernel(model)[1]
    try:
        with allowing_unused_settings():
            return fit_kernel(model, take_rows(X, train)).needs_whole_set
    except TypeError, ValueError:  # its fits will report that
        return True


def stored_inputs(model: Any, inputs: Inputs, sample_weight: Any = None) -> Inputs:
    """Return converted inputs as a stored `GramMatrix`, and the scored rows' values against it."""
    X = inputs.train
    kernel = fit_kernel(model, X, check_sample_weight(sample_weight, count_rows(X)))
    for rows in inputs.scored:
        kernel.check_domain(rows)
    return Inputs(GramMatrix(kernel, X).stored(), [kernel.gram(rows, X) for rows in inputs.scored])


def fold_of(whole: GramMatrix, split: Split, model: Any) -> Inputs:
    """Return a fold's part of the Gram matrix of all rows."""
    train = whole.subset(split.train)
    if isinstance(model, BaseSVM):  # which looks values up, where the others multiply by all
        return Inputs(train, [whole.block(rows, ALL) for rows in split.scored])
    return Inputs(train.stored(), [whole.block(rows, split.train) for rows in split.scored])
