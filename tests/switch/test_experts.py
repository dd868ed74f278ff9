"""The operators of a mixture of experts. `trusted.py` runs them across threads and layouts."""

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt

FLOATS = [torch.float16, torch.bfloat16, torch.float32]


def ends(*values):
    return torch.tensor(values, dtype=torch.int32)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("width", [40, 37])
def test_a_token_gets_its_experts_product_whatever_shares_it(dtype, width):
    tokens, experts = torch.randn(30, 304, dtype=dtype), torch.randn(4, width, 304, dtype=dtype).mT
    theirs = torch._grouped_mm(tokens, experts, ends(1, 1, 20, 30))
    twt.enable()
    ours = torch._grouped_mm(tokens, experts, ends(1, 1, 20, 30))
    alone = [x @ experts[i] for x, i in zip(tokens, [0] + [2] * 19 + [3] * 10, strict=True)]
    assert torch.equal(ours, torch.stack(alone))
    torch.testing.assert_close(ours, theirs, rtol=0.01, atol=0.001, check_stride=True)
    assert torch.equal(torch._grouped_mm(tokens, experts, ends(1, 1, 9, 9))[:9], ours[:9])
    assert twt.audit(torch._grouped_mm, tokens, experts, ends(1, 1, 20, 30)) == []


def test_the_grouped_products_of_a_gradient_are_ours_too():
    a, b, stack = torch.randn(8, 600), torch.randn(600, 12), torch.randn(2, 8, 600)
    twt.enable()
    expected = torch.stack([a[:, :300] @ b[:300], a[:, 300:] @ b[300:]])
    assert torch.equal(torch._grouped_mm(a, b, ends(300, 600)), expected)
    expected = torch.cat([stack[0] @ b[:, :4], stack[1] @ b[:, 4:]], 1)
    assert torch.equal(torch._grouped_mm(stack, b, ends(4, 12)), expected)
    assert torch.equal(torch._grouped_mm(stack, b.expand(2, -1, -1)), stack @ b)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("alpha", [1, 0.3])
def test_index_add_sums_in_order_and_rounds_once(dtype, alpha):
    x, terms = torch.randn(9, 40, dtype=dtype), torch.randn(999, 40, dtype=dtype)
    index, expected = torch.randint(7, (999,)), x.to(torch.float32, copy=True)
    for place, term in zip(index, terms, strict=True):
        expected[place] += term.float() * alpha
    twt.enable()
    assert torch.equal(x.index_add(0, index, terms, alpha=alpha), expected.to(dtype))
    assert twt.audit(x.T.index_add_, 1, index.int(), terms.T, alpha=alpha) == []
    assert torch.equal(x, expected.to(dtype))


def test_bad_operands_get_pytorchs_errors():
    x = torch.ones(4, 8, dtype=torch.bfloat16)
    twt.enable()
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        x.clone().index_add_(0, torch.tensor([0, 1, 2, 4]), x)
    with pytest.raises(RuntimeError, match="batch sizes have to match"):
        torch._grouped_mm(x, x.new_ones(2, 8, 8), ends(4))
    with pytest.raises(RuntimeError, match="multiple of 16 bytes"):
        torch._grouped_mm(x[:, :3].contiguous(), x.new_ones(1, 3, 8), ends(4))


def test_audit_names_counts_that_could_be_rounded():
    x = torch.ones(1)
    assert twt.audit(torch.histc, x.expand(999), 4, 0, 3) == []
    assert twt.audit(torch.histc, x.bfloat16().expand(999), 4, 0, 3) == ["aten::histc"]


def test_eager_experts_hold_too():
    pytest.importorskip("transformers", reason="needs transformers")
    from switch import batches, families

    twt.enable()
    model = families.build("qwen2_moe", torch.bfloat16)
    sequences = [torch.randint(3, 99, [length]) for length in (5, 37)]
    for implementation in "grouped_mm", "eager":
        model.set_experts_implementation(implementation)
        assert twt.audit(batches.together, model, sequences) == []
        together = batches.together(model, sequences)
        assert not batches.count_changed(together, batches.alone(model, sequences))
