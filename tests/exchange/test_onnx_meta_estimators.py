"""scikit-learn's meta-estimators around gramian's estimators give the same results in ONNX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runs import assert_agrees, assert_close, run, session
from reference import clusters, gram
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gramian import (
    SVC,
    SVR,
    KernelLogisticRegression,
    KernelSearchCV,
    LocalClassifier,
    Nystroem,
    kernels,
)
from gramian.onnx import to_onnx

TRAINING_ROW_COUNT = 80
# Its labels come from votes, and differ from the argmax of its probabilities.
PLATT_SVC = SVC(probability=True, random_state=0)
MEMBERS = {
    "one_vs_one_svc": SVC(decision_function_shape="ovo"),
    "platt_svc": PLATT_SVC,
    "search_of_pipeline": KernelSearchCV(
        make_pipeline(StandardScaler(), PLATT_SVC), {"svc__C": [1]}, cv=2
    ),
}
WRAPPERS = {
    "sigmoid": lambda member: CalibratedClassifierCV(member, cv=2),
    "isotonic": lambda member: CalibratedClassifierCV(member, cv=2, method="isotonic"),
    "one_vs_rest": OneVsRestClassifier,
    "one_vs_one": OneVsOneClassifier,
    "hard_voting": lambda member: VotingClassifier(
        [("a", member), ("b", "drop"), ("c", LogisticRegression())], weights=[2, 5, 1]
    ),
    "stacking": lambda member: StackingClassifier(
        [("a", member), ("b", LogisticRegression())], member, cv=2, passthrough=True
    ),
    "bagging": lambda member: BaggingClassifier(member, 3, max_features=3, random_state=0),
}
each_problem = pytest.mark.parametrize(
    ("classes", "dtype"), [(["no", "yes"], np.float32), ([-3, 1, 4, 9], np.float64)]
)


def fit_on_overlapping_classes(model, classes, dtype=np.float64):
    """Return a fitted clone of `model`, and rows that include unseen ones."""
    X, y = clusters(200, len(classes), spread=0.5)
    X, y = X.astype(dtype), np.array(classes)[y]
    return clone(model).fit(X[:TRAINING_ROW_COUNT], y[:TRAINING_ROW_COUNT]), X


def assert_all_methods_agree(model, X):
    if not hasattr(model, "predict_proba") and not hasattr(model, "decision_function"):
        assert_array_equal(run(model, X)[0], model.predict(X))
        return
    tolerance = 1e-4 if X.dtype == np.float32 else 1e-7
    assert_agrees(model, X, tolerance)
    has_option = isinstance(
        model, OneVsRestClassifier | StackingClassifier | BaggingClassifier | AdaBoostClassifier
    )
    if has_option and hasattr(model, "predict_proba") and hasattr(model, "decision_function"):
        assert_agrees(model, X, tolerance, raw_scores=True)


@each_problem
@pytest.mark.parametrize("member", MEMBERS)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrapper_matches_python(wrapper, member, classes, dtype):
    model = WRAPPERS[wrapper](MEMBERS[member])
    assert_all_methods_agree(*fit_on_overlapping_classes(model, classes, dtype))


@pytest.mark.parametrize(
    ("classes", "dtype"), [([0, 1], np.float64), (["a", "b", "c"], np.float32)]
)
@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(PLATT_SVC, n_estimators=3, random_state=0),
        CalibratedClassifierCV(SVC(), cv=2, method="temperature"),
        CalibratedClassifierCV(GridSearchCV(PLATT_SVC, {"C": [1]}, cv=2), method="temperature"),
        CalibratedClassifierCV(KernelLogisticRegression(C=1e3), ensemble=False),
        CalibratedClassifierCV(OneVsRestClassifier(PLATT_SVC), cv=2),
        CalibratedClassifierCV(
            make_pipeline(Nystroem(n_components=9, random_state=0), LogisticRegression()), cv=2
        ),
        OneVsRestClassifier(LocalClassifier(SVC(), cell_size=40)),
        OneVsRestClassifier(SVR()),
        OneVsRestClassifier(CalibratedClassifierCV(SVC(), cv=2)),
        StackingClassifier([("a", SVC()), ("b", PLATT_SVC)], cv=2, stack_method="predict"),
        VotingClassifier([("a", PLATT_SVC), ("b", LogisticRegression())], voting="soft"),
        GridSearchCV(OneVsRestClassifier(SVC()), {"estimator__C": [1]}, cv=2),
        make_pipeline(StandardScaler(), OneVsRestClassifier(PLATT_SVC)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_combinations_match_python(model, classes, dtype):
    model, X = fit_on_overlapping_classes(model, classes, dtype)
    if isinstance(model, OneVsRestClassifier) and isinstance(model.estimator, SVR):
        assert_array_equal(run(model, X)[0], model.predict(X))
    else:
        assert_all_methods_agree(model, X)


def test_calibration_of_a_frozen_estimator():
    member, X = fit_on_overlapping_classes(PLATT_SVC, ["a", "b", "c"])
    model, _ = fit_on_overlapping_classes(CalibratedClassifierCV(FrozenEstimator(member)), [*"abc"])
    assert_agrees(model, X)


@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(PLATT_SVC, threshold=0.3, pos_label=0),
        FixedThresholdClassifier(PLATT_SVC, threshold=0.3, response_method="decision_function"),
        FixedThresholdClassifier(SVC(), pos_label=0),
        TunedThresholdClassifierCV(PLATT_SVC, cv=2, response_method="decision_function"),
    ],
)
def test_decision_thresholds(model):
    assert_agrees(*fit_on_overlapping_classes(model, [0, 1]))


@pytest.mark.filterwarnings("ignore:Label .* is present in all training examples")
@pytest.mark.parametrize("member", [SVC(), PLATT_SVC])
def test_multilabel_targets(member):
    X = clusters(100)[0]
    Y = (X[:, :3] > np.median(X[:, :3], axis=0)).astype(int)
    model = MultiOutputClassifier(OneVsRestClassifier(member)).fit(X, Y)
    assert_array_equal(run(model, X)[0], model.predict(X))
    with pytest.raises(ValueError, match=r"StackingClassifier .* multilabel"):
        run(StackingClassifier([("a", model)], model, cv=2, stack_method="predict").fit(X, Y), X)
    Y[:, 2] = 0
    model = OneVsRestClassifier(member).fit(X, Y)
    labels, scores = run(model, X)
    assert_array_equal(labels, model.predict(X))
    assert_close(scores, getattr(model, "predict_proba", model.decision_function)(X))


def test_one_vs_one_with_a_precomputed_kernel():
    X, y = clusters(60, 3)
    K = gram(kernels.RBF(0.3), X, X)
    assert_agrees(OneVsOneClassifier(SVC(kernel="precomputed")).fit(K, y), K)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_classifier_options(dtype):
    model, X = fit_on_overlapping_classes(OneVsRestClassifier(PLATT_SVC), [*"abc"], dtype)
    labels, maps = session(to_onnx(model, X)).run(None, {"X": X})
    assert_array_equal(labels, model.predict(X))
    assert_allclose([list(row.values()) for row in maps], model.predict_proba(X), atol=1e-5)
    assert_array_equal(model.classes_[run(model, X, nocl=True)[0]], model.predict(X))


def test_an_unavailable_method_names_the_wrapper():
    model = OneVsRestClassifier(FixedThresholdClassifier(PLATT_SVC))
    with pytest.raises(ValueError, match=r"OneVsRestClassifier .* FixedThresholdClassifier.decis"):
        run(*fit_on_overlapping_classes(model, [0, 1]))
    model = OneVsRestClassifier(CalibratedClassifierCV(SVC(), cv=2))
    with pytest.raises(ValueError, match=r"OneVsRestClassifier .* raw_scores is True"):
        run(*fit_on_overlapping_classes(model, [0, 1]), raw_scores=True)


def test_a_wrapper_without_gramian_keeps_the_converter_of_skl2onnx():
    model, X = fit_on_overlapping_classes(OneVsRestClassifier(LogisticRegression()), [0, 1, 2])
    assert not any("gramian" in node.name for node in to_onnx(model, X).graph.node)


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostRegressor(SVR(), n_estimators=3, random_state=0),
        BaggingRegressor(SVR(), 3, max_features=3, random_state=0),
        MultiOutputRegressor(SVR()),
        StackingRegressor([("a", SVR()), ("b", Ridge())], SVR(), cv=2),
    ],
)
def test_regressors_match_python(model):
    X = clusters(60)[0].astype(np.float32)
    y = np.sin(X[:, :2] if isinstance(model, MultiOutputRegressor) else X[:, 0])
    assert_agrees(clone(model).fit(X, y), X)
