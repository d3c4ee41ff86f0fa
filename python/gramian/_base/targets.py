"""Checks of the labels, targets and weights that `fit` takes."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from gramian._checks import ParameterError, as_real, check_number, is_clean, reject_masked
from gramian._runtime import tuning
from gramian._types import Float64, Indices, MatrixLike


def _check_length(name: str, values: NDArray[Any], n_samples: int) -> None:
    if len(values) != n_samples:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_samples} "
            f"and {name} has {len(values)}."
        )


def _require_y(y: MatrixLike) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    reject_masked(y, "y")


def _require_one_output(y: MatrixLike, remedy: str) -> None:
    with suppress(ValueError):  # rows of unequal length, which the later checks report
        y = y if hasattr(y, "shape") else np.asarray(y)
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but has shape {shape}. To fit a model for each column, wrap "
            f"this estimator in {remedy}."
        )


def has_byte_labels(y: MatrixLike) -> bool:
    """Return whether the first label is `bytes`, as those from `scipy.io.arff.loadarff` are."""
    if getattr(getattr(y, "dtype", None), "kind", "O") not in "OS":
        return False
    first = y[:1] if isinstance(y, list | tuple) else y
    if hasattr(first, "head"):  # a Series or frame, whose conversion may copy every label
        first = first.head(1)
    labels = np.asarray(first)
    return labels.size > 0 and isinstance(labels.flat[0], bytes)


def decode_byte_labels(y: MatrixLike) -> MatrixLike:
    """Return labels of bytes as strings for scikit-learn, which rejects bytes, and others as is."""
    if not has_byte_labels(y):
        return y
    labels = np.asarray(y)
    if labels.dtype == object:
        if invalid := [label for label in labels.flat if not isinstance(label, bytes)]:
            raise ValueError(
                f"y has missing labels, or labels of mixed types: bytes and {invalid[0]!r}."
            )
        labels = labels.astype(bytes)
    return np.strings.decode(labels, "latin-1")  # which takes any bytes, and keeps their order


def check_labels(y: MatrixLike, n_samples: int) -> tuple[NDArray[Any], Indices]:
    """Return the sorted classes, and each sample's position among them."""
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuSUT"):
        _require_y(y)
        _require_one_output(
            y,
            "sklearn.multioutput.MultiOutputClassifier or, for columns of 0 and 1, "
            "sklearn.multiclass.OneVsRestClassifier. If y is one-hot, pass y.argmax(axis=1)",
        )
        # NumPy would turn a NaN in a list of strings into the label "nan".
        if isinstance(y, list | tuple) and any(isinstance(v, float) and v != v for v in y):
            raise ValueError("y has missing labels: it contains NaN.")
        y = column_or_1d(y, warn=True)
        try:
            assert_all_finite(y, input_name="y")
            check_classification_targets(decode_byte_labels(y))
        except TypeError as error:
            raise ValueError(f"y has missing labels, or labels of mixed types: {error}") from error
    _check_length("y", y, n_samples)
    classes = np.unique(y)
    if len(classes) < 2:
        raise ValueError(f"y needs at least two classes, but has only one class: {classes[0]}.")
    return classes, np.asarray(np.searchsorted(classes, y))


def require_memory_for_cells(
    classes: NDArray[Any] | None, row_count: int, cell_size: int, cell_estimators: list[Any]
) -> None:
    """Raise `MemoryError` if a local model of `classes` cannot fit, however the rows are split.

    It assumes the best case, in which each class lies in one cell. If every one of
    `cell_estimators` is an SVM, each cell also holds a model for each pair of its classes.
    """
    if classes is None:
        return
    cell_count = -(-row_count // cell_size)
    cell_bytes = 8 * len(classes)  # its row of the cells x classes table
    if all(hasattr(estimator, "decision_function_shape") for estimator in cell_estimators):
        classes_per_cell = len(classes) // cell_count  # with at least one support vector each
        cell_bytes += tuning.estimate_svm_bytes(classes_per_cell, classes_per_cell)
    tuning.require_classifier_memory(cell_count * cell_bytes, len(classes), row_count)


def check_targets(y: MatrixLike, n_samples: int, *, many: bool = False) -> Float64:
    """Return regression targets in float64: a vector or, if `many`, possibly a matrix."""
    targets: Float64 = y
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype == np.float64 and is_clean(y[None])):
        _require_y(y)
        if not many:
            _require_one_output(y, "sklearn.multioutput.MultiOutputRegressor")
        targets = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        targets = targets if many else column_or_1d(targets, warn=True)
    _check_length("y", targets, n_samples)
    return targets


def check_sample_weight(sample_weight: MatrixLike, n_samples: int) -> Float64 | None:
    """Return the weights in float64, or None if there are none."""
    if sample_weight is None:
        return None
    weights = as_real(sample_weight, "sample_weight").astype(np.float64)
    weights = np.full(n_samples, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_samples} samples.")
    if not np.isfinite(weights).all():
        raise ValueError("sample_weight contains NaN or infinity.")
    if weights.max() > 1e100:
        raise ValueError("sample_weight has values above 1e100. Divide it by a constant.")
    if weights.min() < 0:
        raise ValueError("Negative values in sample_weight: a weight counts copies of a row.")
    if not weights.any():
        raise ValueError("All values of sample_weight are zero: at least one must be positive.")
    return np.asarray(weights)


def class_weights(
    class_weight: Any, classes: NDArray[Any], labels: Indices, sample_weight: Float64 | None
) -> Float64:
    """Return the factor for each class. "balanced" counts a weight of k as k rows."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels, sample_weight, len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.asarray(share / np.where(totals > 0, totals, np.inf))
    if not isinstance(class_weight, dict):
        raise ParameterError(
            f"class_weight must be a dict, 'balanced' or None, got {class_weight!r}."
        )
    present = classes.tolist()
    # A fold may lack a class. An unknown key is a mistake only if some class is left out too.
    unknown = [key for key in class_weight if key not in present]
    if unknown and any(label not in class_weight for label in present):
        raise ValueError(
            f"class_weight has the keys {unknown}, but the classes in y are {present}."
        )
    return np.array(
        [
            check_number(f"class_weight[{label!r}]", class_weight.get(label, 1), at_least=0)
            for label in present
        ]
    )
