/* Installs the fork hooks when the library is loaded, which Cython cannot do. */
#include <pthread.h>

#include "os/resources.h"

void before_fork(void);
void after_fork_in_child(void);

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, 0, after_fork_in_child);
    if (was_forked()) after_fork_in_child(); /* the library was loaded too late to see it */
}
