"""Cosines stay in [-1, 1], where arccos and sqrt(1 - cosine) are defined."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from gramian import _core, cosine_similarity
from gramian._gram.specification import Specification
from gramian.kernels import Cosine

pytestmark = pytest.mark.every_isa


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_parallel_and_opposite_rows(dtype, layout):
    rows = np.random.default_rng(0).normal(size=(70, 50))
    rows = np.r_[rows, -3 * rows]
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    X = layout(rows.astype(dtype))
    for cosines in (
        cosine_similarity(X),
        cosine_similarity(X, X.copy()),
        sp.csr_array(cosine_similarity(X, dense_output=False)).toarray(),
        Cosine().matmul(X, X.copy(), np.eye(len(rows), dtype=dtype)),
    ):
        assert abs(cosines).max() <= 1
        assert_allclose(cosines, unit @ unit.T, atol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("float32", [False, True])
def test_a_nan_is_not_made_a_cosine(float32):
    X = np.array([[1, np.nan], [1, 2]])
    cosines, _ = _core.gram(Specification("cosine"), X, X[1:].copy(), float32)
    assert np.isnan(cosines).tolist() == [[True], [False]]
