"""The stopwatch: rivals take turns, and each is judged by its best round."""

import math
import threading
import time
import timeit
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from bench.case import Call, SelfTimed

SHORTEST_ROUND = 2e-4  # Seconds. Far above the clock's cost, and short enough to dodge interrupts.


@dataclass(frozen=True)
class Effort:
    """How long one rival is timed in one case."""

    turns: int
    turn_seconds: float
    enough_seconds: float
    """A slow rival that has run for this long, and at least twice, sits out the other turns."""


THOROUGH = Effort(turns=7, turn_seconds=0.01, enough_seconds=0.7)
QUICK = Effort(turns=3, turn_seconds=0.005, enough_seconds=0.2)


@dataclass
class Rival:
    """A call, and the seconds that it took in each round so far."""

    call: Call
    setting: Callable[[], AbstractContextManager[object]] = nullcontext
    rounds: list[float] = field(default_factory=list)
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0
    _calls_per_round: int = 1

    def take_turn(self, seconds: float) -> float:
        """Run rounds for about this long, and return the best of them."""
        first = len(self.rounds)
        with self.setting():
            start, cpu_start = time.perf_counter(), time.process_time()
            # The first round wakes the threads and refills the caches, so a short call gets two.
            self._run_round()
            if time.perf_counter() - start < 4 * seconds:
                self._run_round()
            while time.perf_counter() - start < seconds:
                self._run_round()
            self.cpu_seconds += time.process_time() - cpu_start
            self.wall_seconds += time.perf_counter() - start
        wait_for_idle_threads()
        return min(self.rounds[first:])

    def _run_round(self) -> None:
        if isinstance(self.call, SelfTimed):
            self.rounds.append(self.call.run())
            return
        seconds = timeit.timeit(self.call, number=self._calls_per_round) / self._calls_per_round
        self.rounds.append(seconds)
        self._calls_per_round = math.ceil(SHORTEST_ROUND / seconds)


def alternate(rivals: Iterable[Rival], effort: Effort) -> None:
    """Give the rivals their turns in rotation, so that a noisy spell falls on them all."""
    wait_for_idle_threads()
    for rival in list(rivals) * effort.turns:
        if rival.wall_seconds < effort.enough_seconds or len(rival.rounds) < 2:
            rival.take_turn(effort.turn_seconds)


def wait_for_idle_threads(patience: float = 0.5) -> None:
    """Pools spin for a while after a call, and would take cores from the next rival."""
    deadline = time.perf_counter() + patience
    while _another_thread_runs() and time.perf_counter() < deadline:
        time.sleep(0.002)


def _another_thread_runs() -> bool:
    for task in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            state = (task / "stat").read_text().rpartition(") ")[2][0]
            if state == "R" and int(task.name) != threading.get_native_id():
                return True
    return False
