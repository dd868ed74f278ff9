"""The kernels' tests, on a build with AddressSanitizer and UndefinedBehaviorSanitizer."""

import sys

import pytest

import tilewise as tw
from c_library import program
from support import ROOT, run

SANITIZE = "-fsanitize=address,undefined -fno-sanitize-recover=all"
SHORTER_CODE = "--param asan-instrumentation-with-call-threshold=500"  # compiles much sooner
# Tests that start other programs, or that measure memory, cannot run with the runtime preloaded.
SUITES = [
    *("tests/gemm", "tests/conv", "tests/border", "tests/roi", "tests/rows", "tests/elementwise"),
    *("tests/maps", "tests/embedding/test_c_results.py", "tests/embedding/test_c_errors.py"),
]


@pytest.mark.stress
@pytest.mark.before_release
@pytest.mark.parametrize("built", tw.targets())
def test_under_sanitizers(built, tmp_path):
    gcc = program("gcc")
    run(
        *(sys.executable, "setup.py", "build", "--build-lib", tmp_path),
        cwd=ROOT,
        timeout=3000,
        CC=gcc,
        TILEWISE_BUILD_FLAGS=f"-O1 -g1 -w {SANITIZE} {SHORTER_CODE}",
        LDFLAGS=SANITIZE,
        TILEWISE_BUILD_TARGETS=built,
    )
    runtimes = [
        run(gcc, f"-print-file-name={name}.so").strip() for name in ("libasan", "libstdc++")
    ]
    sanitized = {
        "PYTHONPATH": tmp_path,
        "TILEWISE_TARGET": "",
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    }
    assert str(tmp_path) in run(sys.executable, "-m", "tilewise", "--libs", **sanitized)
    command = sys.executable, "-m", "pytest", "-x", "-q", "--capture=sys", *SUITES
    assert " passed" in run(*command, cwd=ROOT, timeout=3000, **sanitized)
