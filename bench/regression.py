"""Decides which cases have slowed, from noisy timings."""

from collections.abc import Callable, Sequence
from statistics import median

SUSPECT = 1.05
SLOWED = 1.10
RETRIALS = 5

Trial = Callable[[Sequence[str]], dict[str, float]]
"""Times these cases in a fresh pair of processes, and gives each one's new time over its old."""


def paired_ratio(old: Sequence[float], new: Sequence[float]) -> float:
    """Neighbouring turns share the machine's mood, and the median ignores those that did not."""
    return median(after / before for before, after in zip(old, new, strict=True))


def time_ratios(cases: Sequence[str], trial: Trial) -> dict[str, float]:
    """Each case's new time over its old. It has slowed if that is above `SLOWED`.

    A process can be slow at one case for its whole life, because of where its pages fell. So a
    suspect is judged by the majority of further trials, without the one that accused it.
    """
    ratios = trial(cases)
    retrials: dict[str, list[float]] = {case: [] for case in ratios if ratios[case] > SUSPECT}
    while undecided := [case for case, seen in retrials.items() if not _has_majority(seen)]:
        again = trial(undecided)
        for case in undecided:
            retrials[case].append(again[case])
    return ratios | {case: median(seen) for case, seen in retrials.items()}


def _has_majority(ratios: Sequence[float]) -> bool:
    slow = sum(ratio > SLOWED for ratio in ratios)
    return max(slow, len(ratios) - slow) > RETRIALS // 2
