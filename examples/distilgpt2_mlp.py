"""Run distilgpt2's six MLP layers through `pack` and `matmul`, beside PyTorch.

Needs torch, huggingface_hub and safetensors, and downloads the model (350 MB) once.
Attention is left out: the input is the tokens' embeddings, and the layers are applied in turn.
"""

import json
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn.functional import gelu, layer_norm

import tilewise as tw

MODEL = "distilbert/distilgpt2"
LAYERS = 6
TEXT = "the output for a word should not depend on the words that share its batch " * 10

Weights = dict[str, torch.Tensor]
Linear = Callable[[str, torch.Tensor], torch.Tensor]


def torch_linear(weights: Weights) -> Linear:
    return lambda name, x: torch.addmm(weights[f"{name}.bias"], x, weights[f"{name}.weight"])


def tilewise_linear(weights: Weights) -> Linear:
    packed = {name: tw.pack(w) for name, w in weights.items() if ".mlp." in name and w.ndim == 2}
    return lambda name, x: tw.matmul(x, packed[f"{name}.weight"], bias=weights[f"{name}.bias"])


def run_layers(weights: Weights, linear: Linear, x: torch.Tensor) -> torch.Tensor:
    for layer in range(LAYERS):
        block = f"transformer.h.{layer}"
        scale, shift = weights[f"{block}.ln_2.weight"], weights[f"{block}.ln_2.bias"]
        hidden = linear(f"{block}.mlp.c_fc", layer_norm(x, scale.shape, scale, shift))
        x = x + linear(f"{block}.mlp.c_proj", gelu(hidden, approximate="tanh"))
    return x


def milliseconds(call: Callable[[], object]) -> float:
    time.sleep(0.3)  # Lets the other library's idle threads stop spinning.
    return 1e3 * min(timeit.repeat(call, number=1, repeat=5))


def main() -> None:
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    vocabulary = json.loads(Path(hf_hub_download(MODEL, "vocab.json")).read_bytes())
    ids = [vocabulary[f"Ġ{word}"] for word in TEXT.split()]  # Ġ stands for the space before it
    embeddings = weights["transformer.wte.weight"][ids]
    models = {
        "tilewise": partial(run_layers, weights, tilewise_linear(weights)),
        "PyTorch": partial(run_layers, weights, torch_linear(weights)),
    }

    print(
        "tokens  library   time (ms)  outputs of the first token that differ from running it alone"
    )
    for tokens in (1, 8, 128):
        for name, model in models.items():
            batch = embeddings[:tokens]
            changed = int((model(batch)[0] != model(embeddings[:1])[0]).sum())
            elapsed = milliseconds(partial(model, batch))
            print(f"{tokens:6}  {name:8}  {elapsed:9.2f}  {changed} of {batch.shape[1]}")

    ours, theirs = (model(embeddings[:128]) for model in models.values())
    gap = (ours - theirs).abs().max() / theirs.abs().max()
    print(f"The libraries differ by at most {gap:.1e} of the largest output.")


if __name__ == "__main__":
    main()
