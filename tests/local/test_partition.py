"""The cells: their sizes, and the core's shares against the definition."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gramian.local._partition import OVERLAP, build_partition


def defined_shares(partition, X):
    normals, thresholds, children, reaches = partition.arrays
    heights = X @ normals.toarray().T - thresholds
    weights = np.ones((len(X), partition.cell_count))
    squares = {0: np.zeros(len(X))}
    for cut, pair in enumerate(children):
        for side, child in enumerate(pair):
            squares[child] = squares[cut] + np.minimum((2 * side - 1) * heights[:, cut], 0) ** 2
            if child < 0:
                u = np.minimum(np.sqrt(squares[child]), reaches[cut, side]) / reaches[cut, side]
                weights[:, ~child] = 1 - 3 * u**2 + 2 * u**3
    return weights / weights.sum(axis=1, keepdims=True)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**31),
    width=st.integers(1, 12),
    cell_size=st.integers(4, 200),
    offset=st.sampled_from([0, 1e6]),
    is_rounded=st.booleans(),
)
def test_shares_and_sizes(seed, width, cell_size, offset, is_rounded):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (600, width)) * (rng.uniform(size=(600, width)) < 0.7)
    X = offset + (X.round() if is_rounded else X)
    partition = build_partition(X, cell_size, rng, lambda: None)
    shares = partition.shares(X).toarray()
    assert_allclose(shares, defined_shares(partition, X), atol=1e-5)
    assert_array_equal(partition.shares(sp.csr_array(X)).toarray(), shares)
    for cell, column in enumerate(shares.T):
        own = X[shares.argmax(axis=1) == cell]
        assert 0 < len(own) <= cell_size or len(np.unique(own, axis=0)) == 1
        assert np.count_nonzero(column > 1e-9) - len(own) <= OVERLAP * cell_size + 1


def test_a_cut_follows_a_gap():
    rng = np.random.default_rng(0)
    is_second = np.arange(1000) < 400
    X = rng.normal(size=(1000, 5)) + 10 * is_second[:, None]
    home = build_partition(X, 700, rng, lambda: None).shares(X).toarray().argmax(axis=1)
    assert_array_equal(home == home[0], is_second)
