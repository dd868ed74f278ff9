"""`python -m tilewise --check` finds what is wrong, and says what it did not check."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw
from support import FLOATS, FMA_TARGETS, LIBRARY_NAME, ROOT
from tilewise import _check
from tilewise._check.bounds import past_bounds, samples
from tilewise._check.cases import FUNCTIONS
from tilewise._native import runtime


@pytest.mark.parametrize("name", sorted({case.split()[0] for case in FUNCTIONS.cases}))
def test_several_threads_share_the_work_of(name):
    cores = []

    def note_plan(frame, event, _):
        if event == "call" and frame.f_code is tw._plans.run.__code__:
            planner, call = frame.f_locals["planner"], frame.f_locals["call"]
            plan = planner(call.sizes, runtime.machine())
            plan = plan[0] if isinstance(plan, list) else plan  # of several passes
            cores.append(getattr(plan, "sharing", plan).cores)

    cases = (run for case, run in FUNCTIONS.cases.items() if case.split()[0] == name)
    with _check.running_on(tw.target(), _check.SEVERAL):
        if tw.get_num_threads() == 1:
            pytest.skip("this build or environment has one thread")
        sys.setprofile(note_plan)
        try:
            for run in cases:
                run(np.dtype(np.float32))
        finally:
            sys.setprofile(None)
    assert max(cores) > 1


def test_bits_that_depend_on_the_threads_are_named(target):
    def erf(dtype):
        result = FUNCTIONS.cases["erf"](dtype)
        return -result if dtype == np.float32 and runtime.machine().cores > 1 else result

    with tw.num_threads(2):
        if tw.get_num_threads() == 1:
            pytest.skip("this build or environment has one thread")
    (found,) = _check.differences(FUNCTIONS._replace(cases={"erf": erf}), "erf", target)
    assert found.startswith(f"erf, float32, {target}, 3 threads: ")


@pytest.mark.parametrize("sign", [1, -1, np.nan])
def test_a_small_error_is_past_every_bound(sign, monkeypatch):
    def spoiled(function, ulps):
        def call(*arguments):
            y = function(*arguments)
            with np.errstate(all="ignore"):
                error = sign * (ulps if y.itemsize > 2 else 4) * np.spacing(abs(y))
                return (y + error).astype(y.dtype)

        return call

    for name, arguments in samples(FLOATS[-1]).items():
        ulps = 6 if arguments[1:] == () and arguments[0].ndim == 1 else 2**14
        monkeypatch.setattr(tw, name, spoiled(getattr(tw, name), ulps))
    named = [text.rsplit(", ", 1)[0] for text in past_bounds()]
    assert named == [f"{name}, {dtype}" for dtype in FLOATS for name in samples(dtype)]


def test_a_pytorch_too_old_for_the_switch_is_named(torch, monkeypatch, capsys):
    import tilewise.torch as twt

    version = torch.torch_version.TorchVersion
    monkeypatch.setattr(torch, "__version__", version("2.9.1"))
    assert _check.pytorch_cases() == []
    assert "PyTorch 2.9.1 is too old for the switch" in capsys.readouterr().out
    with pytest.raises(RuntimeError, match="needs PyTorch"):
        twt.enable()
    monkeypatch.setattr(torch, "__version__", version("2.10.0"))
    with twt.enabled():
        assert "encoder layer" in _check.pytorch_cases()[0].cases


@pytest.mark.stress
def test_a_build_with_one_changed_coefficient_fails(tmp_path):
    def check():
        command = sys.executable, "-m", "tilewise", "--check"
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    copy = shutil.copytree(Path(tw.__file__).parent, tmp_path / "tilewise")
    done = check()
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "passed"), done

    # The first term of a series of float64's logarithm, changed in its twelfth digit.
    header = (ROOT / "ext/math/coefficients.h").read_text()
    coefficient = np.float64(float.fromhex(re.search(r" LOG_SERIES\[.*\s+(\S+),", header)[1]))
    library = copy / "lib" / LIBRARY_NAME.format("tilewise")
    built = library.read_bytes()
    assert coefficient.tobytes() in built
    library.write_bytes(built.replace(coefficient.tobytes(), (coefficient + 1e-12).tobytes()))

    done = check()
    assert done.returncode == 1, done
    for target in FMA_TARGETS:
        assert f"acosh, float64, {target}, 1 thread: digest" in done.stdout
    if "portable" in tw.targets():
        assert re.search("acosh, float64, portable: .* past the error bound", done.stdout)
    assert "matmul, " not in done.stdout
