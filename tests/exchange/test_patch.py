"""The patch swaps the public names, and breaks neither saved models nor other libraries."""

import copy
import io
import pickle
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import joblib
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from reference import clusters
from sklearn.base import clone
from sklearn.manifold import Isomap
from sklearn.utils import all_estimators

import gramian
from gramian import patch_sklearn, unpatch_sklearn

MODULES = {
    **dict.fromkeys(["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"], "sklearn.svm"),
    "KernelRidge": "sklearn.kernel_ridge",
    "Nystroem": "sklearn.kernel_approximation",
}
X, y = clusters(120, classes=3)

each_class = pytest.mark.parametrize("name", MODULES)


def current(name):
    return getattr(import_module(MODULES[name]), name)


def patched():
    return {name for name in MODULES if current(name) is getattr(gramian, name)}


def output(model):
    return model.predict(X) if hasattr(model, "predict") else model.transform(X)


def joblib_dumps(model):
    joblib.dump(model, file := io.BytesIO())
    return file.getvalue()


each_format = pytest.mark.parametrize(
    ("dumps", "loads"),
    [
        (pickle.dumps, pickle.loads),
        (lambda model: pickle.dumps(model, 0), pickle.loads),
        (joblib_dumps, lambda data: joblib.load(io.BytesIO(data))),
        (skops.io.dumps, lambda data: skops.io.loads(data, [f"gramian.{n}" for n in MODULES])),
    ],
    ids=["pickle", "protocol 0", "joblib", "skops"],
)


@pytest.fixture(autouse=True)
def _unpatch():
    yield
    unpatch_sklearn()


def test_patching_twice_is_undone_at_once():
    before = {name: current(name) for name in MODULES}
    patch_sklearn()
    patch_sklearn()
    assert patched() == set(MODULES)
    unpatch_sklearn()
    assert {name: current(name) for name in MODULES} == before


def test_single_classes(capsys):
    patch_sklearn(["svc", "sklearn.kernel_ridge.KernelRidge"], verbose=True)
    assert patched() == {"SVC", "KernelRidge"}
    assert "SVC, KernelRidge" in capsys.readouterr().err
    unpatch_sklearn("SVC")
    assert patched() == {"KernelRidge"}
    for name in (["SVR", "KernelPCA"], "PCA", 3):
        with pytest.raises(ValueError, match=r"name has .* covers only SVC"):
            patch_sklearn(name)
    assert patched() == {"KernelRidge"}


@each_class
@each_format
def test_saved_models_of_both_libraries_open_with_and_without_the_patch(name, dumps, loads):
    theirs = current(name)().fit(X, y)
    files = [(theirs, dumps(theirs))]
    patch_sklearn()
    ours = current(name)().fit(X, y)
    files += [(theirs, dumps(theirs)), (ours, dumps(ours))]
    assert b"gramian" not in files[1][1]
    for _ in range(2):
        for model, file in files:
            loaded = loads(file)
            assert type(loaded) is type(model)
            assert vars(loaded).keys() == vars(model).keys()
            assert_allclose(output(loaded), output(model), atol=1e-10)
        unpatch_sklearn()


@each_class
def test_an_earlier_instance_is_still_copied_and_converted(name):
    theirs = current(name)().fit(X, y)
    patch_sklearn()
    for twin in (copy.copy(theirs), copy.deepcopy(theirs), clone(theirs)):
        assert type(twin) is type(theirs)
    back = gramian.to_sklearn(gramian.from_sklearn(theirs))
    assert type(back) is type(theirs)


def test_scikit_learn_itself_keeps_working():
    expected = Isomap().fit_transform(X)
    names = [name for name, _ in all_estimators()]
    patch_sklearn()
    assert_array_equal(Isomap().fit_transform(X), expected)
    assert [name for name, _ in all_estimators()] == names


@pytest.mark.parametrize("libraries", ["nilearn", "pyod tslearn imblearn"])
def test_libraries_that_import_scikit_learn(libraries, run_python):
    if not all(map(find_spec, libraries.split())):
        pytest.skip(f"needs {libraries}")
    script = Path(__file__).with_name("patched_libraries.py")
    assert run_python(script.read_text("utf-8"), LIBRARIES=libraries) == "done"


def test_the_patch_does_not_need_the_optional_libraries(monkeypatch):
    for name in ("skops", "skl2onnx"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "gramian.onnx", raising=False)
    patch_sklearn()
    assert patched() == set(MODULES)
    with pytest.raises(ModuleNotFoundError, match="pip install skl2onnx"):
        import_module("gramian.onnx")


def test_a_failed_onnx_registration_is_raised(monkeypatch):
    import_module("gramian.onnx")
    monkeypatch.delitem(sys.modules, "gramian.onnx")
    monkeypatch.setattr(
        sys.modules["gramian.onnx._converters"], "register", Mock(side_effect=KeyError)
    )
    with pytest.raises(KeyError):
        patch_sklearn()
    assert not patched()
