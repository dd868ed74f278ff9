"""Pickles made by each release, which name private modules, open and work.

The samples in `released/` are never made again: a new format gets new files beside them.
"""

import pickle

import numpy as np
import pytest

import tilewise as tw
from support import FLOATS, ROOT, assert_same_bits


def load(name):
    return pickle.loads((ROOT / "tests" / "released" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_packed_matrix(dtype):
    packed = load("packed_matrices")[dtype.name]
    assert (type(packed), packed.shape, packed.dtype) == (tw.PackedMatrix, (3, 5), dtype)
    expected = (np.arange(15).reshape(3, 5) / 4 - 1).astype(dtype)
    assert_same_bits(tw.matmul(np.eye(3, dtype=dtype), packed), expected)


def test_a_quantized_matrix():
    quantized, expected = load("format_3")["quantized"], np.arange(350).reshape(70, 5) % 255 - 127.0
    expected[[0, 64]] = 127  # so that the scales are 1 and 1/4
    expected[64:] /= 4
    assert_same_bits(quantized.dequantize(), np.float32(expected))
    a = np.linspace(-1, 2, 70, dtype=np.float32)
    assert_same_bits(a @ quantized, a @ tw.quantize(expected))


@pytest.mark.parametrize("function", [tw.conv, tw.conv_transpose])
def test_a_packed_convolution(function):
    packed, weight = load("format_3")[function.__name__], np.arange(24.0).reshape(4, 2, 3) / 4 - 1
    x = np.arange(20, dtype=np.float32).reshape(1, 4, 5)
    assert_same_bits(function(x, packed, groups=2), function(x, np.float32(weight), groups=2))


def test_public_names():
    loaded = load("public_names")
    assert len(loaded) == 21
    assert loaded == {name: getattr(tw, name) for name in loaded}


def test_torch_layer_and_names(torch):
    import tilewise.torch

    loaded = load("torch")
    assert loaded["border_align"] is tilewise.torch.border_align
    assert loaded["BorderAlign"] is type(loaded["layer"]) is tilewise.torch.BorderAlign
    features, boxes = torch.arange(80.0).reshape(1, 4, 4, 5), torch.tensor([[[0.5, 1, 3, 2.5]]])
    assert torch.equal(loaded["layer"](features, boxes), tw.border_align(features, boxes, 3))


def test_the_names_of_the_second_release():
    loaded = load("public_names_2")
    assert len(loaded) == 54
    assert loaded == {name: getattr(tw, name) for name in loaded}


def test_a_comparison():
    assert load("comparison") == tw.compare([[1.0, 2.0], [np.nan, 4.0]], [[1.0, 2.5], [3.0, 4.0]])


@pytest.mark.parametrize("kind", ["pandas", "xarray"])
def test_a_packed_matrix_keeps_its_labels(kind):
    pandas = pytest.importorskip("pandas")
    packed = load("labelled_packed_matrices")[kind]  # rows a, b and c hold 0 to 5
    assert tw.matmul(pandas.Series({"c": 100.0, "a": 1.0, "b": 10.0}), packed).tolist() == [
        420,
        531,
    ]


def test_the_torch_layers_and_names_of_the_second_release(torch):
    import tilewise.torch

    loaded = load("torch_2")
    assert len(loaded["names"]) == 11
    assert loaded["names"] == {name: getattr(tilewise.torch, name) for name in loaded["names"]}
    features = torch.arange(80.0).reshape(1, 4, 4, 5)
    upright, turned = torch.tensor([[0, 1, 2, 6, 5.0]]), torch.tensor([[0, 4, 4, 5, 3, 0.4]])
    expected = tw.roi_align(features, upright, (2, 3), 0.5, 2, True)
    assert torch.equal(loaded["upright"](features, upright), expected)
    expected = tw.roi_align_rotated(features, turned, 2, 0.5, 3, False, True)
    assert torch.equal(loaded["rotated"](features, turned), expected)
