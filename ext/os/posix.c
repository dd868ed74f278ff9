/* What Linux and macOS share, and then plain versions of what Linux has its own calls for. */
#define _GNU_SOURCE
#include "os/system.h"

#ifndef _WIN32

#include <ctype.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

int address_space_is_limited(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

void *allocate_lines(size_t size) {
    void *memory;
    return posix_memalign(&memory, HARDWARE_LINE, size) == 0 ? memory : NULL;
}

void free_lines(void *memory) { free(memory); }

uintptr_t this_thread(void) { return (uintptr_t)pthread_self(); }

int start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t options;
    size_t stack_bytes;
    pthread_attr_init(&options);
    pthread_attr_setdetachstate(&options, PTHREAD_CREATE_DETACHED);
    pthread_attr_getstacksize(&options, &stack_bytes);
    if (stack_bytes < LEAST_STACK_BYTES) pthread_attr_setstacksize(&options, LEAST_STACK_BYTES);
    int started = pthread_create(&thread, &options, run, argument) == 0;
    pthread_attr_destroy(&options);
    return started;
}

static size_t openmp_stack_bytes;

/* A number and a unit, B, K, M or G, which is K if left out. */
__attribute__((constructor)) static void read_stack_size(void) {
    const char *units = "BKMG", *text = getenv("OMP_STACKSIZE") ?: getenv("GOMP_STACKSIZE");
    size_t count;
    char unit = 'K';
    if (text && sscanf(text, "%zu %c", &count, &unit) >= 1 && strchr(units, toupper(unit)))
        openmp_stack_bytes = count << 10 * (strchr(units, toupper(unit)) - units);
}

static void *pass_gate(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

int startable_threads(int wanted) {
    pthread_t *threads = malloc(wanted * sizeof *threads);
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_attr_t options;
    int started = 0;
    if (!threads) return 0;
    pthread_attr_init(&options);
    if (openmp_stack_bytes) pthread_attr_setstacksize(&options, openmp_stack_bytes);
    pthread_mutex_lock(&gate);
    while (started < wanted && pthread_create(&threads[started], &options, pass_gate, &gate) == 0)
        started++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
    pthread_attr_destroy(&options);
    free(threads);
    return started;
}

void watch_forks(void (*before)(void), void (*in_child)(void)) {
    pthread_atfork(before, NULL, in_child);
}

int64_t microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#ifdef __APPLE__
const char *path_of_loaded(const char *library); /* in macos.c */
#else
#define path_of_loaded(library) library
#endif

void *symbol_of_loaded(const char *library, const char *name) {
    const char *path = path_of_loaded(library);
    void *handle = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle) return NULL;
    void *symbol = dlsym(handle, name);
    dlclose(handle);
    return symbol;
}

void release_openmp_workers(void *function) {
    Dl_info owner;
    if (!function || !dladdr(function, &owner)) return;
    /* LLVM's and Intel's runtimes handle fork themselves. */
    if (symbol_of_loaded(owner.dli_fname, "__kmpc_fork_call")) return;
    /* Looked up by name, so that the library still loads beside a libgomp older than gcc 9's. */
    int (*pause_all)(int) = symbol_of_loaded(owner.dli_fname, "omp_pause_resource_all");
    if (pause_all) pause_all(1);
}

#ifndef USES_LINUX_CALLS

#ifndef __APPLE__
Caches reported_caches(void) { return (Caches){0, 0, 0}; }
int find_private_mapping(const void *address, char path[PATH_BYTES]) { return 0; }
#endif

int affinity_cpus(void) { return (int)sysconf(_SC_NPROCESSORS_ONLN); }
int quota_cpus(void) { return 0; }
void ask_for_huge_pages(char *memory, ptrdiff_t size) {}
void fault_in(char *memory, ptrdiff_t size) {}
int this_cpu(void) { return 0; }
void leave_cpu(int cpu) {}
int was_forked(void) { return 0; }
int64_t milliseconds(void) { return microseconds() / 1000; }

/* Each sleeper has a condition of its own, so that `wake` disturbs no more than it is asked to. */
typedef struct Sleeper {
    int *word; /* NULL once it has been woken */
    pthread_cond_t woken;
    struct Sleeper *next;
} Sleeper;

static Sleeper *sleepers;
static pthread_mutex_t sleepers_lock = PTHREAD_MUTEX_INITIALIZER;

static void forget_sleepers(void) {
    sleepers = NULL;
    sleepers_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void forget_sleepers_after_fork(void) {
    pthread_atfork(NULL, NULL, forget_sleepers);
}

static struct timespec time_after(int milliseconds) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t nanoseconds = now.tv_nsec + (int64_t)milliseconds * 1000000;
    return (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

void sleep_while(int *word, int value, int milliseconds) {
    Sleeper self = {word, PTHREAD_COND_INITIALIZER, NULL}, **link = &sleepers;
    struct timespec deadline = time_after(milliseconds);
    pthread_mutex_lock(&sleepers_lock);
    if (__atomic_load_n(word, __ATOMIC_SEQ_CST) == value) {
        self.next = sleepers;
        sleepers = &self;
        if (milliseconds)
            pthread_cond_timedwait(&self.woken, &sleepers_lock, &deadline);
        else
            pthread_cond_wait(&self.woken, &sleepers_lock);
        while (*link != &self) link = &(*link)->next;
        *link = self.next;
    }
    pthread_mutex_unlock(&sleepers_lock);
    pthread_cond_destroy(&self.woken);
}

void wake(int *word, int threads) {
    pthread_mutex_lock(&sleepers_lock);
    for (Sleeper *sleeper = sleepers; sleeper && threads > 0; sleeper = sleeper->next) {
        if (sleeper->word != word) continue;
        sleeper->word = NULL;
        pthread_cond_signal(&sleeper->woken);
        threads--;
    }
    pthread_mutex_unlock(&sleepers_lock);
}

#endif /* not USES_LINUX_CALLS */
#endif /* not _WIN32 */
