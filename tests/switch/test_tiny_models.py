"""Whole models, with random weights, give each sequence the same bits however they are run."""

import copy

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")
import tilewise.torch as twt
from switch import batches

SIZES = {"vocab_size": 99, "hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"initializer_range": 0.2, "bos_token_id": 1, "eos_token_id": 2}
KINDS = {
    "bert": ("AutoModel", {"intermediate_size": 300}),
    "gpt2": ("AutoModelForCausalLM", {"n_inner": 300}),
    "llama": ("AutoModelForCausalLM", {"intermediate_size": 300, "num_key_value_heads": 2}),
}


@pytest.fixture(params=KINDS)
def model(request):
    loader, sizes = KINDS[request.param]
    config = transformers.AutoConfig.for_model(request.param, **SIZES, **sizes)
    model = getattr(transformers, loader).from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.2)
    return model


@pytest.fixture
def sequences():
    return [torch.randint(3, 99, [length]) for length in (5, 37, 290)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_same_bits(model, sequences, dtype):
    model.to(dtype)
    twt.enable()
    torch.set_num_threads(1)
    expected = batches.alone(model, sequences)
    assert batches.count_changed(batches.together(model, sequences), expected) == 0
    torch.set_num_threads(3)
    twt.pack_weights(model)
    assert batches.count_changed(batches.together(model, sequences, "left", 9), expected) == 0
    if model.can_generate():
        assert batches.count_changed(batches.with_cache(model, sequences, 3), expected) == 0
        assert twt.audit(batches.with_cache, model, sequences, 1) == []
    assert twt.audit(batches.together, model, sequences) == []
    with_gradient = model(input_ids=sequences[1][None])[0].detach()
    assert batches.count_changed(with_gradient, expected[1:2]) == 0


def test_as_accurate_as_pytorch(model, sequences):
    exact = batches.alone(copy.deepcopy(model).double(), sequences)
    theirs = batches.error(batches.alone(model, sequences), exact)
    with twt.enabled():
        assert batches.error(batches.alone(model, sequences), exact) <= 2 * theirs


@pytest.mark.parametrize("dropout", [False, True])
def test_training_has_pytorchs_gradients(model, sequences, dropout):
    def gradients():
        torch.manual_seed(1)
        outputs = model(**batches.padded(sequences[:2], "right"))[0]
        loss = (outputs * torch.randn_like(outputs)).mean()
        return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)

    model.train(dropout)
    twt.pack_weights(model)
    expected = gradients()
    with twt.enabled():
        torch.testing.assert_close(gradients(), expected, rtol=1e-4, atol=1e-5)
