"""Settings and fixtures for the whole suite."""

import gc
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings

import gramian

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

settings.register_profile(
    "gramian",
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("gramian")
pytest.register_assert_rewrite("reference")


def pytest_configure(config):
    config.addinivalue_line("markers", "every_isa: runs again on each other instruction set")


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_interrupts():
    """A shell starts background jobs with SIGINT ignored, and Python then installs no handler."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(autouse=True)
def _ctrl_c_is_not_lost():
    """Hypothesis leaves a callback with the collector, which would swallow an interrupt."""
    gc.callbacks[:] = [each for each in gc.callbacks if "hypothesis" not in each.__module__]


@pytest.fixture(params=["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def svm(request):
    """Each of the five SVM classes."""
    return getattr(gramian, request.param)


@pytest.fixture(scope="session")
def run_python():
    """A function that runs a script in a new interpreter and returns what it prints.

    Its keyword arguments set environment variables, or remove those given as None.
    """

    def run(script, **variables):
        environment = {k: str(v) for k, v in (os.environ | variables).items() if v is not None}
        result = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script)],
            env=environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    return run
