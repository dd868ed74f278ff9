"""What this installation is, and what it found on this machine."""

from pathlib import Path
from typing import Any

from tilewise._native import runtime
from tilewise._version import VERSION


def targets() -> tuple[str, ...]:
    """List the instruction sets that tilewise can use on this CPU.

    Returns
    -------
    tuple of str
        Those of "avx512", "avx2", "neon" and "portable" that this CPU runs, best first.

    Examples
    --------
    >>> set(tw.targets()) <= {"avx512", "avx2", "neon", "portable"}
    True
    """
    return runtime.targets()


def target() -> str:
    """Name the instruction set in use.

    Returns
    -------
    str
        The best of `targets()`, unless the environment variable `TILEWISE_TARGET` named another
        when tilewise was loaded.

    Examples
    --------
    >>> tw.target() in tw.targets()
    True
    """
    return runtime.target()


def get_include() -> str:
    """Find the C header, for a compiler's `-I` option.

    Returns
    -------
    str
        The folder that holds `tilewise.h`.

    Examples
    --------
    >>> import os
    >>> "tilewise.h" in os.listdir(tw.get_include())
    True
    """
    return str(Path(__file__).with_name("include"))


def get_library_dir() -> str:
    """Find the C library, for a linker's `-L` option.

    Returns
    -------
    str
        The folder that holds `libtilewise.so`, `libtilewise.dylib` or `tilewise.dll`.

    Examples
    --------
    >>> import os
    >>> any("tilewise" in name for name in os.listdir(tw.get_library_dir()))
    True
    """
    return str(Path(__file__).with_name("lib"))


def config() -> dict[str, Any]:
    """Describe this installation and this machine, as plain data.

    Returns
    -------
    dict
        What `show_config` prints, under the keys "version", "target", "targets", "caches",
        "threads" and "threads_reason". The sizes of the caches are in bytes.

    Examples
    --------
    >>> list(tw.config()["caches"])
    ['L1', 'L2', 'L3']
    """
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
    """Print the version, the target, the cache sizes, and the thread count with its reason.

    `python -m tilewise` prints the same. Include it when you report a problem.

    Examples
    --------
    >>> tw.show_config()
    tilewise ...
    target:  ... (this CPU runs ...)
    caches:  L1 ... KiB, L2 ... KiB, L3 ... KiB
    threads: ...
    """
    found = config()
    caches = ", ".join(f"{level} {size // 1024} KiB" for level, size in found["caches"].items())
    print(f"tilewise {found['version']}")
    print(f"target:  {found['target']} (this CPU runs {', '.join(found['targets'])})")
    print(f"caches:  {caches}")
    print(f"threads: {found['threads']} ({found['threads_reason']})")
