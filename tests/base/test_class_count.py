"""A classifier with too many classes raises `MemoryError` before it allocates the model."""

import numpy as np
import pytest
from probes import peak_memory

from gramian import SVC, KernelLogisticRegression, LocalClassifier
from gramian._runtime import tuning

X = np.random.default_rng(0).normal(size=(100_000, 2))
MEMORY_LIMIT = 2**28


@pytest.fixture(autouse=True)
def _limit_memory(monkeypatch):
    monkeypatch.setattr(tuning, "memory_limit", lambda: MEMORY_LIMIT)


@pytest.mark.parametrize(
    ("model", "row_count", "class_count"),
    [
        (SVC(), 100_000, 50_000),
        (KernelLogisticRegression(), 100_000, 50_000),
        (KernelLogisticRegression(n_components=10), 100_000, 100),
        (KernelLogisticRegression(), 2000, 1000),  # only the exact formulation is too large
        (LocalClassifier(), 100_000, 50_000),
        (LocalClassifier(KernelLogisticRegression(), cell_size=10), 100_000, 50_000),
    ],
    ids=str,
)
def test_rejects_too_many_classes(model, row_count, class_count):
    with pytest.raises(MemoryError, match=f"{class_count:,} classes and {row_count:,} samples"):
        model.fit(X[:row_count], np.arange(row_count) % class_count)


def test_local_model_accepts_many_classes_with_few_in_each_cell():
    """One SVM on these 3,000 classes would exceed the limit."""
    model = LocalClassifier(SVC(), cell_size=60).fit(np.sort(X[:6000, :1], 0), np.arange(6000) // 2)
    assert len(model.classes_) == 3000


def test_classes_without_weight_need_no_square_matrix():
    y = np.arange(10_000)
    model = KernelLogisticRegression(n_components=2, random_state=0)
    assert peak_memory(model.fit, X[: len(y)], y, y < 3) < MEMORY_LIMIT / 4
    assert set(model.predict(X[:20])) <= {0, 1, 2}
