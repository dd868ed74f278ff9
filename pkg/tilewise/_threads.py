"""The thread controls."""

from collections.abc import Iterator
from contextlib import contextmanager

from tilewise._native import runtime
from tilewise._operands.arrays import checked_integer
from tilewise._threadpoolctl import register_when_imported

register_when_imported()


def get_num_threads() -> int:
    """Return the most threads that a call from this thread will use."""
    return runtime.explain_threads()[0]


def set_num_threads(n: int) -> None:
    """Use at most `n` threads, from 1 to 4096, in the whole process. No other library changes."""
    runtime.set_process_threads(checked_integer("n", n, 1, runtime.THREAD_LIMIT))


@contextmanager
def num_threads(n: int) -> Iterator[None]:
    """Use at most `n` threads for the calling thread's calls inside the `with` block."""
    previous = runtime.override_threads(checked_integer("n", n, 1, runtime.THREAD_LIMIT))
    try:
        yield
    finally:
        runtime.override_threads(previous)
