"""The limits of containers, Slurm and systemd, read from made-up cgroup trees."""

import sys

import psutil
import pytest

from gramian._runtime import process as limits

JOB = "slurm/job:7/step 0"


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def make_process(request, tmp_path):
    """A function that returns a stand-in for /proc/self.

    It takes the CPUs and bytes for each folder of the mount, with None for no limit, the process's
    group, and the group at the top of the mount.
    """
    if sys.platform == "win32":
        pytest.skip("Windows has no cgroups, and no colons in the names of folders")
    root = tmp_path / "sys fs"

    def make(limits, group=f"/{JOB}", top="/"):
        for folder, (cpus, size) in limits.items():
            quota = cpus and round(cpus * 50_000)
            if request.param == 1:
                files = {
                    f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": quota or -1,
                    f"cpu,cpuacct/{folder}/cpu.cfs_period_us": 50_000,
                    f"memory/{folder}/memory.limit_in_bytes": size or 2**63 - 4096,
                }
            else:
                files = {
                    f"unified/{folder}/cpu.max": f"{quota or 'max'} 50000",
                    f"unified/{folder}/memory.max": size or "max",
                }
            for name, text in files.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_text(f"{text}\n")
        escaped = str(root).replace(" ", r"\040")
        mounts = [
            "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw",
            f"30 22 0:26 {top} {escaped}/unified rw shared:4 master:2 - cgroup2 cgroup2 rw",
        ]
        groups = [f"0::{group}"]
        if request.param == 1:
            groups = [f"4:memory:{group}", "3:cpuset:/other", f"2:cpu,cpuacct:{group}", "0::/other"]
            mounts += [
                f"31 22 0:27 {top} {escaped}/{name} rw - cgroup cgroup rw,{name}"
                for name in ("cpuset", "cpu,cpuacct", "memory")
            ]
        (tmp_path / "mountinfo").write_text("\n".join(mounts) + "\n")
        (tmp_path / "cgroup").write_text("\n".join(groups) + "\n")
        return tmp_path

    return make


def limits_of(process):
    return limits.cpu_quota(process), limits.memory_limit(process)


@pytest.fixture
def unlimited(tmp_path):
    cpus, size = limits_of(tmp_path / "no such folder")
    assert cpus is None
    return cpus, size


def test_without_cgroups_the_limit_is_the_memory_of_the_machine(unlimited):
    assert unlimited[1] == pytest.approx(psutil.virtual_memory().total, rel=0.01)


@pytest.mark.parametrize("tightest", ["", "slurm", "slurm/job:7", JOB])
def test_the_least_limit_on_the_way_to_the_root_counts(make_process, tightest):
    limits = {"": (None, None), "slurm": (8, 8000), "slurm/job:7": (None, None), JOB: (6, 6000)}
    strangers = dict.fromkeys(["other", "slurm/job:8", f"{JOB}/task"], (1, 1000))
    assert limits_of(make_process(limits | strangers | {tightest: (2.5, 3000)})) == (3, 3000)


def test_no_limits(make_process, unlimited):
    assert limits_of(make_process({"": (None, None), JOB: (None, None)})) == unlimited


@pytest.mark.parametrize(
    ("group", "top", "expected"),
    [
        ("/", "/", (4, 4000)),
        ("/docker/1f", "/docker/1f", (4, 4000)),
        ("/docker/1f/service", "/docker/1f", (1, 2000)),
        ("/docker/1f2", "/docker/1f", None),
        ("/../service", "/", None),
    ],
)
def test_a_container_sees_part_of_the_tree(make_process, unlimited, group, top, expected):
    process = make_process({"": (4, 4000), "service": (0.01, 2000)}, group, top)
    assert limits_of(process) == (expected or unlimited)


@pytest.mark.parametrize("make_process", [2], indirect=True)
@pytest.mark.parametrize(("high", "expected"), [(1000, 1000), (3000, 2000), ("max", 2000)])
def test_memory_high_is_a_limit(make_process, high, expected):
    process = make_process({JOB: (None, 2000)})
    (process / "sys fs/unified/slurm/memory.high").write_text(f"{high}\n")
    assert limits.memory_limit(process) == expected


def test_the_memory_limit_is_read_once_a_second(make_process, monkeypatch):
    for now, size, expected in [(5.1, 1000, 1000), (5.9, 2000, 1000), (6.1, 2000, 2000)]:
        monkeypatch.setattr(limits.time, "monotonic", lambda now=now: now)
        assert limits.memory_limit(make_process({JOB: (None, size)})) == expected
