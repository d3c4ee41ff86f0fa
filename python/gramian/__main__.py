"""A demo: an SVM and a kernel PCA on handwritten digits, beside scikit-learn's."""

from collections.abc import Callable
from functools import partial
from timeit import repeat
from typing import Any

import sklearn.decomposition
import sklearn.svm
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import train_test_split

import gramian

_GAMMA = 0.001
_COMPONENTS = 30


def _seconds(call: Callable[[], object]) -> float:
    return min(repeat(call, number=1, repeat=5))


def _line(task: str, ours: str, theirs: str, speedup: str = "") -> None:
    print(f"{task:<30}{ours:>10}{theirs:>15}{speedup:>11}".rstrip(), flush=True)


def _compare_times(models: list[Any], method: str, *arguments: Any) -> None:
    ours, theirs = (_seconds(partial(getattr(model, method), *arguments)) for model in models)
    _line(f"  {method}", f"{1e3 * ours:.1f} ms", f"{1e3 * theirs:.1f} ms", f"{theirs / ours:.1f}x")


def main() -> None:
    """Train both libraries' models, and print their times and their accuracy on held-out digits."""
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    print(
        "gramian {version} ({instruction_set}, threads: {threads})".format(**gramian.build_info())
    )
    print(f"Handwritten digits of 8 x 8 pixels: {len(X):,} to train on, {len(X_test)} to test\n")

    _line("SVC", "gramian", "scikit-learn", "speed-up")
    models = [module.SVC(C=10, gamma=_GAMMA) for module in (gramian, sklearn.svm)]
    _compare_times(models, "fit", X, y)
    _compare_times(models, "predict", X_test)
    _line("  accuracy", *(f"{model.score(X_test, y_test):.2%}" for model in models))

    print(f"\nKernelPCA, {_COMPONENTS} components")
    models = [
        gramian.KernelPCA(_COMPONENTS, kernel="rbf", gamma=_GAMMA),
        # ARPACK is faster here than scikit-learn's default solver.
        sklearn.decomposition.KernelPCA(
            _COMPONENTS, kernel="rbf", gamma=_GAMMA, eigen_solver="arpack"
        ),
    ]
    _compare_times(models, "fit", X)
    _compare_times(models, "transform", X_test)
    scores = (
        LinearDiscriminantAnalysis().fit(pca.transform(X), y).score(pca.transform(X_test), y_test)
        for pca in models
    )
    _line("  accuracy, linear classifier", *(f"{score:.2%}" for score in scores))


if __name__ == "__main__":
    main()
