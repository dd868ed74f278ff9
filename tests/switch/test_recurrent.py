"""`nn.LSTM` and `nn.GRU`."""

import copy
from functools import partial

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt

nn, rnn = torch.nn, torch.nn.utils.rnn

LAYERS = {
    "lstm": partial(nn.LSTM, 9, 21),
    "deep lstm": partial(nn.LSTM, 9, 21, 2, dropout=0.5, bidirectional=True),
    "projected lstm": partial(nn.LSTM, 9, 21, 2, bias=False, bidirectional=True, proj_size=5),
    "gru": partial(nn.GRU, 9, 21, bias=False),
    "deep gru": partial(nn.GRU, 9, 21, 2, bidirectional=True),
}
LENGTHS = [37, 2, 37, 1, 20]
each_layer = pytest.mark.parametrize("name", LAYERS)
each_float = pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str
)
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def flat(result):
    outputs, state = result
    outputs = outputs.data if isinstance(outputs, rnn.PackedSequence) else outputs
    return [outputs, *state] if isinstance(state, tuple) else [outputs, state]


def packed(x):
    return rnn.pack_padded_sequence(x, LENGTHS, enforce_sorted=False)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@each_layer
@pytest.mark.parametrize("batch_first", [False, True])
@torch.no_grad()
def test_as_accurate_as_float32_allows(name, batch_first):
    layer, x = LAYERS[name](batch_first=batch_first).eval(), torch.randn(37, 11, 9)
    exact, theirs = flat(copy.deepcopy(layer).double()(x.double())), flat(layer(x))
    with twt.enabled():
        ours = flat(layer(x))
    torch.testing.assert_close(ours, exact, rtol=0, atol=1e-6, check_dtype=False)
    assert [x.stride() for x in ours] == [x.stride() for x in theirs]


@each_layer
@each_float
def test_the_bits_are_those_of_pytorchs_unfused_layers(name, dtype):
    """Those run on our products and functions when a gradient is needed, and always used to."""
    layer, x = LAYERS[name](dtype=dtype).eval(), torch.randn(37, 5, 9, dtype=dtype)
    twt.enable()
    for given in x, packed(x):
        with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            state = layer(given)[1]
            expected = flat(layer(given, state))
        with torch.no_grad():
            assert_equal(flat(layer(given, state)), expected)


@each_layer
@each_float
@torch.inference_mode()
def test_a_sequence_has_the_same_bits_however_it_is_run(name, dtype):
    layer, x = LAYERS[name](dtype=dtype).eval(), torch.randn(37, 5, 9, dtype=dtype)
    twt.enable()
    alone = [layer(x[:length, row])[0] for row, length in enumerate(LENGTHS)]
    assert_equal(rnn.unpack_sequence(layer(packed(x))[0]), alone)
    assert_equal(layer(x.repeat(1, 12, 1))[0][:, 7], alone[2])
    assert twt.audit(layer, x) == twt.audit(layer, packed(x)) == []
    if not layer.bidirectional:
        state, pieces = None, []
        for piece in x.split([1, 3, 33]):
            output, state = layer(piece, state)
            pieces.append(output)
        assert_equal(flat((torch.cat(pieces), state)), flat(layer(x)))


def test_onednn_is_named_when_a_gradient_is_needed():
    if not torch.backends.mkldnn.is_available():
        pytest.skip("needs oneDNN")
    assert twt.audit(LAYERS["lstm"](), torch.randn(4, 3, 9)) == ["aten::mkldnn_rnn_layer"]


@torch.no_grad()
def test_what_is_not_served_is_pytorchs():
    layer, x = LAYERS["deep lstm"](), torch.randn(4, 3, 9)
    assert twt.audit(layer, x), "dropout is active"
    twt.enable()
    state = [torch.zeros(1, 3, 21)] * 2
    weights = [torch.ones(84, 9), torch.ones(84, 20)]
    with pytest.raises(RuntimeError):
        torch.lstm(x.double(), state, weights, False, 1, 0.0, False, False, False)
    assert layer.eval()(x[:, :0])[0].shape == (4, 0, 42)
