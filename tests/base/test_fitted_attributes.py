"""An edit of a fitted attribute either acts at once or is refused."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import clusters
from saved_models.write import MODELS, outputs, queries_for

from gramian import SVC, KernelPCA, KernelRidge

X, y = clusters()


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def assign(model, name):
    setattr(model, name, 2 * getattr(model, name))


def write_in_place(model, name):
    value = getattr(model, name)
    (value.data if sp.issparse(value) else value)[...] *= 2


@pytest.mark.parametrize("prepare", [lambda model: model, reloaded], ids=["fitted", "reloaded"])
@pytest.mark.parametrize("name", [n for n in MODELS if "Search" not in n and "Local" not in n])
def test_an_edit_acts_or_is_refused(name, prepare):
    model = prepare(MODELS[name]())
    queries = queries_for(name, model)
    before = outputs(model, queries)
    public = {key for key in (*vars(model), "coef_", "gamma_") if key[-1] == "_"}
    for key in public - {"classes_", "n_features_in_"}:
        value = getattr(model, key, None)
        is_array = isinstance(value, np.ndarray) or sp.issparse(value)
        for edit in [assign, write_in_place][: (value is not None) + is_array]:
            try:
                edit(model, key)
            except AttributeError, ValueError:
                np.testing.assert_equal(outputs(model, queries), before)
                continue
            after = outputs(model, queries)
            assert any((after[m] != before[m]).any() for m in before) or not np.any(value), key
            np.testing.assert_equal(outputs(reloaded(model), queries), after)
            model = prepare(MODELS[name]())


def test_an_svm_refuses_a_new_intercept_but_takes_new_class_names():
    model = SVC().fit(X, y)
    with pytest.raises(AttributeError, match="intercept_ is read-only"):
        model.intercept_ = model.intercept_ + 1
    labels = model.predict(X)
    model.classes_ = np.array([7, 9])
    assert_array_equal(model.predict(X), 7 + 2 * labels)


def test_a_failed_fit_leaves_the_attributes_sealed():
    model = SVC().fit(X, y)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X, 0 * y)
    with pytest.raises(AttributeError, match="read-only"):
        model.dual_coef_ = 0


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
@pytest.mark.parametrize("model", [SVC(), KernelRidge(), KernelPCA(2, copy_X=False)])
def test_the_callers_array_stays_writable(model, store):
    A = store(X)
    model.fit(A, y)
    parts = (A.data, A.indices, A.indptr) if sp.issparse(A) else (A,)
    assert all(part.flags.writeable for part in parts)


def test_a_subclass_keeps_attributes_of_its_own():
    class Centred(SVC):
        def fit(self, X, y):
            self.mean_ = X.mean(axis=0)
            return super().fit(X - self.mean_, y)

    model = Centred().fit(X, y).fit(X + 1, y)
    model.mean_ -= 1
    assert_allclose(model.mean_, X.mean(axis=0))


@pytest.mark.parametrize("prepare", [lambda model: model, reloaded], ids=["fitted", "reloaded"])
def test_the_indices_of_sparse_rows_are_read_only_too(prepare):
    vectors = prepare(MODELS["SVC-sparse"]()).support_vectors_
    assert not any(part.flags.writeable for part in (vectors.data, vectors.indices, vectors.indptr))
