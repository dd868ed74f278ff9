# The shares of one call, which cores claim as they go, so that a slow or absent core delays nobody.
#
# Each core starts on a range of its own, which keeps its memory apart from the others' and in its
# cache from call to call. Then it helps with the other ranges.

from os.resources cimport HARDWARE_LINE
from runtime cimport FloatMode, Share, Watch, enter_float_mode, leave_float_mode
from runtime.flags cimport read_flag
from tiling.arithmetic cimport share_start

cdef extern from * nogil:
    """
    #define claim(next) __atomic_fetch_add(next, 1, __ATOMIC_RELAXED)
    """
    Py_ssize_t claim(Py_ssize_t* next)

cdef enum:
    MAX_RANGES = 64  # further cores double up

cdef struct Range:
    Py_ssize_t next, stop
    char padding[HARDWARE_LINE - 16]

cdef struct Work:
    Share share
    void* context
    Watch* watch
    int cores, range_count
    Range ranges[MAX_RANGES]


cdef inline void divide(Work* work, Py_ssize_t shares) noexcept nogil:
    cdef int i
    work.range_count = min(work.cores, <int>MAX_RANGES)
    for i in range(work.range_count):
        work.ranges[i].next = share_start(shares, work.range_count, i)
        work.ranges[i].stop = share_start(shares, work.range_count, i + 1)


cdef inline void take_shares(Work* work, int core) noexcept nogil:
    """Returns when every share has been claimed."""
    cdef FloatMode callers = enter_float_mode()
    cdef Range* shares
    cdef Py_ssize_t index
    cdef int i
    for i in range(work.range_count):
        shares = &work.ranges[(core + i) % work.range_count]
        index = claim(&shares.next)
        while index < shares.stop and not (work.watch != NULL and read_flag(&work.watch.stopped)):
            work.share(work.context, index, core)
            index = claim(&shares.next)
    leave_float_mode(callers)
