"""RoIAlign's values, against an oracle and against other libraries."""

from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewise as tw
from roi import oracle
from roi.scenes import each_kind, each_layout, pool, random_rois, spread
from support import FLOATS, FMA_TARGETS, assert_same_bits, using_target
from tilewise._native import runtime
from tilewise._tiling.machine import Machine

scenes = st.fixed_dictionaries(
    {
        "shape": st.tuples(
            st.integers(1, 3),
            st.sampled_from([1, 3, 16, 21, 32, 64, 117]),
            st.integers(1, 24),
            st.integers(1, 40),
        ),
        "count": st.sampled_from([1, 2, 19]),
        "bins": st.tuples(st.integers(1, 8), st.integers(1, 8)),
        "options": st.tuples(
            st.sampled_from([1.0, 0.5, 0.7]), st.sampled_from([-1, 0, 1, 2, 3]), st.booleans()
        ),
        "clockwise": st.booleans(),
        "dtype": st.sampled_from(FLOATS),
        "layout": st.sampled_from(["NCHW", "NHWC"]),
        "seed": st.integers(0, 2**32),
    }
)


def arrays_of(scene, rotated):
    rng, shape = np.random.default_rng(scene["seed"]), scene["shape"]
    rois = random_rois(rng, scene["count"], shape, rotated)
    features = rng.normal(size=shape).astype(scene["dtype"])
    grad = rng.normal(size=(len(rois), shape[1], *scene["bins"])).astype(scene["dtype"])
    return features, rois, grad, scene["options"] + (scene["clockwise"],) * rotated


def assert_within(result, exact, scale, roundings=16):
    """`scale` is the same sum over magnitudes. A 16-bit result is rounded once more."""
    own = ml_dtypes.finfo(result.dtype)
    bound = roundings * min(float(own.eps), 2.0**-23) * scale
    if result.itemsize == 2:
        bound = bound + (float(own.eps) * abs(exact) + float(own.smallest_subnormal)) / 2
    assert (abs(result.astype(float) - exact) <= bound).all()


@each_kind
@settings(max_examples=50)
@given(scenes)
def test_both_passes_agree_with_the_oracle(target, rotated, scene):
    features, rois, grad, options = arrays_of(scene, rotated)
    bins, shape, layout = scene["bins"], scene["shape"], scene["layout"]
    assert_within(
        pool(features, rois, bins, *options, layout=layout),
        oracle.pool(features, rois, bins, *options),
        abs(features.astype(float)).max(),
        roundings=4,
    )
    magnitudes = oracle.spread(abs(grad), rois, shape, *options)
    assert_within(
        spread(grad, rois, shape, *options, layout=layout),
        oracle.spread(grad, rois, shape, *options),
        magnitudes + 1,
    )


@each_kind
@settings(max_examples=30)
@given(scenes)
def test_bits_depend_on_no_layout_target_or_other_box(rotated, scene):
    features, rois, grad, options = arrays_of(scene, rotated)
    bins, shape = scene["bins"], scene["shape"]
    output, gradient = pool(features, rois, bins, *options), spread(grad, rois, shape, *options)
    for name in FMA_TARGETS if tw.target() in FMA_TARGETS else [tw.target()]:
        with using_target(name):
            assert_same_bits(pool(features, rois, bins, *options, layout="NHWC"), output)
            assert_same_bits(spread(grad, rois, shape, *options, layout="NHWC"), gradient)
    assert_same_bits(pool(features[:, -1:], rois[-1:], bins, *options), output[-1:, -1:])
    own = rois[:, 0] == 0
    alone = spread(grad[own, :1], rois[own], (1, 1, *shape[2:]), *options)
    assert_same_bits(alone, gradient[:1, :1])


@each_kind
@each_layout
def test_more_bins_than_one_batch(target, rng, rotated, layout):
    features = rng.normal(size=(1, 20, 9, 11))
    rois, options = random_rois(rng, 3, features.shape, rotated), (1.0, 0, True)
    for bins in (29, 30), (2, 300):
        output = pool(features, rois, bins, *options, layout=layout)
        assert np.allclose(output, oracle.pool(features, rois, bins, *options), 0, 1e-14)
        gradient = spread(output, rois, features.shape, *options, layout=layout)
        assert np.allclose(gradient, oracle.spread(output, rois, features.shape, *options))


@each_kind
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_boxes_give_the_same_gradient_in_any_bands(target, rng, rotated, ratio, dtype):
    shape = (1, 2, 300, 280)
    rois = random_rois(rng, 24, shape, rotated)
    if rotated:
        rois[::3, 3], rois[1::6, 4], rois[:4, 5] = 3, 2, [0, np.pi / 2, np.pi, 1e-9]
    rois[-1, 1:5] = [100, 100, 3e6, 3e6] if rotated else [-3e6, -3e6, 3e6, 3e6]
    features = rng.normal(size=shape).astype(dtype)
    output, gradients = pool(features, rois, 2, 1.0, ratio, True), []
    for l2 in 2**30, 1:  # one band, and thin ones
        with mock.patch.object(runtime, "machine", return_value=Machine(1, 2**15, l2, 2**30, 1)):
            gradients.append(spread(output, rois, shape, 1.0, ratio, True))
    assert_same_bits(*gradients)
    assert np.isclose((features * gradients[0]).sum(dtype=float), np.square(output).sum(), 1e-4)


@each_kind
def test_long_rows_of_samples_agree_with_the_oracle(target, rng, rotated):
    features = rng.normal(size=(1, 2, 12, 200))
    rois = [[0, 100, 6, 190, 5, angle] for angle in (0, 0.1, -0.1, 3.1, -3)]
    rois = rois if rotated else [[0, -5, 1, 190, 9]]
    expected = oracle.pool(features, rois, (1, 2), 1.0, 0, True)
    assert np.allclose(pool(features, rois, (1, 2), 1.0, 0, True), expected, 0, 1e-14)


def test_bins_go_straight_to_a_strided_result(target, rng):
    features = rng.normal(size=(1, 9, 11, 32)).astype(np.float32)
    rois = np.vstack([random_rois(rng, 20, (1, 32, 9, 11), False), [0, np.nan, 0, 1, 1]])
    room = np.full((21, 5, 4, 40), 7, np.float32)
    tw.roi_align(features, rois, (3, 4), layout="NHWC", out=room[::-1, ::2, ::-1, 3:35])
    expected = tw.roi_align(features.transpose(0, 3, 1, 2), rois, (3, 4)).transpose(0, 2, 3, 1)
    assert_same_bits(room[::-1, ::2, ::-1, 3:35], expected)
    room[:, ::2, :, 3:35] = 7
    assert (room == 7).all()


def test_a_ramp_gives_each_bins_centre(target):
    y, x = np.indices((20, 20), np.float32)
    features = np.stack([x, y])[None]
    across, down = tw.roi_align(features, [[0, 4, 8, 20, 16]], (1, 2), 0.5, aligned=True)[0]
    assert (across.tolist(), down.tolist()) == ([[3.5, 7.5]], [[5.5, 5.5]])
    # Turned a quarter counterclockwise, a box's right half is above its centre.
    rois = [[0, 10.5, 10.5, 8, 2, np.pi / 2]]
    assert np.allclose(tw.roi_align_rotated(features, rois, (1, 2))[0], [[[10, 10]], [[12, 8]]])
    turned = tw.roi_align_rotated(features, rois, (1, 2), clockwise=True)
    assert np.allclose(turned[0], [[[10, 10]], [[8, 12]]])


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("aligned", [False, True])
def test_an_angle_of_zero_is_upright(rng, ratio, aligned):
    features = rng.normal(size=(2, 5, 12, 15))
    centres, sizes = rng.uniform(0, 14, (30, 2)), rng.uniform(1, 14, (30, 2))
    images = np.arange(30) % 2
    upright = np.column_stack([images, centres - sizes / 2, centres + sizes / 2])
    rotated = np.column_stack([images, centres, sizes, np.zeros(30)])
    both = (pool(features, rois, (3, 4), 1.0, ratio, aligned) for rois in (upright, rotated))
    assert np.allclose(*both, rtol=0, atol=1e-13)


@pytest.mark.parametrize(("position", "value"), [(-1.01, 0), (-1, 1), (3, 3), (3.01, 0)])
def test_the_edge_of_the_map(target, position, value):
    features, at = np.float32([[[[1, 2, 3]]]]), position + 0.5
    for rois in [[0, at, 0.5, at, 0.5]], [[0, at, 0.5, 0, 0, 0]]:
        assert pool(features, rois, 1, 1.0, 1, True).item() == value


@each_kind
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("ratio", [0, 2])
def test_a_box_that_is_not_finite_gives_nan_and_no_gradient(target, rng, rotated, bad, ratio):
    features = rng.normal(size=(1, 5, 6, 7)).astype(np.float32)
    rois, options = random_rois(rng, 3, features.shape, rotated), (1.0, ratio, False)
    good = pool(features, rois, 2, *options)
    for column in range(1, rois.shape[1]):
        broken = rois.copy()
        broken[1, column] = bad
        output = pool(features, broken, 2, *options)
        assert np.isnan(output[1]).all()
        assert_same_bits(output[::2], good[::2])
        assert_same_bits(
            spread(output, broken, features.shape, *options),
            spread(good[::2], rois[::2], features.shape, *options),
        )


@each_kind
@each_layout
def test_a_feature_that_is_not_finite_stays_in_its_bins(target, rotated, layout):
    features = np.ones((1, 17, 16, 16), np.float32)
    features[0, 3, 0, 0] = np.inf
    rois = [[0, 4, 4, 24, 24, 0]] if rotated else [[0, -8, -8, 16, 16]]
    spoiled = ~np.isfinite(pool(features, rois, 6, 1.0, 0, True, layout=layout))
    assert spoiled[0, 3, 2, 2]
    spoiled[0, 3, 1:3, 1:3] = False
    assert not spoiled.any()


@each_kind
def test_a_large_box_skips_only_samples_that_miss_the_map(target, rng, rotated):
    features = rng.normal(size=(1, 2, 5, 7))
    rois = [[0, 41.3, -20.1, 333.3, 270.7, 0.6]] if rotated else [[0, -190.3, -99.1, 140.2, 170.9]]
    output = pool(features, rois, (2, 3), 1.0, 0, True)
    assert np.allclose(output, oracle.pool(features, rois, (2, 3), 1.0, 0, True), 1e-9, 0)
    assert output.any()


@each_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1e5, 1e7, 1e9, 1e12, 1e18, 1e30, 3e38])
def test_a_vast_box_takes_no_time(target, guarded, rotated, dtype, size):
    features = guarded(np.ones((1, 2, 30, 40), dtype))
    rois = [[0, 3, 4, size, size, 0.5]] if rotated else [[0, *[-size / 2] * 2, *[size / 2] * 2]]
    for bins in 1, 2, 7:
        output = pool(features, rois, bins, 1.0, 0, True)
        gradient = spread(np.ones_like(output), rois, features.shape, 1.0, 0, True)
        assert np.isclose(gradient.sum(), output.sum(), rtol=1e-3, atol=1e-30)
        covered = output.sum(dtype=float) / 2 * (size / bins) ** 2  # the map's area, in cells
        assert 0 <= covered < 5 * 41 * 31 + 400 * bins**2
        if size * np.finfo(dtype).eps < 0.1:
            assert np.isclose(covered, 41 * 31, rtol=0.07)


@pytest.mark.parametrize("ratio", [0, 1, 2])
@pytest.mark.parametrize("aligned", [False, True])
def test_onnx_runtime_agrees(rng, ratio, aligned):
    pytest.importorskip("onnxruntime")
    pytest.importorskip("onnx")
    from bench.cases.roi import onnx_roi_align

    features = rng.normal(size=(2, 5, 19, 23)).astype(np.float32)
    rois = np.float32(random_rois(rng, 60, features.shape, False))
    rois = rois[(rois[:, 3:] > rois[:, 1:3]).all(1)]
    theirs = onnx_roi_align(features, rois, 5, 0.75, ratio, aligned)()
    assert np.allclose(tw.roi_align(features, rois, 5, 0.75, ratio, aligned), theirs, 0, 2e-5)


@pytest.mark.parametrize("ratio", [0, 1, 2])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_torchvision_agrees(torch, rng, ratio, aligned, dtype):
    vision = pytest.importorskip("torchvision")
    features = rng.normal(size=(2, 5, 19, 23)).astype(dtype)
    rois = random_rois(rng, 300, features.shape, False).astype(dtype)
    rois[150:] = rois[150:].round()  # samples then fall right on the edge, and bins are whole cells
    if not ratio:  # torchvision cannot allocate a negative number of samples
        rois = rois[(rois[:, 3:] >= rois[:, 1:3]).all(1)]
    leaf, options = torch.tensor(features, requires_grad=True), (1.0, ratio, aligned)
    theirs = vision.ops.roi_align(leaf, torch.tensor(rois), (5, 3), *options)
    output, eps = tw.roi_align(features, rois, (5, 3), *options), np.finfo(dtype).eps
    assert np.allclose(output, theirs.detach().numpy(), 0, 16 * eps)
    theirs.backward(torch.tensor(output))
    gradient = tw.roi_align_backward(output, rois, features.shape, *options)
    assert np.allclose(gradient, leaf.grad.numpy(), 0, 32 * eps * abs(gradient).max())


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("clockwise", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_mmcv_agrees(torch, rng, ratio, aligned, clockwise, dtype):
    ops = pytest.importorskip("mmcv.ops")
    features = rng.normal(size=(2, 5, 19, 23)).astype(dtype)
    rois = random_rois(rng, 200, features.shape, True).astype(dtype)
    if aligned:  # mmcv refuses these
        rois = rois[(rois[:, 3:5] >= 0).all(1)]
    leaf, options = torch.tensor(features, requires_grad=True), (0.75, ratio, aligned, clockwise)
    theirs = ops.roi_align_rotated(leaf, torch.tensor(rois), (5, 3), *options)
    output, eps = tw.roi_align_rotated(features, rois, (5, 3), *options), np.finfo(dtype).eps
    # The last bit of a sine moves a sample by eps times its distance from the centre.
    assert np.allclose(output, theirs.detach().numpy(), 0, 200 * eps)
    theirs.backward(torch.tensor(output))
    gradient = tw.roi_align_rotated_backward(output, rois, features.shape, *options)
    assert np.allclose(gradient, leaf.grad.numpy(), 0, 32 * eps * abs(gradient).max())
