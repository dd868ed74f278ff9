"""Every way to run a convolution gives the bits of `matmul` on its patches."""

import pickle
from functools import partial
from unittest import mock

import numpy as np
import pytest

import tilewise as tw
from conv.oracle import by_matmul, by_scattering, layer, random_layer
from support import FLOATS, assert_same_bits, on_machine
from tilewise import _conv
from tilewise._tiling.conv import Form, plan_form

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
LAYERS = {
    "pointwise": layer((1, 19, 37), (13, 11), 1),
    "pointwise with few outputs": layer((1, 300, 5), (141,), 1),
    "strided pointwise": layer((1, 20, 70), (9, 35), 1, 2),
    "several chains": layer((1, 61, 67), (7, 9), 3, 1, 1),
    "stem": layer((1, 3, 18), (21, 70), 7, 2, 3),
    "patches": layer((1, 3, 17), (16, 24), 8, 8),
    "dilated": layer((1, 17, 9), (9, 20), 3, 1, 6, 6),
    "unpadded signal": layer((2, 9, 7), (290,), 5),
    "volume": layer((2, 3, 5), (5, 6, 7), (3, 2, 3), (1, 2, 1), 1),
    "grouped": layer((21, 4, 4), (6, 19), 3, 1, 1),
    "multiplier": layer((7, 1, 2), (9, 9), 3, 2, 1),
    "one output": layer((1, 33, 1), (6, 7), 3, 1, 1),
    "one pixel": layer((1, 70, 150), (1, 1), 1, images=1),
    "depthwise": layer((75, 1, 1), (9, 18), 3, 1, 1),
    "strided depthwise": layer((19, 1, 1), (11, 37), 5, 2, 2),
    "deep depthwise": layer((5, 1, 1), (4, 5), 17, 1, 8),
    "transposed": layer((1, 70, 19), (5, 9), 4, 2, 1, output_padding=1),
    "transposed with gaps": layer((2, 3, 5), (4, 5), (2, 3), (3, 4), 1, 2, (2, 0)),
    "transposed depthwise": layer((18, 1, 1), (40,), 5, 2, 2, output_padding=0),
}
every_layer = pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)


def forms_of(layer):
    forms = [Form.PIXELS] + [Form.CHANNELS] * (layer.outputs > 1)
    return forms + [Form.DEPTHWISE] * (layer.inputs == layer.outputs == 1)


def in_form(form):
    return mock.patch.object(_conv, "plan_conv", partial(plan_form, form))


def run_last(layer, x, *others, place=np.ascontiguousarray, **options):
    """With the channels last, though `x` and the result here have them first."""
    x = place(np.moveaxis(x, 1, -1))
    result = layer.function(x, *others, **layer.options, **options, layout="NHWC")
    return np.moveaxis(result, -1, 1)


def packed(layer, weight):
    return tw.pack_conv(weight, groups=layer.groups, transposed=layer.transposed)


def reordered(rng, array):
    """The same values, with the axes in any order in memory, and some reversed or spaced."""
    order, steps = rng.permutation(array.ndim), rng.choice([1, 1, 1, -1, 2], array.ndim)
    room = np.zeros((abs(steps) * array.shape)[order], array.dtype).transpose(np.argsort(order))
    view = room[tuple(slice(None, None, step) for step in steps)]
    view[...] = array
    return view


@every_layer
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_error_bound(layer, dtype, rng, target):
    x, weight, _ = layer.operands(rng, dtype)
    result = layer.function(x, weight, **layer.options)
    x, weight = np.float64(x), np.float64(weight)
    terms = layer.inputs * np.prod(layer.kernel)
    bound = (terms + 2) * np.finfo(dtype).eps * by_scattering(layer, abs(x), abs(weight))
    assert (abs(result - by_scattering(layer, x, weight)) <= bound).all()


@every_layer
def test_every_form_stays_within_its_arrays(layer, rng, target, guarded):
    for dtype in FLOATS[1:]:
        x, weight, bias = map(guarded, layer.operands(rng, dtype))
        expected, panels = by_matmul(layer, x, weight, bias), packed(layer, weight)
        for form in forms_of(layer):
            with in_form(form):
                for kernel in weight, panels:
                    out = guarded(np.full(expected.shape, np.nan, dtype))
                    layer.function(x, kernel, bias, **layer.options, out=out)
                    assert_same_bits(out, expected)
                out = guarded(np.full(np.moveaxis(expected, 1, -1).shape, np.nan, dtype))
                assert_same_bits(run_last(layer, x, weight, bias, place=guarded, out=out), expected)


def check_random_layers(rng, count):
    for _ in range(count):
        layer, dtype = random_layer(rng), FLOATS[rng.choice([0, 1, 2, 2, 2, 3])]
        x, weight, bias = layer.operands(rng, dtype)
        bias = bias if rng.random() < 0.7 else None
        options = {"activation": rng.choice([None, None, "relu", "silu"])}
        options = {} if layer.transposed else options
        expected = by_matmul(layer, x, weight, bias, **options)
        for form in forms_of(layer):
            machine = int(rng.integers(1, 6)), 1 << rng.integers(10, 17), 1 << rng.integers(12, 22)
            kernel = [weight, packed(layer, weight), reordered(rng, weight)][rng.integers(3)]
            run = partial(layer.function, **layer.options, **options)
            with in_form(form), on_machine(*machine):
                results = [
                    run(x, kernel, bias),
                    run_last(layer, x, kernel, bias, **options),
                    run(reordered(rng, x), kernel, bias, out=reordered(rng, expected + 1)),
                ]
            for result in results:
                assert result.tobytes() == expected.tobytes(), (layer, dtype, form, machine)


def test_random_layers_in_any_layout_on_any_machine(rng, target):
    check_random_layers(rng, 40)


@pytest.mark.stress
def test_many_random_layers(target):
    check_random_layers(np.random.default_rng(1), 300)


@pytest.mark.parametrize("name", ["several chains", "depthwise", "grouped"])
@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid"])
def test_activations(name, activation, rng):
    layer = LAYERS[name]
    operands = layer.operands(rng)
    expected = by_matmul(layer, *operands, activation)
    assert_same_bits(tw.conv(*operands, **layer.options, activation=activation), expected)
    assert_same_bits(run_last(layer, *operands, activation=activation), expected)


@every_layer
def test_infinities_reach_their_own_patches_and_meet_the_padding(layer, rng, target):
    x, weight, bias = layer.operands(rng)
    x.flat[rng.integers(x.size, size=3)] = np.inf, np.nan, -0.0
    weight.flat[0], bias[-1] = np.inf, -0.0
    expected = by_matmul(layer, x, weight, bias)
    for form in forms_of(layer):
        with in_form(form):
            assert_same_bits(layer.function(x, weight, bias, **layer.options), expected)


def test_a_signal_can_be_streamed_and_an_image_tiled(rng):
    signal, weight, bias = layer((1, 40, 24), (500,), 9).operands(rng)
    pieces = [tw.conv(signal[..., i : i + 49], weight, bias, stride=2) for i in range(0, 492, 42)]
    assert_same_bits(np.concatenate(pieces, -1), tw.conv(signal, weight, bias, stride=2))
    image, weight, _ = layer((1, 40, 24), (30, 30), 3).operands(rng)
    whole = tw.conv(image, weight, padding=1)
    assert_same_bits(tw.conv(image[1, :, 4:12, 9:20], weight), whole[1, :, 5:11, 10:19])


def test_a_transposed_convolution_at_stride_1_is_a_plain_one_with_the_kernel_flipped(rng):
    x, weight, bias = layer((1, 40, 7), (6, 9), 3, output_padding=0).operands(rng)
    expected = tw.conv(x, weight.swapaxes(0, 1)[..., ::-1, ::-1], bias, padding=2)
    assert_same_bits(tw.conv_transpose(x, weight, bias), expected)


@pytest.mark.parametrize(
    "layer",
    [
        layer((1, 3, 5), (9, 9), 3, 2**40, 2**41),
        layer((1, 3, 5), (9, 9), 3, 1, 2**58, 2**58),
        layer((20, 1, 1), (9, 9), 3, 2**59, 2**60, 2**59),
        layer((1, 3, 5), (9, 9), 3, 2**60),
        layer((1, 3, 5), (9, 9), 3, 1, 2**50, 2**50, 0),
        layer((1, 3, 5), (3, 3), 3, 2**50, 2**50 - 2, 1, 1),
        layer((1, 3, 5), (1, 1), 3, 2**60, output_padding=2),
    ],
)
def test_huge_steps_cost_no_more_than_the_result(layer, rng):
    operands = layer.operands(rng)
    for form in forms_of(layer):
        with in_form(form):
            assert_same_bits(
                layer.function(*operands, **layer.options), by_matmul(layer, *operands)
            )


@every_layer
@every_float
def test_a_packed_weight_pickles(layer, dtype, rng):
    x, weight, _ = layer.operands(rng, dtype)
    panels = packed(layer, weight)
    assert_same_bits(panels.__reduce__()[1][0], weight)
    loaded = pickle.loads(pickle.dumps(panels))
    assert (loaded.shape, loaded.dtype, loaded.groups) == (weight.shape, dtype, layer.groups)
    run = partial(layer.function, x, **layer.options)
    assert_same_bits(run(loaded), run(weight))


@pytest.mark.parametrize("x_type", ["u1", "?", "i4", ">f4", ">f8", "f2", "f8"])
@pytest.mark.parametrize("weight_type", ["f2", ">f4", "f8"])
def test_dtypes_promote_as_in_matmul(x_type, weight_type, rng):
    layer = LAYERS["stem"]
    x, weight, bias = layer.operands(rng, np.float64)
    x, weight = abs(9 * x).astype(x_type), weight.astype(weight_type)
    expected = by_matmul(layer, x, weight, bias)
    for kernel in weight, packed(layer, weight):
        assert_same_bits(tw.conv(x, kernel, bias, **layer.options), expected)
        assert_same_bits(run_last(layer, x, kernel, bias), expected)
