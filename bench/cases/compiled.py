"""Whole float32 models under `torch.compile(backend="tilewise")`. Compiling is not timed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import tilewise as tw
from bench.case import BOTH, Case, Group, Work, at_least
from bench.cases import models
from bench.cases.models import MINILM, SMOLLM, switched_on

SWITCH = "the switch"


def compiled(name: str) -> Any:
    """A model of its own, since compiling packs its weights."""
    import torch

    torch.set_num_threads(tw.get_num_threads())  # now, since a later change would recompile
    torch.compiler.reset()  # or the cases together would reach Dynamo's limit of recompilations
    model = models.load.__wrapped__(name, False)
    model.forward = torch.compile(model.forward, backend="tilewise")
    return model


def warmed(call: Callable[[], Any]) -> Callable[[], Any]:
    for _ in range(4):  # to compile, to meet the shapes, and to record
        call()
    return call


def encoding(lengths: Sequence[int]) -> Work:
    batch = models.tokens(lengths)
    call = warmed(partial(models.torch_encoder(compiled(MINILM)), batch))
    plain = partial(models.torch_encoder(models.load(MINILM, True)), batch)
    return Work(
        call,
        lambda result: np.array_equal(result, switched_on(plain)),
        {"onnxruntime": lambda: partial(models.onnx_encoder(), batch)},
        {SWITCH: lambda: models.timed_with_switch(plain)},
    )


def generation() -> Work:
    """Eager PyTorch and the switch keep their default cache."""
    call = warmed(partial(models.generator(compiled(SMOLLM), 1), cache_implementation="static"))
    plain = models.generator(models.load(SMOLLM, True), 1)
    return Work(
        call,
        lambda tokens: tokens.equal(switched_on(plain)),
        {"torch": lambda: plain},
        {SWITCH: lambda: models.timed_with_switch(plain)},
    )


COMPILED = Group("Whole models, compiled")
ENCODINGS = {
    "MiniLM 1x8": ([8], 0.8),
    "MiniLM 1x36": ([36], 0.95),
    "MiniLM 8x256": ([256] * 8, 1.1),
    "MiniLM 32 mixed": (models.MIXED_LENGTHS, 1.1),
}
CASES = [
    *(
        Case(name, partial(encoding, lengths), COMPILED, goals=[at_least(goal)], threads=BOTH)
        for name, (lengths, goal) in ENCODINGS.items()
    ),
    Case("SmolLM2 batch 1", generation, COMPILED, goals=[at_least(1.6)], threads=BOTH),
]
