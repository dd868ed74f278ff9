"""RoIAlign on odd arrays, at the edge of memory, and with bad arguments."""

import numpy as np
import pytest

import tilewise as tw
from roi.scenes import arranged, each_kind, each_layout, functions_for, pool, random_rois, spread
from support import FLOATS, assert_same_bits

SHAPE = 2, 19, 7, 35
VIEWS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "padded": lambda x: np.concatenate([x, x], -1)[..., : x.shape[-1]],
    "axis 1 last": lambda x: np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1),
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "read-only": lambda x: np.broadcast_to(x, x.shape),
}


@each_kind
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 40])
def test_any_view_gives_the_same_bits(rng, rotated, view, dtype, count):
    features, rois = rng.normal(size=SHAPE).astype(dtype), random_rois(rng, count, SHAPE, rotated)
    output = pool(features, rois, (4, 5))
    assert_same_bits(pool(view(features), view(rois), (4, 5)), output)
    assert_same_bits(spread(view(output), view(rois), SHAPE), spread(output, rois, SHAPE))
    out = view(np.full_like(output, np.nan))
    if out.flags.writeable and out.dtype.isnative:
        assert functions_for(rois)[0](features, rois, (4, 5), out=out) is out
        assert_same_bits(out, output)


@each_kind
@each_layout
@pytest.mark.parametrize("shape", [SHAPE, (1, 1, 1, 1), (1, 3, 1, 9), (1, 66, 9, 1)])
def test_nothing_beyond_an_array_is_touched(target, guarded, rng, rotated, layout, shape):
    for dtype, count in zip(FLOATS * 2, [1] * 4 + [30] * 4, strict=True):
        features = arranged(rng.normal(size=shape).astype(dtype), layout)
        rois = random_rois(rng, count, shape, rotated)
        rois[0, :5] = shape[0] - 1, 0, 0, 2 * shape[3], 2 * shape[2]
        forward, backward = functions_for(rois)
        output = forward(features, rois, 5, layout=layout)
        out = guarded(np.zeros_like(output))
        forward(guarded(features), guarded(rois), 5, layout=layout, out=out)
        assert_same_bits(out, output)
        assert_same_bits(
            backward(out, guarded(rois), features.shape, layout=layout),
            backward(output, rois, features.shape, layout=layout),
        )


@each_kind
@each_layout
@pytest.mark.parametrize(
    ("shape", "count"),
    [((0, 3, 4, 5), 0), ((2, 3, 4, 5), 0), ((2, 0, 4, 5), 9), ((2, 3, 0, 5), 9), ((2, 3, 4, 0), 9)],
)
def test_empty_arrays_give_zeros(rng, rotated, layout, shape, count):
    rois = random_rois(rng, count, shape, rotated)
    output = pool(np.ones(shape), rois, 2, 1.0, 2, layout=layout)
    assert_same_bits(output, np.zeros((count, shape[1], 2, 2)))
    assert_same_bits(spread(output + 1, rois, shape, 1.0, 2, layout=layout), np.zeros(shape))


def test_lists_and_integers(rng):
    features, rois = rng.normal(size=(1, 2, 5, 6)), [[0, 1, 1, 4, 3]]
    expected = tw.roi_align(features, np.float64(rois), (2, 2), 1.0)
    assert_same_bits(tw.roi_align(features.tolist(), rois, np.int8(2), 1), expected)
    assert_same_bits(tw.roi_align(features, np.uint8(rois), [2, 2], np.float32(1)), expected)


def test_each_box_finds_its_image_among_many(rng):
    features = np.arange(70_000, dtype=np.float32).reshape(-1, 1, 1, 1)
    rois = np.zeros((500, 5))
    rois[:, 0] = images = rng.integers(0, len(features), len(rois))
    assert tw.roi_align(features, rois, 1).ravel().tolist() == images.tolist()
    gradient = tw.roi_align_backward(np.ones((500, 1, 1, 1)), rois, features.shape)
    assert np.array_equal(gradient.ravel(), np.bincount(images, minlength=len(features)))


def test_out_may_overlap_the_operands(rng):
    features, rois = rng.normal(size=(4, 40, 5, 5)), random_rois(rng, 4, (4, 40, 5, 5), False)
    shared = features.reshape(-1)[:20].reshape(4, 5)
    shared[:] = rois
    expected = tw.roi_align(features, rois, 5)
    assert_same_bits(tw.roi_align(features, shared, 5, out=features), expected)


@each_kind
@pytest.mark.parametrize("image", [-1, 2, 1e20, np.nan, np.inf])
@pytest.mark.parametrize("channels", [0, 3])
def test_a_box_of_no_image_is_refused_before_anything_is_written(rng, rotated, image, channels):
    features, rois = np.ones((2, channels, 4, 4)), random_rois(rng, 50, (2, 3, 4, 4), rotated)
    rois[37, 0], out = image, np.full((50, channels, 2, 2), 7.0)
    forward, backward = functions_for(rois)
    message = r"rois\[37, 0\] must be the index of one of 2 image"
    with pytest.raises(ValueError, match=message):
        forward(features, rois, 2, out=out)
    with pytest.raises(ValueError, match=message):
        backward(out, rois, features.shape)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("input", np.ones((3, 4, 4)), ValueError),
        ("input", np.ones((1, 3, 4, 4), int), TypeError),
        ("input", np.broadcast_to(1.0, (1, 1, 1, 2**24 + 1)), ValueError),
        ("rois", np.zeros((2, 4)), ValueError),
        ("rois", np.zeros((2, 6)), ValueError),
        ("rois", np.zeros(5), ValueError),
        ("rois", np.zeros((2, 5), complex), TypeError),
        ("rois", np.broadcast_to(0.0, (2**31, 5)), ValueError),
        *(("output_size", size, ValueError) for size in (0, 4097, (2, -1), (2,), range(10**9))),
        *(("output_size", size, TypeError) for size in (2.0, None, True, "22")),
        *(("spatial_scale", scale, ValueError) for scale in (np.nan, np.inf)),
        ("spatial_scale", "1", TypeError),
        ("sampling_ratio", 1025, ValueError),
        ("sampling_ratio", 2.0, TypeError),
        ("layout", "CHW", ValueError),
        ("out", np.zeros((2, 3, 2, 3)), ValueError),
        ("out", np.zeros((2, 3, 2, 2), np.float32), TypeError),
    ],
)
def test_a_bad_argument_is_named(name, value, error):
    arguments = {"input": np.ones((1, 3, 4, 4)), "rois": np.zeros((2, 5)), "output_size": 2}
    with pytest.raises(error, match=f"^{name} must"):
        tw.roi_align(**arguments | {name: value})


@pytest.mark.parametrize("shape", [(2, 3, 2), (3, 3, 2, 2), (2, 4, 2, 2), (2, 3, 0, 2)])
def test_a_gradient_of_the_wrong_shape_is_named(shape):
    with pytest.raises(ValueError, match=r"^grad_output"):
        tw.roi_align_backward(np.ones(shape), np.zeros((2, 5)), (1, 3, 4, 4))
