"""Finds this machine's C compiler, and says what to install if it does not work."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

SYSTEMS = {"linux": "linux", "darwin": "macos", "win32": "windows"}
OLDEST_MACOS = "11.0"
DEFAULT_COMPILERS = {"linux": "cc", "macos": "cc", "windows": "x86_64-w64-mingw32-clang"}
INSTALL_COMPILER = {
    "linux": "Install gcc (Debian: apt install build-essential; Fedora: dnf install gcc), or set "
    "CC.",
    "macos": "Install Apple's command-line tools: xcode-select --install",
    "windows": "It must be clang for MinGW, and not MSVC or gcc. Install LLVM-MinGW with this "
    "command, then open a new terminal: winget install MartinStorsjo.LLVM-MinGW.UCRT",
}
PROBE = """
#if defined(_WIN32) && !(defined(__clang__) && defined(__MINGW64__))
#error "MinGW's gcc misaligns the AVX registers that it spills, and MSVC lacks vector types"
#endif
int main(void) { return 0; }
"""
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }"
NO_OPENMP = """
tilewise: OpenMP was not found, so this build runs on the system's threads, and cannot see the
limits or the parallel regions of libraries that use OpenMP. If it should, build with gcc.
"""


@dataclass(frozen=True)
class Compiler:
    """A C compiler, and the flags that go before ours, after ours, and to the linker."""

    command: list[str]
    compile_flags: list[str]
    final_flags: list[str]
    link_flags: list[str]
    architecture: str
    # These change no object file, and the repr names the folder of object files.
    system: str = field(repr=False)
    bundled_openmp: Path | None = field(default=None, repr=False)  # has a libgomp for the wheel


@dataclass(frozen=True)
class Python:
    """The interpreter that extensions are built for."""

    headers: Path
    numpy_headers: Path
    import_library: Path  # only Windows has it
    extension_suffix: str
    is_free_threaded: bool = False


def words(variable: str) -> list[str]:
    """An environment variable, split as a shell would split it."""
    return shlex.split(os.environ.get(variable, "").replace(os.sep, "/"))


def links(command: Sequence[str], source: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text(source)
        probe = [*command, f"{folder}/probe.c", "-o", f"{folder}/probe"]
        return subprocess.run(probe, capture_output=True).returncode == 0


def find_compiler() -> Compiler:
    """The compiler named by CC, with the flags in CFLAGS, TILEWISE_BUILD_FLAGS and LDFLAGS."""
    if sys.platform not in SYSTEMS:
        sys.exit("tilewise builds on Linux, macOS and Windows only")
    system = SYSTEMS[sys.platform]
    command = words("CC") or [DEFAULT_COMPILERS[system]]
    if not shutil.which(command[0]) or not links(command, PROBE):
        advice = INSTALL_COMPILER[system]
        sys.exit(f"tilewise needs a C compiler, and '{command[0]}' does not work. {advice}")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        sys.exit(
            "tilewise needs Python's headers "
            "(Debian: apt install python3-dev; Fedora: dnf install python3-devel)."
        )
    machine = subprocess.check_output([*command, "-dumpmachine"], text=True).partition("-")[0]
    flags = []
    if system == "macos":  # Python may be running under Rosetta, and the compiler not
        machine = platform.machine()
        flags = ["-arch", machine, f"-mmacosx-version-min={OLDEST_MACOS}"]
    elif system == "linux":  # elsewhere, a second OpenMP runtime would crash beside PyTorch's
        if links([*command, "-fopenmp"], OPENMP_PROBE):
            flags = ["-fopenmp"]
        else:
            print(NO_OPENMP, file=sys.stderr)
    return Compiler(
        command,
        flags + words("CFLAGS"),
        words("TILEWISE_BUILD_FLAGS"),
        flags + words("LDFLAGS"),
        machine.replace("arm64", "aarch64"),
        system,
    )


def running_python() -> Python:
    import numpy  # `make` runs this file before NumPy is installed

    is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    name = f"python{sysconfig.get_config_var('py_version_nodot')}{'t' * is_free_threaded}"
    return Python(
        Path(sysconfig.get_path("include")),
        Path(numpy.get_include()),
        Path(sys.base_prefix, "libs", f"{name}.lib"),
        sysconfig.get_config_var("EXT_SUFFIX"),
        is_free_threaded,
    )


if __name__ == "__main__":  # `make` asks first, so that nothing is downloaded in vain
    find_compiler()
