"""What each system's file in ext/os/ must do, and the POSIX file that macOS uses, run on Linux."""

import mmap
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw
from support import ROOT, after_ctrl_c, needs_linux, run, run_python
from tilewise._native import runtime

ENDLESS = "import numpy as np; a = np.broadcast_to(np.float32(1), (2048, 1 << 24))"


@pytest.mark.parametrize("access", ["COPY", "WRITE", "READ"])
def test_only_a_private_mapping_names_its_file(access, tmp_path):
    path = tmp_path / "two words"
    path.write_bytes(bytes(100_000))
    with path.open("r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=getattr(mmap, f"ACCESS_{access}"))
    mapped = np.frombuffer(mapping, np.uint8)
    found = runtime.privately_mapped_file(mapped[-1:].ctypes.data)
    if access == "COPY":  # Windows starts the path at a device, so the drives are not compared
        assert found.endswith(str(path.resolve()).removeprefix(path.drive))
    else:
        assert found is None
    for elsewhere in 0, np.ones(1 << 20).ctypes.data:
        assert runtime.privately_mapped_file(elsewhere) is None


def test_workers_take_shares_and_then_sleep():
    source = """
        import time, numpy as np, tilewise as tw
        def workers_seconds():
            return time.process_time() - time.thread_time()
        tw.set_num_threads(3)
        x, before, deadline = np.ones(1 << 22), workers_seconds(), time.monotonic() + 60
        for _ in range(2):  # the second time, they must be woken
            while workers_seconds() - before < 0.1:
                tw.erfinv(x / 3, out=x)
                assert time.monotonic() < deadline
            time.sleep(0.05)
            before = workers_seconds()
            time.sleep(0.2)
            assert workers_seconds() - before < 0.05
    """
    run_python(source, OPENBLAS_NUM_THREADS=1)


def test_ctrl_c_is_seen_when_another_thread_did_the_import():
    setup = f"""
        {ENDLESS}
        from concurrent.futures import ThreadPoolExecutor
        ThreadPoolExecutor(1).submit(__import__, "tilewise").result()
    """
    assert after_ctrl_c(setup, "tilewise.matmul(a, a.T)", "tilewise.sum([1, 2.0])") == 3


@needs_linux
@pytest.mark.stress
def test_the_runtime_on_plain_posix_without_openmp(tmp_path):
    package = shutil.copytree(Path(tw.__file__).parent, tmp_path / "tilewise")
    run(
        *(sys.executable, "setup.py", "--quiet", "build_library", "--build-lib", package / "lib"),
        cwd=ROOT,
        CFLAGS="-fno-openmp -DTW_PLAIN_POSIX",
        TILEWISE_BUILD_TARGETS="portable",
        TILEWISE_BUILD_FLAGS="-O1",
    )
    options = {"cwd": ROOT, "PYTHONPATH": tmp_path, "TILEWISE_TARGET": ""}
    facts = "from tilewise._native import runtime as r; print(r.HAS_OPENMP, r.machine().l2)"
    assert run_python(facts, **options).split() == ["False", str(256 << 10)]  # no size is reported
    files = [f"tests/runtime/test_{name}.py" for name in ("concurrency", "workers", "systems")]
    files.append("tests/runtime/test_controls.py::test_the_default_follows_pytorch")
    wanted = "not (private_mapping or data_loader or subnormals)"
    run(sys.executable, "-m", "pytest", "-pno:cacheprovider", *files, "-k", wanted, **options)
