/* What Linux does better than plain POSIX: caches, cgroups, affinity, huge pages and futexes. */
#define _GNU_SOURCE
#include "os/system.h"

#ifdef USES_LINUX_CALLS

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HUGE_PAGE (1 << 21)
#define POPULATE_WRITE 23 /* MADV_POPULATE_WRITE, which headers before glibc 2.35 lack */
#define FORKED_WITHOUT_EXEC 0x40 /* Linux's PF_FORKNOEXEC */

static int quota;

/* Returns the number of values read from folder/name. */
static int scan_file(const char *folder, const char *name, const char *format, ...) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    va_list values;
    va_start(values, format);
    int count = vfscanf(file, format, values);
    va_end(values);
    fclose(file);
    return count;
}

Caches reported_caches(void) {
    Caches caches = {0, 0, 0};
    for (int index = 0;; index++) {
        char folder[64], type;
        int level;
        ptrdiff_t kib;
        sprintf(folder, "/sys/devices/system/cpu/cpu0/cache/index%d", index);
        if (scan_file(folder, "level", "%d", &level) != 1) return caches;
        if (scan_file(folder, "type", "%c", &type) != 1 || type == 'I') continue;
        if (scan_file(folder, "size", "%tdK", &kib) != 1) continue;
        if (level == 1) caches.l1 = kib << 10;
        if (level == 2) caches.l2 = kib << 10;
        if (level == 3) caches.l3 = kib << 10;
    }
}

/* A parent's quota binds its children, so walk from the group up to the root. */
static void apply_quotas(const char *root, const char *group) {
    char folder[PATH_MAX + 32];
    snprintf(folder, sizeof folder, "%s%s", root, group);
    for (;;) {
        long time = 0, period = 0;
        if (scan_file(folder, "cpu.max", "%ld %ld", &time, &period) != 2) {
            scan_file(folder, "cpu.cfs_quota_us", "%ld", &time);
            scan_file(folder, "cpu.cfs_period_us", "%ld", &period);
        }
        long cpus = time > 0 && period > 0 ? (time - 1) / period + 1 : INT_MAX;
        if (cpus < (quota ? quota : INT_MAX)) quota = cpus;
        if (strlen(folder) <= strlen(root)) return;
        *strrchr(folder, '/') = '\0';
    }
}

__attribute__((constructor)) static void probe_quota(void) {
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups) return;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, groups)) { /* number:controllers:/group */
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group || *group != '/') continue;
        if (!*controllers) apply_quotas("/sys/fs/cgroup", group);
        while (controllers)
            if (strcmp(strsep(&controllers, ","), "cpu") == 0)
                apply_quotas("/sys/fs/cgroup/cpu", group);
    }
    fclose(groups);
}

int was_forked(void) {
    unsigned flags = 0; /* the ninth field, after a name in brackets that may hold anything */
    char line[512] = "";
    scan_file("/proc/self", "stat", "%511[^\n]", line);
    sscanf(strrchr(line, ')') ?: "", ") %*c %*d %*d %*d %*d %*d %u", &flags);
    return (flags & FORKED_WITHOUT_EXEC) != 0;
}

int quota_cpus(void) { return quota; }

int affinity_cpus(void) {
    cpu_set_t allowed[8]; /* Linux's largest mask, 8192 CPUs */
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0) return INT_MAX;
    return CPU_COUNT_S(sizeof allowed, allowed);
}

void ask_for_huge_pages(char *memory, ptrdiff_t size) {
    ptrdiff_t skipped = -(size_t)memory & (HUGE_PAGE - 1);
    if (size - skipped >= HUGE_PAGE)
        madvise(memory + skipped, (size - skipped) & -HUGE_PAGE, MADV_HUGEPAGE);
}

void fault_in(char *memory, ptrdiff_t size) {
    ptrdiff_t before = (size_t)memory % sysconf(_SC_PAGESIZE);
    madvise(memory - before, before + size, POPULATE_WRITE);
}

int find_private_mapping(const void *address, char path[PATH_BYTES]) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return 0;
    size_t start, stop = 0;
    char line[PATH_BYTES], access[5];
    int path_at = 0;
    while (stop <= (size_t)address && fgets(line, sizeof line, maps))
        sscanf(line, "%zx-%zx %4s %*s %*s %*s %n", &start, &stop, access, &path_at);
    fclose(maps);
    if (stop <= (size_t)address || start > (size_t)address) return 0;
    return strcmp(access, "rw-p") == 0 && line[path_at] == '/' &&
           sscanf(line + path_at, "%[^\n]", path) == 1;
}

int this_cpu(void) { return sched_getcpu(); }

void leave_cpu(int cpu) {
    cpu_set_t allowed, others;
    if (sched_getcpu() != cpu || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_while(int *word, int value, int milliseconds) {
    struct timespec patience = {0, milliseconds * 1000000};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, milliseconds ? &patience : NULL);
}

void wake(int *word, int threads) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads); }

#endif
