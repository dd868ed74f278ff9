/* What this machine and this process have to offer. */
#pragma once

#include <stddef.h>

typedef struct {
    ptrdiff_t l1, l2, l3; /* bytes of data cache: a core's own L1 and L2, and the shared L3 */
} Caches;

const Caches *tw_private_caches(void);
int affinity_cpus(void);
/* The cgroup CPU quota, rounded up to whole CPUs, or 0 if there is none. */
int quota_cpus(void);
/* The count in OMP_NUM_THREADS when the library was loaded, or 0. */
int requested_threads(void);
/* Whether this process is a copy of its parent, whose OpenMP workers it then lacks. */
int was_forked(void);
/* For memory that is read through often, and in small pages would miss the TLB every 4 KB. */
void ask_for_huge_pages(char *memory, ptrdiff_t size);
/* Faults in memory that is about to be written, and changes none of it. It is only a hint. */
void fault_in(char *memory, ptrdiff_t size);
