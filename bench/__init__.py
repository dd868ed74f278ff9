"""Speed measurements: `bench.case` says how to add one."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAVED = ROOT / ".benchmarks"
