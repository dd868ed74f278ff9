"""The C API's version, target and thread controls."""

from capi.checks cimport check_range, check_target
from runtime cimport MAX_THREADS
from runtime.settings cimport (
    tw_private_explain_threads, tw_private_override_threads, tw_private_set_process_threads,
    tw_private_target,
)
from tilewise_c cimport TW_OK, tw_status

cdef extern from *:
    const char* TW_VERSION


cdef extern const char* tw_version() noexcept nogil:
    return TW_VERSION


cdef extern const char* tw_target() noexcept nogil:
    return <const char*>"" if check_target() else tw_private_target()


cdef extern int tw_get_num_threads() noexcept nogil:
    cdef const char* reason
    return tw_private_explain_threads(&reason)


cdef extern tw_status tw_set_num_threads(int n) noexcept nogil:
    cdef tw_status status = check_range("n", n, 1, MAX_THREADS)
    if status == TW_OK:
        tw_private_set_process_threads(n)
    return status


cdef extern tw_status tw_set_local_num_threads(int n) noexcept nogil:
    cdef tw_status status = check_range("n", n, 0, MAX_THREADS)
    if status == TW_OK:
        tw_private_override_threads(n)
    return status
