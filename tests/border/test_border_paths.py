"""Each way through BorderAlign's kernels gives the bits of the plainest one."""

import numpy as np
import pytest

import tilewise as tw
from border.layouts import LAYOUTS, align, backward, maxima, samples
from support import assert_same_bits, on_machine


def rough_scene(rng, shape, count, dtype):
    """Boxes of all sizes, on and beyond the edges, and some values that are not finite."""
    features = rng.normal(size=shape).astype(dtype)
    features[rng.random(shape) < 0.01] = np.inf
    last = np.tile([shape[3] - 1, shape[2] - 1], 2)
    boxes = rng.uniform(-0.2, 1.2, (shape[0], count, 4)) * last
    boxes[:, ::3, 2:] = boxes[:, ::3, :2] + rng.uniform(0, 6, 2)
    boxes[:, ::2] = boxes[:, ::2].clip(0, last)
    boxes[0, -1, 0] = np.nan
    return features, boxes


def first_maxima(every):
    best, winner = every[..., 0], np.zeros(every.shape[:-1], np.int32)
    for i in range(1, every.shape[-1]):
        wins = every[..., i] > best
        best, winner = np.where(wins, every[..., i], best), np.where(wins, np.int32(i), winner)
    return best, winner


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("height", "width", "count"), [(60, 70, 37), (500, 4, 17)])
def test_a_plane_at_a_time(target, guarded, rng, capsys, dtype, height, width, count):
    features, boxes = rough_scene(rng, (2, 12, height, width), count, dtype)
    tw.show_plan(tw.border_align, features, boxes, 10)
    assert "a plane at a time" in capsys.readouterr().out
    expected = first_maxima(samples(features, boxes, 10, "NHWC"))
    for result, wanted in zip(align(guarded(features), boxes, 10, "NCHW"), expected, strict=True):
        assert_same_bits(result, wanted)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_plane_at_a_time_at_the_ends_of_rows(target, guarded, rng, capsys, dtype):
    features = rng.normal(size=(1, 8, 300, 6)).astype(dtype)
    features[..., 0] = np.nan  # these follow the last column in memory
    boxes = rng.uniform([1, 230, 1, 296], [6, 300] * 2, (1, 16, 4))
    tw.show_plan(tw.border_align, features, boxes, 10)
    assert "a plane at a time" in capsys.readouterr().out
    expected = maxima(features, boxes, 10, "NHWC")
    assert_same_bits(tw.border_align(guarded(features), boxes, 10), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("pool_size", [2, 17])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_long_borders(target, rng, layout, pool_size, dtype):
    features, boxes = rough_scene(rng, (1, 4 * 69, 9, 50), 420, dtype)
    best, winner = first_maxima(samples(features, boxes, pool_size, layout))
    output, argmax = align(features, boxes, pool_size, layout)
    assert_same_bits(output, best)
    assert_same_bits(argmax, winner)
    assert_same_bits(maxima(features, boxes, pool_size, layout), best)


@pytest.mark.parametrize("pool_size", [1, 2, 10, 40])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_backward_in_vectors_and_bands(target, rng, pool_size, dtype):
    shape = (1, 4 * 23, 31, 45)
    _, boxes = rough_scene(rng, shape, 150, dtype)
    boxes = boxes[:, boxes[0, :, 1].argsort()]  # so that whole batches miss a band
    grad = rng.normal(size=(1, 23, 150, 4)).astype(dtype)
    grad[0, :, 70] = np.inf
    argmax = rng.integers(0, pool_size + 1, grad.shape)
    with on_machine(64):
        banded = backward(grad, boxes, argmax, shape, pool_size, "NHWC")
    for c in 0, 15, 22:
        alone = backward(grad[:, [c]], boxes, argmax[:, [c]], (1, 4, 31, 45), pool_size, "NCHW")
        assert_same_bits(banded[:, c::23], alone)


@pytest.mark.parametrize(("side", "by_plane"), [(3, False), (20, True), (np.nan, True)])
def test_only_large_boxes_are_taken_by_plane(capsys, side, by_plane):
    boxes = np.tile(np.float32([5, 5, 5 + side, 5 + side]), (1, 30, 1))
    tw.show_plan(tw.border_align, np.zeros((1, 64, 50, 84), np.float32), boxes, 10)
    assert ("a plane at a time" in capsys.readouterr().out) == by_plane
