"""Puts a run into words and rows, for the terminal and for the manual."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bench.case import Threads
from bench.results import Machine, Result, Run
from bench.verdicts import Verdict, by_group, judge, judge_mean, mean_ratio, standings


class Row(NamedTuple):
    case: str
    threads: str
    ours: str = ""
    best_peer: str = ""
    ratio: str = ""
    target: str = ""
    verdict: str = ""
    notes: str = ""


HEADER = Row(*(name.replace("_", " ").capitalize() for name in Row._fields))


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:#.3g}".rstrip(".") + f" {unit}"
    return f"{seconds * 1e9:.0f} ns"


def format_ratio(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.2f}×" if ratio < 10 else f"{ratio:.1f}×"


def describe_machine(machine: Machine) -> list[str]:
    hardware = f"{machine.cpu}, target {machine.target}, all cores = {machine.cores} threads"
    if machine.peers_held:
        hardware += ", the peers held to AVX2 where they allow it"
    if machine.peak_flops:
        hardware += f", measured float32 FMA peak {machine.peak_flops / 1e9:.1f} GFLOP/s a core"
    return [hardware, ", ".join(f"{name} {version}" for name, version in machine.versions.items())]


def group_rows(run: Run, group: dict[Threads, list[Result]]) -> Iterator[Row]:
    """A row for each case, and one for each geometric mean that has a target."""
    for threads, results in group.items():
        count = run.machine.thread_count(threads)
        for result in results:
            peer = result.best_peer
            yield Row(
                result.name,
                str(count),
                format_seconds(result.seconds),
                f"{format_seconds(result.peers[peer])} {peer}" if peer else "",
                format_ratio(result.ratio),
                *_target_and_verdict(judge(result)),
                "; ".join(_notes(result, (run.machine.peak_flops or 0) * count)),
            )
        if verdicts := _judge_mean(run, results):
            mean, judged = format_ratio(mean_ratio(results)), _target_and_verdict(verdicts)
            yield Row(f"geometric mean of {len(results)}", str(count), "", "", mean, *judged)


def tally(run: Run) -> str:
    # Beating another call of our own is no win over a peer.
    rivalled = [result for result in run.results if not str(result.best_peer).startswith("our ")]
    ahead, level, behind = counts = standings(rivalled)
    text = (
        f"Against the fastest peer of each case: {ahead} ahead, {level} level, {behind} behind. "
        f"Cases without a peer: {len(run.results) - sum(counts)}."
    )
    if missing := sorted({name for result in run.results for name in result.missing}):
        text += f" Missing peers: {', '.join(missing)}."
    if run.failed:
        text += f" Failed, and so not timed: {', '.join(run.failed)}."
    return text


def terminal_lines(run: Run) -> Iterator[str]:
    sections = {
        group.title: list(group_rows(run, members))
        for group, members in by_group(run.results).items()
    }
    every_row = [HEADER, *(row for rows in sections.values() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*every_row, strict=True)]

    def line(row: Row) -> str:
        cells = zip(row, "<>><><<<", widths, strict=True)
        return "  " + "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()

    yield from describe_machine(run.machine)
    yield line(HEADER)
    for title, rows in sections.items():
        yield title
        yield from map(line, rows)
    yield tally(run)


def _judge_mean(run: Run, results: Sequence[Result]) -> list[Verdict]:
    lost_a_case = any(failed.startswith(results[0].family) for failed in run.failed)
    return judge_mean(results, every_case_ran=run.complete and not lost_a_case)


def _target_and_verdict(verdicts: Sequence[Verdict]) -> tuple[str, str]:
    words = [verdict.word for verdict in verdicts]
    return "; ".join(map(_target, verdicts)), "; ".join(words[:1] if len({*words}) == 1 else words)


def _target(verdict: Verdict) -> str:
    goal = verdict.goal
    if goal.kind == "figure":
        return f"{goal.subject} ≤ {goal.bound:.3g}"
    measured = "" if verdict.value is None else f" (is {format_ratio(verdict.value)})"
    if verdict.missed and format_ratio(verdict.value) == format_ratio(goal.bound):
        measured = f" (is {verdict.value:.5g}×)"  # Rounding would hide the miss.
    elif goal.subject is None:
        measured = ""  # It is in the ratio column.
    if goal.kind == "speed":
        return f"≥ {goal.bound:g}× {goal.subject or ''}".rstrip() + measured
    return f"time ≤ {goal.bound:g}× {goal.subject}{measured}"


def _notes(result: Result, float32_peak: float) -> Iterator[str]:
    if result.flops and float32_peak:
        rate, peak = result.flops / result.seconds, float32_peak / (2 if result.float64 else 1)
        yield f"{rate / 1e9:.1f} GFLOP/s, {rate / peak:.0%} of peak"
    in_targets = {goal.subject for goal in result.goals}
    for name, seconds in result.yardsticks.items():
        if name not in in_targets:
            yield f"time {format_ratio(result.seconds / seconds)} {name}"
    for name, value in result.figures.items():
        yield f"{name} = {value:.3g}"
    if result.missing:
        yield f"missing: {', '.join(result.missing)}"
