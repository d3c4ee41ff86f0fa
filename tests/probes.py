"""Watching a call: which of the package's functions it runs, and how much memory it takes."""

import ctypes
import os
import platform
import sys
import threading

import pytest

IS_SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")


def functions_run(call, *args):
    """Make the call, and return the qualified names of the package's functions that ran."""
    names = set()

    def note(frame, event, _):
        if event == "call" and frame.f_globals.get("__name__", "").startswith("gramian."):
            names.add(frame.f_code.co_qualname)

    previous = sys.getprofile()
    sys.setprofile(note)
    try:
        call(*args)
    finally:
        sys.setprofile(previous)
    return names


class _HeapStatistics(ctypes.Structure):
    """What glibc's `mallinfo` returns. Its sizes wrap around at 4 GiB."""

    _fields_ = (
        ("_before", 4 * ctypes.c_int),
        ("in_own_mappings", ctypes.c_int),
        ("_between", 2 * ctypes.c_int),
        ("in_heaps", ctypes.c_int),
        ("_after", 2 * ctypes.c_int),
    )


def peak_memory(call, *args):
    """Make the call, and return the most bytes that it has allocated at one time.

    Unlike tracemalloc, this sees the core's allocations. The resident set would also grow with the
    holes that earlier tests have left in the heap.
    """
    if IS_SANITIZED:
        pytest.skip("AddressSanitizer has an allocator of its own")
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("only glibc tells how much is allocated")
    mallinfo, done = ctypes.CDLL(None).mallinfo, threading.Event()
    mallinfo.restype = _HeapStatistics

    def allocated():
        statistics = mallinfo()
        return statistics.in_own_mappings + statistics.in_heaps

    def watch():
        while not done.wait(0.001):
            sizes.append(allocated())

    sizes, watcher = [allocated()], threading.Thread(target=watch)
    watcher.start()
    try:
        call(*args)
    finally:
        done.set()
        watcher.join()
    return max(ctypes.c_int(size - sizes[0]).value for size in sizes)
