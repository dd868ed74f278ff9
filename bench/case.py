"""How to describe a speed measurement.

Each module in `bench/cases/` has a list named `CASES`. Importing it must be quick: arrays are made
by `Case.build`, and a peer's library is imported only when that peer is prepared.

    def product(m: int, n: int, k: int) -> Work:
        rng = np.random.default_rng(0)
        a, b = rng.random((m, k), np.float32), rng.random((k, n), np.float32)

        def with_torch() -> Call:
            import torch  # An ImportError here names the peer as missing.

            return partial(torch.matmul, torch.from_numpy(a), torch.from_numpy(b))

        return Work(
            ours=partial(tw.matmul, a, b),
            check=lambda c: np.allclose(c, a @ b, rtol=1e-4),
            peers={"numpy": lambda: partial(np.matmul, a, b), "torch": with_torch},
        )

    SQUARES = Group("Large products", mean=1.0, floor=0.9)
    CASES = [
        Case("matmul 512x512x512", partial(product, 512, 512, 512), SQUARES,
             threads=BOTH, flops=2 * 512**3, tracked=True),
        Case("matmul 16x16x16", partial(product, 16, 16, 16), Group("Small calls"),
             goals=[at_most(2, of="numpy")]),
    ]

| To say                                   | Write                                             |
|------------------------------------------|---------------------------------------------------|
| 1.1 times as fast as the fastest peer    | `goals=[at_least(1.1)]`                           |
| ... and 8 times as fast as PyTorch       | `goals=[at_least(1.1), at_least(8, of="torch")]`  |
| at most 1.2 times our float32 time       | `at_most(1.2, of="our float32")`, a `yardstick`   |
| more threads are never slower            | `threads=ALL, goals=[at_most(1.05, of=SERIAL)]`   |
| a geometric mean and a floor             | `Group(title, mean=1.25, floor=0.85)`             |
| an exception to the group's floor        | `floor=0.6`; the case still counts in the mean    |
| only report it                           | no goals, in a group without a mean or a floor    |
| the time as a multiple of a copy's       | `yardsticks={"copy": lambda: x.copy}`             |
| memory of at most a third of the input   | `figure_at_most(1 / 3, of=name)`, with `figures`  |
| the 4x4 kernel                           | `target="portable"`                               |
| timed by a C program                     | `SelfTimed` in the place of a call                |

`bench.support` has helpers for JAX, ONNX, peak memory and C programs. The harness sets every
library's thread count and our target before it builds a case, so a case sets neither.

A case's id is `family/name-with-dashes/one-thread` or `.../all-cores`. To run a few:

    python -m bench -k "matmul-512 and one-thread"    # beside the peers
    python -m bench -k matmul-512 --ours              # without them or their imports
    python -m bench -k gemm/ --quick                  # a few rounds only
    python -m bench --collect-only                    # list the ids
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

Threads = Literal["one thread", "all cores"]
ONE: tuple[Threads, ...] = ("one thread",)
ALL: tuple[Threads, ...] = ("all cores",)
BOTH = ONE + ALL

SERIAL = "our one thread"
"""A yardstick that the harness supplies when a goal names it: our own call, on one thread."""


@dataclass(frozen=True)
class SelfTimed:
    """Work that holds its own stopwatch. `run` takes some milliseconds, and gives seconds a call.

    As `Work.ours`, its `check` is given that number: let the program compare the results.
    """

    run: Callable[[], float]


Call = Callable[[], object] | SelfTimed
Prepare = Callable[[], Call]
"""Imports a library and converts the inputs, untimed, and returns the call to time."""


@dataclass(frozen=True)
class Work:
    """The calls of one case, over inputs that already exist."""

    ours: Call
    check: Callable[[Any], object]
    """Given our result before any timing. It raises or returns False if that is wrong."""
    peers: Mapping[str, Prepare] = field(default_factory=dict)
    """Other libraries doing the same job. The ratio is the fastest one's time over ours."""
    yardsticks: Mapping[str, Prepare] = field(default_factory=dict)
    """Other jobs, timed alongside. They are never the best peer; ours is shown as a multiple."""
    figures: Mapping[str, Callable[[], float]] = field(default_factory=dict)
    """Measurements other than time, taken once. Put the unit in the name."""


@dataclass(frozen=True)
class Goal:
    """A bound on one case. Make it with `at_least`, `at_most` or `figure_at_most`."""

    kind: Literal["speed", "time", "figure"]
    bound: float
    subject: str | None


def at_least(times: float, of: str | None = None) -> Goal:
    """Our speed is at least `times` that of the named peer or yardstick, or of the best peer."""
    return Goal("speed", times, of)


def at_most(times: float, of: str) -> Goal:
    """Our time is at most `times` that of the named peer or yardstick."""
    return Goal("time", times, of)


def figure_at_most(bound: float, of: str) -> Goal:
    """The named entry of `Work.figures` is at most `bound`."""
    return Goal("figure", bound, of)


@dataclass(frozen=True)
class Group:
    """Cases shown under one title, and as one row of the chart.

    The bounds are on the ratio to the best peer, and are judged for each thread count apart.
    """

    title: str
    mean: float | None = None
    floor: float | None = None


@dataclass(frozen=True)
class Case:
    """One row of the table for each entry of `threads`."""

    name: str
    """Plain words, unique in the family, such as "acosh float32 65536"."""
    build: Callable[[], Work]
    group: Group
    _: KW_ONLY
    goals: Sequence[Goal] = ()
    floor: float | None = None
    """Replaces the group's floor."""
    threads: Sequence[Threads] = ONE
    target: str | None = None
    """An instruction set other than the run's. The case is skipped where the CPU lacks it."""
    flops: float | None = None
    """Operations in one call, to show GFLOP/s and the share of the measured FMA peak."""
    float64: bool = False
    """Whether those operations are in float64, whose peak is half that of float32."""
    tracked: bool = False
    """Whether `bench.compare` watches it. Mark one case for each code path, up to about a dozen
    in a family, that builds and checks in well under a second and runs in under about 30 ms."""
