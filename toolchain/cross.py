"""Builds for any platform on one Linux machine, with zig's clang and conda-forge's Pythons.

`python -m toolchain.cross` builds every platform's wheel into dist/. It runs setup.py once for
each, with TILEWISE_BUILD_PLATFORM and TILEWISE_BUILD_PYTHON set.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from toolchain.compiler import OLDEST_MACOS, Compiler, Python, words
from toolchain.steps import Step

ROOT = Path(__file__).parent.parent
DEFAULT_PYTHON = "3.12"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilewise")
GLIBC = "2.28"  # the oldest that the wheels run on
MANYLINUX = f"manylinux_{GLIBC.replace('.', '_')}"
MACOSX = f"macosx_{OLDEST_MACOS.replace('.', '_')}"
# What micromamba is to assume of a system that it is not running on.
CONDA_SYSTEMS = [
    *(f"CONDA_OVERRIDE_GLIBC={GLIBC}", f"CONDA_OVERRIDE_OSX={OLDEST_MACOS}"),
    "CONDA_OVERRIDE_WIN=10",
]
# These undo zig's own defaults, which differ from clang's.
ZIG_FLAGS = ["-g0", "-fomit-frame-pointer", "-fno-stack-protector"]


class Names(NamedTuple):
    """What each tool calls a platform."""

    zig: str
    conda: str
    wheel: str


PLATFORMS = {
    "linux-x86_64": Names(f"x86_64-linux-gnu.{GLIBC}", "linux-64", f"{MANYLINUX}_x86_64"),
    "linux-aarch64": Names(f"aarch64-linux-gnu.{GLIBC}", "linux-aarch64", f"{MANYLINUX}_aarch64"),
    "macos-x86_64": Names(f"x86_64-macos.{OLDEST_MACOS}", "osx-64", f"{MACOSX}_x86_64"),
    "macos-aarch64": Names(f"aarch64-macos.{OLDEST_MACOS}", "osx-arm64", f"{MACOSX}_arm64"),
    "windows-x86_64": Names("x86_64-windows-gnu", "win-64", "win_amd64"),
}


class Cross:
    """A platform and a release of Python to build for. Its downloads are kept in `CACHE`."""

    def __init__(self, platform: str, python_version: str = DEFAULT_PYTHON) -> None:
        if platform not in PLATFORMS:
            sys.exit(f"tilewise builds for {', '.join(PLATFORMS)}, not for {platform}")
        if not re.fullmatch(r"3\.\d+", python_version):
            sys.exit(f"a release of Python is written like {DEFAULT_PYTHON}, got {python_version}")
        self.names = PLATFORMS[platform]
        self.system, self.architecture = platform.split("-")
        self.python_version = python_version
        self.short_version = python_version.replace(".", "")
        self.folder = CACHE / f"{platform}-{python_version}"
        self.prefix = self.folder / "python"

    def zig_cc(self) -> list[str]:
        # `python -m ziglang` would start an interpreter for every file.
        zig = Path(str(resources.files("ziglang")), "zig")
        return [str(zig), "cc", "-target", self.names.zig]

    def compiler(self) -> Compiler:
        is_linux = self.system == "linux"
        return Compiler(
            self.zig_cc(),
            ZIG_FLAGS + ["-fopenmp", "-Iext/os/gomp"] * is_linux,
            words("TILEWISE_BUILD_FLAGS"),
            ["-O2", "-s"],
            self.architecture,
            self.system,
            self.prefix if is_linux else None,
        )

    def python(self) -> Python:
        """Downloads the platform's Python and NumPy, the first time."""
        if not shutil.which("micromamba"):
            sys.exit("tilewise needs micromamba on PATH, to download each platform's Python")
        create = ["env", *CONDA_SYSTEMS, "micromamba", "create", "--yes", "--quiet", "--no-pyc"]
        create += ["--override-channels", "--channel", "conda-forge"]
        create += ["--platform", self.names.conda, "--prefix", str(self.prefix)]
        Step([*create, f"python={self.python_version}"], self.prefix).run()
        numpy = self.packages("numpy", "numpy>=2.0")
        headers = "include" if self.system == "windows" else f"include/python{self.python_version}"
        suffixes = {
            "linux": f".cpython-{self.short_version}-{self.architecture}-linux-gnu.so",
            "macos": f".cpython-{self.short_version}-darwin.so",
            "windows": f".cp{self.short_version}-win_amd64.pyd",
        }
        return Python(
            self.prefix / headers,
            numpy / "numpy/_core/include",
            self.prefix / f"libs/python{self.short_version}.lib",
            suffixes[self.system],
        )

    def packages(self, name: str, *requirements: str) -> Path:
        """A folder that holds the platform's wheels of these requirements, unpacked."""
        folder = self.folder / name
        tags = [self.names.wheel]
        if self.system == "linux":  # pip does not infer that older ones will do
            tags += [f"manylinux{age}_{self.architecture}" for age in ("_2_27", "_2_17", "2014")]
        options = ["--quiet", "--upgrade", "--no-compile", "--only-binary=:all:"]
        options += [f"--target={folder}", f"--python-version={self.python_version}"]
        options += [f"--platform={tag}" for tag in tags]
        Step([sys.executable, "-m", "pip", "install", *options, *requirements], folder).run()
        return folder

    def wheel_tag(self) -> tuple[str, str, str]:
        return f"cp{self.short_version}", f"cp{self.short_version}", self.names.wheel

    def build_wheel(self, folder: Path) -> Path:
        request = {
            "TILEWISE_BUILD_PLATFORM": f"{self.system}-{self.architecture}",
            "TILEWISE_BUILD_PYTHON": self.python_version,
        }
        destination = str(folder.resolve())
        # setuptools warns against the `install` command, which its own `bdist_wheel` runs.
        command = [sys.executable, "-Wignore:setup.py install is deprecated", "setup.py"]
        command += ["--quiet", "bdist_wheel", "--dist-dir", destination]
        if subprocess.run(command, cwd=ROOT, env=os.environ | request).returncode:
            sys.exit(f"tilewise: could not build the wheel for {self.names.wheel}")
        wheels = folder.glob(f"tilewise-*-{'-'.join(self.wheel_tag())}.whl")
        return max(wheels, key=os.path.getmtime)


def requested_cross() -> Cross | None:
    """What TILEWISE_BUILD_PLATFORM and TILEWISE_BUILD_PYTHON ask for. None is a native build."""
    platform = os.environ.get("TILEWISE_BUILD_PLATFORM")
    version = os.environ.get("TILEWISE_BUILD_PYTHON") or DEFAULT_PYTHON
    return Cross(platform, version) if platform else None


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m toolchain.cross", description=__doc__)
    parser.add_argument("platforms", nargs="*", help=f"by default, all of {', '.join(PLATFORMS)}")
    parser.add_argument("--python", default=DEFAULT_PYTHON, help="by default, %(default)s")
    chosen = parser.parse_args()
    for cross in [Cross(platform, chosen.python) for platform in chosen.platforms or PLATFORMS]:
        print(f"tilewise: built {cross.build_wheel(Path('dist'))}", flush=True)


if __name__ == "__main__":
    main()
