cdef extern from "os/resources.h" nogil:
    ctypedef struct Caches:
        Py_ssize_t l1, l2, l3

    const Caches* caches "tw_private_caches"()
    int affinity_cpus()
    int quota_cpus()
    int requested_threads()
    void ask_for_huge_pages(char* memory, Py_ssize_t size)
    void fault_in(char* memory, Py_ssize_t size)
