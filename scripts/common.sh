# Sourced by the other scripts: stops at the first error and moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

: "${PYTHON:=python3}"
# The Python of the builds for other systems, as 3.14 and as 314.
target_python=$(<.python-version)
target_tag=${target_python/./}

# pytest's arguments for the tests of the core's arithmetic, few enough to emulate. Only their files
# are collected, since others import libraries that need AVX.
arithmetic_tests=(-m every_isa $(grep -l 'mark.every_isa$' tests/*/test_*.py))

# use_venv DIR: makes the virtual environment unless it exists, and activates it.
use_venv() {
  [ -x "$1/bin/pip" ] || "$PYTHON" -m venv "$1"
  source "$1/bin/activate"
}

# requirements [EXTRA]: prints what pyproject.toml lists for the package, or for one of its extras.
requirements() {
  "$PYTHON" - "$@" <<'END'
import re, sys, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]

def show(extra):
    for line in project["optional-dependencies"][extra] if extra else project["dependencies"]:
        own = re.fullmatch(r"gramian\[(\w+)\]", line)  # which pip would seek in the index
        show(own[1]) if own else print(line)

show("".join(sys.argv[1:]))
END
}

# install_checkout EXTRA PIP_ARGUMENT...: installs the checkout, with an extra unless EXTRA is empty,
# into the active environment. The build directory is kept there, so only changed C++ is recompiled.
# An isolated build would get new paths for pybind11 each time, and recompile all that includes it.
install_checkout() {
  pip install --quiet cmake ninja -r <(
    "$PYTHON" -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")'
  )
  [ -d "$VIRTUAL_ENV/build" ] || echo "Compiling gramian, which takes a few minutes the first time..."
  pip install --quiet --no-build-isolation -C build-dir="$VIRTUAL_ENV/build" "${@:2}" ".${1:+[$1]}"
}

# make_scratch: sets $scratch to an empty folder outside the checkout, which is removed on exit.
make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
}

# use_conda DIR PLATFORM PACKAGE...: puts conda-forge's packages for any platform into a new folder.
use_conda() {
  [ -d "$1/conda-meta" ] || CONDA_OVERRIDE_OSX=11.0 micromamba create --quiet --yes --prefix "$1" \
    --platform "$2" --override-channels --channel conda-forge "${@:3}"
}

# cross_wheel FOLDER PLATFORM SUFFIX ARGUMENT...: builds a wheel for another system with Zig, and
# sets $wheel to it. SUFFIX ends the modules' names there, and the arguments go to CMake. FOLDER
# keeps what was compiled for the next call. $cross_python is this system's $target_python.
cross_wheel() {
  local tools=$PWD/build/cross-tools
  cross_python=$tools/bin/python
  use_conda "$tools" linux-64 "python=$target_python" pip
  "$cross_python" -m pip install --quiet cmake pybind11 scikit-build-core -r <(
    "$PYTHON" - <<'END'
import tomllib
(zig,) = tomllib.load(open("pyproject.toml", "rb"))["tool"]["scikit-build"]["overrides"]
print(*zig["build"]["requires"], sep="\n")
END
  )
  rm -rf "$1/wheel"
  local arguments=(-GNinja --toolchain=cmake/zig.cmake -DGRAMIAN_WERROR=ON "${@:4}")
  PATH="$tools/bin:$PATH" _PYTHON_HOST_PLATFORM="$2" SETUPTOOLS_EXT_SUFFIX="$3" \
    python -m pip wheel . --verbose --no-deps --no-build-isolation --wheel-dir "$1/wheel" \
    -C build-dir="$1/cmake" "${arguments[@]/#/-Ccmake.args=}"
  wheel=$(echo "$1"/wheel/*.whl)
}
