"""What a planner knows of the machine."""

from typing import NamedTuple

CACHE_LINE = 64
# The work that repays a core for joining a call: it takes about this long to wake.
WAKE_NANOSECONDS = 10_000


class Machine(NamedTuple):
    cores: int  # that this call may use
    l1: int  # bytes of data cache: a core's own L1 and L2, and the shared L3
    l2: int
    l3: int
    wake_nanoseconds: int


def useful_cores(machine: Machine, nanoseconds: float) -> int:
    """For work that takes one core this long."""
    if nanoseconds >= float(machine.cores) * machine.wake_nanoseconds:
        return machine.cores
    return max(int(nanoseconds / machine.wake_nanoseconds), 1)
