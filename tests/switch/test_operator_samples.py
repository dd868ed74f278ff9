"""With the switch on, PyTorch's own operator samples give what they give with it off."""

import warnings
from functools import cache, partial
from itertools import islice

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt

pytest.importorskip("expecttest", reason="PyTorch's samples need expecttest")

SERVED = """
    acosh addbmm addmm addmv asinh atanh baddbmm bmm cos dot einsum erf erfc erfinv exp expm1 log
    log1p matmul mm mv nn.functional.gelu nn.functional.linear nn.functional.silu sigmoid sin
    special.log_ndtr special.ndtr special.ndtri sqrt tanh vdot
    log_softmax logsumexp mean native_layer_norm nn.functional.layer_norm nn.functional.rms_norm
    softmax sum cumsum log2 nn.functional.softplus pow
    nn.functional.adaptive_avg_pool2d nn.functional.adaptive_avg_pool3d nn.functional.avg_pool2d
    nn.functional.avg_pool3d nn.functional.upsample_bilinear nn.functional.upsample_nearest
    nn.functional.conv1d nn.functional.conv2d nn.functional.conv3d nn.functional.conv_transpose1d
    nn.functional.conv_transpose2d nn.functional.conv_transpose3d
""".split()  # noqa: SIM905
PARTLY_SERVED = """
    std std_mean var var_mean __rpow__ linalg.vector_norm norm nn.functional.normalize
    nn.functional.scaled_dot_product_attention torch.ops.aten._safe_softmax.default
    histc index_add nn.functional.cosine_similarity nn.functional.nll_loss
    nn.functional.group_norm nn.functional.instance_norm
""".split()  # noqa: SIM905
DTYPES = [torch.float32, torch.bfloat16, torch.float64, torch.float16, torch.int64, torch.complex64]
# Relative to the largest value of a result. They allow for PyTorch's rounding of partial results.
TOLERANCES = {torch.float64: 1e-12, torch.bfloat16: 0.04, torch.float16: 0.005}

each_operator = pytest.mark.parametrize("name", SERVED + PARTLY_SERVED)
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _quick_samples(monkeypatch):
    """Each request for samples would search the whole stack for a unittest case."""
    for module in ("common_utils", "opinfo.core"):
        monkeypatch.setattr(f"torch.testing._internal.{module}.extract_test_fn", lambda: None)


@cache
def operators():
    from torch.testing._internal.common_methods_invocations import op_db

    return {info.name: info for info in op_db if not info.variant_test_name}


def outcome(call):
    """The results as a list, or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except Exception as error:
            return (type(error), str(error).partition("\n")[0]), []
    results = list(result) if isinstance(result, tuple) else [result]
    return results, [warning.category for warning in caught]


def assert_like_pytorch(calls):
    assert calls
    theirs = [outcome(call) for call in calls]
    with twt.enabled():
        ours = [outcome(call) for call in calls]
    for call, (actual, warned), (expected, due) in zip(calls, ours, theirs, strict=True):
        if isinstance(expected, tuple) or isinstance(actual, tuple):
            assert actual == expected, call
            continue
        assert set(warned) <= set(due), call
        for x, y in zip(actual, expected, strict=True):
            assert_alike(x, y, call)


def assert_alike(x, y, call):
    assert (x.dtype, x.shape, x.requires_grad) == (y.dtype, y.shape, y.requires_grad), call
    assert not x.numel() or steps(x) == steps(y), call
    if not torch.equal(x, y):
        tolerance = TOLERANCES.get(y.dtype, 2e-5)
        scale = max(float(y.detach().abs().nan_to_num(0, 0).max()), 1)
        assert torch.allclose(x, y, 0, tolerance * scale, equal_nan=True), call


def steps(x):
    return [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1]


def run(function, sample, **extra):
    return function(sample.input, *sample.args, **sample.kwargs, **extra)


def run_in_place(function, sample):
    x = sample.input.clone()
    assert function(x, *sample.args, **sample.kwargs) is x
    return x, torch.tensor(x._version > 0)


def run_into(function, sample, make_out):
    result = run(function, sample)
    out = make_out(result)
    assert run(function, sample, out=out) is out
    return out.to(result.dtype), torch.tensor(out._version > 0)


def gradients(function, sample):
    inputs = [x for x in (sample.input, *sample.args) if getattr(x, "requires_grad", False)]
    result = run(function, sample)
    result = result[0] if isinstance(result, tuple) else result
    weights = torch.linspace(1, 2, result.numel(), dtype=result.dtype).view(result.shape)
    return torch.autograd.grad(result, inputs or list(sample.input), weights)


@each_operator
@pytest.mark.parametrize(
    "dtypes",
    [DTYPES[:2], pytest.param(DTYPES[2:], marks=pytest.mark.stress)],
    ids=["main", "others"],
)
def test_results(name, dtypes):
    info = operators()[name]
    calls = []
    for dtype in dtypes:
        samples = list(info.sample_inputs("cpu", dtype)) if can_sample(info, dtype) else []
        samples = samples if dtype is torch.float32 else samples[::3]
        calls += [partial(run, info.op, x) for x in samples]
        calls += [partial(run, info.op, x.noncontiguous()) for x in samples[::2]]
    assert_like_pytorch(calls)


def can_sample(info, dtype):
    """A float that PyTorch refuses is tried too, for the error."""
    return dtype.is_floating_point or info.supports_dtype(dtype, "cpu")


@each_operator
def test_in_place_out_and_errors(name):
    info = operators()[name]
    samples = list(info.sample_inputs("cpu", torch.float32))
    calls = [partial(run, info.op, samples[0])]
    if info.inplace_variant:
        calls += [partial(run_in_place, info.inplace_variant, x) for x in samples]
    outs = [
        lambda y: torch.full_like(y, torch.nan),
        lambda y: y.new_empty(0),
        lambda y: y.new_zeros(y.numel() + 1),
        lambda y: y.double(),
        lambda y: y.long(),
    ]
    if not name.endswith((".gelu", ".avg_pool3d")):  # PyTorch's own fill a strided `out` wrongly
        outs.append(lambda y: y.new_zeros((*y.shape, 2))[..., 0])
    if info.supports_out:
        chosen = samples[:: len(samples) // 8 + 1]
        calls += [partial(run_into, info.op, x, out) for x in chosen for out in outs]
    if info.error_inputs_func and name != "__rpow__":  # which returns NotImplemented
        calls += [partial(run, info.op, x.sample_input) for x in info.error_inputs("cpu")]
    assert_like_pytorch(calls)


@pytest.mark.stress
@each_operator
def test_gradients(name):
    info = operators()[name]
    samples = list(info.sample_inputs("cpu", torch.float64, requires_grad=True))
    assert_like_pytorch(
        [partial(gradients, info.op, x) for x in samples[:: len(samples) // 12 + 1]]
    )


@pytest.mark.parametrize("name", SERVED)
def test_the_samples_reach_our_kernels(name):
    info = operators()[name]
    samples = list(info.sample_inputs("cpu", torch.float32))
    with twt.enabled():
        assert [x for x in samples[:: len(samples) // 20 + 1] if twt.audit(run, info.op, x)] == []


@pytest.mark.stress
def test_every_other_operator_still_runs():
    """Many call the replaced operators from C++, forwards or backwards."""
    from torch.testing._internal.common_methods_invocations import op_db

    calls = []
    for info in op_db:
        if info.supports_dtype(torch.float32, "cpu"):
            samples = info.sample_inputs("cpu", torch.float32, requires_grad=info.supports_autograd)
            for sample in islice(samples, 0, 12, 3):
                calls += [(info.name, partial(how, info.op, sample)) for how in (run, gradients)]

    def errors():
        outcomes = [(name, outcome(call)[0]) for name, call in calls]
        return [(name, result) for name, result in outcomes if isinstance(result, tuple)]

    expected = errors()
    assert len(expected) < len(calls) / 3
    with twt.enabled():
        assert errors() == expected
