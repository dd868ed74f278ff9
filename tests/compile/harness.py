"""Compares a compiled function with the same function under the switch."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves

import tilewise.torch as twt
from tilewise.torch._compile.programs import Program
from tilewise.torch._compile.workspaces import IDLE

# A graph's first call finds its weights. Then shapes are met, recorded, and replayed twice.
CALLS = 5


def compiled(function, **options):
    return torch.compile(function, backend="tilewise", **options)


def programs():
    return [program for workspace in IDLE for program, _ in workspace.programs.values()]


@contextmanager
def counting_replays():
    """Gives a list, with the number of steps of each program that has run."""
    replayed, replay = [], Program.__call__

    def counted(program, inputs):
        replayed.append(len(program.steps))
        return replay(program, inputs)

    with mock.patch.object(Program, "__call__", counted):
        yield replayed


def switched(function, *args, **kwargs):
    with twt.enabled():
        return function(*args, **kwargs)


def bits(x):
    return x.detach().contiguous().view(-1).view(torch.uint8)


def assert_same(actual, expected):
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if not torch.is_tensor(theirs):
            assert ours == theirs
            continue
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert torch.equal(bits(ours), bits(theirs))
        assert ours.stride() == theirs.stride()


def check(function, draw, replays=True, **options):
    """Each call has new values from `draw`. No result is looked at until all calls have run."""
    fast = compiled(function, **options)
    inputs = [draw() for _ in range(CALLS)]
    inputs = [x if isinstance(x, tuple) else (x,) for x in inputs]
    with counting_replays() as replayed:
        results = [fast(*args) for args in inputs]
    assert not twt.is_enabled()
    for args, result in zip(inputs, results, strict=True):
        assert_same(result, switched(function, *args))
    if replays is not None:
        assert bool(replayed) == replays
    return fast
