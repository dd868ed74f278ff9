"""Whole float32 models under the PyTorch switch, beside eager PyTorch and ONNX Runtime.

The models are downloaded once. Every rival starts from the same token ids.
"""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilewise as tw
from bench.case import BOTH, Call, Case, Group, SelfTimed, Work, at_least, figure_at_most

Tokens = dict[str, NDArray[np.int64]]
Encoder = Callable[[Tokens], NDArray[np.float32]]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_ONNX = "Xenova/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT_TOKENS = NEW_TOKENS = 16
MIXED_LENGTHS = [6 + 11 * i % 43 for i in range(32)]  # from 6 to 48
SHORT_SECONDS = 0.05
OUR_CHANGES = "sentences that change with the batch"


@cache
def load(name: str, packed: bool) -> Any:
    import transformers

    import tilewise.torch as twt

    loader: Any = transformers.AutoModel if name == MINILM else transformers.AutoModelForCausalLM
    model = loader.from_pretrained(name, dtype="float32").eval()
    if name == MINILM:
        model.pooler = None  # which the ONNX model lacks
    if packed:
        twt.pack_weights(model)
    return model


def tokens(lengths: Sequence[int]) -> Tokens:
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def switched_on(function: Callable[..., Any], *args: Any) -> Any:
    import tilewise.torch as twt

    with twt.enabled():
        return function(*args)


def timed_with_switch(call: Callable[[], object]) -> SelfTimed:
    """A program turns the switch on once, so neither that nor the cold caches are timed."""

    def seconds() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    def warm_seconds() -> float:
        first = seconds()
        return seconds() if first < SHORT_SECONDS else first

    return SelfTimed(partial(switched_on, warm_seconds))


def torch_encoder(model: Any) -> Encoder:
    import torch

    @torch.inference_mode()
    def encode(batch: Tokens) -> Any:
        return model(**{name: torch.from_numpy(x) for name, x in batch.items()})[0].numpy()

    return encode


def onnx_encoder(file: str = "model") -> Encoder:
    import onnxruntime
    from huggingface_hub import hf_hub_download

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = tw.get_num_threads()
    path = hf_hub_download(MINILM_ONNX, f"onnx/{file}.onnx")
    session = onnxruntime.InferenceSession(path, options)
    return lambda batch: session.run(None, batch)[0]


def count_changed(encode: Encoder, lengths: Sequence[int]) -> int:
    batch = tokens(lengths)
    together = encode(batch)
    changed = 0
    for row, length in enumerate(lengths):
        alone = encode({name: x[row : row + 1, :length] for name, x in batch.items()})
        changed += not np.array_equal(alone[0], together[row, :length])
    return changed


def encoding(lengths: Sequence[int], packed: bool) -> Work:
    batch, encode = tokens(lengths), torch_encoder(load(MINILM, packed))
    call = partial(encode, batch)

    def with_onnx() -> Call:
        return partial(onnx_encoder(), batch)

    figures = {
        OUR_CHANGES: lambda: switched_on(count_changed, encode, lengths),
        "the same for torch": lambda: count_changed(encode, lengths),
        "the same for onnxruntime": lambda: count_changed(onnx_encoder(), lengths),
    }
    return Work(
        timed_with_switch(call),
        lambda _: np.allclose(switched_on(call), call(), atol=1e-4),
        {"torch": lambda: call} | ({"onnxruntime": with_onnx} if packed else {}),
        figures=figures if packed and lengths is MIXED_LENGTHS else {},
    )


def generator(model: Any, batch_size: int) -> partial[Any]:
    import torch

    ids = torch.from_numpy(tokens([PROMPT_TOKENS] * batch_size)["input_ids"])
    options = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "do_sample": False}
    generate = torch.inference_mode()(model.generate)
    return partial(generate, ids, attention_mask=torch.ones_like(ids), pad_token_id=0, **options)


def generation(batch_size: int, packed: bool) -> Work:
    import torch

    call = generator(load(SMOLLM, packed), batch_size)
    return Work(
        timed_with_switch(call),
        lambda _: torch.equal(switched_on(call), call()),
        {"torch": lambda: call},
    )


def operator(function: Callable[[Any], Any], shape: tuple[int, ...], repeats: int) -> Work:
    import torch

    x = torch.rand(shape, generator=torch.Generator().manual_seed(0))

    def call() -> Any:
        return [function(x) for _ in range(repeats)][-1]

    return Work(
        timed_with_switch(call),
        lambda _: torch.allclose(switched_on(call), call()),
        {"torch": lambda: call},
    )


LOSSES = Group("Operators that the switch slows")
PACKED = Group("Whole models, weights packed")
PLAIN = Group("Whole models, weights as they are", floor=1.0)

ENCODINGS = {
    "MiniLM 8x256": ([256] * 8, [at_least(1.05, of="onnxruntime")]),
    "MiniLM 32 mixed": (
        MIXED_LENGTHS,
        [at_least(1.05, of="onnxruntime"), figure_at_most(0, of=OUR_CHANGES)],
    ),
    "MiniLM 1x36": ([36], [at_least(0.9, of="onnxruntime")]),
}
WORKS: dict[str, tuple[Callable[[bool], Work], Any]] = {
    **{name: (partial(encoding, lengths), goals) for name, (lengths, goals) in ENCODINGS.items()},
    **{f"SmolLM2 batch {size}": (partial(generation, size), [at_least(1.3)]) for size in (1, 8)},
}
CASES = [
    *(
        Case(f"{name} packed", partial(build, True), PACKED, goals=goals, threads=BOTH)
        for name, (build, goals) in WORKS.items()
    ),
    *(
        Case(f"{name} plain", partial(build, False), PLAIN, threads=BOTH)
        for name, (build, _) in WORKS.items()
    ),
    Case("1000 products of 2x2", partial(operator, lambda x: x @ x, (2, 2), 1000), LOSSES),
    Case("10 sums of all 300000x3", partial(operator, lambda x: x.sum(), (300000, 3), 10), LOSSES),
]
