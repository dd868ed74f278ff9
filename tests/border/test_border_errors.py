"""Bad arguments are refused by name, before anything is written."""

import numpy as np
import pytest

import tilewise as tw
from border import layouts as run
from border.layouts import LAYOUTS

FEATURES = np.ones((2, 8, 5, 6), np.float32)
BOXES = np.ones((2, 3, 4), np.float32)
GRAD = np.ones((2, 2, 3, 4), np.float32)
ARGMAX = np.zeros(GRAD.shape, np.int32)

SHARED = [
    ({"boxes": BOXES[:1]}, ValueError, "boxes must have the batch size"),
    ({"boxes": BOXES[0]}, ValueError, r"boxes must have shape \[N, K, 4\]"),
    ({"boxes": BOXES[..., :3]}, ValueError, r"boxes must have shape \[N, K, 4\]"),
    ({"boxes": BOXES.astype(complex)}, TypeError, "boxes"),
    ({"pool_size": 0}, ValueError, "pool_size must be from 1 to 65536"),
    ({"pool_size": 65537}, ValueError, "pool_size must be from 1 to 65536"),
    ({"pool_size": 10**30}, ValueError, "pool_size must be from 1 to 65536"),
    ({"pool_size": 2.0}, TypeError, "pool_size must be an integer"),
    ({"pool_size": True}, TypeError, "pool_size must be an integer"),
    ({"layout": "nchw"}, ValueError, "layout must be 'NCHW' or 'NHWC'"),
    ({"layout": "NHWC"}, ValueError, "divisible by 4"),
]
FORWARD = [
    ({"input": FEATURES[:, :7]}, ValueError, "input must have a number of channels divisible by 4"),
    ({"input": FEATURES[0]}, ValueError, "input must have 4 dimensions"),
    ({"input": FEATURES.astype(int)}, TypeError, "input must have dtype"),
]
BACKWARD = [
    ({"grad_output": GRAD[:, :1]}, ValueError, "grad_output must have shape"),
    ({"grad_output": ARGMAX}, TypeError, "grad_output must have dtype"),
    ({"argmax": ARGMAX[:, :, :2]}, ValueError, "argmax must have shape"),
    ({"argmax": GRAD}, TypeError, "argmax must hold integers"),
    ({"input_shape": 4}, TypeError, "input_shape"),
    ({"input_shape": (2, 8, 5)}, ValueError, "input_shape must have 4 dimensions"),
    ({"input_shape": (2, 8, -5, 6)}, ValueError, "input_shape"),
    ({"input_shape": (2, 8, 5.0, 6)}, TypeError, "input_shape"),
]


@pytest.mark.parametrize("function", [tw.border_align, tw.border_samples])
@pytest.mark.parametrize(("change", "error", "message"), SHARED + FORWARD)
def test_forward(function, change, error, message):
    with pytest.raises(error, match=message):
        function(**{"input": FEATURES, "boxes": BOXES, "pool_size": 2} | change)


@pytest.mark.parametrize(("change", "error", "message"), SHARED + BACKWARD)
def test_backward(change, error, message):
    good = {"grad_output": GRAD, "boxes": BOXES, "argmax": ARGMAX, "input_shape": FEATURES.shape}
    with pytest.raises(error, match=message):
        tw.border_align_backward(**good | {"pool_size": 2} | change)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("bad", [np.int32(-1), np.int32(3), np.int32(-(2**31)), np.int64(2**32)])
@pytest.mark.parametrize("place", [(0, 0, 0, 0), (1, 20, 150, 2), (1, 36, 299, 3)])
def test_an_argmax_out_of_range(target, layout, bad, place):
    argmax = np.full((2, 37, 300, 4), 2, bad.dtype)
    argmax[place] = bad
    grad, boxes = np.ones(argmax.shape, np.float32), np.full((2, 300, 4), np.nan)
    with pytest.raises(ValueError, match="argmax must hold only values from 0 to pool_size"):
        run.backward(grad, boxes, argmax, (2, 148, 5, 6), 2, layout)


def test_a_wrong_out_is_left_alone():
    for out, error in [(GRAD[:1].copy(), ValueError), (GRAD.astype(float), TypeError)]:
        with pytest.raises(error, match="out must have"):
            tw.border_align(2 * FEATURES, BOXES, 2, out=out)
        assert (out == 1).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_largest_pool_size_works(layout):
    features = np.broadcast_to(np.arange(3, dtype=np.float32), (1, 4, 2, 3))
    output, argmax = run.align(features, [[[0, 0, 2, 1]]], np.int64(65536), layout)
    assert (output[0, 0, 0, 0], argmax[0, 0, 0, 0]) == (2, 65536)
    grad = run.backward(output, [[[0, 0, 2, 1]]], argmax, features.shape, 65536, layout)
    assert grad[0, 0].tolist() == [[0, 0, 2], [0, 0, 0]]
