"""What the process may use: threads and memory. All that differs by platform in Python is here."""

import atexit
import ctypes
import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from types import ModuleType

_PROCESS = Path("/proc/self")
_BINDING_VARIABLES = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}


def _read(path: Path) -> str:
    """Return the text of a Linux status file, or nothing where there is no such file."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


@cache
def _cgroup_mounts(process: Path) -> list[tuple[list[str], str, Path]]:
    """Return the controllers, the topmost group and the folder of each mounted cgroup hierarchy.

    The one hierarchy of version 2 has the controller "", as in the file `cgroup`.
    """

    def unescape(path: str) -> str:
        return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)

    mounts = []
    for line in _read(process / "mountinfo").splitlines():
        match line.split(" "):
            case [_, _, _, top, folder, *_, "-", "cgroup" | "cgroup2" as kind, _, options]:
                controllers = options.split(",") if kind == "cgroup" else [""]
                mounts.append((controllers, unescape(top), Path(unescape(folder))))
    return mounts


def _cgroups(controller: str, process: Path) -> Iterator[Path]:
    """Yield the folders of the process's cgroup and of those around it, whose limits all apply."""
    for names, group in re.findall(r"^\d+:(.*?):(.*)", _read(process / "cgroup"), re.MULTILINE):
        name = controller if names else ""
        if name not in names.split(","):
            continue
        for controllers, top, folder in _cgroup_mounts(process):
            if name in controllers and PurePosixPath(group).is_relative_to(top):
                below = PurePosixPath(group).relative_to(top)
                if ".." not in below.parts:  # as it is for a group outside the cgroup namespace
                    yield from (folder / path for path in (below, *below.parents))


def cpu_quota(process: Path = _PROCESS) -> int | None:
    """Return the least CPU limit of the process's cgroups, of version 2 or 1, rounded up."""
    files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    quotas = []
    for group in _cgroups("cpu", process):
        match [word for name in files for word in _read(group / name).split()]:
            case [quota, period] if quota.isdigit():
                quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def memory_limit(process: Path = _PROCESS) -> int:
    """Return the bytes of memory in this machine, or the least limit of the process's cgroups."""
    # A limit can change, but reading it takes longer than a small fit.
    return _memory_limit(process, second=int(time.monotonic()))


@lru_cache(maxsize=1)
def _memory_limit(process: Path, second: int) -> int:
    # Above memory.high, the kernel throttles the process and swaps it out.
    files = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = [_read(g / name).strip() for g in _cgroups("memory", process) for name in files]
    return min([_physical_memory(), *(int(limit) for limit in limits if limit.isdigit())])


def _physical_memory() -> int:
    if sys.platform == "win32":
        # A MEMORYSTATUSEX: its own length, the total physical memory, and six other sizes.
        status = (ctypes.c_uint64 * 8)(64)
        if not ctypes.WinDLL("kernel32").GlobalMemoryStatusEx(status):
            raise ctypes.WinError()
        return int(status[1])
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _openmp_cpus() -> Iterator[int]:
    """Yield the CPUs in the places of the OpenMP runtimes that are loaded."""
    from threadpoolctl import ThreadpoolController

    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        runtime = library.dynlib
        for place in range(runtime.omp_get_num_places()):
            cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, cpus)
            yield from cpus


@contextmanager
def starting_openmp() -> Iterator[None]:
    """Enclose the start of our OpenMP runtime, which is to see all CPUs and bind no thread.

    If binding is asked for, the first runtime to start binds this thread to one place. Libraries
    that load later, such as ours after scikit-learn's, take that place for the whole machine.
    """
    if sys.platform != "linux":
        # LLVM's runtime would end the process on finding Intel's, which MKL and PyTorch load.
        # scikit-learn sets this too, but it may not have been imported.
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")
    if sys.platform != "linux" or _BINDING_VARIABLES.isdisjoint(os.environ):
        yield
        return
    affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, affinity.union(_openmp_cpus()))
    try:
        yield
    finally:
        os.sched_setaffinity(0, affinity)


def around_forks(
    before: Callable[[], object], in_parent: Callable[[], object], in_child: Callable[[], object]
) -> None:
    """Have these called at each fork."""
    if sys.platform != "win32":
        os.register_at_fork(before=before, after_in_parent=in_parent, after_in_child=in_child)


def _is_forked_child() -> bool:
    forked_without_exec = 0x40  # PF_FORKNOEXEC, in the ninth field
    fields = _read(_PROCESS / "stat").rpartition(")")[2].split()
    return bool(fields) and bool(int(fields[6]) & forked_without_exec)


def configure_threads(core: ModuleType) -> None:
    """Fit a newly loaded core to this process."""
    atexit.register(core.prepare_for_exit)
    if not _is_forked_child():  # where the pause could wait for threads that stayed in the parent
        core.pause_openmp_before_forks()
    if "OMP_NUM_THREADS" not in os.environ and (quota := cpu_quota()):
        core.limit_threads(quota)
