"""ONNX Runtime gives our answers."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from onnx_runs import assert_agrees, assert_close, run, session
from reference import KERNELS, NON_NEGATIVE, SHIFT_INVARIANT, clusters, dense, gram
from skl2onnx import get_latest_tested_opset_version, get_model_alias, to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gramian
from gramian import (
    SVC,
    SVR,
    KernelLogisticRegression,
    KernelPCA,
    KernelRidge,
    KernelSearchCV,
    Nystroem,
    kernels,
)
from gramian._base.estimator import KernelEstimator
from gramian._gram.specification import TRAITS
from gramian._runtime import tuning
from gramian.onnx._kernels import FORMULAS

ESTIMATORS = [
    cls
    for cls in (getattr(gramian, name) for name in gramian.__all__)
    if isinstance(cls, type) and issubclass(cls, KernelEstimator)
]
TABLE_KERNELS = {
    "gammas": kernels.RBF([0.3, 0, 0.1, 1]) + kernels.Matern([0.3, 0.2, 0, 1], nu=0.5),
    "other_gammas": kernels.Laplacian([0.3, 0, 0.1, 1]) * kernels.Chi2([0.1, 0.2, 0, 0.3]),
    "columns": kernels.Columns(kernels.RBF([0.2, 1]), [3, 0])
    + 0.1
    * kernels.Columns(kernels.Linear(), slice(1, 3))
    * kernels.Columns(kernels.Cosine(), [0, 2])
    + 0.7,
    "root": kernels.Polynomial(0.5, 0.3, 1.0),
    "nearly_one": (1 + 1e-8) * kernels.RBF(0.3),
}


def kernel_values(kernel, X, Y):
    """Return the graph's K(X, Y), through a map whose weights are set to the identity."""
    model = Nystroem(kernel, n_components=Y.shape[0]).fit(Y)
    assert model._feature_weights is None
    model.normalization_ = np.eye(Y.shape[0])[model.component_indices_]
    return run(model, X)[0]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(tuning, "ONNX_BLOCK_VALUES", 500)
    monkeypatch.setattr(tuning, "ONNX_FEWEST_ROWS", 7)


@pytest.fixture
def sparse_storage(monkeypatch):
    monkeypatch.setattr(tuning, "ONNX_SPARSE_SHARE", 0.5)
    monkeypatch.setattr(tuning, "ONNX_DENSIFIED_VALUES", 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("cls", ESTIMATORS)
def test_every_estimator(cls, kernel, dtype, small_blocks):
    X, y = clusters(100, 3)
    if kernel == "precomputed":
        X = gram(kernels.RBF(0.3), X, X[:60])
    X = X.astype(dtype)
    extra = {"n_components": 3} if cls in (Nystroem, KernelPCA) else {}
    assert_agrees(cls(kernel=kernel, **extra).fit(X[:60], y[:60]), X[60:])


def test_every_estimator_has_a_converter():
    for cls in (getattr(gramian, name) for name in gramian.__all__):
        assert not hasattr(cls, "fit") or get_model_alias(cls).startswith("Gramian")


def test_every_kernel_has_a_formula():
    assert FORMULAS.keys() == TRAITS.keys() - {"constant"}


@pytest.mark.parametrize("name", [*KERNELS, *TABLE_KERNELS])
@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_every_kernel(name, storage, small_blocks, request):
    kernel = TABLE_KERNELS[name] if name in TABLE_KERNELS else KERNELS[name](2)
    X = clusters(50)[0]
    X = np.abs(X) if name in (*NON_NEGATIVE, *TABLE_KERNELS) else X
    X[:, 1:] *= np.random.default_rng(0).random((50, 3)) < 0.3
    X[0] = 0
    Y = X[:30]
    if storage == "sparse":
        request.getfixturevalue("sparse_storage")
        Y = sp.csr_matrix(Y)
    assert_close(kernel_values(kernel, X, Y), gram(kernel, X, Y), 1e-13)


@pytest.mark.parametrize("name", SHIFT_INVARIANT)
@pytest.mark.parametrize("layout", ["offset", "far_clusters", "rare_large_column"])
def test_distances_far_from_the_origin(name, layout, sparse_storage):
    X, y = clusters(60, 3)
    if layout == "rare_large_column":
        X[:, 0] = (X[:, 0] + 1e9) * (y == 0)
    else:
        X += 1e9 * (1 if layout == "offset" else y[:, None])
    kernel = KERNELS[name](2)
    assert_close(kernel_values(kernel, X, X[:40]), gram(kernel, X, X[:40]), 1e-12)


@pytest.mark.parametrize(
    "model", [SVC(), SVC(kernel="linear"), KernelPCA(2), KernelRidge(kernel="rbf")]
)
def test_float32_rows_far_from_the_origin(model):
    X, y = clusters(100, 3)
    X = (X + 1e4).astype(np.float32)
    assert_agrees(model.fit(X[:60], y[:60]), X[60:])


@pytest.mark.parametrize("break_ties", [True, False])
@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_tied_votes(break_ties, shape):
    X, y = clusters(600, 7, spread=0.1)
    model = SVC(C=10, break_ties=break_ties, decision_function_shape=shape).fit(X[:200], y[:200])
    assert_agrees(model, X)
    labels = model.predict(X)
    assert (labels != model.set_params(break_ties=not break_ties).predict(X)).sum() > 5


@pytest.mark.parametrize("break_ties", [True, False])
def test_a_decision_value_of_exactly_zero(break_ties):
    model = SVC(kernel="linear", break_ties=break_ties).fit([[-1.0], [1.0]], ["a", "b"])
    assert model.decision_function([[0.0]]) == 0
    assert_agrees(model, np.array([[0.0], [1.0]]))


@pytest.mark.parametrize("raw_scores", [False, True])
@pytest.mark.parametrize(("classes", "weights"), [(2, None), (5, None), (3, {0: 0}), (5, {2: 0})])
@pytest.mark.parametrize(
    "model", [SVC(probability=True, random_state=0), KernelLogisticRegression()]
)
def test_probabilities(model, classes, weights, raw_scores, small_blocks):
    X, y = clusters(100, classes)
    model.set_params(class_weight=weights).fit(X[:70], y[:70])
    assert_agrees(model, X, raw_scores=raw_scores)


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Polynomial(3, 0.1, 1.0),
        kernels.Polynomial(2, 0.1, 0.0),
        2 * kernels.Linear() + 3,
        kernels.Columns(kernels.Polynomial(2, 0.5, 2.0), [3, 0])
        * (kernels.Columns(kernels.Linear(), [1, 2]) + 1),
    ],
)
def test_weights_on_explicit_features(kernel):
    X, y = clusters(150, 3)
    X[:, 0] *= 1e4
    model = KernelRidge(kernel=kernel, fit_intercept=True).fit(X[:100], np.eye(3)[y[:100]])
    assert model._feature_weights is not None
    assert_agrees(model, X)


@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(kernel="rbf", n_components=10, random_state=0),
        KernelRidge(),
        KernelLogisticRegression(n_components=10, random_state=0),
        KernelPCA(5),
        SVC(),
        SVC(kernel="linear"),
        SVR(epsilon=100),
    ],
)
def test_models_of_wide_sparse_rows(model, sparse_storage):
    X = sp.random(60, 400, 0.01, "csr", random_state=0)
    assert_agrees(model.fit(X[:40], np.arange(40) % 4), dense(X))


def test_an_intercept_too_small_for_float32():
    X, y = clusters()
    assert_agrees(KernelRidge(kernel="rbf", fit_intercept=True).fit(X, 1e-60 * y), X)


def test_a_model_of_texts_stays_sparse():
    rng = np.random.default_rng(0)
    entries = rng.random(3000), (np.arange(3000) // 10, rng.integers(30_000, size=3000))
    X = sp.csr_array(entries, (300, 30_000))
    exported = to_onnx(SVC().fit(X, np.arange(300) % 2), dense(X[:1]))
    assert exported.ByteSize() < 8 * 300 * 30_000 / 50


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 50])
def test_any_number_of_rows(rows, small_blocks):
    X, y = clusters(50, 3)
    kernel = kernels.Matern(nu=0.5) + kernels.Laplacian()
    model = SVC(kernel=kernel, probability=True).fit(X, y)
    labels, found = session(to_onnx(model, X, options={"zipmap": False})).run(None, {"X": X[:rows]})
    np.testing.assert_array_equal(labels, model.predict(X)[:rows])
    np.testing.assert_allclose(found, model.predict_proba(X)[:rows], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "opset", "ir_version"),
    [(SVC(probability=True), 13, 7), (gramian.LocalClassifier(SVC(), cell_size=30), 16, 8)],
)
def test_the_default_is_the_lowest_opset_and_ir_version(model, opset, ir_version):
    X, y = clusters(90, 3)
    pipeline = make_pipeline(StandardScaler(), model).fit(X, y)
    exported = gramian.onnx.to_onnx(pipeline, X)
    assert {entry.version for entry in exported.opset_import if not entry.domain} == {opset}
    assert exported.ir_version == ir_version
    np.testing.assert_array_equal(session(exported).run(None, {"X": X})[0], pipeline.predict(X))
    with pytest.raises(ValueError, match=f"target_opset >= {opset}, got {opset - 1}"):
        gramian.onnx.to_onnx(pipeline, X, target_opset=opset - 1)


@pytest.mark.parametrize("opset", [13, 18, 21, get_latest_tested_opset_version()])
def test_opsets(opset):
    X, y = clusters(50, 3)
    kernel = sum(KERNELS[name](2) for name in KERNELS)
    assert_agrees(SVC(kernel=kernel, probability=True).fit(abs(X), y), abs(X), target_opset=opset)


@pytest.mark.parametrize(
    "names",
    [
        np.array(["é", "b", "c"]),
        np.array(["a", "b", "c"], object),
        np.array([-5, 2**40, 7]),
        np.array([1.0, 4.0, 2.0]),
        np.array([True, False, True]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_labels_and_the_default_map(names, dtype):
    X, y = clusters(60, 3)
    X = X.astype(dtype)
    model = KernelLogisticRegression().fit(X, names[y])
    labels, maps = session(to_onnx(model, X)).run(None, {"X": X})
    assert labels.tolist() == model.predict(X).tolist()
    found = np.array([[row[label] for label in model.classes_.tolist()] for row in maps])
    assert_close(found, model.predict_proba(X), 1e-6)


def test_options():
    X, y = clusters(60, 3)
    model = SVC().fit(X, np.array(["a", "b", "c"])[y])
    scores = model.decision_function(X)
    assert_close(session(to_onnx(model, X)).run(None, {"X": X})[1], scores)
    assert_close(np.column_stack(run(model, X, zipmap="columns")[1:]), scores)
    np.testing.assert_array_equal(run(model, X, nocl=True)[0], scores.argmax(axis=1))
    assert run(model, X, output_class_labels=True)[2].tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="one for each pair"):
        run(model.set_params(decision_function_shape="ovo"), X, zipmap="columns")
    with pytest.raises(NameError, match="return_std"):
        run(KernelRidge().fit(X, y), X, return_std=True)
    with pytest.raises(RuntimeError, match="Exp"):
        to_onnx(model, X, black_op={"Exp"})
    with pytest.raises(ValueError, match="target_opset >= 13"):
        to_onnx(model, X, target_opset=12)


@pytest.mark.parametrize("raw_scores", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), KernelPCA(3, kernel="rbf"), SVC(probability=True)),
        KernelSearchCV(SVC(probability=True), {"C": [1, 10]}, cv=2),
        KernelSearchCV(
            make_pipeline(StandardScaler(), SVC(probability=True)), {"svc__C": [1]}, cv=2
        ),
        make_pipeline(
            StandardScaler(), KernelSearchCV(KernelLogisticRegression(), {"C": [1]}, cv=2)
        ),
        KernelSearchCV(LogisticRegression(), {"C": [1]}, cv=2),
        GridSearchCV(SVC(probability=True), {"C": [1, 10]}, cv=2),
    ],
)
def test_pipelines_and_searches(model, raw_scores):
    X, y = clusters(60, 3)
    model.fit(X, np.array(["a", "b", "c"])[y])
    assert_agrees(model, X, 1e-7, raw_scores=raw_scores)
    X = X.astype(np.float32)
    labels, maps = session(to_onnx(model, X)).run(None, {"X": X})
    assert labels.tolist() == model.predict(X).tolist()
    assert list(maps[0]) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(Nystroem(n_components=9, random_state=0), LogisticRegression()),
        CalibratedClassifierCV(SVC(), cv=2),
        VotingRegressor([("svr", SVR()), ("ridge", KernelRidge())]),
        KernelSearchCV(SVR(), {"C": [1, 10]}, cv=2),
    ],
)
def test_inside_other_estimators(model):
    X, y = clusters(60)
    assert_agrees(model.fit(X, y), X.astype(np.float32))


def test_data_frames():
    X, y = clusters(60, 3)
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(a=(3 * X[:, 0]).astype(np.int64))
    model = SVC(kernel=kernels.Columns(kernels.RBF(), ["d", "a"])).fit(frame, y)
    assert_agrees(model, frame)
    with pytest.raises(ValueError, match="order"):
        to_onnx(model, frame[[*"dcba"]])
    frame["a"] = np.array(["x", "y"])[y % 2]
    with pytest.raises(ValueError, match="numbers, but input 'a'"):
        to_onnx(model, frame)
    encoder = make_column_transformer((OneHotEncoder(), ["a"]), ("passthrough", [*"bcd"]))
    pipeline = make_pipeline(encoder, SVC()).fit(frame, y)
    np.testing.assert_array_equal(run(pipeline, frame)[0], pipeline.predict(frame))


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_what_cannot_be_converted(cls):
    X, y = clusters(120)
    with pytest.raises(NotFittedError):
        to_onnx(cls(), X)
    with pytest.raises(ValueError, match="kernel is a callable"):
        to_onnx(cls(kernel=lambda A, B: gram(kernels.RBF(1), A, B)).fit(X, y), X)
    with pytest.raises(ValueError, match="has 3 features"):
        to_onnx(cls().fit(X, y), X[:, :3])


def test_other_refusals(monkeypatch):
    X, y = clusters()
    with pytest.raises(ValueError, match="Scale the features"):
        to_onnx(SVC(kernel="cosine").fit(1e-170 * X, y), X)
    with pytest.raises(ValueError, match="refit=False"):
        to_onnx(KernelSearchCV(SVC(), {"C": [1]}, refit=False).fit(X, y), X)
    model = SVC().fit(X, y.astype("datetime64[D]"))
    with pytest.raises(ValueError, match="nocl"):
        to_onnx(model, X)
    monkeypatch.setattr("gramian.onnx._graph._MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="ONNX model ends at"):
        to_onnx(model, X, options={"nocl": True})
