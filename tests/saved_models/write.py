"""Save a small fitted model of each estimator, with its outputs, for later versions to open.

Run ``python -m saved_models.write`` in tests/ after adding to `MODELS` or raising the format.
It writes only the files that are missing: an existing file stands for a user's saved model, so it
is never replaced or removed. Use the oldest NumPy that the project supports, since newer versions
read its pickles but not always the reverse.
"""

import pickle
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from saved_models import functions

import gramian
from gramian.kernels import RBF, Chi2, Columns, Linear, Polynomial, Tanimoto

FOLDER = Path(__file__).parent
METHODS = ("predict", "decision_function", "predict_proba", "score_samples", "transform")

_rng = np.random.default_rng(0)
_X = _rng.normal(size=(30, 3)) + np.arange(30)[:, None] % 3
_LABELS = np.array(["low", "middle", "high"])[np.arange(30) % 3]
_TARGETS = np.sin(_X[:, 0]) + _X[:, 1]
_UNITS = np.array([1e3, 1, 1])
_COUNTS = (8 * np.abs(_X)).astype(np.uint8)

MODELS = {
    "SVC": lambda: gramian.SVC(probability=True, random_state=0).fit(_X, _LABELS),
    "SVC-linear-sparse": lambda: gramian.SVC(kernel="linear").fit(sp.csr_array(_X), _LABELS),
    "SVC-precomputed": lambda: gramian.SVC(kernel="precomputed").fit(RBF()(_X), _LABELS),
    "SVC-sparse": lambda: gramian.SVC().fit(sp.csr_matrix(_X * (_X > 0)), _LABELS),
    "SVC-balanced": lambda: gramian.SVC(
        C=0.1, class_weight="balanced", probability=True, random_state=0
    ).fit(_X, np.arange(30) % 6 == 0),
    "SVC-callable": lambda: gramian.SVC(kernel=functions.centred).fit(_X, _LABELS),
    "SVC-callable-sparse": lambda: gramian.SVC(kernel=functions.matrix_product).fit(
        sp.csr_matrix(_X), _LABELS
    ),
    "SVC-object-without-gamma": lambda: gramian.SVC(kernel=RBF()).fit(_X, _LABELS),
    "SVR-objects-without-gamma": lambda: gramian.SVR(kernel=Polynomial() + Chi2()).fit(
        np.abs(_X), _TARGETS
    ),
    "SVC-laplacian-scale": lambda: gramian.SVC(kernel="laplacian").fit(_X, _LABELS),
    "NuSVC": lambda: gramian.NuSVC(kernel="poly", coef0=1).fit(_X, _LABELS == "low"),
    "SVR": lambda: gramian.SVR(kernel=0.5 * RBF(sigma=2) + Linear()).fit(_X, _TARGETS),
    "SVR-columns": lambda: gramian.SVR(
        kernel=Columns(RBF([0.5, 2]), [2, 0]) * Columns(Tanimoto(), slice(1, None)) + 1
    ).fit(_X, _TARGETS),
    "NuSVR": lambda: gramian.NuSVR(kernel="matern").fit(_X, _TARGETS),
    "OneClassSVM": lambda: gramian.OneClassSVM(nu=0.2).fit(_X),
    "KernelPCA": lambda: gramian.KernelPCA(4, kernel="rbf", fit_inverse_transform=True).fit(_X),
    "KernelPCA-fixed-point": lambda: gramian.KernelPCA(
        4, kernel="rbf", pre_image="fixed_point"
    ).fit(_X),
    "KernelPCA-linear": lambda: gramian.KernelPCA(fit_inverse_transform=True).fit(_X),
    "KernelRidge": lambda: gramian.KernelRidge(kernel="rbf", fit_intercept=True).fit(_X, _TARGETS),
    "KernelRidge-landmarks": lambda: gramian.KernelRidge(
        kernel="laplacian", n_components=10, random_state=0
    ).fit(sp.csr_array(_X), _TARGETS),
    "KernelRidge-linear": lambda: gramian.KernelRidge().fit(_X, _TARGETS),
    "KernelRidge-callable": lambda: gramian.KernelRidge(kernel=functions.gaussian).fit(
        _COUNTS.astype(float), _TARGETS
    ),
    "KernelRidge-precomputed": lambda: gramian.KernelRidge(kernel="precomputed").fit(
        RBF()(_X), np.c_[_TARGETS, _X[:, 2]]
    ),
    "KernelPCA-callable": lambda: gramian.KernelPCA(
        2, kernel=functions.of_rows, kernel_params={"width": 3}, fit_inverse_transform=True
    ).fit(_X),
    "KernelPCA-sparse": lambda: gramian.KernelPCA(2, kernel="rbf", pre_image="fixed_point").fit(
        sp.csr_matrix(_X)
    ),
    "KernelRidge-features": lambda: gramian.KernelRidge(kernel="poly", degree=2).fit(
        _X * _UNITS, _TARGETS
    ),
    "KernelRidgeCV": lambda: gramian.KernelRidgeCV(
        kernel="rbf", fit_intercept=True, alpha_per_target=True, store_cv_results=True
    ).fit(_X, np.c_[_TARGETS, np.arange(30) % 2], sample_weight=np.arange(30) % 4),
    "KernelLogisticRegression-features": lambda: gramian.KernelLogisticRegression(
        kernel=2 * Linear()
    ).fit(_X, _LABELS),
    "Nystroem-features": lambda: gramian.Nystroem("linear", n_components=5, random_state=0).fit(
        _X * _UNITS**3
    ),
    "Nystroem": lambda: gramian.Nystroem(n_components=10, random_state=0).fit(_X),
    "KernelLogisticRegression": lambda: gramian.KernelLogisticRegression().fit(_X, _LABELS),
    "LocalClassifier": lambda: gramian.LocalClassifier(
        gramian.SVC(probability=True), cell_size=8
    ).fit(_X, _LABELS),
    "LocalClassifier-default": lambda: gramian.LocalClassifier(cell_size=20).fit(
        _X * _UNITS, _LABELS == "low"
    ),
    "LocalRegressor-one-cell": lambda: gramian.LocalRegressor(gramian.SVR()).fit(_X, _TARGETS),
    "LocalRegressor-sparse": lambda: gramian.LocalRegressor(
        gramian.KernelRidge(kernel="rbf"), cell_size=12
    ).fit(sp.csr_array(_X * (_X > 0)), np.c_[_TARGETS, _X[:, 2]]),
    "KernelSearchCV": lambda: gramian.KernelSearchCV(
        gramian.SVC(), [{"C": [1, 10]}, {"kernel": ["poly", RBF(sigma=2)]}], cv=2
    ).fit(_X, _LABELS),
    "KernelSearchCV-no-grid": lambda: gramian.KernelSearchCV(gramian.SVC(), cv=2).fit(_X, _LABELS),
    "KernelSearchCV-metrics": lambda: gramian.KernelSearchCV(
        gramian.SVR(), {"C": [1, 10]}, scoring=["r2", "explained_variance"], refit="r2", cv=2
    ).fit(_X, _TARGETS),
}


def outputs(model, queries):
    """Return the result of each method that the model has."""
    results = {name: getattr(model, name)(queries) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "inverse_transform"):
        results["inverse_transform"] = model.inverse_transform(results["transform"])
    if hasattr(model, "scorer_"):
        targets = np.resize(getattr(model, "classes_", _TARGETS), len(queries))
        results["score"] = np.array(model.score(queries, targets))
    return results


def queries_for(name, model, count=8):
    """Return rows that the model can take."""
    rows = np.random.default_rng(1).normal(0.5, size=(count, model.n_features_in_))
    if name == "KernelRidge-callable":
        return (16 * np.abs(rows)).astype(np.uint8)
    if getattr(model, "scale_", None) is not None:
        return rows * _UNITS
    return np.abs(rows) if name == "SVR-objects-without-gamma" else rows


def main():
    version = gramian.SVC().__getstate__()["_format_version"]
    folder = FOLDER if version == 1 else FOLDER / f"format-{version}"
    folder.mkdir(exist_ok=True)
    for name, fit in MODELS.items():
        if not (path := folder / f"{name}.pickle").exists():
            model = fit()
            queries = queries_for(name, model)
            path.write_bytes(pickle.dumps((model, queries, outputs(model, queries)), protocol=4))


if __name__ == "__main__":
    main()
