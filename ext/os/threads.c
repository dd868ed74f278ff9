#define _GNU_SOURCE
#include "os/threads.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static size_t openmp_stack_bytes;

/* A number and a unit, B, K, M or G, which is K if left out. */
__attribute__((constructor)) static void read_stack_size(void) {
    const char *units = "BKMG", *text = getenv("OMP_STACKSIZE") ?: getenv("GOMP_STACKSIZE");
    size_t count;
    char unit = 'K';
    if (text && sscanf(text, "%zu %c", &count, &unit) >= 1 && strchr(units, toupper(unit)))
        openmp_stack_bytes = count << 10 * (strchr(units, toupper(unit)) - units);
}

int start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    return pthread_create(&thread, NULL, run, argument) == 0 && pthread_detach(thread) == 0;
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

void leave_cpu(int cpu) {
    cpu_set_t allowed, others;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

int address_space_is_limited(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

static void *symbol_of_loaded(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) return NULL;
    void *symbol = dlsym(handle, name);
    dlclose(handle);
    return symbol;
}

/* From PyTorch's C interface, which unlike its C++ one cannot throw through our frames. */
static int (*ask_pytorch)(unsigned *count);

static int pytorchs_own_count(void) {
    unsigned count;
    return ask_pytorch(&count) == 0 ? count : 0;
}

ThreadCount pytorch_thread_count(void) {
    ask_pytorch = symbol_of_loaded("libtorch_cpu.so", "torch_get_num_threads");
    /* An older PyTorch lacks that, but its OpenMP knows the count of the thread that set it. */
    if (!ask_pytorch) return symbol_of_loaded("libtorch_cpu.so", "omp_get_max_threads");
    return pytorchs_own_count;
}

#ifdef _OPENMP
int pytorch_has_our_openmp(void) {
    return symbol_of_loaded("libtorch_cpu.so", "omp_get_max_threads") == omp_get_max_threads;
}

void release_openmp_workers(void) {
    Dl_info owner;
    /* LLVM's and Intel's runtimes handle fork themselves. */
    if (!dladdr((void *)omp_get_max_threads, &owner) ||
        symbol_of_loaded(owner.dli_fname, "__kmpc_fork_call"))
        return;
    /* Looked up by name, so that the library still loads beside a libgomp older than gcc 9's. */
    int (*pause_all)(int) = symbol_of_loaded(owner.dli_fname, "omp_pause_resource_all");
    if (pause_all) pause_all(1);
}
#else
int pytorch_has_our_openmp(void) { return 0; }
void release_openmp_workers(void) {}
#endif
