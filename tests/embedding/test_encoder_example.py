"""The C encoder layer has the bits of the same layer written in Python."""

import numpy as np

import tilewise as tw
from c_library import compile_c
from support import ROOT, assert_same_bits, run

TOKENS, HEADS, HEAD_SIZE, WIDTH = 48, 4, 64, 256


def encoded_in_python():
    position = 0

    def read(step, *shape):
        nonlocal position
        places = np.arange(position, position := position + np.prod(shape))
        return np.float32(step * ((places * 2654435761 % 2**32 >> 24) - 128)).reshape(shape)

    def linear(inputs, outputs):
        weight, bias = read(2**-10, inputs, outputs), read(2**-10, outputs)
        return lambda x, activation=None: tw.matmul(x, weight, bias=bias, activation=activation)

    heads = [[linear(WIDTH, HEAD_SIZE) for _ in "qkv"] for _ in range(HEADS)]
    mix, widen, narrow = linear(WIDTH, WIDTH), linear(WIDTH, 4 * WIDTH), linear(4 * WIDTH, WIDTH)
    first, second = ((read(2**-6, WIDTH), read(2**-10, WIDTH), 1e-12) for _ in range(2))
    x = read(2**-6, TOKENS, WIDTH)
    joined = np.hstack([tw.attention(*(project(x) for project in head)) for head in heads])
    x = tw.layer_norm(x + mix(joined), *first)
    return tw.layer_norm(x + narrow(tw.gelu(widen(x))), *second)


def test_the_c_encoder_layer(tmp_path):
    run(compile_c(ROOT / "examples/c/encoder_layer.c", tmp_path), tmp_path / "output")
    expected = encoded_in_python()
    assert np.isfinite(expected).all()
    assert len(np.unique(expected)) > expected.size // 2
    assert_same_bits(np.fromfile(tmp_path / "output", np.float32).reshape(TOKENS, WIDTH), expected)
