cdef extern from "os/threads.h" nogil:
    enum: HAS_OPENMP
    int omp_get_max_threads()
    void omp_set_num_threads(int count)
    int omp_get_thread_limit()
    bint omp_in_parallel()
    bint omp_get_proc_bind()

    ctypedef unsigned long pthread_t
    pthread_t pthread_self()
    bint on_main_thread()
    # Nobody joins it. Returns whether it started.
    bint start_thread(void* (*run)(void*) noexcept nogil, void* argument)
    # Tries, with OpenMP's stack size, because libgomp ends the process when it cannot start one.
    int startable_threads(int wanted)
    bint address_space_is_limited()
    int sched_getcpu()
    # Moves the calling thread to another CPU, if it may use one, without binding it there.
    void leave_cpu(int cpu)

    ctypedef int (*ThreadCount)() noexcept
    # The function behind `torch.get_num_threads`, or NULL if PyTorch is not loaded.
    ThreadCount pytorch_thread_count()
    bint pytorch_has_our_openmp()  # a repaired wheel brings an OpenMP of its own
    # Ends the calling thread's idle libgomp workers, which a forked child would wait on for ever.
    void release_openmp_workers()
