/* The pools of threads that are not our own: OpenMP's and PyTorch's. pools.pxd describes each. */
#pragma once

#include <stdint.h>

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 0
#define omp_set_num_threads(count) (void)0
#define omp_get_thread_limit() 0
#define omp_in_parallel() 0
#define omp_get_proc_bind() 0
#endif

typedef void (*RangeTask)(int64_t begin, int64_t end, void *context);

void seek_pytorch(void);
int pytorch_threads(void);
int pytorch_has_our_openmp(void);
int pytorch_lends_its_pool(void);
void run_in_pytorchs_pool(int count, RangeTask task, void *context);
void release_pools(void);
