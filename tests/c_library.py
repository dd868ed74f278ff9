"""The C library as its users see it: the header's declarations, ctypes, and a compiler."""

import ctypes
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw
from support import FLOATS, LIBRARY_NAME, ROOT, assert_same_bits, run

LIBRARIES = Path(tw.get_library_dir())
LIBRARY = LIBRARY_NAME.format("tilewise")
SONAME = f"{LIBRARY}.1" if sys.platform == "linux" else LIBRARY  # what a program asks for
SUFFIXES = dict(zip(FLOATS, ["f16", "bf16", "f32", "f64"], strict=True))
C_TYPES = {
    "char": ctypes.c_char,
    "constchar*": ctypes.c_char_p,
    "double": ctypes.c_double,
    "float": ctypes.c_float,
    "ptrdiff_t": ctypes.c_ssize_t,
    "void": None,
}


def declarations(text):
    """{function: (result type, {parameter: type})} in a header or a .pxd, without spaces."""
    text = re.sub(r"/\*.*?\*/|#[^\n]*|TW_API", "", text, flags=re.DOTALL)
    found = {}
    for result, name, parameters in re.findall(r"([\w *]+)\b(tw_\w+)\(([^)]*)\)", text):
        pairs = re.findall(r"([\w *]+[ *])(\w+)\s*(?:,|$)", parameters)
        found[name] = result.replace(" ", ""), {name: kind.replace(" ", "") for kind, name in pairs}
    return found


HEADER = declarations(Path(tw.get_include(), "tilewise.h").read_text())


def c_type(name):
    return C_TYPES.get(name, ctypes.c_void_p if name.endswith("*") else ctypes.c_int)


def call(name, *values, library=SONAME):
    """Calls a C function as the header declares it. An array stands for its address."""
    result, parameters = HEADER[name]
    function = getattr(ctypes.CDLL(str(LIBRARIES / library)), name)
    function.restype = c_type(result)
    function.argtypes = [c_type(kind) for kind in parameters.values()]
    return function(*(v.ctypes.data if isinstance(v, np.ndarray) else v for v in values))


def program(name):
    """Finds a program, or skips the test."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


def compile_c(source, folder, *flags, python=sys.executable):
    """Builds a program as the manual says to."""
    needed = shlex.split(run(python, "-m", "tilewise", "--cflags", "--libs"))
    run(program("cc"), "-O1", "-Wall", "-Werror", source, *flags, *needed, "-o", folder / "program")
    return folder / "program"


def ship_without_python(python, folder):
    """Follows the manual's recipe for the C example, and returns the program."""
    recipe = re.search(r"```sh\n(mkdir ship.*?)```", (ROOT / "docs/guides/c.md").read_text(), re.S)
    folder.mkdir()
    shutil.copy(ROOT / "examples/c/sample_normals.c", folder / "main.c")
    path = os.pathsep.join([str(Path(python).parent), os.environ["PATH"]])
    run("sh", "-ec", recipe[1], cwd=folder, PATH=path)
    return (folder / "ship").rename(folder / "moved") / "main"


def check_c_example(executable):
    """The C example's samples have the bits that the Python API gives."""
    saved = executable.with_suffix(".f32")
    check_normal_samples(run(executable, saved), saved)


def check_normal_samples(printed, saved):
    assert "4.00    1.00   -2.00" in printed
    index, bases = np.arange(1, 100_001)[:, None], np.array([2, 3, 5])
    mirrored, scale = np.zeros((100_000, 3)), np.ones((100_000, 3))
    while index.any():
        mirrored = np.where(index > 0, mirrored * bases + index % bases, mirrored)
        scale = np.where(index > 0, scale * bases, scale)
        index = index // bases
    cholesky = np.float32([[2, 0, 0], [0.5, 1, 0], [-1, 0.25, 3]])
    expected = tw.matmul(tw.ndtri(np.float32(mirrored / scale)), cholesky.T, bias=[1, -2, 0.5])
    assert_same_bits(np.fromfile(saved, np.float32).reshape(-1, 3), expected)
