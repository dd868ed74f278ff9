"""What a convolution takes, what it refuses, and what it costs."""

import ctypes

import numpy as np
import pytest

import tilewise as tw
from c_library import SUFFIXES, call
from conv.oracle import layer
from support import FLOATS, L2, after_ctrl_c, assert_same_bits
from tilewise._native.calls import rehearse
from tilewise._native.conv import ConvCall

X, WEIGHT = np.ones((2, 4, 5, 6), np.float32), np.ones((6, 4, 3, 3), np.float32)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": X[0, 0]}, "x must have as many dimensions as weight"),
        ({"x": X[:, :3]}, r"x must have groups \* weight.shape\[1\] channels.*\(2, 3, 5, 6\)"),
        ({"layout": "NHWC"}, r"x must have groups .* as NHWC"),
        ({"x": X[:, :, :2]}, "kernel of weight, with its dilation, must fit"),
        ({"weight": WEIGHT[0, 0]}, "weight must have 3, 4 or 5 dimensions"),
        ({"weight": WEIGHT[..., :0]}, "weight must have at least one tap"),
        ({"weight": np.broadcast_to(1.0, (1, 4, 2**16, 2**16))}, r"at most 2\*\*32 values"),
        ({"bias": np.ones(5)}, r"bias must have .* bias shape \(5,\)"),
        ({"bias": np.ones((1, 6))}, "bias must have one dimension"),
        ({"stride": 0}, "stride must be from 1.* stride 0"),
        ({"stride": (1, -(10**30))}, "stride must be from 1"),
        ({"stride": (1, 1, 1)}, "stride must be an integer, or one for each spatial axis"),
        ({"padding": -1}, "padding must be from 0"),
        ({"padding": 10**30}, "padding must be from 0"),
        ({"padding": 2**40}, r"the result must have at most 2\*\*62 elements"),
        ({"padding": "full"}, "padding must be integers, 'same' or 'valid'"),
        ({"padding": "same", "stride": 2}, "padding='same' needs a stride of 1"),
        ({"dilation": 0}, "dilation must be at least 1"),
        ({"dilation": 2**60}, "dilation must be .* at most"),
        ({"dilation": 3}, "with its dilation, must fit"),
        ({"groups": 0}, "groups must be from 1"),
        ({"groups": 4}, "groups must divide"),
        ({"groups": 2}, "x must have groups"),
        ({"layout": "NCL"}, "layout must be 'NCHW' or 'NHWC'"),
        ({"activation": "swish"}, "activation must be one of"),
        ({"weight": tw.pack_conv(WEIGHT[:, :2]), "groups": 2}, "must be packed with groups=2"),
        ({"weight": tw.pack_conv(WEIGHT, transposed=True)}, "and transposed=False"),
        ({"out": np.ones((2, 6, 3, 3), np.float32)}, r"out must have shape \(2, 6, 3, 4\)"),
    ],
)
def test_impossible_values_are_named(changes, message):
    out = np.zeros((2, 6, 3, 4), np.float32)
    with pytest.raises(ValueError, match=message):
        tw.conv(**{"x": X, "weight": WEIGHT, "out": out} | changes)
    assert not out.any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": X[:, :3]}, r"x must have weight.shape\[0\] channels"),
        ({"output_padding": 1}, "output_padding must be .* less than either stride or dilation"),
        ({"output_padding": -1, "stride": 2}, "output_padding must be at least 0"),
        ({"padding": 4}, "padding must leave at least one output"),
        ({"stride": 2**60}, "at this stride"),
    ],
)
def test_impossible_transposed_values_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        tw.conv_transpose(**{"x": X, "weight": WEIGHT.swapaxes(0, 1)} | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stride": 1.0}, "stride must be an integer"),
        ({"padding": (1, None)}, "padding must be an integer"),
        ({"groups": True}, "groups must be an integer"),
        ({"x": X.astype(int), "weight": WEIGHT.astype(int)}, "x and weight must promote to"),
        ({"x": X.astype(complex)}, "x must hold"),
        ({"weight": tw.pack(X[0, 0])}, "PackedMatrix"),
        ({"x": tw.pack_conv(WEIGHT)}, "PackedConv can only stand for the weight"),
        ({"out": np.ones((2, 6, 3, 4))}, "out must have dtype float32"),
    ],
)
def test_wrong_types_are_named(changes, message):
    with pytest.raises(TypeError, match=message):
        tw.conv(**{"x": X, "weight": WEIGHT} | changes)


def test_what_cannot_be_packed():
    with pytest.raises(TypeError, match="weight must hold float16"):
        tw.pack_conv(WEIGHT.astype(int))
    with pytest.raises(ValueError, match="groups must divide"):
        tw.pack_conv(WEIGHT, groups=4)
    with pytest.raises(TypeError, match="transposed must be True or False"):
        tw.pack_conv(WEIGHT, transposed="yes")


def test_ordinary_forms_of_the_arguments(rng):
    x, weight, bias = layer((1, 3, 5), (7, 8), (3, 4)).operands(rng, np.float64)
    expected = tw.conv(x, weight, bias, stride=2)
    assert_same_bits(tw.conv(x.tolist(), weight.tolist(), bias.tolist(), stride=[2]), expected)
    assert_same_bits(tw.conv(x, weight, bias, stride=np.array([2, 2]), padding="valid"), expected)
    assert_same_bits(tw.conv(x[1], weight, bias, stride=np.int8(2)), expected[1])
    last = tw.conv(x[1].transpose(1, 2, 0), weight, bias, stride=2, layout="NHWC")
    assert_same_bits(last, expected[1].transpose(1, 2, 0))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 2)])
    assert_same_bits(tw.conv(x, weight, padding="same"), tw.conv(padded, weight))


def test_empty_operands():
    bias = np.float32([1, 2, 3, 4, 5, -0.0])
    for pack in np.asarray, tw.pack_conv:
        assert tw.conv(X[:0], pack(WEIGHT)).shape == (0, 6, 3, 4)
        assert tw.conv(X, pack(WEIGHT[:0])).shape == (2, 0, 3, 4)
        assert_same_bits(tw.conv(X[:, :0], pack(WEIGHT[:, :0]), bias)[1, :, 2, 3], bias)
        assert (bias[:, None] == tw.conv(X[:, :, :0], pack(WEIGHT), bias, padding=2).T).all()
    assert_same_bits(tw.conv_transpose(X[:, :0], WEIGHT[:0], bias[:4])[1, :, 2, 3], bias[:4])


def test_out_may_overlap_x(rng):
    x, weight, _ = layer((1, 20, 20), (9, 9), 3).operands(rng)
    expected = tw.conv(x, weight, padding=1)
    assert tw.conv(x, weight, padding=1, out=x) is x
    assert_same_bits(x, expected)


def test_tensors(torch):
    result = tw.conv(torch.ones(2, 4, 5, 6), tw.pack_conv(torch.ones(6, 4, 3, 3)), torch.ones(6))
    assert torch.equal(result, torch.full((2, 6, 3, 4), 37.0))


def test_labelled_channels_are_matched(rng):
    xr = pytest.importorskip("xarray")
    x, weight, bias = layer((1, 3, 2), (9,), 3).operands(rng)
    kernel = xr.DataArray(weight, {"o": [*"uv"], "c": [*"rgb"]}, ("o", "c", "tap"))
    image = xr.DataArray(x[:, ::-1], {"c": [*"bgr"]}, ("n", "c", "time"))
    addend = xr.DataArray(bias[::-1], {"o": [*"vu"]})
    for given in kernel, tw.pack_conv(kernel):
        assert_same_bits(tw.conv(image, given, addend), tw.conv(x, weight, bias))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    "layer",
    [
        layer((1, 64, 64), (4000, 4000), 3, 1, 1),
        layer((1, 2048, 512), (64, 64), 3, 1, 24, 24),
        layer((960, 1, 1), (2000, 2000), 7, 2, 3),
        layer((1, 1, 512), (10**8,), 10, 5),
        layer((30_000, 1, 1), (4000,), 4000),
        layer((32, 8, 8), (200, 200, 200), 3, 1, 1),
    ],
)
def test_scratch_stays_near_the_caches(layer, layout):
    channels = (layer.groups * layer.inputs,)
    shape = (8, *channels, *layer.size) if layout == "NCHW" else (8, *layer.size, *channels)
    steps = [0] * len(shape)
    steps[-1] = 4  # the plan depends on which axis is contiguous, and nothing is read
    x = np.lib.stride_tricks.as_strided(X, shape, steps)
    weight = np.broadcast_to(np.float32(1), (layer.groups * layer.outputs, *layer[2:3], *layer[5]))
    _, plan = rehearse(ConvCall, lambda: tw.conv(x, weight, **layer.options, layout=layout))
    assert plan.scratch.window + plan.scratch.weights + plan.scratch.sums <= 10 * L2


def test_show_plan(capsys):
    tw.show_plan(tw.conv, X, WEIGHT, padding=1)
    tw.show_plan(tw.conv, X[:0], WEIGHT)
    printed = capsys.readouterr().out
    assert "1 group(s) of 6 channel(s), each a sum over 9 tap(s) of 4 channel(s)" in printed
    assert "the result is empty" in printed


@pytest.mark.stress
def test_ctrl_c():
    setup = """
        import numpy as np
        x, weight = np.ones((1, 256, 300, 300), "f"), np.ones((256, 256, 21, 21), "f")
    """
    then = "tilewise.conv(x[..., :1, :1], weight[..., :1, :1]).max()"
    assert after_ctrl_c(setup, "tilewise.conv(x, weight)", then) == 256


class Shape(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_int) for name in ("axes", "layout")],
        *[(name, ctypes.c_ssize_t) for name in ("images", "in_channels", "out_channels", "groups")],
        *[(name, ctypes.c_ssize_t * 3) for name in ("size", "kernel", "stride", "padding")],
        *[(name, ctypes.c_ssize_t * 3) for name in ("dilation", "output_padding")],
    )


def c_shape(layer, layout=0):
    channels = layer.groups * layer.inputs, layer.groups * layer.outputs, layer.groups
    return Shape(len(layer.size), layout, layer.images, *channels, *layer[4:9], layer[9] or ())


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    "layer",
    [
        layer((2, 5, 19), (9, 12), (3, 2), (2, 1), (1, 0), (1, 3)),
        layer((3, 4, 2), (3, 4, 5), 3, 2, 1, output_padding=(1, 0, 1)),
    ],
)
def test_c_gives_the_same_bits(layer, layout, dtype, rng):
    x, weight, bias = layer.operands(rng, dtype)
    x = np.moveaxis(x, 1, -1).copy() if layout == "NHWC" else x
    relu = {} if layer.transposed else {"activation": "relu"}
    expected = layer.function(x, weight, bias, **layer.options, **relu, layout=layout)
    record, suffix, panels = c_shape(layer, layout == "NHWC"), SUFFIXES[dtype], ctypes.c_void_p()
    shape, size = ctypes.byref(record), np.zeros(len(layer.size), np.intp)
    first, second = np.zeros((2, *expected.shape), dtype)
    name = f"tw_{layer.function.__name__}_{suffix}"
    assert call("tw_conv_output_size", shape, layer.transposed, size) == 0
    assert call(name, shape, x, weight, bias, first, *[1] * len(relu)) == 0
    assert (
        call(f"tw_pack_conv_{suffix}", shape, layer.transposed, weight, ctypes.byref(panels)) == 0
    )
    assert call(f"tw_conv_packed_{suffix}", shape, x, panels, bias, second, len(relu)) == 0
    record.kernel[0] += 1
    assert call(f"tw_conv_packed_{suffix}", shape, x, panels, bias, second, 0) == 1
    assert call("tw_last_error").startswith(b"weight must come from tw_pack_conv")
    call("tw_packed_conv_free", panels)
    assert tuple(size) == layer.new_size
    assert_same_bits(first, expected)
    assert_same_bits(second, expected)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("axes", 4, "axes must be from 1 to 3"),
        ("layout", 2, "layout must"),
        ("images", -1, "images must"),
        ("images", 2**56, "x must span at most"),
        ("in_channels", -4, "in_channels must"),
        ("groups", 0, "groups must be positive"),
        ("groups", 4, "groups must be positive, and divide"),
        ("size", (5, -1), "size must"),
        ("kernel", (3, 0), "weight must have at least one tap"),
        ("kernel", (3, 2**62), "weight must have at most"),
        ("stride", (0, 1), "stride must"),
        ("padding", (0, -(2**63)), "padding must"),
        ("dilation", (1, 2**63 - 1), "dilation must"),
        ("shape", None, "shape must not be NULL"),
        ("x", None, "x must not be NULL"),
        ("weight", None, "weight must not be NULL"),
        ("out", None, "out must not be NULL"),
        ("out", X, "out must not overlap x"),
        ("activation", 7, "activation must"),
    ],
)
def test_c_names_a_bad_argument(name, value, message):
    record, out = c_shape(layer((1, 4, 6), (5, 6), 3)), np.zeros((2, 6, 3, 4), np.float32)
    arguments = {"shape": ctypes.byref(record), "x": X, "weight": WEIGHT, "bias": None, "out": out}
    arguments["activation"] = 0
    if name in arguments:
        arguments[name] = value
    else:
        setattr(record, name, value)
    assert call("tw_conv_f32", *arguments.values()) == 1
    assert call("tw_last_error").decode().startswith(message)
    assert not out.any()
