/* Runs clang's code for a `prange` on gcc's OpenMP runtime, libgomp, in the wheels for Linux.
 *
 * clang emits calls to LLVM's runtime. PyTorch uses libgomp, and we can share its threads only from
 * the same runtime. This has just the calls that a `prange` over an int needs, with a static
 * schedule and a chunk size. Any other fails to link, or aborts.
 */
#include <omp.h>
#include <stdarg.h>
#include <stdlib.h>

void GOMP_parallel(void (*run)(void *), void *argument, unsigned threads, unsigned flags);
void GOMP_barrier(void);

enum { MAX_SHARED = 8, STATIC_IN_CHUNKS = 33, SCHEDULE_BITS = 0xff };

/* clang makes a function of a parallel region, with a parameter for each shared variable. Both of
 * Linux's calling conventions let us pass it more arguments than it has. */
typedef void Body(int *thread, int *bound, void *, void *, void *, void *, void *, void *, void *,
                  void *);

typedef struct {
    Body *body;
    void *shared[MAX_SHARED];
} Region;

static _Thread_local int next_team_size;

static void run_region(void *argument) {
    Region *region = argument;
    void **s = region->shared;
    int thread = omp_get_thread_num();
    region->body(&thread, &thread, s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]);
}

int __kmpc_global_thread_num(void *place) { return 0; }

void __kmpc_push_num_threads(void *place, int thread, int count) { next_team_size = count; }

void __kmpc_fork_call(void *place, int count, Body *body, ...) {
    Region region = {body};
    int threads = next_team_size;
    va_list shared;
    if (count > MAX_SHARED) abort();
    va_start(shared, body);
    for (int i = 0; i < count; i++) region.shared[i] = va_arg(shared, void *);
    va_end(shared);
    next_team_size = 0;
    GOMP_parallel(run_region, &region, threads, 0);
}

void __kmpc_barrier(void *place, int thread) { GOMP_barrier(); }

/* Narrows the iterations from `first` to `last` to this thread's first chunk. */
void __kmpc_for_static_init_4(void *place, int thread, int schedule, int *runs_the_last, int *first,
                              int *last, int *stride, int step, int chunk) {
    int threads = omp_get_num_threads(), number = omp_get_thread_num();
    if ((schedule & SCHEDULE_BITS) != STATIC_IN_CHUNKS || step != 1) abort();
    *runs_the_last = (*last - *first) / chunk % threads == number;
    *first += number * chunk;
    *last = *first + chunk - 1;
    *stride = threads * chunk;
}

void __kmpc_for_static_fini(void *place, int thread) {}
