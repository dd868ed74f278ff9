# system.h describes these.

cdef extern from "os/system.h" nogil:
    enum: HARDWARE_LINE, PATH_BYTES

    ctypedef struct Caches:
        Py_ssize_t l1, l2, l3

    int affinity_cpus()
    int quota_cpus()
    bint address_space_is_limited()
    void* allocate_lines(size_t size)
    void free_lines(void* memory)
    void ask_for_huge_pages(char* memory, Py_ssize_t size)
    void fault_in(char* memory, Py_ssize_t size)
    bint find_private_mapping(const void* address, char* path)
