"""The bits of BorderAlign depend on the values alone, and it stays inside its arrays."""

import numpy as np
import pytest

import tilewise as tw
from border import layouts as run
from border.layouts import LAYOUTS, channels_last
from border.oracle import scene
from support import FLOATS, FMA_TARGETS, assert_same_bits, using_target

each_layout = pytest.mark.parametrize("layout", LAYOUTS)
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
# Few boxes read the map in place, and many pack it.
each_path = pytest.mark.parametrize("count", [1, 70])


def results(features, boxes, layout, change=lambda array: array, pool_size=3):
    """The results of all three functions, each of whose arrays first goes through `change`."""
    if layout == "NHWC":
        features = channels_last(features)
    arguments = change(features), change(boxes), pool_size
    output, argmax = tw.border_align(*arguments, layout=layout, return_argmax=True)
    grad = tw.border_align_backward(
        change(output), change(boxes), change(argmax), features.shape, pool_size, layout=layout
    )
    return output, argmax, grad, tw.border_samples(*arguments, layout=layout)


def assert_same_results(actual, expected):
    for pair in zip(actual, expected, strict=True):
        assert_same_bits(*pair)


def spaced(array):
    wide = np.zeros([2 * n + 1 for n in array.shape], array.dtype)
    view = wide[(slice(1, None, 2),) * array.ndim]
    view[...] = array
    return view


def reversed_strides(array):
    return np.flip(np.flip(array).copy())


def second_axis_innermost(array):
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def last_axis_outermost(array):
    return np.moveaxis(np.moveaxis(array, -1, 0).copy(), 0, -1)


def byte_swapped(array):
    return array.byteswap().view(array.dtype.newbyteorder())


def read_only(array):
    return np.broadcast_to(array, array.shape)


STRIDINGS = [
    spaced,
    reversed_strides,
    second_axis_innermost,
    last_axis_outermost,
    np.asfortranarray,
]


@each_layout
@each_float
@each_path
@pytest.mark.parametrize("change", [*STRIDINGS, byte_swapped, read_only])
def test_any_storage_gives_the_same_bits(target, layout, dtype, count, change):
    features, boxes = scene(0, dtype, channels=35, height=9, width=17, count=count)
    assert_same_results(results(features, boxes, layout, change), results(features, boxes, layout))


@each_layout
@each_float
@each_path
@pytest.mark.parametrize("channels", [1, 7, 32, 43])
def test_nothing_outside_an_array_is_touched(target, guarded, layout, dtype, count, channels):
    features, boxes = scene(1, dtype, images=1, channels=channels, height=9, width=11, count=count)
    boxes[0, 0] = -1, -1, 11, 9  # reads the first cell and the last
    expected = results(features, boxes, layout)
    assert_same_results(results(features, boxes, layout, guarded), expected)
    out = guarded(np.zeros_like(expected[0]))
    features = channels_last(features) if layout == "NHWC" else features
    assert_same_bits(tw.border_align(features, boxes, 3, layout=layout, out=out), expected[0])


@each_layout
@each_float
@each_path
@pytest.mark.parametrize("change", [np.copy, *STRIDINGS])
def test_out_may_have_any_strides(target, layout, dtype, count, change):
    features, boxes = scene(2, dtype, channels=32, height=9, width=17, count=count)
    features = channels_last(features) if layout == "NHWC" else features
    expected = tw.border_align(features, boxes, 3, layout=layout)
    out = change(np.full_like(expected, np.nan))
    assert tw.border_align(features, boxes, 3, layout=layout, out=out) is out
    assert_same_bits(out, expected)


def test_out_may_overlap_the_arguments():
    features, boxes = scene(3, channels=3, height=4, width=4, count=16)
    expected = tw.border_align(features, boxes, 3)
    out = np.empty_like(expected)
    out[:, 0] = boxes
    assert_same_bits(tw.border_align(features, out[:, 0], 3, out=out), expected)
    out = features.reshape(expected.shape)
    assert_same_bits(tw.border_align(features, boxes, 3, out=out), expected)


def test_broadcast_arguments():
    features, boxes = scene(4, images=1, channels=1)
    features, boxes = np.broadcast_to(features[:, :1], (3, 40, 7, 9)), boxes[[0, 0, 0]]
    assert_same_results(results(features, boxes, "NCHW"), results(features.copy(), boxes, "NCHW"))


@pytest.mark.parametrize("box_type", [*FLOATS, np.int8, np.uint16, np.int64, bool])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_boxes_of_any_real_type_are_converted(dtype, box_type):
    features, boxes = scene(5, np.float64)
    features, boxes = features.astype(dtype), abs(boxes).astype(box_type)
    expected = results(features, boxes.astype(dtype), "NCHW")
    assert_same_results(results(features, boxes, "NCHW"), expected)


def test_lists_are_arrays():
    features, boxes = scene(6, np.float64)
    actual = results(features, boxes, "NCHW", np.ndarray.tolist)
    assert_same_results(actual, results(features, boxes, "NCHW"))


@each_float
def test_layouts_give_the_same_bits(target, dtype):
    features, boxes = scene(7, dtype, channels=37, height=30, width=50, count=200)
    output, argmax = run.align(features, boxes, 6, "NCHW")
    assert_same_results(run.align(features, boxes, 6, "NHWC"), (output, argmax))
    assert_same_bits(*(run.samples(features, boxes, 6, layout) for layout in LAYOUTS))
    arguments = output, boxes, argmax, features.shape, 6
    assert_same_bits(*(run.backward(*arguments, layout) for layout in LAYOUTS))


@pytest.mark.parametrize("size", [(9, 30), (2, 700), (700, 2)])
@pytest.mark.parametrize("channels", [3, 150])
def test_boxes_that_share_cells_give_the_same_bits_in_place_and_packed(target, size, channels, rng):
    features = rng.standard_normal((1, 4 * channels, *size), np.float32)
    centres = np.indices(size).reshape(2, -1).T[:, ::-1].repeat(4, axis=0)
    boxes = np.hstack([centres - rng.uniform(0, 6, centres.shape), centres + 1.5])[None]
    assert_same_results(*(run.align(features, boxes, 5, layout) for layout in LAYOUTS))


@each_layout
def test_a_result_does_not_depend_on_its_neighbours(target, layout):
    features, boxes = scene(8, channels=9, height=20, width=70, count=33000)
    everything = run.maxima(features, boxes, 4, layout)
    for k in (0, 17, 32767, 32768, 32999):
        alone = run.maxima(features[1:, 2::9], boxes[1:, k : k + 1], 4, layout)
        assert_same_bits(alone[0, 0, 0], everything[1, 2, k])


@each_layout
@pytest.mark.parametrize("threads", [2, 3, 7])
def test_threads_give_the_same_bits(layout, threads):
    features, boxes = scene(9, images=3, channels=70, height=20, width=23, count=333)
    with tw.num_threads(1):
        expected = results(features, boxes, layout)
    with tw.num_threads(threads):
        assert_same_results(results(features, boxes, layout), expected)


@pytest.mark.skipif(len(FMA_TARGETS) < 2, reason="this CPU has fewer than two FMA targets")
@each_layout
@each_float
def test_fma_targets_give_the_same_bits(layout, dtype):
    features, boxes = scene(10, dtype, channels=70, count=40)
    expected = results(features, boxes, layout)
    with using_target(FMA_TARGETS[-1]):
        assert_same_results(results(features, boxes, layout), expected)


@each_layout
def test_identical_boxes_are_added_in_index_order(layout, rng):
    boxes = np.broadcast_to(np.float32([1, 1, 2, 2]), (1, 1000, 4))
    grad = rng.standard_normal((1, 24, 1000, 4), np.float32)
    in_order = grad.cumsum(axis=2)[0, :, -1, 0]
    for threads in (1, 2, 5, 2):
        with tw.num_threads(threads):
            result = run.backward(grad, boxes, np.zeros(grad.shape, int), (1, 96, 4, 4), 10, layout)
        assert_same_bits(result[0, :24, 1, 1], in_order)


def test_flushing_subnormals_changes_nothing(torch):
    features, boxes = scene(11, channels=40, count=300)
    features *= np.float32(1e-39)
    expected = results(features, boxes, "NCHW")
    torch.set_flush_denormal(True)
    try:
        actual = results(features, boxes, "NCHW")
    finally:
        torch.set_flush_denormal(False)
    assert expected[0].any()
    assert_same_results(actual, expected)


def test_a_map_wider_than_float32_can_count():
    width = 2**24 + 4  # the nearest float32 to width - 1 is width
    row = np.zeros(width + 1, np.float16)
    row[-3:] = 1, 1, np.nan
    features = np.broadcast_to(row[:width], (1, 4, 1, width))
    assert (tw.border_align(features, [[[width, 0, width, 0]]], 2) == 1).all()
