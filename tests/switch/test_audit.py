"""`audit` names what escapes the promise."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import run_python

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt

flex_attention = pytest.importorskip("torch.nn.attention.flex_attention").flex_attention
F = torch.nn.functional

REPEATED = torch.tensor([1, -3])
NAMED = [
    ("aten::cumprod", lambda x: x.cumprod(0)),
    ("aten::add", lambda x: torch.add(x, x, alpha=0.3)),
    ("aten::rsqrt", lambda x: x.bfloat16().rsqrt()),
    ("aten::arange", lambda x: torch.arange(0, 1, 0.01)),
    ("aten::index_put_", lambda x: x.clone().index_put_((torch.tensor([0]),), x[0], True)),
    ("aten::mul", lambda x: torch.complex(x, x) * 1j),
    ("aten::mm", lambda x: x.to_sparse() @ x),
    ("aten::exp", lambda x: torch.arange(3).exp()),
    ("aten::addmv_", lambda x: torch.mv(x.cfloat(), x[0].cfloat())),
    ("aten::linalg_vector_norm", lambda x: torch.linalg.vector_norm(x, 2.5)),
    ("aten::div", lambda x: x.bfloat16() / (x > 0).sum(1, keepdim=True)),
    ("aten::floor_divide", lambda x: x.bfloat16() // x[:, :1].bfloat16()),
    ("aten::mul_", lambda x: x.half().mul_(torch.arange(4))),
    ("aten::native_batch_norm", lambda x: torch.native_batch_norm(x, *[None] * 4, True, 0.1, 0.1)),
    (
        "aten::grid_sampler_2d",
        lambda x: torch.grid_sampler(x[None, None], x.view(1, 2, 4, 2), 0, 0, True),
    ),
    (
        "aten::scaled_dot_product_attention",
        lambda x: F.scaled_dot_product_attention(x, x, x, None, 0.5),
    ),
    ("aten::linear", lambda x: F.linear(x, x, x[:1, 0])),
    ("aten::linalg_multi_dot", lambda x: torch.linalg.multi_dot([x, x, x])),
    ("aten::linalg_multi_dot", lambda x: torch.linalg.multi_dot([x, x, x], out=x.clone())),
    ("aten::linalg_vecdot", lambda x: torch.linalg.vecdot(x, x)),
    ("aten::tensordot", lambda x: torch.inner(x, x[0])),
    ("aten::einsum", lambda x: torch.ops.aten.einsum("bi,ij,jk", [x, x, x], path=[1, 2, 0, 1])),
    ("aten::index_put_", lambda x: x.clone().__setitem__(REPEATED, x[:2])),
    ("aten::index_put_", lambda x: x.clone().__setitem__((slice(None), REPEATED), x[:, :2])),
    ("aten::index_copy", lambda x: x.index_copy(0, REPEATED % 4, x[:2])),
    ("aten::arange", lambda x: torch.arange(9, dtype=torch.bfloat16)),
    ("aten::arange", lambda x: torch.arange(2.0**24, 2**24 + 99)),
    ("aten::_to_copy", lambda x: (x - 2).to(torch.uint8)),
    ("higher_order::cond", lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))),
    ("higher_order::flex_attention", lambda x: flex_attention(*[x[None, None]] * 3)),
    ("torch.compile", lambda x: torch.compile(lambda x: x + 1, backend="eager", fullgraph=True)(x)),
]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(("name", "function"), NAMED)
@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_what_is_not_ours_is_named(name, function, mode):
    with mode():
        assert name in twt.audit(function, torch.rand(4, 4))


def test_with_gradients_too():
    x = torch.rand(4, 4, requires_grad=True)
    assert twt.audit(torch.linalg.multi_dot, [x, x, x]) == ["aten::linalg_multi_dot"]
    assert twt.audit(F.scaled_dot_product_attention, x, x, x) == ["aten::_safe_softmax"]


def test_the_order_that_opt_einsum_chooses_is_named():
    pytest.importorskip("opt_einsum")
    x = torch.rand(4, 4)
    assert twt.audit(torch.einsum, "bi,ij,jk->bk", x, x, x) == ["aten::einsum"]
    with torch.backends.opt_einsum.flags(enabled=False):
        assert twt.audit(torch.einsum, "bi,ij,jk->bk", x, x, x) == []


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_attention_with_a_broadcast_query_is_served_or_named(mode):
    q, k = torch.randn(1, 4, 1, 64), torch.randn(3, 4, 50, 64)
    attend = F.scaled_dot_product_attention
    with mode(), twt.enabled():
        assert twt.audit(attend, q, k, k) or torch.equal(
            attend(q, k, k)[:1], attend(q, k[:1], k[:1])
        )


def test_work_that_is_handed_to_another_thread_is_named():
    x, named = torch.rand(4), ["other threads or processes"]

    def in_a_new_thread():
        thread = threading.Thread(target=x.tan)
        thread.start()
        thread.join()

    assert twt.audit(in_a_new_thread) == named
    assert twt.audit(lambda: queue.Queue().put(x)) == named
    assert twt.audit(lambda: queue.SimpleQueue().put(x)) == named
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):  # the second time, its thread is there already
            assert twt.audit(lambda: pool.submit(x.tan).result()) == named
        assert twt.audit(x.exp) == []


@pytest.mark.stress
def test_a_progress_bar_is_not_named_and_a_profiler_goes_on():
    run_python("""
        import cProfile, pstats, torch, tilewise.torch as twt
        from concurrent.futures import ThreadPoolExecutor
        try:
            from tqdm import tqdm
        except ImportError:
            tqdm = iter
        def afterwards(): pass
        with cProfile.Profile() as profile:
            assert twt.audit(lambda: [x.exp() for x in tqdm(torch.ones(3))]) == []
            afterwards()
        assert "afterwards" in pstats.Stats(profile).get_stats_profile().func_profiles
        with ThreadPoolExecutor(1) as pool:
            assert twt.audit(lambda: list(tqdm(pool.map(abs, [1]))))
    """)


def test_an_override_that_was_defined_too_late_is_named(monkeypatch):
    from tilewise.torch._switch import registry

    twt.enable()
    monkeypatch.setitem(registry.OVERRIDES, "aten::tan", torch.clone)
    assert twt.audit(torch.tan, torch.ones(2)) == ["aten::tan"]


@pytest.mark.stress
def test_flushing_subnormals_is_named():
    run_python("""
        import torch, tilewise.torch as twt
        x, named = torch.ones(100_000), ["torch.set_flush_denormal"]
        def flushing():
            torch.set_flush_denormal(True)
            x * 2
            torch.set_flush_denormal(False)
        torch.set_num_threads(1)
        assert twt.audit(flushing) == named
        assert twt.audit(x.neg) == []
        torch.set_num_threads(5)
        flushing()  # with libgomp, the workers that it starts go on flushing
        some_flush = not (x * 2.0**-100 * 2.0**-40).all()
        assert twt.audit(x.neg) == named * some_flush
    """)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_ours_exact_and_integer_operators_are_not(mode):
    def work(x, *, counts):
        y = torch.cat([F.linear(x, x).tanh(), x.T.relu() * 2 - 1]) ** 2
        y[torch.tensor([0, 2])], y[y > 1] = x[:2], 1
        y = torch.tensordot(y, torch.linalg.multi_dot([x, x]), 1).bfloat16() * (counts > 1).long()
        return F.dropout(y / y.max(), training=False).half(), counts.cumsum(0) @ counts

    with mode():
        assert twt.audit(work, torch.rand(4, 4), counts=torch.arange(4)) == []


def test_the_function_runs_once_and_the_names_are_sorted():
    x, calls = torch.rand(4), []

    def work(function):
        calls.append(function)
        x.tan(), x.cumprod(0), x.tan()

    assert twt.audit(work, function=1) == ["aten::cumprod", "aten::tan"]
    assert calls == [1]
    with pytest.raises(ZeroDivisionError):
        twt.audit(lambda: 1 / 0)
    assert torch.special.ndtr(torch.tensor(-10.0)) == 0, "the switch stayed on"
    with pytest.raises(TypeError, match="function must be callable, got Tensor"):
        twt.audit(x)
