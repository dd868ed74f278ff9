"""Finds the C compiler and runs build steps, in parallel and only when they are out of date."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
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


@dataclass(frozen=True)
class Step:
    """A command that writes `output`, and may list more inputs in `<output>.dep`."""

    command: Sequence[str | Path]
    output: Path
    inputs: Sequence[Path] = ()

    def is_current(self, record: Path) -> bool:
        if not (self.output.exists() and record.exists()):
            return False
        inputs = list(self.inputs)
        listing = Path(f"{self.output}.dep")
        if listing.exists():
            inputs += map(Path, shlex.split(listing.read_text().replace("\\\n", " "))[1:])
        built = record.stat().st_mtime_ns
        return record.read_text() == repr(self.command) and all(
            path.exists() and path.stat().st_mtime_ns <= built for path in inputs
        )

    def run(self) -> None:
        record = Path(f"{self.output}.command")
        if self.is_current(record):
            return
        print(f"building {self.output.name}\n", end="", flush=True)  # one write, as steps overlap
        self.output.parent.mkdir(parents=True, exist_ok=True)
        record.unlink(missing_ok=True)
        if subprocess.run(self.command).returncode != 0:
            sys.exit(f"tilewise: could not build {self.output}")
        record.write_text(repr(self.command))


def run_steps(steps: Iterable[Step]) -> None:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(Step.run, steps))


if __name__ == "__main__":  # `make` asks first, so that nothing is downloaded in vain
    find_compiler()
