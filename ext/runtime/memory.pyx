"""Aligned memory, and scratch for drivers."""

from os.resources cimport HARDWARE_LINE, allocate_lines, find_private_mapping, free_lines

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


cdef extern void* tw_private_allocate_aligned(size_t size) noexcept nogil:
    return allocate_lines(size)


cdef extern void tw_private_free_aligned(void* memory) noexcept nogil:
    free_lines(memory)


cdef extern bint tw_private_find_mapping(const void* address, char* path) noexcept nogil:
    return find_private_mapping(address, path)


cdef extern char* borrow_scratch(size_t size) noexcept nogil:
    cdef size_t* block = exchange(&kept, NULL)
    if block == NULL or block[0] < size:
        free_lines(block)
        block = <size_t*>allocate_lines(HARDWARE_LINE + size)
        if block == NULL:
            return NULL
        block[0] = size
    return <char*>block + HARDWARE_LINE


cdef extern void return_scratch(char* scratch) noexcept nogil:
    cdef size_t* block = <size_t*>(scratch - HARDWARE_LINE)
    free_lines(exchange(&kept, block) if block[0] < MOST_KEPT else block)
