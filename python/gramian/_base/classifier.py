"""What all classifiers share."""

from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from gramian._base.targets import decode_byte_labels, has_byte_labels
from gramian._types import MatrixLike


class Classifier(ClassifierMixin):  # type: ignore[misc]
    """A classifier whose `score` also takes labels of bytes, which scikit-learn's rejects."""

    def score(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> float:
        """Return the accuracy of the predictions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        predictions = self.predict(X)
        if (has_bytes := has_byte_labels(predictions)) != has_byte_labels(y):
            raise ValueError(
                f"y and classes_ must both hold bytes or neither, but only "
                f"{'classes_' if has_bytes else 'y'} does. Pass labels of the type that fit got."
            )
        if has_bytes:
            y, predictions = decode_byte_labels(y), decode_byte_labels(predictions)
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))
