"""Whole models with eight-bit weights, under the PyTorch switch and compiled.

llama.cpp is a peer if `llama-cpp-python` and `gguf` are installed. pip compiles the first for the
machine's own CPU, which takes some minutes, so `make bench` does not install them. On a CPU with
AMX, gcc 12 drops part of the setup in its `ggml_tile_config_init`, and it then crashes.
"""

import tempfile
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import tilewise as tw
from bench.case import BOTH, Call, Case, Group, Work, at_least, figure_at_most
from bench.cases import compiled, models
from bench.cases.models import MINILM, NEW_TOKENS, OUR_CHANGES, SMOLLM, switched_on

PACKED = "our packed weights"
MEMORY = "bytes over float32's"


def load(name: str, compiles: bool) -> Any:
    import tilewise.torch as twt

    model = compiled.compiled(name) if compiles else models.load.__wrapped__(name, False)
    twt.quantize_weights(model)
    return model


def share_of_memory(model: Any) -> float:
    layers = [x for x in model.modules() if hasattr(x, "in_features")]
    taken = sum(buffer.nbytes for x in layers for buffer in x.buffers())
    return float(taken / sum(4 * x.in_features * x.out_features for x in layers))


def encoding(lengths: Sequence[int], compiles: bool) -> Work:
    batch, encode = models.tokens(lengths), models.torch_encoder(load(MINILM, compiles))
    call = partial(encode, batch)
    packed = partial(models.torch_encoder(models.load(MINILM, True)), batch)
    onnx_encoder = partial(models.onnx_encoder, "model_quantized")

    def is_near(_: object) -> bool:
        exact = packed()
        return bool(np.linalg.norm(call() - exact) < 0.1 * np.linalg.norm(exact))

    figures = {
        OUR_CHANGES: lambda: switched_on(models.count_changed, encode, lengths),
        "the same for onnxruntime": lambda: models.count_changed(onnx_encoder(), lengths),
    }
    return Work(
        compiled.warmed(call) if compiles else models.timed_with_switch(call),
        is_near,
        {"onnxruntime": lambda: partial(onnx_encoder(), batch)},
        {PACKED: lambda: models.timed_with_switch(packed)},
        figures if lengths is models.MIXED_LENGTHS else {},
    )


def write_gguf(model: Any, path: Path) -> None:
    """In llama.cpp's Q8_0. It has no vocabulary, since every rival starts from token ids."""
    gguf, config = import_module("gguf"), model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        x, kind = parameter.detach().clone().numpy(), gguf.GGMLQuantizationType.Q8_0
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # it rotates adjacent features
            x = x.reshape(-1, 2, config.head_dim // 2, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        x, kind = (gguf.quantize(x, kind), kind) if x.ndim == 2 else (x, None)
        writer.add_tensor(names.get_name(name, [".weight"]), x, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def in_llama_cpp(prompt: list[int]) -> Call:
    llama_cpp, threads = import_module("llama_cpp"), tw.get_num_threads()
    original = models.load(SMOLLM, True)
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(original, path := Path(folder, "model.gguf"))
        options = {"n_threads": threads, "n_threads_batch": threads, "verbose": False}
        model = llama_cpp.Llama(str(path), use_mmap=False, **options)

    def generate() -> list[int]:
        model.reset()
        ids = list(prompt)
        for _ in range(NEW_TOKENS):
            model.eval(ids[model.n_tokens :])
            logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            ids.append(int(np.ctypeslib.as_array(logits, [original.config.vocab_size]).argmax()))
        return ids

    return generate


def generation(compiles: bool) -> Work:
    model, packed = load(SMOLLM, compiles), models.load(SMOLLM, True)
    call = partial(models.generator(model, 1), cache_implementation="static" if compiles else None)
    prompt = call.args[0]

    def is_near(_: object) -> bool:
        """Whether float32 finds each chosen token at least half as likely as its own choice."""
        ids = switched_on(call).clone()
        exact = packed(ids[:, :-1]).logits[0, -NEW_TOKENS:].detach().softmax(-1)
        exact[:, packed.config.eos_token_id] = 0  # which `generate` was told not to choose
        return bool((exact[range(NEW_TOKENS), ids[0, -NEW_TOKENS:]] > exact.amax(1) / 2).all())

    return Work(
        compiled.warmed(call) if compiles else models.timed_with_switch(call),
        is_near,
        {"llama.cpp": partial(in_llama_cpp, prompt[0].tolist())},
        {PACKED: lambda: models.timed_with_switch(models.generator(packed, 1))},
        {MEMORY: partial(share_of_memory, model)},
    )


WHOLE = Group("Whole models, eight-bit weights")
COMPILED = Group("Whole models, eight-bit weights, compiled")
BATCHES = [at_least(0.9, of="onnxruntime")]
ENCODINGS = {
    "MiniLM 8x256": ([256] * 8, BATCHES),
    "MiniLM 32 mixed": (models.MIXED_LENGTHS, [*BATCHES, figure_at_most(0, of=OUR_CHANGES)]),
    "MiniLM 1x36": ([36], []),
}
GENERATION = [at_least(1.2, of=PACKED), figure_at_most(0.3, of=MEMORY)]
CASES = [
    *(
        Case(f"{name} int8", partial(encoding, lengths, False), WHOLE, goals=goals, threads=BOTH)
        for name, (lengths, goals) in ENCODINGS.items()
    ),
    Case("SmolLM2 batch 1 int8", partial(generation, False), WHOLE, goals=GENERATION, threads=BOTH),
    Case("MiniLM 1x36 int8 compiled", partial(encoding, [36], True), COMPILED, threads=BOTH),
    Case("SmolLM2 batch 1 int8 compiled", partial(generation, True), COMPILED, threads=BOTH),
]
