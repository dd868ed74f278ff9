"""Measures one case."""

from functools import partial

import tilewise as tw
from bench import machine
from bench.case import SERIAL, SelfTimed, Work
from bench.catalog import Entry
from bench.results import Result
from bench.timing import Effort, Rival, alternate


def checked_work(entry: Entry) -> Work:
    """Build the case, and see that our answer is right."""
    work = entry.case.build()
    verdict = work.check(work.ours.run() if isinstance(work.ours, SelfTimed) else work.ours())
    if verdict is not None and not verdict:
        raise AssertionError(f"{entry.id} gives a wrong result")
    return work


def measure(entry: Entry, effort: Effort, *, with_peers: bool) -> tuple[Result, list[float]]:
    """The case's result, and our seconds in every round."""
    case, threads = entry.case, machine.thread_count(entry)
    with machine.configured(entry):
        work = checked_work(entry)
        others = _prepare_others(entry, work, with_peers=with_peers)
        machine.set_peer_threads(threads)
        figures = {name: float(figure()) for name, figure in work.figures.items()}
        ours = Rival(work.ours)
        alternate([ours, *others.values()], effort)

    for name, rival in {"tilewise": ours, **others}.items():
        if threads == 1 and rival.cpu_seconds > 1.25 * rival.wall_seconds + 0.01:
            raise AssertionError(f"{name} used more than one thread in {entry.id}")

    best = {name: min(rival.rounds) for name, rival in others.items()}
    result = Result(
        family=entry.family,
        name=case.name,
        group=case.group,
        threads=entry.threads,
        seconds=min(ours.rounds),
        peers={name: best[name] for name in best if name in work.peers},
        yardsticks={name: best[name] for name in best if name not in work.peers},
        missing=[name for name in (*work.peers, *work.yardsticks) if name not in best],
        figures=figures,
        goals=list(case.goals),
        floor=case.group.floor if case.floor is None else case.floor,
        flops=case.flops,
        float64=case.float64,
    )
    return result, ours.rounds


def _prepare_others(entry: Entry, work: Work, *, with_peers: bool) -> dict[str, Rival]:
    for goal in entry.case.goals:
        known = [*work.figures] if goal.kind == "figure" else [*work.peers, *work.yardsticks]
        if goal.subject not in (None, SERIAL, *known):
            raise ValueError(f"a goal of {entry.id} names {goal.subject!r}, not one of {known}")

    others = {}
    for name, prepare in {**(work.peers if with_peers else {}), **work.yardsticks}.items():
        try:
            others[name] = Rival(prepare())
        except ImportError:
            continue
    if any(goal.subject == SERIAL for goal in entry.case.goals):
        others[SERIAL] = Rival(work.ours, partial(tw.num_threads, 1))
    return others
