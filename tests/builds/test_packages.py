"""Each way to install, in a fresh environment outside the checkout. These use a package index."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest

import tilewise as tw
from c_library import check_c_example, compile_c, program, ship_without_python
from support import ROOT, run

EVERY_KERNEL = Path(__file__).with_name("every_kernel.py")
QUICK_BUILD = {"TILEWISE_BUILD_TARGETS": "portable", "TILEWISE_BUILD_FLAGS": "-O1"}
OPENMP_USERS = {
    "sklearn": "import sklearn.cluster; sklearn.cluster.k_means([[i] for i in range(999)], 3)",
    "torch": "import torch; assert torch.ones(1 << 20).sum() == 1 << 20",
}


@pytest.fixture(autouse=True)
def _outside_the_checkout(monkeypatch, tmp_path):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)


def install(requirement, folder):
    """Returns the new environment's Python, and what its kernels' check printed."""
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv/bin/python"
    pip = sys.executable, "-m", "pip", "--python", python
    run(*pip, "install", "--no-cache-dir", requirement, timeout=1800)
    printed = run(python, EVERY_KERNEL)
    assert str(folder) in printed
    return python, printed


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, ROOT)
    return next(folder.glob("*.tar.gz"))


@pytest.mark.stress
def test_a_repaired_wheel_built_from_the_sdist(sdist, tmp_path):
    build = sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist
    flags = "-O2 -ffast-math"  # which must change no bit
    run(*build, timeout=1800, CFLAGS=flags, TILEWISE_BUILD_TARGETS=tw.target())
    path = os.pathsep.join([str(Path(program("patchelf")).parent), os.environ["PATH"]])
    run(sys.executable, "-m", "auditwheel", "repair", *tmp_path.glob("*.whl"), PATH=path)
    (wheel,) = tmp_path.glob("wheelhouse/*manylinux*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    stubs = {f"{name.partition('.')[0]}.pyi" for name in names if re.search("_native/.*so$", name)}
    assert stubs | {"tilewise/py.typed", "tilewise/__init__.pxd"} <= names

    python, printed = install(wheel, tmp_path)
    assert f"(this CPU runs {tw.target()})" in printed
    assert "tilewise/_check/torch_digests.json" in names
    assert "PyTorch is not installed" in run(python, "-m", "tilewise", "--check")
    check_c_example(compile_c(ROOT / "examples/c/sample_normals.c", tmp_path, python=python))

    # From here on, other packages are borrowed from this environment, behind the wheel.
    site = next(tmp_path.glob("venv/lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
    run(python, "-m", "pytest", "-x", "tests/embedding", cwd=ROOT)
    kernels = f"import runpy; runpy.run_path({str(EVERY_KERNEL)!r})"
    for module, work in OPENMP_USERS.items():
        pytest.importorskip(module)
        for steps in (work, kernels, work), (kernels, work, kernels):
            assert str(tmp_path) in run(python, "-c", "\n".join(steps))

    shipped = ship_without_python(python, tmp_path / "shipped")
    shutil.rmtree(tmp_path / "venv")
    check_c_example(shipped)


def conda_python(folder, *packages):
    create = program("micromamba"), "create", "--yes", "--quiet", "--override-channels"
    run(*create, "--channel", "conda-forge", "--prefix", folder / "conda", "pip", *packages)
    return folder / "conda/bin/python"


@pytest.mark.stress
def test_the_oldest_python_with_every_declared_minimum(sdist, tmp_path):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needs = [*declared["build-system"]["requires"], *declared["project"]["dependencies"]]
    python = conda_python(tmp_path, declared["project"]["requires-python"].replace(">", "python"))
    pip = python, "-m", "pip", "install", "--no-cache-dir"
    run(*pip, *(need.partition(",")[0].replace(">=", "==") for need in needs))
    run(*pip, "--no-build-isolation", "--no-deps", sdist, timeout=1800, **QUICK_BUILD)
    assert str(tmp_path) in run(python, EVERY_KERNEL)
    run(python, "-m", "tilewise", "--check")


def install_quickly(python, requirement, **environment):
    pip = python, "-m", "pip", "install", "--no-cache-dir"
    run(*pip, requirement, timeout=1800, **QUICK_BUILD, **environment)
    assert str(python.parent.parent) in run(python, "-W", "error", EVERY_KERNEL)


@pytest.mark.stress
def test_the_newest_python(sdist, tmp_path):
    install_quickly(conda_python(tmp_path, "python=3.15"), sdist)


@pytest.mark.stress
@pytest.mark.before_release
def test_free_threaded_python_from_git_with_clang(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    python = conda_python(tmp_path, "python=3.14", "python-freethreading")
    install_quickly(python, f"git+{ROOT.as_uri()}", CC=program("clang"))
    assert run(python, "-c", "import sys, tilewise; print(sys._is_gil_enabled())") == "False\n"


@pytest.fixture
def compiler_without_openmp(tmp_path):
    script = tmp_path / "cc"
    script.write_text(
        f'#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec {program("cc")} "$@"'
    )
    script.chmod(0o755)
    return script


@pytest.mark.stress
@pytest.mark.before_release
def test_a_python_between_without_openmp(sdist, compiler_without_openmp, tmp_path):
    python = conda_python(tmp_path, "python=3.13")
    install_quickly(python, sdist, CC=compiler_without_openmp)
    run(python, "-c", "from tilewise._native import runtime; assert not runtime.HAS_OPENMP")
    assert "on 1 and 3 threads" in run(python, "-m", "tilewise", "--check")


def test_the_build_says_what_to_install(compiler_without_openmp):
    def probe(compiler):
        command = sys.executable, ROOT / "toolchain/compiler.py"
        done = subprocess.run(command, env=os.environ | {"CC": compiler}, capture_output=True)
        return done.returncode, done.stderr.decode()

    status, message = probe("no-such-compiler")
    assert status == 1
    assert "apt install build-essential" in message
    status, message = probe(str(compiler_without_openmp))
    assert status == 0
    assert "OpenMP was not found" in message
