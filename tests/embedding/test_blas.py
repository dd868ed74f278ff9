"""libtilewise_blas.so under Netlib's testers, which exit 0 even when they fail."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw
from c_library import LIBRARIES
from support import assert_same_bits, run

BLAS = LIBRARIES / "libtilewise_blas.so"


def netlib_report(tester, settings, routine, folder):
    found = next(Path("/usr/lib").glob(f"*/blas/{tester}"), None)
    if found is None:
        pytest.skip("Netlib's testers are not installed (Debian: libblas-test)")
    only_sgemm = re.sub(
        rf"^(?!{routine})((?:S|cblas_s)\w+ +)T ",
        r"\1F ",
        found.with_name(settings).read_text(),
        flags=re.MULTILINE,
    )
    options = {"stdin": only_sgemm, "cwd": folder, "LD_PRELOAD": BLAS.name}
    options["LD_LIBRARY_PATH"] = f"{LIBRARIES}:{found.parent}"  # Netlib's BLAS has the rest
    report = run(found, **options, LD_DEBUG="bindings", LD_DEBUG_OUTPUT=folder / "bindings")
    bindings = "".join(path.read_text() for path in folder.glob("bindings*"))
    assert re.search(rf"{tester} .* to {re.escape(str(BLAS))} .*`{routine.lower()}_?'", bindings)
    report += "".join(path.read_text() for path in folder.glob("*.out"))
    assert "***" not in report
    return " ".join(report.split())


def test_fortran_tester(tmp_path):
    report = netlib_report("xblat3s", "sblat3.in", "SGEMM", tmp_path)
    assert "SGEMM PASSED THE TESTS OF ERROR-EXITS" in report
    assert "SGEMM PASSED THE COMPUTATIONAL TESTS" in report


def test_cblas_tester(tmp_path):
    report = netlib_report("xscblat3", "sin3", "cblas_sgemm", tmp_path)
    assert "cblas_sgemm PASSED THE TESTS OF ERROR-EXITS" in report
    assert "cblas_sgemm PASSED THE COLUMN-MAJOR COMPUTATIONAL TESTS" in report
    assert "cblas_sgemm PASSED THE ROW-MAJOR COMPUTATIONAL TESTS" in report


def test_beyond_the_testers_sizes_and_over_nan(rng):
    a, b = rng.random((130, 700), np.float32), rng.random((90, 700), np.float32)
    c = np.full((130, 90), np.nan, np.float32)
    row_major, plain, transposed = 101, 111, 112
    scaled_operands = ctypes.c_float(0.3), a.ctypes, 700, b.ctypes, 700, ctypes.c_float(0)
    ctypes.CDLL(BLAS).cblas_sgemm(
        row_major, plain, transposed, 130, 90, 700, *scaled_operands, c.ctypes, 90
    )
    assert_same_bits(c, tw.sgemm(0.3, a, b, trans_b=True))
