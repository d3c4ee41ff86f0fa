"""What a saved estimator holds, how older formats are migrated, and the checks on loading.

Neither the core nor SciPy checks every index that it follows, so a damaged model is refused here.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from gramian._checks import check_flags, check_number, count_rows, is_sparse
from gramian._gram.opaque import restore_kernel
from gramian._types import Matrix

# Raise it when a change to fitted state needs a step in `migrate`.
FORMAT_VERSION = 2

# Attributes that models of either format may hold under an earlier name.
_RENAMED = {
    "_single": "_float32",
    "_single_is_enough": "_float32_is_enough",
    "_linear_weights": "_feature_weights",
}

State = dict[str, Any]
# Selects the validation of a kernel estimator's fitted attributes. The class declares it, because
# a subclass may add attributes under any name.
type Schema = Literal[
    "svc", "svr", "one_class_svm", "ridge", "ridge_cv", "logistic", "kernel_pca", "nystroem"
]
_SVM_SCHEMAS = ("svc", "svr", "one_class_svm")


def as_configured_csr(X: Any, *, is_array: bool = False) -> Matrix:
    """Return X in the CSR class of scikit-learn's `sparse_interface`, or as an array if it was."""
    is_array = is_array or get_config()["sparse_interface"] == "sparray"
    return sp.csr_array(X) if is_array else sp.csr_matrix(X)


def pack(attributes: State) -> State:
    """Return the saved form, in which sparse attributes are plain arrays and name no class."""
    sparse = {name: X.tocsr() for name, X in attributes.items() if is_sparse(X)}
    return {name: value for name, value in attributes.items() if name not in sparse} | {
        "_sparse_attributes": {
            name: (isinstance(X, sp.sparray), X.data, X.indices, X.indptr, X.shape)
            for name, X in sparse.items()
        },
        "_format_version": FORMAT_VERSION,
    }


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Enclose the reading of a saved form, in which anything may be missing or of another type."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"The saved model is damaged: it lacks {error}.") from error
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ValueError(f"The saved model is damaged: {error}") from error


def unpack(state: State, schema: Schema | None) -> State:
    """Return the checked attributes that a saved form of any format describes."""
    with reporting_damage():
        state = dict(state)
        version = check_number("the format", state.pop("_format_version"), at_least=1, integer=True)
        if version <= FORMAT_VERSION:
            migrate(state, int(version), schema)
            for name, (is_array, *parts) in state.pop("_sparse_attributes").items():
                X = checked_csr(*parts)
                # A callable keeps the class that it was fitted on, since `*` differs between them.
                keeps_matrix = not is_array and state.get("_kernel", [""])[0] == "callable"
                state[name] = (
                    sp.csr_matrix(X) if keeps_matrix else as_configured_csr(X, is_array=is_array)
                )
            if schema is not None and "_kernel" in state:
                _check_model(state, schema)
            return state
    raise ValueError(
        f"This model was saved in format {version:g} by a newer gramian; this one reads formats up "
        f"to {FORMAT_VERSION}. Upgrade gramian to open it."
    )


def migrate(state: State, version: int, schema: Schema | None) -> None:
    """Bring a saved form up to date."""
    for old, new in _RENAMED.items():
        if old in state and state.get(new) is None:
            state[new] = state[old]
        state.pop(old, None)
    if schema == "nystroem" and "_kernel" in state:
        state.setdefault("_feature_weights", None)
    if version < 2:
        state["_sparse_attributes"] = {
            name: (kind == "csr_array", *parts)
            for name, (kind, *parts) in state["_sparse_attributes"].items()
        }
        state.pop("gamma_", None)  # KernelPCA stored it
        if schema in _SVM_SCHEMAS and "_kernel" in state:
            # Of the training rows, an SVM with a callable kernel kept only the support vectors.
            is_callable = state["_kernel"][0] == "callable"
            state["_basis_support"] = np.arange(len(state["support_"])) if is_callable else None


def require(condition: Any, fault: str) -> None:
    """Name what is wrong with a saved form, unless the condition holds."""
    if not condition:
        raise ValueError(f"{fault}.")


def _are_indices(values: Any, limit: int) -> bool:
    in_range = values.size == 0 or 0 <= values.min() <= values.max() < limit
    return bool(values.dtype.kind == "i" and values.ndim == 1 and in_range)


def checked_csr(data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Matrix:
    """Return the sparse matrix with these saved arrays, if its indices are in range."""
    rows, columns = shape
    require(
        _are_indices(indptr, len(indices) + 1)
        and (np.diff(indptr) >= 0).all()
        and _are_indices(indices[: indptr[-1]], columns),
        "a sparse attribute has indices out of range",
    )
    return sp.csr_array((data, indices, indptr), (rows, columns))


def _check_model(state: State, schema: Schema) -> None:
    kind = state["_kernel"][0]
    width = state.get("n_features_in_") if kind == "callable" else state["n_features_in_"]
    state["_kernel"] = restore_kernel(state["_kernel"], width)

    shapes_of = _svm_shapes if schema in _SVM_SCHEMAS else _basis_shapes
    for name, shape in shapes_of(state, schema, kind, width).items():
        value = state[name]
        if shape is None:
            require(value is None, f"{name} does not belong to this kernel")
            continue
        require(np.shape(value) == shape, f"{name} has shape {np.shape(value)}, not {shape}")
        require(not is_sparse(value) or value.has_canonical_format, f"{name} has unsorted indices")
        values = value.data if is_sparse(value) else np.asarray(value)
        require(values.dtype.kind in "fiu", f"{name} does not hold numbers")
        # A class without weight has an intercept of minus infinity.
        least = 0 if name == "intercept_" else values.min(initial=0)
        require(np.isfinite([least, values.max(initial=0)]).all(), f"{name} is not finite")


def _svm_shapes(state: State, schema: Schema, kind: str, width: Any) -> State:
    """Check an SVM's indices, and return the shapes of its arrays of floats."""
    count, counts = len(state["support_"]), state["n_support_"]
    classes = len(state["classes_"]) if schema == "svc" else 1
    pairs = max(1, classes * (classes - 1) // 2)
    require(
        _are_indices(counts, count + 1) and len(counts) == classes and counts.sum() == count,
        "n_support_ does not match the classes and support vectors",
    )
    rows = width if kind == "precomputed" else state["shape_fit_"][0]
    require(_are_indices(state["support_"], rows), "support_ is out of range")
    if kind == "callable":
        columns = state["_basis_support"]
        require(
            _are_indices(columns, count_rows(state["_basis"])) and len(columns) == count,
            "the training rows do not match support_",
        )
    shapes = {
        "dual_coef_": (max(1, classes - 1), count),
        "intercept_": (pairs,),
        "support_vectors_": (0, 0) if kind in ("callable", "precomputed") else (count, width),
        "_normals": (pairs, width) if kind == "linear" and state["_normals"] is not None else None,
    }
    if kind != "callable":
        shapes["_basis"] = shapes["_basis_support"] = None
    if schema == "svc":
        shapes["probA_"] = shapes["probB_"] = (pairs if len(state["probA_"]) else 0,)
    elif schema == "one_class_svm":
        shapes["offset_"] = (1,)
    return shapes


def _basis_shapes(state: State, schema: Schema, kind: str, width: Any) -> State:
    """Check the training rows that another model keeps, and return the shapes of its arrays."""
    basis = "components_" if schema == "nystroem" else "X_fit_"
    count, shapes = count_rows(state[basis]), State()
    if kind == "precomputed":
        require(_are_indices(state[basis], width), f"{basis} is out of range")
    elif kind != "callable":
        shapes[basis] = (count, width)
    if schema == "nystroem":
        check_flags(_float32_is_enough=state["_float32_is_enough"])
        return shapes | {"normalization_": (count, count)} | _weight_shapes(state, basis, count)
    if schema == "kernel_pca":
        return shapes | _kernel_pca_shapes(state, count, width)
    outputs = state["dual_coef_"].shape[1:]
    if schema == "logistic":
        outputs = (1 if len(state["classes_"]) == 2 else len(state["classes_"]),)
    shapes |= _weight_shapes(state, basis, *(outputs or [1]))
    if "_noise" in state:
        shapes |= _posterior_shapes(state, count, outputs or (1,))
    if schema == "ridge_cv":
        shapes["alpha_"] = outputs if np.ndim(state["alpha_"]) else ()
    # One number may stand for the intercepts of all outputs.
    intercepts = outputs if np.ndim(state["intercept_"]) else ()
    return shapes | {"dual_coef_": (count, *outputs[:1]), "intercept_": intercepts}


def _posterior_shapes(state: State, count: int, outputs: tuple[int, ...]) -> State:
    """Check what a ridge model keeps for `return_std`. Older models have none of it."""
    check_flags(_has_intercept=state["_has_intercept"])
    shapes = {"_noise": outputs, "_row_weights": (count,)}
    shapes = {name: shape for name, shape in shapes.items() if state[name] is not None}
    for name in shapes:
        require(not (state[name] < 0).any(), f"{name} is negative")
    require("_row_weights" not in shapes or state["_row_weights"].any(), "_row_weights is all 0")
    return shapes


def _weight_shapes(state: State, basis: str, *outputs: int) -> State:
    if state["_feature_weights"] is None:
        return {}
    return {"_feature_weights": (state["_kernel"].feature_count(state[basis]), *outputs)}


def _kernel_pca_shapes(state: State, count: int, width: Any) -> State:
    check_flags(_float32=state["_float32"])
    size = len(state["eigenvalues_"])
    shapes: State = {"eigenvalues_": (size,), "eigenvectors_": (count, size), "_offsets": (size,)}
    shapes |= {"_weights": (count, size)}
    if "_kernel_mean" in state:
        shapes["_kernel_mean"] = ()
    if state["_axes"] is not None:
        shapes |= {"_weights": (0, 0), "_axes": (width, size)}
    if state["_shifted_rows"] is not None:
        shapes["_shifted_rows"] = (count, width)
    # The learned inverse is optional, and `dual_coef_` alone may belong to a subclass.
    if "_mean" in state or {"dual_coef_", "X_transformed_fit_"} <= state.keys():
        width = width or len(state["_mean"])
        shapes |= {"X_transformed_fit_": (count, size), "dual_coef_": (count, width)}
        shapes["_mean"] = (width,)
        if state.get("_inverse_axes") is not None:
            shapes["_inverse_axes"] = (size, width)
    return shapes
