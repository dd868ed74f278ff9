/* All that the library asks of the operating system.
 *
 * Linux has posix.c and linux.c, macOS has posix.c and macos.c, and Windows has windows.c. Each
 * file is empty on the other systems. With TW_PLAIN_POSIX, Linux runs on posix.c alone, which
 * tests the code that macOS runs.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#if defined(__linux__) && !defined(TW_PLAIN_POSIX)
#define USES_LINUX_CALLS
#endif

#if defined(_WIN32)
#define SHARED_LIBRARY(name) name ".dll"
#elif defined(__APPLE__)
#define SHARED_LIBRARY(name) "lib" name ".dylib"
#else
#define SHARED_LIBRARY(name) "lib" name ".so"
#endif

/* ---- Resources ---- */

/* Cores slow each other down if they write closer together than this. No layout of values depends
 * on it. */
#if defined(__APPLE__) && defined(__aarch64__)
#define HARDWARE_LINE 128
#else
#define HARDWARE_LINE 64
#endif

typedef struct {
    ptrdiff_t l1, l2, l3; /* bytes of data cache: a core's own L1 and L2, and the shared L3 */
} Caches;

/* A size is 0 if the system does not report it. */
Caches reported_caches(void);
/* The CPUs that the calling thread may run on. */
int affinity_cpus(void);
/* The cgroup CPU quota, rounded up to whole CPUs, or 0 if there is none. */
int quota_cpus(void);
int address_space_is_limited(void);

/* Memory that starts on a HARDWARE_LINE, or NULL. Only free_lines can release it. */
void *allocate_lines(size_t size);
void free_lines(void *memory);
/* Two hints. The first is for memory that is read through often, and in small pages would miss the
 * TLB every 4 KB. The second faults in memory that is about to be written, and changes none of it. */
void ask_for_huge_pages(char *memory, ptrdiff_t size);
void fault_in(char *memory, ptrdiff_t size);

/* Whether the address is in a writable mapping of a file, whose changes are the process's own. If
 * so, writes the file's path. */
#define PATH_BYTES 4096
int find_private_mapping(const void *address, char path[PATH_BYTES]);

/* ---- Threads ---- */

/* Some systems give a thread less, unless they are asked. */
#define LEAST_STACK_BYTES (2 << 20)

uintptr_t this_thread(void);
/* Nobody joins it. Returns whether it started. */
int start_thread(void *(*run)(void *), void *argument);
/* Tries, with OpenMP's stack size, because libgomp ends the process when it cannot start one. */
int startable_threads(int wanted);
/* The CPU that the calling thread is on, for leave_cpu. */
int this_cpu(void);
/* A hint: moves the calling thread off that CPU, without binding it to another. */
void leave_cpu(int cpu);

/* Has `before` run ahead of each fork, and `in_child` after it. */
void watch_forks(void (*before)(void), void (*in_child)(void));
/* Whether this process is known to be a copy of its parent, whose threads it then lacks. */
int was_forked(void);

/* ---- Waiting ---- */

int64_t microseconds(void);
/* It may advance in steps of up to 16, and is several times cheaper. */
int64_t milliseconds(void);
/* If *word is `value`, sleeps until woken, or for at most `milliseconds` (under 1000) if that is
 * not 0. It may end early. */
void sleep_while(int *word, int value, int milliseconds);
/* Wakes up to this many of the threads that sleep on `word`. */
void wake(int *word, int threads);

static inline void pause_briefly(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

/* ---- Other libraries in the process ---- */

/* NULL if no library with this file name is loaded, or if it lacks the symbol. */
void *symbol_of_loaded(const char *library, const char *name);
/* Ends the calling thread's idle libgomp workers, which a forked child would wait on for ever.
 * `function` is any function of the OpenMP runtime in question, or NULL. */
void release_openmp_workers(void *function);
