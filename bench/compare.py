"""Times the working tree, as last built, against a commit. Exits with 1 if a case has slowed.

Both sides run the working tree's tracked cases, on each FMA target of this CPU. The commit's build
is kept in `.benchmarks/`. In place of a commit, name the folder of a tree that is built already.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench import ROOT, SAVED
from bench.regression import SLOWED, paired_ratio, time_ratios
from bench.targets import environment_for, fma_targets

FEWEST_PAIRS = 8
CASE_SECONDS = 0.3


class ComparisonError(Exception):
    """The two sides cannot be compared."""


class CaseError(ComparisonError):
    """A worker refused a request, and lives on."""


def build(ref: str) -> Path:
    """The folder of a built export of this commit."""
    if Path(ref, "pkg/tilewise/lib").is_dir():
        return Path(ref).resolve()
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
    send(worker, *request)
    return receive(worker, *request)


def send(worker: Connection, *request: str) -> None:
    with suppress(ConnectionError):  # `receive` reports it
        worker.send(request)


def receive(worker: Connection, *request: str) -> Any:
    try:
        answer, error = worker.recv()
    except (EOFError, ConnectionError):
        raise ComparisonError(f"a worker died at: {' '.join(request)}") from None
    if error:
        raise CaseError(f"{' '.join(request)}: {error}")
    return answer


@contextmanager
def started(tree: Path, target: str) -> Iterator[Connection]:
    """A fresh process that has imported this tree's tilewise."""
    near, far = Pipe()
    command = [sys.executable, "-m", "bench.worker", str(far.fileno())]
    environment = environment_for(target, os.environ) | {"PYTHONPATH": str(tree / "pkg")}
    with subprocess.Popen(command, cwd=ROOT, env=environment, pass_fds=[far.fileno()]), near:
        far.close()
        if not Path(package := ask(near, "package")).is_relative_to(tree / "pkg"):
            raise ComparisonError(f"the worker for {tree} imported {package}")
        yield near


def trial(old_tree: Path, target: str, cases: Sequence[str]) -> dict[str, float]:
    """New time over old for each case that the old commit can run."""
    print(f"Timing {len(cases)} of the cases on {target}, in fresh processes", flush=True)
    ratios = {}
    with started(old_tree, target) as old, started(ROOT, target) as new:
        for case in cases:
            send(old, "open", case)  # so that both sides build the case at once
            ask(new, "open", case)
            try:
                receive(old, "open", case)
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


def compare(old_tree: Path, target: str, pattern: str) -> dict[str, float]:
    with started(ROOT, target) as worker:
        cases = [case for case in ask(worker, "tracked") if pattern in case]
    ratios = time_ratios(cases, partial(trial, old_tree, target))
    if not ratios:
        raise ComparisonError("no tracked case ran on both sides")
    return {f"{target}/{case}": ratio for case, ratio in ratios.items()}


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
    parser.add_argument("ref", help="the commit to compare with, or the folder of a built tree")
    parser.add_argument("--target", choices=fma_targets(), help="only this one")
    parser.add_argument("-k", default="", metavar="TEXT", help="only cases whose id holds this")
    arguments = parser.parse_args()
    ratios: dict[str, float] = {}
    try:
        old_tree = build(arguments.ref)
        for target in [arguments.target] if arguments.target else fma_targets():
            ratios |= compare(old_tree, target, arguments.k)
        return conclude(ratios, arguments.ref)
    except ComparisonError as error:
        parser.exit(2, f"Cannot compare: {error}\n")


if __name__ == "__main__":
    sys.exit(main())
