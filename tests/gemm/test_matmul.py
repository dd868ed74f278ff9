"""`matmul` and `pack` as a caller sees them."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from ml_dtypes import bfloat16, finfo

import tilewise as tw
from support import FLOATS, assert_same_bits


def whole_numbers(rng, shape, dtype=np.float32):
    """Their sums are exact in any order."""
    return rng.integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("m", "n", "k"), [(30, 41, 1), (30, 41, 3), (50, 70, 600), (2, 3, 40000)])
def test_error_is_within_the_stated_bound(target, rng, dtype, m, n, k):
    a, b = rng.standard_normal((m, k)).astype(dtype), rng.standard_normal((k, n)).astype(dtype)
    wide_a, wide_b, result = (
        x.astype(np.float64).astype(np.longdouble) for x in (a, b, tw.matmul(a, b))
    )
    exact = wide_a @ wide_b
    bound = (k + 2) * finfo(np.promote_types(dtype, np.float32)).eps * (abs(wide_a) @ abs(wide_b))
    if dtype.itemsize == 2:
        bound += float(finfo(dtype).eps) / 2 * np.maximum(abs(exact), float(finfo(dtype).tiny))
    assert (abs(result - exact) <= bound).all()


@given(mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=4))
def test_shapes_are_numpys(shapes):
    rng = np.random.default_rng(0)
    a, b = (whole_numbers(rng, shape) for shape in shapes.input_shapes)
    result, expected = tw.matmul(a, b), np.matmul(a, b)
    assert type(result) is type(expected)
    assert result.flags.c_contiguous
    np.testing.assert_array_equal(result, expected, strict=True)


def test_the_most_dimensions_that_numpy_allows(rng):
    a, b = whole_numbers(rng, (2, 3, 4)), whole_numbers(rng, (2, 4, 5))
    deep = (slice(None), *[None] * 61)
    np.testing.assert_array_equal(tw.matmul(a[deep], b[deep]).squeeze(), a @ b)


@pytest.mark.parametrize("left", [*FLOATS, "?", "i1", "u2", "i4", "i8", ">f4"], ids=str)
@pytest.mark.parametrize("right", [np.float16, np.float32, np.float64])
def test_dtype_is_numpys_result_type(target, rng, left, right):
    a, b = abs(whole_numbers(rng, (9, 300))).astype(left), whole_numbers(rng, (300, 37), right)
    try:
        dtype = np.result_type(a, b)
    except TypeError:
        with pytest.raises(TypeError, match="must promote to"):
            tw.matmul(a, b)
        return
    expected = (a.astype(np.float64) @ b.astype(np.float64)).astype(dtype)
    assert_same_bits(tw.matmul(a, b), expected)
    assert_same_bits(tw.matmul(b.T, a.T), expected.T)
    assert_same_bits(tw.matmul(a, tw.pack(b)), expected)
    assert_same_bits(tw.matmul(a[0], tw.pack(b)), expected[0])


def test_lists_and_broadcast_views():
    assert tw.matmul([1.0, 2.0], [[3], [4]]).tolist() == [11.0]
    row, column = np.arange(300.0), np.arange(300.0)[:, None]
    for a in (np.broadcast_to(row, (300, 300)), np.broadcast_to(column, (300, 300))):
        for b in (a, a.T, a[::-1, ::-1]):
            np.testing.assert_array_equal(tw.matmul(a, b), a.copy() @ b.copy())


def test_bfloat16_ones_reach_1024():
    ones = np.ones((1024, 1024), bfloat16)
    assert_same_bits(tw.matmul(ones, ones), np.full((1024, 1024), 1024, bfloat16))


def test_16_bit_results_round_once_after_the_bias(target):
    a, b = np.array([[2048, 1]], np.float16), np.ones((2, 1), np.float16)
    assert tw.matmul(a, b).item() == 2048
    assert tw.matmul(a, b, bias=[2.0**-10]).item() == 2050
    assert tw.matmul(a, 100 * b, bias=[-204900.0]).item() == 0


def test_relu_keeps_nan(target):
    a = np.array([[np.nan], [-1], [2], [-np.inf], [np.inf]], np.float32)
    expected = np.array([[np.nan], [0], [2], [0], [np.inf]], np.float32)
    assert_same_bits(tw.matmul(a, np.ones((1, 1), np.float32), activation="relu"), expected)


def test_infinity_stays_in_its_row_and_column(target, rng):
    a, b = rng.random((13, 270), np.float32), rng.random((270, 21), np.float32)
    a[12, 269] = b[0, 20] = np.inf
    expected = np.zeros((13, 21), bool)
    expected[12] = expected[:, 20] = True
    for right in (b, np.asfortranarray(b), tw.pack(b)):
        result = tw.matmul(a, right)
        np.testing.assert_array_equal(result == np.inf, expected)
        assert not np.isnan(result).any()


@pytest.mark.parametrize("prepare", [np.asarray, tw.pack])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_an_empty_sum_leaves_the_bias(target, prepare, dtype):
    a, b = np.ones((3, 0), dtype), prepare(np.ones((0, 2), dtype))
    assert_same_bits(tw.matmul(a, b), np.zeros((3, 2), dtype))
    assert tw.matmul(a, b, bias=[-1, 2], activation="relu").tolist() == [[0, 2]] * 3


def test_out_may_overlap_any_input(rng):
    a, b = whole_numbers(rng, (300, 300)), whole_numbers(rng, (300, 300))
    for pick in (lambda a, b: a, lambda a, b: b, lambda a, b: a.T, lambda a, b: b[::-1]):
        left, right = a.copy(), b.copy()
        out = pick(left, right)
        assert tw.matmul(left, right, out=out) is out
        np.testing.assert_array_equal(out, a @ b)
    out = b.copy()
    np.testing.assert_array_equal(tw.matmul(a, b, out=out, bias=out[0]), a @ b + b[0])


ONES = np.ones((3, 3), np.float32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"b": np.ones((4, 5))}, ValueError, r"\(3, 3\) and \(4, 5\)"),
        ({"b": tw.pack(np.ones((4, 5)))}, ValueError, r"\(3, 3\) and \(4, 5\)"),
        ({"a": np.ones((2, 3, 3)), "b": np.ones((4, 3, 3))}, ValueError, r"\(2, 3, 3\) and \(4, 3"),
        ({"a": 2.0}, ValueError, "at least one dimension"),
        ({"a": ONES.astype(int), "b": ONES.astype(int)}, TypeError, "must promote to"),
        ({"b": ONES.astype(complex)}, TypeError, "b must hold"),
        ({"a": tw.pack(ONES)}, TypeError, "a must hold"),
        ({"bias": np.ones((1, 3))}, ValueError, r"bias must have shape \(3,\)"),
        ({"bias": ["a", "b", "c"]}, TypeError, "bias must hold"),
        ({"activation": "swish"}, ValueError, "activation must be"),
        ({"out": np.ones((3, 3))}, TypeError, "out must have dtype float32"),
        ({"out": ONES[:2]}, ValueError, "out must have shape"),
        ({"out": np.broadcast_to(ONES, (3, 3))}, ValueError, "out must be writable"),
    ],
)
def test_bad_arguments_are_refused_before_out_is_touched(arguments, error, message):
    out = np.full((3, 3), 7, np.float32)
    with pytest.raises(error, match=message):
        tw.matmul(**{"a": ONES, "b": ONES, "out": out} | arguments)
    assert (out == 7).all()


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_tensors_go_in_and_come_out(torch, rng, name):
    a, b, bias = (
        torch.from_numpy(whole_numbers(rng, shape)).to(getattr(torch, name))
        for shape in [(5, 7), (7, 3), 3]
    )
    expected, out = torch.addmm(bias, a, b), torch.empty(5, 3, dtype=a.dtype)
    torch.testing.assert_close(tw.matmul(a, tw.pack(b), bias=bias), expected, rtol=0, atol=0)
    torch.testing.assert_close(tw.matmul(a[0], a[1]), a[0] @ a[1], rtol=0, atol=0)
    assert tw.matmul(a, b, bias=bias, out=out) is out
    assert torch.equal(out, expected)
    with pytest.raises(ValueError, match=r"b\.detach\(\)"):
        tw.matmul(a, b.requires_grad_())


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (600, 37)])
def test_a_packed_matrix_is_a_copy_that_pickles_as_the_plain_one(rng, dtype, shape):
    b = rng.standard_normal(shape).astype(dtype)
    source = b.copy()
    packed = tw.pack(source)
    source[...] = 0
    assert_same_bits(packed.__reduce__()[1][0], b)
    a = rng.standard_normal((2, 4, len(b))).astype(dtype)
    for clone in (packed, pickle.loads(pickle.dumps(packed)), copy.deepcopy(packed)):
        assert isinstance(clone, tw.PackedMatrix)
        assert (clone.shape, clone.dtype) == (shape, dtype)
        assert_same_bits(tw.matmul(a, clone), tw.matmul(a, b))
    assert [name for name in dir(packed) if not name.startswith("_")] == ["dtype", "shape"]


def test_pack_refuses_what_it_cannot_hold():
    with pytest.raises(ValueError, match="two dimensions"):
        tw.pack(np.ones(3))
    with pytest.raises(TypeError, match="b must hold float16"):
        tw.pack(np.ones((3, 3), int))
    for shape in [(2**29, 2**29), (2**60, 1)]:
        with pytest.raises(MemoryError):
            tw.pack(np.broadcast_to(np.float32(1), shape))


def test_the_result_keeps_its_operands_dtype_metadata():
    a = np.ones((2, 2), np.dtype("f4", metadata={"unit": "m"}))
    assert tw.matmul(a, a).dtype.metadata == np.matmul(a, a).dtype.metadata == {"unit": "m"}
