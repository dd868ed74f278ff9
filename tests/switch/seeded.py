"""Seeded draws of every kind. Run as `python -m switch.seeded`, it prints a digest of each."""

import hashlib
import json

import torch
from torch.nn import init

import tilewise.torch as twt

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
# Below, at and above one block of normal numbers, and more than is drawn at a time.
SIZES = [1, 7, 16, 45, 70_001]


def blanks(dtype):
    yield from (torch.empty(size, dtype=dtype) for size in SIZES)
    yield torch.empty((), dtype=dtype)
    yield torch.empty(3, 5, 7, dtype=dtype).permute(2, 0, 1)
    yield torch.empty(9, 14, dtype=dtype)[:, ::2].T


def ramp(dtype, *shape):
    """Values between 0 and 1."""
    return ((torch.arange(torch.Size(shape).numel()) * 37 % 63 + 1) / 64).view(shape).to(dtype)


def filling(fill):
    return lambda dtype: [fill(x) for x in blanks(dtype)]


def initialising(function, *arguments):
    shapes = [(70, 45), (5, 3, 3)][: 1 if function is init.sparse_ else 2]
    return lambda dtype: [function(torch.empty(x, dtype=dtype), *arguments) for x in shapes]


def normal_of_tensors(dtype):
    mean, std = ramp(dtype, 5, 9), ramp(dtype, 9)
    out = torch.empty(9, 5, dtype=dtype).T
    results = [torch.normal(mean, 0.3), torch.normal(0.3, std), torch.normal(mean, std)]
    return [*results, torch.normal(mean, std, out=out), torch.normal(1, 2, (33,), dtype=dtype)]


def multinomial(dtype):
    p = ramp(dtype, 3, 200)
    return [p.multinomial(1), p[0].multinomial(1), p.multinomial(2), p.multinomial(50, True)]


def linspace(dtype):
    ends = [(-0.3, 1.7), (2, -1), (torch.tensor(0.1), 0.1)]
    return [torch.linspace(*x, steps, dtype=dtype) for x in ends for steps in (0, 1, 2, 45, 1000)]


DRAWS = {
    "rand": filling(lambda x: torch.rand(x.shape, dtype=x.dtype)),
    "uniform_": filling(lambda x: x.uniform_(-0.3, 1.7)),
    "randn": filling(lambda x: torch.randn(x.shape, dtype=x.dtype)),
    "normal_": filling(lambda x: x.normal_(0.3, 0.7)),
    "exponential_": filling(lambda x: x.exponential_(1.7)),
    "bernoulli_": filling(lambda x: x.bernoulli_(0.3)),
    "bernoulli": lambda dtype: [ramp(dtype, 9, 99).bernoulli()],
    "normal": normal_of_tensors,
    "multinomial": multinomial,
    "linspace": linspace,
    "kaiming_uniform_": initialising(init.kaiming_uniform_),
    "xavier_normal_": initialising(init.xavier_normal_),
    "trunc_normal_": initialising(init.trunc_normal_),
    "trunc_normal_ in a tail": initialising(init.trunc_normal_, 0, 1, 1, 2),
    "sparse_": initialising(init.sparse_, 0.3),
    "orthogonal_": lambda dtype: (
        initialising(init.orthogonal_)(dtype) if dtype.itemsize > 2 else []
    ),
}
LAYERS = [
    lambda: torch.nn.Linear(300, 7),
    lambda: torch.nn.Embedding(99, 33),
    lambda: torch.nn.Conv2d(3, 8, 3),
    lambda: torch.nn.LSTM(9, 17),
    lambda: torch.nn.TransformerEncoderLayer(16, 2, 33),
]


def drawn(name, dtype):
    torch.manual_seed(1)
    return DRAWS[name](dtype)


def digest(tensors):
    data = b"".join(x.detach().flatten().contiguous().view(torch.uint8).numpy() for x in tensors)
    return hashlib.sha256(data).hexdigest()


def digests():
    found = {f"{name} {dtype}": digest(drawn(name, dtype)) for name in DRAWS for dtype in FLOATS}
    torch.manual_seed(1)
    return found | {"layers": digest(x for make in LAYERS for x in make().parameters())}


if __name__ == "__main__":
    torch.set_num_threads(1)
    twt.enable()
    print(json.dumps(digests()))
