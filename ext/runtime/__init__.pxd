# What the runtime gives drivers and bindings.
#
# Code in the library runs with no interpreter: its modules are never initialised, so they have no
# module-level statements or Python objects. A function defined as `cdef extern` is reached from
# other modules through a line like those below. Bindings live outside the library, and can call
# only the names that start with `tw_`.

from libc.stdint cimport int64_t

from runtime.system cimport pthread_t

cdef enum Status:
    OK
    INVALID_ARGUMENT
    OUT_OF_MEMORY
    INTERRUPTED

cdef enum:
    MAX_THREADS = 4096

cdef extern from "runtime/cpu.h" nogil:
    ctypedef enum Family:
        GEMM
        BORDER
        ELEMENTWISE

    ctypedef struct Caches:
        Py_ssize_t l1, l2, l3

    const Caches* caches "tw_private_caches"()
    # What `kernel_table()` returned in the family's kernels.pyx, on the target in use.
    const void* kernels_of "tw_private_kernels"(Family family, bint is_double)

cdef extern from "runtime/float_mode.h" nogil:
    ctypedef unsigned FloatMode
    FloatMode enter_float_mode()
    void leave_float_mode(FloatMode callers)

# Lets Ctrl-C stop a long call. A binding makes one, and C callers pass NULL.
cdef struct Watch:
    bint (*signalled)() noexcept nogil
    pthread_t caller
    int64_t next_poll
    int stopped

ctypedef void (*Share)(void* context, Py_ssize_t index) noexcept nogil

# The most cores that a plan may use now.
cdef extern int usable_threads "tw_private_usable_threads"() noexcept nogil

# Calls share(context, i) for each i < count, in the default floating-point mode, and returns OK or
# INTERRUPTED. Shares may run one after another on one thread, so none may wait for another.
cdef extern Status run_shares(
    Py_ssize_t count, Share share, void* context, Watch* watch
) noexcept nogil

# Every share asks this at least every few milliseconds, and returns if so. It costs about 10 ns.
cdef extern bint interrupted(Watch* watch) noexcept nogil

# Memory aligned to a cache line, or NULL. Release it with `free`.
cdef extern void* allocate_aligned(size_t size) noexcept nogil
