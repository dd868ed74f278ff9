"""`make accuracy`: measure the largest errors of the elementwise functions on every target.

Tries every 16-bit and float32 input, samples float64 against mpmath, and runs the public tables in
the folder that TILEWISE_TEST_DATA names. Exits non-zero if an error is past its bound.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes
import numpy as np
from tqdm import tqdm

import tilewise as tw
from tools import samples
from tools.definitions import Floats
from tools.oracle import BOUNDS, Exact, exact, exact_power
from tools.sweep import BATCHES, Worst, results, sweep

FLOAT32_POWERS = 20_000_000
FLOAT64_REACH = 32
FLOAT64_SCATTERED = 100_000


def measure(function: str, x: Floats, truth: Exact, targets: list[str]) -> dict[str, Worst]:
    worst = {target: Worst() for target in targets}
    for target, y in results(function, x, targets):
        worst[target].update(x, truth.errors(y))
    return worst


def sampled(function: str) -> Iterator[tuple[str, Floats, Exact]]:
    """The kind, inputs and exact values of each check but that of every float32."""
    if folder := os.environ.get("TILEWISE_TEST_DATA"):
        for name, subject, x, truth in samples.public_tables(Path(folder)):
            if subject == function:
                yield name, x, truth
    for name, x in (
        ("every input", samples.every_16_bit(np.float16)),
        ("every input", samples.every_16_bit(ml_dtypes.bfloat16)),
        ("branch points", samples.near_branch_points(function, np.float64, FLOAT64_REACH)),
        ("scattered", samples.scattered(function, np.float64, FLOAT64_SCATTERED)),
    ):
        yield name, x, exact(function, x)


def checks(
    functions: list[str], targets: list[str]
) -> Iterator[tuple[str, str, str, dict[str, Worst]]]:
    """The function, dtype, kind of input and outcome of each check, the quick ones first."""
    for function in functions:
        for name, x, truth in sampled(function):
            yield function, x.dtype.name, name, measure(function, x, truth, targets)
    for function in functions:
        count = BATCHES // 2 if function in samples.SYMMETRIC else BATCHES  # positive ones first
        batches = tqdm(range(count), f"{function}, every float32", unit="batch", leave=False)
        yield function, "float32", "every input", sweep(function, batches, targets)


def power_errors(targets: list[str]) -> Iterator[tuple[str, str, float]]:
    for dtype, count in ("float32", FLOAT32_POWERS), ("float64", FLOAT64_SCATTERED):
        x, y = samples.power_pairs(dtype, count)
        truth = exact_power(x, y)
        for target, powers in results("pow", x, targets, y):
            yield dtype, target, truth.errors(powers).max()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--function", action="append", choices=BOUNDS, help="default: all")
    parser.add_argument("--target", action="append", choices=tw.targets(), help="default: all")
    chosen = parser.parse_args()
    functions, targets = chosen.function or list(BOUNDS), chosen.target or list(tw.targets())
    if not os.environ.get("TILEWISE_TEST_DATA"):
        print("TILEWISE_TEST_DATA is not set, so the public tables are left out.")
    tw.set_num_threads(1)  # idle threads would spin while the oracle works
    failed = False
    for function, dtype, inputs, outcome in checks(functions, targets):
        bound = BOUNDS[function][dtype]
        for target, worst in outcome.items():
            failed |= worst.error > bound
            print(
                f"{function:10}{dtype:9}{inputs:14}{target:9}{worst.error:.3f} ULP",
                f"at {worst.input!r:24}{'ok' if worst.error <= bound else f'PAST {bound}'}",
                flush=True,
            )
    for dtype, target, error in [] if chosen.function else power_errors(targets):
        failed |= error > 1
        print(f"{'pow':10}{dtype:9}{'scattered':14}{target:9}{error:.3f} ULP", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
