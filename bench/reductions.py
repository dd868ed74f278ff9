"""Times reductions and softmaxes with the PyTorch switch on and off: `python -m bench.reductions`.

It takes every set of axes of each shape, in each layout and dtype, and prints the time with the
switch on over the time with it off. The whole sweep takes about a minute.
"""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import torch
from torch import Tensor

import tilewise.torch as twt

SHAPES = [
    *[(64,), (1_000_000,), (1_000_000, 2), (2, 200_000)],
    *[(100_000, 3), (30_000, 10), (8000, 50), (512, 768), (8, 50_000)],
    *[(4, 9, 32), (8, 128, 384), (5000, 17, 3), (3000, 5, 24)],
    *[(64, 512, 2, 2), (8, 3, 224, 224), (32, 64, 28, 28), (16, 256, 7, 7), (4, 12, 64, 64)],
]
DTYPES = ["float32", "float64", "bfloat16", "float16"]
REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "norm": lambda x, axes: torch.linalg.vector_norm(x, 2, axes),
}
SOFTMAXES: dict[str, Callable[..., Tensor]] = {
    "softmax": torch.softmax,
    "log_softmax": torch.log_softmax,
}
MEAN_TARGET, WORST_TARGET = 1, 3
ALLOWANCE = 10e-6  # Seconds that a call may take beyond WORST_TARGET, for being overridden at all.
TURNS, TURN_SECONDS = 2, 0.0007
QUICK_STRIDE = 7  # It shares no factor with the number of functions, so each of them is met.


class Timing(NamedTuple):
    name: str
    on: float
    off: float

    @property
    def ratio(self) -> float:
        return self.on / self.off

    @property
    def ratio_beyond_allowance(self) -> float:
        return (self.on - ALLOWANCE) / self.off


def layouts(x: Tensor) -> Iterator[tuple[str, Tensor]]:
    yield "contiguous", x
    yield "every-other", torch.stack([x, x], -1)[..., 0]
    if x.ndim > 1:
        yield "transposed", x.mT.contiguous().mT
    if x.ndim > 2:
        yield "sliced", torch.cat([x, x], -1)[..., : x.shape[-1]]
    if x.ndim == 4:
        yield "channels-last", x.contiguous(memory_format=torch.channels_last)


def calls_on(x: Tensor) -> Iterator[tuple[str, Callable[[], Tensor]]]:
    for count in range(1, x.ndim + 1):
        for axes, (name, reduce) in product(combinations(range(x.ndim), count), REDUCTIONS.items()):
            yield f"{name}({','.join(map(str, axes))})", partial(reduce, x, axes)
    for axis, (name, softmax) in product(range(x.ndim), SOFTMAXES.items()):
        yield f"{name}({axis})", partial(softmax, x, axis)


def best_seconds(call: Callable[[], Tensor]) -> float:
    rounds: list[float] = []
    while len(rounds) < 2 or sum(rounds) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        rounds.append(time.perf_counter() - start)
        if rounds[0] > 4 * TURN_SECONDS:  # too long for cold caches to matter
            break
    return min(rounds)


def measure(calls: dict[str, Callable[[], Tensor]]) -> list[Timing]:
    """Off and on take turns, so that a noisy spell falls on both."""
    off, on = [], []
    for _ in range(TURNS):
        off.append([*map(best_seconds, calls.values())])
        with twt.enabled():
            on.append([*map(best_seconds, calls.values())])
    return [*map(Timing, calls, map(min, *on), map(min, *off))]


def sweep(pattern: str, stride: int) -> Iterator[Timing]:
    torch.manual_seed(0)
    seen = 0
    for shape in SHAPES:
        values, calls = torch.randn(shape), {}
        for dtype in DTYPES:
            for layout, x in layouts(values.to(getattr(torch, dtype))):
                for label, call in calls_on(x):
                    name = f"{label} {dtype} {layout} {'x'.join(map(str, shape))}"
                    seen += 1
                    if seen % stride == 0 and re.search(pattern, name):
                        calls[name] = call
        yield from measure(calls) if calls else ()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--quick", action="store_true", help=f"one call in {QUICK_STRIDE}")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--show", type=int, default=20, help="how many of the worst to list")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    timings = [*sweep(options.pattern, QUICK_STRIDE if options.quick else 1)]
    if not timings:
        parser.error(f"no call's name matches {options.pattern!r}")
    timings.sort(key=lambda timing: -timing.ratio_beyond_allowance)
    for timing in timings[: options.show]:
        print(
            f"{timing.ratio:6.2f} {timing.on * 1e6:9.1f} µs on {timing.off * 1e6:9.1f} µs off  "
            f"{timing.name}"
        )
    ratios = [timing.ratio for timing in timings]
    over = sum(timing.ratio_beyond_allowance > WORST_TARGET for timing in timings)
    print(
        f"{len(timings)} calls, threads: {options.threads}. On over off: "
        f"mean {statistics.mean(ratios):.2f}, geometric mean "
        f"{statistics.geometric_mean(ratios):.2f}. Beyond {ALLOWANCE * 1e6:.0f} µs: "
        f"worst {timings[0].ratio_beyond_allowance:.2f}, {over} over {WORST_TARGET}."
    )
    sys.exit(over > 0 or statistics.mean(ratios) > MEAN_TARGET)


if __name__ == "__main__":
    main()
