"""Kernels work up to the depth limit, and raise ValueError beyond it."""

import copy
import io
import pickle
from itertools import batched

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from gramian import SVR, KernelPCA, KernelRidge, KernelSearchCV
from gramian._gram.specification import MAX_KERNEL_DEPTH, Specification
from gramian.kernels import RBF, Columns, Kernel, Linear, Sum

DEPTH_ERROR = f"more than {MAX_KERNEL_DEPTH} levels"
X = np.random.default_rng(0).normal(size=(20, 2))
# Each adds a level and leaves the kernel's values unchanged.
WRAPPERS = {
    "sum": lambda kernel: kernel + 0,
    "product": lambda kernel: RBF(0.0) * kernel,
    "scaled": lambda kernel: 1 * kernel,
    "columns": lambda kernel: Columns(kernel, [1, 0]),
}


def make_nested_kernel(depth, wrapper="sum"):
    kernel = RBF(0.5)
    for _ in range(depth - 1):
        kernel = WRAPPERS[wrapper](kernel)
    return kernel


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_kernel_at_depth_limit_supports_copy_repr_and_pickle(wrapper):
    kernel = make_nested_kernel(MAX_KERNEL_DEPTH, wrapper)
    assert_allclose(kernel(X), RBF(0.5)(X))
    assert clone(kernel) == pickle.loads(pickle.dumps(kernel)) == kernel
    assert "RBF(gamma=0.5" in repr(kernel)
    assert clone(kernel).set_params(**kernel.get_params()) == kernel
    with pytest.raises(ValueError, match=DEPTH_ERROR):
        WRAPPERS[wrapper](kernel)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("estimator", [SVR, KernelRidge, KernelPCA])
def test_model_at_depth_limit_fits_and_round_trips(estimator, wrapper):
    model = clone(estimator(kernel=make_nested_kernel(MAX_KERNEL_DEPTH, wrapper))).fit(X, X[:, 0])
    assert repr(model)
    method = "transform" if estimator is KernelPCA else "predict"
    expected = getattr(estimator(kernel=RBF(0.5)).fit(X, X[:, 0]), method)(X)
    assert_allclose(getattr(pickle.loads(pickle.dumps(model)), method)(X), expected, atol=1e-2)


def test_joblib_and_deepcopy_support_deep_models():
    """Their own recursion sets these depths, less the frames that pytest uses."""
    model = SVR(kernel=make_nested_kernel(125)).fit(X, X[:, 0])
    buffer = io.BytesIO()
    joblib.dump(model, buffer)
    buffer.seek(0)
    assert_allclose(joblib.load(buffer).predict(X), model.predict(X))
    model = SVR(kernel=make_nested_kernel(225)).fit(X, X[:, 0])
    assert_allclose(copy.deepcopy(model).predict(X), model.predict(X))


def test_explicit_features_at_depth_limit():
    kernel = sum(Linear() for _ in range(MAX_KERNEL_DEPTH))
    model = KernelRidge(alpha=0, kernel=kernel).fit(X, X[:, 0])
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), X[:, 0], atol=1e-6)


def test_clone_shares_no_parts_or_arrays():
    part = RBF(np.array([1.0, 2.0]))
    kernel = clone(part + part)
    assert kernel == part + part
    assert kernel.k1 is not kernel.k2
    assert not np.shares_memory(kernel.k1.gamma, part.gamma)


def test_search_accepts_kernel_at_depth_limit():
    model = KernelRidge(kernel=make_nested_kernel(MAX_KERNEL_DEPTH))
    search = KernelSearchCV(model, {"alpha": [0.1, 1e3]}, cv=2).fit(X, X[:, 0])
    assert search.best_params_ == {"alpha": 0.1}


def test_long_sum_is_rejected_unless_grouped():
    kernels = [RBF(1.0) for _ in range(2000)]
    with pytest.raises(ValueError, match=DEPTH_ERROR):
        sum(kernels)
    assert_allclose(sum(sum(group) for group in batched(kernels, 50, strict=True))([[0.0]]), 2000)


def test_building_a_sum_validates_each_term_once(monkeypatch):
    calls, specify = [], RBF._specify
    monkeypatch.setattr(RBF, "_specify", lambda *args: calls.append(1) or specify(*args))
    sum(RBF() for _ in range(50))
    assert len(calls) == 50


def test_depth_check_visits_shared_parts_once():
    kernel = RBF()
    for _ in range(MAX_KERNEL_DEPTH - 1):
        kernel = kernel + kernel
    with pytest.raises(ValueError, match=DEPTH_ERROR):
        kernel + kernel


def test_set_params_rejects_deep_or_cyclic_parts_and_keeps_the_old_value():
    kernel = 2 * (RBF() + Linear())
    for part in (make_nested_kernel(MAX_KERNEL_DEPTH - 1), kernel):
        with pytest.raises(ValueError, match=DEPTH_ERROR):
            kernel.set_params(kernel__k1=part)
        assert kernel == 2 * (RBF() + Linear())


def test_depth_follows_modified_parts():
    kernel = make_nested_kernel(MAX_KERNEL_DEPTH)
    kernel.k1 = RBF()
    kernel = kernel + RBF()
    kernel.k1.k1 = make_nested_kernel(MAX_KERNEL_DEPTH)
    for use_kernel in (kernel, SVR(kernel=kernel).fit):
        with pytest.raises(ValueError, match=DEPTH_ERROR):
            use_kernel(X, X[:, 0] if use_kernel is not kernel else X)


def test_loading_rejects_deep_kernel_object():
    kernel = Sum(RBF(), RBF())
    kernel.k1 = make_nested_kernel(MAX_KERNEL_DEPTH)
    with pytest.raises(ValueError, match=DEPTH_ERROR):
        pickle.loads(pickle.dumps(kernel))


def test_loading_rejects_deep_fitted_kernel():
    state = KernelRidge(kernel="rbf").fit(X, X[:, 0]).__getstate__()
    for _ in range(2000):
        state["_kernel"] = tuple(Specification("sum", parts=(state["_kernel"],)))
    with pytest.raises(ValueError, match=DEPTH_ERROR):
        KernelRidge().__setstate__(state)


def test_docstring_states_depth_limit():
    assert f"{MAX_KERNEL_DEPTH} levels" in Kernel.__doc__
