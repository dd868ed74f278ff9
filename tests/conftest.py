import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import tilewise as tw
from tilewise._native import runtime
from tilewise._tiling.machine import Machine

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
