"""`quantize_weights`, on small models. The products themselves are tested in tests/gemm."""

import copy
import gc
import pickle
import weakref
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import tilewise as tw
from support import ROOT

torch = pytest.importorskip("torch", reason="needs PyTorch")
from torch import nn

import tilewise.torch as twt


def network(dtype=torch.float32):
    return nn.Sequential(nn.Linear(70, 33), nn.GELU(), nn.Linear(33, 5, bias=False)).to(dtype)


def quantized(model, **options):
    twt.quantize_weights(model, **options)
    return model


def kinds(model):
    return "".join("q" if type(x) is twt.QuantizedLinear else "-" for x in model.modules())


def tiny(family):
    pytest.importorskip("transformers", reason="needs transformers")
    from switch import families

    return families.build(family, torch.float32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("shape", [(70,), (9, 70), (2, 3, 70), (0, 70)], ids=str)
def test_a_layer_gives_the_bits_of_matmul(dtype, shape):
    layer, x = nn.Linear(70, 33, dtype=dtype), torch.randn(shape, dtype=dtype)
    expected = tw.matmul(x, tw.quantize(layer.weight.detach().T), bias=layer.bias.detach())
    result = quantized(layer)(x)
    assert (result.dtype, result.shape) == (dtype, (*shape[:-1], 33))
    assert torch.equal(result, expected)
    with twt.enabled(), torch.inference_mode():
        assert torch.equal(layer(x.repeat_interleave(2, -1)[..., ::2]), expected)


def test_conv1d_has_its_weight_the_other_way_round():
    utilities = pytest.importorskip("transformers.pytorch_utils")
    layer, linear, x = utilities.Conv1D(33, 70), nn.Linear(70, 33), torch.randn(4, 70)
    layer.load_state_dict({"weight": linear.weight.T, "bias": linear.bias})
    assert torch.equal(quantized(layer)(x), quantized(linear)(x))
    assert torch.equal(layer.weight, linear.weight.T)


def test_float_weights_are_freed_and_shared_ones_stay_shared():
    model = nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 256))
    model[1].weight = model[0].weight
    twt.pack_weights(model)
    memory = weakref.ref(model[0].weight.untyped_storage())
    quantized(model).load_state_dict(model.state_dict())
    gc.collect()
    assert memory() is None
    assert sum(x.nbytes for x in model.buffers()) <= 0.3 * 4 * 256 * 256


def test_hooks_and_references_go_on_working():
    model, seen = network(), []
    first = model[0]
    first.register_forward_hook(lambda layer, _, output: seen.append((layer, output.shape)))
    quantized(quantized(model))(torch.ones(70))
    assert seen == [(first, (33,))]
    assert kinds(model) == "-q-q"


def test_skip():
    def nested():
        return nn.ModuleDict({"body": network(), "head": nn.Linear(5, 2)})

    assert kinds(quantized(nested(), skip=["head"])) == "--q-q-"
    assert kinds(quantized(nested(), skip="body")) == "-----q"
    assert kinds(quantized(nested(), skip=iter(["*.2", "head"]))) == "--q---"
    model = nested()
    assert kinds(quantized(model, skip=[model.body[0]])) == "----qq"
    with pytest.raises(ValueError, match="none matches 'tail'"):
        quantized(nested(), skip=["tail"])
    with pytest.raises(TypeError, match="skip must hold names or modules, got int"):
        quantized(nested(), skip=3)


@pytest.mark.parametrize(
    ("spoil", "error", "words"),
    [
        (lambda x: x.weight.data[0].fill_(torch.inf), ValueError, "2.weight must be finite"),
        (nn.Module.double, TypeError, "2.weight must be float32"),
        (lambda x: x.to("meta"), ValueError, "2.weight must be a dense matrix on the CPU"),
    ],
)
def test_a_refused_model_is_unchanged(spoil, error, words):
    model = network()
    spoil(model[2])
    with pytest.raises(error, match=words):
        quantized(model)
    assert kinds(model) == "----"


def test_bad_calls():
    with pytest.raises(TypeError, match="model must be"):
        twt.quantize_weights(torch.ones(2, 2))
    with pytest.raises(TypeError, match="call quantize_weights"):
        twt.QuantizedLinear()
    layer = quantized(nn.Linear(63, 4))
    with pytest.raises(ValueError, match="64 columns"):
        layer(torch.ones(64))
    with pytest.raises(TypeError, match="float64"):
        layer(torch.ones(63, dtype=torch.float64))


def test_layers_that_compute_in_their_own_way_are_named():
    class Doubling(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    normed = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
    model = nn.Sequential(Doubling(4, 4), normed, nn.Linear(4, 4))
    with pytest.warns(UserWarning, match="2 layers, such as '0'"):
        quantized(model)
    assert kinds(model).count("q") == 1


def test_training_is_refused():
    model = quantized(network())
    with pytest.raises(RuntimeError, match="cannot be trained"):
        model(torch.ones(70)).sum().backward()
    with pytest.raises(RuntimeError, match="cannot be trained"):
        model[0].weight.requires_grad_()


def test_a_float_head_trains_on_a_frozen_body():
    model = quantized(network(), skip=["2"])
    model[0].requires_grad_(False)
    model(torch.ones(70)).sum().backward()
    assert torch.equal(model[2].weight.grad[0], model[:2](torch.ones(70)))


def test_the_weight_can_be_read_and_replaced():
    layer, x = nn.Linear(70, 33), torch.randn(3, 70)
    rounded = tw.quantize(layer.weight.detach().T).dequantize().T
    weight = quantized(layer).weight
    assert (weight.shape, weight.dtype, weight.device.type) == ((33, 70), torch.float32, "cpu")
    assert np.array_equal(weight.numpy(), rounded)
    assert torch.allclose(x @ weight.T, x @ torch.from_numpy(rounded).T)
    assert "tensor(" in repr(weight)
    before = layer(x)
    assert layer.bfloat16().weight.dtype is torch.bfloat16
    assert torch.allclose(layer.float()(x), before, atol=2**-10)  # only the bias was rounded
    layer.weight = nn.Parameter(torch.zeros(33, 70))
    assert torch.equal(layer(x)[0], layer.bias)
    with pytest.raises(ValueError, match=r"must have shape \(33, 70\)"):
        layer.weight = torch.zeros(70, 33)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.zero_(),
        lambda x: x.data.mul_(2),
        lambda x: x.T[3].fill_(1),
        lambda x: x.__setitem__(0, 1),
        lambda x: setattr(x, "data", torch.ones(4, 4)),
        lambda x: torch.neg(torch.ones(4, 4), out=x),
        nn.init.normal_,
    ],
)
def test_a_write_to_the_weight_is_refused(write, mode):
    with mode(), pytest.raises(RuntimeError, match="cannot be changed in place"):
        write(quantized(nn.Linear(4, 4)).weight)


def test_the_weight_hands_out_no_memory_to_write_to():
    weight = quantized(nn.Linear(70, 33)).weight
    weight.requires_grad = False
    assert weight.view(-1).shape == (70 * 33,)
    assert not weight.numpy().flags.writeable
    with pytest.raises(RuntimeError, match="has no memory"):
        weight.data_ptr()
    with pytest.raises((RuntimeError, BufferError), match="data pointer"):
        torch.utils.dlpack.to_dlpack(weight)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_weight_can_be_put_aside_and_back(dtype):
    layer = quantized(nn.Linear(70, 33, dtype=dtype))
    state, old, values = layer.state_dict(), layer.weight, layer.weight.clone()
    layer.weight = torch.zeros(33, 70)
    assert torch.equal(old, values)
    layer.weight = old
    torch.func.functional_call(layer, {"weight": torch.ones(33, 70)}, torch.ones(70))
    torch.testing.assert_close(layer.state_dict(), state, rtol=0, atol=0)


def test_type_leaves_the_codes_alone():
    model, x = quantized(network()), torch.randn(3, 70).half()
    assert torch.equal(copy.deepcopy(model).type(torch.float16)(x), model.half()(x))


@pytest.mark.parametrize("prepare", [quantized, copy.copy])
def test_a_model_on_meta_gives_no_values_until_it_is_loaded(prepare):
    source, x = network(torch.bfloat16), torch.randn(3, 70)
    model = quantized(network()).to("meta")
    assert model(x.to("meta")).shape == (3, 5)
    with pytest.raises(ValueError, match="the quantised layer is on meta"):
        model(x)
    model.load_state_dict(prepare(source).state_dict(), assign=True)
    assert model.cpu()[0].weight.dtype is torch.bfloat16
    assert torch.equal(model(x), quantized(source)(x))


def through_safetensors(model, folder):
    library = pytest.importorskip("safetensors.torch")
    library.save_model(model, folder / "model.safetensors")
    other = quantized(network())
    library.load_model(other, folder / "model.safetensors")
    return other


def through_state_dict(model, folder):
    torch.save(model.state_dict(), folder / "model.pt")
    with torch.inference_mode():
        other = quantized(network().requires_grad_(False))
        other.load_state_dict(torch.load(folder / "model.pt"))
    return other


@pytest.mark.parametrize(
    "way",
    [
        through_safetensors,
        through_state_dict,
        lambda model, _: copy.deepcopy(model),
        lambda model, _: pickle.loads(pickle.dumps(model)),
    ],
)
def test_saving_and_copying(way, tmp_path):
    model, x = quantized(network()), torch.randn(3, 70)
    expected, other = model(x), way(model, tmp_path)
    model.load_state_dict(network().state_dict())
    assert not torch.equal(model(x), expected)
    with torch.no_grad():
        assert torch.equal(other(x), expected)


def test_a_worker_process_shares_the_weights():
    model, x = quantized(network()).share_memory(), torch.randn(3, 70)
    received = pickle.loads(ForkingPickler.dumps(model))
    model.load_state_dict(network().state_dict())
    assert torch.equal(received(x), model(x))


def test_a_float_state_dict_is_quantised_on_loading():
    source, model, x = network(), quantized(network()), torch.randn(3, 70)
    model.load_state_dict(source.state_dict())
    assert torch.equal(model(x), quantized(source)(x))


def test_a_wrong_state_dict_is_refused():
    model, x = quantized(network()), torch.randn(3, 70)
    state, expected = model.state_dict(), model(x)
    codes, scales = state["0.weight_codes"], state["0.weight_scales"]
    for name, value in [
        ("0.weight", network()[0].weight),  # beside the codes, which would hide it
        ("0.weight_codes", codes.T),
        ("0.weight_codes", codes.float()),
        ("0.weight_codes", codes.numpy()),
        ("0.weight_scales", scales.half()),
        ("0.weight_scales", scales * torch.nan),
    ]:
        with pytest.raises(RuntimeError, match=r'loading the quantised "0\.weight"'):
            model.load_state_dict(state | {name: value})
    assert torch.equal(model(x), expected)
    with pytest.raises(RuntimeError, match=r"size mismatch for 0\.weight"):
        network().load_state_dict(state, strict=False)
    with pytest.raises(AttributeError, match="weight_codes can only be set by load_state_dict"):
        torch.func.functional_call(model, {"0.weight_codes": codes}, x)
    del state["2.weight_scales"]
    with pytest.raises(RuntimeError, match=r'Missing key.*"2\.weight_scales"'):
        model.load_state_dict(state)


def test_the_stored_samples():
    """Both hold a layer whose weight is `weight` below, and whose bias is 0, 1, 2."""
    weight = (torch.arange(210.0).reshape(3, 70) * 37 % 101 - 50) / 8
    layer, loaded, x = nn.Linear(70, 3), quantized(nn.Linear(70, 3)), torch.randn(4, 70)
    layer.load_state_dict({"weight": weight, "bias": torch.arange(3.0)})
    folder = ROOT / "tests/released"
    loaded.load_state_dict(torch.load(folder / "quantized_state_3.pt"))
    whole = torch.load(folder / "quantized_layer_3.pt", weights_only=False)
    assert torch.equal(loaded(x), quantized(layer)(x))
    assert torch.equal(whole(x), layer(x))


@torch.inference_mode()
def test_pytorchs_encoder_calls_its_quantised_layers():
    layer = nn.TransformerEncoderLayer(16, 2, 70, dropout=0, batch_first=True)
    model = quantized(nn.TransformerEncoder(layer, 1), skip=["*.self_attn"]).eval()
    x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[3], [5]])
    with twt.enabled():
        result = model(x, src_key_padding_mask=padding)
        (layer,) = model.layers
        x = layer.norm1(x + layer.self_attn(x, x, x, padding, need_weights=False)[0])
        assert torch.equal(result, layer.norm2(x + layer.linear2(layer.linear1(x).relu())))


def test_tied_embeddings(tmp_path):
    library = pytest.importorskip("safetensors.torch")
    model, ids = tiny("gpt2"), torch.randint(3, 99, (2, 7))
    table, exact = model.get_input_embeddings().weight, model(ids).logits
    expected = quantized(model)(ids).logits
    assert model.get_input_embeddings().weight is table
    assert 0 < (expected - exact).norm() < 0.1 * exact.norm()
    model.tie_weights()
    model.save_pretrained(tmp_path)
    other = quantized(type(model)(model.config)).eval()
    library.load_model(other, tmp_path / "model.safetensors")
    assert torch.equal(model(ids).logits, expected)
    assert torch.equal(other(ids).logits, expected)
    with pytest.raises(RuntimeError, match="mismatch"):
        type(model).from_pretrained(tmp_path)


def test_audit_is_empty():
    assert twt.audit(quantized(network()), torch.ones(2, 70)) == []


@pytest.mark.stress
@pytest.mark.filterwarnings("ignore:.*keep their float weights")
def test_each_family_runs_with_an_empty_audit():
    pytest.importorskip("transformers", reason="needs transformers")
    from switch import families

    for family in families.FAMILIES:
        model, ids = quantized(tiny(family)), torch.randint(3, 99, (3, 20))
        with twt.enabled(), torch.inference_mode():
            assert twt.audit(model, ids) == [], family
            assert torch.equal(model(ids)[0][1], model(ids[1:2])[0][0]), family
