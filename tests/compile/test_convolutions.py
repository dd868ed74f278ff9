"""Fused convolutions, and channels last between them, change no bit and no stride."""

from collections import Counter

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch import nn
from torch.nn import functional

from compile.harness import CALLS, assert_same, check, compiled, switched
from support import assert_same_bits
from tilewise.torch._compile import graphs


@pytest.fixture
def left(monkeypatch):
    """Counts the nodes that the passes leave, and the convolutions that have channels last."""
    counts = Counter()

    def count(graph):
        for node in graph.nodes:
            if node.op.startswith("call_"):
                counts[getattr(node.target, "__name__", node.target)] += 1
                counts["channels last"] += node.kwargs.get("channels_last", False)

    monkeypatch.setattr(graphs, "PASSES", [*graphs.PASSES, count])
    return counts


def unit(inputs, outputs, kernel, *activation, **options):
    norm = nn.BatchNorm2d(outputs)
    for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        values.uniform_(0.5, 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, **options)
    return nn.Sequential(convolution, norm, *activation).eval()


class Network(nn.Module):
    """A block of ResNet, and one of MobileNet."""

    def __init__(self):
        super().__init__()
        self.stem = unit(3, 10, 3, nn.ReLU6(inplace=True), nn.MaxPool2d(2), bias=False)
        self.branch, self.shortcut = unit(10, 18, 3, stride=2), unit(10, 18, 1, stride=2)
        self.depthwise = unit(18, 18, 5, nn.Hardswish(inplace=True), groups=18)
        self.excite = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(18, 18, 1), nn.Sigmoid())
        self.project = unit(18, 18, 1)

    def forward(self, x):
        x = self.stem(x)
        y = self.branch(x)
        y += self.shortcut(x)
        x = y.relu_()
        y = self.depthwise(functional.pad(x, (1, -1)))
        y = x + self.project(self.excite(y) * y)
        return functional.adaptive_avg_pool2d(y, 1)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_a_network_is_fused(layout, left):
    model = Network().to(memory_format=layout)
    check(model, lambda: torch.randn(2, 3, 17, 30))
    assert left["fused_convolution"] == left["channels last"] == 6
    assert not {"conv2d", "batch_norm", "add", "iadd", "mul", "relu_", "hardtanh"} & {*left}
    assert not {"hardswish", "sigmoid"} & {*left}


def test_other_sizes_need_no_other_graph(left):
    model = Network()
    fast = compiled(model, dynamic=True)
    for shape in [(2, 3, 17, 30), (4, 3, 25, 22)]:  # PyTorch 2.10 pools odd and even sides apart
        x = torch.randn(shape)
        for _ in range(CALLS):
            assert_same(fast(x), switched(model, x))
    assert left["fused_convolution"] == left["channels last"] == 6
    assert not {"batch_norm", "add", "iadd", "mul", "hardtanh"} & {*left}


def test_other_sizes_keep_channels_last():
    model = unit(3, 5, 3, nn.ReLU())
    fast = compiled(model, dynamic=True)
    for shape in [(2, 7, 6, 3), (4, 5, 9, 3)]:
        x = torch.randn(shape).movedim(-1, 1)
        assert_same(fast(x), switched(model, x))


def test_layouts_that_the_tracer_misjudges():
    model = nn.Sequential(nn.PReLU(3), unit(3, 5, 3), unit(5, 5, 1))
    check(
        lambda x: (model(x), model[1:](x.roll(1, 2))),
        lambda: torch.randn(2, 6, 7, 3).movedim(-1, 1),
    )


def test_a_lazily_negated_input():
    model = unit(3, 5, 3)
    check(model, lambda: torch.randn(2, 3, 6, 7, dtype=torch.cfloat).conj().imag, replays=False)


def test_changed_parameters_are_never_stale():
    model, x = unit(3, 5, 3, nn.SiLU()), torch.randn(1, 3, 6, 7)
    fast = check(model, lambda: x)
    convolution, norm, _ = model
    for values in (*convolution.parameters(), *norm.parameters(), *norm.buffers()):
        values.data.add_(1)
        assert_same(fast(x), switched(model, x))
    norm.eps = 0.5
    assert_same(fast(x), switched(model, x))


def test_activations_match_pytorchs_on_special_values(left):
    activations = [
        *(torch.relu, functional.relu6, functional.hardswish, functional.hardsigmoid),
        *(nn.Hardtanh(-0.1, 0.0), functional.silu, nn.GELU(), nn.GELU("tanh")),
    ]
    special = torch.tensor(
        [0, 1e-45, 1e-38, 2.9999998, 3, 3.0000002, 6, 3e38, torch.inf, torch.nan]
    )
    x = torch.cat([special, -special, 3 * torch.randn(1001)]).view(1, 1, 1, -1)
    weight, zero, one = torch.ones(1, 1, 1, 1), torch.zeros(1), torch.ones(1)
    norm = zero, one, -one, -zero

    def negated(x):  # a convolution alone never gives -0
        return functional.batch_norm(torch.conv2d(x, weight), *norm, eps=1e-30)

    def activated(x):
        return [activation(negated(x)) for activation in activations]

    assert_same_bits(switched(negated, x)[0, 0, 0, :1], -zero)
    fast = compiled(activated)
    fast(x)  # the first call is not fused
    for ours, theirs in zip(fast(x), switched(activated, x), strict=True):
        assert_same_bits(ours, theirs)
    assert {*left} == {"fused_convolution", "channels last"}


def returns_each_step(layers, x):
    y = layers[0](x)
    z = layers[1](y)
    return y, z, z.relu()


def adds_to_its_input(layers, x):
    x += layers(x)
    return x.relu()


def adds_to_a_shared_map(layers, x):
    y = layers(x)
    view = y[0]
    y += layers(x)
    return view


def writes_to_its_input_midway(layers, x):
    y = layers[0](x)
    x.mul_(2)
    return layers[1](y) + x


def adds_other_things(layers, x):
    sums = layers(x) + x[:, :, :1], torch.add(layers(x), x, alpha=2), layers(x) + x.double()
    return *sums, layers(x) + 1, (y := layers(x)) + y


def adds_another_layout(layers, x):
    other = x.contiguous(memory_format=torch.channels_last)
    return layers(x) + other, other + layers(x), layers(other) + x, x.mT + layers(x)


def multiplies_by_other_things(layers, x):
    weight, gate = x[:, :, :1, :1], x[:, :, 1:2, 1:2].clone()
    factors = gate, x[:, :, 2:3, 2:3], gate[:1], gate[:, :1], x, 3
    results = [torch.conv2d(layers(x) * factor, weight) for factor in factors]
    return *results, torch.conv2d(gate * x, weight), torch.conv2d(layers(x) * gate, weight[:1])


def shows_the_layout(layers, x):
    y = layers(x)
    shown = layers(x).view(2, -1), (layers(x) * 2).as_strided((9,), (5,)), layers(x).cumprod(1)
    return *shown, layers(y) + y, functional.max_pool2d(layers(x), 2), layers(x).mean(3, True)


def trains_the_norm(layers, x):
    return functional.batch_norm(layers[0](x), None, None, training=True).relu()


def convolves_in_other_ways(layers, x):
    weight = layers[0].weight
    others = torch.conv2d(x[0], weight), torch.conv2d(x, weight, padding="same")
    return *others, torch.conv2d(x.double(), weight.double()).relu(), layers(x[:0])


@pytest.mark.parametrize(
    "function",
    [
        *(returns_each_step, adds_to_its_input, adds_to_a_shared_map, writes_to_its_input_midway),
        *(adds_other_things, adds_another_layout, shows_the_layout, trains_the_norm),
        *(multiplies_by_other_things, convolves_in_other_ways),
    ],
)
def test_what_must_not_be_fused_or_moved(function):
    layers, x = unit(4, 4, 3), torch.randn(2, 4, 6, 6)
    fast, theirs = compiled(function), x.clone()
    expected = switched(function, layers, theirs)
    for _ in range(CALLS):
        ours = x.clone()
        assert_same((fast(layers, ours), ours), (expected, theirs))
