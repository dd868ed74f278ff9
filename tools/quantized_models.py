"""Measures how far eight-bit weights move two published models: `python -m tools.quantized_models`.

The models are downloaded once. A file of other English text may be named as the argument.
"""

import re
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

import tilewise.torch as twt

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_TOKENS = 1024
# Model-written for this purpose, so that neither of the two can have learnt it by heart.
PROSE = """\
The harbour was built long before anyone thought to measure the tides. Its founders simply \
watched where the mud stayed wet, and put their wall a little beyond it. For two centuries that \
was enough. Then the boats grew heavier, the channel filled with sand, and the council had to \
choose between dredging every spring and moving the whole port a mile down the coast. They \
argued for eleven years, and in the end the railway decided the matter by going somewhere else.

Bread needs only flour, water, salt and time, but most of the skill lies in the last of these. A \
dough that rises slowly in a cold room tastes better than one that is hurried beside the stove. \
The yeast feeds on sugars and gives off gas, which the stretched proteins trap in thousands of \
small bubbles. If you wait too long, the bubbles merge and the loaf collapses in the oven.

My aunt kept her accounts in pencil, because she did not trust any figure until the year was \
over. When the bank offered her a loan, she asked the manager how much he had saved himself. He \
laughed, and then he noticed that she was waiting for an answer. She never borrowed a penny, and \
the shop stayed exactly the same size for forty years.

Why do some birds migrate while their close relatives stay at home? Food is part of the answer, \
since insects vanish in winter and seeds do not. Yet the journey kills many of the young, so the \
reward at the other end must be large. Researchers who fitted tiny recorders to swifts found \
that some of them did not land for ten months. They ate, drank and presumably slept in the air.

Before you replace the battery, switch the machine off and unplug it from the wall. Remove the \
four screws under the base, and keep them somewhere safe. If the light still flashes after a \
full charge, the fault is probably in the cable, and you should return it to the place where you \
bought it.
"""


def mean_cosine(text: str = PROSE) -> float:
    """Between MiniLM's embeddings of each sentence, with float32 and with eight-bit weights."""
    sentences = re.split(r"(?<=[.?!])\s+", text.strip())
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    batch = tokenizer(sentences, padding=True, truncation=True, return_tensors="pt")
    outputs = _before_and_after(transformers.AutoModel, MINILM, batch)
    exact, rounded = ((x * batch["attention_mask"][..., None]).sum(1) for x in outputs)
    return float(torch.cosine_similarity(exact, rounded).mean())


def mean_divergence(text: str = PROSE) -> float:
    """Kullback and Leibler's, in nats, between SmolLM2's two predictions of each next token."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    batch = tokenizer(text, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
    outputs = _before_and_after(transformers.AutoModelForCausalLM, SMOLLM, batch)
    exact, rounded = (x.log_softmax(-1) for x in outputs)
    return float((exact.exp() * (exact - rounded)).sum(-1).mean())


@torch.no_grad()
def _before_and_after(loader: Any, name: str, batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
    with twt.enabled():
        model = loader.from_pretrained(name, dtype="float32").eval()
        exact = model(**batch)[0].double()
        twt.quantize_weights(model)
        return exact, model(**batch)[0].double()


if __name__ == "__main__":
    prose = Path(sys.argv[1]).read_text(encoding="utf-8") if sys.argv[1:] else PROSE
    print(f"MiniLM's mean cosine to float32: {mean_cosine(prose):.5f}")
    print(f"SmolLM2's mean KL divergence from float32: {mean_divergence(prose):.4f}")
