"""Boxes in order down the map let a slab slide. They must get the bits of any other order."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewise as tw
from border.layouts import LAYOUTS, align, backward
from support import FLOATS, assert_same_bits, on_machine
from tilewise import _border


def descending_boxes(rng, images, height, width, count):
    """They start above the map and end below it, and skip some of its rows."""
    rows = np.sort(rng.uniform(-4, height + 4, (images, count)))
    rows[(rows > 0.4 * height) & (rows < 0.4 * height + 2)] = 0.4 * height
    centres = np.stack([rng.uniform(-2, width + 2, rows.shape), rows], -1)
    boxes = np.tile(centres, 2) + rng.uniform(-3, 3, (images, count, 4))
    boxes[:, ::5] = boxes[:, ::5].round()
    boxes[:, 7::41, 1] = boxes[:, 9::43, 2] = boxes[:, :20, 3] = np.nan
    return boxes


def with_a_tall_box(boxes, height):
    """One more, which stops any slab from sliding."""
    return np.concatenate([boxes, np.tile([0, 0, 1, height], (len(boxes), 1, 1))], 1)


@settings(max_examples=12)
@given(
    shape=st.tuples(
        st.integers(1, 2), st.sampled_from([3, 16, 32, 37]), st.integers(90, 130), st.integers(1, 9)
    ),
    pool_size=st.sampled_from([1, 4, 20]),
    dtype=st.sampled_from(FLOATS),
    layout=st.sampled_from(LAYOUTS),
    cores=st.integers(1, 3),
    seed=st.integers(0, 2**32),
)
def test_sliding_changes_no_bit(target, shape, pool_size, dtype, layout, cores, seed):
    rng, (images, channels, height, width) = np.random.default_rng(seed), shape
    features = rng.normal(size=(images, 4 * channels, height, width)).astype(dtype)
    features[rng.random(features.shape) < 0.002] = np.inf
    boxes = descending_boxes(rng, images, height, width, 700)
    unsliding = with_a_tall_box(boxes, height)
    output, argmax = align(features, unsliding, pool_size, layout)
    grad = rng.normal(size=output.shape).astype(dtype)
    grad[:, :, -1] = 0
    gradient = backward(grad, unsliding, argmax, features.shape, pool_size, layout)
    output, argmax, grad = output[:, :, :-1], argmax[:, :, :-1], grad[:, :, :-1]
    with on_machine(cores):
        slid = align(features, boxes, pool_size, layout)
        assert_same_bits(backward(grad, boxes, argmax, features.shape, pool_size, layout), gradient)
    assert_same_bits(slid[0], output)
    assert_same_bits(slid[1], argmax)


def test_a_window_outlasts_a_load_of_boxes(target, rng, capsys):
    features = rng.normal(size=(1, 4 * 2, 90, 100)).astype(np.float32)
    boxes = descending_boxes(rng, 1, 90, 100, 66_000)
    expected = tw.border_align(features, with_a_tall_box(boxes, 90), 1)[:, :, :-1]
    with on_machine(1):
        tw.show_plan(tw.border_align, features, boxes, 1)
        assert_same_bits(tw.border_align(features, boxes, 1), expected)
    plan = capsys.readouterr().out
    assert "sliding" in plan
    assert "65536 boxes" in plan


@pytest.mark.parametrize("channels", [1, 5, 24, 32])
def test_a_narrow_channels_last_map_slides_too(target, rng, capsys, channels):
    features = rng.normal(size=(1, 90, 9, 4 * channels)).astype(np.float32)
    boxes = descending_boxes(rng, 1, 90, 9, 700)
    expected = tw.border_align(features, with_a_tall_box(boxes, 90), 10, layout="NHWC")[:, :-1]
    assert_same_bits(tw.border_align(features, boxes, 10, layout="NHWC"), expected)
    with on_machine(1):
        tw.show_plan(tw.border_align, features, boxes, 10, layout="NHWC")
    assert "sliding" in capsys.readouterr().out


def test_only_boxes_in_order_slide(rng, capsys):
    features, grad = np.empty((1, 16, 90, 9), np.float32), np.zeros((1, 4, 700, 4), np.float32)
    in_order = descending_boxes(rng, 1, 90, 9, 700)
    for boxes, slides in (in_order, True), (in_order[:, ::-1], False):
        with on_machine(1):
            tw.show_plan(tw.border_align, features, boxes, 4)
            tw.show_plan(tw.border_align_backward, grad, boxes, grad.view("i4"), features.shape, 4)
            tw.show_plan(tw.border_samples, features, boxes, 4)
        plans = capsys.readouterr().out.splitlines()
        assert ["slid" in plan for plan in plans] == [slides, slides, False]


def test_backward_clears_the_rows_that_no_box_reaches(target):
    boxes, ones = np.tile([1.0, 150, 2, 152], (1, 40, 1)), np.ones((1, 2, 40, 4))
    np.full((1, 8, 400, 4), np.nan)  # malloc is likely to hand this memory back
    grad = tw.border_align_backward(ones, boxes, 0 * ones.astype(int), (1, 8, 400, 4), 2)
    assert grad.sum() == grad[:, :, 150:153].sum() == abs(grad).sum() == ones.sum()


@pytest.mark.parametrize("planner", ["plan_forward", "plan_backward"])
def test_boxes_that_move_once_they_are_measured_are_refused(target, rng, planner):
    features, grad = np.ones((1, 16, 90, 9), np.float32), np.zeros((1, 4, 700, 4), np.float32)
    boxes, plan = descending_boxes(rng, 1, 90, 9, 700), getattr(_border, planner)

    def plan_then_move(*arguments):
        boxes[0, 600, 1::2] = 0
        return plan(*arguments)

    def both_passes():
        tw.border_align_backward(grad, boxes, grad.view("i4"), features.shape, 4)
        tw.border_align(features, boxes, 4)

    with (
        on_machine(1),
        mock.patch.object(_border, planner, plan_then_move),
        pytest.raises(ValueError, match="boxes must not change"),
    ):
        both_passes()
