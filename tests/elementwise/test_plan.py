"""The planner, for machines unlike this one, and the plans of real calls."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewise as tw
from tilewise._tiling.elementwise import ElementwiseSizes, plan_elementwise
from tilewise._tiling.machine import WAKE_NANOSECONDS, Machine

LINE = 64


def planned(count, picoseconds, footprint, cores, l2):
    machine = Machine(cores, 2**15, l2, 2**25, WAKE_NANOSECONDS)
    return plan_elementwise(ElementwiseSizes(count, picoseconds, footprint), machine)


@settings(max_examples=150)
@given(
    count=st.integers(0, 40).flatmap(lambda power: st.integers(2**power, 2 ** (power + 1))),
    picoseconds=st.integers(50, 5000),
    footprint=st.integers(16, 96),
    cache=st.integers(2**15, 2**25),
)
def test_plans_for_1_to_256_cores(count, picoseconds, footprint, cache):
    used = 1
    for cores in range(1, 257):
        plan = planned(count, picoseconds, footprint, cores, cache)
        assert used <= plan.cores <= cores
        used = plan.cores
        # The blocks cover every element once, and each core that starts has some.
        assert (plan.cores - 1) * plan.block < count
        # No block is a cache line more than an even share, and only its last tile is ragged.
        assert plan.block < count / plan.cores + LINE
        assert plan.block % LINE == plan.tile % LINE == 0
        assert 0 < plan.tile <= plan.block
        assert plan.tile * footprint <= cache
        assert plan.tile == plan.block or plan.tile * footprint > cache / 8
        microseconds = count * picoseconds / 1e6
        assert plan.cores == 1 or microseconds / plan.cores >= 10
        assert plan.cores == cores or microseconds < 20 * cores


def test_nothing_to_do_and_no_cache_still_give_a_plan():
    plan = planned(0, 100, 16, 8, 0)
    assert (plan.cores, plan.block, plan.tile) == (1, LINE, LINE)


@pytest.mark.parametrize("function", [tw.acosh, tw.ndtri, tw.ndtr, tw.isclose, tw.allclose])
@pytest.mark.parametrize(("count", "threads"), [(1000, 1), (10**12, 5)])
def test_show_plan_tells_without_running(capsys, function, count, threads):
    x = np.broadcast_to(np.float32(1), count)
    with tw.num_threads(5):
        tw.show_plan(function, *[x] * (2 if "close" in function.__name__ else 1))
    text = capsys.readouterr().out
    assert re.search(rf"{count:,} elements in float32\s+threads: {threads},", text)


def test_dearer_functions_start_threads_sooner(capsys):
    x = np.ones(30_000)
    with tw.num_threads(2):
        tw.show_plan(tw.ndtri, x)
        tw.show_plan(tw.isclose, x, x)
    assert re.findall(r"threads: (\d+)", capsys.readouterr().out) == ["2", "1"]
