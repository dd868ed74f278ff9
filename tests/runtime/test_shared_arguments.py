import numpy as np
import pytest

import tilewise as tw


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
