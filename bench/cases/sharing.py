"""Threads beside other work: all cores against our own one thread, judged by the mean.

The best round would hide the stalls that matter here. Each measurement is a fresh process with no
thread setting in its environment: `python -m bench.cases.sharing CALL SITUATION`.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

import tilewise as tw
from bench import ROOT
from bench.case import ALL, Case, Group, Work, figure_at_most

RATIO = "mean time over one thread's"
TURNS, TURN_SECONDS = 5, 0.08
THREAD_SETTINGS = ("OMP_", "GOMP_", "OPENBLAS_", "MKL_")


def floats(*shape: int) -> np.typing.NDArray[np.float32]:
    return np.random.default_rng(0).random(shape, np.float32)


def border_align() -> Callable[[], object]:
    boxes = np.sort(50 * floats(1, 2000, 2, 2), axis=2).reshape(1, -1, 4)
    return partial(tw.border_align, floats(1, 50, 50, 256), boxes, 10, layout="NHWC")


CALLS: dict[str, Callable[[], Callable[[], object]]] = {
    "300x300x300": lambda: partial(tw.matmul, floats(300, 300), floats(300, 300)),
    "32x768 by packed 768x3072": lambda: partial(
        tw.matmul, floats(32, 768), tw.pack(floats(768, 3072))
    ),
    "1024x1024x1024": lambda: partial(tw.matmul, floats(1024, 1024), floats(1024, 1024)),
    "ndtri 2^20": lambda: partial(tw.ndtri, floats(2**20)),
    "border_align": border_align,
}


def mean_ratio(name: str, situation: str) -> float:
    ours, square = CALLS[name](), floats(300, 300)
    before: Callable[[], object] = tuple
    seconds, calls, counts = [0.0, 0.0], [0, 0], [1, tw.get_num_threads()]
    with ExitStack() as stack:
        if situation == "after NumPy":
            before = partial(np.matmul, square, square)
        elif situation == "after PyTorch":
            import torch

            before = torch.ones(2**18).exp
        elif situation == "beside a busy process":
            stack.callback(subprocess.Popen(["sh", "-c", "while :; do :; done"]).kill)
        for turn in range(2 * (TURNS + 1)):
            with tw.num_threads(counts[turn % 2]):
                start, done = time.perf_counter(), 0
                while time.perf_counter() - start < TURN_SECONDS:
                    before(), ours()
                    done += 1
            if turn >= 2:  # the first two warm up
                seconds[turn % 2] += time.perf_counter() - start
                calls[turn % 2] += done
    return seconds[1] / calls[1] / (seconds[0] / calls[0])


def in_a_fresh_process(name: str, situation: str) -> float:
    plain = {key: value for key, value in os.environ.items() if not key.startswith(THREAD_SETTINGS)}
    command = [sys.executable, "-m", __name__, name, situation]
    return float(subprocess.check_output(command, cwd=ROOT, env=plain))


def work(name: str, situation: str) -> Work:
    ours = CALLS[name]()
    with tw.num_threads(1):
        alone = np.asarray(ours())
    figures = {RATIO: partial(in_a_fresh_process, name, situation)}
    return Work(ours, partial(np.array_equal, alone), figures=figures)


BOUNDS = {
    "alone": dict.fromkeys(CALLS, 0.55),
    "after NumPy": dict.fromkeys(["300x300x300", "ndtri 2^20", "border_align"], 1.3),
    "after PyTorch": {"300x300x300": 1.3},
    "beside a busy process": dict.fromkeys(CALLS, 1.3) | {"1024x1024x1024": 1.05},
}
CASES = [
    Case(
        f"{name} {situation}",
        partial(work, name, situation),
        Group("Sharing the machine"),
        goals=[figure_at_most(bound, of=RATIO)],
        threads=ALL,
    )
    for situation, bounds in BOUNDS.items()
    for name, bound in bounds.items()
]

if __name__ == "__main__":
    print(mean_ratio(*sys.argv[1:]))
