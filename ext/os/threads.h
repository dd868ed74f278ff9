/* Starting threads, and the parts of OpenMP that the runtime uses. threads.pxd describes each. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 1
#define omp_set_num_threads(count) (void)0
#define omp_get_thread_limit() 1
#define omp_in_parallel() 0
#define omp_get_proc_bind() 0
#endif

typedef int (*ThreadCount)(void);

static inline int on_main_thread(void) { return syscall(SYS_gettid) == getpid(); }
int start_thread(void *(*run)(void *), void *argument);
int startable_threads(int wanted);
void leave_cpu(int cpu);
int address_space_is_limited(void);
ThreadCount pytorch_thread_count(void);
int pytorch_has_our_openmp(void);
void release_openmp_workers(void);
