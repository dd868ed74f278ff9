"""Runs the benchmarks on each FMA target of this CPU. Other arguments go to pytest."""

import argparse
import os
import subprocess
import sys

from bench import ROOT
from bench.targets import environment_for, fma_targets


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--target", choices=fma_targets(), help="only this one")
    arguments, for_pytest = parser.parse_known_args()
    command = [sys.executable, "-m", "pytest", "bench", *for_pytest]
    # Libraries choose their instructions as they load, so each target needs a new process.
    statuses = [
        subprocess.call(command, cwd=ROOT, env=environment_for(target, os.environ))
        for target in ([arguments.target] if arguments.target else fma_targets())
    ]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
