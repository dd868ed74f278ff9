"""Finds the C compiler, and says what to install if it does not work."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }"
NO_OPENMP = """
tilewise: OpenMP was not found, so this build runs on one thread. For threads, build with gcc,
or install clang's runtime (Debian: apt install libomp-dev; Fedora: dnf install libomp-devel).
"""


@dataclass(frozen=True)
class Compiler:
    """The compiler named by CC, with the flags in CFLAGS, TILEWISE_BUILD_FLAGS and LDFLAGS."""

    command: list[str]
    compile_flags: list[str]
    final_flags: list[str]
    link_flags: list[str]
    architecture: str


def links(command: Sequence[str], source: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        probe = [*command, "-x", "c", "-", "-o", f"{folder}/probe"]
        return subprocess.run(probe, input=source, text=True, capture_output=True).returncode == 0


def find_compiler() -> Compiler:
    command = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(command[0]) or not links(command, "int main(void) { return 0; }"):
        sys.exit(
            f"tilewise needs a C compiler, and '{command[0]}' does not work. Install gcc "
            "(Debian: apt install build-essential; Fedora: dnf install gcc), or set CC."
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        sys.exit(
            "tilewise needs Python's headers "
            "(Debian: apt install python3-dev; Fedora: dnf install python3-devel)."
        )
    openmp = ["-fopenmp"]
    if not links([*command, *openmp], OPENMP_PROBE):
        print(NO_OPENMP, file=sys.stderr)
        openmp = []
    machine = subprocess.check_output([*command, "-dumpmachine"], text=True)
    return Compiler(
        command,
        openmp + shlex.split(os.environ.get("CFLAGS", "")),
        shlex.split(os.environ.get("TILEWISE_BUILD_FLAGS", "")),
        openmp + shlex.split(os.environ.get("LDFLAGS", "")),
        machine.partition("-")[0],
    )


if __name__ == "__main__":  # `make` asks first, so that nothing is downloaded in vain
    find_compiler()
