"""Kernel logistic regression."""

from gramian.logistic._estimator import KernelLogisticRegression

__all__ = ["KernelLogisticRegression"]
