"""The kernels that only the switch uses stay in their arrays, and no plan changes their bits.

tests/switch/test_map_operators.py compares their values with PyTorch's.
"""

import numpy as np
import pytest

from support import FLOATS, assert_same_bits, on_machine
from tilewise._native.maps import BatchNormCall, PoolCall, ResizeCall, SuppressionCall
from tilewise._plans import run
from tilewise._tiling.maps import plan_norm, plan_resample

RESIZINGS = "area nearest nearest_exact linear cubic linear_antialiased cubic_antialiased"
CALLS = [
    lambda x: BatchNormCall(x, *[abs(x[0, :, 0, 0])] * 4, 0.1),
    lambda x: PoolCall(x, [3], [2], [1], [2, 1], True),
    lambda x: PoolCall(x, [2, 5], [1], [1, 2], None, False),
    *(
        lambda x, method=method, size=size: ResizeCall(x, method, size)
        for method in RESIZINGS.split()
        for size in [(3, 70), (11, 9)]
    ),
]


def computed(call, out=None):
    return run(plan_norm if isinstance(call, BatchNormCall) else plan_resample, call, out)


@pytest.mark.parametrize("dtype", [FLOATS[0], *FLOATS[2:]], ids=str)
def test_maps_against_guard_pages_in_small_tiles(dtype, target, guarded, rng):
    def channels_last(x):
        return np.moveaxis(guarded(np.moveaxis(x, 1, -1)), -1, 1)

    x = rng.standard_normal((2, 19, 5, 37)).astype(dtype)
    for make in CALLS:
        expected = computed(make(x))
        for place in guarded, channels_last:
            with on_machine(3, l1=1024):
                out = computed(make(place(x)), place(np.zeros_like(expected)))
            assert_same_bits(out, expected)


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_suppression_follows_its_definition(dtype, target, guarded, rng):
    corners = rng.integers(0, 30, (150, 2))
    boxes = np.hstack([corners, corners + rng.integers(1, 9, (150, 2))]).astype(dtype)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    for threshold in (0, 0.1, 0.25, 1 / 3):  # whole corners give many overlaps of just these
        kept = []
        for i, box in enumerate(boxes):
            sides = np.minimum(boxes[kept, 2:], box[2:]) - np.maximum(boxes[kept, :2], box[:2])
            shared = sides.clip(0).prod(1)
            if not (shared / (areas[kept] + areas[i] - shared) > np.float64(threshold)).any():
                kept.append(i)
        assert SuppressionCall(guarded(boxes), threshold).run(None).nonzero()[0].tolist() == kept
