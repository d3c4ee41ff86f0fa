"""Fast kernel methods with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gramian import _core, kernels
from gramian._pairwise import (
    chi2_kernel,
    cosine_similarity,
    laplacian_kernel,
    linear_kernel,
    polynomial_kernel,
    rbf_kernel,
    sigmoid_kernel,
)

if TYPE_CHECKING:
    from gramian.decomposition import KernelPCA, rbf_kernel_pca
    from gramian.exchange import from_sklearn, patch_sklearn, to_sklearn, unpatch_sklearn
    from gramian.local import LocalClassifier, LocalRegressor
    from gramian.logistic import KernelLogisticRegression
    from gramian.nystroem import Nystroem
    from gramian.ridge import KernelRidge, KernelRidgeCV
    from gramian.search import KernelSearchCV
    from gramian.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

__version__ = "0.2.0"

# These load on first use, because they import scikit-learn, which is slow.
_LAZY_MODULES = {
    "KernelLogisticRegression": "logistic",
    "KernelPCA": "decomposition",
    "KernelRidge": "ridge",
    "KernelRidgeCV": "ridge",
    "KernelSearchCV": "search",
    "LocalClassifier": "local",
    "LocalRegressor": "local",
    "NuSVC": "svm",
    "NuSVR": "svm",
    "Nystroem": "nystroem",
    "OneClassSVM": "svm",
    "SVC": "svm",
    "SVR": "svm",
    "from_sklearn": "exchange",
    "patch_sklearn": "exchange",
    "rbf_kernel_pca": "decomposition",
    "to_sklearn": "exchange",
    "unpatch_sklearn": "exchange",
}

__all__ = [
    "SVC",
    "SVR",
    "KernelLogisticRegression",
    "KernelPCA",
    "KernelRidge",
    "KernelRidgeCV",
    "KernelSearchCV",
    "LocalClassifier",
    "LocalRegressor",
    "NuSVC",
    "NuSVR",
    "Nystroem",
    "OneClassSVM",
    "__version__",
    "build_info",
    "chi2_kernel",
    "cosine_similarity",
    "from_sklearn",
    "kernels",
    "laplacian_kernel",
    "linear_kernel",
    "patch_sklearn",
    "polynomial_kernel",
    "rbf_kernel",
    "rbf_kernel_pca",
    "sigmoid_kernel",
    "to_sklearn",
    "unpatch_sklearn",
]


def build_info() -> dict[str, str | int]:
    """Describe the build that is in use.

    Returns
    -------
    dict
        ``version``; ``instruction_set``, one of ``"baseline"``, ``"avx2"`` and ``"avx512"``; and
        ``threads``, the number that a large call would use now.

    Examples
    --------
    >>> import gramian
    >>> sorted(gramian.build_info())
    ['instruction_set', 'threads', 'version']
    """
    return {
        "version": __version__,
        "instruction_set": _core.instruction_set,
        "threads": _core.available_threads(),
    }


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'gramian' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"gramian.{_LAZY_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
