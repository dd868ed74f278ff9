"""The compiled call gives the switch's bits, on every path that a graph can take."""

import copy
import pickle
import threading

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import tilewise as tw
import tilewise.torch as twt
from compile.harness import (
    CALLS,
    assert_same,
    check,
    compiled,
    counting_replays,
    programs,
    switched,
)
from tilewise.torch._switch.registry import INSTALLED, is_only_thread


def layers(dtype=torch.float32):
    parts = nn.Linear(300, 64), nn.GELU(), nn.Linear(64, 40), nn.LayerNorm(40), nn.Softmax(-1)
    return nn.Sequential(*parts).to(dtype).eval()


def rows(dtype=torch.float32):
    return torch.randn(2, 5, 300).to(dtype)


def test_the_switch_changes_these_bits():
    """Or else the tests below could not fail."""
    model, x = layers(), rows()
    assert not torch.equal(model(x), switched(model, x))
    assert not torch.equal(x.erf(), switched(torch.erf, x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_each_float(dtype):
    check(layers(dtype), lambda: rows(dtype))


def test_inference_mode_and_the_switch_on():
    model, x = layers(), rows()
    with torch.inference_mode():
        fast = check(model, rows)
        with twt.enabled():
            assert_same(fast(x), model(x))
    assert not fast(x).is_inference()


def test_operators_that_pytorch_builds_from_ours():
    def function(x, w):
        return x.logsumexp(-1), x.mean(), x[0].mv(w[0]), x @ w.T, torch.einsum("abk,nk->na", x, w)

    check(function, lambda: (rows(), torch.randn(7, 300)))


def test_overrides_of_several_steps():
    def function(x):
        y = x.transpose(1, 2)
        norm = functional.rms_norm(x, [5, 300]), torch.native_layer_norm(x, [300], None, None, 1e-3)
        return y.softmax(1), functional.softplus(y, 2), 3 ** x[0], norm

    check(function, rows)


def test_constants_indices_and_writes_to_temporaries():
    def function(x, index):
        y = x.exp() * torch.tensor([2.0, 3.0])[:, None, None]
        y[0, :2] = 1
        y[:, index] += y[:, [1, 0]]
        functional.silu(y[1], inplace=True)
        return torch.cat([y, -y], 1).flip(0).sort(-1), torch.where(y > 1, y, 0.5), 3, 2**index

    check(function, lambda: (rows(), torch.randperm(5)[:2]))


def test_what_sizes_alone_decide_is_computed_once():
    def function(x):
        counted, steps = torch.arange(300) + 1, torch.arange(300.0)
        counter = torch.zeros(300)
        before = counter + 1
        counter += x[0, 0]
        return x * (counted > 7), before * counter, steps.erf(), counted * 2

    fast = check(function, rows)
    fast(rows())[3].zero_()
    check(function, rows)
    with counting_replays() as replayed:
        check(lambda x: x * (torch.arange(300) + 1 > 7), rows)
    assert set(replayed) == {2}  # the product, and the allocation of its result


@pytest.mark.parametrize("length", [1, 5])
def test_grouped_keys_are_not_copied(length):
    def repeated(x):
        return x[:, :, None].expand(2, 2, 3, 9, 16).reshape(2, 6, 9, 16)

    def attend(q, k, v, mask):
        q, k, v = q.transpose(1, 2), repeated(k), repeated(v)
        return functional.scaled_dot_product_attention(q, k, v, attn_mask=mask, scale=0.3)

    def overwritten(q, k, v, mask):
        v = v.clone()
        k, copied = repeated(k), repeated(v)
        v.zero_()
        return functional.scaled_dot_product_attention(q.transpose(1, 2), k, copied)

    def draw():
        return torch.randn(2, length, 6, 16), *torch.randn(2, 2, 2, 9, 16), torch.randn(length, 9)

    with counting_replays() as replayed:
        check(attend, draw)
    assert set(replayed) == {2}
    check(overwritten, draw)


def test_paths_that_depend_on_values():
    def function(x, target):
        return functional.cross_entropy(x, target, ignore_index=0), torch.cdist(x, x)

    check(function, lambda: (torch.randn(9, 4), torch.randint(4, [9])))


def test_values_that_reach_python_are_never_replayed():
    options = {"capture_scalar_outputs": True, "capture_dynamic_output_shape_ops": True}
    with torch._dynamo.config.patch(options):
        check(lambda x: x.erf() * x.max().item(), rows, replays=False, fullgraph=True)
        check(lambda x: x[x > 0].erf(), rows, replays=False, fullgraph=True)


def test_a_value_that_reaches_python_after_a_write():
    def function(counts, count, x):
        counts.add_(1)
        return x * count.item()

    counts = torch.zeros(2)
    assert compiled(function, fullgraph=True)(counts, counts[1], torch.ones(1)) == 1


def test_views_that_values_or_addresses_decide():
    def draw():
        return torch.randn(9, 300)[int(torch.randint(5, ())) :][:4], torch.randint(3, ())

    check(lambda x, row: x[row].erf(), draw, replays=None)
    check(lambda x, row: x.as_strided([300], [1], 300).erf(), draw, replays=False)


def test_a_compiled_function_inside_a_custom_operator():
    inner = compiled(lambda x: x.mul_(2).erf())

    @torch.library.custom_op("compile_test::nested", mutates_args=())
    def nested(x: torch.Tensor) -> torch.Tensor:
        return inner(x.clone())

    nested.register_fake(torch.empty_like)
    fast = compiled(lambda x: nested(x.exp()))
    for x in [rows() for _ in range(CALLS)]:
        assert_same(fast(x), switched(lambda x: (x.exp() * 2).erf(), x))
    assert len(programs()) == 2


def test_copies_and_pickles_of_a_compiled_model():
    fast, x = compiled(layers()), rows()
    for twin in copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)):
        assert_same(twin(x), fast(x))


def test_a_hook_that_is_added_later():
    model, x = nn.Sequential(nn.Tanh()), rows()
    fast = compiled(model)
    before = fast(x)
    with model[0].register_forward_hook(lambda layer, args, result: -result):
        assert_same(fast(x), -before)
    assert_same(fast(x), before)


def test_python_floats_that_change():
    def function(x, factor):
        return (x * factor).tanh()

    fast, x = compiled(function), rows(torch.bfloat16)
    for factor in [0.1, 0.3, 0.0, -0.0] * CALLS:
        assert_same(fast(x, factor), switched(function, x, factor))
    assert programs()


def test_random_numbers_come_from_the_same_stream():
    def function(x):
        return functional.dropout(x + torch.randn(300), 0.5) * torch.rand_like(x)

    fast, x = compiled(function), rows()
    torch.manual_seed(1)
    actual = [fast(x) for _ in range(CALLS)], torch.get_rng_state()
    torch.manual_seed(1)
    assert_same(actual, ([switched(function, x) for _ in range(CALLS)], torch.get_rng_state()))
    assert programs()


def test_code_between_graphs():
    lstm = nn.LSTM(300, 16)

    @torch.compiler.disable
    def between(x):
        return x.erf().sigmoid_().sum(1)

    def function(x):
        y = between(x.tanh())
        return y.exp() if y.sum() > 0 else y.erf()

    check(function, rows)
    assert len(programs()) == 3
    check(lambda x: lstm(x)[0].erf(), rows, replays=None)


def test_beyond_the_limit_of_recompilations():
    def function(x, name):
        return getattr(x, name)()

    fast, x = compiled(function), rows()
    with torch._dynamo.config.patch(recompile_limit=1):
        for name in "exp", "erf":
            assert_same(fast(x, name), switched(function, x, name))


def test_higher_order_operators():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x.erf(), lambda x: x.tanh(), [x])

    check(function, rows, replays=False)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_fast_paths_of_transformer_layers():
    layer = nn.TransformerEncoderLayer(32, 4, 300, batch_first=True, activation="gelu").eval()
    padding = torch.arange(5) >= torch.tensor([[5], [3]])

    def function(x):
        return layer(x, src_key_padding_mask=padding), layer.self_attn(x, x, x)

    check(function, lambda: torch.randn(2, 5, 32), fullgraph=True)
    encoder = nn.TransformerEncoder(layer, 1).eval()  # whose nested tensors leave 0 in the padding
    check(lambda x: encoder(x, None, padding), lambda: torch.randn(2, 5, 32), replays=None)


@pytest.mark.skipif(torch.__version__ < "2.13", reason="Dynamo always rewrites these")
def test_operators_that_dynamo_would_rewrite():
    check(lambda x: x.exp().addcmul_(x, x, value=0.3).addcdiv_(x, x + 9, value=0.7), rows)


def test_functions_that_dynamo_always_rewrites():
    def function(x, count):
        return torch.addcdiv(x, x, x + 9, value=0.7), torch.full([3], count)

    check(function, lambda: (rows(), torch.randint(9, ())), replays=None)


def test_numpy_keeps_its_own_bits():
    def function(x):
        return np.sqrt(3) * x.half(), torch.from_numpy(np.exp(x.numpy()).sum(1)).erf()

    check(function, rows, replays=None)


@pytest.mark.parametrize("kind", [np.float64, np.float32, np.int64])
def test_numpy_values_that_change_between_calls(kind):
    def function(x, scale, table):
        return scale * x.half(), x.abs() ** (scale / 3), x[..., : len(table)] * torch.tensor(table)

    sizes = iter(range(3, 99))
    check(function, lambda: (rows(), kind(n := next(sizes)), np.full(n, kind(n))), replays=None)


def test_other_backends_still_trace_numpy():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled(lambda x: x.erf())(rows())
    torch.compile(lambda x, s: np.sqrt(s) * x, backend=backend, fullgraph=True)(rows(), np.int8(4))
    assert len(graphs) == 1


def test_functions_that_would_run_after_the_call_are_refused():
    def stream(x):
        yield x.erf()

    async def serve(x):
        return x.erf()

    for function in stream, serve:
        with pytest.raises(TypeError, match="generator or an async function"):
            compiled(function)


def test_autocast():
    model = layers()
    with torch.autocast("cpu"):
        check(model, rows, replays=False)
    check(torch.autocast("cpu")(model.forward), rows, replays=False)


def test_gradients():
    model, x = layers(), rows()
    with torch.enable_grad():
        fast = check(model, rows, replays=False)
        ours, theirs = (
            torch.autograd.grad(each(x).square().sum(), model.parameters())
            for each in (fast, model)
        )
        torch.testing.assert_close(ours, theirs)
        torch.compiler.reset()
        fast = check(model.requires_grad_(False), rows)
        model.requires_grad_(True)
        assert fast(x).grad_fn is not None
        values = torch.linalg.svdvals
        check(torch.no_grad()(lambda x: (model(x), values(model[2].weight))), rows)


@pytest.mark.filterwarnings("ignore:Using `torch.compile")
def test_under_a_dispatch_mode():
    model, x = layers(), rows()
    fast = compiled(model)
    with FlopCounterMode(display=False) as counter:
        actual = fast(x)
    assert counter.get_total_flops() > 0
    with twt.enabled(), FlopCounterMode(display=False):
        assert_same(actual, model(x))


def test_nothing_else_in_the_process_changes():
    x, seen = rows(), []
    plain = x.erf()

    @torch.compiler.disable
    def look():
        thread = threading.Thread(target=lambda: seen.append(x.erf()))
        thread.start()
        thread.join()
        seen.append(twt.is_enabled())

    @compiled
    def function(x, fails):
        look()
        return x.erf()[9 if fails else 0]

    twt.disable()
    function(x, False)
    assert_same(seen, [plain, False])
    with pytest.raises(Exception, match="out of bounds"):
        function(x, True)
    assert_same(x.erf(), plain)
    assert_same(torch.compile(lambda x: x.erf(), backend="eager")(x), plain)
    assert not (INSTALLED and is_only_thread())


def test_thread_counts_get_programs_of_their_own():
    model, x = nn.Linear(300, 500), torch.randn(64, 300)
    fast, expected = compiled(model), switched(model, x)
    fast(x)
    for count in 1, 2:
        tw.set_num_threads(count)
        for _ in range(CALLS):
            assert_same(fast(x), expected)
        assert len(programs()) == count


def test_audit_names_what_it_names_for_the_plain_model():
    model = layers()

    def function(x):
        return model(x).cumprod(-1)

    assert twt.audit(compiled(function), rows()) == ["aten::cumprod"]
    assert twt.audit(check(function, rows), rows()) == ["aten::cumprod"]


def test_modes_and_options():
    check(lambda x: x.erf(), rows, mode="reduce-overhead")
    for name, wrong in ("mode", "quick"), ("options", {"max_autotune": True}):
        with pytest.raises(Exception, match=f"{name} m.* got"):
            compiled(lambda x: x.exp(), **{name: wrong})(rows())


def test_a_wrapped_backend_is_refused():
    backend = torch._dynamo.lookup_backend("tilewise")
    with pytest.raises(Exception, match=r"given to torch\.compile itself"):
        torch.compile(lambda x: x.erf(), backend=lambda *args: backend(*args))(rows())
