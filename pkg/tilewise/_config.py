"""What this installation is, and what it found on this machine."""

from pathlib import Path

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


def show_config() -> None:
    """Print the version, the target, the cache sizes, and the thread count with its reason."""
    threads, reason = runtime.explain_threads()
    machine = runtime.machine()
    sizes = enumerate((machine.l1, machine.l2, machine.l3), start=1)
    print(f"tilewise {VERSION}")
    print(f"target:  {target()} (this CPU runs {', '.join(targets())})")
    print("caches:  " + ", ".join(f"L{level} {size // 1024} KiB" for level, size in sizes))
    print(f"threads: {threads} ({reason})")
