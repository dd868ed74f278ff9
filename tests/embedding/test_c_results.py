"""Every C kernel gives the bits of its Python function."""

import ctypes
import re
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import tilewise as tw
from c_library import HEADER, LIBRARIES, SONAME, SUFFIXES, call
from support import FLOATS, assert_same_bits
from tilewise._gemm import Activation

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
pytestmark = pytest.mark.usefixtures("target")


def run(function, dtype, *values):
    assert call(f"tw_{function}_{SUFFIXES[dtype]}", *values) == 0, call("tw_last_error")


def strided(array):
    return array, *(stride // array.itemsize for stride in array.strides)


@every_float
@pytest.mark.parametrize("function", ["acosh", "ndtri", "ndtr"])
@pytest.mark.parametrize("n", [0, 37, 300_001])
def test_functions(function, dtype, n, rng):
    x = rng.uniform(-0.5, 3, n).astype(dtype)
    y = np.zeros_like(x)
    run(function, dtype, x, y, n)
    assert_same_bits(y, getattr(tw, function)(x))
    run(function, dtype, x, x, n)
    assert_same_bits(x, y)


@every_float
@pytest.mark.parametrize("equal_nan", [0, 1, 4])
def test_comparisons(dtype, equal_nan, rng):
    a, b = rng.uniform(1, 2, (2, 1001)).astype(dtype)
    a[5] = b[5] = np.nan
    close, verdict = np.zeros(1001, bool), np.full(1, -1, np.intc)
    run("isclose", dtype, a, b, close, 1001, 0.1, 0.01, equal_nan)
    assert_same_bits(close, tw.isclose(a, b, 0.1, 0.01, bool(equal_nan)))
    run("allclose", dtype, a, b, verdict, 1001, 0, 1, equal_nan)
    assert verdict[0] == bool(equal_nan)
    run("allclose", dtype, None, None, verdict, 0, 0, 0, equal_nan)
    assert verdict[0] == 1


@every_float
@pytest.mark.parametrize("n", [0, 37, 1_000_001])
def test_compare(dtype, n, rng):
    a, b = rng.uniform(1, 2, (2, n)).astype(dtype)
    a[5:7], b[6:10] = np.nan, np.inf
    names = ["mismatches", "nan_mismatches", "inf_mismatches", "first_mismatch"]
    names += [f"max_{kind}{end}" for kind in ("abs", "rel", "ulp") for end in ("", "_index")]
    result = np.zeros((), list(zip(names, "qqqqdqdqdq", strict=True)))
    run("compare", dtype, a, b, result, n, 0.1, 0.01, 0)
    expected = [getattr(tw.compare(a, b, 0.1, 0.01), name) for name in names]
    assert list(result.item()) == [-1 if x is None else np.ravel(x)[0] for x in expected]


@every_float
@pytest.mark.parametrize(("m", "n", "k"), [(1, 70, 600), (33, 17, 5), (150, 140, 300), (3, 4, 0)])
def test_matmul_plain_and_packed(dtype, m, n, k, rng):
    a = rng.standard_normal((m, 2 * k)).astype(dtype)[::-1, ::2]
    b, bias = rng.standard_normal((n, k)).astype(dtype).T, rng.standard_normal(n).astype(dtype)
    c = np.ones((n, m), dtype).T
    run("matmul", dtype, m, n, k, *strided(a), *strided(b), *strided(c), bias, 1)
    assert_same_bits(c, tw.matmul(a, b, bias=bias, activation="relu"))

    packed = ctypes.c_void_p()
    run("pack", dtype, k, n, *strided(b), ctypes.addressof(packed))
    run("matmul_packed", dtype, m, *strided(a), packed, *strided(c), None, 0)
    call("tw_packed_free", packed)
    assert_same_bits(c, tw.matmul(a, b))


@every_float
@pytest.mark.parametrize("count", [0, 1, 50])
@pytest.mark.parametrize("shared", [False, True])
def test_matmul_stack(dtype, count, shared, rng):
    a = rng.standard_normal((count, 5, 7)).astype(dtype)
    b = np.broadcast_to(rng.random((1 if shared else count, 7, 9)).astype(dtype), (count, 7, 9))
    c = np.ones((count, 5, 9), dtype)
    run("matmul_stack", dtype, count, 5, 9, 7, *strided(a), *strided(b), *strided(c), None, 0)
    assert_same_bits(c, tw.matmul(a, b))


@pytest.mark.parametrize("trans", ["NN", "nT", "Cn", "tc"])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (0.7, -1.3), (0, 2)])
def test_sgemm(trans, alpha, beta, rng):
    trans_a, trans_b = (letter not in "Nn" for letter in trans)
    a, b, c = (rng.standard_normal((80, 80), np.float32).T for _ in range(3))
    a, b = a[:70, :33] if trans_a else a[:33, :70], b[:21, :70] if trans_b else b[:70, :21]
    expected = c.copy()
    expected[:33, :21] = tw.sgemm(alpha, a, b, beta, c[:33, :21], trans_a, trans_b)
    if alpha == 0:
        a = b = None
    assert call("tw_sgemm", *trans.encode(), 33, 21, 70, alpha, a, 80, b, 80, beta, c, 80) == 0
    assert_same_bits(c, expected)


@every_float
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("box_count", [0, 23])
def test_border_align(dtype, layout, box_count, rng):
    shape = (2, 44, 6, 9) if layout == "NCHW" else (2, 6, 9, 44)
    features = rng.standard_normal(shape).astype(dtype)
    boxes = rng.uniform(-2, 10, (2, box_count, 4)).astype(np.promote_types(dtype, np.float32))
    sizes = 2, 11, 6, 9, box_count, 3, layout == "NHWC"
    expected, winners = tw.border_align(features, boxes, 3, layout=layout, return_argmax=True)

    for argmax in None, np.zeros_like(winners):
        output = np.zeros_like(expected)
        run("border_align", dtype, features, boxes, output, argmax, *sizes)
        assert_same_bits(output, expected)
    assert_same_bits(argmax, winners)

    gradient = np.ones_like(features)
    run("border_align_backward", dtype, output, boxes, argmax, gradient, *sizes)
    assert_same_bits(
        gradient, tw.border_align_backward(output, boxes, argmax, shape, 3, layout=layout)
    )

    expected = tw.border_samples(features, boxes, 3, layout=layout)
    samples = np.zeros_like(expected)
    run("border_samples", dtype, features, boxes, samples, *sizes)
    assert_same_bits(samples, expected)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("count", [0, 23])
@pytest.mark.parametrize(
    ("name", "options"),
    [("roi_align", (0.5, -1, True)), ("roi_align_rotated", (0.5, 2, False, True))],
)
@every_float
def test_roi_align(dtype, layout, count, name, options, rng):
    shape = (2, 11, 6, 9) if layout == "NCHW" else (2, 6, 9, 11)
    features = rng.standard_normal(shape).astype(dtype)
    rois = rng.uniform(-2, 20, (count, len(options) + 2)).astype(
        np.promote_types(dtype, np.float32)
    )
    rois[:, 0] = np.arange(count) % 2
    sizes = 2, 11, 6, 9, count, 3, 4, *options, layout == "NHWC"
    expected = getattr(tw, name)(features, rois, (3, 4), *options, layout=layout)
    output, gradient = np.zeros_like(expected), np.ones_like(features)
    run(name, dtype, features, rois, output, *sizes)
    assert_same_bits(output, expected)
    run(f"{name}_backward", dtype, output, rois, gradient, *sizes)
    backward = getattr(tw, f"{name}_backward")
    assert_same_bits(gradient, backward(output, rois, shape, *options, layout=layout))


@pytest.mark.parametrize("narrow", FLOATS[:2], ids=str)
@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
@pytest.mark.parametrize("m", [1, 30])
def test_narrower_packed_weights(narrow, dtype, m, rng):
    a, b = rng.standard_normal((m, 300)).astype(dtype), rng.random((300, 37)).astype(narrow)
    c, packed = np.ones((m, 37), dtype), ctypes.c_void_p()
    run("pack", narrow, 300, 37, *strided(b), ctypes.addressof(packed))
    run("matmul_packed", dtype, m, *strided(a), packed, *strided(c), None, 0)
    call("tw_packed_free", packed)
    assert_same_bits(c, tw.matmul(a, b.astype(dtype)))


def test_each_activation_has_its_name(rng):
    a, c = rng.standard_normal((9, 9), np.float32), np.empty((9, 9), np.float32)
    header = Path(tw.get_include(), "tilewise.h").read_text()
    names = re.findall(r"TW_ACTIVATION_(\w+) = ([1-9])", header)
    assert {name.lower() for name, _ in names} == set(get_args(Activation))
    for name, number in names:
        run("matmul", c.dtype, 9, 9, 9, *strided(a), *strided(a), *strided(c), None, int(number))
        assert_same_bits(c, tw.matmul(a, a, activation=name.lower()))


@every_float
@pytest.mark.parametrize("shape", [(5, 70, 1), (3, 40, 21), (1, 90_000, 1), (2, 0, 3)])
def test_rows(dtype, shape, rng):
    x = rng.standard_normal(shape).astype(dtype)
    for function in ("sum", "softmax", "log_softmax"):
        expected = getattr(tw, function)(x, 1)
        y = np.ones_like(expected)
        run(function, dtype, x, y, *shape)
        assert_same_bits(y, expected)


@every_float
def test_norms(dtype, rng):
    x, (weight, bias) = (rng.standard_normal((rows, 77)).astype(dtype) for rows in (40, 2))
    y = np.zeros_like(x)
    run("layer_norm", dtype, x, weight, bias, y, *x.shape, 0.01)
    assert_same_bits(y, tw.layer_norm(x, weight, bias, 0.01))
    expected = tw.rms_norm(x, eps=0.01)
    run("rms_norm", dtype, x, None, x, *x.shape, 0.01)
    assert_same_bits(x, expected)


@every_float
@pytest.mark.parametrize("keys", [0, 25])
def test_attention(dtype, keys, rng):
    shapes = (2, 6, 9, 8), (2, 3, 30, 8), (2, 3, 30, 5), (6, 9, keys)
    q, k, v, added = (rng.standard_normal(shape).astype(dtype) for shape in shapes)
    for kind, mask, strides in [
        (0, None, (0, 0, 0)),
        (1, rng.random((2, 1, 1, keys)) < 0.7, (keys, 0, 0)),
        (2, added, (0, 9 * keys, keys)),
    ]:
        y, causal = np.ones((2, 6, 9, 5), dtype), kind < 2
        sizes = 2, 6, 3, 9, keys, 30, 8, 5
        run("attention", dtype, q, k, v, y, *sizes, 0.3, causal, kind, mask, *strides)
        cached = k[:, :, :keys], v[:, :, :keys]
        assert_same_bits(y, tw.attention(q, *cached, mask=mask, causal=causal, scale=0.3))


def test_c_has_every_kernel_that_python_has():
    without_arrays = {"config", "show_config", "show_plan", "target", "targets", "num_threads"}
    without_arrays |= {name for name in tw.__all__ if name.startswith(("get_", "set_"))}
    kernels = {name for name in tw.__all__ if name.islower()} - without_arrays
    kernels -= {"sgemm", "assert_close"}  # one has no suffix, and the other walks containers
    wanted = {f"tw_{name}_{suffix}" for name in kernels for suffix in SUFFIXES.values()}
    assert "tw_erf_f32" in wanted
    assert wanted - HEADER.keys() == set()
    library = ctypes.CDLL(str(LIBRARIES / SONAME))
    assert [name for name in HEADER if not hasattr(library, name)] == []


def test_the_header_was_understood():
    assert HEADER["tw_acosh_f32"] == (
        "tw_status",
        {"x": "constfloat*", "y": "float*", "n": "ptrdiff_t"},
    )
