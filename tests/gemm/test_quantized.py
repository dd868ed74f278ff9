"""Quantised products give the bits of their specification, with every set of instructions."""

import copy
import ctypes
import itertools
import pickle

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from c_library import SUFFIXES, call
from gemm.quantized_oracle import expected_product, expected_weights
from support import (
    FLOATS,
    after_ctrl_c,
    assert_same_bits,
    needs_linux,
    on_machine,
    run_python,
    using_target,
)
from tilewise._native.gemm import (
    ProductCall,
    QuantizedPanels,
    byte_instructions,
    quantized_size,
    use_byte_instructions,
)
from tilewise._plans import run
from tilewise._quantized import _load
from tilewise._tiling.quantized import plan_quantized

ACTIVATIONS = ["relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid"]
LARGEST = np.finfo(np.float32).max


def variants():
    for target in tw.targets():
        with using_target(target):
            names = byte_instructions()
        yield from ((target, name) for name in names)


@pytest.fixture(params=list(variants()), ids="-".join)
def variant(request):
    """Runs the test with each set of instructions that this CPU has."""
    target, instructions = request.param
    with using_target(target):
        use_byte_instructions(instructions)
        yield
        use_byte_instructions(None)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def of_every_size(rng, rows, k):
    """Each block of a row has its own exponent, from that of the least float to the largest."""
    exponents = rng.choice([-152, -149, -146, -140, -127, -120, -119, -60, 0, 60, 127], (rows, 1))
    exponents = exponents + rng.integers(-2, 2, (rows, k // 64 + 1)).repeat(64, 1)[:, :k]
    values = np.ldexp(rng.uniform(-1, 1, (rows, k)), exponents)
    values[::3] = abs(values[::3])
    values[1::7] = -abs(values[1::7])
    values[2::5, :64] = 0
    return np.float32(values.clip(-LARGEST, LARGEST))


def test_every_tile_and_edge(variant, rng):
    shapes = [(m, 83, 130) for m in (*range(1, 20), 31, 32, 33, 47, 70)]
    shapes += [(m, n, 70) for m in (7, 35) for n in (1, 3, 8, 15, 16, 17, 33, 48, 49, 64, 65, 200)]
    shapes += [(m, 40, k) for m in (5, 33) for k in (1, 2, 3, 4, 5, 63, 64, 65, 128, 1100)]
    for m, n, k in shapes:
        a, b = normal(rng, m, k), normal(rng, k, n)
        assert_same_bits(a @ tw.quantize(b), expected_product(a, b))


def test_nothing_saturates(variant, rng):
    signs = np.float32(rng.choice([-1, 1], (40, 128)))
    signs[0], signs[1] = 1, -1
    a = np.vstack([signs, signs.clip(0), signs.clip(None, 0)])
    assert_same_bits(a @ tw.quantize(signs.T), expected_product(a, signs.T))
    assert (a[:2] @ tw.quantize(signs[:2].T)).round(3).tolist() == [[128, -128], [-128, 128]]


def test_ties(variant, rng):
    a = np.float32(rng.integers(-127, 128, (40, 64)) / 2)
    b = np.float32(rng.integers(-254, 255, (64, 20)) / 2)
    a[:, :2], b[2] = (-63.5, 63.5), 127  # both scales are 1, and both ends of a row round outwards
    assert_same_bits(a @ tw.quantize(b), expected_product(a, b))


def test_zero_subnormal_and_huge_blocks(variant, rng):
    a, b = of_every_size(rng, 90, 150), of_every_size(rng, 70, 150).T
    a[0, :2], b[:2, 0] = (LARGEST, -LARGEST), (LARGEST, -LARGEST)
    q = tw.quantize(b)
    assert_same_bits(a @ q, expected_product(a, b))
    for stored, expected in zip(q._panels.stored(), expected_weights(b), strict=True):
        assert_same_bits(stored, expected)
    assert np.isfinite(q.dequantize()).all()


@pytest.mark.parametrize("k", [1, 2, 64, 300])
def test_the_error_bound(target, rng, k):
    a = np.vstack([of_every_size(rng, 150, k), normal(rng, 20, k)])
    b = np.vstack([of_every_size(rng, 150, k), normal(rng, 20, k)]).T
    bound = size = 0
    for start in range(0, k, 64):
        x, y = np.float64(a[:, start : start + 64]), np.float64(b[start : start + 64])
        s = (x.max(1, initial=0) - x.min(1, initial=0))[:, None] / 127 + 2.0**-148
        t = abs(y).max(0) / 127 + 2.0**-148
        bound += 0.5001 * (t * abs(x).sum(1)[:, None] + s * abs(y).sum(0)) + 17 * s * t + 2.0**-129
        size += (abs(x) + s) @ (abs(y) + t)
    bound += (-(-k // 64) + 2) * 2.0**-23 * size
    result = a @ tw.quantize(b)
    is_finite = np.isfinite(result)
    assert is_finite[size < 2.0**127].all()
    assert (abs(result - np.float64(a) @ np.float64(b)) <= bound)[is_finite].all()


def test_dequantize(target, rng):
    b = of_every_size(rng, 37, 150).T
    codes, scales = expected_weights(b)
    scales = scales.repeat(64, 0)[:150]
    assert_same_bits(tw.quantize(b).dequantize(), codes * scales)
    assert (abs(codes * np.float64(scales) - b) <= 0.5001 * np.float64(scales)).all()


@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
def test_a_nan_or_an_infinity_spoils_its_own_row(variant, rng, activation):
    a, b, bias = normal(rng, 40, 150), normal(rng, 150, 21), normal(rng, 21)
    b[:, 3], b[64:128] = 0, 0
    expected = tw.matmul(a, tw.quantize(b), bias=bias, activation=activation)
    spoilers = itertools.product([np.nan, -np.nan, np.inf, -np.inf], [0, 77, 149])
    for row, (value, column) in zip(range(1, 40, 3), spoilers, strict=False):
        a[row, column], expected[row] = value, np.nan
    assert_same_bits(tw.matmul(a, tw.quantize(b), bias=bias, activation=activation), expected)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_bias_activation_and_rounding(variant, rng, dtype):
    a, b, bias = normal(rng, 37, 600).astype(dtype), normal(rng, 600, 83) / 20, normal(rng, 83)
    q, sums = tw.quantize(b), expected_product(a, b) + bias
    assert_same_bits(tw.matmul(a, q, bias=np.float64(bias)), sums.astype(dtype))
    for name in ACTIVATIONS:
        expected = np.maximum(sums, 0) if name == "relu" else getattr(tw, name)(sums)
        assert_same_bits(tw.matmul(a, q, bias=bias, activation=name), expected.astype(dtype))


@pytest.mark.parametrize("shape", [(1, 700), (9, 700), (130, 200), (450, 20)], ids=str)
def test_any_machine_gives_the_same_bits(variant, rng, shape):
    a, b, bias = normal(rng, shape[0], 200), normal(rng, 200, shape[1]), normal(rng, shape[1])
    q, expected = tw.quantize(b), expected_product(a, b) + bias
    for cores, l2 in itertools.product([1, 2, 3, 7], [2**14, 2**21]):
        with on_machine(cores, l2=l2):
            assert_same_bits(tw.matmul(a, q, bias=bias), expected)
            out = np.empty(shape[::-1], np.float32).T
            assert_same_bits(tw.matmul(a, q, bias=np.float64(bias), out=out), expected)


def layouts(x):
    yield np.asfortranarray(x)
    yield x.repeat(2, -1)[..., ::2]
    yield x[::-1].copy()[::-1]
    if x.dtype != ml_dtypes.bfloat16:
        yield x.astype(x.dtype.newbyteorder())


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_layouts(target, rng, dtype):
    b = normal(rng, 700, 37).astype(dtype)
    q = tw.quantize(np.float32(b))
    for other in (b, *layouts(b)):
        assert_same_bits(tw.quantize(other).dequantize(), q.dequantize())
    a = normal(rng, 19, 700).astype(np.float32 if dtype == np.float64 else dtype)
    for other in layouts(a):
        assert_same_bits(other @ q, a @ q)


@pytest.mark.parametrize("cores", [1, 3])
def test_vectors_and_stacks(target, rng, cores):
    a, q = normal(rng, 3, 4, 10, 70), tw.quantize(normal(rng, 70, 90))
    expected = (a.reshape(-1, 70) @ q).reshape(3, 4, 10, 90)
    with on_machine(cores):
        for index in np.s_[...], np.s_[0, 0, 0], np.s_[:, ::2, :7], np.s_[:, :3, :1]:
            assert_same_bits(a[index] @ q, expected[index])
        repeated = np.broadcast_to(a[0, 0, :1], (5, 1, 70))
        assert_same_bits(repeated @ q, np.broadcast_to(expected[0, 0, :1], (5, 1, 90)))
    assert_same_bits(a[0, 0].tolist() @ q, expected[0, 0])


@pytest.mark.parametrize(("m", "n", "k"), [(0, 5, 3), (4, 0, 3), (4, 5, 0), (40, 70, 0), (0, 0, 0)])
def test_empty(variant, m, n, k):
    q, bias = pickle.loads(pickle.dumps(tw.quantize(np.ones((k, n))))), np.arange(n)
    assert q.shape == q.dequantize().shape == (k, n)
    result = tw.matmul(np.ones((m, k), np.float32), q, bias=bias)
    assert_same_bits(result, np.zeros((m, n), np.float32) + np.float32(bias))


def test_out_may_overlap_an_input(rng):
    a, q, bias = normal(rng, 300, 100), tw.quantize(normal(rng, 100, 100)), normal(rng, 100)
    expected = tw.matmul(a, q, bias=bias)
    assert_same_bits(tw.matmul(a[0], q, bias=(row := bias.copy()), out=row), expected[0])
    assert_same_bits(tw.matmul(a, q, bias=bias, out=a), expected)


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 19, 67), (35, 70, 130), (32, 64, 64)], ids=str)
def test_nothing_is_touched_beyond_an_operand(variant, guarded, rng, shape):
    m, n, k = shape
    a, b, bias = normal(rng, m, k), normal(rng, k, n), normal(rng, n)
    panels = QuantizedPanels(guarded(np.zeros(quantized_size(k, n), np.uint8)), k, n)
    panels.quantize(guarded(b))
    panels.load(*map(guarded, panels.stored()))
    out = guarded(np.zeros((m, n), np.float32))
    run(plan_quantized, ProductCall(guarded(a), panels, guarded(bias)), out)
    assert_same_bits(out, expected_product(a, b) + bias)


def test_pickles_and_copies(rng):
    a, q = normal(rng, 5, 150), tw.quantize(normal(rng, 150, 37))
    for other in pickle.loads(pickle.dumps(q)), copy.copy(q), copy.deepcopy(q):
        assert_same_bits(other._panels.buffer, q._panels.buffer)
        assert_same_bits(a @ other, a @ q)


def test_a_damaged_stored_form_is_refused():
    codes, scales = np.ones((70, 3), np.int8), np.ones((2, 3), np.float32)
    assert (_load(3, codes, scales.astype(">f4")).dequantize() == 1).all()
    for stored, message in [
        ((4, codes, scales), "of format 3, got 4"),
        ((3, codes[0], scales), "codes must have two dimensions"),
        ((3, np.int16(codes), scales), "codes must be int8"),
        ((3, codes, scales[:1]), r"scales must be float32 of shape \(2, 3\)"),
        ((3, codes * -128, scales), "from -127 to 127"),
        *(((3, codes, scales * bad), "finite and not negative") for bad in (-1, np.inf, np.nan)),
    ]:
        with pytest.raises(ValueError, match=message):
            _load(*stored)


def test_a_buffer_is_checked():
    buffer = tw.quantize(np.ones((70, 3)))._panels.buffer
    assert QuantizedPanels(buffer).shape == (70, 3)
    for arguments, message in [
        ((buffer[:-1],), "must have 1472 bytes"),
        ((buffer[:9],), "this release"),
        ((buffer * 0,), "this release"),
        ((buffer[::2],), "contiguous vector of uint8"),
        ((buffer, 70, 4), r"must hold shape \(70, 4\)"),
        ((buffer, -1, 4), "must not be negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            QuantizedPanels(*arguments).dequantized()


def test_a_call_runs_again_on_tensors(torch, rng):
    a, b = torch.from_numpy(normal(rng, 2, 5, 70)), torch.from_numpy(normal(rng, 2, 70, 9))
    panels = [
        QuantizedPanels(torch.empty(quantized_size(70, 9), dtype=torch.uint8), 70, 9) for _ in b
    ]
    for each, matrix in zip(panels, b, strict=True):
        each.quantize(matrix)
    call, out = ProductCall(a[0], panels[0]), torch.empty(5, 9)
    run(plan_quantized, call, out)
    panels[1].buffer.share_memory_()  # which moves it
    call.run_again(out, a[1], panels[1])
    assert torch.equal(out, tw.matmul(a[1], tw.quantize(b[1])))


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_c_gives_the_same_bits_and_stored_form(rng, dtype):
    a, b, bias = (normal(rng, *shape).astype(dtype) for shape in [(40, 70), (70, 9), (9,)])
    codes, scales = np.zeros((70, 9), np.int8), np.zeros((2, 9), np.float32)
    made, loaded, c = ctypes.c_void_p(), ctypes.c_void_p(), np.zeros((40, 9), dtype)
    multiply = f"tw_matmul_quantized_{SUFFIXES[dtype]}"
    assert call(f"tw_quantize_{SUFFIXES[dtype]}", 70, 9, b, 9, 1, ctypes.addressof(made)) == 0
    assert call("tw_quantized_store", made, codes, scales) == 0
    assert call("tw_quantized_load", 70, 9, codes, scales, ctypes.addressof(loaded)) == 0
    assert call(multiply, 40, a, 70, 1, loaded, c, 9, 1, bias, 2) == 0
    assert_same_bits(c, tw.matmul(a, tw.quantize(b), bias=bias, activation="gelu"))
    assert_same_bits(_load(3, codes, scales).dequantize(), tw.quantize(b).dequantize())

    place = ctypes.addressof(untouched := ctypes.c_void_p())
    packed, wide = ctypes.c_void_p(), np.zeros((2, 70))
    assert call(f"tw_pack_{SUFFIXES[dtype]}", 70, 9, b, 9, 1, ctypes.addressof(packed)) == 0
    for arguments, message in [
        ((multiply, 40, a, 70, 1, None, c, 9, 1, None, 0), "b must not be NULL"),
        ((multiply, 40, None, 70, 1, made, c, 9, 1, None, 0), "a must not be NULL"),
        ((multiply, 40, a, 70, 1, made, a, 9, 1, None, 0), "c must not overlap a"),
        ((multiply, 40, a, 70, 1, made, c, 9, 1, None, 7), "activation must be"),
        ((multiply, 40, a, 70, 1, packed, c, 9, 1, None, 0), "b must come from tw_quantize"),
        (("tw_matmul_packed_f64", 1, wide[0], 70, 1, made, wide[1], 9, 1, None, 0), "b must come"),
        (("tw_quantized_store", packed, codes, scales), "quantized must come from tw_quantize"),
        (("tw_quantized_store", made, codes, codes), "codes must not overlap scales"),
        (("tw_quantize_f32", 1, 1, np.float32([np.nan]), 1, 1, place), "b must be finite"),
        (("tw_quantized_store", None, codes, scales), "quantized must not be NULL"),
        (("tw_quantized_store", made, codes, None), "scales must not be NULL"),
        (("tw_quantized_load", 70, 9, codes, -scales, place), "codes must be from -127"),
        (("tw_quantized_load", 2**50, 2**50, codes, scales, place), "codes must span"),
    ]:
        assert call(*arguments) == 1
        assert call("tw_last_error").decode().startswith(message)
    assert untouched.value is None
    call("tw_packed_free", packed)
    for each in made, loaded, None:
        call("tw_quantized_free", each)


def test_labels(rng):
    pandas = pytest.importorskip("pandas")
    a, b = normal(rng, 2, 3), normal(rng, 3, 4)
    q = pickle.loads(pickle.dumps(tw.quantize(pandas.DataFrame(b, index=list("xyz")))))
    reordered = pandas.DataFrame(a[:, ::-1], columns=list("zyx"))
    assert_same_bits(tw.matmul(reordered, q), a @ tw.quantize(b))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e39])
def test_weights_must_be_finite(target, value):
    for place in (0, 0), (64, 15), (69, 20):
        b = np.ones((70, 21))
        b[place] = value
        with pytest.raises(ValueError, match="b must be finite"):
            tw.quantize(b)


def test_bad_arguments():
    q, a = tw.quantize(np.ones((3, 4))), np.ones((2, 3), np.float32)
    for refused, error, message in [
        (lambda: tw.quantize(np.ones(3)), ValueError, "b must have two dimensions"),
        (lambda: tw.quantize(np.ones((3, 3), int)), TypeError, "b must hold float16"),
        (lambda: np.float64(a) @ q, TypeError, "a must hold float32, float16 or bfloat16"),
        (lambda: np.int8(a) @ q, TypeError, "a must hold float32, float16 or bfloat16"),
        (lambda: a.T @ q, ValueError, "a has 2 columns but b has 3 rows"),
        (lambda: tw.matmul(a, q, bias=[1]), ValueError, "bias must have shape"),
        (lambda: tw.matmul(a, q, out=np.ones((2, 4))), TypeError, "out must have dtype float32"),
        (lambda: tw.matmul(q, a), TypeError, "can only stand for b"),
    ]:
        with pytest.raises(error, match=message):
            refused()


@pytest.mark.parametrize("shape", [(384, 384), (576, 1536), (100, 1000), (1000, 999)], ids=str)
def test_memory(shape):
    b = np.ones(shape, np.float32)
    assert tw.quantize(b).nbytes <= 0.3 * b.nbytes


def test_show_plan(capsys):
    tw.show_plan(tw.matmul, np.ones((5, 70), np.float32), tw.quantize(np.ones((70, 9))))
    assert "1 of 5 x 9 x 70 (m x n x k), in eight bits" in capsys.readouterr().out


@needs_linux
def test_amx_is_asked_for_late_and_may_be_refused():
    """Linux grants either AMX or a small alternate signal stack, whichever is asked for first."""
    if ("avx512", "amx") not in variants():
        pytest.skip("this CPU has no AMX")
    source = """
        import ctypes, numpy as np, tilewise as tw
        a = np.ones((40, 64), np.float32)
        q = tw.quantize(a.T)
        one_row = a[0] @ q
        memory = np.zeros(8192, np.uint8)
        stack = np.array([memory.ctypes.data, 0, memory.size])
        assert ctypes.CDLL(None).sigaltstack(ctypes.c_void_p(stack.ctypes.data), None) == 0
        assert (a @ q == one_row).all()
        tw.show_plan(tw.matmul, a, q)
    """
    assert "strips of 6 rows" in run_python(source, TILEWISE_TARGET="avx512")


@pytest.mark.stress
def test_ctrl_c():
    setup = """
        import numpy as np, tilewise as tw
        q = tw.quantize(np.ones((100_000, 512), np.float32))
        a = np.broadcast_to(np.ones(100_000, np.float32), (200_000, 100_000))
    """
    assert after_ctrl_c(setup, "a @ q", "(a[0] @ q)[0]") == pytest.approx(100_000, 1e-3)
