"""Judges results against their peers and their speed targets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

from bench.case import Goal, Group, Threads, at_least
from bench.results import Result

LEVEL = 1.05  # Neither side is ahead unless it is more than this many times as fast.


class Standings(NamedTuple):
    """Numbers of cases, by how we do against the fastest peer of each."""

    ahead: int
    level: int
    behind: int


def standings(results: Iterable[Result]) -> Standings:
    ratios = [result.ratio for result in results if result.ratio is not None]
    ahead, behind = sum(x > LEVEL for x in ratios), sum(x < 1 / LEVEL for x in ratios)
    return Standings(ahead, len(ratios) - ahead - behind, behind)


@dataclass(frozen=True)
class Verdict:
    goal: Goal
    value: float | None
    """None if what the goal compares with was not measured."""
    partial: bool = False
    """Whether the value lacks a peer or a case that might have lowered it."""

    @property
    def missed(self) -> bool:
        if self.value is None:
            return False
        if self.goal.kind == "speed":
            return self.value < self.goal.bound
        return self.value > self.goal.bound

    @property
    def word(self) -> str:
        if self.value is None:
            return "not judged"
        if self.missed:
            return "MISSED"
        return "met in part" if self.partial else "met"


def judge(result: Result) -> list[Verdict]:
    """A verdict on the case's floor and on each of its own goals."""
    floor = [] if result.floor is None else [at_least(result.floor)]
    return [_judge_goal(result, goal) for goal in floor + result.goals]


def _judge_goal(result: Result, goal: Goal) -> Verdict:
    if goal.subject is None:
        return Verdict(goal, result.ratio, partial=bool(result.missing))
    if goal.kind == "figure":
        return Verdict(goal, result.figures[goal.subject])
    other = (result.peers | result.yardsticks).get(goal.subject)
    if other is None:
        return Verdict(goal, None)
    return Verdict(goal, other / result.seconds if goal.kind == "speed" else result.seconds / other)


def mean_ratio(results: Iterable[Result]) -> float | None:
    ratios = [result.ratio for result in results if result.ratio is not None]
    return geometric_mean(ratios) if ratios else None


def judge_mean(results: Sequence[Result], *, every_case_ran: bool) -> list[Verdict]:
    """The verdict on one group's geometric mean, if the group has a bound for it."""
    bound = results[0].group.mean
    if bound is None:
        return []
    partial = not every_case_ran or any(result.missing for result in results)
    return [Verdict(at_least(bound), mean_ratio(results), partial)]


def by_group(results: Iterable[Result]) -> dict[Group, dict[Threads, list[Result]]]:
    groups: dict[Group, dict[Threads, list[Result]]] = {}
    for result in results:
        groups.setdefault(result.group, {}).setdefault(result.threads, []).append(result)
    return groups
