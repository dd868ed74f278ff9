"""The switch's powers and statistics have the bits of the public functions."""

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
import torch.nn.functional as F

import tilewise as tw
import tilewise.torch as twt
from tilewise.torch._switch import registry

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_has_our_bits(dtype):
    x, y = (torch.rand(shape).to(dtype) * 3 for shape in [(5, 70, 19), (70, 1)])
    pairs = [
        (lambda: x**y, tw.pow(x, y)),
        (lambda: x**1.7, tw.pow(x, 1.7)),
        (lambda: x**2, tw.pow(x, 2)),
        (lambda: x.clone().pow_(y), tw.pow(x, y)),
        (lambda: F.softplus(x), tw.softplus(x)),
        (lambda: x.cumsum(1), tw.cumsum(x, 1)),
        (lambda: x.var((0, 2)), tw.var(x, (0, 2), ddof=1)),
        (lambda: torch.var_mean(x, 1, correction=0)[0], tw.var(x, 1)),
        (lambda: x.mean(), tw.mean(x, None)),
        (lambda: x.sum((0, 1)), tw.sum(x, (0, 1))),
        (lambda: x.norm(dim=(1, 2)), tw.norm(x, (1, 2))),
    ]
    if dtype.itemsize > 2:  # in 16 bits, PyTorch rounds between the steps
        pairs.append((lambda: x.logsumexp((0, 2)), tw.logsumexp(x, (0, 2))))
    with twt.enabled():
        for number, (call, expected) in enumerate(pairs):
            assert torch.equal(call(), expected), number
            assert twt.audit(call) == [], number


@pytest.mark.parametrize("size", [1e-40, 1e-25, 1e25, 3e38])
@pytest.mark.parametrize("length", [2, 64])
def test_std_is_right_where_the_variance_is_out_of_range(size, length):
    x = torch.tensor([size, -size] * (length // 2))
    with twt.enabled():
        torch.testing.assert_close(x.std(correction=0), x[0], rtol=3e-7, atol=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: 2 ** x.long(),
        lambda x: 300 ** x.to(torch.uint8),
        lambda x: 1j**x,
        lambda x: 10000.1**x,
        lambda x: 2 ** (x * 1j),
        lambda x: 2.0 ** x.long(),
        lambda x: torch.pow(2, x, out=x.double()),
        lambda x: torch._foreach_pow(2, [x.long()])[0],
        lambda x: torch.ldexp(x, x.long()),
        lambda x: torch.tensor([2.0]) ** x,
    ],
)
def test_powers_of_a_number_are_pytorchs(call, monkeypatch):
    x = torch.arange(12.0).view(3, 4).T
    expected = call(x)
    with twt.enabled():
        torch.testing.assert_close(call(x), expected, check_stride=True)
        with monkeypatch.context() as patch:  # as when other threads keep the overrides registered
            patch.setattr(registry, "_is_on", False)
            torch.testing.assert_close(call(x), expected, rtol=0, atol=0, check_stride=True)
