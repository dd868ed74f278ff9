"""`python -m tilewise.torch`, and the switch in the workers that a program starts."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tilewise as tw
from support import run

pytest.importorskip("torch", reason="needs PyTorch")

LAUNCHER = ("-m", "tilewise.torch")
IS_ON = """
def is_on(*_):  # PyTorch's own ndtr is 0 this far out
    import torch
    return bool(torch.special.ndtr(torch.tensor(-10.0)) > 0)
"""
IN_WORKERS = """
if __name__ == "__main__":
    import multiprocessing, joblib
    from torch.utils.data import DataLoader
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(is_on))
    print(*DataLoader([0], num_workers=1, collate_fn=is_on, multiprocessing_context="spawn"))
    print(*joblib.Parallel(2, **OPTIONS)([joblib.delayed(is_on)()]))
"""


@pytest.mark.stress
def test_a_script_runs_as_under_python_with_the_switch_on(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('own')")
    source = """
        import os, sys
        print(__name__, sys.argv[1:], sys.path[0], sys.dont_write_bytecode)
        print("numpy" in sys.modules, is_on())
        sys.exit(7)
    """
    (tmp_path / "script.py").write_text(IS_ON + textwrap.dedent(source))
    path = os.pathsep.join([str(tmp_path / "site"), *sys.path])
    done = subprocess.run(
        [sys.executable, "-Bum", "tilewise.torch", tmp_path / "script.py", "-m", "a b"],
        env=os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""},
        capture_output=True,
        text=True,
    )
    expected = ["own", "own", f"__main__ ['-m', 'a b'] {tmp_path} True", "False True"]
    assert (done.stdout.splitlines(), done.returncode) == (expected, 7), done.stderr


@pytest.mark.stress
def test_a_module_and_its_workers(tmp_path):
    pytest.importorskip("joblib")
    (tmp_path / "program.py").write_text(f"OPTIONS = {{}}{IS_ON}{IN_WORKERS}")
    assert run(sys.executable, *LAUNCHER, "-m", "program", cwd=tmp_path).split() == ["True"] * 4


@pytest.mark.stress
def test_the_lines_that_workers_need_without_the_launcher(tmp_path):
    pytest.importorskip("joblib", minversion="1.5")
    lines = "import tilewise.torch as twt\ntwt.enable()\nOPTIONS = {'initializer': twt.enable}"
    (tmp_path / "program.py").write_text(lines + IS_ON + IN_WORKERS)
    assert run(sys.executable, tmp_path / "program.py").split() == ["True"] * 4


@pytest.mark.stress
def test_a_program_that_imports_us_first_and_torchvision_later():
    pytest.importorskip("torchvision")
    source = """
import tilewise.torch as twt, torchvision
from tilewise.torch._switch.registry import INSTALLED
print(twt.is_enabled(), "torchvision::roi_align" in INSTALLED)
"""
    assert run(sys.executable, *LAUNCHER, "-c", source).split() == ["True", "True"]


@pytest.mark.stress
@pytest.mark.parametrize(
    ("words", "message"),
    [(LAUNCHER, "usage:"), ((*LAUNCHER, "-I", "x"), "usage:"), (("-E", *LAUNCHER, "x"), "-E")],
)
def test_what_would_lose_the_switch_is_refused(words, message):
    folder = Path(tw.__file__).parent.parent  # -E may leave no other way to find us
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, cwd=folder)
    assert done.returncode
    assert message in done.stderr
