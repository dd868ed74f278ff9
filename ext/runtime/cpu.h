/* What this CPU and this process have to offer. */
#pragma once

#include <stddef.h>

typedef enum { GEMM, BORDER, ELEMENTWISE, FAMILY_COUNT } Family;

typedef struct {
    ptrdiff_t l1, l2, l3; /* bytes of data cache: a core's own L1 and L2, and the shared L3 */
} Caches;

/* The index-th runnable target, best first, or NULL past the last. */
const char *tw_private_runnable_target(int index);
const char *tw_private_target(void);
/* NULL, or why TILEWISE_TARGET cannot be honoured. */
const char *tw_private_target_error(void);
/* For tests and benchmarks, between calls. Returns 0 if the target is not runnable. */
int tw_private_use_target(const char *name);
const void *tw_private_kernels(Family family, int is_double);

const Caches *tw_private_caches(void);
int affinity_cpus(void);
/* The cgroup CPU quota, rounded up to whole CPUs, or 0 if there is none. */
int quota_cpus(void);
/* The count in OMP_NUM_THREADS when the library was loaded, or 0. */
int requested_threads(void);
