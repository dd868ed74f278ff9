"""Decides how many threads a call may use.

A count that the user gave us wins: the calling thread's `num_threads()`, or else the process's
`set_num_threads()`. Without one, the count is the smallest of three limits:

- the allowance, which is OMP_NUM_THREADS, or else the CPUs that the system lets this thread use;
- threadpoolctl's ceiling, which holds for every thread;
- OpenMP's count for the calling thread, through which PyTorch and others make their wishes known.

In both cases OMP_THREAD_LIMIT has the last word, since OpenMP would start no more. A build without
OpenMP has neither that limit nor OpenMP's count, and asks PyTorch alone.
"""

from libc.stdint cimport int64_t

from os.resources cimport affinity_cpus, quota_cpus
from os.waiting cimport milliseconds
from runtime cimport MAX_THREADS
from runtime.pools cimport (
    HAS_OPENMP, omp_get_max_threads, omp_get_proc_bind, omp_get_thread_limit, omp_in_parallel,
    omp_set_num_threads, pytorch_has_our_openmp, pytorch_lends_its_pool, pytorch_threads,
    seek_pytorch,
)

cdef extern from "runtime/startup.h" nogil:
    int requested_threads()

cdef extern from *:
    """
    static _Thread_local int thread_override;
    static _Thread_local struct { int cpus; const char *reason; int64_t expires; } allowance;
    """
    int thread_override
    int allowed_cpus "allowance.cpus"
    const char* allowance_reason "allowance.reason"
    int64_t allowance_expires "allowance.expires"

cdef enum:
    # The affinity mask can change at any time, but reading it costs more than a small call.
    ALLOWANCE_MILLISECONDS = 50

# A number of threads, and the setting that it comes from, for `show_config`.
cdef struct Limit:
    int count
    const char* reason

cdef int process_threads, thread_ceiling
cdef bint has_met_tensor


cdef inline Limit lower(Limit limit, int count, const char* reason) noexcept nogil:
    """A count of 0 stands for a limit that is not set."""
    return Limit(count, reason) if 0 < count < limit.count else limit


cdef void read_allowance() noexcept nogil:
    global allowed_cpus, allowance_reason, allowance_expires
    cdef Limit limit = Limit(MAX_THREADS, "the largest count allowed")
    if not allowance_expires:  # this thread's first call
        seek_pytorch()
    if requested_threads():
        limit = lower(limit, requested_threads(), "OMP_NUM_THREADS")
    else:
        if not omp_get_proc_bind():  # otherwise OpenMP has narrowed the mask to this thread's place
            limit = lower(limit, affinity_cpus(), "the CPUs in the affinity mask")
        limit = lower(limit, quota_cpus(), "the cgroup CPU quota")
    allowed_cpus, allowance_reason = limit.count, limit.reason
    allowance_expires = milliseconds() + ALLOWANCE_MILLISECONDS


cdef Limit default_limit() noexcept nogil:
    cdef int openmp_count = omp_get_max_threads(), pytorchs_count
    cdef Limit limit
    if milliseconds() >= allowance_expires:
        read_allowance()
    limit = lower(Limit(allowed_cpus, allowance_reason), thread_ceiling, "threadpoolctl")
    limit = lower(limit, openmp_count, "OpenMP's limit, set by another library")
    pytorchs_count = pytorch_threads()
    if pytorchs_count:
        # When a thread first asks, PyTorch writes its count over OpenMP's for that thread.
        # That must not lift a limit that another library has set.
        limit = lower(limit, pytorchs_count, "torch.set_num_threads()")
        if openmp_count < min(allowed_cpus, omp_get_max_threads()):
            omp_set_num_threads(openmp_count)
    return limit


cdef Limit decide_threads() noexcept nogil:
    cdef Limit limit
    if thread_override:
        limit = Limit(thread_override, "num_threads()")
    elif process_threads:
        limit = Limit(process_threads, "set_num_threads()")
    else:
        limit = default_limit()
    return lower(limit, omp_get_thread_limit(), "OMP_THREAD_LIMIT")


cdef extern int tw_private_usable_threads() noexcept nogil:
    # Inside the caller's parallel region, the cores are taken already.
    return 1 if omp_in_parallel() else decide_threads().count


cdef extern int tw_private_explain_threads(const char** reason) noexcept nogil:
    seek_pytorch()
    read_allowance()
    cdef Limit limit = decide_threads()
    reason[0] = limit.reason
    return limit.count


cdef extern void tw_private_set_process_threads(int count) noexcept nogil:
    global process_threads
    process_threads = count


cdef extern int tw_private_override_threads(int count) noexcept nogil:
    global thread_override
    cdef int previous = thread_override
    thread_override = count
    return previous


cdef extern int tw_private_allowed_threads() noexcept nogil:
    read_allowance()
    return allowed_cpus


cdef extern void tw_private_set_thread_ceiling(int count) noexcept nogil:
    global thread_ceiling
    thread_ceiling = count


cdef extern bint tw_private_has_openmp() noexcept nogil:
    return HAS_OPENMP


cdef extern void tw_private_note_pytorch() noexcept nogil:
    global has_met_tensor
    if not has_met_tensor:
        seek_pytorch()
    has_met_tensor = True


cdef extern bint tw_private_is_pytorchs_team(int threads) noexcept nogil:
    if pytorch_has_our_openmp():
        return threads == omp_get_max_threads()
    return pytorch_lends_its_pool() and threads == pytorch_threads()
