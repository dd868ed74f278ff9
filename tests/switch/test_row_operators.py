"""The norms' gradients and attention under the switch, where operands are extreme or unusual."""

from itertools import product

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt

F = torch.nn.functional
attend = F.scaled_dot_product_attention


@pytest.mark.parametrize("norm", [F.layer_norm, F.rms_norm])
@pytest.mark.parametrize(
    ("dtype", "powers"),
    [
        (torch.float32, [0, 45, 70, 120]),
        (torch.bfloat16, [0, 100]),
        (torch.float64, [0, 400, 1000]),
    ],
)
def test_gradients_of_huge_rows(norm, dtype, powers):
    """Multiplying a row by a power of two only divides its gradient by that."""

    def differentiate(x, weight):
        x, weight = x.requires_grad_(), weight.requires_grad_()
        result = norm(x, [2, 3], weight, eps=1e-30)
        return result, *torch.autograd.grad(result, [x, weight], seed.to(x.dtype))

    x, seed = torch.randn(2, len(powers), 2, 3).to(dtype)
    weight = torch.randn(2, 3).to(dtype)
    sizes = torch.tensor([2.0**power for power in powers], dtype=dtype)[:, None, None]
    expected = differentiate(x.double().clone(), weight.double().clone())
    with twt.enabled():
        result, of_x, of_weight = differentiate(x * sizes, weight)
    tolerance = (8 if dtype is torch.bfloat16 else 100) * torch.finfo(dtype).eps
    for ours, exact in zip((result, of_x * sizes, of_weight), expected, strict=True):
        torch.testing.assert_close(ours.double(), exact, rtol=tolerance, atol=tolerance)


def test_the_statistics_of_a_huge_constant_row():
    with twt.enabled():
        _, _, scale = torch.native_layer_norm(torch.full([6], 2e38), [6], None, None, 0.25)
    assert scale == 2


def test_the_backward_pass_stays_named():
    def gradient(size):
        x = (torch.randn(4) * size).requires_grad_()
        return torch.autograd.grad(F.layer_norm(x, [4])[0], x)

    for size in (1, 1e30):
        assert "aten::native_layer_norm_backward" in twt.audit(gradient, size)


@pytest.mark.parametrize("queries", [1, 20])
def test_scores_that_all_overflow_downwards(queries):
    q, k = torch.full([1, 2, queries, 8], 1e30), torch.full([1, 2, 40, 8], -1e30)
    with twt.enabled():
        assert torch.equal(attend(q, k, torch.ones_like(k)), torch.zeros_like(q))
        k[..., 3, 0] = torch.nan
        assert attend(q, k, torch.ones_like(k)).isnan().all()


def outcome(*operands, **options):
    try:
        return attend(*operands, **options)
    except (RuntimeError, IndexError):
        return None


def test_a_mask_with_is_causal_is_refused_where_pytorch_refuses_it():
    refused = []
    for batch, mask_batch, size in product(
        [(), (4,), (2, 4), (1, 2, 4)], [(), (1,), (1, 1)], (8, 6)
    ):
        q, v, mask = torch.randn(*batch, 5, 8), torch.randn(*batch, 5, size), torch.randn(5, 5)
        operands = q, q, v, mask.expand(*mask_batch, 5, 5)
        expected = outcome(*operands, is_causal=True)
        with twt.enabled():
            torch.testing.assert_close(outcome(*operands, is_causal=True), expected)
        refused.append(expected is None)
    assert any(refused)


@pytest.mark.parametrize("grouped", [False, True])
def test_batches_and_heads_broadcast_as_in_pytorch(grouped):
    stacks = [(), (2,), (1, 4), (3, 1), (3, 2), (3, 4)]
    cases = [
        (
            *(torch.randn(*stack, rows, 8) for stack, rows in zip(own, (2, 5, 5), strict=True)),
            torch.randn(3, 1, 2, 5) if is_masked else None,
        )
        for *own, is_masked in product(stacks, stacks, stacks, [False, True])
    ]
    expected = [outcome(*operands, enable_gqa=grouped) for operands in cases]
    twt.enable()
    for operands, theirs in zip(cases, expected, strict=True):
        torch.testing.assert_close(outcome(*operands, enable_gqa=grouped), theirs)


def test_a_query_shared_by_a_batch_is_ours():
    q, (k, v) = torch.randn(1, 4, 1, 64), torch.randn(2, 3, 4, 50, 64)
    assert twt.audit(attend, q, k, v) == []
    with twt.enabled():
        assert torch.equal(attend(q, k, v)[1:2], attend(q, k[1:2], v[1:2]))
