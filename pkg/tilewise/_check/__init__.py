"""`python -m tilewise --check`: whether this installation gives the released bits on this CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from unittest import mock

import tilewise as tw
from tilewise._check.bounds import is_exact, past_bounds
from tilewise._check.cases import FUNCTIONS
from tilewise._check.pinning import Pinned
from tilewise._native import runtime
from tilewise._tiling.machine import Machine

SEVERAL = 3  # threads: an odd count cuts the work unevenly


@contextmanager
def running_on(target: str, threads: int) -> Iterator[None]:
    """The planners are told that threads wake at once, so that they share even small calls."""
    previous = tw.target()
    with tw.num_threads(threads):
        host = runtime.machine()
        eager = Machine(host.cores, host.l1, host.l2, host.l3, 1)
        with mock.patch.object(runtime, "machine", return_value=eager):
            runtime.use_target(target)
            try:
                yield
            finally:
                runtime.use_target(previous)


def differences(pinned: Pinned, case: str, target: str) -> Iterator[str]:
    """Describe each dtype and thread count for which a case gives other bits than it should.

    Where `portable` is free to differ from the other targets, it must still agree with itself.
    """
    with running_on(target, 1):
        alone = pinned.computed(case)
    with running_on(target, SEVERAL):
        shared = pinned.computed(case)
    released = pinned.stored()[case]
    for dtype in alone:
        is_pinned = target != "portable" or is_exact(case, dtype)
        expected = released[dtype] if is_pinned else alone[dtype]
        for threads, found in ("1 thread", alone[dtype]), (f"{SEVERAL} threads", shared[dtype]):
            if found != expected:
                yield f"{case}, {dtype}, {target}, {threads}: digest {found}, expected {expected}"


def pytorch_cases() -> list[Pinned]:
    if not find_spec("torch"):
        print("PyTorch is not installed, so the switch is not checked.")
        return []
    import torch

    if torch.__version__ < "2.10":  # PyTorch's versions compare as numbers
        print(f"PyTorch {torch.__version__} is too old for the switch, which is not checked.")
        return []
    from tilewise._check.layers import LAYERS

    print(f"With PyTorch {torch.__version__}, a small model under the switch is checked too.")
    return [LAYERS]


def check() -> bool:
    """Print each difference, and return whether there was none."""
    cases = [(pinned, case) for pinned in (FUNCTIONS, *pytorch_cases()) for case in pinned.cases]
    with tw.num_threads(SEVERAL):
        threads, reason = runtime.explain_threads()
    if threads < SEVERAL:
        print(f"Calls get only {threads} of the {SEVERAL} threads that they ask for ({reason}).")
    total = 0
    for target in tw.targets():
        found = [text for pinned, case in cases for text in differences(pinned, case, target)]
        wanted = "the released bits"
        if target == "portable":
            wanted = "the error bounds; its bits may differ from those of the other targets"
            with running_on(target, threads):
                found += past_bounds()
        print(f"{target}: {len(cases)} cases on 1 and {threads} threads, held to {wanted}")
        print(*(f"  {text}" for text in found or ["no difference"]), sep="\n", flush=True)
        total += len(found)
    print(f"FAILED: {total} of the comparisons" if total else "passed")
    return not total
