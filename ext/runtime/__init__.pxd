# What the runtime gives drivers and bindings.
#
# Code in the library runs with no interpreter: its modules are never initialised, so they have no
# module-level statements or Python objects. A function defined as `cdef extern` is reached from
# other modules through a line like those below. Bindings live outside the library, and can call
# only the names that start with `tw_`.

from libc.stdint cimport int64_t, uintptr_t

from os.resources cimport Caches
from tiling.machine cimport WAKE_NANOSECONDS, Machine

cdef enum Status:
    OK
    INVALID_ARGUMENT
    OUT_OF_MEMORY
    INTERRUPTED

cdef enum:
    MAX_THREADS = 4096

cdef extern from "runtime/startup.h" nogil:
    const Caches* caches "tw_private_caches"()

cdef extern from "runtime/targets.h" nogil:
    # What `kernel_table()` returned in the family's kernels/table.pyx, on the target in use.
    const void* kernels_of "tw_private_kernels"(int family, bint is_double)

cdef extern from "runtime/float_mode.h" nogil:
    ctypedef unsigned FloatMode
    FloatMode enter_float_mode()
    void leave_float_mode(FloatMode callers)

# What a call from Python tells the threads that run it. C callers pass NULL.
cdef struct Watch:
    bint (*signalled)() noexcept nogil  # whether Ctrl-C has come, which only the caller may ask
    uintptr_t caller
    int64_t next_poll
    int stopped
    bint beside_pytorch  # PyTorch's workers should run it, and not a crew of our own

# For a call that this thread is about to make.
cdef extern Watch start_watch "tw_private_start_watch"(
    bint (*signalled)() noexcept nogil
) noexcept nogil

ctypedef void (*Share)(void* context, Py_ssize_t index, Py_ssize_t core) noexcept nogil

# The most cores that a plan may use now.
cdef extern int usable_threads "tw_private_usable_threads"() noexcept nogil

# Calls share(context, i, core) for each i < count, in the default floating-point mode, and returns
# OK or INTERRUPTED. `core` is below `cores`, and no two shares with the same one run at once, so it
# can index scratch. Shares may all run on one thread, in any order, so none may wait for another.
cdef extern Status run_shares(
    Py_ssize_t count, Py_ssize_t cores, Share share, void* context, Watch* watch
) noexcept nogil

# Every share asks this at least every few milliseconds, and returns if so. It costs about 10 ns.
cdef extern bint interrupted(Watch* watch) noexcept nogil

# Memory aligned to a cache line, or NULL. Release it with `free_aligned`: on Windows `free` cannot.
cdef extern void* allocate_aligned "tw_private_allocate_aligned"(size_t size) noexcept nogil
cdef extern void free_aligned "tw_private_free_aligned"(void* memory) noexcept nogil

# The same for a call's scratch, which `return_scratch` may keep for the next call.
cdef extern char* borrow_scratch(size_t size) noexcept nogil
cdef extern void return_scratch(char* scratch) noexcept nogil


cdef inline Machine machine_with(Py_ssize_t cores) noexcept nogil:
    cdef const Caches* sizes = caches()
    return Machine(cores, sizes.l1, sizes.l2, sizes.l3, WAKE_NANOSECONDS)


cdef inline Machine this_machine() noexcept nogil:
    return machine_with(usable_threads())
