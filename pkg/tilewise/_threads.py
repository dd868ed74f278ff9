"""The thread controls."""

from collections.abc import Iterator
from contextlib import contextmanager

from tilewise._native import runtime
from tilewise._operands.arrays import checked_integer
from tilewise._threadpoolctl import register_when_imported

register_when_imported()


def get_num_threads() -> int:
    """Return the most threads that a call from this thread will use.

    Returns
    -------
    int
        The limit. A small call uses fewer threads, and no result depends on the number.

    Examples
    --------
    >>> tw.get_num_threads() >= 1
    True
    """
    return runtime.explain_threads()[0]


def set_num_threads(n: int) -> None:
    """Set the most threads that a call may use, for the whole process.

    No other library's setting changes.

    Parameters
    ----------
    n : int
        The limit, from 1 to 4096.

    Raises
    ------
    TypeError
        If `n` is not an integer.
    ValueError
        If `n` is out of range.

    See Also
    --------
    num_threads

    Examples
    --------
    >>> tw.set_num_threads(1)
    >>> tw.get_num_threads()
    1
    """
    runtime.set_process_threads(checked_integer("n", n, 1, runtime.THREAD_LIMIT))


@contextmanager
def num_threads(n: int) -> Iterator[None]:
    """Set the most threads for the calling thread's calls, inside a `with` block.

    Parameters
    ----------
    n : int
        The limit, from 1 to 4096. It overrides `set_num_threads` until the block ends.

    Returns
    -------
    context manager
        It restores the earlier limit on exit.

    Raises
    ------
    TypeError
        If `n` is not an integer.
    ValueError
        If `n` is out of range.

    Examples
    --------
    >>> with tw.num_threads(1):
    ...     tw.get_num_threads()
    1
    """
    previous = runtime.override_threads(checked_integer("n", n, 1, runtime.THREAD_LIMIT))
    try:
        yield
    finally:
        runtime.override_threads(previous)
