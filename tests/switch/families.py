"""Tiny random models of transformers' families, each run in several ways with the switch on.

Run as `python -m switch.families` from tests/, it prints the table of docs/pytorch.md.
"""

import torch
import transformers

import tilewise.torch as twt
from switch import batches

SIZES = {"vocab_size": 99, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"initializer_range": 0.2, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WIDE = {"intermediate_size": 304}
GROUPED = WIDE | {"num_key_value_heads": 2, "head_dim": 16}
SLIDING = GROUPED | {"sliding_window": 64}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
SHARED_EXPERT = {"moe_intermediate_size": 48, "shared_expert_intermediate_size": 304}
ENCODERS = {
    "albert": WIDE,
    "bert": WIDE,
    "deberta-v2": WIDE,
    "distilbert": {"hidden_dim": 300},
    "electra": WIDE,
    "modernbert": WIDE | {"local_attention": 64, "cls_token_id": 1, "sep_token_id": 2},
    "mpnet": WIDE,
    "roberta": WIDE,
}
DECODERS = {
    "bloom": {},
    "falcon": {},
    "gemma": GROUPED,
    "gemma2": SLIDING,
    "gemma3_text": SLIDING,
    "gpt2": {},
    "gpt_neox": WIDE,
    "gpt_oss": SLIDING | EXPERTS,
    "gptj": {"rotary_dim": 8},
    "llama": GROUPED,
    "mamba": {"state_size": 8},
    "mistral": SLIDING,
    "mixtral": GROUPED | EXPERTS,
    "mpt": {},
    "olmo2": GROUPED,
    "opt": {"ffn_dim": 300, "word_embed_proj_dim": 64},
    "phi": WIDE,
    "phi3": WIDE,
    "qwen2": GROUPED,
    "qwen2_moe": GROUPED | SHARED_EXPERT | {"num_experts": 6, "num_experts_per_tok": 3},
    "qwen3": GROUPED,
}
FAMILIES = ENCODERS | DECODERS
COLUMNS = ["Batch and threads", "Padding after", "Padding before", "Cache"]


def build(family, dtype):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILIES[family])
    loader = transformers.AutoModel if family in ENCODERS else transformers.AutoModelForCausalLM
    return loader.from_config(config, dtype=dtype).eval()


@torch.inference_mode()
def token_by_token(model, sequence, steps):
    """With the cache that the model makes for itself, which may slide."""
    output = model(input_ids=sequence[None, :-steps], use_cache=True)
    pieces = [output.logits]
    for token in sequence[-steps:]:
        output = model(input_ids=token[None, None], cache=output.cache, use_cache=True)
        pieces.append(output.logits)
    return torch.cat(pieces, 1)[0]


@torch.inference_mode()
def padded_after(model, sequences):
    inputs = batches.padded(sequences, "right", 9)
    outputs = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"])[0]
    return [x[: len(sequence)] for x, sequence in zip(outputs, sequences, strict=True)]


def measure(family, dtype):
    """What `audit` names, and for each column whether the bits were those of a sequence alone."""
    model = build(family, dtype)
    sequences = [torch.randint(3, 99, [length]) for length in (5, 37, 300)]
    equally_long = [sequences[2], *torch.randint(3, 99, (2, 300))]
    torch.set_num_threads(1)
    expected = batches.alone(model, sequences)
    with torch.inference_mode():
        named = twt.audit(padded_after, model, sequences[:2])
        torch.set_num_threads(2)
        in_batch = model(input_ids=torch.stack(equally_long))[0][:1]
        torch.set_num_threads(1)
    ways = [[*expected[:2], *in_batch], padded_after(model, sequences)]
    if family in DECODERS:
        named += twt.audit(token_by_token, model, sequences[0], 1)
        ways.append(batches.together(model, sequences, "left", 9))
        ways.append([token_by_token(model, sequence, 4) for sequence in sequences])
    return named, [not batches.count_changed(actual, expected) for actual in ways]


def row(family):
    with twt.enabled():
        named, same = zip(
            *(measure(family, x) for x in (torch.float32, torch.bfloat16)), strict=True
        )
    names = sorted({name.removeprefix("aten::") for each in named for name in each})
    cells = ["same" if all(both) else "**differs**" for both in zip(*same, strict=True)]
    cells += [""] * (len(COLUMNS) - len(cells))
    return [f"`{family}`", *cells, ", ".join(f"`{name}`" for name in names)]


if __name__ == "__main__":
    print("| Family |", " | ".join(COLUMNS), "| `audit` names |")
    print("|---" * (len(COLUMNS) + 2) + "|")
    for name in FAMILIES:
        print("|", " | ".join(row(name)), "|", flush=True)
