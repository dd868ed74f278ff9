# The pools of threads that are not our own: OpenMP's and PyTorch's.

from libc.stdint cimport int64_t

cdef extern from "runtime/pools.h" nogil:
    # In a build without OpenMP, all of these give 0.
    enum: HAS_OPENMP
    int omp_get_max_threads()
    void omp_set_num_threads(int count)
    int omp_get_thread_limit()
    bint omp_in_parallel()
    bint omp_get_proc_bind()

    # Looks for PyTorch, which is too slow for every call. Until it is found, the next three give 0.
    void seek_pytorch()
    int pytorch_threads()  # `torch.get_num_threads()`
    bint pytorch_has_our_openmp()  # a repaired wheel brings an OpenMP of its own
    bint pytorch_lends_its_pool()  # from 2.10

    ctypedef void (*RangeTask)(int64_t begin, int64_t end, void* context) noexcept nogil
    # Divides range(count) among PyTorch's threads, the caller first, and waits for them all.
    void run_in_pytorchs_pool(int count, RangeTask task, void* context)

    # Before a fork, ends the calling thread's idle workers, which the child would wait on for ever.
    void release_pools()
