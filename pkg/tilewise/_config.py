"""What this installation is, and what it found on this machine."""

from pathlib import Path
from typing import Any

from tilewise._native import runtime
from tilewise._version import VERSION


def targets() -> tuple[str, ...]:
    """Return the instruction sets that this CPU runs, best first."""
    return runtime.targets()


def target() -> str:
    """Return the instruction set in use: the best, unless TILEWISE_TARGET names another."""
    return runtime.target()


def get_include() -> str:
    """Return the folder that holds `tilewise.h`."""
    return str(Path(__file__).with_name("include"))


def get_library_dir() -> str:
    """Return the folder that holds `libtilewise.so`."""
    return str(Path(__file__).with_name("lib"))


def config() -> dict[str, Any]:
    """Return what `show_config` prints, as plain data. Cache sizes are in bytes."""
    threads, reason = runtime.explain_threads()
    machine = runtime.machine()
    return {
        "version": VERSION,
        "target": target(),
        "targets": list(targets()),
        "caches": {"L1": machine.l1, "L2": machine.l2, "L3": machine.l3},
        "threads": threads,
        "threads_reason": reason,
    }


def show_config() -> None:
    """Print the version, the target, the cache sizes, and the thread count with its reason."""
    found = config()
    caches = ", ".join(f"{level} {size // 1024} KiB" for level, size in found["caches"].items())
    print(f"tilewise {found['version']}")
    print(f"target:  {found['target']} (this CPU runs {', '.join(found['targets'])})")
    print(f"caches:  {caches}")
    print(f"threads: {found['threads']} ({found['threads_reason']})")
