"""Data sets: generated, or read from a folder.

A folder holds `NAME.npz` for any of the named sets below. Each file has `X` (or CSR `data`,
`indices`, `indptr` and `shape`), `y` and `n_train`; the first `n_train` rows are the training part.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp


class Split(NamedTuple):
    """Training and test rows."""

    X: Any
    y: Any
    X_test: Any
    y_test: Any


@dataclass(frozen=True)
class Data:
    """A recipe for a data set. If `folder` has a file called `name`, it gives the values."""

    rows: int
    test_rows: int
    features: int
    classes: int = 2  # 0 for regression
    targets: int = 1  # of a regression; each is noisier than the one before
    noise: float = 0.2  # the standard deviation of the noise on a single target
    spread: float = 1.0  # the standard deviation of a dense feature
    imbalance: float = 1.0  # the largest class over the smallest
    unscaled: float = 1.0  # the widest feature over the narrowest
    density: float | None = None  # None for a dense array
    nonnegative: bool = False
    positive_classes: tuple[int, ...] = ()  # these against the rest, as two classes
    first_classes: bool = False  # keep only the rows of a file's first `classes` classes
    standardised: bool = False
    precomputed: float | None = None  # the gamma of an RBF kernel whose values replace the rows
    is_frame: bool = False  # a pandas DataFrame with named columns
    dtype: str = "float64"
    name: str = ""
    folder: Path | None = None

    @property
    def file(self):
        """The file that holds this data set, or None if it is generated."""
        path = self.folder and self.folder / f"{self.name}.npz"
        return path if path and path.exists() else None

    def load(self):
        """Return the `Split`."""
        if self.name == "iris":
            from sklearn.datasets import load_iris

            X, y = load_iris(return_X_y=True)
            return Split(X.astype(self.dtype), y, X.astype(self.dtype), y)
        X, y, n_train = _read(self.file) if self.file else (*_generate(self), self.rows)
        if self.first_classes:
            kept = np.isin(y, np.unique(y)[: self.classes])
            X, y, n_train = X[kept], y[kept], kept[:n_train].sum()
        X = (abs(X) if self.nonnegative else X).astype(self.dtype, copy=False)
        if self.positive_classes:
            y = np.isin(y, self.positive_classes).astype(int)
        train, test = slice(min(self.rows, n_train)), slice(n_train, n_train + self.test_rows)
        X, X_test = X[train], X[test]
        if self.standardised:
            mean, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0), X.std(axis=0), 1)
            X, X_test = (X - mean) / spread, (X_test - mean) / spread
        if self.precomputed:
            from sklearn.metrics.pairwise import rbf_kernel

            X, X_test = (rbf_kernel(rows, X, self.precomputed) for rows in (X, X_test))
        if self.is_frame:
            from pandas import DataFrame

            X, X_test = (DataFrame(rows).add_prefix("x") for rows in (X, X_test))
        return Split(X, y[train], X_test, y[test])


ADULT = Data(16_281, 5_000, 123, spread=0.25, imbalance=3, name="adult")
IJCNN = Data(12_000, 2_990, 22, spread=0.2, imbalance=9, name="ijcnn")
LETTER = Data(15_000, 5_000, 16, classes=26, spread=0.3, name="letter")
SHUTTLE = Data(43_500, 14_500, 9, classes=7, imbalance=1_000, name="shuttle")
HOUSING = Data(16_000, 4_433, 8, classes=0, name="housing")
FASHION = Data(20_000, 5_000, 784, classes=10, spread=0.3, name="fashion")
SECTOR = Data(6_412, 500, 55_197, classes=105, density=0.003, name="sector")
COVTYPE = Data(464_810, 116_202, 54, classes=7, spread=0.1, imbalance=20, name="covtype")
IRIS = Data(150, 150, 4, classes=3, name="iris")


def _read(path):
    with np.load(path) as file:
        n_train, y = int(file["n_train"]), file["y"]
        if "X" in file:
            X = file["X"].astype(np.float64)
        else:
            parts = (file["data"].astype(np.float64), file["indices"], file["indptr"])
            X = sp.csr_matrix(parts, shape=tuple(file["shape"]))
    if path.stem == "fashion":
        X /= 255
    if path.stem == "covtype":
        X -= X.min(axis=0)
        X /= X.max(axis=0)
    if path.stem in ("housing", "shuttle"):
        X = (X - X[:n_train].mean(axis=0)) / X[:n_train].std(axis=0)
    return X, y, n_train


def _generate(data):
    rng = np.random.default_rng(0)
    count, classes = data.rows + data.test_rows, data.classes or 4
    shares = np.geomspace(data.imbalance, 1, classes)
    labels = rng.choice(classes, count, p=shares / shares.sum())
    labels[: 5 * classes] = np.arange(count)[: 5 * classes] % classes  # enough for five folds
    X = (_clusters if data.density is None else _documents)(data, labels, rng)
    if data.classes:
        return X, labels
    if data.targets > 1:
        signal = X @ rng.normal(size=(data.features, data.targets))
        noise = np.geomspace(0.02, 2, data.targets) * rng.normal(size=signal.shape)
        return X, np.sin(signal / signal.std(axis=0)) + noise
    signal = X @ rng.normal(size=(data.features, 3))
    return X, np.sin(signal / signal.std(axis=0)).sum(axis=1) + rng.normal(0, data.noise, count)


def _clusters(data, labels, rng):
    """Three overlapping clusters to a class, near a subspace of at most 12 dimensions."""
    count, rank = len(labels), min(data.features, 12)
    centres = rng.normal(0, 1.2, (labels.max() + 1, 3, rank))
    latent = centres[labels, rng.integers(3, size=count)] + rng.normal(size=(count, rank))
    X = latent @ rng.normal(0, rank**-0.5, (rank, data.features))
    X += rng.normal(0, 0.3, X.shape)
    X *= data.spread * np.geomspace(1, data.unscaled, data.features) / X.std(axis=0)
    return X


def _documents(data, labels, rng):
    """Sparse rows of unit length: words at random, and a tenth as many from the class's topic."""
    shape = (len(labels), data.features)
    words = max(1, round(data.density * data.features / 10))
    topics = rng.integers(data.features, size=(labels.max() + 1, 3 * words))
    rows = np.arange(len(labels)).repeat(words)
    columns = topics[labels[rows], rng.integers(3 * words, size=len(rows))]
    X = sp.random(*shape, data.density, format="csr", random_state=rng)
    X += sp.csr_matrix((rng.uniform(size=len(rows)), (rows, columns)), shape)
    return sp.csr_matrix(X.multiply(1 / np.sqrt(X.power(2).sum(axis=1))))
