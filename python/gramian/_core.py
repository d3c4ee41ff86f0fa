"""Imports the one build of the C++ core that suits this CPU. `_core.pyi` describes its contents."""

import os
from importlib import import_module
from importlib.util import find_spec

from gramian._cpu import instruction_sets
from gramian._runtime.process import configure_threads, starting_openmp

# A development build has only one core.
available_instruction_sets = [
    name for name in instruction_sets() if find_spec(f"gramian._core_{name}")
]
instruction_set = os.environ.get("GRAMIAN_ISA") or next(reversed(available_instruction_sets), "")
if instruction_set not in available_instruction_sets:
    raise ImportError(
        f"GRAMIAN_ISA={instruction_set!r}, but this CPU and this build of gramian support only: "
        f"{', '.join(available_instruction_sets) or 'no common instruction set'}"
    )

with starting_openmp():
    _build = import_module(f"gramian._core_{instruction_set}")
    _build.available_threads()  # LLVM's OpenMP counts the CPUs only when it is first asked
configure_threads(_build)
globals().update({name: value for name, value in vars(_build).items() if not name.startswith("_")})
