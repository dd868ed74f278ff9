# system.h describes these.

from libc.stdint cimport uintptr_t

cdef extern from "os/system.h" nogil:
    uintptr_t this_thread()
    bint start_thread(void* (*run)(void*) noexcept nogil, void* argument)
    int startable_threads(int wanted)
    int this_cpu()
    void leave_cpu(int cpu)
