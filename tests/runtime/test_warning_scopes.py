"""Fits leave the warning filters of the process unchanged, on any number of threads."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gramian
from gramian import SVC, KernelSearchCV, LocalClassifier

X = np.random.default_rng(0).normal(size=(200, 3))
y = np.sin(2 * X[:, 0]) + X[:, 1] > 0


@pytest.mark.parametrize("model", [LocalClassifier(cell_size=100), KernelSearchCV(SVC())], ids=repr)
def test_concurrent_fits_preserve_warning_filters(model):
    expected_filters = list(warnings.filters)
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(lambda n: clone(model).fit(X[:n], y[:n]), [60, 120, 200] * 2))
    assert warnings.filters == expected_filters


@pytest.mark.parametrize("wrapper", [KernelSearchCV, lambda m: LocalClassifier(m, cell_size=100)])
def test_other_threads_can_warn_during_a_fit(wrapper):
    """pytest turns warnings into errors, so a warning that does not raise was suppressed."""
    outcomes = []

    def warn_in_thread():
        try:
            SVC(max_iter=1).fit(X, y)
            outcomes.append("suppressed")
        except ConvergenceWarning:
            outcomes.append("raised")

    def run_other_thread(rows):
        thread = threading.Thread(target=warn_in_thread)
        thread.start()
        thread.join()
        return rows

    wrapper(make_pipeline(FunctionTransformer(run_other_thread), SVC())).fit(X, y)
    assert set(outcomes) == {"raised"}


def test_filter_leaked_by_a_pipeline_step_is_removed():
    def leak_filter(rows):
        warnings.simplefilter("ignore")
        return rows

    expected_filters = list(warnings.filters)
    KernelSearchCV(make_pipeline(FunctionTransformer(leak_filter), SVC())).fit(X, y)
    assert warnings.filters == expected_filters


def test_package_never_changes_filters_or_warns_directly():
    for path in Path(gramian.__file__).parent.rglob("*.py"):
        assert path.name == "warning_scopes.py" or "import warnings" not in path.read_text("utf-8")
