"""`cdist`, `cosine_similarity` and `cross_entropy`."""

import math

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt

F = torch.nn.functional
DIRECT = "donot_use_mm_for_euclid_dist"
each_float = pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str
)


@each_float
@pytest.mark.parametrize(
    "options", [{}, {"compute_mode": DIRECT}, *({"p": p} for p in (0, 1, 1.5, math.inf))], ids=str
)
def test_a_distance_is_accurate_and_depends_only_on_its_rows(options, dtype):
    a, b = torch.randn(2, 1, 30, 70, dtype=dtype), torch.randn(3, 90, 70, dtype=dtype)
    exact = torch.cdist(a.double(), b.double(), options.get("p", 2), DIRECT)
    twt.enable()
    result = torch.cdist(a, b, **options)
    torch.testing.assert_close(result, exact.to(dtype), rtol=8 * torch.finfo(dtype).eps, atol=0)
    assert torch.equal(torch.cdist(a[1, 0, 7:8], b[2, 80:], **options), result[1, 2, 7:8, 80:])
    assert twt.audit(torch.cdist, a, b, **options) == []


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(torch.float32, x) for x in (1, 1e-30, 1e30)]
    + [(torch.float64, x) for x in (1, 1e-200, 1e200)],
)
def test_close_rows_do_not_cancel(dtype, scale):
    spreads = torch.logspace(0, -7, 600, dtype=torch.float64)[:, None]
    x = ((1 + spreads * torch.randn(600, 8)) * scale).to(dtype)
    zoom = 2.0 ** -round(math.log2(scale))
    exact = torch.cdist(x.double() * zoom, x.double() * zoom, 2, DIRECT) / zoom
    with twt.enabled():
        result = torch.cdist(x, x)
    tolerance = torch.finfo(dtype).eps * (1 if dtype is torch.float32 else 64)
    torch.testing.assert_close(result.double(), exact, rtol=tolerance, atol=0)


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_infinities_and_nan(p):
    a, b = torch.tensor([[math.inf, 1], [math.nan, 1], [3, 1]]), torch.tensor([[0.0, 1]])
    with twt.enabled():
        result = torch.cdist(a, b, p)
    torch.testing.assert_close(result, a[:, :1], equal_nan=True)


def test_distances_with_a_gradient_are_named_and_bad_ones_refused():
    x = torch.randn(30, 4, requires_grad=True)
    assert twt.audit(torch.cdist, x, x) == ["aten::_euclidean_dist"]
    with twt.enabled(), torch.no_grad():
        assert torch.cdist(x[:0], x).shape == (0, 30)
        for a, b, p in (x, x.T, 2), (x, x, -1), (x.view(2, 15, 4), x.view(3, 10, 4), 2):
            with pytest.raises(RuntimeError):
                torch.cdist(a, b, p)


@each_float
def test_cosine_similarity(dtype):
    a, b = torch.randn(2, 30, 301, dtype=dtype)
    exact = F.cosine_similarity(a.double()[:, None], b.double(), 2)
    twt.enable()
    result = F.cosine_similarity(a[:, None], b, 2)
    assert (result - exact).abs().max() < torch.finfo(dtype).eps
    assert torch.equal(F.cosine_similarity(a[7], b[9], 0), result[7, 9])
    assert twt.audit(F.cosine_similarity, a[:, None], b, 2) == []


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("shape", [(13,), (300, 13), (9, 13, 40)], ids=str)
def test_cross_entropy(shape, reduction, dtype):
    def losses(x, weight):
        chances = x.detach().flip(-1).abs()
        cases = [(target, None, 0), (target, weight, 0), (target, weight, 0.1), (chances, None, 0)]
        options = {"reduction": reduction}
        results = [F.cross_entropy(x, t, w, label_smoothing=s, **options) for t, w, s in cases]
        return [*results, *torch.autograd.grad(results[1].sum(), x)] if x.requires_grad else results

    x, weight = torch.randn(shape, dtype=dtype), torch.rand(13, dtype=dtype)
    target = torch.randint(13, shape[:1] + shape[2:] if len(shape) > 1 else ())
    target.view(-1)[1::3] = -100
    exact = losses(x.double().detach().requires_grad_(), weight.double())
    twt.enable()
    tolerance = 8 * torch.finfo(dtype).eps
    actual = losses(x.detach().requires_grad_(), weight)
    torch.testing.assert_close(actual, exact, rtol=tolerance, atol=tolerance, check_dtype=False)
    assert twt.audit(losses, x, weight) == []


def test_ignored_targets_change_no_bit_of_a_loss():
    x, target = torch.randn(3000, 13), torch.randint(13, (3000,))
    is_kept = torch.rand(3000) < 0.7
    x[~is_kept] = math.nan
    twt.enable()
    padded = F.cross_entropy(x, target.where(is_kept, -100))
    assert torch.equal(padded, F.cross_entropy(x[is_kept], target[is_kept]))
    assert torch.equal(padded, F.cross_entropy(x, target, reduction="none")[is_kept].mean())
    assert F.cross_entropy(x, torch.full_like(target, -100)).isnan()
    for wrong in -1, 13:
        with pytest.raises(IndexError, match=f"Target {wrong} is out of bounds"):
            F.cross_entropy(x, torch.full_like(target, wrong))
