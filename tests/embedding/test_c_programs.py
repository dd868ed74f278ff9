"""The library as C, C++, Cython and Numba programs meet it."""

import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import c_library
import tilewise as tw
from c_library import HEADER, LIBRARIES, check_c_example, compile_c, program
from support import ROOT, assert_same_bits, needs_linux, run, run_python

C_EXAMPLE = ROOT / "examples/c/sample_normals.c"


def exported(library):
    listing = run(program("nm"), "--dynamic", "--defined-only", LIBRARIES / library)
    return {line.split()[-1] for line in listing.splitlines()}


@needs_linux
def test_the_library_exports_the_header_and_needs_no_python():
    names = exported("libtilewise.so")
    assert {name for name in names if not name.startswith("tw_private_")} == set(HEADER)
    dynamic = run(program("readelf"), "--dynamic", "--dyn-syms", LIBRARIES / "libtilewise.so")
    assert "soname: [libtilewise.so.1]" in dynamic
    assert "libpython" not in dynamic
    assert "Py" not in dynamic


@needs_linux
def test_blas_names_stay_in_their_own_library():
    assert exported("libtilewise_blas.so") == {"cblas_sgemm", "sgemm_", "cblas_dgemm", "dgemm_"}
    assert "tilewise_blas" not in run_python(
        "import tilewise; print(open('/proc/self/maps').read())"
    )


@pytest.mark.parametrize(
    ("compiler", "language", "standard"), [("cc", "c", "c99"), ("c++", "c++", "c++17")]
)
def test_the_header_compiles_cleanly(compiler, language, standard, tmp_path):
    source = "#include <tilewise.h>\nint main(void) { return tw_acosh_f32(NULL, NULL, 0); }\n"
    flags = shlex.split(run(sys.executable, "-m", "tilewise", "--cflags", "--libs"))
    strict = f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror"
    run(program(compiler), *strict, "-x", language, "-", *flags, "-o", tmp_path / "a", stdin=source)
    run(tmp_path / "a")


def test_the_cython_declarations_match_the_header():
    pxd = Path(tw.__file__).with_suffix(".pxd")
    assert c_library.declarations(pxd.read_text()) == HEADER


@pytest.fixture(scope="module")
def hard_places(tmp_path_factory):
    source = Path(__file__).with_name("hard_places.c")
    return compile_c(source, tmp_path_factory.mktemp("hard_places"), "-fopenmp", "-lm")


@needs_linux
@pytest.mark.parametrize(
    "place", ["parallel_region", "forked", "forked_beside_a_team", "rounding_upward", "no_memory"]
)
def test_hard_places(hard_places, place):
    assert run(hard_places, place) == ""


@needs_linux
def test_a_bad_target_is_a_status(hard_places):
    message = run(hard_places, "forked", TILEWISE_TARGET="sve9")
    assert (
        message == f"TILEWISE_TARGET is 'sve9', but this CPU runs only {', '.join(tw.targets())}\n"
    )


def test_c_example_with_printed_flags(tmp_path):
    check_c_example(compile_c(C_EXAMPLE, tmp_path))


@needs_linux
def test_a_shipped_program_loads_its_own_copy(tmp_path):
    shipped = c_library.ship_without_python(sys.executable, tmp_path / "work")
    assert f"libtilewise.so.1 => {shipped.parent}/" in run(program("ldd"), shipped)
    assert str(LIBRARIES) not in run(program("readelf"), "--dynamic", shipped)
    check_c_example(shipped)


def test_c_example_with_pkg_config(tmp_path):
    folder = run(sys.executable, "-m", "tilewise", "--pkgconfigdir").strip()
    query = program("pkg-config"), "--cflags", "--libs", f"tilewise = {tw.__version__}"
    flags = shlex.split(run(*query, PKG_CONFIG_PATH=folder))
    run(program("cc"), C_EXAMPLE, *flags, "-o", tmp_path / "example")
    check_c_example(tmp_path / "example")


def test_c_example_with_cmake(tmp_path):
    package = run(sys.executable, "-m", "tilewise", "--cmakedir").strip()
    run(program("cmake"), "-S", C_EXAMPLE.parent, "-B", tmp_path, f"-Dtilewise_DIR={package}")
    run(program("cmake"), "--build", tmp_path)
    check_c_example(tmp_path / "sample_normals")


def test_cython_example(tmp_path, rng, monkeypatch):
    program("cc")
    shutil.copytree(ROOT / "examples/cython", tmp_path, dirs_exist_ok=True)
    run(sys.executable, "build_hyperbolic.py", "build_ext", "--inplace", cwd=tmp_path, CFLAGS="-O0")
    monkeypatch.syspath_prepend(tmp_path)
    import hyperbolic

    points = rng.standard_normal((300, 9))
    points[:, 0] = np.sqrt(1 + (points[:, 1:] ** 2).sum(axis=1))
    products = tw.matmul(points, (points * ([1] + [-1] * 8)).T)
    assert_same_bits(hyperbolic.distances(points), tw.acosh(np.maximum(products, 1)))


def test_numba_example(rng):
    pytest.importorskip("numba")
    example = runpy.run_path(ROOT / "examples/numba/rank_gaussianise.py")
    table = rng.lognormal(size=(5, 50_000))
    ranks = table.argsort().argsort()
    assert_same_bits(example["rank_gaussianise"](table), tw.ndtri((ranks + 0.5) / 50_000))
