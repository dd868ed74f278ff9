/* Process-wide and per-thread variables, and the fork hooks: Cython can declare neither. */
#include <pthread.h>

#include "os/resources.h"

/* A wheel holds no symbolic links, so libtilewise.so is a copy of libtilewise.so.1. Unique symbols
 * keep one setting in a process that loads both. C has no way to ask for them. */
#define UNIQUE_INT(name, section)                                                          \
    __asm__(".pushsection " section "\n.balign 4\n.globl " #name "\n.size " #name ", 4\n" \
            ".type " #name ", %gnu_unique_object\n" #name ": .zero 4\n.popsection")

UNIQUE_INT(tw_private_process_threads, ".bss");
UNIQUE_INT(tw_private_thread_ceiling, ".bss");
UNIQUE_INT(tw_private_thread_override, ".tbss, \"awT\", %nobits");

void before_fork(void);
void after_fork_in_child(void);

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, 0, after_fork_in_child);
    if (was_forked()) after_fork_in_child(); /* the library was loaded too late to see it */
}
