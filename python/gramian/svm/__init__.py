"""Support vector machines. All five are cases of one dual problem, solved by the core."""

from gramian.svm._classification import SVC, NuSVC
from gramian.svm._one_class import OneClassSVM
from gramian.svm._regression import SVR, NuSVR

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
