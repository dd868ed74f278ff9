"""A gate and an epilogue give the bits of their layers run one by one."""

import itertools
from functools import partial

import numpy as np
import pytest

import tilewise as tw
from conv.oracle import layer
from conv.test_conv_values import LAYERS, forms_of, reordered
from support import assert_same_bits, on_machine
from tilewise._native.conv import ConvCall
from tilewise._native.maps import BatchNormCall
from tilewise._plans import run
from tilewise._tiling.conv import plan_conv, plan_form
from tilewise._tiling.maps import plan_norm

FORWARD = {name: it for name, it in LAYERS.items() if not it.transposed}
POINTWISE = LAYERS["pointwise"]


def clamp(x, low, high):
    return np.where(x < low, low, np.where(x > high, high, x))


ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: clamp(x, 0, np.inf),
    (-1.5, 6.0): lambda x: clamp(x, -1.5, 6),
    "hardsigmoid": lambda x: clamp(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * clamp(x + 3, 0, 6) / 6,
    "silu": tw.silu,
    "sigmoid": tw.sigmoid,
    "gelu": tw.gelu,
}


def call_of(layer, x, weight, bias=None, *more):
    return ConvCall(x, weight, bias, *layer.options.values(), *more)


def random_norm(rng, channels):
    weight, bias, mean, spread = rng.standard_normal((4, channels), np.float32)
    return weight, bias, mean, spread**2, 1e-3


def one_by_one(y, norm, residual, activation):
    with np.errstate(all="ignore"):
        y = y if norm is None else run(plan_norm, BatchNormCall(y, *norm))
        return ACTIVATIONS[activation](y if residual is None else y + residual)


def with_channels_last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


@pytest.mark.parametrize("layer", FORWARD.values(), ids=FORWARD)
def test_every_form_and_layout(layer, rng, target):
    x, weight, bias = layer.operands(rng)
    plain = tw.conv(x, weight, bias, **layer.options)
    norm, residual = random_norm(rng, len(bias)), rng.standard_normal(plain.shape, np.float32)
    layouts = np.copy, with_channels_last, lambda it: reordered(np.random.default_rng(5), it)
    activations = itertools.cycle(ACTIVATIONS)
    for form, place, cores in itertools.product(forms_of(layer), layouts, (1, 3)):
        call, activation = call_of(layer, place(x), weight, bias), next(activations)
        call.add_epilogue(norm, place(residual), activation)
        with on_machine(cores, l2=1 << (20 if cores == 1 else 15)):
            result = run(partial(plan_form, form), call, place(np.full_like(plain, np.nan)))
        assert_same_bits(result, one_by_one(plain, norm, residual, activation))


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_each_step_alone_on_special_values(activation, rng, target):
    special = [0, 1e-45, 1e-38, 2.9999998, 3, 3.0000002, 6, 3e38, np.inf, np.nan]
    values = np.float32([*special, *np.negative(special), *rng.normal(0, 3, 17)])
    copying = layer((len(values), 1, 1), (len(values),), 1, images=1)
    x, weight = np.tile(values, (1, len(values), 1)), np.ones((len(values), 1, 1), np.float32)
    plain = tw.conv(x, weight, **copying.options)
    zeros = np.zeros_like(values)
    norms = None, (values, -zeros, zeros, zeros + 1, 0.0), (None, None, values, values[::-1], 1e-5)
    for norm, residual in itertools.product(norms, (None, x.swapaxes(1, 2).copy())):
        call = call_of(copying, x, weight)
        call.add_epilogue(norm, residual, activation)
        assert_same_bits(run(plan_conv, call), one_by_one(plain, norm, residual, activation))


@pytest.mark.parametrize("name", ["pointwise", "grouped", "depthwise"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_nothing_is_touched_beyond_an_array(name, layout, rng, target, guarded):
    layer = LAYERS[name]
    x, weight, bias = layer.operands(rng)
    x = x if layout == "NCHW" else np.moveaxis(x, 1, -1).copy()
    *norm, eps = random_norm(rng, len(bias))
    results = []
    for place in (np.copy, guarded):
        call = call_of(layer, x, weight, None, None, layout)
        residual = np.ones(call.shape, np.float32)
        call.add_epilogue((*map(place, norm), eps), place(residual), "hardswish")
        results.append(run(plan_conv, call, place(residual)))
    assert_same_bits(*results)


@pytest.mark.parametrize("name", ["pointwise", "strided pointwise", "stem", "volume", "one pixel"])
def test_a_gate_multiplies_x(name, rng, target, guarded):
    layer = LAYERS[name]._replace(images=3, groups=1)
    x, weight, bias = layer.operands(rng)
    gate = rng.standard_normal(x.shape[:2], np.float32)
    gate[1, 0] = np.inf  # which must not reach the padding
    expected = tw.conv((x.T * gate.T).T, weight, bias, **layer.options)
    x = np.moveaxis(guarded(np.moveaxis(x, 1, -1)), -1, 1)
    for place, cores in itertools.product((np.copy, with_channels_last), (1, 3)):
        call = call_of(layer, x, weight, bias)
        call.add_gate(guarded(gate))
        with on_machine(cores):
            assert_same_bits(run(plan_conv, call, place(np.zeros_like(expected))), expected)


def test_bad_gates_are_refused(rng):
    x, weight, _ = POINTWISE.operands(rng)
    gate, last = np.ones(x.shape[:2], np.float32), with_channels_last(x)
    for operands in [(x, weight), (last[:, :, ::2], weight), (last[0], weight), (last, weight[:1])]:
        with pytest.raises(ValueError, match="a gate needs"):
            call_of(POINTWISE, *operands).add_gate(gate)
    for bad in (gate[:1], gate[:, ::-1], np.float64(gate)):
        with pytest.raises(ValueError, match="gate must have shape"):
            call_of(POINTWISE, last, weight).add_gate(bad)


def test_a_changed_norm_is_seen_when_the_call_runs_again(rng):
    x, weight, bias = POINTWISE.operands(rng)
    norm, call = random_norm(rng, len(bias)), call_of(POINTWISE, x, weight)
    call.add_epilogue(norm)
    out = run(plan_conv, call)
    norm[3][:] += 1
    call.run_again(out, x, weight, *norm[:4])
    assert_same_bits(out, one_by_one(tw.conv(x, weight), norm, None, None))


def test_the_result_may_replace_the_residual(rng):
    x, weight, _ = POINTWISE.operands(rng)
    call = call_of(POINTWISE, x, weight)
    residual = rng.standard_normal(call.shape, np.float32)
    expected = tw.conv(x, weight) + residual
    call.add_epilogue(None, residual)
    assert_same_bits(run(plan_conv, call, residual), expected)


@pytest.mark.parametrize(
    ("epilogue", "message"),
    [
        ({"norm": (None, None, np.ones(36), np.ones(37), 0.1)}, r"mean must have shape \(37,\)"),
        ({"norm": (None, None, np.ones(37), None, 0.1)}, "variance must be given"),
        ({"residual": np.ones((2, 37, 13, 1), np.float32)}, "residual must have"),
        ({"residual": np.ones((2, 37, 13, 11))}, "residual must have"),
        ({"residual": np.ones((2, 37, 13, 11), np.float32, "F")}, "residual must have"),
        ({"activation": "mish"}, "activation must be"),
        ({"activation": (np.nan, 1.0)}, "must be in order"),
    ],
)
def test_bad_epilogues_are_refused(epilogue, message, rng):
    call = call_of(POINTWISE, *POINTWISE.operands(rng))
    with pytest.raises((TypeError, ValueError), match=message):  # noqa: PT012
        call.add_epilogue(**epilogue)
        run(plan_conv, call)


@pytest.mark.parametrize(
    ("name", "dtype"), [("pointwise", "f2"), ("pointwise", "f8"), ("transposed", "f4")]
)
def test_other_convolutions_have_no_epilogue(name, dtype, rng):
    call = call_of(LAYERS[name], *LAYERS[name].operands(rng, dtype))
    with pytest.raises(TypeError, match="only a convolution in float32"):
        call.add_epilogue(activation="relu")
