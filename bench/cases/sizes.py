"""A sweep of sizes, with and without `out`: a new result should cost little more than a reused one.

The allocator's state decides that, so page faults are counted in a fresh process.
"""

import resource
import sys
from functools import partial

import numpy as np

import tilewise as tw
from bench.case import Case, Group, Work, at_most, figure_at_most
from bench.support import printed_number

FAULTS = "page faults a call"
CALLS = 50


def probabilities(count: int) -> np.typing.NDArray[np.float32]:
    return np.random.default_rng(0).random(count, np.float32)


def faults_a_call(count: int) -> float:
    p, totals = probabilities(count), []
    for _ in range(2):  # malloc adapts in the first few calls
        for _ in range(CALLS):
            tw.ndtri(p)
        totals.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
    return (totals[1] - totals[0]) / CALLS


def work(count: int) -> Work:
    p, out = probabilities(count), np.empty(count, np.float32)
    return Work(
        ours=partial(tw.ndtri, p),
        check=lambda z: np.allclose(tw.ndtr(z), p, rtol=1e-5),
        yardsticks={"with out": lambda: partial(tw.ndtri, p, out=out)},
        figures={FAULTS: partial(printed_number, sys.executable, "-m", __name__, str(count))},
    )


CASES = [
    Case(
        f"ndtri float32 {count}",
        partial(work, count),
        Group("A new result against `out`"),
        goals=[at_most(1.2, of="with out"), figure_at_most(1, of=FAULTS)],
    )
    for count in (1000, 30_000, 60_000, 100_000, 300_000, 1_000_000, 5_000_000)
]

if __name__ == "__main__":
    print(faults_a_call(int(sys.argv[1])))
