"""Kernel ridge regression."""

from gramian.ridge._cv import KernelRidgeCV
from gramian.ridge._estimator import KernelRidge

__all__ = ["KernelRidge", "KernelRidgeCV"]
