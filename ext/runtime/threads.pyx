"""Decides how many threads a call may use."""

from libc.stdint cimport int64_t

from os.resources cimport affinity_cpus, quota_cpus, requested_threads
from os.threads cimport (
    HAS_OPENMP, ThreadLimit, is_our_openmp, omp_get_max_threads, omp_get_proc_bind,
    omp_get_thread_limit, omp_in_parallel, pytorch_thread_limit,
)
from os.waiting cimport milliseconds
from runtime cimport MAX_THREADS

cdef extern from *:
    """
    extern int tw_private_process_threads, tw_private_thread_ceiling;
    extern _Thread_local int tw_private_thread_override;
    static _Thread_local struct { int cpus; const char *reason; int64_t expires; } allowance;
    static _Thread_local int64_t pytorch_expires;
    """
    int process_threads "tw_private_process_threads"
    int thread_ceiling "tw_private_thread_ceiling"
    int thread_override "tw_private_thread_override"
    int allowed_cpus "allowance.cpus"
    const char* allowance_reason "allowance.reason"
    int64_t allowance_expires "allowance.expires"
    int64_t pytorch_expires

cdef enum:
    # The affinity mask can change at any time, but reading it costs more than a small call.
    ALLOWANCE_MILLISECONDS = 50
    PYTORCH_MILLISECONDS = 20  # about as long as its idle workers spin

cdef bint pytorch_was_sought
cdef ThreadLimit pytorch_limit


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


cdef inline int capped(int count, int cap, const char** reason, const char* why) noexcept nogil:
    if not 0 < cap < count:
        return count
    reason[0] = why
    return cap


cdef int default_threads(const char** reason) noexcept nogil:
    cdef int count
    if milliseconds() >= allowance_expires:
        read_allowance()
    reason[0] = allowance_reason
    count = capped(allowed_cpus, thread_ceiling, reason, "threadpoolctl")
    count = capped(count, omp_get_max_threads(), reason, "OpenMP's limit, set by another library")
    if pytorch_limit != NULL:  # a repaired wheel has an OpenMP apart from PyTorch's
        count = capped(count, pytorch_limit(), reason, "torch.set_num_threads()")
    return count


cdef int decide_threads(const char** reason) noexcept nogil:
    cdef int count
    if not HAS_OPENMP:
        reason[0] = "built without OpenMP"
        return 1
    if thread_override:
        count, reason[0] = thread_override, "num_threads()"
    elif process_threads:
        count, reason[0] = process_threads, "set_num_threads()"
    else:
        count = default_threads(reason)
    return capped(count, omp_get_thread_limit(), reason, "OMP_THREAD_LIMIT")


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


cdef extern int tw_private_get_thread_ceiling() noexcept nogil:
    read_allowance()
    return thread_ceiling or allowed_cpus


cdef extern void tw_private_set_thread_ceiling(int count) noexcept nogil:
    """threadpoolctl ends a limit by setting what it read, which must leave no trace."""
    global thread_ceiling
    read_allowance()
    thread_ceiling = count if 0 < count < allowed_cpus else 0


cdef extern void tw_private_note_pytorch() noexcept nogil:
    global pytorch_was_sought, pytorch_limit, pytorch_expires
    if not pytorch_was_sought:
        pytorch_limit, pytorch_was_sought = pytorch_thread_limit(), True
    pytorch_expires = milliseconds() + PYTORCH_MILLISECONDS


cdef extern bint works_beside_pytorch() noexcept nogil:
    return is_our_openmp(pytorch_limit) and milliseconds() < pytorch_expires
