"""What a run records, and how to read it back from pytest-benchmark's JSON."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.case import Goal, Group, Threads


@dataclass(frozen=True)
class Machine:
    cpu: str
    target: str
    cores: int
    peak_flops: float | None
    """One core's measured float32 peak, if any case counts its operations."""
    versions: dict[str, str]
    peers_held: bool = False
    """Whether the peers were held to AVX2, on a CPU that has wider vectors."""

    def thread_count(self, threads: Threads) -> int:
        return 1 if threads == "one thread" else self.cores


@dataclass(frozen=True)
class Result:
    """One case at one thread count. Times are the best round's seconds for one call."""

    family: str
    name: str
    group: Group
    threads: Threads
    seconds: float
    peers: dict[str, float] = field(default_factory=dict)
    yardsticks: dict[str, float] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    goals: list[Goal] = field(default_factory=list)
    floor: float | None = None
    flops: float | None = None
    float64: bool = False

    @property
    def best_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        """How many times as fast as the best peer we are."""
        return min(self.peers.values()) / self.seconds if self.peers else None


@dataclass(frozen=True)
class Run:
    machine: Machine
    results: list[Result]
    failed: list[str] = field(default_factory=list)
    """The ids of cases that raised an error or gave a wrong answer."""
    complete: bool = True
    """False if cases, peers or rounds were left out on request."""
    commit: str = ""
    date: str = ""


def from_json(saved: dict[str, Any]) -> Run:
    commit = saved["commit_info"]
    return Run(
        machine=Machine(**saved["machine_info"]),
        results=[_result(benchmark["extra_info"]) for benchmark in saved["benchmarks"]],
        failed=saved["failed"],
        complete=saved["complete"],
        commit=commit["id"][:7] + (" with changes" if commit["dirty"] else ""),
        date=saved["datetime"][:10],
    )


def load(path: Path) -> Run:
    try:
        return from_json(json.loads(path.read_text()))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a run saved by `make bench`") from error


def _result(fields: dict[str, Any]) -> Result:
    goals = [Goal(**goal) for goal in fields["goals"]]
    return replace(Result(**fields), group=Group(**fields["group"]), goals=goals)
