"""The published models that the switch is tested on."""

import hashlib

import pytest
import torch
import transformers

import tilewise as tw
import tilewise.torch as twt
from switch import batches

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODERS = [MINILM, "google-bert/bert-base-uncased"]
MODELS = [
    (name, dtype)
    for name in [*ENCODERS, "distilbert/distilgpt2", SMOLLM]
    for dtype in ("float32", "bfloat16")
]
TEXTS = [
    "The tide turned at noon.",
    "A result should not depend on the other sentences that happen to share its batch, nor on how "
    "many threads were free to compute it.",
    " ".join(f"On day {day} the ferry left late." for day in range(10, 43)),
]


def or_skip(load, *args):
    try:
        return load(*args)
    except OSError as error:
        pytest.skip(f"the model could not be downloaded: {error}")


def load(name, dtype):
    loader = transformers.AutoModel if name in ENCODERS else transformers.AutoModelForCausalLM
    return loader.from_pretrained(name, dtype=dtype).eval()


def tokenise(name):
    return [
        torch.tensor(x) for x in transformers.AutoTokenizer.from_pretrained(name)(TEXTS).input_ids
    ]


def print_digests():
    print(tw.target(), torch.backends.cpu.get_cpu_capability())
    twt.enable()  # before the models compute their rotary frequencies
    for name, dtype in MODELS:
        outputs = torch.cat(batches.together(load(name, dtype), tokenise(name)[:2]))
        print(name, dtype, hashlib.sha256(outputs.view(torch.uint8).numpy()).hexdigest())
