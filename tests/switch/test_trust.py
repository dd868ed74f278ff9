"""What `audit` trusts deserves that, in each float and however it is run."""

import json
import sys
from functools import cache
from pathlib import Path

import pytest

from support import run, run_python

torch = pytest.importorskip("torch", reason="needs PyTorch")
from tilewise.torch._switch import trust

pytestmark = pytest.mark.stress
BEST = torch.backends.cpu.get_cpu_capability().lower()
CAPABILITIES = sorted({"default", BEST, *["avx2"] * (BEST == "avx512")})
each_capability = pytest.mark.parametrize("capability", CAPABILITIES)

WITH_CONDITIONS = """
    add sub rsub div round pow rsqrt linalg_vector_norm arange index_put _index_put_impl index_copy
    scatter histc floor_divide
"""
NEVER_TRUSTED = {
    "torch.float16": {"pow", "rsqrt", "histc"},
    "torch.bfloat16": {"histc", "rsqrt"},
}


@cache
def report(capability):
    script = Path(__file__).with_name("trusted.py")
    return json.loads(run(sys.executable, script, ATEN_CPU_CAPABILITY=capability))


@each_capability
def test_threads_layouts_and_batches_change_no_bit(capability):
    assert report(capability)["unequal"] == []


@pytest.mark.parametrize("capability", [x for x in CAPABILITIES if x != BEST])
def test_the_instruction_set_changes_no_bit(capability):
    assert report(capability)["digests"] == report(BEST)["digests"]


def test_every_trusted_operator_was_tried():
    trusted = {*trust._EXACT, *trust.MADE_OF_OURS, *WITH_CONDITIONS.split()}
    for dtype, tried in report(BEST)["operators"].items():
        assert trusted - set(tried) <= NEVER_TRUSTED.get(dtype, set()), dtype


@each_capability
def test_trusted_arithmetic_is_what_ieee_754_prescribes(capability):
    """In PyTorch's vector loops, in their tails and in its strided loops."""
    source = """
        import ml_dtypes, numpy as np, torch
        from tilewise._operands.tensors import as_tensor, view
        from tilewise.torch._switch.trust import is_exact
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
            ("hardsigmoid", {}, lambda x, y: torch._C._nn.hardsigmoid(x - y),
                lambda x, y: (wide(x - y) + 3).clip(0, 6) / 6),
            ("hardswish", {}, lambda x, y: torch._C._nn.hardswish(x - y),
                lambda x, y: wide(x - y) * (wide(x - y) + 3).clip(0, 6) / 6),
            ("floor_divide", {}, lambda x, y: x // 0.125, lambda x, y: np.floor(8 * wide(x))),
            ("pow", {"exponent": 2}, lambda x, y: x**2, lambda x, y: x * x),
            ("pow", {"exponent": 3}, lambda x, y: x**3, lambda x, y: x * x * x),
            ("pow", {"exponent": -1}, lambda x, y: x**-1, lambda x, y: 1 / x),
            ("pow", {"exponent": -2}, lambda x, y: x**-2, lambda x, y: 1 / (x * x)),
        ]
        for dtype in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64):
            x, y = np.random.default_rng(0).uniform(0.1, 9, (2, 9999)).astype(dtype)
            for name, given, theirs, oracle in cases:
                if is_exact(name, given | {"other": 1}, {as_tensor(x).dtype}):
                    for step in (1, 3):
                        a, b = x[::step], y[::step]
                        result = view(theirs(as_tensor(a), as_tensor(b)))
                        assert (result == oracle(a, b).astype(dtype)).all(), (name, given, dtype)
    """
    run_python(source, ATEN_CPU_CAPABILITY=capability)
