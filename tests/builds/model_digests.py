"""Prints the target, then a digest for each of two models, on so few tokens that qemu is quick."""

import hashlib

import torch

import tilewise as tw
import tilewise.torch as twt
from switch import batches, published

print(tw.target())
twt.enable()  # before SmolLM2 computes its rotary frequencies
for name in published.MINILM, published.SMOLLM:
    for dtype in "float32", "bfloat16":
        (output,) = batches.alone(published.load(name, dtype), [torch.arange(9) * 1234 + 101])
        assert output.isfinite().all()
        print(name, dtype, hashlib.sha256(output.view(torch.uint8).numpy()).hexdigest())
