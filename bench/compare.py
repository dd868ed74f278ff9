"""Times the working tree, as last built, against a commit. Exits with 1 if a case has slowed.

Both sides run the working tree's tracked cases. The commit's build is kept in `.benchmarks/`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench import ROOT, SAVED
from bench.regression import SLOWED, paired_ratio, time_ratios

FEWEST_PAIRS = 8
CASE_SECONDS = 0.35


class ComparisonError(Exception):
    """The two sides cannot be compared."""


class CaseError(ComparisonError):
    """A worker refused a request, and lives on."""


def build(ref: str) -> Path:
    """The folder of a built export of this commit."""
    lookup = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"]
    commit = subprocess.run(lookup, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False).stdout
    if not commit:
        raise ComparisonError(f"{ref!r} is not a commit of this repository")
    tree = SAVED / "builds" / f"{commit.strip()}-{sys.implementation.cache_tag}"
    log, built = tree / "build.log", tree / "built"
    if not built.exists():
        print(f"Building {ref} in {tree}", flush=True)
        shutil.rmtree(tree, ignore_errors=True)
        tree.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", commit.strip()], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
        with log.open("w") as output:
            command = [sys.executable, "setup.py", "build_ext", "--inplace"]
            if subprocess.call(command, cwd=tree, stdout=output, stderr=output):
                raise ComparisonError(f"{ref} did not build: see {log}")
        built.touch()
    return tree


def ask(worker: Connection, *request: str) -> Any:
    """Call a method of `bench.worker.Worker`."""
    try:
        worker.send(request)
        answer, error = worker.recv()
    except (EOFError, ConnectionError):
        raise ComparisonError(f"a worker died at: {' '.join(request)}") from None
    if error:
        raise CaseError(f"{' '.join(request)}: {error}")
    return answer


@contextmanager
def started(tree: Path) -> Iterator[Connection]:
    """A fresh process that has imported this tree's tilewise."""
    near, far = Pipe()
    command = [sys.executable, "-m", "bench.worker", str(far.fileno())]
    environment = os.environ | {"PYTHONPATH": str(tree / "pkg")}
    with subprocess.Popen(command, cwd=ROOT, env=environment, pass_fds=[far.fileno()]), near:
        far.close()
        if not Path(package := ask(near, "package")).is_relative_to(tree / "pkg"):
            raise ComparisonError(f"the worker for {tree} imported {package}")
        yield near


def trial(old_tree: Path, cases: Sequence[str]) -> dict[str, float]:
    """New time over old for each case that the old commit can run."""
    print(f"Timing {len(cases)} of the cases in fresh processes", flush=True)
    ratios = {}
    with started(old_tree) as old, started(ROOT) as new:
        for case in cases:
            ask(new, "open", case)
            try:
                ask(old, "open", case)
            except CaseError as error:
                print(f"Not compared, since the commit fails at {error}")
            else:
                ratios[case] = _alternate(old, new)
    return ratios


def _alternate(old: Connection, new: Connection) -> float:
    turns: dict[Connection, list[float]] = {old: [], new: []}
    deadline = time.perf_counter() + CASE_SECONDS
    while len(turns[old]) < FEWEST_PAIRS or time.perf_counter() < deadline:
        for side in (old, new):
            turns[side].append(ask(side, "turn"))
    return paired_ratio(turns[old], turns[new])


def compare(ref: str, pattern: str) -> dict[str, float]:
    old_tree = build(ref)
    with started(ROOT) as worker:
        cases = [case for case in ask(worker, "tracked") if pattern in case]
    ratios = time_ratios(cases, partial(trial, old_tree))
    if not ratios:
        raise ComparisonError("no tracked case ran on both sides")
    return ratios


def conclude(ratios: dict[str, float], ref: str) -> int:
    """Print every ratio, then name the cases that slowed. Returns the exit status."""
    print(f"Time now, over time at {ref}:")
    for case, ratio in ratios.items():
        print(f"  {ratio:5.2f}  {case}")
    slowed = [case for case, ratio in ratios.items() if ratio > SLOWED]
    for case in slowed:
        print(f"SLOWED by {ratios[case] - 1:.0%}: {case}")
    print(f"{len(slowed)} of {len(ratios)} cases slowed by more than {SLOWED - 1:.0%}.")
    return 1 if slowed else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.compare", description=__doc__)
    parser.add_argument("ref", help="the commit to compare with")
    parser.add_argument("-k", default="", metavar="TEXT", help="only cases whose id holds this")
    arguments = parser.parse_args()
    try:
        return conclude(compare(arguments.ref, arguments.k), arguments.ref)
    except ComparisonError as error:
        parser.exit(2, f"Cannot compare: {error}\n")


if __name__ == "__main__":
    sys.exit(main())
