"""The rows of the main table, with the speed-up that each should reach."""

from dataclasses import replace

from benchmarks.cases import (
    OURS,
    exported,
    gram,
    kernel_pca,
    landmark_ridge,
    linear_logistic,
    local,
    logistic,
    ridge,
    ridge_cv,
    search,
    svm,
)
from benchmarks.data import (
    ADULT,
    COVTYPE,
    FASHION,
    HOUSING,
    IJCNN,
    IRIS,
    LETTER,
    SECTOR,
    SHUTTLE,
    Data,
)


def _goal(fit, predict=None):
    return {"fit": fit, "predict": predict}


def _first(rows, data):
    return replace(data, rows=rows)


def _alone(workload):
    """Drop the peers from a workload that takes them too much time or memory."""
    return replace(workload, contenders={OURS: workload.contenders[OURS]})


_FASHION_2 = replace(FASHION, positive_classes=(0, 2, 3, 5, 7))
_COVTYPE_2 = replace(COVTYPE, positive_classes=(2,))
_SOME_CLOTHES = replace(FASHION, rows=5_000, test_rows=1_000, classes=5, first_classes=True)
_SOME_FORESTS = replace(COVTYPE, rows=6_000, test_rows=2_000, classes=6, first_classes=True)
_TEXTS = Data(6_000, 1_000, 8_000, classes=40, density=0.001)
_CUBIC = {"kernel": "poly", "coef0": 1}
_PROBABILITY = {"steps": ("fit", "predict_proba"), "probability": True, "random_state": 0}
_ALPHAS = [10 ** (power / 2) for power in range(-7, 5)]
_PENALTIES = [0.3, 1, 3, 10, 30]

WORKLOADS = [
    gram("python-gram", Data(500, 500, 16), "rbf", python=True),
    svm("python-svc", Data(1_000, 500, 16), "SVC", python=True, C=1, gamma=0.06),
    *(
        gram(f"gram-{kernel}-{features}", Data(8_000, 8_000, features), kernel, {"K(X)": target})
        for kernel in ("rbf", "polynomial", "sigmoid")
        for features, target in [(16, 5), (128, 4), (784, 2.3)]
    ),
    *(
        gram(f"gram-{kernel}-128", Data(3_000, 3_000, 128, nonnegative=True), kernel, {"K(X)": 8})
        for kernel in ("laplacian", "chi2")
    ),
    svm("svm-adult", ADULT, "SVC", _goal(4, 2.5), C=1, gamma=0.05),
    svm("svm-adult-c100", ADULT, "SVC", _goal(10, 2.5), C=100, gamma=0.05),
    svm("svm-ijcnn", IJCNN, "SVC", _goal(12, 2), C=32, gamma=2),
    svm("svm-letter", LETTER, "SVC", _goal(10, 15), C=16, gamma=2),
    svm("svm-shuttle", SHUTTLE, "SVC", _goal(10, 4), C=10),
    svm("svm-housing", HOUSING, "SVR", _goal(10, 3), C=10),
    svm("svm-fashion-2", _FASHION_2, "SVC", _goal(6, 2), C=10),
    svm("svm-fashion-10", FASHION, "SVC", _goal(6, 2.5), C=10),
    svm("svm-sector", SECTOR, "SVC", _goal(6, 15), C=10, gamma=0.5),
    svm("everyday-adult", _first(5_000, ADULT), "SVC", _goal(5), C=3),
    svm("everyday-adult-poly", _first(3_000, ADULT), "SVC", _goal(5), C=1, **_CUBIC),
    svm("everyday-covtype", replace(_SOME_FORESTS, standardised=True), "SVC", _goal(5), C=10),
    svm("everyday-covtype-poly", _first(4_000, _SOME_FORESTS), "SVC", _goal(5), C=5, **_CUBIC),
    svm("everyday-fashion", _SOME_CLOTHES, "SVC", _goal(5), C=5),
    svm("everyday-fashion-poly", _first(2_000, _FASHION_2), "SVC", _goal(5), C=1, **_CUBIC),
    svm(
        "everyday-scaled", replace(_FASHION_2, rows=3_000, standardised=True), "SVC", _goal(5), C=3
    ),
    svm("everyday-clusters", Data(7_000, 2_000, 36, classes=6), "SVC", _goal(5), C=10),
    svm("hard-housing", HOUSING, "SVR", _goal(10), C=100, gamma=1),
    svm(
        "hard-covtype",
        replace(_COVTYPE_2, rows=30_000, test_rows=5_000),
        "SVC",
        _goal(10),
        C=100,
        gamma=4,
    ),
    svm("short-texts", _TEXTS, "SVC", _goal(6), C=10),
    svm(
        "precomputed-adult",
        replace(ADULT, rows=4_000, precomputed=0.05),
        "SVC",
        _goal(4),
        C=10,
        kernel="precomputed",
    ),
    svm("one-class-shuttle", _first(20_000, SHUTTLE), "OneClassSVM", _goal(15), nu=0.1),
    svm("nu-svc-adult", ADULT, "NuSVC", _goal(3), nu=0.4, gamma=0.05),
    svm("nu-svr-housing", HOUSING, "NuSVR", _goal(3), nu=0.5, C=10),
    svm("linear-adult", ADULT, "SVC", _goal(3), kernel="linear"),
    svm("probability-adult", ADULT, "SVC", C=1, gamma=0.05, **_PROBABILITY),
    svm("probability-letter", LETTER, "SVC", C=16, gamma=2, **_PROBABILITY),
    _alone(svm("large-svc", Data(200_000, 5_000, 20), "SVC", gamma=0.05)),
    _alone(svm("large-svc-10", Data(200_000, 5_000, 20, classes=10), "SVC", gamma=0.05)),
    _alone(svm("large-svr", Data(100_000, 5_000, 20, classes=0), "SVR", gamma=0.05)),
    _alone(svm("large-covtype-100k", _first(100_000, _COVTYPE_2), "SVC", C=32, gamma=32)),
    _alone(svm("large-covtype", _COVTYPE_2, "SVC", C=32, gamma=32)),
    local("local-covtype", _COVTYPE_2, C=32, gamma=32),
    local("local-1m", Data(1_000_000, 100_000, 10)),
    local("local-10m", Data(10_000_000, 100_000, 10)),
    local("local-one-row", Data(1_000_000, 1, 10)),
    svm("small-iris", IRIS, "SVC", _goal(1.5)),
    svm("small-one-frame", Data(250, 1, 16, is_frame=True), "SVC", {"predict": 8}),
    svm("small-one-row", Data(250, 1, 16), "SVC", {"predict": 8}),  # about 100 support vectors
    exported("onnx-adult", ADULT, "SVC", C=1, gamma=0.05),
    exported("onnx-letter", LETTER, "SVC", C=16, gamma=2),
    exported(
        "onnx-probability",
        LETTER,
        "SVC",
        "predict_proba",
        C=16,
        gamma=2,
        probability=True,
        random_state=0,
    ),
    exported("onnx-housing", HOUSING, "SVR", C=10),
    exported("onnx-fashion", FASHION, "SVC", C=10),
    exported("onnx-one-row", Data(250, 1, 16), "SVC"),
    kernel_pca("pca-small-letter", _first(500, LETTER), 10, 0.5, _goal(3)),
    kernel_pca("pca-small-adult", _first(2_000, ADULT), 50, 0.05, _goal(3)),
    kernel_pca("pca-small-fashion", _first(1_200, FASHION), 20, 0.01, _goal(3)),
    kernel_pca("pca-mid-ijcnn", _first(4_000, IJCNN), 30, 1, _goal(3)),
    kernel_pca("pca-mid-adult", _first(7_000, ADULT), 2, 0.05, _goal(3)),
    kernel_pca("pca-mid-fashion", _first(5_000, FASHION), 10, 0.01, _goal(3)),
    kernel_pca("pca-letter-2", _first(10_000, LETTER), 2, 0.5, _goal(10)),
    kernel_pca("pca-letter-50", _first(10_000, LETTER), 50, 0.5, _goal(5)),
    kernel_pca("pca-fashion-2", _first(10_000, FASHION), 2, 0.01, _goal(4)),
    kernel_pca("pca-fashion-50", _first(10_000, FASHION), 50, 0.01, _goal(4)),
    _alone(kernel_pca("pca-100k", Data(100_000, 5_000, 16), 10, 1 / 16)),
    ridge("ridge-housing", _first(10_000, HOUSING), 0.1, 1 / 8, _goal(6)),
    ridge_cv("ridge-cv", Data(2_000, 500, 50, 0, targets=1_000), _ALPHAS, 0.01, _goal(3)),
    landmark_ridge("ridge-100k", Data(100_000, 10_000, 10, 0), 1_500, 0.1, 0.1, _goal(2)),
    landmark_ridge("ridge-250k", Data(250_000, 10_000, 16, 0), 2_000, 0.1, 1 / 16, _goal(2)),
    _alone(landmark_ridge("ridge-1m", Data(1_000_000, 10_000, 16, 0), 2_000, 0.1, 1 / 16)),
    logistic("logistic-adult", ADULT, 1_000, 1, 0.05, _goal(2)),
    logistic("logistic-letter", LETTER, 500, 100, 1, _goal(2)),
    logistic("logistic-100k", replace(_COVTYPE_2, rows=100_000, test_rows=10_000), 1_500, 10, 2),
    logistic("logistic-adult-exact", ADULT, 2_000, 1, 0.05, exact=True),
    linear_logistic("logistic-linear", Data(1_500, 500, 1_000, classes=50), _goal(1)),
    *(
        search(
            f"search-{data.name}{'-scaled' * scaled}",
            _first(4_000, data),
            "SVC" if data.classes else "SVR",
            {"C": _PENALTIES, "gamma": [0.03, 0.1, 0.3] if scaled else gammas},
            _goal(15),
            scaled=scaled,
        )
        for data, gammas in [
            (IJCNN, [0.5, 1, 2]),
            (LETTER, [0.5, 1, 2]),
            (HOUSING, [0.03, 0.1, 0.3]),
        ]
        for scaled in (False, True)
    ),
]
