"""The process in which one contender runs, and the handle that drives it."""

import os
import signal
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

_REPEATS = 5
# In a virtual machine, the first touch of a gigabyte can take seconds.
_LONGEST_REPEATED = 4
# Idle BLAS threads spin for about this long, in whichever process used them last.
_SPIN_SECONDS = 0.12


class Worker:
    """Runs workloads in a process that starts on first use, with these environment variables."""

    def __init__(self, **environment):
        self._environment, self._process = os.environ | environment, None

    def run(self, workload, label, budget, limit):
        """Return a contender's `steps` and `check`, or as much as it did before an `error`.

        A step that takes more than `limit` seconds ends the run, and has `over_limit` set.
        """
        if self._process is None:
            self._start()
        self._pipe.send((workload, label, budget))
        result = {"steps": {}}
        try:
            for step in workload.steps:
                self._receive()  # the first call has begun
                if not self._pipe.poll(limit):
                    result["steps"][step] = {"seconds": limit, "over_limit": True}
                    self._kill()
                    return result
                self._receive()  # and ended
                result["steps"][step] = self._receive()
            result["check"] = self._receive()
        except RuntimeError as error:
            result["error"] = str(error)
        except EOFError:
            result["error"] = f"the process ended with status {self._process.wait()}"
            self.close()
        except KeyboardInterrupt:
            self._kill()
            raise
        return result

    def close(self):
        """Let the process end. The next run starts a new one."""
        if self._process is not None:
            self._pipe.close()
            self._process.wait()
            self._process = None

    def _start(self):
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                cwd=Path(__file__).parents[1],
                env=self._environment,
            )

    def _receive(self):
        message = self._pipe.recv()
        if isinstance(message, RuntimeError):
            raise message
        return message

    def _kill(self):
        for pid in _family(self._process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        self.close()


def _family(pid):
    """Return a process and, on Linux, its children, which are joblib's workers."""
    family = [pid]
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            family += map(int, path.read_text().split())
    return family


def _reset_peak_memory():
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _peak_megabytes():
    """Return the peak resident memory, with libraries and data, or 0 if Linux does not tell."""
    kilobytes = 0
    for pid in _family(os.getpid()):
        with suppress(OSError, IndexError):
            kilobytes += int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return kilobytes * 1024 / 1e6


def _seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _best_time(call, first, budget):
    """Repeat a call that took `first` seconds to warm up, unless that dwarfs any start-up cost."""
    best, spent, count = first, 0.0, 0
    while first < max(5 * budget, _LONGEST_REPEATED) and spent < (
        budget if count < _REPEATS else budget / 10
    ):
        seconds = _seconds(call)
        best, spent, count = min(best, seconds), spent + seconds, count + 1
    return best


def _step(model, step, split):
    match step:
        case "K(X)":
            return partial(model, split.X)
        case "K(X, Y)":
            return partial(model, split.X, split.X_test)
        case "fit":
            return partial(model.fit, split.X, split.y)
    return partial(getattr(model, step), split.X_test)


def measure(workload, label, budget, send):
    """Time each step and check the answer, sending the messages that `Worker.run` expects."""
    model, split = workload.contenders[label](), workload.data.load()
    if hasattr(model, "fit") and "fit" not in workload.steps:
        model.fit(split.X, split.y)
    time.sleep(_SPIN_SECONDS)
    for step in workload.steps:
        call = _step(model, step, split)
        _reset_peak_memory()
        send(None)
        first = _seconds(call)
        send(None)
        megabytes = _peak_megabytes()
        send({"seconds": _best_time(call, first, budget), "megabytes": megabytes})

    from benchmarks import checks  # late, so that scikit-learn is not in everyone's peak memory

    check = getattr(checks, workload.check)
    send({} if label == "product" else check(model, split, workload.parameters))


def _serve(pipe):
    warnings.simplefilter("ignore")  # the checks say whether an answer is right
    with suppress(EOFError):
        while job := pipe.recv():
            try:
                measure(*job, pipe.send)
            except Exception as error:
                pipe.send(RuntimeError(f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
