"""The same as `test_pinned_bits.py` for the layers, PyTorch under the switch, and whole models.

`python tests/test_pinned_torch_bits.py` adds the digests of new cases.
"""

import itertools
from functools import partial

import numpy as np
import pytest

import tilewise as tw
from support import FLOATS, FMA_TARGETS, ROOT, using_target
from test_pinned_bits import add_new_cases
from tilewise._check import differences
from tilewise._check.inputs import hashed
from tilewise._check.pinning import Pinned

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt
from tilewise._check.layers import LAYERS, as_array, tensors

F = torch.nn.functional


def switched(case, dtype):
    with twt.enabled(), torch.no_grad():
        return [as_array(result) for result in case(dtype)]


def over_axes(function, dtype):
    """Every set of axes, short and long, in both memory formats."""
    for x in tensors(dtype, (3, 70, 2, 2), (2, 3, 33, 40), (5, 1, 1100, 3)):
        for laid_out in x, x.contiguous(memory_format=torch.channels_last):
            for count in range(1, 5):
                for axes in itertools.combinations(range(4), count):
                    yield function(laid_out, axes)
    for x in tensors(dtype, (40000, 2), (2, 40000)):
        yield from (function(x, axes) for axes in (None, 0, 1))


def products(dtype):
    a, b, c, bias, stack = tensors(dtype, (9, 300), (300, 21), (9, 21), (21,), (3, 21, 21))
    yield from (a @ b, a @ a[0], a[0] @ a[1], stack @ stack, F.linear(a, b.T, bias))
    yield torch.addmm(c, a, b)
    yield torch.addmm(bias, a, b, alpha=0.3, beta=-1.7)
    yield torch.addmv(c[:, 0], a, a[0], alpha=0.3)
    yield torch.baddbmm(stack, stack, stack.mT, beta=0.6)
    yield torch.addbmm(stack[0], stack, stack.mT, alpha=0.3)


def rows(dtype):
    x, weight, bias = tensors(dtype, (5, 7, 70), (7, 70), (7, 70))
    for axis in range(3):
        yield from (x.softmax(axis), x.log_softmax(axis))
    yield F.layer_norm(x, (70,), weight[0], bias[0])
    yield from torch.native_layer_norm(x, (7, 70), weight, bias, 0.01)
    yield from (F.rms_norm(x, (70,)), F.rms_norm(x, (7, 70), weight, 0.01))


def attention(dtype):
    q, k, v, mask = tensors(dtype, (2, 4, 9, 16), (2, 4, 70, 16), (2, 4, 70, 16), (9, 70))
    yield F.scaled_dot_product_attention(q, k, v, mask)
    yield F.scaled_dot_product_attention(q, k, v, mask > 0, scale=0.3)
    yield F.scaled_dot_product_attention(q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True)


def functions(dtype):
    (x,) = tensors(dtype, (1000,))
    yield from (x.exp(), x.abs().log(), x.tanh(), x.sigmoid(), x.erf(), x.sin(), x.cos())
    yield from (F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), torch.special.ndtr(x))
    yield 10000.0 ** x.float()


def random_numbers(dtype):
    from switch import seeded

    for name in "uniform_", "normal_", "exponential_", "bernoulli_", "normal", "linspace":
        yield from seeded.drawn(name, getattr(torch, dtype.name))


def recurrent(dtype):
    x, h, c, *weights = tensors(dtype, (7, 3, 9), (1, 3, 5), (1, 3, 5), (20, 9), (20, 5), (20,))
    weights, options = [each / 8 for each in (*weights, weights[2])], (True, 1, 0, *[False] * 3)
    yield from torch.lstm(x, [h, c], weights, *options)
    yield from torch.gru(x, h, [each[:15] for each in weights], *options)


def distances_and_losses(dtype):
    a, b = tensors(dtype, (40, 300), (9, 300))
    yield from (torch.cdist(a, b), torch.cdist(a, a + 2**-10), torch.cdist(a, b, 1))
    yield F.cross_entropy(a, torch.arange(40), b[0].abs(), ignore_index=3)
    yield from torch.linalg.qr(a.T.to(torch.promote_types(a.dtype, torch.float32)))


def maps(dtype):
    x, (weight, bias, mean) = tensors(dtype, (2, 18, 13, 21), (3, 18))
    yield F.batch_norm(x, mean, weight.abs(), weight, bias)
    yield from (F.group_norm(x, 3, weight, bias), F.instance_norm(x), x.abs().sqrt())
    yield torch._weight_norm(x[0], weight[:, None, None])
    yield from (F.avg_pool2d(x, 3, 2, 1, True, False), F.adaptive_avg_pool2d(x, (4, 9)))
    yield from (F.interpolate(x, (9, 50), mode=mode) for mode in ("nearest", "nearest-exact"))
    for mode, antialias in itertools.product(("bilinear", "bicubic"), (False, True)):
        yield F.interpolate(x, (9, 50), mode=mode, antialias=antialias)
        yield F.interpolate(x, None, 0.7, mode, align_corners=True, antialias=antialias)


def published_model(name, dtype):
    from switch import batches, published

    # No tokeniser is involved, and the switch is on when the rotary frequencies are computed.
    sequences = [torch.from_numpy((hashed((n,), n) % 30000).astype(np.int64)) for n in (7, 40)]
    with twt.enabled():
        model = published.or_skip(published.load, getattr(published, name), dtype.name)
        return [as_array(output) for output in batches.together(model, sequences)]


UNDER_THE_SWITCH = {
    "sum": partial(over_axes, torch.sum),
    "sum to float32": partial(over_axes, partial(torch.sum, dtype=torch.float32)),
    "mean": partial(over_axes, torch.mean),
    "norm 1": partial(over_axes, lambda x, axes: torch.linalg.vector_norm(x, 1, axes)),
    "norm 2": partial(over_axes, lambda x, axes: torch.linalg.vector_norm(x, 2, axes)),
    "products": products,
    "rows": rows,
    "attention": attention,
    "functions": functions,
    "random numbers": random_numbers,
    "recurrent": recurrent,
    "distances and losses": distances_and_losses,
    "maps": maps,
}
OPERATORS = Pinned(
    ROOT / "tests/released/torch_digests.json",
    {name: partial(switched, case) for name, case in UNDER_THE_SWITCH.items()},
)
MODELS = Pinned(
    ROOT / "tests/released/model_digests.json",
    {"MiniLM": partial(published_model, "MINILM"), "SmolLM2": partial(published_model, "SMOLLM")},
    [dtype for dtype in FLOATS if dtype.name in ("bfloat16", "float32")],
)


@pytest.mark.parametrize("fma_target", FMA_TARGETS)
@pytest.mark.parametrize("case", OPERATORS.cases)
def test_released_bits(case, fma_target):
    with using_target(fma_target):
        assert OPERATORS.computed(case) == OPERATORS.stored()[case]


@pytest.mark.parametrize("target_name", tw.targets())
@pytest.mark.parametrize("case", LAYERS.cases)
def test_released_bits_of_a_layer(case, target_name):
    assert list(differences(LAYERS, case, target_name)) == []


@pytest.mark.stress
@pytest.mark.parametrize("fma_target", FMA_TARGETS)
@pytest.mark.parametrize("case", MODELS.cases)
def test_released_bits_of_a_model(case, fma_target):
    """These also hold the order of transformers' own arithmetic, so `.ci/run` fixes its release."""
    pytest.importorskip("transformers", reason="needs transformers")
    with using_target(fma_target):
        assert MODELS.computed(case) == MODELS.stored()[case]


if __name__ == "__main__":
    for pinned in LAYERS, OPERATORS, MODELS:
        add_new_cases(pinned)
