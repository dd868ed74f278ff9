"""The runtime's settings, for Python."""

from runtime cimport MAX_THREADS, FloatMode, caches, enter_float_mode, leave_float_mode
from runtime.settings cimport (
    tw_private_explain_threads, tw_private_override_threads, tw_private_runnable_target,
    tw_private_set_process_threads, tw_private_target, tw_private_target_error,
    tw_private_use_target,
)

if tw_private_target_error() != NULL:
    raise ValueError(tw_private_target_error().decode(errors="replace"))

THREAD_LIMIT = MAX_THREADS


def targets():
    names = []
    while tw_private_runnable_target(len(names)) != NULL:
        names.append(tw_private_runnable_target(len(names)).decode())
    return tuple(names)


def target():
    return tw_private_target().decode()


def use_target(str name):
    """Switches targets between calls, for tests and benchmarks."""
    if not tw_private_use_target(name.encode()):
        raise ValueError(f"name must be one of {targets()}, got {name!r}")


def cache_sizes():
    return caches().l1, caches().l2, caches().l3


def explain_threads():
    cdef const char* reason
    count = tw_private_explain_threads(&reason)
    return count, reason.decode()


def set_process_threads(int count):
    tw_private_set_process_threads(count)


def override_threads(int count):
    return tw_private_override_threads(count)


def call_in_default_float_mode(function, *args):
    cdef FloatMode callers = enter_float_mode()
    try:
        return function(*args)
    finally:
        leave_float_mode(callers)
