# The thread settings and the target, for the control functions of Python and C.

cdef extern from "runtime/targets.h" nogil:
    const char* tw_private_runnable_target(int index)
    const char* tw_private_target()
    const char* tw_private_target_error()
    bint tw_private_use_target(const char* name)

# The thread count, with the affinity mask read afresh, and what decided it.
cdef extern int tw_private_explain_threads(const char** reason) noexcept nogil
cdef extern void tw_private_set_process_threads(int count) noexcept nogil
# Sets the calling thread's override, 0 for none, and returns the previous one.
cdef extern int tw_private_override_threads(int count) noexcept nogil
cdef extern bint tw_private_has_openmp() noexcept nogil
# Says that PyTorch is loaded, so that its limit on threads applies.
cdef extern void tw_private_note_pytorch() noexcept nogil
# Whether PyTorch's workers, which spin between its operators, are this many and can be used.
cdef extern bint tw_private_is_pytorchs_team(int threads) noexcept nogil
