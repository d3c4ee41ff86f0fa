"""Converts a model to ONNX, runs it, and compares the results with the model's own."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

pytest.importorskip("onnxruntime")

import onnx
import onnxruntime

from gramian.onnx import to_onnx


def session(exported):
    onnx.checker.check_model(exported, full_check=True)
    assert {entry.domain for entry in exported.opset_import} <= {"", "ai.onnx.ml"}
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), settings)


def run(model, X, target_opset=None, **options):
    if is_classifier(model):
        options = {"zipmap": False} | options
    if options and isinstance(model, Pipeline):  # which does not hand on all of its own
        options = {id(model[-1]): options}
    exported = to_onnx(model, X, options=options or None, target_opset=target_opset)
    if isinstance(X, pd.DataFrame):
        return session(exported).run(None, {name: X[[name]].to_numpy() for name in X})
    return session(exported).run(None, {"X": X})


def assert_close(found, expected, tolerance=1e-11):
    expected = np.asarray(expected).reshape(len(expected), -1)
    assert found.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


def decision_values(model, X):
    values = model.decision_function(X)
    return np.column_stack([-values, values]) if values.ndim == 1 else values


def assert_agrees(model, X, tolerance=None, **settings):
    *labels, values = run(model, X, **settings)
    if labels:
        np.testing.assert_array_equal(labels[0].ravel(), model.predict(X))
    if hasattr(model, "predict_proba") and not settings.get("raw_scores"):
        expected = model.predict_proba(X)
    elif is_classifier(model):
        expected = decision_values(model, X)
    else:
        names = ("decision_function", "predict", "transform")
        expected = next(getattr(model, name) for name in names if hasattr(model, name))(X)
    is_float32 = np.asarray(X).dtype == np.float32
    assert values.dtype == (np.float32 if is_float32 else np.float64)
    assert_close(values, expected, tolerance or (2e-5 if is_float32 else 1e-11))
