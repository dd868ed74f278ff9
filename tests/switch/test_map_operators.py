"""The norms, pooling, resizing and suppression of the switch, beside PyTorch's own."""

import random
from functools import partial

import pytest

from support import FMA_TARGETS, using_target

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise as tw
import tilewise.torch as twt

F = torch.nn.functional
FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]


def pooling(name, draw, axes):
    kernel = [draw.randint(1, 4) for _ in range(axes)]
    options = {
        "stride": [draw.randint(1, 3) for _ in range(axes)],
        "padding": [draw.randint(0, side // 2) for side in kernel],
        "ceil_mode": draw.random() < 0.5,
    }
    if name == "max":
        options["dilation"] = draw.randint(1, 2)
    else:
        options["count_include_pad"] = draw.random() < 0.5
        options |= {"divisor_override": draw.choice([None, None, 3, -2])} if axes > 1 else {}
    return partial(getattr(F, f"{name}_pool{axes}d"), kernel_size=kernel, **options)


def adaptive(draw, axes):
    size = [draw.randint(1, 9) for _ in range(axes)]
    return partial(getattr(F, f"adaptive_avg_pool{axes}d"), output_size=size)


def resizing(mode, draw, axes):
    options = {"mode": mode}
    if draw.random() < 0.5:
        # PyTorch's antialiasing repeats the first row of a result that has one column.
        options["size"] = [draw.randint(1 + axis, 40) for axis in range(axes)]
    else:
        options["scale_factor"] = [draw.choice([0.5, 0.7, 1, 1.5, 2, 3.3]) for _ in range(axes)]
    if "nearest" not in mode:
        options["mode"] = (
            ["linear", "bilinear", "trilinear"][axes - 1] if mode == "linear" else mode
        )
        options["align_corners"] = draw.random() < 0.5
        options["antialias"] = axes == 2 and draw.random() < 0.5
    return partial(F.interpolate, **options)


def per_channel(x, count):
    """Multiples of 1/8, which every float holds."""
    return (torch.arange(count * x.shape[1]).view(count, -1) % 11 + 1).to(x.dtype) / 8


def weight_norm(x):
    return torch._weight_norm(x.contiguous(), x[(slice(None), *[slice(1)] * (x.ndim - 1))].clone())


KINDS = {
    "max": partial(pooling, "max"),
    "average": partial(pooling, "avg"),
    "adaptive": adaptive,
    **{mode: partial(resizing, mode) for mode in ("nearest", "nearest-exact", "linear", "bicubic")},
    "batch": lambda *_: lambda x: F.batch_norm(x, *per_channel(x, 4)),
    "group": lambda *_: (
        lambda x: F.group_norm(x, 1 + 2 * (x.shape[1] % 3 == 0), *per_channel(x, 2))
    ),
    "instance": lambda *_: lambda x: F.instance_norm(x, None, None, *per_channel(x, 2), eps=0.1),
    "tracked": lambda *_: lambda x: F.instance_norm(x, *per_channel(x, 4), use_input_stats=False),
    "weight": lambda *_: weight_norm,
}


def cases(kind, count):
    draw = random.Random(kind)
    for _ in range(count):
        axes = 2 if kind == "bicubic" else draw.choice([1, 2, 2, 3])
        sides = [draw.randint(7, 9 if axes == 3 else 37) for _ in range(axes)]
        dtype = draw.choice(FLOATS[:2] if (kind, axes) == ("average", 3) else FLOATS)
        x = torch.randn(2, draw.choice([1, 3, 18, 67]), *sides).to(dtype)
        yield KINDS[kind](draw, axes), x


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def steps(x):
    return [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1]


@pytest.mark.parametrize("count", [8, pytest.param(60, marks=pytest.mark.stress)])
@pytest.mark.parametrize("kind", KINDS)
def test_values_strides_and_bits(kind, count):
    for function, x in cases(kind, count):
        layouts = x, channels_last(x), torch.stack([x, x], -1)[..., 0], x.mT.contiguous().mT
        # PyTorch's nearest cell can depend on the dtype. Ours is that of float32.
        exact = function(x.float() if "nearest" in kind else x.double()).double()
        strides = [steps(function(each.float())) for each in layouts]
        with twt.enabled():
            assert twt.audit(function, x) == []
            results = [function(each) for each in layouts]
            assert [steps(each) for each in results] == strides, function
            assert torch.equal(function(x[1:]), results[0][1:]), function
            for name in FMA_TARGETS if tw.target() in FMA_TARGETS else ():
                with using_target(name):
                    results.append(function(x))
        assert all(torch.equal(each, results[0]) for each in results), function
        assert results[0].dtype is x.dtype
        roundings = 1 if x.itemsize == 2 else 8 if x.itemsize == 4 else 300  # PyTorch's count too
        bound = roundings * torch.finfo(x.dtype).eps * exact.abs().max().clamp(min=1)
        assert (results[0] - exact).abs().max() <= bound, function


def test_a_maximum_keeps_nan_and_infinities(target):
    x = torch.randn(1, 20, 9, 9)
    x[0, 3, 4, 4], x[0, 19, 8, 8], x[0, 5], x[0, 7, 0, 0] = (
        torch.nan,
        torch.nan,
        -torch.inf,
        torch.inf,
    )
    expected = F.max_pool2d(x, 3, 2, 1)
    with twt.enabled():
        for each in x, channels_last(x):
            result = F.max_pool2d(each, 3, 2, 1)
            torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)


def test_group_norm_is_the_public_function():
    x, weight, bias = torch.randn(2, 6, 50), torch.randn(6), torch.randn(6)
    with twt.enabled():
        assert torch.equal(F.group_norm(x, 3, weight, bias), tw.group_norm(x, 3, weight, bias))
        assert torch.equal(F.instance_norm(x), tw.group_norm(x, 6))


@pytest.mark.parametrize("kind", [torch.nn.BatchNorm1d, torch.nn.InstanceNorm1d])
def test_training_updates_the_statistics_and_is_named(kind):
    ours, theirs = (kind(3, track_running_stats=True) for _ in range(2))
    x = torch.randn(1, 3, 9)
    with torch.no_grad():
        theirs(x)
        assert twt.audit(ours, x)
        assert twt.audit(ours.eval(), x) == []
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_gradients_through_a_frozen_network():
    nn = torch.nn
    normed = nn.utils.parametrizations.weight_norm
    layers = [
        nn.BatchNorm2d(4),
        nn.MaxPool2d(2),
        nn.GroupNorm(2, 4),
        nn.Upsample(7, None, "bicubic"),
    ]
    layers += [normed(nn.Linear(7, 7)), normed(nn.Linear(7, 7), dim=1), nn.AvgPool2d(2)]
    model = nn.Sequential(*layers, nn.InstanceNorm2d(4), nn.AdaptiveAvgPool2d(2)).double().eval()
    x = torch.randn(2, 4, 9, 9, dtype=torch.float64, requires_grad=True)

    def gradients():
        return torch.autograd.grad(model(x).pow(3).sum(), [x, *model.parameters()])

    expected = gradients()
    with twt.enabled():
        torch.testing.assert_close(gradients(), expected)


def test_an_exported_batch_norm_is_served():
    x = torch.randn(2, 3, 5)
    arguments = x, *per_channel(x, 4), 0.1, 1e-3
    function = torch.ops.aten._native_batch_norm_legit_no_training
    expected = function(*arguments)
    with twt.enabled():
        torch.testing.assert_close(function(*arguments), expected)
        assert twt.audit(function, *arguments) == []


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_nms_keeps_what_torchvision_keeps(dtype):
    nms = pytest.importorskip("torchvision").ops.nms
    corners = torch.randint(40, (500, 2))
    boxes = torch.cat([corners, corners + torch.randint(12, (500, 2))], 1).to(dtype)
    scores = torch.randint(99, (500,)).to(dtype)
    boxes[7, 2], scores[9] = torch.nan, torch.nan
    for count, threshold in (500, 0.1), (500, 0.5), (500, -1.0), (17, 0.0), (0, 0.5):
        arguments = boxes[:count], scores[:count], threshold
        expected = nms(*arguments)
        with twt.enabled():
            assert torch.equal(nms(*arguments), expected)
            assert twt.audit(nms, *arguments) == []
    with twt.enabled(), pytest.raises(RuntimeError, match="same number of elements"):
        nms(boxes, scores[1:], 0.5)
