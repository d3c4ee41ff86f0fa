# Builds and tests the wheels. The rest of cibuildwheel's settings are in pyproject.toml.
name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # The environment is not activated: the wheel must run without it.
      - name: Fetch LLVM's OpenMP
        if: runner.os != 'Linux'
        id: openmp
        uses: mamba-org/setup-micromamba@v3
        with:
          environment-name: openmp
          create-args: --channel conda-forge llvm-openmp=22
          init-shell: none
      - run: pipx run cibuildwheel==4.4.0 --output-dir wheelhouse
        env:
          OpenMP_ROOT: ${{ steps.openmp.outputs.environment-path }}
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.runner }}
          path: wheelhouse/*.whl
