"""Recurrent layers, experts, distances, losses and random numbers under the PyTorch switch."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bench.case import Case, Group, Work, at_most
from bench.cases.models import switched_on, timed_with_switch


def beside_pytorch(function: Callable[[], Any], tolerance: float = 1e-4) -> Work:
    import torch

    call = torch.inference_mode()(function)

    def seeded() -> Any:
        torch.manual_seed(0)
        return call()

    return Work(
        timed_with_switch(call),
        lambda _: torch.allclose(switched_on(seeded), seeded(), 1e-4, tolerance),
        {"torch": lambda: call},
    )


def recurrent(kind: str, batch: int, steps: int, features: int, size: int) -> Work:
    import torch

    layer, x = getattr(torch.nn, kind)(features, size), torch.randn(steps, batch, features)
    return beside_pytorch(lambda: layer(x)[0])


def experts(tokens: int) -> Work:
    import torch
    import transformers

    sizes = {"hidden_size": 512, "moe_intermediate_size": 352, "num_experts": 60}
    sizes |= {"shared_expert_intermediate_size": 1408, "num_hidden_layers": 1, "vocab_size": 99}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("qwen2_moe", **sizes)
    loader: Any = transformers.AutoModel
    block, x = loader.from_config(config).layers[0].mlp, torch.randn(1, tokens, 512)
    return beside_pytorch(lambda: block(x))


def expression(text: str) -> Work:
    import torch

    names = {"torch": torch, "F": torch.nn.functional, "init": torch.nn.init}
    operands = {"rows": torch.randn(1000, 128), "scores": torch.randn(256, 32000)}
    operands |= {"classes": torch.randint(32000, (256,)), "chances": torch.rand(1, 50000)}
    return beside_pytorch(eval(f"lambda: {text}", names | operands), 0.02)


RECURRENT = Group("LSTM and GRU under the switch")
EXPERTS = Group("Experts under the switch")
OTHERS = Group("Distances, losses and random numbers under the switch")

SHAPES = [  # sequences, steps, features, and the size of the state
    (1, 1, 128, 256),
    (1, 100, 32, 32),
    (1, 100, 128, 256),
    (8, 100, 64, 128),
    (32, 50, 128, 256),
    (16, 30, 512, 512),
]
EXPRESSIONS = {
    "cdist 1000x1000x128": "torch.cdist(rows, rows)",
    "cdist 10x20x128": "torch.cdist(rows[:10], rows[10:30])",
    "cdist p=1 200x1000x128": "torch.cdist(rows[:200], rows, 1)",
    "cross_entropy 256x32000": "F.cross_entropy(scores, classes)",
    "randn 1000000": "torch.randn(1000000)",
    "randn 10": "torch.randn(10)",
    "uniform_ 1000000": "torch.empty(1000000).uniform_(-1, 1)",
    "dropout 1000x128": "F.dropout(rows, 0.1)",
    "multinomial 50000": "chances.multinomial(1)",
    "orthogonal_ 512x512": "init.orthogonal_(torch.empty(512, 512))",
}
CASES = [
    *(
        Case(
            "{} batch {} steps {} sizes {}x{}".format(kind, *shape),
            partial(recurrent, kind, *shape),
            RECURRENT,
            goals=[at_most(1.2, of="torch")],
        )
        for kind in ("LSTM", "GRU")
        for shape in SHAPES
    ),
    *(Case(f"60 experts {count} tokens", partial(experts, count), EXPERTS) for count in (1, 256)),
    *(Case(name, partial(expression, text), OTHERS) for name, text in EXPRESSIONS.items()),
]
