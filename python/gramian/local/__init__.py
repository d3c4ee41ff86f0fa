"""Local models: the input space is cut into cells, and each has an exact model of its own."""

from gramian.local._classifier import LocalClassifier
from gramian.local._regressor import LocalRegressor

__all__ = ["LocalClassifier", "LocalRegressor"]
