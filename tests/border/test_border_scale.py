"""BorderAlign on large work: memory, Ctrl-C, and more than 2^31 elements."""

import numpy as np
import pytest

import tilewise as tw
from border.layouts import LAYOUTS
from support import after_ctrl_c, needs_linux, run_python

each_layout = pytest.mark.parametrize("layout", LAYOUTS)


@needs_linux
@pytest.mark.parametrize(
    ("shape", "axes", "layout"),
    [
        ((1, 1024, 100, 168), (0, 1, 2, 3), "NCHW"),
        ((1, 100, 168, 1024), (0, 3, 1, 2), "NCHW"),
        ((1, 100, 168, 1024), (0, 1, 2, 3), "NHWC"),
    ],
)
@pytest.mark.stress
def test_scratch_is_under_a_third_of_the_input(shape, axes, layout):
    printed = run_python(f"""
        import re, numpy as np, tilewise as tw
        def peak():
            return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        x = np.ones({shape}, np.float32).transpose({axes})
        boxes = np.random.default_rng(0).uniform(0, 99, (1, 16800, 4))
        tw.set_num_threads(8)
        before = peak()
        y, argmax = tw.border_align(x, boxes, 10, layout="{layout}", return_argmax=True)
        print((peak() - before) / x.nbytes - 2)
        grad = tw.border_align_backward(y, boxes, argmax, x.shape, 10, layout="{layout}")
        print((peak() - before) / x.nbytes - 3)
    """)
    assert max(map(float, printed.split())) < 1 / 3


@pytest.mark.stress
@pytest.mark.parametrize(
    "call",
    [
        "tw.border_align(x, boxes(5000), 65536)",
        "tw.border_align(x, boxes(1_000_000), 400)",
        "tw.border_align(x.transpose(0, 2, 3, 1).copy(), boxes(5000), 65536, layout='NHWC')",
        "tw.border_align_backward(g, boxes(g.shape[2]), g.view('i4'), x.shape, 65536)",
        # These slide, and the last is stopped while its boxes are measured.
        "tw.border_align(x, boxes(5000) / 8, 65536)",
        "tw.border_align_backward(g, boxes(g.shape[2]) / 8, g.view('i4'), x.shape, 65536)",
        "tw.show_plan(tw.border_align, x, np.broadcast_to(1.0, (1, 10**11, 4)), 2)",
    ],
)
def test_ctrl_c_stops_a_long_call(call):
    setup = """
        import numpy as np, tilewise as tw
        x = np.ones((1, 1024, 30, 30), np.float32)
        g = np.broadcast_to(np.float32(0), (1, 256, 20_000, 4))
        def boxes(count):
            return np.broadcast_to(np.float32([1, 1, 28, 28]), (1, count, 4))
    """
    assert after_ctrl_c(setup, call, "tw.border_align(x, boxes(1), 2).min()") == 1


@pytest.mark.stress
@each_layout
def test_a_map_of_more_than_2_to_the_31_elements(layout):
    size, channels = 2900, 256
    shape = (1, channels, size, size) if layout == "NCHW" else (1, size, size, channels)
    features = np.zeros(shape, np.float16)
    assert features.size > 2**31
    features.flat[-1] = 3
    boxes = [[[size - 9, size - 9, size - 1, size - 1]]]
    output, argmax = tw.border_align(features, boxes, 4, layout=layout, return_argmax=True)
    assert output.flat[-1] == output.sum() == 3
    grad = tw.border_align_backward(output, boxes, argmax, shape, 4, layout=layout)
    assert grad.flat[-1] == 3
    assert np.count_nonzero(grad.view(np.int16)) == 1


@pytest.mark.stress
@each_layout
def test_a_result_of_more_than_2_to_the_31_elements(layout):
    features = np.broadcast_to(np.float16([1, 2])[:, None, None], (1, 2, 2, 1024)).copy()
    if layout == "NCHW":
        features = features.transpose(0, 3, 1, 2)
    boxes = np.zeros((1, 2**21 + 5, 4), np.int8)
    boxes[0, -1] = 1
    output = tw.border_align(features, boxes, 1, layout=layout)
    assert output.size > 2**31
    by_box = np.moveaxis(output[0], 1 if layout == "NCHW" else 0, 0)
    assert (by_box[-1] == 2).all()
    assert (by_box[:-1:4099] == 1).all()
