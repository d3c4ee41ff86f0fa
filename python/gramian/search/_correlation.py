"""A continuous measure of fit, which breaks the ties of scores such as accuracy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramian._types import Float64


def compute_outputs(model: Any, X: Any) -> Any:
    """Return a classifier's decision values or probabilities, or else the predictions."""
    names = ("decision_function", "predict_proba", "predict")
    return next(getattr(model, name) for name in names if hasattr(model, name))(X)


def predict_from_outputs(model: Any, X: Any, outputs: Any) -> Any:
    """Return the predictions of a model of gramian, from its `outputs` for X if they suffice."""
    if outputs is not None:
        if not hasattr(model, "classes_"):
            return outputs
        if outputs.ndim == 1 and outputs.all():  # the estimators differ in the class of a tie
            return model.classes_[(outputs > 0).astype(np.intp)]
        is_by_class = getattr(model, "decision_function_shape", "ovr") == "ovr"
        if outputs.ndim == 2 and is_by_class and getattr(model, "break_ties", True):
            return model.classes_[outputs.argmax(axis=1)]
    return model.predict(X)


def compute_correlation(
    outputs: Any, y: NDArray[Any], weights: Float64 | None, classes: Any
) -> float:
    """Return the Pearson correlation of `outputs` with `y`, in the mean over classes or targets.

    It is NaN if the outputs have no column for each class, as with one-vs-one decision values.
    """
    if not isinstance(outputs, np.ndarray) or outputs.dtype.kind != "f":
        return np.nan
    # A row for each class or target, which NumPy reduces much faster than a column.
    values, targets = outputs.reshape(len(y), -1).T.copy(), y.reshape(len(y), -1).T
    if classes is not None:
        if len(targets) == 1:
            targets = targets == np.asarray(classes)[-len(values) :, None]
        if len(values) > 1:  # margins, around the midpoint of the two highest classes
            values -= np.sort(values, axis=0)[-2:].sum(axis=0) / 2
        values = np.tanh(values)  # the rows near a class boundary count most
    if values.shape != targets.shape:
        return np.nan
    values, targets = values.astype(np.float64), targets.astype(np.float64)
    weights = np.ones(len(y)) if weights is None else weights
    with np.errstate(all="ignore"):
        for table in (values, targets):
            table -= (table @ weights / weights.sum())[:, None]
            table *= np.sqrt(weights)
        target_norms = np.sqrt(np.vecdot(targets, targets))
        correlations = (
            np.vecdot(values, targets) / np.sqrt(np.vecdot(values, values)) / target_norms
        )
    # Constant outputs count as 0, and a class that the rows lack does not count.
    return float(
        correlations[np.isfinite(correlations)].sum() / max(1, np.count_nonzero(target_norms))
    )
