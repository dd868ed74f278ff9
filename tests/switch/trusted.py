# ruff: noqa: E501 (each case is one line)
"""A use of every operator that `audit` trusts. Run as a program, it prints what each one gave.

A case takes two batches, [row, token, feature], and its results have the same rows.
"""

import hashlib
import json
from functools import partial

import torch
from torch.nn import functional as F  # noqa: F401 (the cases use it)
from torch.utils._python_dispatch import TorchDispatchMode

import tilewise.torch as twt
from tilewise._function_table import FUNCTIONS
from tilewise.torch._switch.registry import OVERRIDES

aten = torch.ops.aten
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
# Odd sizes leave tails after every vector loop, and there is enough for three threads to share.
ROWS, TOKENS, FEATURES = 5, 68, 301
SHUFFLED = torch.arange(TOKENS) * 7 % TOKENS
WITH_REPEATS = torch.arange(TOKENS) % 9


def tame(x):
    return x.nan_to_num(0, 1, -1).clamp(-4, 4)


def counts(x):
    """A number for each row, which 16 bits cannot hold."""
    return (x > 0).sum((1, 2), keepdim=True) | 1


def constant(x, *shape):
    values = torch.arange(torch.Size(shape).numel()) * 7919 % 2003 - 1001
    return (values / 997).view(shape).to(x.dtype)


def for_each_row(x, value):
    return value.expand(len(x), *value.shape)


def nested(x, y):
    seen = torch.arange(TOKENS).expand(len(x), -1) < 50
    assert torch._nested_tensor_from_mask_left_aligned(x, seen)
    return torch._nested_tensor_from_mask(x, seen).to_padded_tensor(0.3)


def asserted(x, y):
    torch._assert_async(x.new_ones(()))
    aten._assert_tensor_metadata(x, dtype=x.dtype)
    return x


UNARY = """
    abs ceil clone floor isinf isnan isneginf isposinf logical_not nan_to_num neg ones_like
    reciprocal relu round rsqrt sign signbit tril triu trunc zeros_like
"""
BINARY = """
    add copysign div eq ge gt le logical_and logical_or lt maximum minimum mul ne rsub sub
    clamp_max clamp_min
"""
REDUCING = "all amax amin aminmax any argmax argmin count_nonzero logsumexp max mean min sum"
# Each is the body of a function of x and y.
EXPRESSIONS = """
    x.to(torch.float16), x.to(torch.bfloat16), x.to(torch.float32), x.to(torch.float64), x.bool()
    tame(x).long(), (tame(x) * 30).to(torch.int8), (counts(x) * 4099).to(x.dtype).expand_as(x)
    x.long(), x.int()
    torch.empty_like(x, dtype=torch.int16).copy_(x)
    x.to(torch.uint8)
    x.add(y, alpha=-1), x.sub(y, alpha=-1)
    x.clamp(-0.3, 0.7), x.clamp(y, y.abs()), F.hardtanh(x), F.relu6(x)
    F.hardswish(x), F.hardsigmoid(x), F.hardswish(x.clone(), inplace=True)
    x // 0.3, x.div(2, rounding_mode="floor"), x.div(0.3, rounding_mode="trunc"), x // torch.tensor(0.3)
    x // y, x.div(y, rounding_mode="floor"), x.div(y, rounding_mode="trunc"), tame(x) // tame(y)[:, :1, 5:6]
    F.threshold(x, 0.3, 0.7), F.leaky_relu(x, 0.3)
    x.where(y > 0, y), x.where(y > 0, 0.3), x.masked_fill(y > 0, 0.3)
    x.sort(1), x.sort(2, descending=True), x.sort(dim=2, stable=True)
    x.topk(5, 1), x.topk(2, 2), x.topk(200, 2, largest=False)
    F.max_pool2d(x[:, None], 3, 2, 1, return_indices=True)
    F.max_pool2d(x.unflatten(2, (7, -1)), 2, return_indices=True)
    torch.linalg.vector_norm(x, torch.inf, 2), torch.linalg.vector_norm(x, -torch.inf, 1)
    torch.bucketize(x, constant(x, 9).sort()[0]), torch.searchsorted(tame(x).sort()[0], y)
    torch.isin(x, x.new_tensor([0, 1, 0.5])), torch.isin(tame(x), constant(x, 500))
    torch.stack([row.nonzero()[:999] for row in x])
    torch.stack([row.masked_select(row > 0)[:999] for row in x])
    torch.stack([row.masked_scatter(row > 0, other) for row, other in zip(x, y)])
    torch.stack([row.take(SHUFFLED) for row in x])
    torch.stack([F.embedding(WITH_REPEATS, row) for row in x])
    torch.tensor([(row[1, 2].item(), row.equal(row)) for row in x], dtype=x.dtype)
    torch.cat([x, y], 1), torch.stack([x, y], 3), x.repeat(1, 2, 1), x.roll(5, 2), x.flip(1, 2)
    x[:, WITH_REPEATS], aten._unsafe_index(x, [None, SHUFFLED]), x.index_select(1, WITH_REPEATS)
    x.gather(1, WITH_REPEATS[:, None].expand_as(x)), x.index_fill(1, WITH_REPEATS, 0.3)
    x.scatter(1, WITH_REPEATS[:, None].expand_as(x), y), x.scatter(2, (y > 0).long(), y)
    x.index_copy(1, SHUFFLED, y), aten.index_put(x, [None, SHUFFLED], y)
    aten._index_put_impl(x, [None, WITH_REPEATS], x.new_tensor(0.3)), x.index_put([y > 0], x.new_ones(()))
    x.index_copy(1, WITH_REPEATS, y)
    aten.index_put(x, [None, WITH_REPEATS], y)
    x.index_add(1, WITH_REPEATS, y), tame(x).index_add(1, WITH_REPEATS, tame(y), alpha=0.3)
    tame(x).index_add(2, torch.arange(FEATURES) % 9, tame(y)), tame(x).index_add(1, WITH_REPEATS.int(), tame(y))
    torch.stack([row.index_add(0, WITH_REPEATS, other) for row, other in zip(tame(x), tame(y))])
    torch.stack([torch.cat([row.histc(37, -0.3, 1.7), row.histc(9)]) for row in tame(x)])
    tame(x).cumsum(2, dtype=torch.int32), torch.diagonal_copy(x, 0, 1, 2)
    x.select_scatter(y[:, 0], 1, 3), x.slice_scatter(y[:, :9], 1, 2, 11), x[..., :9].diag_embed()
    F.pad(x, (2, 3), value=0.3), F.pad(x, (2, 3), "reflect"), F.pad(x, (2, 3), "replicate")
    F.pad(x, (2, 3, 1, 1), "reflect"), F.pad(x, (2, 3, 1, 1), "replicate")
    F.unfold(x[:, None], 2), F.channel_shuffle(x, 4), F.pixel_unshuffle(F.pixel_shuffle(x[..., None], 2), 2)
    aten._unsafe_view(x.contiguous(), [len(x), -1]), *x.unsafe_split(40, 1), *x.unsafe_split_with_sizes([8, 60], 1)
    torch.empty_like(x).copy_(y), x.new_empty(x.shape).fill_(0.3), x.new_empty_strided(x.shape, x.stride()).zero_()
    torch.empty(x.shape).copy_(x), torch.empty_permuted(x.shape, (2, 0, 1)).copy_(x), torch.empty_strided(x.shape, x.stride()).copy_(x)
    aten.lift_fresh_copy(x), x.contiguous().clone().resize_(x.shape), x.new_empty(0).set_(x.contiguous())
    x.new_full(x.shape, 0.3), x.new_ones(x.shape), x.new_zeros(x.shape), torch.full_like(x, 0.3)
    torch.full(x.shape, 0.3, dtype=x.dtype), torch.ones(x.shape), torch.zeros(x.shape)
    for_each_row(x, torch.eye(300, dtype=x.dtype)), x * torch.scalar_tensor(0.3)
    for_each_row(x, torch.arange(-7, 300_000, 3, dtype=x.dtype))
    nested(x, y), asserted(x, y)
    F.linear(tame(x), constant(x, 40, FEATURES), constant(x, 40)), tame(x) @ constant(x, FEATURES)
    tame(x) @ tame(y).mT, torch.baddbmm(x[..., :TOKENS], tame(x), tame(y).mT, alpha=0.3, beta=0.7)
    torch.addmm(constant(x, 9), tame(x[:, 0]), constant(x, FEATURES, 9), alpha=0.3)
    torch.addmv(x[:, 0, 0], tame(x[:, 0]), constant(x, FEATURES)), tame(x[:, 0]).mv(constant(x, FEATURES))
    torch.addbmm(x[:, 0, :9], tame(x).transpose(0, 1), constant(x, TOKENS, FEATURES, 9))
    torch.stack([a[0].dot(b[0]) + a[1].vdot(b[1]) for a, b in zip(tame(x), tame(y))])
    torch.einsum("btf,btf->b", tame(x), tame(y)), torch.einsum("btf,fk->bk", tame(x), constant(x, FEATURES, 9))
    torch.tensordot(tame(x), constant(x, TOKENS, FEATURES, 9), 2)
    torch.tensordot(tame(x), constant(x, TOKENS, FEATURES), 2)
    tame(x).softmax(1), tame(x).softmax(2), tame(x).log_softmax(1), tame(x).log_softmax(2)
    F.layer_norm(tame(x), x.shape[2:], y.new_ones(FEATURES)), F.rms_norm(tame(x), x.shape[1:])
    torch.native_layer_norm(tame(x), x.shape[1:], None, None, 1e-5)
    tame(x).norm(dim=(1, 2)), tame(x).norm(1, 1), F.normalize(tame(x), dim=2), F.cosine_similarity(tame(x), tame(y))
    tame(x).sum((1, 2)), tame(x).mean((1, 2)), tame(x).sum(1), tame(x).mean(2), tame(x).logsumexp(2)
    torch.stack([torch.stack([row.sum(), row.mean(), row.max(), row.min()]) for row in tame(x)])
    F.scaled_dot_product_attention(tame(x), tame(y), tame(y), is_causal=True)
    aten._scaled_dot_product_flash_attention_for_cpu(tame(x)[:, None], *[tame(y)[:, None]] * 2)
    F.gelu(x, approximate="tanh"), 10000 ** x.float(), x ** y, x ** 1.7, x ** -0.5, 0.3 ** x
    tame(x).var((1, 2)), tame(x).std(1), tame(x).cumsum(1), F.softplus(x, 0.7, 3)
"""


def expressions():
    yield from (f"torch.{name}(x)" for name in UNARY.split())
    yield from (f"torch.{name}(x, y)" for name in BINARY.split())
    # One number for all rows, and one for each row, which alone is a tensor of one element.
    operands = ["0.3", "torch.tensor(0.3)", "y[:, :1, 5:6]", "(y[:, :1, 5:6] > 0).long()"]
    for name in ["add", "sub", "rsub", "mul", "div", "lt", "eq"]:
        yield from (f"torch.{name}(x, {other})" for other in [*operands, "counts(y)"])
        yield f"torch.{name}(counts(y), x)"
    for name in REDUCING.split():
        yield f"torch.{name}(x, dim=1), torch.{name}(x, dim=2)"
    yield from (f"x ** {power}" for power in range(-2, 4))
    for name in {*(x.name for x in FUNCTIONS), "special_ndtr", "special_ndtri", "special_log_ndtr"}:
        if f"aten::{name}" in OVERRIDES and hasattr(aten, name):
            wide = ".double()" if name in ("special_ndtri", "special_log_ndtr") else ""
            yield f"aten.{name}(x{wide})"
    yield from (line.strip() for line in EXPRESSIONS.strip().splitlines())


def sample(dtype, seed):
    """Every size of number, with ties, both zeros, infinities and, in a few tokens, NaN."""
    draw = partial(torch.randint, size=(ROWS, TOKENS, FEATURES), generator=torch.manual_seed(seed))
    integers = getattr(torch, f"int{dtype.itemsize * 8}")
    any_bits = draw(-(2**62), 2**62).mul(2).add(draw(0, 2)).to(integers).view(dtype)
    special = torch.tensor([0.0, -0.0, 1, -1, 0.5, 2.5, torch.inf, -torch.inf], dtype=dtype)
    kind = draw(0, 8)
    x = (draw(-(2**52), 2**52).double() / 2**50).to(dtype).where(kind > 2, any_bits)
    x = x.where(kind != 0, special[draw(0, 8)])
    x[:, 3:] = x[:, 3:].where(x[:, 3:] == x[:, 3:], 3)
    x[:, 9] = special[draw(0, 2)[:, 0]]
    return x


def results(case, x, y):
    return torch.utils._pytree.tree_leaves(case(x, y))


def digest(tensors, ignores_sign_of_zero):
    """NaN's payload is not promised."""
    total = hashlib.sha256()
    for x in tensors:
        if x.is_floating_point():
            x = (x + 0 if ignores_sign_of_zero else x).where(x == x, torch.nan)
        total.update(x.contiguous().flatten().view(torch.uint8).numpy())
    return total.hexdigest()


LAYOUTS = {
    "transposed": lambda x: x.mT.contiguous().mT,
    "rows innermost": lambda x: x.permute(1, 2, 0).contiguous().permute(2, 0, 1),
    "strided": lambda x: torch.stack([x, x], 3)[..., 1],
}
# Which of +0 and -0 is the larger is not promised either.
CHOOSING = ("max", "min", "clamp", "relu")


def ways(case, x, y):
    yield "plainly", results(case, x, y)
    for threads in (2, 3):
        torch.set_num_threads(threads)
        yield f"{threads} threads", results(case, x, y)
    torch.set_num_threads(1)
    for name, arranged in LAYOUTS.items():
        yield name, results(case, arranged(x), arranged(y))
    for size in (1, 3):
        parts = [results(case, *pair) for pair in zip(x.split(size), y.split(size), strict=True)]
        yield f"batches of {size}", [torch.cat(each) for each in zip(*parts, strict=True)]


class Recorder(TorchDispatchMode):
    def __init__(self, names):
        super().__init__()
        self.names = names

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.add(operator._schema.name.partition("::")[2].removesuffix("_"))
        return operator(*args, **(kwargs or {}))


def main():
    torch.set_num_threads(1)
    twt.enable()
    report = {"digests": {}, "unequal": [], "operators": {}}
    for dtype in FLOATS:
        x, y, operators = sample(dtype, 1), sample(dtype, 2), set()
        for text in sorted(expressions()):
            case, label = eval(f"lambda x, y: ({text})"), f"{text} in {dtype}"
            with torch.no_grad():
                if twt.audit(case, x, y):
                    continue
                with Recorder(operators):
                    case(x, y)
                is_choosing = any(word in text for word in CHOOSING)
                digests = {way: digest(found, is_choosing) for way, found in ways(case, x, y)}
            plain = report["digests"][label] = digests["plainly"]
            if unequal := [way for way in digests if digests[way] != plain]:
                report["unequal"].append(f"{label}: {', '.join(unequal)}")
        report["operators"][str(dtype)] = sorted(operators)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
