"""`make accuracy`: measure the largest errors of acosh, ndtri and ndtr on every target.

Tries every 16-bit and float32 input, samples float64 against mpmath, and runs the public tables in
the folder that TILEWISE_TEST_DATA names. Exits non-zero if an error is past its bound.
"""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
from tqdm import tqdm

import tilewise as tw
from tilewise._native import runtime
from tools import samples
from tools.oracle import BOUNDS, Exact, Floats, exact

RUN = 2**16  # consecutive float32 at a time; the oracle's temporaries then stay in cache
FLOAT64_REACH = 32
FLOAT64_SCATTERED = 100_000


@dataclass
class Worst:
    """The largest error so far, and the input that gave it."""

    error: float = 0.0
    input: float = float("nan")

    def update(self, x: Floats, errors: Floats) -> None:
        at = errors.argmax()
        if errors[at] > self.error:
            self.error, self.input = float(errors[at]), float(x[at])


def results(function: str, x: Floats) -> Iterator[tuple[str, Floats]]:
    chosen = tw.target()
    for target in tw.targets():
        runtime.use_target(target)
        try:
            yield target, getattr(tw, function)(x)
        finally:
            runtime.use_target(chosen)


def measure(function: str, x: Floats, truth: Exact) -> dict[str, Worst]:
    worst = {target: Worst() for target in tw.targets()}
    for target, y in results(function, x):
        worst[target].update(x, truth.errors(y))
    return worst


def settled_value(function: str, run: Floats) -> Floats | None:
    """The one right result, if the run lies where the function is NaN or as good as constant.

    The functions are monotonic and no run holds a whole domain, so its two ends decide.
    """
    ends = exact(function, run[[0, -1]])
    value = ends.near[[0, 0]].astype(np.float32)
    return value[0] if ends.errors(value).max() < 0.25 else None


def sweep_float32(function: str, runs: Iterable[int]) -> dict[str, Worst]:
    worst = {target: Worst() for target in tw.targets()}
    offsets = np.arange(RUN, dtype=np.uint32)
    for run in runs:
        x = (offsets + np.uint32(run * RUN)).view(np.float32)
        settled, truth = settled_value(function, x), None
        for target, y in results(function, x):
            if settled is not None and (np.isnan(y) if np.isnan(settled) else y == settled).all():
                continue
            truth = truth or exact(function, x)
            worst[target].update(x, truth.errors(y))
    return worst


def checks(functions: list[str]) -> Iterator[tuple[str, str, str, dict[str, Worst]]]:
    """The function, dtype, kind of input and outcome of each check, the quick ones first."""
    if folder := os.environ.get("TILEWISE_TEST_DATA"):
        for name, function, x, truth in samples.public_tables(Path(folder)):
            if function in functions:
                yield function, x.dtype.name, name, measure(function, x, truth)
    else:
        print("TILEWISE_TEST_DATA is not set, so the public tables are left out.")
    for function in functions:
        for dtype in np.float16, ml_dtypes.bfloat16:
            x = samples.every_16_bit(dtype)
            yield function, x.dtype.name, "every input", measure(function, x, exact(function, x))
        for name, x in (
            ("branch points", samples.near_branch_points(function, np.float64, FLOAT64_REACH)),
            ("scattered", samples.scattered(function, np.float64, FLOAT64_SCATTERED)),
        ):
            yield function, "float64", name, measure(function, x, exact(function, x))
    for function in functions:
        runs = tqdm(range(2**32 // RUN), f"{function}, every float32", unit="run", leave=False)
        yield function, "float32", "every input", sweep_float32(function, runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--function", action="append", choices=BOUNDS, help="default: all three")
    tw.set_num_threads(1)  # idle threads would spin while the oracle works
    failed = False
    for function, dtype, inputs, outcome in checks(parser.parse_args().function or list(BOUNDS)):
        bound = BOUNDS[function][dtype]
        for target, worst in outcome.items():
            failed |= worst.error > bound
            print(
                f"{function:6}{dtype:9}{inputs:14}{target:9}{worst.error:.3f} ULP",
                f"at {worst.input!r:24}{'ok' if worst.error <= bound else f'PAST {bound}'}",
                flush=True,
            )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
