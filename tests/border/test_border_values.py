"""BorderAlign gives the values of its definition, on every target."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewise as tw
from border import layouts as run
from border import oracle
from border.layouts import LAYOUTS
from border.oracle import scene
from support import FLOATS, assert_same_bits

pytestmark = [pytest.mark.usefixtures("target"), pytest.mark.parametrize("layout", LAYOUTS)]

few = settings(max_examples=12)
sizes = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 2**32),
        "images": st.integers(1, 2),
        "channels": st.sampled_from([1, 3, 8, 17, 32, 45, 70, 259]),
        "height": st.sampled_from([1, 2, 5, 31]),
        "width": st.sampled_from([1, 2, 9, 40]),
        "count": st.sampled_from([1, 3, 19]),
    }
)
pool_sizes = st.sampled_from([1, 2, 3, 10])


def assert_within(actual, exact, bound):
    """Check the error against `bound`, plus one rounding if the result has 16 bits."""
    if actual.itemsize == 2:
        info = ml_dtypes.finfo(actual.dtype)
        bound = bound + (abs(exact) + bound) * float(info.eps) / 2 + float(info.smallest_subnormal)
    assert actual.shape == exact.shape
    assert (abs(actual.astype(np.float64) - exact) <= bound).all()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@few
@given(sizes=sizes, pool_size=pool_sizes)
def test_samples_match_the_definition(layout, dtype, sizes, pool_size):
    features, boxes = scene(dtype=dtype, **sizes)
    result = run.samples(features, boxes, pool_size, layout)
    assert result.dtype == dtype
    bound = 4 * np.finfo(boxes.dtype).eps * abs(features.astype(np.float64)).max()
    assert_within(result, oracle.samples(features, boxes, pool_size), bound)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@few
@given(sizes=sizes, pool_size=pool_sizes)
def test_result_is_the_first_maximum_before_rounding(layout, dtype, sizes, pool_size):
    features, boxes = scene(dtype=dtype, **sizes)
    features[features < 0] = 0  # as after a ReLU, so that samples tie
    unrounded = tw.border_samples(features.astype(boxes.dtype), boxes, pool_size)
    best, winner = oracle.first_maximum(unrounded)
    output, argmax = run.align(features, boxes, pool_size, layout)
    assert_same_bits(output, best.astype(dtype))
    assert_same_bits(argmax, winner)
    assert_same_bits(run.maxima(features, boxes, pool_size, layout), output)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@few
@given(sizes=sizes, pool_size=pool_sizes)
def test_backward_matches_the_definition(layout, dtype, sizes, pool_size):
    features, boxes = scene(dtype=dtype, **sizes)
    rng = np.random.default_rng(sizes["seed"])
    grad = rng.standard_normal((len(boxes), sizes["channels"], sizes["count"], 4)).astype(dtype)
    argmax = rng.integers(0, pool_size + 1, grad.shape, np.int32)
    rest = (boxes, argmax, features.shape, pool_size)
    result = run.backward(grad, *rest, layout)
    assert result.dtype == dtype
    bound = (sizes["count"] + 3) * np.finfo(boxes.dtype).eps * oracle.backward(abs(grad), *rest)
    assert_within(result, oracle.backward(grad, *rest), bound)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("pool_size", [1, 2])
def test_mmcv_reference_values(layout, dtype, pool_size, mmcv_values):
    features, boxes = np.array(mmcv_values["input"], dtype), mmcv_values["boxes"]
    output, argmax = run.align(features, boxes, pool_size, layout)
    grad = run.backward(np.ones_like(output), boxes, argmax, features.shape, pool_size, layout)
    assert output.astype(float).tolist() == mmcv_values["output"][str(pool_size)]
    assert grad.astype(float).tolist() == mmcv_values["grad_input"][str(pool_size)]


def ramp(width, dtype=np.float32, height=3):
    """Features whose value is their column."""
    return np.broadcast_to(np.arange(width), (1, 4, height, width)).astype(dtype)


def test_a_box_outside_gives_zeros_even_for_an_infinite_gradient(layout):
    features, boxes = np.full((1, 8, 4, 5), np.nan, np.float32), [[[-5, -5, -3, -3]]]
    output, argmax = run.align(features, boxes, 10, layout)
    assert_same_bits(output, np.zeros((1, 2, 1, 4), np.float32))
    assert not argmax.any()
    grad = run.backward(np.full_like(output, np.inf), boxes, argmax, features.shape, 10, layout)
    assert_same_bits(grad, np.zeros_like(features))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("coordinates", [[0], [1], [2], [3], [0, 2]])
def test_a_non_finite_box_gives_nan_and_no_gradient(layout, dtype, bad, coordinates):
    features, _ = scene(0, dtype, images=1)
    boxes = np.array([[[0, 0, 2, 1]] * 3], np.float32)
    boxes[0, 1, coordinates] = bad
    output, argmax = run.align(features, boxes, 4, layout)
    assert np.isnan(output[:, :, 1]).all()
    assert not argmax[:, :, 1].any()
    assert np.isnan(run.samples(features, boxes, 4, layout)[:, :, 1]).all()
    assert_same_bits(output[:, :, ::2], run.maxima(features, boxes[:, ::2], 4, layout))
    assert_same_bits(
        run.backward(output, boxes, argmax, features.shape, 4, layout),
        run.backward(
            output[:, :, ::2], boxes[:, ::2], argmax[:, :, ::2], features.shape, 4, layout
        ),
    )


@pytest.mark.parametrize(
    "box",
    [
        [-3e38, 0, 3e38, 1],
        [0, 3e38, 1, -3e38],
        [1, 1, 3e38, 3e38],
        [-1e10, 2, 1e10, 3],
        [2.5, 1.5, 2.5, 1.5],
        [6.5, 5.25, 1.5, 0.75],
        [-1, -1, 9, 7],
        [8, 6, 9.001, 7.001],
    ],
)
def test_huge_empty_reversed_and_edge_boxes(layout, box):
    features, _ = scene(1, images=1)
    boxes = np.array([[box]], np.float32)
    exact = oracle.samples(features, boxes, 4)
    assert_within(run.samples(features, boxes, 4, layout), exact, 2e-6)
    output, argmax = run.align(features, boxes, 4, layout)
    assert_within(output, exact.max(-1), 2e-6)
    rest = (boxes, argmax, features.shape, 4)
    assert_within(run.backward(output, *rest, layout), oracle.backward(output, *rest), 2e-6)


@pytest.mark.parametrize("size", ["images", "channels", "height", "width", "count"])
def test_empty_arrays(layout, size):
    features, boxes = scene(2, **{size: 0})
    expected = oracle.samples(features, boxes, 3).astype(np.float32)
    assert_same_bits(run.samples(features, boxes, 3, layout), expected)
    output, argmax = run.align(features, boxes, 3, layout)
    assert_same_bits(output, expected[..., 0])
    assert not argmax.any()
    grad = run.backward(np.ones_like(output), boxes, argmax, features.shape, 3, layout)
    assert_same_bits(grad, np.zeros_like(features))


def test_positions_near_the_edge_clamp_and_do_not_extrapolate(layout):
    top = run.samples(ramp(4) + 1, [[[-0.5, -0.5, 3.5, 2.5]]], 1, layout)[0, 0, 0, 0]
    assert top.tolist() == [1, 4]


def test_a_sample_outside_competes_as_zero(layout):
    output, argmax = run.align(-1 - ramp(4), [[[0, 0, 9, 1]]], 3, layout)
    assert (output[0, 0, 0, 0], argmax[0, 0, 0, 0]) == (0, 2)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_features_keep_the_fraction_of_a_position(layout, dtype):
    features = np.zeros((1, 4, 2, 168), dtype)
    features[..., 151] = 1
    output = run.maxima(features, np.array([[[150.3, 0, 150.3, 1]]], np.float32), 2, layout)
    assert (output == (np.float32(150.3) - np.float32(150)).astype(dtype)).all()


def test_the_step_is_added_once_per_sample_in_both_passes(layout):
    boxes = np.array([[[0.1, 0, 29.3, 1]]], np.float32)
    stepped = [x for x, _ in oracle.positions(boxes[0, 0], 0, 1000)]
    assert abs(stepped[-1] - 29.3) > 1e-5
    features = np.maximum(ramp(31) - 29, 0)
    output, argmax = run.align(features, boxes, 1000, layout)
    grad = run.backward(np.ones_like(output), boxes, argmax, features.shape, 1000, layout)
    assert output[0, 0, 0, 0] == grad[0, 0, 0, 30] == stepped[-1] - 29


@pytest.mark.parametrize(("column", "winner"), [(0, 0), (4, 4), (8, 3)])
def test_a_nan_sample_wins_only_at_index_0(layout, column, winner):
    features = ramp(10)
    features[..., column] = np.nan
    output, argmax = run.align(features, [[[0, 0, 8, 1]]], 4, layout)
    assert argmax[0, 0, 0, 0] == winner
    np.testing.assert_equal(output[0, 0, 0, 0], features[0, 0, 0, 2 * winner])
    assert_same_bits(run.maxima(features, [[[0, 0, 8, 1]]], 4, layout), output)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("cell", [(0, 0), (3, 4), (5, 7), (6, 8)])
def test_a_non_finite_feature_reaches_only_the_samples_over_it(layout, bad, cell):
    features, boxes = scene(3, images=1, channels=2, count=30)
    clean = run.samples(features, boxes, 5, layout)
    features[..., *cell] = bad
    with np.errstate(invalid="ignore"):
        reached = ~np.isfinite(oracle.samples(features, boxes, 5))
    result = run.samples(features, boxes, 5, layout)
    assert_same_bits(result[~reached], clean[~reached])
    assert not np.isfinite(result[reached]).any()


def test_the_largest_features_do_not_overflow(layout):
    features, boxes = scene(4)
    features = np.sign(features) * np.finfo(np.float32).max
    exact = oracle.samples(features, boxes, 7)
    assert_within(run.samples(features, boxes, 7, layout), exact, 2.0**107)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_gradients_are_summed_in_float32(layout, dtype):
    grad, boxes = np.ones((1, 1, 4096, 4), dtype), np.ones((1, 4096, 4))
    result = run.backward(grad, boxes, np.zeros(grad.shape, np.int32), (1, 4, 3, 3), 1, layout)
    assert (result[0, :, 1, 1] == 4096).all()
