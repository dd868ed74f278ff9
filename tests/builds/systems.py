"""Each platform's wheel, built once in a run, and the Pythons that run those wheels here.

Downloads are kept from one run to the next, in the cache that `make wheels` uses.
"""

import os
import platform
import shutil
import sys
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import pytest

from c_library import program
from support import ROOT, run
from toolchain.cross import Cross
from toolchain.steps import Step

FOLDER = ROOT / "build/wheels"
ARM_LIBC = Path("/usr/aarch64-linux-gnu")
# Nothing here can run these wheels, so one target shows as much as all would.
ONLY_LINKED = {"macos-x86_64": "avx512", "macos-aarch64": "neon"}
TEST_NEEDS = "pytest", "hypothesis", "mpmath<1.4", "threadpoolctl"
# pip would choose PyTorch's dependencies for this machine, which include CUDA.
TORCH_NEEDS = "filelock", "fsspec", "jinja2", "networkx", "setuptools", "sympy", "typing-extensions"


@cache
def wheel(name):
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the other systems are emulated from Linux on x86-64 only")
    program("micromamba")
    pytest.importorskip("ziglang")
    with mock.patch.dict(os.environ, TILEWISE_BUILD_TARGETS=ONLY_LINKED.get(name, "")):
        return Cross(name).build_wheel(FOLDER)


class System:
    """A platform's Python, with that platform's wheel installed."""

    NAME: str

    def __init__(self):
        self.cross = Cross(self.NAME)

    def launch(self, executable, *arguments, path=(), **options):
        """Runs one of the platform's programs, with these folders as Python's path."""
        return run(executable, *arguments, PYTHONPATH=":".join(map(str, path)), **options)

    def bare_python(self, *arguments, **options):
        executable = self.cross.prefix / "bin/python"
        return self.launch(executable, "-s", *arguments, PYTHONDONTWRITEBYTECODE="", **options)

    @cached_property
    def site(self):
        """The folder into which the platform's own pip has installed the wheel."""
        built, folder = wheel(self.NAME), FOLDER / self.NAME
        shutil.rmtree(folder, ignore_errors=True)
        options = "--no-deps", "--no-index", "--no-compile", "--target", folder
        pip = self.cross.packages("pip", "pip")
        self.bare_python("-m", "pip", "--isolated", "install", *options, built, path=[pip])
        return folder

    def python(self, *arguments, packages=(), **options):
        """Returns what Python printed. Only the wheel, its needs and `packages` can be imported."""
        needs = self.cross.packages("dependencies", "numpy>=2.0", "ml_dtypes>=0.5")
        return self.bare_python(*arguments, path=[self.site, needs, *packages], **options)

    def for_tests(self):
        return [self.cross.packages("tests", *TEST_NEEDS)]

    def extra(self, *requirements):
        """Other packages, in the release that this machine has."""
        return [self.cross.packages(name, f"{name}=={version(name)}") for name in requirements]

    def torch(self, release):
        needs = self.cross.packages("torch-needs", *TORCH_NEEDS)
        return [self.cross.packages("torch", "--no-deps", f"torch=={release}"), needs]


class Linux(System):
    NAME = "linux-x86_64"


class Arm(System):
    NAME = "linux-aarch64"

    @cached_property
    def qemu(self):
        if not ARM_LIBC.is_dir():
            pytest.skip("Arm's libraries are not installed (Debian: libstdc++6-arm64-cross)")
        return program("qemu-aarch64"), "-cpu", "neoverse-n1", "-L", ARM_LIBC

    def launch(self, *command, **options):
        return super().launch(*self.qemu, *command, TILEWISE_TARGET="", **options)

    def for_torch(self):
        return self.torch("2.10.0")  # later releases for Arm need CUDA's libraries

    def for_models(self):
        """PyTorch, pytest, the helpers of our tests, and this machine's release of transformers."""
        return [*self.for_torch(), *self.for_tests(), *self.extra("transformers"), ROOT / "tests"]


class Windows(System):
    NAME = "windows-x86_64"

    @cached_property
    def wine(self):
        """The environment of a Wine that is set up as Windows 10."""
        prefix = self.cross.folder / "wine"
        settings = f"WINEPREFIX={prefix}", "WINEDEBUG=-all"
        Step(["env", *settings, program("wine"), "winecfg", "-v", "win10"], prefix).run()
        return dict(setting.split("=", 1) for setting in settings) | {
            # NumPy needs conda's own C runtime. A crash must not wait for a debugger.
            "WINEDLLOVERRIDES": "ucrtbase=n;winedbg.exe=d",
            "WINEPATH": on_drive(self.cross.prefix, self.cross.prefix / "Library/bin"),
            "KMP_AFFINITY": "disabled",  # PyTorch's OpenMP asks for what Wine lacks
            # Wine does not ask Linux for leave to use AMX, so PyTorch's own bfloat16 would trap.
            "MKL_ENABLE_INSTRUCTIONS": "AVX2",
            "ONEDNN_MAX_CPU_ISA": "AVX2",
        }

    def launch(self, executable, *arguments, path=(), **options):
        options = self.wine | {"PYTHONPATH": on_drive(*path), "stdin": ""} | options
        return run(program("wine"), executable, *arguments, **options)

    def bare_python(self, *arguments, path=(), **options):
        executable, path = self.cross.prefix / "python.exe", [*path, Path(__file__).parent / "wine"]
        options |= {"path": path, "PYTHONDONTWRITEBYTECODE": ""}
        return self.launch(executable, "-s", *arguments, **options)

    def for_torch(self):
        return self.torch("2.13.0")


def on_drive(*folders):
    """A list of folders as Windows writes it. Wine's drive Z is this machine's root."""
    return ";".join(f"Z:{folder}".replace(os.sep, "\\") for folder in folders)


LINUX, ARM, WINDOWS = Linux(), Arm(), Windows()
