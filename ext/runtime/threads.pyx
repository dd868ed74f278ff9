"""Decides how many threads a call may use."""

from libc.stdint cimport int64_t

from os.resources cimport affinity_cpus, quota_cpus, requested_threads
from runtime cimport MAX_THREADS
from os.system cimport (
    HAS_OPENMP, milliseconds, omp_get_max_threads, omp_get_proc_bind, omp_in_parallel,
)

cdef extern from *:
    """
    extern int tw_private_process_threads;
    extern _Thread_local int tw_private_thread_override;
    static _Thread_local struct { int cpus; const char *reason; int64_t expires; } allowance;
    """
    int process_threads "tw_private_process_threads"
    int thread_override "tw_private_thread_override"
    int allowed_cpus "allowance.cpus"
    const char* allowance_reason "allowance.reason"
    int64_t allowance_expires "allowance.expires"

# The affinity mask can change at any time, but reading it costs more than a small call.
cdef enum:
    ALLOWANCE_MILLISECONDS = 50


cdef void read_allowance() noexcept nogil:
    global allowed_cpus, allowance_reason, allowance_expires
    cdef int cpus
    allowance_expires = milliseconds() + ALLOWANCE_MILLISECONDS
    allowed_cpus = MAX_THREADS
    allowance_reason = "the largest count allowed"
    if 0 < requested_threads() < MAX_THREADS:
        allowed_cpus = requested_threads()
        allowance_reason = "OMP_NUM_THREADS"
        return
    # An OpenMP that binds threads has narrowed this thread's mask to its own place.
    cpus = MAX_THREADS if omp_get_proc_bind() else affinity_cpus()
    if cpus < allowed_cpus:
        allowed_cpus = cpus
        allowance_reason = "the CPUs in the affinity mask"
    if 0 < quota_cpus() < allowed_cpus:
        allowed_cpus = quota_cpus()
        allowance_reason = "the cgroup CPU quota"


cdef int decide_threads(const char** reason) noexcept nogil:
    cdef int openmp_limit
    if not HAS_OPENMP:
        reason[0] = "built without OpenMP"
        return 1
    if thread_override:
        reason[0] = "num_threads()"
        return thread_override
    if process_threads:
        reason[0] = "set_num_threads()"
        return process_threads
    if milliseconds() >= allowance_expires:
        read_allowance()
    openmp_limit = omp_get_max_threads()
    if openmp_limit < allowed_cpus:
        reason[0] = "OpenMP's limit, which threadpoolctl or another library may have set"
        return openmp_limit
    reason[0] = allowance_reason
    return allowed_cpus


cdef extern int tw_private_usable_threads() noexcept nogil:
    cdef const char* reason
    # Inside the caller's parallel region, the cores are taken already.
    return 1 if omp_in_parallel() else decide_threads(&reason)


cdef extern int tw_private_explain_threads(const char** reason) noexcept nogil:
    read_allowance()
    return decide_threads(reason)


cdef extern void tw_private_set_process_threads(int count) noexcept nogil:
    global process_threads
    process_threads = count


cdef extern int tw_private_override_threads(int count) noexcept nogil:
    global thread_override
    cdef int previous = thread_override
    thread_override = count
    return previous
