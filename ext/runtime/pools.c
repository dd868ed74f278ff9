/* Reaches PyTorch through its stable C interface, which unlike its C++ one cannot throw through our
 * frames. The library does not link to it. */
#include "runtime/pools.h"

#include "os/system.h"

#ifdef _OPENMP
#define OUR_OPENMP ((void *)omp_get_max_threads)
#else
#define OUR_OPENMP NULL
#endif

static int (*get_num_threads)(uint32_t *count);
static int (*parallel_for)(int64_t begin, int64_t end, int64_t grain, RangeTask task, void *context);
static int (*its_openmp)(void); /* its omp_get_max_threads */

static void *pytorch_symbol(const char *name) {
    return symbol_of_loaded(SHARED_LIBRARY("torch_cpu"), name);
}

void seek_pytorch(void) {
    if (get_num_threads || its_openmp) return;
    void *openmp = pytorch_symbol("omp_get_max_threads");
    void *count = pytorch_symbol("torch_get_num_threads");
    if (count) parallel_for = pytorch_symbol("torch_parallel_for");
    if (count) get_num_threads = count;
    if (openmp) its_openmp = openmp;
}

int pytorch_threads(void) {
    uint32_t count;
    if (get_num_threads) return get_num_threads(&count) == 0 ? count : 0;
    /* An older PyTorch lacks that, but its OpenMP knows the count of the thread that set it. */
    return its_openmp ? its_openmp() : 0;
}

int pytorch_has_our_openmp(void) { return HAS_OPENMP && (void *)its_openmp == OUR_OPENMP; }

int pytorch_lends_its_pool(void) { return parallel_for != NULL; }

void run_in_pytorchs_pool(int count, RangeTask task, void *context) {
    if (parallel_for(0, count, 1, task, context) != 0) task(0, count, context);
}

void release_pools(void) {
    release_openmp_workers(OUR_OPENMP);
    if (!pytorch_has_our_openmp()) release_openmp_workers(its_openmp);
}
