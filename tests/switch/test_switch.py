"""Turning the switch on and off, and living beside the rest of PyTorch."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewise as tw
from support import assert_same_bits, run_python
from tilewise._function_table import FUNCTIONS

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt
from tilewise.torch._switch import registry as _switch

F = torch.nn.functional
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def is_on():
    """PyTorch's own ndtr is 0 this far out."""
    is_ours = bool(torch.special.ndtr(torch.tensor(-10.0)) > 0)
    assert twt.is_enabled() == is_ours
    return is_ours


@pytest.mark.stress
def test_importing_changes_nothing_and_disabling_restores_everything():
    run_python("""
        import warnings, torch
        warnings.simplefilter("error")
        def tables():
            names = [x for x in torch._C._dispatch_get_all_op_names() if x.startswith("aten::")]
            return {x: torch._C._dispatch_dump_table(x) for x in names}
        before = tables()
        import tilewise.torch as twt
        assert tables() == before
        twt.enable()
        assert tables() != before
        twt.disable()
        assert tables() == before
        twt.enable()  # and Python exits cleanly with the switch on
    """)


def test_nesting():
    twt.disable()
    with twt.enabled():
        with twt.enabled():
            twt.disable()
            assert not is_on()
        assert is_on()
    assert not is_on()
    twt.enable()
    twt.enable()
    with twt.enabled():
        pass
    assert is_on()
    twt.disable()
    with pytest.raises(KeyError), twt.enabled():
        raise KeyError
    assert not is_on()


def test_blocks_that_overlap_in_two_threads():
    entered, left = threading.Event(), threading.Event()

    def later():
        with twt.enabled():
            entered.set()
            assert left.wait(60)
            return is_on()

    with ThreadPoolExecutor(1) as pool:
        with twt.enabled():
            still_on = pool.submit(later)
            assert entered.wait(60)
        left.set()
        assert still_on.result()
    assert not is_on()


@pytest.mark.stress
def test_toggling_beside_threads_that_run_a_model():
    run_python("""
        import sys, threading, time, torch, tilewise.torch as twt
        from concurrent.futures import ThreadPoolExecutor
        torch.set_num_threads(1)
        sys.setswitchinterval(1e-5)
        layers = [torch.nn.Linear(300, 64), torch.nn.GELU(), torch.nn.LayerNorm(64)]
        model, x = torch.nn.Sequential(*layers), torch.randn(32, 300)
        twt.pack_weights(model)
        expected, table = model(x), lambda: torch._C._dispatch_dump_table("aten::linear")
        before, running, done = table(), threading.Barrier(3), threading.Event()
        def serve(mode):
            running.wait()
            with mode():
                while not done.is_set():
                    assert torch.allclose(model(x), expected, atol=1e-4)
        with ThreadPoolExecutor(2) as pool:
            jobs = [pool.submit(serve, mode) for mode in (torch.enable_grad, torch.inference_mode)]
            running.wait()
            for _ in range(500):
                with twt.enabled():
                    time.sleep(1e-4)
                time.sleep(1e-4)
            done.set()
            assert [job.result() for job in jobs] == [None, None]
            assert torch.equal(model(x), expected)
        twt.disable()
        assert table() == before
    """)


def test_an_old_pytorch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1+cpu"))
    for call in (twt.enable, lambda: twt.pack_weights(small_model()), lambda: twt.audit(print)):
        with pytest.raises(RuntimeError, match=r"needs PyTorch 2\.10 or later, got 2\.9\.1"):
            call()


def test_an_operator_of_another_namespace(monkeypatch, alone):
    global library  # if it is deleted, PyTorch 2.10 can no longer list its operators
    library = torch.library.Library("switch_test", "DEF")
    library.define("double(Tensor x) -> Tensor")
    library.impl("double", lambda x: x + x, "CPU")
    monkeypatch.setattr(_switch, "OVERRIDES", {})

    @_switch.overrides("switch_test::double", "switch_test::undefined")
    def zeros_for_vectors(x):
        if x.ndim != 1:
            raise _switch.Unsupported
        return torch.zeros_like(x)

    with twt.enabled():
        assert torch.ops.switch_test.double(torch.ones(1)) == 0
        assert torch.ops.switch_test.double(torch.ones(())) == 2
    assert torch.ops.switch_test.double(torch.ones(1)) == 2


SPELLINGS = {
    "gelu": F.gelu,
    "gelu_tanh": lambda x, **out: F.gelu(x, approximate="tanh", **out),
    "silu": torch._C._nn.silu,
    "softplus": F.softplus,
}


@pytest.mark.parametrize("name", [x.name for x in FUNCTIONS if x.arity == 1 and x.is_public])
def test_each_function_has_our_bits(name):
    function = SPELLINGS.get(name) or getattr(torch, name, getattr(torch.special, name, None))
    if name in ("erfcinv", "ndtri_exp"):
        assert function is None
        return
    twt.enable()
    for dtype in FLOATS[2:] if name in ("ndtri", "log_ndtr") else FLOATS:
        x = torch.linspace(-3, 3, 1000, dtype=dtype).view(50, 20).T
        results = [function(x), function(x, out=x.new_zeros(20, 50, 2)[..., 0])]
        if hasattr(x, f"{name}_"):
            results.append(getattr(x.clone(), f"{name}_")())
        for result in results:
            torch.testing.assert_close(result, getattr(tw, name)(x), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_sqrt_is_correctly_rounded(dtype, target):
    """A root in float64 can be rounded again to any narrower float without harm."""
    integers = getattr(torch, f"int{8 * dtype.itemsize}")
    x = torch.randint(-(2**62), 2**62, (20_001,)).mul(2).to(integers).view(dtype)
    x[:3] = torch.tensor([0.0, -0.0, torch.inf])
    with np.errstate(invalid="ignore"):
        expected = torch.from_numpy(np.sqrt(x.double().numpy())).to(dtype)
    assert twt.audit(x.sqrt) == []
    with twt.enabled():
        assert_same_bits(x.sqrt().double(), expected.double())


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_product_has_our_bits(dtype):
    x, w, bias = (torch.randn(shape).to(dtype) for shape in [(4, 3, 600), (20, 600), (20,)])
    plain, biased = tw.matmul(x, w.T), tw.matmul(x, w.T, bias=bias)
    twt.enable()
    assert torch.equal(x @ w.T, plain)
    assert torch.equal(torch.einsum("btk,nk->btn", x, w), plain)
    assert torch.equal(torch.bmm(x, w.T.expand(4, -1, -1)), plain)
    assert torch.equal(w @ x[1, 2], plain[1, 2])
    assert torch.equal(w[5] @ x[1, 2], plain[1, 2, 5])
    assert torch.equal(torch.addmm(bias, x[1], w.T), biased[1])
    assert torch.equal(torch.baddbmm(bias, x, w.T.expand(4, -1, -1)), biased)
    assert torch.equal(F.linear(x[:, 1:], w, bias), biased[:, 1:])
    assert torch.equal(F.linear(x[1, 2], w, bias), biased[1, 2])


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_row_function_has_our_bits(dtype):
    x, weight, bias = (torch.randn(shape).to(dtype) for shape in [(5, 70, 90), (90,), (90,)])
    twt.enable()
    assert torch.equal(x.sum(1), tw.sum(x, 1))
    assert torch.equal(x.softmax(1), tw.softmax(x, 1))
    assert torch.equal(x.log_softmax(-1), tw.log_softmax(x))
    assert torch.equal(F.layer_norm(x, [90], weight, bias), tw.layer_norm(x, weight, bias))
    assert torch.equal(F.rms_norm(x, [90], weight, 1e-6), tw.rms_norm(x, weight))
    assert torch.equal(F.scaled_dot_product_attention(x, x, x), tw.attention(x, x, x))
    for reduce in (torch.sum, torch.linalg.vector_norm):
        assert torch.equal(reduce(F.pad(x, (0, 200, 0, 9, 0, 1))), reduce(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_attention_on_transposed_grouped_heads(dtype, needs_gradient):
    q, k, v = (torch.randn(2, 9, heads, 16).to(dtype).transpose(1, 2) for heads in (4, 2, 2))
    mask = torch.rand(2, 1, 9, 9) < 0.7
    mask[0, 0, 3] = False
    q.requires_grad_(needs_gradient)

    def attend():
        result = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
        return (result, *torch.autograd.grad(result.sum(), q)) if needs_gradient else (result,)

    expected = attend()
    with twt.enabled():
        actual = attend()
    assert torch.equal(actual[0], tw.attention(q.detach(), k, v, mask=mask))
    tolerance = 8 * torch.finfo(dtype).eps
    torch.testing.assert_close(actual, expected, check_stride=True, atol=tolerance, rtol=tolerance)


def test_a_product_into_its_own_operand():
    a = torch.randn(300, 300)
    expected = tw.matmul(a, a) + a
    with twt.enabled():
        assert torch.equal(a.addmm_(a, a), expected)


def test_a_power_of_a_number_is_correctly_rounded_here():
    exponents = torch.cat([torch.arange(64) / 64, torch.tensor([2, 99, -99, torch.inf])])
    with twt.enabled():
        assert torch.equal(10000**exponents, (10000 ** exponents.double()).float())


def test_results_are_ordinary_tensors():
    a = torch.ones(2, 2)
    with twt.enabled(), torch.device("meta"):
        for result in (a @ a, F.linear(a, a), a.exp(), a.sum(0), a.softmax(0)):
            assert result.is_cpu
            assert not result._is_view()
            assert result.resize_(100).numel() == 100
        with torch.inference_mode():
            assert (a @ a).is_inference()


def test_lazy_and_unusual_tensors():
    a = torch.randn(4, 4)
    negated = torch.complex(a, a).conj().imag
    calls = [
        lambda: negated @ a,
        lambda: F.linear(negated, a),
        lambda: negated.tanh(),
        lambda: F.linear(a.to_sparse(), a),
        lambda: torch._efficientzerotensor(4, 4) @ a,
        lambda: a.view(*[1] * 70, 16).exp().flatten(),
        lambda: F.linear(
            torch.nested.as_nested_tensor([a, a[:2]], layout=torch.jagged), a
        ).values(),
    ]
    expected = [call() for call in calls]
    twt.enable()
    torch.testing.assert_close([call() for call in calls], expected)


def small_model():
    layers = [torch.nn.Linear(300, 32), torch.nn.GELU(), torch.nn.LayerNorm(32)]
    return torch.nn.Sequential(*layers, torch.nn.RMSNorm(32), torch.nn.Linear(32, 4))


def test_autocast():
    layer, x = torch.nn.Linear(300, 8), torch.randn(5, 300)
    with twt.enabled(), torch.no_grad():
        with torch.autocast("cpu"):
            result = layer(x)
        assert result.dtype is torch.bfloat16
        assert torch.equal(result, layer.bfloat16()(x.bfloat16()))


def test_transforms_and_forward_derivatives():
    model, x = small_model().requires_grad_(False), torch.randn(5, 300)

    def with_tangent():
        with torch.autograd.forward_ad.dual_level():
            result = model(torch.autograd.forward_ad.make_dual(x, x))
            return torch.autograd.forward_ad.unpack_dual(result).tangent

    calls = [
        with_tangent,
        lambda: torch.func.vmap(model)(x),
        lambda: torch.func.jacrev(model)(x[:2]),
        lambda: torch.func.jvp(model, (x,), (x,)),
        lambda: torch.func.functionalize(model)(x),
    ]
    expected = [call() for call in calls]
    twt.enable()
    torch.testing.assert_close([call() for call in calls], expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_graphs_hold_the_operators(mode):
    model, x, other = small_model(), torch.randn(5, 300), torch.randn(5, 300)
    twt.pack_weights(model)
    with twt.enabled(), mode():
        graphs = [torch.jit.trace(model, x), torch.export.export(model, (x,)).module()]
        graphs.append(torch.compile(model, backend="aot_eager", fullgraph=True))
        for graph in graphs:
            torch.testing.assert_close(graph(other), model(other))


def test_compile_does_not_trace_the_kernels():
    graphs, x = [], torch.randn(5, 5)

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compiler.disable(recursive=False)
    def between_graphs(x):
        return F.linear(x, x).exp()

    with twt.enabled():
        result = torch.compile(lambda x: between_graphs(x + 1), backend=backend)(x)
        assert torch.equal(result, between_graphs(x + 1))
    assert len(graphs) == 1


def test_torch_governs_the_threads_until_we_are_told():
    with twt.enabled():
        torch.set_num_threads(1)
        assert tw.get_num_threads() == 1
        tw.set_num_threads(2)
        assert (tw.get_num_threads(), torch.get_num_threads()) == (2, 1)


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_unusual_arguments_get_pytorchs_results(mode):
    x, images, wide = torch.randn(4, 5), torch.randn(2, 3, 4, 5), torch.randn(1, 1, 2, 70000)
    calls = [
        lambda: F.rms_norm(x.T, [4]),
        lambda: F.rms_norm(images.permute(3, 0, 1, 2), [4]),
        lambda: F.rms_norm(images.to(memory_format=torch.channels_last), [5]),
        lambda: F.rms_norm(x, [5], eps=-99.0),
        lambda: F.layer_norm(x, [5], eps=-99.0),
        lambda: torch.tensor([[1e5, -9e4]]).mean(1, dtype=torch.float16),
        lambda: torch.tensor([[1e5, -9e4]]).bfloat16().mean(1, dtype=torch.float16),
        lambda: torch.tensor([[1e5, -9e4]]).double().mean(dtype=torch.float16),
        lambda: torch.tensor([[1e5, -9e4]]).sum(1, dtype=torch.float16),
        lambda: F.scaled_dot_product_attention(wide, wide, wide),
    ]
    with mode():
        expected = [call() for call in calls]
        twt.enable()
        actual = [call() for call in calls]
    torch.testing.assert_close(actual, expected, equal_nan=True, check_stride=True)


def test_shapes_at_and_beyond_numpys_limits():
    deep, hollow = torch.randn([1] * 63 + [3]), torch.empty(0, 2**31, 2**31)
    expected = deep.softmax(-1).flatten()
    twt.enable()
    torch.testing.assert_close(deep.softmax(-1).flatten(), expected)
    assert hollow.sum(1).shape == (0, 2**31)
    assert hollow.tanh().shape == hollow.shape
    with pytest.raises(RuntimeError, match="overflow"):
        torch.ones(1).expand(2**31, 2**30).tanh()


@pytest.mark.parametrize("flash", [True, False])
def test_attention_is_laid_out_as_pytorchs(flash):
    q, k = torch.randn(2, 9, 4, 16).transpose(1, 2), torch.randn(2, 2, 40, 16)
    mask = torch.rand(2, 1, 9, 40) < 0.7
    cases = [(q, k, k), (q, k, k, mask), (q[:, :, :1], k, k), (q, k, k[..., :8]), (q, k[:1], k[:1])]
    cases += [(q, k.mT.contiguous().mT, k), (q[..., :1], k[..., :1], k[..., :1])]
    backends = torch.nn.attention.SDPBackend
    with torch.nn.attention.sdpa_kernel([backends.MATH] + [backends.FLASH_ATTENTION] * flash):
        expected = [F.scaled_dot_product_attention(*x, enable_gqa=True) for x in cases]
        twt.enable()
        actual = [F.scaled_dot_product_attention(*x, enable_gqa=True) for x in cases]
    torch.testing.assert_close(actual, expected, check_stride=True)


def test_pooling_ignores_padding_on_either_side_up_to_a_block():
    tokens = torch.randn(1, 700, 48)
    twt.enable()
    for before, after in [(1, 0), (37, 5), (324, 0), (0, 3000)]:
        padded = F.pad(tokens, (0, 0, before, after))
        assert torch.equal(padded.sum(1), tokens.sum(1))
