"""A column of text in X is named."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gramian

NUMBERS = np.random.default_rng(0).normal(size=(40, 2))
y = np.arange(40) % 2
COLUMNS = {"size": NUMBERS[:, 0], "colour": ["1.5"] * 39 + ["red"]}
FORMS = {
    "pandas": (pd.DataFrame(COLUMNS), "'colour'"),
    "categories": (pd.DataFrame(COLUMNS).astype({"colour": "category"}), "'colour'"),
    "polars": (pl.DataFrame(COLUMNS), "'colour'"),
    "objects": (pd.DataFrame(COLUMNS).to_numpy(), "1"),
    "list": (pd.DataFrame(COLUMNS).to_numpy().tolist(), "1"),
}
MODELS = [
    *(gramian.SVC(), gramian.SVR(), gramian.OneClassSVM(), gramian.KernelPCA()),
    *(gramian.KernelRidge(), gramian.KernelRidgeCV(), gramian.KernelLogisticRegression()),
    gramian.Nystroem(n_components=5),
    gramian.KernelSearchCV(gramian.SVC()),
    gramian.KernelSearchCV(gramian.SVC(), {"C": [1, 2]}, error_score="raise"),
    gramian.LocalClassifier(),
    gramian.LocalRegressor(gramian.SVR(), cell_size=10),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("form", FORMS)
def test_fit_names_the_column(model, form):
    X, name = FORMS[form]
    with pytest.raises(ValueError, match=f"X must hold numbers, but its column {name} .* 'red'"):
        model.fit(X, y)


def test_predict_names_the_column():
    model = gramian.SVC().fit(pd.DataFrame(NUMBERS, columns=list(COLUMNS)), y)
    with pytest.raises(ValueError, match="column 'colour'"):
        model.predict(pd.DataFrame(COLUMNS))
