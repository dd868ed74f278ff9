"""`pack_weights` changes the speed, and nothing else."""

import copy
import gc
import io

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
twt = pytest.importorskip("tilewise.torch")
_packing = pytest.importorskip("tilewise.torch._switch.packing")


@pytest.fixture
def layer(request):
    if "uses" in request.fixturenames:
        request.getfixturevalue("uses")  # before the switch goes on
    layer = torch.nn.Linear(300, 40)
    twt.pack_weights(layer)
    twt.enable()
    return layer


@pytest.fixture
def uses(monkeypatch):
    """For each product that has found its weight listed, whether it read the packed copy."""
    record, lookup = [], _packing._Packing.current_panels

    def spy(self, b):
        panels = lookup(self, b)
        record.append(panels is not None)
        return panels

    monkeypatch.setattr(_packing._Packing, "current_panels", spy)
    monkeypatch.delitem(_packing.SHORTCUTS, "aten::linear")  # it would pass the spy by
    return record


@torch.no_grad()
def assert_current(layer):
    x = torch.randn(3, 300, dtype=layer.weight.dtype)
    expected = torch.nn.functional.linear(x, layer.weight.clone(), layer.bias)
    for _ in range(2):
        assert torch.equal(layer(x), expected)


def test_every_route_to_a_weight_reads_the_packed_copy(layer, uses):
    x = torch.randn(2, 3, 300)
    with_gradient = layer(x)
    with torch.inference_mode():
        assert torch.equal(layer(x), with_gradient)
        assert torch.equal(x @ layer.weight.T + layer.bias, with_gradient)
    assert uses == [True] * 3


def test_conv1d(uses):
    utilities = pytest.importorskip("transformers.pytorch_utils")
    layer, x = utilities.Conv1D(40, 300), torch.randn(3, 300)
    with twt.enabled():
        plain = layer(x)
        twt.pack_weights(layer)
        assert torch.equal(layer(x), plain)
    assert uses == [True]


def step(layer, **options):
    layer(torch.randn(3, 300)).sum().backward()
    torch.optim.SGD(layer.parameters(), 0.1, **options).step()


CHANGES = {
    "one element": torch.no_grad()(lambda layer: layer.weight[17, 123].add_(1)),
    "detached": lambda layer: layer.weight.detach()[5].zero_(),
    "inference mode": torch.inference_mode()(lambda layer: layer.weight[17, 123].add_(1)),
    "load_state_dict": lambda layer: layer.load_state_dict(torch.nn.Linear(300, 40).state_dict()),
    "optimiser": step,
    "fused optimiser": lambda layer: step(layer, fused=True),
    "all of data": lambda layer: layer.weight.data.mul_(2),
    "all through NumPy": lambda layer: layer.weight.detach().numpy().fill(2),
    "new data": lambda layer: setattr(layer.weight, "data", torch.randn(40, 300)),
    "bfloat16": lambda layer: layer.to(torch.bfloat16),
    "there and back": lambda layer: layer.half().float(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_weight_is_packed_again(layer, uses, change):
    assert_current(layer)
    CHANGES[change](layer)
    uses.clear()
    assert_current(layer)
    assert uses[-1]


@pytest.mark.parametrize("change", CHANGES)
def test_the_shortcut_reads_the_packed_copy_only_while_it_is_current(layer, change):
    assert_current(layer)
    CHANGES[change](layer)
    assert_current(layer)
    x = torch.ones(3, 300, dtype=layer.weight.dtype)
    with torch.no_grad():
        before = layer(x)
        layer.weight.data[17, 123] += 1  # which nothing detects
        assert torch.equal(layer(x), before)


def test_a_replaced_weight(layer):
    layer.share_memory().weight.data[17, 123] += 1
    assert_current(layer)
    layer.load_state_dict(torch.nn.Linear(300, 40).state_dict(), assign=True)
    assert_current(layer)


def test_packing_again_sees_a_write_that_nothing_counts(layer):
    layer.weight.data[17, 123] += 1
    twt.pack_weights(layer)
    assert_current(layer)


def test_other_views_of_the_same_address(layer):
    weight, x = layer.weight.detach(), torch.randn(3, 300)
    for a, b in [(x, weight[:7].T), (x[:, :9], weight[:, :9].T), (x[:, :40], weight)]:
        assert torch.equal(a @ b, a @ b.clone())


def test_the_model_is_unaltered():
    model = torch.nn.Sequential(torch.nn.Embedding(40, 300), torch.nn.Linear(300, 40))
    model[1].weight = model[0].weight

    def saved():
        torch.save(model, file := io.BytesIO())
        return file.getvalue()

    before = saved()
    assert twt.pack_weights(model) is None
    assert saved() == before
    twt.enable()
    twin = copy.deepcopy(model)
    assert twin[1].weight is twin[0].weight
    with torch.no_grad():
        model[0].weight[3, 5] = 9
    assert_current(model[1])
    assert_current(twin[1])


def test_the_copy_goes_with_the_model():
    gc.collect()
    layer, before = torch.nn.Linear(8, 8), set(_packing._packings)
    twt.pack_weights(layer)
    assert set(_packing._packings) > before
    del layer
    assert set(_packing._packings) == before


def test_weights_that_cannot_be_packed_are_passed_over():
    with torch.inference_mode():
        uncounted = torch.nn.Linear(300, 40)
    normalised = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(300, 40))
    others = [torch.nn.LazyLinear(4), torch.nn.Linear(3, 4, device="meta")]
    others.append(torch.nn.Linear(3, 4, dtype=torch.complex64))
    before = set(_packing._packings)
    twt.pack_weights(torch.nn.ModuleList([uncounted, normalised, *others]))
    assert set(_packing._packings) <= before
    with pytest.raises(TypeError, match=r"model must be a torch\.nn\.Module, got dict"):
        twt.pack_weights({})


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@torch.no_grad()
def test_a_weight_is_narrowed_only_if_no_value_changes(layer, dtype):
    def item_size():
        return _packing._narrowest(layer.weight.detach().numpy()).itemsize

    layer.to(dtype).float()
    assert_current(layer)
    assert item_size() == 2
    layer.weight[39, 298] = 1 + 2**-20
    assert_current(layer)
    assert item_size() == 4


@pytest.mark.parametrize("name", ["SGD", "Adam", "Adagrad"])
def test_a_fused_step_on_one_row_is_noticed(layer, name):
    layer(torch.randn(3, 300))[:, 1].sum().backward()
    getattr(torch.optim, name)(layer.parameters(), lr=0.5, fused=True).step()
    assert_current(layer)
