"""Fixtures for the tests of local models."""

import pytest
from sklearn.base import clone


@pytest.fixture
def quick_tuning(monkeypatch):
    """Give the default estimator fixed parameters, where its tuning is not under test."""

    def set_fixed_parameters(model, *pilot_cells):
        penalty = {"C": 10} if hasattr(model, "C") else {"alpha": 0.1}
        return clone(model).set_params(gamma=0.1, **penalty)

    monkeypatch.setattr("gramian.local._training.tune_default", set_fixed_parameters)
