"""BorderAlign's plans, for more cores than any one machine has."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilewise as tw
from tilewise._tiling import border
from tilewise._tiling.arithmetic import share_start
from tilewise._tiling.machine import WAKE_NANOSECONDS, Machine
from tilewise._tiling.slabs import MapSizes

L1 = 32 * 1024
SAMPLE_BYTES = {"portable": 80, "neon": 80, "avx2": 160, "avx512": 320}  # five vectors
any_cores = st.integers(1, 256)
any_sizes = st.builds(
    border.BorderSizes,
    features=st.builds(
        MapSizes,
        images=st.integers(1, 9),
        sides=st.just(4),
        channels=st.integers(1, 600),
        height=st.integers(1, 500),
        width=st.integers(1, 500),
        item_bytes=st.sampled_from([2, 4, 8]),
    ),
    boxes=st.integers(1, 100_000),
    pool_size=st.integers(1, 20) | st.integers(1, 65536),
    depth=st.just(0) | st.integers(2, 60),
    side=st.integers(0, 500),
    sample_bytes=st.sampled_from(list(SAMPLE_BYTES.values())),
    planar_input=st.booleans(),
    planar_output=st.booleans(),
    plain_planes=st.booleans(),
).filter(lambda sizes: 2 * sizes.depth <= sizes.features.height)


def plan_forward(sizes, cores, l1):
    return border.plan_forward(sizes, Machine(cores, l1, 2**20, 2**25, WAKE_NANOSECONDS))


def plan_backward(sizes, cores):
    return border.plan_backward(sizes, Machine(cores, L1, 2**20, 2**25, WAKE_NANOSECONDS))


def borderdet(
    planar, channels=256, height=100, width=168, boxes=16800, pool_size=10, depth=0, side=30
):
    features = MapSizes(1, 4, channels, height, width, 4)
    return border.BorderSizes(
        features, boxes, pool_size, depth, side, SAMPLE_BYTES["avx512"], planar, planar, planar
    )


def input_bytes(sizes):
    return (
        sizes.features.images
        * 4
        * sizes.features.channels
        * sizes.features.height
        * sizes.features.width
        * sizes.features.item_bytes
    )


def assert_shared_evenly(units, cores):
    starts = [share_start(units, cores, core) for core in range(cores + 1)]
    assert (starts[0], starts[-1]) == (0, units)
    shares = np.diff(starts)
    assert 1 <= shares.min() <= shares.max() <= shares.min() + 1


def assert_slabs_cover_the_channels(sizes, plan):
    assert plan.slabs.total == sizes.features.images * len(
        range(0, sizes.features.channels, plan.slabs.channels)
    )
    if plan.slabs.packed_bytes:
        assert plan.slabs.row_pixels > sizes.features.width
        assert plan.slabs.bands == len(range(0, sizes.features.height, plan.slabs.band_rows))
        assert plan.slabs.rows >= min(plan.slabs.band_rows + 2, 2 * plan.depth or 2**62)
        reals = 4 * plan.slabs.rows * plan.slabs.row_pixels * plan.slabs.channels
        assert plan.slabs.packed_bytes >= reals * max(sizes.features.item_bytes, 4)


@given(any_sizes, any_cores)
def test_forward_covers_all_work_evenly(sizes, cores):
    plan = plan_forward(sizes, cores, L1)
    assert 1 <= plan.sharing.cores <= cores
    assert 1 <= plan.sharing.wave <= plan.slabs.total
    assert plan.path != border.BorderPath.IN_PLACE or plan.strip_cells >= plan.lines
    assert_slabs_cover_the_channels(sizes, plan)
    assert_shared_evenly(
        plan.sharing.wave * sizes.boxes * (4 if plan.sharing.by_side else 1), plan.sharing.cores
    )


@given(any_sizes, any_cores)
def test_backward_shares_bands_evenly(sizes, cores):
    plan = plan_backward(sizes, cores)
    assert 1 <= plan.sharing.cores <= cores
    assert_slabs_cover_the_channels(sizes, plan)
    assert_shared_evenly(plan.slabs.total * plan.slabs.bands, plan.sharing.cores)


@given(any_sizes, any_cores, st.sampled_from([16 * 1024, L1, 128 * 1024]))
def test_lines_fit_the_first_cache_or_are_as_narrow_as_they_get(sizes, cores, l1):
    plan = plan_forward(sizes, cores, l1)
    line_bytes = plan.slabs.channels * max(sizes.features.item_bytes, 4)
    assert line_bytes <= 1024
    assert plan.lines * line_bytes <= l1 or line_bytes <= 128


@given(any_sizes, any_cores)
def test_more_cores_never_take_more_than_a_third_of_the_input(sizes, cores):
    forward, backward = plan_forward(sizes, cores, L1), plan_backward(sizes, cores)
    budget = max(input_bytes(sizes) / 3, 2**22)
    one_slab = plan_forward(sizes, 1, L1).slabs
    one_slab = one_slab.packed_bytes / max(one_slab.rows, 1) * (sizes.features.height + 3)
    held = forward.sharing.cores if forward.depth else forward.sharing.wave
    assert held * forward.slabs.packed_bytes <= max(budget, one_slab)
    assert (
        backward.sharing.cores == 1
        or backward.sharing.cores * backward.slabs.packed_bytes <= budget
    )


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("depth", [0, 20])
def test_borderdet_uses_the_cores_and_small_work_does_not(planar, depth):
    usual = borderdet(planar, depth=depth)
    small = borderdet(planar, channels=8, height=7, width=11, boxes=20)
    for cores in range(1, 257):
        assert plan_forward(usual, cores, L1).sharing.cores == cores
        assert plan_backward(usual, cores).sharing.cores >= min(cores, 48)
        assert plan_backward(usual, cores).slabs.channels == 16
        assert (
            plan_forward(small, cores, L1).sharing.cores
            == plan_backward(small, cores).sharing.cores
            == 1
        )


def test_a_huge_pool_on_a_small_map_takes_the_scratch_of_one_core():
    sizes = borderdet(False, channels=4, height=32, width=32, pool_size=65536)
    assert plan_forward(sizes, 64, L1).sharing.cores == plan_backward(sizes, 64).sharing.cores == 1


def test_only_a_planar_map_with_many_boxes_is_packed():
    assert plan_forward(borderdet(True), 1, L1).slabs.packed_bytes
    assert not plan_forward(borderdet(True, boxes=100), 1, L1).slabs.packed_bytes
    assert not plan_forward(borderdet(False), 1, L1).slabs.packed_bytes


def test_only_borders_that_share_cells_are_taken_by_side():
    assert plan_forward(borderdet(False), 1, L1).sharing.by_side
    assert not plan_forward(borderdet(False, boxes=100), 1, L1).sharing.by_side
    assert not plan_forward(borderdet(False, height=6, width=6, boxes=2), 1, L1).sharing.by_side


def test_sparse_boxes_slide_only_on_a_large_map():
    assert plan_forward(borderdet(True, depth=20), 1, L1).depth
    assert not plan_forward(borderdet(True, boxes=600, depth=20), 1, L1).depth
    assert plan_forward(borderdet(True, height=200, width=336, boxes=2400, depth=20), 1, L1).depth


def test_too_few_boxes_to_fill_a_vector_are_not_taken_by_plane():
    for boxes in 5, 10, 20:
        sizes = borderdet(True, height=25, width=42, boxes=boxes, pool_size=4)
        assert (plan_forward(sizes, 1, L1).path == border.BorderPath.BY_PLANE) == (boxes == 20)


def test_show_plan(capsys):
    features, boxes = np.empty((1, 256, 20, 30), np.float32), np.full((1, 600, 4), [0, 0, 29, 19])
    grad = np.empty((1, 64, 600, 4), np.float32)
    with tw.num_threads(1):
        tw.show_plan(tw.border_align, features, boxes, 10, out=grad)
        tw.show_plan(
            tw.border_samples, features.transpose(0, 2, 3, 1).copy(), boxes, 3, layout="NHWC"
        )
        tw.show_plan(tw.border_align_backward, grad, boxes, grad.view("i4"), features.shape, 10)
    align, samples, backward = capsys.readouterr().out.splitlines()
    assert "1 core(s); 2 slab(s) of 32 channels, packed" in align
    assert "1 slab(s) of 64 channels, read in place" in samples
    assert "4 slab(s) of 16 channels, each summed in box order" in backward
