/* Process-wide and per-thread variables, and the fork hooks: Cython can declare neither. */
#include <pthread.h>

/* A wheel holds no symbolic links, so libtilewise.so is a copy of libtilewise.so.1. Unique symbols
 * keep one setting in a process that loads both. */
int tw_private_process_threads;
_Thread_local int tw_private_thread_override;
__asm__(".type tw_private_process_threads, %gnu_unique_object\n"
        ".type tw_private_thread_override, %gnu_unique_object");

void before_fork(void);
void after_fork_in_child(void);

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, 0, after_fork_in_child);
}
