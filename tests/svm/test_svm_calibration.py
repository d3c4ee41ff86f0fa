"""Probabilities for classes that are too small to cross-validate."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from gramian import SVC


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("sizes", [[1, 2, 4, 9] * 5, [1] * 15, [1, 30, 3] * 4], ids=str)
def test_a_tiny_class_is_probable_near_its_rows(kernel, sizes):
    rng = np.random.default_rng(3)
    centres, classes = rng.normal(size=(len(sizes), 24)), np.arange(len(sizes))
    y = classes.repeat(sizes)
    X = centres[y] + 0.1 * rng.normal(size=(len(y), 24))
    model = SVC(kernel=kernel, C=10, probability=True, random_state=0).fit(X, y)
    probabilities = model.predict_proba(centres + 0.1 * rng.normal(size=centres.shape))
    assert np.array_equal(probabilities.argmax(axis=1), classes)
    assert log_loss(classes, probabilities) < 1


def test_tiny_classes_of_noise_get_no_false_confidence():
    rng = np.random.default_rng(0)
    y = np.arange(36) % 12
    model = SVC(probability=True, random_state=0).fit(rng.normal(size=(36, 20)), y)
    probabilities = model.predict_proba(rng.normal(size=(360, 20)))
    assert log_loss(np.arange(360) % 12, probabilities) < 1.1 * np.log(12)


@pytest.mark.parametrize("C", [1e-3, 1, 1e3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("seed", range(6))
def test_equal_rows_get_the_class_frequencies(seed, class_weight, C):
    y = np.random.default_rng(seed).random(1200) < 0.48
    model = SVC(C=C, gamma=1, class_weight=class_weight, probability=True, random_state=0)
    probability = model.fit(np.ones((1200, 2)), y).predict_proba([[1, 1]])[0, 1]
    assert probability == pytest.approx(y.mean(), abs=0.02)
