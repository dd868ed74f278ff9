"""RoIAlign on large work: its plans, Ctrl-C, and more than 2^31 elements."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilewise as tw
from roi.scenes import functions_for
from support import after_ctrl_c
from tilewise._tiling.machine import WAKE_NANOSECONDS, Machine
from tilewise._tiling.roi import RoiSizes, plan_roi_align
from tilewise._tiling.slabs import MapSizes

any_sizes = st.builds(
    RoiSizes,
    features=st.builds(
        MapSizes,
        images=st.integers(1, 9),
        sides=st.just(1),
        channels=st.integers(1, 600),
        height=st.integers(1, 2000),
        width=st.integers(1, 2000),
        item_bytes=st.sampled_from([2, 4, 8]),
    ),
    boxes=st.integers(1, 10_000),
    bin_rows=st.integers(1, 30),
    bin_columns=st.integers(1, 30),
    sampling_ratio=st.integers(0, 4),
    rotated=st.booleans(),
    backward=st.booleans(),
    readable=st.booleans(),
)


def plan_for(sizes, cores):
    return plan_roi_align(sizes, Machine(cores, 2**15, 2**20, 2**25, WAKE_NANOSECONDS))


@given(any_sizes, st.integers(1, 256))
def test_more_cores_never_take_more_memory_than_the_arrays(sizes, cores):
    plan, features = plan_for(sizes, cores), sizes.features
    assert 1 <= plan.cores <= min(cores, plan.shares)
    assert plan.slabs.bands == len(range(0, features.height, plan.slabs.band_rows))
    cells = features.images * features.height * features.width
    bins = sizes.boxes * sizes.bin_rows * sizes.bin_columns
    arrays = (cells + bins) * features.channels * features.item_bytes
    assert plan.cores == 1 or plan.cores * plan.slabs.packed_bytes <= max(arrays, 2**22)


@pytest.mark.parametrize("backward", [False, True])
def test_a_detector_uses_the_cores_and_small_work_does_not(backward):
    usual = RoiSizes(MapSizes(1, 1, 256, 100, 168, 4), 1000, 7, 7, 2, False, backward, False)
    small = RoiSizes(MapSizes(1, 1, 8, 7, 11, 4), 3, 7, 7, 2, False, backward, False)
    for cores in range(1, 257):
        assert plan_for(usual, cores).cores >= min(cores, 60)
        assert plan_for(small, cores).cores == 1


def test_show_plan(capsys):
    features, rois = np.empty((1, 256, 100, 168), np.float32), np.zeros((2, 6))
    tw.show_plan(tw.roi_align, features, rois[:, :5], 7)
    tw.show_plan(tw.roi_align_rotated, features, rois, 7, clockwise=True, layout="NHWC")
    tw.show_plan(tw.roi_align_backward, np.ones((2, 256, 7, 7)), rois[:, :5], features.shape)
    planar, channels_last, backward = capsys.readouterr().out.splitlines()
    assert "packed as needed" in planar
    assert "read in place" in channels_last
    assert "each summed in box order" in backward


@pytest.mark.stress
@pytest.mark.parametrize(
    "call",
    [
        "tw.roi_align(x, rois(100_000, 5), 1)",
        "tw.roi_align_rotated(x, rois(1, 6), 64, 1, 1024)",
        "tw.roi_align_backward(g, rois(len(g), 5), x.shape)",
        "tw.roi_align_rotated_backward(g, rois(len(g), 6), x.shape)",
    ],
)
def test_ctrl_c_stops_a_long_call(call):
    setup = """
        import numpy as np, tilewise as tw
        x, g = np.ones((1, 64, 600, 600), np.float32), np.ones((100_000, 64, 1, 1), np.float32)
        def rois(count, columns):
            return np.tile([0, 200, 200, 590, 590, 1][:columns], (count, 1))
    """
    next_result = after_ctrl_c(setup, call, "tw.roi_align(x, rois(1, 5), 2).mean()")
    assert next_result == pytest.approx(1, abs=1e-4)


@pytest.mark.stress
@pytest.mark.parametrize(("rotated", "layout"), [(False, "NCHW"), (True, "NHWC")])
def test_a_map_of_more_than_2_to_the_31_elements(rotated, layout):
    size, channels = 2900, 256
    shape = (1, channels, size, size) if layout == "NCHW" else (1, size, size, channels)
    features = np.zeros(shape, np.float16)
    assert features.size > 2**31
    features.flat[-1] = 3
    rois = [
        [0, size - 0.5, size - 0.5, 1, 1, 0] if rotated else [0, size - 1, size - 1, size, size]
    ]
    forward, backward = functions_for(rois)
    output = forward(features, rois, 1, aligned=True, layout=layout)
    assert output.flat[-1] == output.sum() == 3
    grad = backward(output, rois, shape, aligned=True, layout=layout)
    assert grad.flat[-1] == 3
    assert np.count_nonzero(grad.view(np.int16)) == 1
