/* Runs when the library is loaded, which Cython code cannot do. */
#include "runtime/startup.h"

#include <stdlib.h>

void before_fork(void);
void after_fork_in_child(void);

static Caches caches;
static int requested;

/* A modest size stands in for one that is missing or absurd. */
static ptrdiff_t believable(ptrdiff_t reported, ptrdiff_t modest) {
    return reported >= 16 << 10 ? reported : modest;
}

__attribute__((constructor)) static void start_up(void) {
    Caches reported = reported_caches();
    caches.l1 = believable(reported.l1, 32 << 10);
    caches.l2 = believable(reported.l2, 256 << 10);
    caches.l3 = believable(reported.l3, 4 << 20);
    requested = atoi(getenv("OMP_NUM_THREADS") ?: "0");
    watch_forks(before_fork, after_fork_in_child);
    if (was_forked()) after_fork_in_child(); /* the library was loaded too late to see it */
}

const Caches *tw_private_caches(void) { return &caches; }

int requested_threads(void) { return requested > 0 ? requested : 0; }
