"""Other instruction sets and compilers give the bits of the build that the other tests check."""

import platform
import sys
from pathlib import Path

import pytest

import tilewise as tw
from c_library import LIBRARIES, program
from support import FMA_TARGETS, ROOT, run

HERE = Path(__file__).parent
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="emulated from x86-64 only")
with_fma = pytest.mark.skipif(not FMA_TARGETS, reason="no FMA target to compare with")


def digest_program(compiler, libraries, folder):
    flags = f"-I{tw.get_include()}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltilewise"
    run(compiler, "-O1", HERE / "digests.c", *flags, "-o", folder / "digests")
    return folder / "digests"


def built_digest_program(compiler, folder, **environment):
    command = sys.executable, "setup.py", "build_library", "--build-lib", folder
    run(*command, cwd=ROOT, timeout=1800, CC=compiler, **environment)
    return digest_program(compiler, folder, folder)


def digests(target, *command, **environment):
    ran, *lines = run(*command, TILEWISE_TARGET=target, **environment).splitlines()
    assert ran == target
    assert len(lines) > 500
    return lines


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return digest_program(program("cc"), LIBRARIES, tmp_path_factory.mktemp("native"))


def test_every_kernel_ignores_the_thread_count(native, target):
    alone = digests(target, native, OMP_NUM_THREADS=1)
    assert digests(target, native, OMP_NUM_THREADS=5, OMP_WAIT_POLICY="passive") == alone


@pytest.mark.skipif(len(FMA_TARGETS) < 2, reason="this CPU runs only one FMA target")
def test_this_cpus_fma_targets_agree(native):
    assert digests(FMA_TARGETS[0], native) == digests(FMA_TARGETS[1], native)


@pytest.mark.stress
@on_x86
@with_fma
def test_arm_under_qemu(native, tmp_path):
    qemu = program("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu"
    arm = built_digest_program(program("aarch64-linux-gnu-gcc"), tmp_path)
    assert digests("neon", *qemu, arm) == digests(FMA_TARGETS[0], native)
    assert digests("portable", *qemu, arm) == digests("portable", native)


@pytest.mark.stress
@on_x86
@with_fma
def test_avx512_through_simde(native, tmp_path):
    if not Path("/usr/include/simde").is_dir():
        pytest.skip("SIMDe is not installed (Debian: libsimde-dev)")
    flags = "-O1 -w -Itests/builds/simde -mno-avx512f '-D__builtin_cpu_supports(feature)=1'"
    emulated = built_digest_program(
        "cc", tmp_path, TILEWISE_BUILD_FLAGS=flags, TILEWISE_BUILD_TARGETS="avx512"
    )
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
def test_clang(native, tmp_path):
    built = built_digest_program(program("clang"), tmp_path)
    for target in tw.targets():
        assert digests(target, built) == digests(target, native)


@pytest.mark.stress
@on_x86
def test_a_cpu_without_avx2_runs_portable():
    old_cpu = program("qemu-x86_64"), "-cpu", "Nehalem"
    printed = run(*old_cpu, sys.executable, HERE / "every_kernel.py", TILEWISE_TARGET="")
    assert "portable (this CPU runs portable)" in printed
