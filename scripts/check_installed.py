"""Check an installed gramian: its files, its demo, and that it runs beside scikit-learn."""

import os
import subprocess
import sys
from importlib.metadata import files, version

import gramian
from gramian._cpu import instruction_sets

# A wheel carries its own OpenMP runtime, as does scikit-learn's. Both start their threads here.
SIDE_BY_SIDE = """
import {}
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

X = np.random.default_rng(0).normal(size=(1500, 20))
for _ in range(2):
    np.testing.assert_allclose(gramian.rbf_kernel(X), rbf_kernel(X), atol=1e-12)
    labels = KMeans(3, random_state=0).fit_predict(X)
    assert gramian.SVC().fit(X, labels).score(X, labels) > 0.9
with threadpool_limits(1):
    assert gramian.build_info()["threads"] == 1
"""
NAMES = {file.name for file in files("gramian")}


def _python(*arguments, **environment):
    command = [sys.executable, "-I", "-W", "error::RuntimeWarning", *arguments]
    subprocess.run(command, env=os.environ | environment, check=True, timeout=300)


assert gramian.__version__ == version("gramian")
assert {"py.typed", "_core.pyi", "gcc-runtime-exception.txt", "llvm-openmp.txt"} <= NAMES
_python("-c", SIDE_BY_SIDE.format("sklearn.cluster, gramian"))
for name in instruction_sets():
    _python("-c", SIDE_BY_SIDE.format("gramian, sklearn.cluster"), GRAMIAN_ISA=name)
_python("-m", "gramian")
