"""The rules that the build enforces, and that the sources keep."""

import re
import subprocess
import sys
from collections import Counter

import pytest

from support import ROOT, run
from toolchain import standalone
from toolchain.steps import Step


def translate(folder, source):
    (folder / "unit.pyx").write_text(source)
    command = sys.executable, ROOT / "toolchain/standalone.py", "unit.c", "-3", "unit.pyx"
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_library_code_compiles_without_pythons_headers(tmp_path):
    source = "cdef extern int twice(int x) noexcept nogil:\n    return 2 * x\n"
    assert translate(tmp_path, source).returncode == 0
    run("cc", f"-I{ROOT / 'ext'}", "-c", "unit.c", cwd=tmp_path)
    assert run("nm", "unit.o", cwd=tmp_path).split()[1:] == ["T", "twice"]


@pytest.mark.parametrize("statement", ["cdef int count = 3", "cdef int table[2]\ntable[1] = 5"])
@pytest.mark.parametrize("head", ["", '"""A docstring."""\n'])
@pytest.mark.stress
def test_a_module_level_initialiser_fails_the_build(tmp_path, head, statement):
    done = translate(tmp_path, f"{head}{statement}\n")
    assert done.returncode == 1
    assert statement.splitlines()[-1] in done.stderr


def test_out_of_line_takes_effect_or_fails_the_build(tmp_path):
    source = """
cdef extern from * nogil:
    void out_of_line()

cdef inline int twice(int x) noexcept nogil:
    out_of_line()
    return 2 * x

cdef extern int four_times(int x) noexcept nogil:
    return twice(twice(x))
"""
    assert translate(tmp_path, source).returncode == 0
    code = (tmp_path / "unit.c").read_text()
    assert re.findall(r"(?m)^static (\w+) int \w+twice\(", code) == ["CYTHON_UNUSED"] * 2
    as_cython_wrote_it = code.replace("static CYTHON_UNUSED", "static CYTHON_INLINE")
    for old, new in ("CYTHON_INLINE", "inline"), (") {\n", ")\n{\n"):
        with pytest.raises(SystemExit, match="Cython's output has changed"):
            standalone.without_marked_inlining(as_cython_wrote_it.replace(old, new))


def test_a_source_edited_while_it_compiles_is_built_again(tmp_path):
    source, output = tmp_path / "source", tmp_path / "output"
    source.write_text("old")
    script = f"cp {source} {output}; sleep 0.05; grep -q new {source} || echo new > {source}"
    step = Step(["sh", "-c", script], output, inputs=[source])
    assert [step.run(), step.run(), step.run()] == [True, True, False]
    assert output.read_text() == "new\n"


def test_no_two_structs_share_a_name():
    sources = [*ROOT.glob("ext/**/*.p[xy][dx]"), *ROOT.glob("pkg/tilewise/_tiling/*.py")]
    pattern = r"^(?:cdef struct|class) (\w+)"
    names = Counter(
        name for path in sources for name in re.findall(pattern, path.read_text(), re.M)
    )
    assert len(names) > 30
    assert [name for name, count in names.items() if count > 1] == []


def test_no_test_skips_for_want_of_our_own_code():
    folders = ROOT, ROOT / "pkg", ROOT / "tests"
    ours = {path.stem for folder in folders for path in folder.iterdir() if path.name != "build"}
    skipped_for = {
        name
        for path in ROOT.glob("tests/**/*.py")
        for name in re.findall(r'importorskip\(\s*"(\w+)', path.read_text())
    }
    assert "torch" in skipped_for
    assert not skipped_for & ours
