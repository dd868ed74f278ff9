/* The parts of OpenMP and POSIX that the runtime uses, in forms that Cython can call. */
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 1
#define omp_get_num_threads() 1
#define omp_in_parallel() 0
#define omp_get_proc_bind() 0
#endif

static inline int on_main_thread(void) { return syscall(SYS_gettid) == getpid(); }

/* Good to a few milliseconds, and several times cheaper than the precise clock. */
static inline int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Ends the calling thread's idle libgomp workers, which a forked child would wait on for ever.
 * LLVM's and Intel's runtimes handle fork themselves. Returns 0 if the workers remain. */
static inline int release_openmp_workers(void) {
#ifdef _OPENMP
    Dl_info owner;
    if (!dladdr((void *)omp_get_max_threads, &owner)) return 0;
    void *runtime = dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!runtime) return 0;
    /* Looked up by name, so that the library still loads beside a libgomp older than gcc 9's. */
    int (*pause_all)(int) = (int (*)(int))dlsym(runtime, "omp_pause_resource_all");
    int released = dlsym(runtime, "__kmpc_fork_call") || (pause_all && pause_all(1) == 0);
    dlclose(runtime);
    return released;
#else
    return 1;
#endif
}
