"""The command that measures the regret of automatic tuning."""

from pathlib import Path

import numpy as np
import pytest

import gramian
from benchmarks import problems, tuning

BASELINE = ["--baseline", str(Path(gramian.__file__).parents[1])]


@pytest.mark.parametrize("arguments", [BASELINE, ["--local"]], ids=["search", "local"])
def test_reports_regret_and_caches_the_reference(capsys, tmp_path, arguments):
    cache = tmp_path / "references.json"
    tuning.main(["constant-column", "--cache", str(cache), *arguments])
    name, _, score, regret, *_ = capsys.readouterr().out.splitlines()[2][2:].split(" | ")
    assert name in cache.read_text()
    assert float(score) > 85
    assert abs(float(regret)) < 2


@pytest.mark.parametrize("name", problems.FAMILIES)
def test_family_depends_on_its_seed_alone(name):
    first, same, other = (problems.FAMILIES[name](np.random.default_rng(s)) for s in (0, 0, 1))
    np.testing.assert_array_equal(first.split.X, same.split.X)
    assert not np.array_equal(first.split.X, other.split.X)
