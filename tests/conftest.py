import os
import re
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import tilewise as tw
from tilewise._native import runtime
from tilewise._tiling.machine import Machine

SKIP_LINES = 5

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")


@pytest.fixture(params=tw.targets())
def target(request):
    """Runs the test on each target that this CPU has."""
    from support import using_target

    with using_target(request.param):
        yield request.param


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    runtime.set_process_threads(0)


@pytest.fixture(autouse=True)
def _stated_caches(monkeypatch):
    """So that a test takes the same paths through the kernels on every host."""
    from support import L1, L2, L3

    def machine(beside_pytorch=False, of_host=runtime.machine):
        host = of_host(beside_pytorch)
        return Machine(host.cores, L1, L2, L3, host.wake_nanoseconds)

    monkeypatch.setattr(runtime, "machine", machine)


@pytest.fixture
def rng():
    return np.random.default_rng(20261225)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture
def reference_data():
    """The folder of published reference values, which are not part of this repository."""
    folder = os.environ.get("TILEWISE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("TILEWISE_TEST_DATA does not name a folder of reference values")
    return Path(folder)


@pytest.fixture(params=["start", "end", "unaligned end"])
def guarded(request):
    """Copies an array to where reading or writing just beyond it crashes."""
    from support import against_guard_page

    return lambda array: against_guard_page(array, request.param)


def pytest_terminal_summary(terminalreporter):
    """Says in a few lines why tests were skipped, where `-rs` takes a line for each place."""
    reasons, modules = Counter(), set()
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        missing = re.match(r"could not import '(\w+)", reason)
        if re.search(r"PyTorch|transformers|'torch'", reason):
            reason = "PyTorch or transformers is absent, and `make test-torch` installs them"
        elif missing:
            reason = "these packages are absent:"
            modules.add(missing[1])
        reasons[reason] += 1
    if reasons:
        terminalreporter.write_line("Skipped (a whole file counts once; -rs lists every skip):")
    for reason, count in reasons.most_common(SKIP_LINES):
        names = ", ".join(sorted(modules)) if reason.endswith("absent:") else ""
        terminalreporter.write_line(f"{count:5}  {textwrap.shorten(f'{reason} {names}', 120)}")
    if len(reasons) > SKIP_LINES:
        others = sum(count for _, count in reasons.most_common()[SKIP_LINES:])
        terminalreporter.write_line(f"{others:5}  for other reasons")
