"""Pickles made by the first release, which name private modules, open and work.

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
