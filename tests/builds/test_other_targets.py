"""Other instruction sets give the bits of the build that the other tests check."""

import platform
import sys
from pathlib import Path

import pytest

from builds.digests import digest_program, digests
from c_library import LIBRARIES, program
from support import FMA_TARGETS, ROOT, run

HERE = Path(__file__).parent
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="emulated from x86-64 only")
with_fma = pytest.mark.skipif(not FMA_TARGETS, reason="no FMA target to compare with")


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return digest_program([program("cc")], LIBRARIES, tmp_path_factory.mktemp("native"))


def test_every_kernel_ignores_the_thread_count(native, target):
    alone = digests(target, native, OMP_NUM_THREADS=1)
    assert digests(target, native, OMP_NUM_THREADS=5, OMP_WAIT_POLICY="passive") == alone


@pytest.mark.skipif(len(FMA_TARGETS) < 2, reason="this CPU runs only one FMA target")
def test_this_cpus_fma_targets_agree(native):
    assert digests(FMA_TARGETS[0], native) == digests(FMA_TARGETS[1], native)


@pytest.mark.stress
@on_x86
@with_fma
@pytest.mark.before_release
def test_avx512_through_simde(native, tmp_path):
    if not Path("/usr/include/simde").is_dir():
        pytest.skip("SIMDe is not installed (Debian: libsimde-dev)")
    flags = "-O1 -w -Itests/builds/simde -mno-avx512f"
    build = sys.executable, "setup.py", "build_library", "--build-lib", tmp_path
    run(*build, cwd=ROOT, timeout=1800, TILEWISE_BUILD_FLAGS=flags, TILEWISE_BUILD_TARGETS="avx512")
    emulated = digest_program([program("cc")], tmp_path, tmp_path)
    assert digests("avx512", emulated) == digests("avx2", native)


@pytest.mark.stress
@on_x86
def test_a_build_that_this_cpu_cannot_run_says_so(tmp_path):
    old_cpu = program("qemu-x86_64"), "-cpu", "Nehalem"
    build = sys.executable, "setup.py", "build", "--build-lib", tmp_path
    run(*build, cwd=ROOT, timeout=1800, TILEWISE_BUILD_TARGETS="avx2")
    source = "try: import tilewise\nexcept ValueError as error: print(error)"
    printed = run(*old_cpu, sys.executable, "-c", source, PYTHONPATH=tmp_path, TILEWISE_TARGET="")
    assert "this CPU runs none of the targets that were built" in printed


@pytest.mark.stress
@on_x86
def test_a_cpu_without_avx2_runs_portable():
    old_cpu = program("qemu-x86_64"), "-cpu", "Nehalem"
    printed = run(*old_cpu, sys.executable, HERE / "every_kernel.py", TILEWISE_TARGET="")
    assert "portable (this CPU runs portable)" in printed
