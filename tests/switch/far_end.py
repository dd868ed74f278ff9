"""What another CPU must reproduce: seeded draws and models, and a decompressor's probabilities.

Run as `python -m switch.far_end TOKEN...`, it prints them.
"""

import json
import sys

import torch

import tilewise as tw
import tilewise.torch as twt
from switch import families, seeded


def seeded_digests():
    """`trunc_normal_` is left out, since its method depends on the release of PyTorch."""
    found = {name: x for name, x in seeded.digests().items() if not name.startswith("trunc")}
    for family in "mamba", "mixtral":
        model = families.build(family, torch.float32)
        found[family] = seeded.digest([*model.parameters(), *model.buffers()])
    return found


def language_model():
    return families.build("mixtral", torch.float32)


@torch.inference_mode()
def probabilities_in_turn(model, tokens):
    """Those of each token, from the tokens before it, which go in one at a time."""
    cache = None
    for token in model.config.bos_token_id, *tokens[:-1]:
        output = model(torch.tensor([[token]]), cache=cache, use_cache=True)
        cache = output.cache
        yield output.logits[0].softmax(-1).tolist()


if __name__ == "__main__":
    torch.set_num_threads(1)
    twt.enable()
    steps = list(probabilities_in_turn(language_model(), [*map(int, sys.argv[1:])]))
    print(json.dumps({"target": tw.target(), "digests": seeded_digests(), "steps": steps}))
