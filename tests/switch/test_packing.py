"""`pack_weights` changes the speed, and nothing else."""

import copy
import gc
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewise as tw
from support import on_machine

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt
from tilewise.torch._switch import packing as _packing


@pytest.fixture
def layer():
    layer = torch.nn.Linear(300, 40)
    twt.pack_weights(layer)
    twt.enable()
    return layer


@pytest.fixture
def spoiled(monkeypatch):
    """Every packed copy holds zeros, so that a result shows whether it came from one."""
    pack = _packing.PackedPanels
    monkeypatch.setattr(_packing, "PackedPanels", lambda matrix: pack(np.zeros_like(matrix)))


@torch.no_grad()
def reads_copy(layer):
    return torch.equal(layer(torch.randn(3, 300, dtype=layer.weight.dtype))[0], layer.bias)


@torch.no_grad()
def assert_current(layer):
    x = torch.randn(3, 300, dtype=layer.weight.dtype)
    expected = torch.nn.functional.linear(x, layer.weight.clone(), layer.bias)
    for _ in range(3):
        assert torch.equal(layer(x), expected)


def test_every_route_to_a_weight_reads_the_packed_copy(spoiled, layer):
    x = torch.randn(2, 3, 300)
    assert torch.equal(layer(x)[1, 2], layer.bias)
    with torch.inference_mode():
        assert reads_copy(layer)
        assert not (x @ layer.weight.T).any()


def test_conv1d(spoiled):
    layer = pytest.importorskip("transformers.pytorch_utils").Conv1D(40, 300)
    twt.enable()
    assert not reads_copy(layer)
    twt.pack_weights(layer)
    assert reads_copy(layer)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_reading_a_weight_keeps_its_copy(spoiled, dtype):
    layer = torch.nn.Linear(300, 40, dtype=dtype)
    twt.pack_weights(layer)
    layer(torch.randn(50, 300, dtype=dtype)), layer.state_dict(), copy.deepcopy(layer)
    twt.enable()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(reads_copy, layer).result()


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
    "data": lambda layer: layer.weight.data[17, 123].add_(1),
    "pruning": lambda layer: layer.weight.data[16:18].zero_(),
    "average": lambda layer: torch._foreach_lerp_([layer.weight.data[3]], [torch.ones(300)], 0.1),
    "our function": lambda layer: layer.weight.data[3].exp_(),
    "our product": lambda layer: layer.weight.data[3].addmv_(torch.ones(300, 2), torch.ones(2)),
    "our out": lambda layer: tw.erf(torch.ones(300), out=layer.weight.data[3]),
    "NumPy": lambda layer: layer.weight.detach().numpy()[17].fill(2),
    "DLPack": lambda layer: torch.from_dlpack(layer.weight.detach())[17].fill_(2),
    "storage": lambda layer: layer.weight.untyped_storage().__setitem__(402, 1),
    "other strides": lambda x: setattr(x.weight, "data", x.weight.data.reshape(300, 40).T),
    "new data": lambda layer: setattr(layer.weight, "data", torch.randn(40, 300)),
    "bfloat16": lambda layer: layer.to(torch.bfloat16),
    "there and back": lambda layer: layer.half().float(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(layer, change):
    for _ in range(2):
        CHANGES[change](layer)
        assert_current(layer)


@pytest.mark.parametrize("change", CHANGES)
def test_only_pack_weights_packs_a_changed_weight_again(spoiled, layer, change):
    CHANGES[change](layer)
    assert not any(reads_copy(layer) for _ in range(3))
    twt.pack_weights(layer)
    assert reads_copy(layer)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_frozen_and_inference_weights(spoiled, mode):
    twt.enable()
    with mode():
        layer = torch.nn.Linear(300, 40).requires_grad_(False)
        twt.pack_weights(layer)
        assert reads_copy(layer)
        layer.weight[17, 123] = 1
        assert not reads_copy(layer)


def lend_an_array(weight):
    array = np.ones(weight.shape, np.float32)
    weight.data = torch.from_numpy(array)
    return array


ALIASES = {
    "NumPy": lambda weight: weight.detach().numpy(),
    "DLPack": lambda weight: torch.from_dlpack(weight.detach()),
    "DLPack of a frozen weight": lambda weight: torch.from_dlpack(weight.requires_grad_(False)),
    "a capsule of the weight itself": lambda weight: torch.from_dlpack(torch.to_dlpack(weight)),
    "NumPy's own memory": lend_an_array,
}


@pytest.mark.parametrize("is_earlier", [False, True])
@pytest.mark.parametrize("kind", ALIASES)
def test_writes_through_an_alias_that_is_kept(layer, kind, is_earlier):
    alias = ALIASES[kind](layer.weight)
    if is_earlier:
        with pytest.warns(UserWarning, match="such as 'weight', are left unpacked"):
            twt.pack_weights(layer)
    for value in (2, 3):
        assert_current(layer)
        alias[17, 123] = value
        assert layer.weight[17, 123] == value
        assert_current(layer)


def test_a_file_that_numpy_has_mapped_stays_the_weights_memory(layer, tmp_path):
    np.save(tmp_path / "weight.npy", np.ones((40, 300), np.float32))
    array = np.load(tmp_path / "weight.npy", mmap_mode="c")
    layer.weight.data = torch.from_numpy(array)
    with pytest.warns(UserWarning, match="left unpacked"):
        twt.pack_weights(layer)
    array[17, 123] = 2
    assert layer.weight[17, 123] == 2


@pytest.mark.parametrize("library", ["torch", "safetensors"])
def test_a_weight_mapped_from_a_checkpoint(spoiled, layer, tmp_path, library):
    path = tmp_path / "checkpoint"
    if library == "torch":
        torch.save(layer.state_dict(), path)
        layer.load_state_dict(torch.load(path, mmap=True), assign=True)
    else:
        files = pytest.importorskip("safetensors.torch")
        files.save_file(layer.state_dict(), path)
        layer.load_state_dict(files.load_file(path), assign=True)
    twt.pack_weights(layer)
    assert reads_copy(layer)
    CHANGES["data"](layer)
    assert not reads_copy(layer)


def test_a_replaced_weight(layer):
    layer.share_memory().weight.data[17, 123] += 1
    assert_current(layer)
    layer.load_state_dict(torch.nn.Linear(300, 40).state_dict(), assign=True)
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
    layer, before = torch.nn.Linear(8, 8), set(_packing.PACKINGS)
    twt.pack_weights(layer)
    assert set(_packing.PACKINGS) > before
    del layer
    assert set(_packing.PACKINGS) == before


def test_weights_that_cannot_be_packed_are_passed_over():
    normalised = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(300, 40))
    others = [torch.nn.LazyLinear(4), torch.nn.Linear(3, 4, device="meta")]
    others.append(torch.nn.Linear(3, 4, dtype=torch.complex64))
    before = set(_packing.PACKINGS)
    twt.pack_weights(torch.nn.ModuleList([normalised, *others]))
    assert set(_packing.PACKINGS) <= before
    with pytest.raises(TypeError, match=r"model must be a torch\.nn\.Module, got dict"):
        twt.pack_weights({})


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@torch.no_grad()
def test_a_weight_is_narrowed_only_beyond_the_cache_and_if_no_value_changes(layer, dtype):
    def item_size(cache):
        with on_machine(1, l3=cache):
            twt.pack_weights(layer)
        assert_current(layer)
        return _packing.operand_of(layer.weight, transposed=True).dtype.itemsize

    layer.to(dtype).float()
    assert (item_size(2**40), item_size(2**15)) == (4, 2)
    layer.weight[39, 298] = 1 + 2**-20
    assert item_size(2**15) == 4
