"""What a workload is, and how to set one up for each kind of model.

Nothing here imports a contender: a `Call` names it, and only its own process loads it.
"""

from dataclasses import dataclass, field
from pkgutil import resolve_name

from benchmarks.data import Data

OURS = "gramian"
PEERS = ("python", "numpy", "scikit-learn", "intelex", "himalaya")
# The peers that join if they are installed, with their modules.
OPTIONAL_PEERS = {"intelex": "sklearnex", "himalaya": "himalaya", "onnxruntime": "onnxruntime"}
# Shown beside the peers, but not counted among them: NumPy's bare X @ Y.T, GridSearchCV over
# gramian's own estimator, its model in ONNX Runtime, and another version of gramian.
YARDSTICKS = ("product", "grid-search", "onnxruntime", "baseline")


class Call:
    """A call, to be made later, of the class or function with this dotted name."""

    def __init__(self, name, /, *arguments, **keywords):
        self.name, self.arguments, self.keywords = name, arguments, keywords

    def __call__(self):
        """Make the call, after those among its arguments."""
        keywords = {key: _made(value) for key, value in self.keywords.items()}
        return resolve_name(self.name)(*map(_made, self.arguments), **keywords)


def _made(value):
    return value() if isinstance(value, Call) else value


def _function(name, **keywords):
    return Call("functools.partial", Call("pkgutil.resolve_name", name), **keywords)


def _pipeline(*steps):
    return Call("sklearn.pipeline.make_pipeline", *steps)


@dataclass(frozen=True)
class Workload:
    """One job, and each contender's way to do it."""

    name: str
    data: Data
    # By label: a library's name, then optionally a space and one of its settings.
    contenders: dict[str, Call]
    steps: tuple[str, ...]  # methods of the model, "K(X)" or "K(X, Y)"
    check: str  # a function in checks.py
    parameters: dict  # for the check
    targets: dict[str, float] = field(default_factory=dict)  # the speed-up to reach, by step


def library(label):
    """Return the library in a contender's label."""
    return label.split()[0]


def gram(name, data, kernel, targets=None, *, python=False):
    """Return a workload of Gram matrices."""
    function = {"cosine": "cosine_similarity"}.get(kernel, f"{kernel}_kernel")
    settings = {} if kernel in ("linear", "cosine") else {"gamma": 1 / data.features}
    modules = {OURS: "gramian", "scikit-learn": "sklearn.metrics.pairwise"}
    if python:
        modules["python"] = "benchmarks.pure_python"
    if data.density is None and kernel not in ("chi2", "cosine"):
        modules["numpy"] = "benchmarks.with_numpy"
    contenders = {
        label: _function(f"{module}.{function}", **settings) for label, module in modules.items()
    }
    if data.density is None:
        contenders["product"] = _function("benchmarks.with_numpy.linear_kernel")
    parameters = settings | {"kernel": kernel}
    return Workload(name, data, contenders, ("K(X)", "K(X, Y)"), "gram", parameters, targets or {})


def svm(name, data, model, targets=None, *, steps=("fit", "predict"), python=False, **parameters):
    """Return a workload for one of the five SVMs."""
    modules = {OURS: "gramian", "scikit-learn": "sklearn.svm"}
    if model != "OneClassSVM":
        modules["intelex"] = "sklearnex.svm"
    if python:
        modules |= {"python": "benchmarks.pure_python", "numpy": "benchmarks.with_numpy"}
    contenders = {label: Call(f"{path}.{model}", **parameters) for label, path in modules.items()}
    if (kernel := parameters.get("kernel")) in ("laplacian", "chi2"):  # which LIBSVM lacks
        function = _function(f"sklearn.metrics.pairwise.{kernel}_kernel", gamma=parameters["gamma"])
        contenders.pop("intelex", None)
        contenders["scikit-learn"] = Call(
            f"sklearn.svm.{model}", **parameters | {"kernel": function}
        )
    if kernel == "precomputed":  # which intelex hands to scikit-learn
        contenders.pop("intelex", None)
    check = "one_class" if model == "OneClassSVM" else model[-3:].lower()
    return Workload(name, data, contenders, steps, check, parameters, targets or {})


def exported(name, data, model, step="predict", **parameters):
    """Return a workload of predictions by one model, here and in ONNX Runtime."""
    ours = Call(f"gramian.{model}", **parameters)
    contenders = {OURS: ours, "onnxruntime": Call("benchmarks.with_onnx.Exported", ours)}
    return Workload(name, data, contenders, (step,), "exported", {"step": step})


def local(name, data, **parameters):
    """Return a workload of SVMs in cells, which no peer has."""
    kind, model = ("Classifier", "SVC") if data.classes else ("Regressor", "SVR")
    ours = Call(f"gramian.Local{kind}", Call(f"gramian.{model}", **parameters))
    return Workload(name, data, {OURS: ours}, ("fit", "predict"), kind.lower(), {})


def kernel_pca(name, data, n_components, gamma, targets=None):
    """Return a kernel PCA workload, against each of scikit-learn's partial solvers."""
    settings = {"n_components": n_components, "gamma": gamma}
    contenders = {OURS: Call("gramian.KernelPCA", kernel="rbf", **settings)}
    for solver in ("arpack", "randomized"):
        contenders[f"scikit-learn {solver}"] = Call(
            "sklearn.decomposition.KernelPCA", kernel="rbf", eigen_solver=solver, **settings
        )
    if data.density is None:
        contenders["numpy"] = Call("benchmarks.with_numpy.KernelPCA", **settings)
    steps = ("fit", "transform")
    return Workload(name, data, contenders, steps, "kernel_pca", {"gamma": gamma}, targets or {})


def ridge(name, data, alpha, gamma, targets=None):
    """Return a workload of exact kernel ridge."""
    settings = {"alpha": alpha, "gamma": gamma}
    contenders = {
        OURS: Call("gramian.KernelRidge", kernel="rbf", **settings),
        "scikit-learn": Call("sklearn.kernel_ridge.KernelRidge", kernel="rbf", **settings),
    }
    if data.density is None:
        contenders["numpy"] = Call("benchmarks.with_numpy.KernelRidge", **settings)
    return Workload(name, data, contenders, ("fit", "predict"), "exact_ridge", {}, targets or {})


def ridge_cv(name, data, alphas, gamma, targets=None):
    """Return a workload that finds an alpha for each target. himalaya's default is five folds."""
    settings = {"kernel": "rbf", "kernel_params": {"gamma": gamma}}
    contenders = {
        OURS: Call("gramian.KernelRidgeCV", alphas, alpha_per_target=True, **settings),
        "himalaya": Call("himalaya.kernel_ridge.KernelRidgeCV", alphas, **settings),
    }
    return Workload(name, data, contenders, ("fit", "predict"), "regressor", {}, targets or {})


def _nystroem(module, n_components, gamma):
    return Call(f"{module}.Nystroem", n_components=n_components, gamma=gamma, random_state=0)


def nystroem(name, data, n_components, gamma):
    """Return a workload for the Nystroem feature map."""
    modules = {OURS: "gramian", "scikit-learn": "sklearn.kernel_approximation"}
    contenders = {label: _nystroem(path, n_components, gamma) for label, path in modules.items()}
    return Workload(name, data, contenders, ("fit", "transform"), "features", {"gamma": gamma})


def landmark_ridge(name, data, n_components, alpha, gamma, targets=None):
    """Return a workload of ridge on landmarks, against Nystroem and Ridge."""
    settings = {"kernel": "rbf", "gamma": gamma, "n_components": n_components, "random_state": 0}
    contenders = {
        OURS: Call("gramian.KernelRidge", alpha=alpha, **settings),
        "scikit-learn": _pipeline(
            _nystroem("sklearn.kernel_approximation", n_components, gamma),
            Call("sklearn.linear_model.Ridge", alpha=alpha, fit_intercept=False, copy_X=False),
        ),
    }
    return Workload(name, data, contenders, ("fit", "predict"), "regressor", {}, targets or {})


def logistic(name, data, n_components, C, gamma, targets=None, *, exact=False):
    """Return a workload of logistic regression, against Nystroem and LogisticRegression."""
    landmarks = {} if exact else {"n_components": n_components, "random_state": 0}
    contenders = {
        OURS: Call("gramian.KernelLogisticRegression", C=C, gamma=gamma, **landmarks),
        "scikit-learn": _pipeline(
            _nystroem("sklearn.kernel_approximation", n_components, gamma),
            Call("sklearn.linear_model.LogisticRegression", C=C, max_iter=1_000),
        ),
    }
    steps = ("fit", "predict_proba")
    return Workload(name, data, contenders, steps, "classifier", {}, targets or {})


def linear_logistic(name, data, targets=None):
    """Return a workload of linear logistic regression, where the peer's `tol` reaches our loss."""
    contenders = {
        OURS: Call("gramian.KernelLogisticRegression", kernel="linear"),
        "scikit-learn": Call("sklearn.linear_model.LogisticRegression", tol=1e-6, max_iter=5_000),
    }
    steps = ("fit", "predict_proba")
    return Workload(name, data, contenders, steps, "classifier", {}, targets or {})


def search(name, data, model, grid, targets=None, *, scaled=False):
    """Return a workload of a five-fold grid search, bare or behind a StandardScaler."""
    ours, theirs = Call(f"gramian.{model}"), Call(f"sklearn.svm.{model}")
    if scaled:
        scaler = Call("sklearn.preprocessing.StandardScaler")
        ours, theirs = _pipeline(scaler, ours), _pipeline(scaler, theirs)
        grid = {f"{model.lower()}__{key}": values for key, values in grid.items()}
    contenders = {
        OURS: Call("gramian.KernelSearchCV", ours, grid, cv=5),
        "scikit-learn": Call("sklearn.model_selection.GridSearchCV", theirs, grid, cv=5, n_jobs=-1),
        "grid-search": Call("sklearn.model_selection.GridSearchCV", ours, grid, cv=5, n_jobs=-1),
    }
    return Workload(name, data, contenders, ("fit",), "search", {}, targets or {})
