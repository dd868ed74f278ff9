"""The wheels of `make wheels`. Linux's run here, Arm's under qemu and Windows's under Wine.

Nothing here can run macOS's, so those are only inspected.
"""

import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import tilewise as tw
from builds.digests import digest_program, digests
from builds.systems import ARM, LINUX, WINDOWS, on_drive, wheel
from c_library import HEADER, LIBRARIES, check_normal_samples, program
from support import FMA_TARGETS, ROOT, run
from toolchain.cross import MANYLINUX, PLATFORMS, Cross

pytestmark = [pytest.mark.stress, pytest.mark.wheels]
with_fma = pytest.mark.skipif(not FMA_TARGETS, reason="no FMA target to compare with")

LIBRARY_FILES = {
    "linux": {"libtilewise.so", "libtilewise.so.1", "libtilewise_blas.so"},
    "macos": {"libtilewise.dylib", "libtilewise_blas.dylib"},
    "windows": {"tilewise.dll", "tilewise.lib", "tilewise_blas.dll", "tilewise_blas.lib"},
}
EXTENSION_ENDS = {
    "linux-x86_64": ".cpython-312-x86_64-linux-gnu.so",
    "linux-aarch64": ".cpython-312-aarch64-linux-gnu.so",
    "macos-x86_64": ".cpython-312-darwin.so",
    "macos-aarch64": ".cpython-312-darwin.so",
    "windows-x86_64": ".cp312-win_amd64.pyd",
}
# Tests that need SciPy, PyTorch or a compiler even to be collected.
NEED_MORE = [
    *("tests?builds", "tests?bench", "tests?switch"),
    *("test_docs", "test_sgemm", "test_accuracy", "test_normal_tails", "test_pow.py"),
]
BLAS_NAMES = {"cblas_sgemm", "cblas_dgemm", "sgemm_", "dgemm_"}


@pytest.fixture(autouse=True)
def _outside_the_checkout(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def unpacked(name, folder):
    shutil.unpack_archive(wheel(name), folder, "zip")
    return folder / "tilewise"


def checked_targets(printed):
    return set(re.findall(r"(?m)^(\w+): \d+ cases on 1 and 3 threads", printed))


def assert_exports_the_c_api(names):
    assert {name for name in names if not name.startswith("tw_private_")} == HEADER.keys()


@pytest.mark.parametrize("name", PLATFORMS)
def test_a_wheel_holds_its_own_platforms_files(name, tmp_path):
    package, native = unpacked(name, tmp_path), Path(tw.__file__).parent
    libraries = {path.name for path in (package / "lib").iterdir() if path.is_file()}
    assert libraries == LIBRARY_FILES[name.partition("-")[0]]
    modules = {str(path.relative_to(native)).partition(".")[0] for path in native.glob("_*/*.so")}
    binaries = [*package.glob("_*/*.so"), *package.glob("_*/*.pyd")]
    assert {str(path.relative_to(package)) for path in binaries} == {
        module + EXTENSION_ENDS[name] for module in modules
    }
    has_openmp = any("omp." in file for file in zipfile.ZipFile(wheel(name)).namelist())
    assert has_openmp == name.startswith("linux")


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_a_linux_wheel_keeps_the_rules_of_its_tag(machine):
    report = run(sys.executable, "-m", "auditwheel", "show", wheel(f"linux-{machine}"))
    found = re.search(
        r'following platform tag: "manylinux_2_(\d+)_(\w+)"', " ".join(report.split())
    )
    assert found, report
    assert found[2] == machine
    assert int(found[1]) <= int(MANYLINUX.rpartition("_")[2])


def test_linux_passes_the_check():
    printed = LINUX.python("-m", "tilewise", "--check")
    assert checked_targets(printed) >= {*tw.targets()}


def test_linux_runs_on_the_openmp_that_it_carries():
    maps = LINUX.python("-c", "import tilewise; print(open('/proc/self/maps').read())")
    assert set(re.findall(r"/\S+omp\.so\S*", maps)) == {f"{LINUX.site}/tilewise.libs/libgomp.so.1"}


@pytest.mark.parametrize("first", ["tilewise", "torch"])
def test_linux_shares_pytorchs_threads(first, torch, tmp_path):
    """This machine's Python, with the wheel's library in place of the one that was built here."""
    package = shutil.copytree(Path(tw.__file__).parent, tmp_path / "tilewise")
    shutil.copytree(LINUX.site / "tilewise/lib", package / "lib", dirs_exist_ok=True)
    shutil.copytree(LINUX.site / "tilewise.libs", tmp_path / "tilewise.libs")
    source = f"""if True:
        import os, {first}, tilewise, torch
        torch.set_num_threads(3)
        x = torch.ones(1 << 24).exp()
        threads = len(os.listdir("/proc/self/task"))
        assert tilewise.get_num_threads() == 3
        assert tilewise.log(x).sub(1).abs().max() < 1e-6
        assert len(os.listdir("/proc/self/task")) == threads
        print(tilewise.get_library_dir())
    """
    printed = run(sys.executable, "-c", source, PYTHONPATH=tmp_path, OMP_NUM_THREADS=3)
    assert printed == f"{package / 'lib'}\n"


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return digest_program([program("cc")], LIBRARIES, tmp_path_factory.mktemp("native"))


def test_clangs_code_gives_the_bits_of_this_build(native, target, tmp_path):
    built = digest_program([program("cc")], LINUX.site / "tilewise/lib", tmp_path)
    assert digests(target, built, OMP_NUM_THREADS=3) == digests(target, native)


@with_fma
def test_arm_gives_this_machines_bits_from_c(native, tmp_path):
    built = digest_program(ARM.cross.zig_cc(), ARM.site / "tilewise/lib", tmp_path)
    assert digests("neon", *ARM.qemu, built) == digests(FMA_TARGETS[0], native)
    assert digests("portable", *ARM.qemu, built) == digests("portable", native)
    without_dot_product = [*ARM.qemu, "-cpu", "cortex-a53"]  # the last one counts
    here = run(native, "quantized", TILEWISE_TARGET=FMA_TARGETS[0]).splitlines()
    arm = run(*without_dot_product, built, "quantized", TILEWISE_TARGET="neon").splitlines()
    assert arm[1:] == here[1:] != []


def test_arm_passes_the_check():
    printed = ARM.python("-m", "tilewise", "--check", timeout=1800)
    assert checked_targets(printed) == {"neon", "portable"}


@with_fma
def test_models_on_arm_give_this_machines_bits():
    pytest.importorskip("transformers", reason="needs transformers")
    from switch import published

    for name in published.MINILM, published.SMOLLM:
        published.or_skip(published.load, name, "float32")
    script = Path(__file__).with_name("model_digests.py")
    here = run(sys.executable, script, PYTHONPATH=f"{ROOT / 'pkg'}:{ROOT / 'tests'}").splitlines()
    arm = ARM.python(script, packages=ARM.for_models(), timeout=1800, HF_HUB_OFFLINE=1).splitlines()
    assert (arm[0], len(arm)) == ("neon", 5)
    assert arm[1:] == here[1:]


def test_windows_passes_the_check():
    printed = WINDOWS.python("-m", "tilewise", "--check", packages=WINDOWS.for_torch())
    assert "a small model under the switch is checked too" in printed
    assert checked_targets(printed) >= {*tw.targets()}


def test_windows_passes_the_tests_that_need_only_numpy():
    options = ["-q", "-pno:cacheprovider", *(f"--ignore-glob=*{name}*" for name in NEED_MORE)]
    # The check above has covered the slower targets.
    options += ["-k", " and ".join(f"not {name}" for name in tw.targets()[1:])]
    settings = {"cwd": ROOT, "timeout": 1800, "TILEWISE_TEST_DATA": ""}
    printed = WINDOWS.python("-m", "pytest", *options, packages=WINDOWS.for_tests(), **settings)
    assert int(re.search(r"(\d+) passed", printed)[1]) > 3000


def test_a_c_program_on_windows(tmp_path):
    flags = WINDOWS.python("-m", "tilewise", "--cflags", "--libs").replace("Z:", "").split()
    executable = tmp_path / "program.exe"
    source = ROOT / "examples/c/sample_normals.c"
    flags += WINDOWS.cross.compiler().link_flags  # with others, zig would build its C library again
    run(*WINDOWS.cross.zig_cc(), "-Wall", "-Werror", source, *flags, "-o", executable)
    beside = on_drive(WINDOWS.site / "tilewise/lib")
    printed = WINDOWS.launch(
        executable, "saved.f32", WINEPATH=beside, WINEDLLOVERRIDES="winedbg.exe=d"
    )
    check_normal_samples(printed, tmp_path / "saved.f32")


def test_windows_says_which_compiler_to_install():
    with pytest.raises(AssertionError, match=r"winget install MartinStorsjo\.LLVM-MinGW\.UCRT"):
        WINDOWS.bare_python(ROOT / "toolchain/compiler.py")


def test_the_dlls_need_only_windows_and_export_only_the_api(tmp_path):
    def listed(option, file):
        return set(re.findall(r"\bName: (\S+)", run(program("llvm-readobj"), option, file)))

    package = unpacked("windows-x86_64", tmp_path)
    assert_exports_the_c_api(listed("--coff-exports", package / "lib/tilewise.dll"))
    assert listed("--coff-exports", package / "lib/tilewise_blas.dll") == BLAS_NAMES
    for file in [*package.rglob("*.dll"), *package.rglob("*.pyd")]:
        needed = {name for name in listed("--coff-imports", file) if "api-ms-win-" not in name}
        python = {"python312.dll"} if file.suffix == ".pyd" else set()
        assert needed <= {"KERNEL32.dll", "tilewise.dll", *python}, file


class MachO:
    """What Apple's loader will read in a file."""

    def __init__(self, path):
        self.headers = run(program("llvm-objdump"), "--macho", "--private-headers", path)
        symbols = run(program("llvm-nm"), "-m", "--extern-only", path)
        self.imports = re.findall(r"\(undefined\).* _?(\S+) \((.*)\)", symbols)
        self.exports = set(re.findall(r"\(__\w+,__\w+\).* _(\S+)", symbols))

    def named_by(self, command):
        return re.findall(rf"cmd {command}\n.*\n *(?:name|path) (\S+)", self.headers)


@pytest.mark.parametrize(("machine", "tag"), [("x86_64", "x86_64"), ("aarch64", "arm64")])
def test_macos_can_find_everything_that_a_wheel_needs(machine, tag, tmp_path):
    name = f"macos-{machine}"
    package = unpacked(name, tmp_path)
    (metadata,) = tmp_path.glob("*.dist-info/WHEEL")
    assert f"Tag: cp312-cp312-macosx_11_0_{tag}\n" in metadata.read_text()
    assert wheel(name).name.endswith(f"-cp312-cp312-macosx_11_0_{tag}.whl")

    library = MachO(package / "lib/libtilewise.dylib")
    assert_exports_the_c_api(name for name in library.exports if name.startswith("tw_"))
    assert MachO(package / "lib/libtilewise_blas.dylib").exports >= BLAS_NAMES
    python = MachO(Cross(name).prefix / "bin/python3.12")
    providers = {"from libtilewise": library.exports, "dynamically looked up": python.exports}
    for path in [*package.rglob("*.dylib"), *package.rglob("*.so")]:
        file = MachO(path)
        assert re.search(rf"MH_MAGIC_64 +{tag.upper()} ", file.headers)
        assert re.search(r"platform macos\n.*\n *minos 11\.0\n", file.headers)
        assert machine == "x86_64" or "LC_CODE_SIGNATURE" in file.headers  # or it would not load
        needed = set(file.named_by("LC_LOAD_DYLIB")) - {"/usr/lib/libSystem.B.dylib"}
        assert needed <= {"@rpath/libtilewise.dylib"}
        folders = [
            Path(folder.replace("@loader_path", str(path.parent))).resolve()
            for folder in file.named_by("LC_RPATH")
        ]
        assert folders == [package / "lib"] * len(needed), path
        if path.suffix == ".dylib":
            assert file.named_by("LC_ID_DYLIB") == [f"@rpath/{path.name}"]
        else:
            assert f"PyInit_{path.name.partition('.')[0]}" in file.exports
        assert file.imports
        for symbol, source in file.imports:
            if source != "from libSystem":  # which the linker has checked
                assert symbol in providers[source], path
                assert source == "from libtilewise" or re.match("_?Py", symbol), path
