"""Scratch memory for drivers."""

from libc.stdlib cimport free
from posix.stdlib cimport posix_memalign

from tiling.machine cimport CACHE_LINE

cdef extern from * nogil:
    """
    #ifdef __SANITIZE_ADDRESS__ /* a roomier block would hide an overrun */
    #define MOST_KEPT 0
    #else
    #define MOST_KEPT (16 << 20)
    #endif
    #define exchange(place, value) __atomic_exchange_n(place, value, __ATOMIC_ACQ_REL)
    """
    const size_t MOST_KEPT
    size_t* exchange(size_t** place, size_t* value)

# The latest scratch, whose first cache line holds its size. Were it freed, malloc could hand the
# top of the heap back to the system after each call, and the next would fault it all in again.
cdef size_t* kept


cdef extern void* allocate_aligned(size_t size) noexcept nogil:
    cdef void* memory
    return memory if posix_memalign(&memory, CACHE_LINE, size) == 0 else NULL


cdef extern char* borrow_scratch(size_t size) noexcept nogil:
    cdef size_t* block = exchange(&kept, NULL)
    if block == NULL or block[0] < size:
        free(block)
        block = <size_t*>allocate_aligned(CACHE_LINE + size)
        if block == NULL:
            return NULL
        block[0] = size
    return <char*>block + CACHE_LINE


cdef extern void return_scratch(char* scratch) noexcept nogil:
    cdef size_t* block = <size_t*>(scratch - CACHE_LINE)
    free(exchange(&kept, block) if block[0] < MOST_KEPT else block)
