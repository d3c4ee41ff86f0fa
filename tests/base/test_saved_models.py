"""Saved models reload exactly, and those of earlier versions still open."""

import copy
import io
import pickle

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from reference import clusters
from saved_models.write import FOLDER, MODELS, outputs, queries_for
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gramian
from gramian import SVC, kernels
from gramian._base.estimator import KernelEstimator
from gramian._base.saved_form import FORMAT_VERSION

FILES = sorted(
    {str(path.relative_to(FOLDER).with_suffix("")) for path in FOLDER.rglob("*.pickle")}
    | {f"format-{FORMAT_VERSION}/{name}" for name in MODELS}
)


class PublicNamesOnly(pickle.Unpickler):
    """Refuses all but NumPy's arrays and the public classes, which cannot move or go away."""

    def find_class(self, module, name):
        public = {"gramian": gramian.__all__, "gramian.kernels": kernels.__all__}
        public["builtins"] = ["slice"]  # as a parameter of Columns
        is_foreign = module.split(".")[0] in ("numpy", "saved_models")
        assert is_foreign or name in public.get(module, ()), (module, name)
        return super().find_class(module, name)


def load(name):
    with (FOLDER / f"{name}.pickle").open("rb") as file:
        return PublicNamesOnly(file).load()


def assert_same_outputs(found, expected):
    for method, values in expected.items():
        if values.dtype.kind == "f":
            assert_allclose(found[method], values, atol=1e-11)
        else:
            assert_array_equal(found[method], values)


@pytest.mark.every_isa
@pytest.mark.parametrize("name", FILES)
def test_an_earlier_model_opens_and_gives_its_outputs(name):
    model, queries, expected = load(name)
    assert expected
    if name in ("SVC", "SVC-balanced"):  # format 1 came with the most probable class as the label
        values = expected["decision_function"]
        expected["predict"] = model.classes_[
            values.argmax(1) if values.ndim > 1 else 1 * (values > 0)
        ]
    assert_same_outputs(outputs(model, queries), expected)


def test_the_labels_of_an_earlier_model_follow_its_decision_values():
    model, queries, earlier = load("SVC-balanced")
    assert model.predict(queries).any()
    assert not earlier["predict"].any()


def test_an_earlier_model_shows_the_gamma_that_it_was_fitted_with():
    fresh = MODELS["SVC"]().gamma_
    assert load("SVC-laplacian-scale")[0].gamma_ == pytest.approx(fresh)  # the rule of RBF
    assert load("SVC-object-without-gamma")[0].gamma_ == 1 / 3
    assert load("KernelPCA")[0].gamma_ == load("KernelRidge")[0].gamma_ == 1 / 3
    assert load("KernelSearchCV-metrics")[0].gamma_ == pytest.approx(fresh)


def by_pickle(model, path):
    return PublicNamesOnly(io.BytesIO(pickle.dumps(model))).load()


def by_joblib_memory_map(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def by_skops(model, path):
    skops.io.dump(model, path)
    needed = skops.io.get_untrusted_types(file=path)
    assert all(
        name.startswith(("gramian.", "saved_models.")) and "._" not in name for name in needed
    )
    return skops.io.load(path, trusted=needed)


def by_copy(model, path):
    return copy.deepcopy(model)


@pytest.mark.parametrize("reload", [by_pickle, by_joblib_memory_map, by_skops, by_copy])
@pytest.mark.parametrize("name", MODELS)
def test_a_reloaded_model_gives_the_same_bits(name, reload, tmp_path):
    model = MODELS[name]()
    queries = queries_for(name, model, 40)
    expected = outputs(model, queries)
    reloaded = reload(model, tmp_path / "model")
    assert repr(reloaded) == repr(model)
    np.testing.assert_equal(outputs(reloaded, queries), expected)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_loads_from_misaligned_buffers(name):
    """Dask sends it so. UBSan notices a misaligned read, which most CPUs let pass."""
    model, buffers = MODELS[name](), []
    frame = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    reloaded = pickle.loads(frame, buffers=[memoryview(b"\0" + b.raw())[1:] for b in buffers])
    queries = queries_for(name, model, 40)
    # NumPy multiplies misaligned matrices without BLAS, so their last bits can differ.
    assert_same_outputs(outputs(reloaded, queries), outputs(model, queries))


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array, sp.csr_matrix])
def test_a_model_with_a_callable_kernel(store):
    X, y = clusters()
    model = SVC(kernel=gramian.rbf_kernel).fit(store(X), y)
    reloaded = pickle.loads(pickle.dumps(model))
    assert type(reloaded._basis) is type(model._basis)
    assert_array_equal(reloaded.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(
    ("setting", "kind"), [("sparray", sp.csr_array), ("spmatrix", sp.csr_matrix)]
)
def test_sparse_attributes_follow_scikit_learns_setting(setting, kind):
    with sklearn.config_context(sparse_interface=setting):
        model = MODELS["SVC-linear-sparse"]()
        saved = pickle.dumps(model)
        for found in (model, pickle.loads(saved), load("SVC-linear-sparse")[0]):
            assert {type(X) for X in (found.support_vectors_, found.dual_coef_, found.coef_)} == {
                kind
            }
    assert b"csr_" not in saved


def damages(value):
    """Yield damaged forms of a part of a saved model."""
    if isinstance(value, np.ndarray) and value.size and value.dtype.kind in "if":
        yield from (value[:-1], value[..., :-1], value[None], value.astype(str), None)
        yield from (value + 10**6, -1 - value) if value.dtype.kind == "i" else (value * np.nan,)
    elif isinstance(value, tuple | list):
        for i, part in enumerate(value):
            yield from ((*value[:i], bad, *value[i + 1 :]) for bad in damages(part))
        yield (*value, 1)
    elif isinstance(value, dict):
        for key, part in value.items():
            yield from (value | {key: bad} for bad in damages(part))
            yield {other: value[other] for other in value if other != key}
    elif isinstance(value, str):
        yield from ("precomputed", "sum", "linear", "unknown")
    elif type(value) in (int, float):
        yield from (-1, 0, 2**40, np.nan, "text")


# What predictions do not read, or read in a way that cannot tell damage from an edit.
NOT_CHECKED = {
    *("n_iter_", "kkt_gap_", "dual_objective_", "fit_status_", "class_weight_", "shape_fit_"),
    *("explained_variance_ratio_", "component_indices_", "classes_", "_score_dtype"),
}


@pytest.mark.parametrize("name", [name for name in MODELS if "Search" not in name])
def test_a_damaged_model_is_refused_or_still_sound(name):
    model = MODELS[name]()
    state, queries, refusals = model.__getstate__(), queries_for(name, model), 0
    shapes = {method: values.shape for method, values in outputs(model, queries).items()}
    for key in state.keys() - model.get_params().keys() - NOT_CHECKED:
        if "callable" in name and key in ("_kernel", "_basis", "X_fit_", "_sparse_attributes"):
            continue  # the user's function may fail in its own way
        for bad in damages({key: state[key]}):
            loaded = type(model).__new__(type(model))
            try:
                loaded.__setstate__({other: state[other] for other in state if other != key} | bad)
                found = outputs(loaded, queries)
            except ValueError:
                refusals += 1
                continue
            assert {method: values.shape for method, values in found.items()} == shapes, bad
            assert all(np.isfinite(v).all() for v in found.values() if v.dtype.kind == "f"), bad
    assert refusals > (10 if "one-cell" in name else 20)


@pytest.mark.parametrize("name", ["SVC-sparse", "SVC-callable-sparse", "KernelRidge-landmarks"])
@pytest.mark.parametrize("indices", [lambda i: i + 2**32, lambda i: i - 1, lambda i: 10**6 * i])
def test_sparse_indices_are_checked_on_loading(name, indices):
    model = MODELS[name]()
    state = model.__getstate__()
    for key, (kind, data, columns, *rest) in state["_sparse_attributes"].items():
        parts = {key: (kind, data, indices(columns.astype(np.int64)), *rest)}
        with pytest.raises(ValueError, match="damaged: a sparse attribute"):
            model.__setstate__(state | {"_sparse_attributes": state["_sparse_attributes"] | parts})


@pytest.mark.parametrize("name", MODELS)
def test_subclass_reloads_with_attributes_of_other_estimators(name):
    model = MODELS[name]()
    queries = queries_for(name, model)
    expected = outputs(model, queries)
    model.__class__ = type("Subclass", (type(model),), {})
    names = ["classes_", "alpha_", "eigenvalues_", "normalization_", "components_", "shape_fit_"]
    names += ["support_", "offset_", "C", "probA_", "probB_", "dual_coef_", "X_fit_"]
    names = [name for name in names if not hasattr(type(model), name) and name not in vars(model)]
    vars(model).update(dict.fromkeys(names, np.arange(7)))
    reloaded = copy.deepcopy(model)
    assert all(len(getattr(reloaded, name)) == 7 for name in names)
    np.testing.assert_equal(outputs(reloaded, queries), expected)


def test_every_kernel_estimator_declares_its_schema():
    for name in filter(lambda name: name[0].isupper(), gramian.__all__):
        cls = getattr(gramian, name)
        assert (cls._state_schema is not None) == issubclass(cls, KernelEstimator), name


def test_a_reloaded_search_keeps_the_scorers_of_its_fit():
    search = MODELS["KernelSearchCV-metrics"]().set_params(scoring="no such metric")
    assert repr(pickle.loads(pickle.dumps(search)).scorer_) == repr(search.scorer_)
    assert not hasattr(pickle.loads(pickle.dumps(clone(search))), "scorer_")


def test_an_unfitted_model(svm):
    reloaded = pickle.loads(pickle.dumps(svm(gamma=3)))
    assert reloaded.get_params() == svm(gamma=3).get_params()
    with pytest.raises(NotFittedError):
        reloaded.predict([[0.0]])


def test_a_model_from_a_newer_format_is_refused():
    state = MODELS["SVC"]().__getstate__()
    state["_format_version"] += 1
    with pytest.raises(ValueError, match="Upgrade gramian"):
        SVC().__setstate__(state)


@pytest.mark.parametrize("name", [name for name in MODELS if name.endswith("-features")])
def test_weights_on_features_are_saved_and_checked(name):
    model = MODELS[name]()
    state = model.__getstate__()
    for bad in (state["_feature_weights"][:-1], np.nan * state["_feature_weights"]):
        with pytest.raises(ValueError, match="damaged: _feature_weights"):
            model.__setstate__(state | {"_feature_weights": bad})
