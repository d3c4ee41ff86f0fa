"""Runs other libraries on our classes and on scikit-learn's, and compares their results.

It needs a process of its own, because the libraries must be imported after the patch. The
environment variable LIBRARIES names them.
"""

import os
import sys
from importlib import import_module

import numpy as np
import sklearn.svm
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification

import gramian

X, y = make_classification(150, 8, weights=[0.75], random_state=0)
original = sklearn.svm.SVC().fit(X, y)
gramian.patch_sklearn()


def pyod():
    detector = import_module("pyod.models.ocsvm").OCSVM(tol=1e-6).fit(X)
    on_components = import_module("pyod.models.kpca").KPCA(n_components=4).fit(X)
    scores = [each.decision_function(X + 0.1) for each in (detector, on_components)]
    return detector.detector_, scores


def tslearn():
    svm, series = import_module("tslearn.svm"), X[:, :, None]
    # Its default kernel would take many seconds to compile.
    classifier = svm.TimeSeriesSVC(kernel="rbf", tol=1e-6).fit(series, y)
    regressor = svm.TimeSeriesSVR(kernel="rbf", tol=1e-6).fit(series, y)
    assert len(classifier.support_vectors_) == 2
    values = [classifier.decision_function(series), regressor.predict(series)]
    return classifier.svm_estimator_, values


def imblearn():
    sampler = import_module("imblearn.over_sampling").SVMSMOTE(random_state=0)
    rows, _ = sampler.fit_resample(X, y)
    return sampler.svm_estimator_, rows


def nilearn():
    image = import_module("nibabel").Nifti1Image
    scans = image(X.T.reshape(2, 2, 2, -1), np.eye(4))
    mask = image(np.ones((2, 2, 2), np.uint8), np.eye(4))
    decoder = import_module("nilearn.decoding").DecoderRegressor(
        "svr", mask=mask, cv=2, screening_percentile=100, param_grid={"C": [0.1]}
    )
    decoder.fit(scans, X[:, 0] + y)
    return decoder.estimator_, decoder.predict(scans)


runs = [globals()[name] for name in os.environ["LIBRARIES"].split()]
found = [run() for run in runs]

# skops, and so MLflow, still trusts scikit-learn's own files.
skops = import_module("skops.io")
assert skops.get_untrusted_types(data=skops.dumps(original)) == []
for model in (original, sklearn.svm.SVC().fit(X, y)):
    assert import_module("skl2onnx").to_onnx(model, X[:1]).graph.node

gramian.unpatch_sklearn()
for module in [name for name in sys.modules if name.split(".")[0] in {r.__name__ for r in runs}]:
    del sys.modules[module]
for run, (ours, values) in zip(runs, found, strict=True):
    theirs, expected = run()
    assert type(ours).__module__ == "gramian", run
    assert type(theirs).__module__.startswith("sklearn."), run
    assert_allclose(values, expected, atol=5e-3, err_msg=run.__name__)
print("done")
