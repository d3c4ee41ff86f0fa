import json
import sys
from dataclasses import replace

import joblib
import numpy as np
import pytest
import sklearn.svm

from benchmarks import __main__ as table
from benchmarks import chart, checks, large_data, report, runner, sweep, threads, worker
from benchmarks.cases import OURS, library
from benchmarks.data import Data
from benchmarks.workloads import WORKLOADS

BY_NAME = {workload.name: workload for workload in WORKLOADS}
QUICKLY = ["--scale", "0", "--budget", "0"]
starts_workers = pytest.mark.skipif(
    sys.platform == "win32", reason="the benchmarks' workers inherit a file descriptor"
)


@pytest.mark.parametrize(
    "name",
    [
        "python-gram",
        "python-svc",
        "gram-polynomial-16",
        "gram-sigmoid-16",
        "gram-laplacian-128",
        "everyday-scaled",
        "precomputed-adult",
        "nu-svr-housing",
        "one-class-shuttle",
        "onnx-housing",
        "onnx-adult",
        "pca-letter-2",
        "local-covtype",
        "ridge-housing",
        "ridge-cv",
        "logistic:base",
        "Nystroem:base",
        "SVC:density=0.1",
        "search-ijcnn-scaled",
    ],
)
def test_all_contenders_of_a_workload_agree(name):
    if name.startswith("onnx"):
        pytest.importorskip("onnxruntime")
    workload = (BY_NAME | {cell.name: cell for cell in sweep.workloads(full=True)})[name]
    workload = replace(workload, data=replace(workload.data, rows=300, test_rows=100))
    results = {}
    for label in workload.contenders:
        if library(label) not in ("intelex", "himalaya", "product", "grid-search"):
            messages = []
            with joblib.parallel_config(backend="sequential"):
                worker.measure(workload, label, 0, messages.append)
            results[label] = {"check": messages[-1]}
    runner.record(workload, results)
    ours = results[OURS]["check"]
    assert ours
    for result in results.values():
        assert not report.is_wrong(result)
        for key in ours.keys() - {"best setting"}:
            assert result["check"][key] == pytest.approx(ours[key], abs=0.03)


@pytest.mark.parametrize(
    ("model", "check", "classes", "parameters"),
    [
        ("SVC", checks.svc, 2, {"C": 3}),
        ("SVC", checks.svc, 4, {"C": 3}),
        ("NuSVC", checks.svc, 3, {"nu": 0.4}),
        ("SVR", checks.svr, 0, {"C": 3}),
        ("NuSVR", checks.svr, 0, {"nu": 0.4}),
        ("OneClassSVM", checks.one_class, 2, {"nu": 0.4}),
    ],
)
@pytest.mark.parametrize("tol", [0.1, 1e-3])
def test_kkt_gap_is_where_libsvm_stopped(model, check, classes, parameters, tol):
    split = Data(300, 20, 5, classes).load()
    fitted = getattr(sklearn.svm, model)(tol=tol, **parameters).fit(split.X, split.y)
    assert tol / 4 < check(fitted, split, parameters)["KKT gap"] < 1.01 * tol


@starts_workers
def test_table_and_chart_from_a_data_folder(tmp_path, capsys):
    X = np.random.default_rng(0).normal(size=(150, 3))
    np.savez(tmp_path / "adult.npz", X=X + 9 * np.sign(X), y=X[:, 0] > 0, n_train=100)
    results, picture = str(tmp_path / "results.json"), tmp_path / "chart.png"
    options = ["--peers", "scikit-learn", "--float32", "--data", str(tmp_path), "--json", results]
    assert table.main(["svm-adult", *options, *QUICKLY]) == 0
    assert "| svm-adult | predict |" in capsys.readouterr().out
    (record,) = json.loads((tmp_path / "results.json").read_text())["workloads"]
    assert [result["check"]["accuracy"] for result in record["results"].values()] == [1, 1]
    chart.main([results, str(picture)])
    assert picture.read_bytes().startswith(b"\x89PNG")


@starts_workers
def test_sweep_and_thread_scaling(capsys):
    assert sweep.main(["rbf:base", "--peers", "numpy", "--floor", "0", *QUICKLY]) == 0
    assert "| rbf:base† | K(X, Y) |" in capsys.readouterr().out
    assert threads.main(["small-iris", "--threads", "1", *QUICKLY]) == 0
    assert "| small-iris | fit |" in capsys.readouterr().out


@starts_workers
def test_a_peer_over_the_limit_gives_a_lower_bound():
    workload = replace(BY_NAME["python-gram"], data=Data(3_000, 10, 1_000))
    result = worker.Worker().run(workload, "python", budget=0, limit=0.05)
    record = runner.record(
        workload, {OURS: {"steps": {"K(X)": {"seconds": 0.01}}}, "python": result}
    )
    assert report.ratio(report.Cell(record, "K(X)"), "python") == "> 5.0x"


def test_the_large_data_picture(tmp_path):
    results, picture = tmp_path / "results.json", tmp_path / "picture.png"
    for name in ("covtype", "regression"):
        large_data.main([name, "--scale=0.002", f"--json={results}", f"--picture={picture}"])
    saved = json.loads(results.read_text())
    assert [len({point[0] for point in result["points"]}) for result in saved.values()] == [5, 5]
    assert picture.read_bytes().startswith(b"\x89PNG")
