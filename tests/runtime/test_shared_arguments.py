import itertools

import numpy as np
import pytest

import tilewise as tw
from support import assert_same_bits


@pytest.mark.parametrize(
    "write",
    [
        lambda out: tw.acosh(np.full((2, 2), 2, np.float32), out=out),
        lambda out: tw.matmul(np.eye(2, dtype=np.float32), out, out=out),
        lambda out: tw.sgemm(1, np.eye(2), np.eye(2), c=out, overwrite_c=True),
    ],
)
def test_writing_to_a_tensor(write, torch):
    weights, saved = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
    loss = (weights * saved).sum()
    write(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(ValueError, match="negated view"):
        write(torch.ones(2, 2, dtype=torch.complex64).conj().imag)
    with torch.inference_mode():
        frozen = torch.ones(2, 2)
    assert torch.equal(write(frozen), saved)


@pytest.mark.parametrize("value", [np.array([1, 2]), np.array(2.0), "2", None])
def test_what_is_not_an_integer_is_named(value):
    with pytest.raises(TypeError, match="pool_size must be an integer"):
        tw.border_align(np.ones((1, 4, 2, 2)), np.ones((1, 1, 4)), value)


def test_what_is_not_an_array_is_shown():
    with pytest.raises(TypeError, match=r"b must hold .* got None"):
        tw.matmul([[1.0]], None)


SQUARE = np.ones((4, 4), np.float32)


@pytest.mark.parametrize(
    "write",
    [
        lambda out: tw.acosh(SQUARE + 1, out=out),
        lambda out: tw.matmul(SQUARE, SQUARE, out=out),
        lambda out: tw.sgemm(1, SQUARE, SQUARE, c=out, overwrite_c=True),
        lambda out: tw.border_align(SQUARE[None, :, None], SQUARE[None], 1, out=out[None, None]),
    ],
)
def test_an_out_is_refused_exactly_when_its_elements_overlap(write):
    expected = write(np.zeros_like(SQUARE))
    for strides in itertools.product([-16, -4, 0, 2, 4, 8, 12, 14, 16, 20], repeat=2):
        memory = np.zeros(100, np.float32)
        out = np.lib.stride_tricks.as_strided(memory[50:], (4, 4), strides)
        offsets = np.sort(np.dot(strides, np.indices((4, 4)).reshape(2, -1)))
        if np.diff(offsets).min() >= 4:
            assert_same_bits(write(out), expected)
        else:
            with pytest.raises(ValueError, match="elements overlap"):
                write(out)
            assert not memory.any()


@pytest.mark.parametrize("shape", [range(10**12), itertools.count(), (1, 4, 2, 2, 1)])
def test_a_long_input_shape_is_not_read(shape):
    grad = np.ones((1, 1, 1, 4))
    with pytest.raises(ValueError, match="input_shape must have 4 dimensions"):
        tw.border_align_backward(grad, grad[0], grad.astype(int), shape, 1)


def test_a_list_of_subnormals_ignores_the_callers_mode(torch):
    values = [np.float32(1e-40), 0.5]
    expected = tw.ndtri(values), tw.matmul(values, [1.0, 0.0])
    torch.set_flush_denormal(True)
    try:
        flushed = tw.ndtri(values), tw.matmul(values, [1.0, 0.0])
    finally:
        torch.set_flush_denormal(False)
    assert expected[1] == np.float32(1e-40)
    assert_same_bits(np.hstack(flushed), np.hstack(expected))


def test_a_number_beyond_float64_is_named():
    x, huge = np.ones((1, 1, 2, 2)), 10**400
    calls = {
        "eps": lambda: tw.layer_norm(x, eps=huge),
        "scale": lambda: tw.attention(x, x, x, scale=-huge),
        "spatial_scale": lambda: tw.roi_align(x, np.zeros((1, 5)), 1, huge),
    }
    for name, call in calls.items():
        with pytest.raises(ValueError, match=f"{name} must be within float64's range"):
            call()
