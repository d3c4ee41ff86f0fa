"""One estimator's fitted state, as scikit-learn and gramian each hold it.

No other module touches scikit-learn's private attributes. Nothing promises that they stay, so this
one's tests also run on the oldest and the newest release: see docs/development.md.
"""

from copy import deepcopy
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp
from sklearn import gaussian_process
from sklearn.preprocessing import KernelCenterer

from gramian._base.estimator import shallow_copy
from gramian._base.resolver import (
    SETTINGS,
    allowing_unused_settings,
    fit_kernel,
    is_precomputed,
    outline_kernel,
    resolve_kernel,
)
from gramian._base.saved_form import State, as_configured_csr, pack
from gramian._checks import as_dense, as_matrix, count_rows, is_sparse, take_rows
from gramian._gram.kernel import FittedKernel
from gramian._gram.opaque import restore_kernel
from gramian._gram.specification import TRAITS
from gramian._types import Float64, Matrix
from gramian.decomposition._centred_gram import CentredGram
from gramian.exchange._patch import OURS, sklearn_class
from gramian.ridge import KernelRidgeCV
from gramian.svm import _linear

_SVM_KERNELS = ("linear", "poly", "rbf", "sigmoid")
_PAIRWISE_KERNELS = (*_SVM_KERNELS, "cosine", "laplacian", "chi2", "additive_chi2")
# The kernels that scikit-learn's other classes know by name.
_KERNELS = {
    "KernelPCA": (*_SVM_KERNELS, "cosine"),
    "KernelRidge": _PAIRWISE_KERNELS,
    "Nystroem": _PAIRWISE_KERNELS,
}
# What both libraries hold in the same form.
_INPUT = ("n_features_in_", "feature_names_in_")
_CONFIGURATION = ("_sklearn_output_config", "_metadata_request")
_SVM = ("classes_", "class_weight_", "intercept_", "offset_", "fit_status_", "n_iter_")
# The largest relative change of an output that counts as rounding.
_ROUNDING = 1e-4


def is_fitted(model: Any) -> bool:
    """Tell a fitted estimator of either library."""
    return any(name.endswith("_") and not name.startswith("_") for name in vars(model))


def as_gramian(model: Any) -> Any:
    """Return our estimator with the parameters and the fitted state of scikit-learn's."""
    name = type(model).__name__
    ours = OURS[name]()
    vars(ours).update(deepcopy(_our_parameters(model)))
    if is_fitted(model):
        read = {"KernelPCA": _read_pca, "KernelRidge": _read_ridge, "Nystroem": _read_nystroem}
        kernel = _read_kernel(model, ours)
        state = _pick(model, _INPUT) | read.get(name, _read_svm)(model, kernel)
        # Loading checks every shape and index, and builds the native predictor.
        ours.__setstate__(pack(vars(ours) | deepcopy(state) | {"_kernel": kernel.saved()}))
    return _configured_like(model, ours)


def as_sklearn(model: Any) -> Any:
    """Return scikit-learn's estimator with the parameters and the fitted state of ours."""
    name = "KernelRidge" if type(model) is KernelRidgeCV else type(model).__name__
    if name not in OURS or type(model).__module__ != "gramian":
        raise ValueError(f"scikit-learn has no class that {name} could become.")
    theirs = sklearn_class(name)()
    vars(theirs).update(deepcopy(_their_parameters(model, theirs)))
    if is_fitted(model):
        write = {"KernelPCA": _write_pca, "KernelRidge": _write_ridge, "Nystroem": _write_nystroem}
        vars(theirs).update(deepcopy(write.get(name, _write_svm)(model, theirs)))
        _compare_outputs(model, theirs)
        vars(theirs).update(deepcopy(_pick(model, _INPUT)))
    return _configured_like(model, theirs)


def _pick(model: Any, names: tuple[str, ...]) -> State:
    return {name: value for name, value in vars(model).items() if name in names}


def _configured_like(source: Any, model: Any) -> Any:
    """Carry over the effects of `set_output` and of `set_fit_request` and its like."""
    # A request can refer to its owner.
    vars(model).update(deepcopy(_pick(source, _CONFIGURATION), {id(source): model}))
    return model


def _refuse(model: Any, setting: str, reason: str) -> NoReturn:
    raise ValueError(f"This {type(model).__name__} does not convert because of {setting}: {reason}")


def _wants_probabilities(model: Any) -> bool:
    return getattr(model, "probability", False) not in (False, None, "deprecated")


# Parameters and kernels


def _our_parameters(model: Any) -> State:
    params: State = model.get_params(deep=False)
    if "probability" in params:
        params["probability"] = _wants_probabilities(model)
    if params.get("kernel_params") and not callable(model.kernel):
        # Of these, Nystroem takes what it leaves open itself, and the other classes nothing.
        extra, params["kernel_params"] = model.kernel_params, None
        if type(model).__name__ == "Nystroem" and not is_precomputed(model.kernel):
            params |= {name: extra.get(name) for name in SETTINGS if params[name] is None}
    return params


def _read_kernel(model: Any, ours: Any) -> FittedKernel:
    if is_precomputed(model.kernel):
        return restore_kernel(("precomputed",), None)
    if callable(model.kernel):
        # scikit-learn passes matrices in its SVMs and to a kernel of its own, and otherwise rows.
        is_its_own = isinstance(ours.kernel, gaussian_process.kernels.Kernel)
        takes_matrices = is_its_own or "support_" in vars(model)
        params = dict(getattr(ours, "kernel_params", None) or {})
        return restore_kernel(("callable", ours.kernel, params, not takes_matrices), None)
    gamma = getattr(model, "_gamma", getattr(model, "gamma_", ours.gamma))
    with allowing_unused_settings():  # with gamma settled, only the width of the rows matters
        return fit_kernel(shallow_copy(ours, gamma=gamma), np.zeros((1, model.n_features_in_)))


def _their_parameters(model: Any, theirs: Any) -> State:
    """Return the parameters that both have, with the kernel in the form that scikit-learn takes."""
    known = theirs.get_params(deep=False)
    params = {name: value for name, value in vars(model).items() if name in known}
    if not _wants_probabilities(model):
        params.pop("probability", None)  # even False is deprecated
    elif "probability" not in known:
        _refuse(model, "probability=True", "this release of scikit-learn has no such parameter.")
    kernel = vars(model).get("_kernel") or outline_kernel(model)[0]
    if kernel is None:
        return params
    if kernel.takes_objects:
        _, function, arguments, _ = kernel.saved()
        return params | {"kernel": function} | ({"kernel_params": arguments} if arguments else {})
    if "kernel_params" in known:
        params["kernel_params"] = None
    if not kernel.is_native:
        return params | {"kernel": "precomputed"}
    return params | _named_kernel(model, kernel, type(theirs).__name__)


def _named_kernel(model: Any, kernel: FittedKernel, target: str) -> State:
    formula, names = kernel.specification, _KERNELS.get(target, _SVM_KERNELS)
    is_svm, is_template = target not in _KERNELS, not is_fitted(model)
    if formula.name not in names or formula.columns:
        if is_template:  # a search may have replaced this kernel
            return {}
        _refuse(model, f"kernel={model.kernel!r}", f"scikit-learn's has only {', '.join(names)}.")
    if formula.column_gammas and not is_template:
        _refuse(model, "gamma", "scikit-learn takes one for all features. Scale those instead.")
    params: State = {"kernel": formula.name}
    if formula.name in ("poly", "sigmoid"):
        params["coef0"] = formula.coef0
    if formula.name == "poly":
        params["degree"] = int(formula.order) if formula.order % 1 == 0 else formula.order
        if is_svm and formula.order % 1 and not is_template:
            _refuse(model, f"degree={formula.order:g}", "scikit-learn's SVMs take whole numbers.")
    # A rule stays where scikit-learn knows it, so that a new fit follows its own data.
    with allowing_unused_settings():
        resolved = vars(resolve_kernel(model) or model)
    rule = resolved.get("gamma", model.gamma) if resolved.get("sigma") is None else formula.gamma
    if is_svm and isinstance(rule, str | None):
        params["gamma"] = rule or "auto"
    elif not TRAITS[formula.name].has_gamma:
        params["gamma"] = None if isinstance(rule, str) else rule
    else:
        params["gamma"] = rule if is_template else formula.gamma
    return params


def _compare_outputs(model: Any, theirs: Any) -> None:
    """Try both on some of the rows that they keep, and refuse a difference beyond rounding."""
    kernel, state = model._kernel, vars(model)
    if not (kernel.is_native or kernel.takes_objects):
        return
    kept = (state.get(name) for name in ("X_fit_", "components_", "_basis", "support_vectors_"))
    basis = next(rows for rows in kept if rows is not None)
    if not (count := count_rows(basis)):
        return
    X = take_rows(basis, np.arange(0, count, 1 + count // 16))
    X = X.astype(np.float64) if kernel.is_native else X
    setting = f"kernel={model.kernel!r}"

    def outputs(estimator: Any) -> Float64:
        # A copy without names, which the rows lack, and with pairwise values, which have no jumps.
        twin = shallow_copy(estimator, decision_function_shape="ovo")
        vars(twin).pop("feature_names_in_", None)
        methods = ("transform", "score_samples", "decision_function", "predict")
        method = next(getattr(twin, name) for name in methods if hasattr(twin, name))
        return np.asarray(method(X), np.float64)

    expected = outputs(model)
    if kernel.takes_objects:
        reason = "scikit-learn calls it otherwise. Outside the SVMs, it passes two rows of numbers."
    else:
        reason = "scikit-learn's sums would round away what tells these rows apart. Scale the "
        reason += "features, and fit again."
    try:
        found = outputs(theirs)
    except Exception:
        if kernel.is_native:
            raise
        _refuse(model, setting, reason)
    # Explicit features keep the small outputs exact. Otherwise those are noise on either side.
    is_explicit = any(state.get(name) is not None for name in ("_feature_weights", "_axes"))
    size = np.abs(expected).max(axis=0 if is_explicit else None, initial=0)
    if "support_" in state:  # a linear one-class model of centred rows is all but zero
        size = max(size, model.tol)
    if not (np.abs(found - expected) <= _ROUNDING * size).all():
        _refuse(model, setting, reason)


def _read_basis(X: Any, kernel: FittedKernel) -> Any:
    """Return what we keep of the training rows that scikit-learn keeps."""
    if kernel.is_native or kernel.takes_objects:
        return as_matrix(X, "The model's training data")
    return np.arange(count_rows(X))


def _write_basis(model: Any, basis: Any, coefficients: Float64) -> tuple[Any, Float64]:
    """Return scikit-learn's training rows, and a coefficient for each."""
    if model._kernel.is_native:  # with float32 rows, scikit-learn would compute in float32
        return basis.astype(np.float64, copy=False), coefficients
    if model._kernel.takes_objects:
        return basis, coefficients
    # Of a precomputed matrix, scikit-learn reads only the shape.
    count = model.n_features_in_
    spread = np.zeros((count, *coefficients.shape[1:]))
    spread[basis] = coefficients
    return sp.csr_matrix((count, count)), spread


# Support vector machines


def _require_all_classes(model: Any, counts: Any) -> None:
    if len(counts) != len(model.classes_) or not counts.all():
        _refuse(
            model,
            "sample_weight or class_weight",
            "a class has no support vector, and the two libraries treat such a class differently. "
            "Fit again without its rows.",
        )


def _read_svm(model: Any, kernel: FittedKernel) -> State:
    support, is_classifier = model.support_, hasattr(model, "classes_")
    counts = model._n_support if is_classifier else np.array([len(support)], np.int32)
    # LIBSVM's own coefficients are what predicts. An edit of the public ones has no effect.
    sign, shape = -1 if len(counts) == 2 else 1, (max(1, len(counts) - 1), len(support))
    coefficients = as_dense(model._dual_coef_).reshape(shape)
    unknown = np.full(len(model._intercept_), np.nan) if is_classifier else np.nan
    state = _pick(model, _SVM) | {
        "support_": support,
        "n_support_": counts,
        "shape_fit_": model.shape_fit_,
        "support_vectors_": np.empty((0, 0)),
        "dual_coef_": sign * coefficients,
        "intercept_": sign * model._intercept_,
        "kkt_gap_": unknown,
        "dual_objective_": unknown,
        **dict.fromkeys(("_basis", "_basis_support", "_normals")),
    }
    if is_classifier:
        _require_all_classes(model, counts)
        state |= {"probA_": model._probA, "probB_": model._probB}
    if kernel.takes_objects:
        state |= {"_basis": model._BaseLibSVM__Xfit, "_basis_support": support}
    elif kernel.is_native:
        vectors = model.support_vectors_
        if len(support):
            vectors = as_matrix(vectors, "support_vectors_")
        state["support_vectors_"] = vectors
        if is_sparse(vectors):
            state["dual_coef_"] = as_configured_csr(state["dual_coef_"])
        if kernel.is_linear and _linear.has_room_for_normals(vectors, len(model._intercept_)):
            starts = np.concatenate([[0], np.cumsum(counts)])
            state["_normals"] = as_dense(_linear.normals(vectors, coefficients, starts))
    return state


def _write_svm(model: Any, theirs: Any) -> State:
    kernel, vectors, counts = model._kernel, model.support_vectors_, model.n_support_

    def store(values: Float64) -> Matrix:
        return _with_all_entries(values) if is_sparse(vectors) else np.ascontiguousarray(values)

    state = _pick(model, _SVM) | {
        "support_": model.support_.astype(np.int32),
        "shape_fit_": model.shape_fit_,
        "support_vectors_": _with_short_indices(vectors) if is_sparse(vectors) else vectors,
        "dual_coef_": store(as_dense(model.dual_coef_)),
        "_dual_coef_": store(model._coefficients()),
        "_intercept_": model._sign * model.intercept_,
        # LIBSVM gives a model without classes two of them.
        "_n_support": np.resize(counts, max(2, len(counts))).astype(np.int32),
        "_probA": getattr(model, "probA_", np.empty(0)),
        "_probB": getattr(model, "probB_", np.empty(0)),
        "_effective_probability": _wants_probabilities(model),
        "_gamma": kernel.specification.gamma if kernel.is_native else 0.0,
        "_sparse": is_sparse(vectors),
        "_num_iter": np.atleast_1d(model.n_iter_),
    }
    if not (kernel.is_native and kernel.specification.name == "poly"):
        state["degree"] = int(model.degree or 0)  # LIBSVM wants an integer, used or not
    if kernel.takes_objects:
        state |= {
            "_BaseLibSVM__Xfit": model._basis,
            "support_": model._basis_support.astype(np.int32),
            "shape_fit_": (count_rows(model._basis), *model.shape_fit_[1:]),
        }
    if hasattr(model, "classes_"):
        _require_all_classes(model, counts)
        if model.break_ties and model.decision_function_shape == "ovo":
            state["break_ties"] = False  # two classes have no tied votes
            if len(counts) > 2:
                _refuse(
                    model,
                    "break_ties=True with decision_function_shape='ovo'",
                    "scikit-learn refuses the pair. Change one with set_params; no fit is needed.",
                )
    return state


def _with_all_entries(values: Float64) -> Matrix:
    """Return a sparse matrix that stores its zeros, as LIBSVM reads the entries as a dense one."""
    rows, columns = values.shape
    parts = values.ravel(), np.tile(np.arange(columns), rows), columns * np.arange(rows + 1)
    return as_configured_csr(sp.csr_matrix(parts, values.shape))


def _with_short_indices(X: Matrix) -> Matrix:
    return type(X)((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)


# KernelRidge and Nystroem


def _read_ridge(model: Any, kernel: FittedKernel) -> State:
    coefficients = np.ascontiguousarray(model.dual_coef_, np.float64)
    return {
        "X_fit_": _read_basis(model.X_fit_, kernel),
        "dual_coef_": coefficients,
        "intercept_": np.zeros(coefficients.shape[1]) if coefficients.ndim > 1 else 0.0,
        "component_indices_": np.arange(len(coefficients)),
        "n_iter_": 1,
        "_feature_weights": None,
    }


def _write_ridge(model: Any, theirs: Any) -> State:
    if np.any(model.intercept_):
        _refuse(
            model,
            "fit_intercept=True",
            "scikit-learn's has no intercept. Centre y with TransformedTargetRegressor instead.",
        )
    basis, coefficients = _write_basis(model, model.X_fit_, model.dual_coef_)
    alpha = getattr(model, "alpha_", theirs.alpha)
    return {"X_fit_": basis, "dual_coef_": coefficients, "alpha": alpha}


def _read_nystroem(model: Any, kernel: FittedKernel) -> State:
    basis, weights = _read_basis(model.components_, kernel), model.normalization_.T
    if len(weights) > weights.shape[1]:  # as `_write_basis` spreads them
        basis, weights = model.component_indices_, weights[model.component_indices_]
    return {
        "components_": basis,
        "component_indices_": model.component_indices_,
        "normalization_": np.ascontiguousarray(weights, np.float64),
        "_float32_is_enough": False,
    }


def _write_nystroem(model: Any, theirs: Any) -> State:
    basis, weights = _write_basis(model, model.components_, model.normalization_)
    counted = {} if isinstance(model.landmarks, str) else {"n_components": weights.shape[1]}
    return counted | {
        "components_": basis,
        "component_indices_": model.component_indices_,
        "normalization_": weights.T,
        "_n_features_out": weights.shape[1],
    }


# KernelPCA


def _read_pca(model: Any, kernel: FittedKernel) -> State:
    basis, values = _read_basis(model.X_fit_, kernel), model.eigenvalues_.astype(np.float64)
    ours: Any = object.__new__(OURS["KernelPCA"])
    ours.eigenvalues_ = values
    ours.eigenvectors_ = np.ascontiguousarray(model.eigenvectors_ * (values > 0), np.float64)
    is_stored = is_precomputed(model.kernel)
    gram = CentredGram(kernel, model.X_fit_ if is_stored else basis)
    gram.means = model._centerer.K_fit_rows_.astype(np.float64)
    if kernel.is_linear:  # its rows may have moved towards the origin
        gram.means = gram.X @ np.asarray(gram.X.mean(axis=0)).ravel()
    ours._fit_projection(gram, None)
    # scikit-learn may have centred a precomputed matrix in place.
    trace = gram.X.diagonal().sum() - gram.X.sum() / gram.size if is_stored else gram.trace
    state: State = vars(ours) | {
        "X_fit_": basis,
        "explained_variance_ratio_": values / (max(trace, values.sum()) or 1.0),
        "n_iter_": 1,
        "_float32": False,
        "_score_dtype": "float64",
    }
    if model.fit_inverse_transform and hasattr(model, "dual_coef_"):
        for name in ("X_transformed_fit_", "dual_coef_"):
            state[name] = np.ascontiguousarray(getattr(model, name), np.float64)
        state["_mean"] = np.zeros(model.n_features_in_)
    return state


def _write_pca(model: Any, theirs: Any) -> State:
    values = model.eigenvalues_
    basis, vectors = _write_basis(model, model.X_fit_, model.eigenvectors_)
    state = {
        "X_fit_": basis,
        "eigenvalues_": values,
        "eigenvectors_": vectors,
        "gamma_": 1 / getattr(model, "n_features_in_", 1) if theirs.gamma is None else theirs.gamma,
        "_centerer": _centerer(model),
    }
    if model.n_components is not None and model.n_components < 1:
        state["n_components"] = max(1, len(values))
    if model.pre_image != "ridge":
        _refuse(
            model,
            f"pre_image={model.pre_image!r}",
            "scikit-learn has no such inverse. To do without, set_params(pre_image='ridge').",
        )
    if model.fit_inverse_transform and hasattr(model, "dual_coef_"):
        if (np.abs(model._mean) > 1e-6 * as_dense(abs(model.X_fit_).max(axis=0))).any():
            _refuse(
                model,
                "fit_inverse_transform=True",
                "scikit-learn's inverse does not add the training mean. Centre the features first "
                "or, to do without the inverse, set_params(fit_inverse_transform=False).",
            )
        state |= _pick(model, ("X_transformed_fit_", "dual_coef_"))
    return state


def _centerer(model: Any) -> Any:
    """Return a centerer with the effect of our offsets.

    Those are the products of the Gram matrix's column means with the weights. We do not keep the
    means, and any with the same products will do.
    """
    kept = model.eigenvalues_ > 0
    vectors = model.eigenvectors_[:, kept]
    vectors = vectors - vectors.mean(axis=0)
    products = model._offsets[kept] * np.sqrt(model.eigenvalues_[kept])
    means = vectors @ np.linalg.solve(vectors.T @ vectors, products)
    if model._kernel.is_native or model._kernel.takes_objects:
        means += model._kernel_mean  # which only `score_samples` needs, after a way back
    centerer = KernelCenterer().set_output(transform="default")
    vars(centerer).update(K_fit_rows_=means, K_fit_all_=means.mean(), n_features_in_=len(means))
    return centerer
