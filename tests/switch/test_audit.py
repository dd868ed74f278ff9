"""`audit` names what escapes the promise, and what it trusts deserves that."""

import pytest

from support import run_python

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt

F = torch.nn.functional

NAMED = {
    "aten::convolution": lambda x: F.conv1d(x, x[:, :, None]),
    "aten::cumsum": lambda x: x.cumsum(0),
    "aten::add": lambda x: torch.add(x, x, alpha=0.3),
    "aten::pow": lambda x: x**1.7,
    "aten::rsqrt": lambda x: x.bfloat16().rsqrt(),
    "aten::arange": lambda x: torch.arange(0, 1, 0.01),
    "aten::index_put_": lambda x: x.clone().index_put_((torch.tensor([0]),), x[0], True),
    "aten::mul": lambda x: torch.complex(x, x) * 1j,
    "aten::mm": lambda x: x.to_sparse() @ x,
    "aten::exp": lambda x: torch.arange(3).exp(),
    "aten::addmv_": lambda x: torch.mv(x.cfloat(), x[0].cfloat()),
    "aten::linalg_vector_norm": lambda x: torch.linalg.vector_norm(x, 2.5),
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("name", NAMED)
def test_what_is_not_ours_is_named(name, mode):
    with mode():
        assert name in twt.audit(NAMED[name], torch.rand(4, 4))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_ours_exact_and_integer_operators_are_not(mode):
    def work(x, *, counts):
        y = torch.cat([F.linear(x, x).tanh(), x.T.relu() * 2 - 1]) ** 2
        return F.dropout(y / y.max(), training=False).half(), counts.cumsum(0) @ counts

    with mode():
        assert twt.audit(work, torch.rand(4, 4), counts=torch.arange(4)) == []


def test_the_function_runs_once_and_the_names_are_sorted():
    x, calls = torch.rand(4), []

    def work(function):
        calls.append(function)
        x.tan(), x.cumsum(0), x.tan()

    assert twt.audit(work, function=1) == ["aten::cumsum", "aten::tan"]
    assert calls == [1]
    with pytest.raises(ZeroDivisionError):
        twt.audit(lambda: 1 / 0)
    assert torch.special.ndtr(torch.tensor(-10.0)) == 0, "the switch stayed on"
    with pytest.raises(TypeError, match="function must be callable, got Tensor"):
        twt.audit(x)


@pytest.mark.stress
@pytest.mark.parametrize("capability", ["", "avx2"])
def test_trusted_arithmetic_is_what_ieee_754_prescribes(capability):
    """In PyTorch's vector loops, in their tails and in its strided loops."""
    source = """
        import ml_dtypes, numpy as np, torch
        from tilewise._operands.tensors import as_tensor, view
        from tilewise.torch._switch.audit import _is_exact
        wide = lambda x: x.astype(np.promote_types(x.dtype, np.float32))
        cases = [
            ("add", {}, lambda x, y: x + y, lambda x, y: x + y),
            ("sub", {}, lambda x, y: x - y, lambda x, y: x - y),
            ("mul", {}, lambda x, y: x * y, lambda x, y: x * y),
            ("mul", {}, lambda x, y: x * 0.3, lambda x, y: wide(x) * 0.3),
            ("div", {}, lambda x, y: x / y, lambda x, y: x / y),
            ("div", {}, lambda x, y: x / 0.3, lambda x, y: wide(x) / 0.3),
            ("reciprocal", {}, lambda x, y: x.reciprocal(), lambda x, y: 1 / x),
            ("rsqrt", {}, lambda x, y: x.rsqrt(), lambda x, y: 1 / np.sqrt(x)),
            ("leaky_relu", {}, lambda x, y: torch._C._nn.leaky_relu(-x),
                lambda x, y: wide(x) * -0.01),
            ("pow", {"exponent": 2}, lambda x, y: x**2, lambda x, y: x * x),
            ("pow", {"exponent": 3}, lambda x, y: x**3, lambda x, y: x * x * x),
            ("pow", {"exponent": -1}, lambda x, y: x**-1, lambda x, y: 1 / x),
            ("pow", {"exponent": -2}, lambda x, y: x**-2, lambda x, y: 1 / (x * x)),
        ]
        for dtype in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64):
            x, y = np.random.default_rng(0).uniform(0.1, 9, (2, 9999)).astype(dtype)
            for name, given, theirs, oracle in cases:
                if _is_exact(name, given, {as_tensor(x).dtype}):
                    for step in (1, 3):
                        a, b = x[::step], y[::step]
                        result = view(theirs(as_tensor(a), as_tensor(b)))
                        assert (result == oracle(a, b).astype(dtype)).all(), (name, given, dtype)
    """
    run_python(source, **({"ATEN_CPU_CAPABILITY": capability} if capability else {}))
