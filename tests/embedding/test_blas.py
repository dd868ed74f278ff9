"""The BLAS library under Netlib's testers, which exit 0 even when they fail."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw
from c_library import LIBRARIES
from support import LIBRARY_NAME, assert_same_bits, needs_linux, run

BLAS = LIBRARIES / LIBRARY_NAME.format("tilewise_blas")


def netlib_report(tester, settings, routine, folder):
    found = next(Path("/usr/lib").glob(f"*/blas/{tester}"), None)
    if found is None:
        pytest.skip("Netlib's testers are not installed (Debian: libblas-test)")
    only_gemm = re.sub(
        rf"^(?!{routine})((?:[SD]|cblas_[sd])\w+ +)T ",
        r"\1F ",
        found.with_name(settings).read_text(),
        flags=re.MULTILINE,
    )
    options = {"stdin": only_gemm, "cwd": folder, "LD_PRELOAD": BLAS.name}
    options["LD_LIBRARY_PATH"] = f"{LIBRARIES}:{found.parent}"  # Netlib's BLAS has the rest
    report = run(found, **options, LD_DEBUG="bindings", LD_DEBUG_OUTPUT=folder / "bindings")
    bindings = "".join(path.read_text() for path in folder.glob("bindings*"))
    assert re.search(rf"{tester} .* to {re.escape(str(BLAS))} .*`{routine.lower()}_?'", bindings)
    report += "".join(path.read_text() for path in folder.glob("*.out"))
    assert "***" not in report
    return " ".join(report.split())


@needs_linux
@pytest.mark.parametrize("letter", "sd")
def test_fortran_tester(letter, tmp_path):
    routine = f"{letter}gemm".upper()
    report = netlib_report(f"xblat3{letter}", f"{letter}blat3.in", routine, tmp_path)
    assert f"{routine} PASSED THE TESTS OF ERROR-EXITS" in report
    assert f"{routine} PASSED THE COMPUTATIONAL TESTS" in report


@needs_linux
@pytest.mark.parametrize("letter", "sd")
def test_cblas_tester(letter, tmp_path):
    routine = f"cblas_{letter}gemm"
    report = netlib_report(f"x{letter}cblat3", f"{letter}in3", routine, tmp_path)
    assert f"{routine} PASSED THE TESTS OF ERROR-EXITS" in report
    assert f"{routine} PASSED THE COLUMN-MAJOR COMPUTATIONAL TESTS" in report
    assert f"{routine} PASSED THE ROW-MAJOR COMPUTATIONAL TESTS" in report


def test_dgemm_has_matmuls_bits_and_takes_conj_no_trans(rng):
    a, b, c = rng.random((50, 700)), rng.random((700, 30)), np.full((50, 30), np.nan)
    row_major, conj_no_trans = 101, 114
    scaled_operands = ctypes.c_double(1), a.ctypes, 700, b.ctypes, 30, ctypes.c_double(0)
    ctypes.CDLL(str(BLAS)).cblas_dgemm(
        row_major, conj_no_trans, conj_no_trans, 50, 30, 700, *scaled_operands, c.ctypes, 30
    )
    assert_same_bits(c, tw.matmul(a, b))


def test_beyond_the_testers_sizes_and_over_nan(rng):
    a, b = rng.random((130, 700), np.float32), rng.random((90, 700), np.float32)
    c = np.full((130, 90), np.nan, np.float32)
    row_major, plain, transposed = 101, 111, 112
    scaled_operands = ctypes.c_float(0.3), a.ctypes, 700, b.ctypes, 700, ctypes.c_float(0)
    ctypes.CDLL(str(BLAS)).cblas_sgemm(
        row_major, plain, transposed, 130, 90, 700, *scaled_operands, c.ctypes, 90
    )
    assert_same_bits(c, tw.sgemm(0.3, a, b, trans_b=True))


def test_with_no_handler_a_bad_argument_goes_to_standard_error():
    source = f"""if True:
        import ctypes
        scale, c = ctypes.c_double(0), ctypes.pointer(ctypes.c_double(7))
        blas = ctypes.CDLL({str(BLAS)!r})
        blas.cblas_dgemm(101, 111, 111, -1, 1, 1, scale, c, 1, c, 1, scale, c, 1)
        print(c[0])
    """
    done = subprocess.run([sys.executable, "-c", source], input="", capture_output=True, text=True)
    assert done.stdout == "7.0\n"
    assert re.search("cblas_dgemm.* 4 | 4 .*cblas_dgemm", done.stderr)
