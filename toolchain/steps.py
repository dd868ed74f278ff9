"""Runs build steps, in parallel and only when they are out of date."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

PROGRESS_LINES = 8


def read(path: Path) -> str:
    return path.read_text("utf-8")


def prerequisites(rule: str) -> list[Path]:
    """Of a rule for make. A backslash that escapes no space or line is part of a Windows path."""
    names = re.findall(r"(?:\\ |\S)+", rule.replace("\\\n", " "))[1:]
    return [Path(name.replace("\\ ", " ")) for name in names]


@dataclass(frozen=True, eq=False)
class Step:
    """A command that writes `output`, and may list more inputs in `<output>.dep`."""

    command: Sequence[str | Path]
    output: Path
    after: Sequence["Step"] = ()
    inputs: Sequence[Path] = ()

    def is_current(self, record: Path) -> bool:
        if not (self.output.exists() and record.exists()):
            return False
        inputs = [*self.inputs, *(step.output for step in self.after)]
        listing = Path(f"{self.output}.dep")
        if listing.exists():
            inputs += prerequisites(read(listing))
        started = record.stat().st_mtime_ns
        return read(record) == repr(self.command) and all(
            path.exists() and path.stat().st_mtime_ns <= started for path in inputs
        )

    def run(self) -> bool:
        """Returns whether there was anything to do."""
        record, attempt = Path(f"{self.output}.command"), Path(f"{self.output}.attempt")
        if self.is_current(record):
            return False
        self.output.parent.mkdir(parents=True, exist_ok=True)
        record.unlink(missing_ok=True)
        # Dated before the command reads anything, so that an edit made meanwhile is newer.
        attempt.write_text(repr(self.command), "utf-8")
        if subprocess.run(self.command).returncode != 0:
            sys.exit(f"tilewise: could not build {self.output}")
        attempt.rename(record)
        return True


def run_steps(goals: Sequence[Step]) -> None:
    """Runs the goals, each after the steps that it needs."""
    futures: dict[Step, Future[bool]] = {}

    def run(step: Step) -> bool:
        for earlier in step.after:
            futures[earlier].result()
        return step.run()

    rounds = [list(goals)]
    while needed := [earlier for step in rounds[0] for earlier in step.after]:
        rounds.insert(0, needed)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    pool = ThreadPoolExecutor(cores)
    try:
        for step in dict.fromkeys(step for steps in rounds for step in steps):
            futures[step] = pool.submit(run, step)
        shown = 0
        for done, future in enumerate(futures.values(), start=1):
            if future.result() and done * PROGRESS_LINES // len(futures) > shown:
                shown = done * PROGRESS_LINES // len(futures)
                print(f"tilewise: built {done} of {len(futures)}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)


def write_if_changed(path: Path, text: str) -> None:
    """Leaves a current file's date alone, so that what is built from it stays current too."""
    if not path.exists() or read(path) != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", newline="\n")
