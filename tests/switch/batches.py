"""Runs a transformers model on the same sequences in different ways."""

import torch
from transformers import DynamicCache


def padded(sequences, side, extra=0):
    length = max(map(len, sequences)) + extra
    ids, mask = torch.zeros(2, len(sequences), length, dtype=torch.long)
    for row, sequence in enumerate(sequences):
        place = slice(length - len(sequence), None) if side == "left" else slice(len(sequence))
        ids[row, place], mask[row, place] = sequence, 1
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    return {"input_ids": ids, "attention_mask": mask, "position_ids": positions}


@torch.inference_mode()
def alone(model, sequences):
    return [model(input_ids=sequence[None])[0][0] for sequence in sequences]


@torch.inference_mode()
def together(model, sequences, side="right", extra=0):
    inputs = padded(sequences, side, extra)
    outputs = model(**inputs)[0]
    return [x[mask.bool()] for x, mask in zip(outputs, inputs["attention_mask"], strict=True)]


@torch.inference_mode()
def with_cache(model, sequences, steps):
    """The last `steps` tokens go in one at a time, as in generation."""
    inputs = padded(sequences, "left")
    ids, mask, positions = inputs.values()
    ends = range(ids.shape[1] - steps, ids.shape[1] + 1)
    cache, pieces = DynamicCache(), []
    for start, end in zip([0, *ends], ends, strict=False):
        output = model(
            input_ids=ids[:, start:end],
            attention_mask=mask[:, :end],
            position_ids=positions[:, start:end],
            cache=cache,
            use_cache=True,
        )
        pieces.append(output.logits)
    return [x[seen.bool()] for x, seen in zip(torch.cat(pieces, 1), mask, strict=True)]


def count_changed(actual, expected):
    """How many sequences differ in any bit."""
    pairs = zip(actual, expected, strict=True)
    return sum(not torch.equal(x.view(torch.uint8), y.view(torch.uint8)) for x, y in pairs)


def error(actual, exact):
    """The root mean square, which is steadier than the largest."""
    return float((torch.cat(actual).double() - torch.cat(exact)).square().mean().sqrt())
