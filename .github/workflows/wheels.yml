# Runs `python -m tilewise --check` on a real machine of each kind: on the wheels that cibuildwheel
# builds there, and on those that `make wheels` builds on Linux.
name: Wheels

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  native:
    name: cibuildwheel on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: &runners [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install LLVM-MinGW
        if: runner.os == 'Windows'
        env:
          GH_TOKEN: ${{ github.token }}
        working-directory: ${{ runner.temp }}
        run: |
          gh release download --repo mstorsjo/llvm-mingw --pattern '*-ucrt-x86_64.zip' --output llvm.zip
          7z x llvm.zip
          (Resolve-Path llvm-mingw-*/bin).Path >> $env:GITHUB_PATH
      - run: python -m pip install "cibuildwheel>=3,<4"
      - run: python -m cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.runner }}
          path: wheelhouse/*.whl

  cross:
    name: make wheels
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: make wheels
      - uses: actions/upload-artifact@v4
        with:
          name: cross-built
          path: dist/*.whl

  check:
    name: make wheels, checked on ${{ matrix.runner }}
    needs: cross
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: *runners
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: cross-built
          path: dist
      - run: python -m pip install numpy ml_dtypes
      - run: python -m pip install --no-index --find-links dist tilewise
      - run: python -m tilewise --check
