"""Check the macOS modules in a folder, beside scikit-learn's, as far as one can without a Mac."""

import re
import subprocess
import sys
from pathlib import Path


def _find(pattern, *command):
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.findall(pattern, output, re.MULTILINE)


def _exports(library):
    return set(_find(r"\S+$", "llvm-nm", "--extern-only", "--defined-only", library))


package, cpu = Path(sys.argv[1]), sys.argv[2]
modules = {path.name.partition(".")[0]: path for path in package.glob("*.cpython-*-darwin.so")}
cores = {"_core_baseline", *(["_core_avx2", "_core_avx512"] if cpu == "x86_64" else [])}
assert modules.keys() == {"_cpu", *cores}

for name, module in modules.items():
    headers = ("llvm-objdump", "--macho", "--private-headers", module)
    assert _find(r"^MH_MAGIC_64 +(\S+)", *headers) == [cpu.upper()]
    assert _find(r"minos (\S+)", *headers) == ["11.0"]
    assert cpu != "arm64" or _find("LC_CODE_SIGNATURE", *headers)
    assert f"_PyInit_{name}" in _exports(module)

    # The linker lets any name be missing, so that Python can supply its own.
    imports = ("llvm-nm", "-m", "--undefined-only", module)
    for symbol, source in _find(r"external (\S+) ?(.*)", *imports):
        assert re.match("__?Py", symbol) or source in ("(from libSystem)", "(from libomp)"), symbol
    # Another library's definition of a weak name would be taken for ours.
    assert not _find("N8pybind11", "llvm-objdump", "--macho", "--weak-bind", module)

    if name in cores:
        libraries = set(_find(r"LC_LOAD_DYLIB\n.*\n +name (\S+)", *headers))
        assert libraries == {"/usr/lib/libSystem.B.dylib", "@rpath/libomp.dylib"}
        folders = _find(r"path @loader_path/?(\S*)", *headers)
        found = [path for folder in folders for path in (package / folder).glob("libomp.dylib")]
        assert [path.resolve().parent.name for path in found] == [".dylibs", "gramian"]
        for runtime in found:
            assert set(_find(r"(\S+) \(from libomp", *imports)) <= _exports(runtime), runtime
print(f"The modules for {cpu} are linked as they should be.")
