"""One of gramian's models, exported to ONNX and run by ONNX Runtime."""

import onnxruntime
from skl2onnx import to_onnx
from sklearn.base import is_classifier

import gramian.onnx


class Exported:
    """Fits `original`, and then predicts from its graph, on as many threads as gramian has."""

    def __init__(self, original):
        self.original = original

    def fit(self, X, y):
        """Fit, convert and load the model."""
        options = {"zipmap": False} if is_classifier(self.original) else None
        graph = to_onnx(self.original.fit(X, y), X[:1], options=options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = gramian.build_info()["threads"]
        self._session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
        self._outputs = [output.name for output in self._session.get_outputs()]
        return self

    def predict(self, X):
        """Return the labels or the targets."""
        return self._session.run(self._outputs[:1], {"X": X})[0].ravel()

    def predict_proba(self, X):
        """Return the probabilities."""
        return self._session.run(self._outputs[1:], {"X": X})[0]
