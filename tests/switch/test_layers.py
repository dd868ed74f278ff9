"""PyTorch's own transformer layers, whose fused operators would bypass the kernels."""

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt

nn = torch.nn

pytestmark = pytest.mark.filterwarnings("ignore:.*nested.tensor")
each_mode = pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])


def randomised(model):
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.2)
    return model.eval()


def inputs():
    return torch.randn(3, 40, 32), torch.arange(40) >= torch.tensor([[17], [40], [3]])


@each_mode
@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
def test_an_encoder(mode, activation, norm_first):
    """Without `norm_first`, it turns a padded batch into a nested tensor."""
    layer = nn.TransformerEncoderLayer(32, 4, 300, 0, activation, 1e-3, True, norm_first)
    model, (x, padding) = randomised(nn.TransformerEncoder(layer, 2)), inputs()
    future = torch.ones(40, 40, dtype=torch.bool).triu(1)
    cases = [(x,), (x, None, padding), (x, future, padding), (x.transpose(0, 1),)]
    twt.pack_weights(model)
    with mode():
        expected = [model(*case) for case in cases]
        twt.enable()
        actual = [model(*case) for case in cases]
        torch.testing.assert_close(actual, expected, check_stride=True)
        assert torch.equal(actual[1][0, :17], model(x[:1, :17])[0])
        assert [twt.audit(model, *case) for case in cases] == [[]] * len(cases)


@each_mode
@pytest.mark.parametrize(
    "options", [{}, {"need_weights": False}, {"average_attn_weights": False}], ids=str
)
def test_multi_head_attention(mode, options):
    layer, (x, padding) = randomised(nn.MultiheadAttention(32, 4, batch_first=True)), inputs()

    def attend(x, padding=None):
        return layer(x, x, x, padding, **options)

    with mode():
        expected = attend(x, padding)
        twt.enable()
        actual = attend(x, padding)
        torch.testing.assert_close(actual, expected, check_stride=True)
        assert torch.equal(actual[0][0, :17], attend(x[:1, :17])[0][0])
        assert twt.audit(attend, x, padding) == []


@torch.no_grad()
def test_the_weights_of_nested_attention_are_left_to_pytorch():
    layer = randomised(nn.MultiheadAttention(32, 4, batch_first=True))
    x = torch.nested.nested_tensor([torch.randn(5, 32), torch.randn(9, 32)])
    output, weights = layer(x, x, x)
    twt.enable()
    torch.testing.assert_close(layer(x, x, x)[1], weights)
    torch.testing.assert_close(layer(x, x, x, need_weights=False)[0].unbind(), output.unbind())
    assert twt.audit(layer, x, x, x, need_weights=False) == []
    assert "aten::_native_multi_head_attention" in twt.audit(layer, x, x, x)


@torch.no_grad()
def test_a_fused_layer_under_autocast_is_left_to_pytorch():
    layer = randomised(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True))
    x, _ = inputs()
    with torch.autocast("cpu"):
        expected = layer(x)
        twt.enable()
        torch.testing.assert_close(layer(x), expected, rtol=0.05, atol=0.05)
