"""What a planner knows of the machine."""

from typing import NamedTuple

CACHE_LINE = 64  # as plans count it on every machine; one of Apple's holds two
# The work that repays a core for joining a call: it takes about this long to wake.
WAKE_NANOSECONDS = 10_000
SPINNING_WAKE_NANOSECONDS = 2_500  # for one of PyTorch's, which spin between its operators
# Cores claim shares as they go. With several each, one that is slow or late delays the rest little.
SHARES_FOR_A_CORE = 8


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


def useful_shares(machine: Machine, cores: int, nanoseconds: float) -> int:
    """The same number for each core, and none so short that starting it would show."""
    if cores == 1:
        return 1
    each = min(nanoseconds / cores / machine.wake_nanoseconds, float(SHARES_FOR_A_CORE))
    return cores * max(int(each), 1)
