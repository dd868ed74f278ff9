from libc.stdint cimport int64_t

cdef extern from "os/system.h" nogil:
    enum: HAS_OPENMP
    int omp_get_max_threads()
    int omp_get_num_threads()
    bint omp_in_parallel()
    bint omp_get_proc_bind()
    bint release_openmp_workers()
    int64_t milliseconds()
    bint on_main_thread()

    ctypedef unsigned long pthread_t
    ctypedef struct pthread_mutex_t:
        pass
    pthread_t pthread_self()
    int pthread_create(pthread_t* thread, void* options, void* (*run)(void*) noexcept, void* given)
    int pthread_join(pthread_t thread, void** result)
    int pthread_mutex_init(pthread_mutex_t* mutex, void* options)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)
