"""Ordinary, empty and bad arguments of the row functions and attention."""

import numpy as np
import pytest

import tilewise as tw
from support import assert_same_bits

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 7
FUNCTIONS = [tw.sum, tw.softmax, tw.log_softmax, tw.layer_norm, tw.rms_norm]


def self_attention(x, **options):
    return tw.attention(x, x, x, **options)


each_function = pytest.mark.parametrize("function", [*FUNCTIONS, self_attention])


@each_function
def test_lists_integers_and_tensors(function, torch):
    rows = [[1, 2, 4], [0, -1, 3]]
    assert_same_bits(function(rows), function(np.float64(rows)))
    result = function(torch.from_numpy(X))
    assert isinstance(result, torch.Tensor)
    assert_same_bits(result.numpy(), function(X))
    with pytest.raises(ValueError, match="needs a gradient"):
        function(torch.ones(2, 2, requires_grad=True))


@each_function
def test_units_and_masks_are_not_dropped(function):
    with pytest.raises(TypeError, match="no masked element"):
        function(np.ma.masked_less(X, 1))
    with pytest.raises(TypeError, match="no unit"):
        function(X * pytest.importorskip("astropy.units").m)


def test_labels_are_aligned():
    pandas = pytest.importorskip("pandas")
    x = pandas.DataFrame(X[0], index=[*"pqr"], columns=[*"abcd"])
    weight = x.iloc[1]
    assert_same_bits(tw.layer_norm(x, weight[::-1]), tw.layer_norm(X[0], X[0, 1]))
    assert_same_bits(tw.attention(x, x.iloc[:, ::-1], x[::-1]), self_attention(X[0]))


@each_function
@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0), (2**40, 0, 1)])
def test_empty_arrays(function, shape):
    result = function(np.empty(shape, np.float32))
    assert_same_bits(result, np.zeros(shape[:2] if function is tw.sum else shape, np.float32))


def test_attention_without_keys_or_features():
    assert_same_bits(tw.attention(X, X[:, :0], X[:, :0]), np.zeros_like(X))
    mean = np.broadcast_to(X.mean(1, keepdims=True), X.shape)
    np.testing.assert_allclose(tw.attention(X[..., :0], X[..., :0], X), mean, 1e-6)


def test_the_shape_of_a_sum():
    assert type(tw.sum(X[0, 0])) is np.float32
    assert_same_bits(tw.sum(X, 1, keepdims=True), tw.sum(X, 1)[:, None])


@each_function
def test_out_may_overlap_the_input(function, rng):
    for view in (np.s_[:], np.s_[::-1], np.s_[:, ::-1]):
        x = rng.random((40, 50))
        expected = function(x)
        out = x[view][:, 0] if function is tw.sum else x[view]
        assert_same_bits(function(x, out=out), expected)


def test_out_may_overlap_the_weight(rng):
    x, out = rng.random((2, 40, 50))
    expected = tw.layer_norm(x, out[0], out[1])
    assert_same_bits(tw.layer_norm(x, out[0], out[1], out=out), expected)


WIDE = np.broadcast_to(np.float32(1), (1, 2**17))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tw.sum(1.0), ValueError, "x must have at least 1 dimension"),
        (lambda: tw.sum(X, 3), ValueError, "axis must be from -3 to 2"),
        (lambda: tw.sum(X, 1.0), TypeError, "axis must be an integer"),
        (lambda: tw.softmax(X * 1j), TypeError, "x must hold"),
        (lambda: tw.softmax(X, out=X[0]), ValueError, "out must have shape"),
        (lambda: tw.softmax(X, out=np.float64(X)), TypeError, "out must have dtype"),
        (lambda: tw.layer_norm(X, X[0]), ValueError, r"weight must have shape \(4,\)"),
        (lambda: tw.layer_norm(X, None, [1, 2]), ValueError, "bias must have shape"),
        (lambda: tw.rms_norm(X, eps=-1), ValueError, "eps must be finite and at least 0"),
        (lambda: tw.rms_norm(X, eps=[1, 2]), TypeError, "eps must be a number"),
        (lambda: self_attention(X[0, 0]), ValueError, "at least 2 dimensions"),
        (lambda: tw.attention(X, X[..., :2], X), ValueError, "same last dimension"),
        (lambda: tw.attention(X, X, X[:, :2]), ValueError, "same number of keys"),
        (lambda: tw.attention(X[[0, 0, 0]], X, X), ValueError, "must divide"),
        (lambda: tw.attention(X[:, None], X[[0, 0, 0], None], X), ValueError, "must broadcast"),
        (lambda: tw.attention(X, X, np.float64(X)), TypeError, "one dtype"),
        (lambda: self_attention(X, mask=X), ValueError, "mask must broadcast"),
        (lambda: self_attention(X, mask=[1, 1, 0]), TypeError, "mask must hold booleans or floats"),
        (lambda: self_attention(X, scale=np.nan), ValueError, "scale must be finite"),
        (lambda: self_attention(X, causal="no"), TypeError, "causal must be True or False"),
        (lambda: self_attention(WIDE), ValueError, "at most 65536"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_show_plan(capsys):
    huge = np.broadcast_to(np.float32(1), (10**4, 10**5, 64))
    for function in FUNCTIONS:
        tw.show_plan(function, huge)
        assert "1,000,000,000 rows of 64 in float32" in capsys.readouterr().out
    tw.show_plan(tw.attention, huge, huge, huge, causal=True)
    assert "10,000 heads of 100,000 keys" in capsys.readouterr().out
