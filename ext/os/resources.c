/* Asks Linux for the cache sizes and for the CPUs that this process may use. */
#define _GNU_SOURCE
#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/resources.h"

#define HUGE_PAGE (1 << 21)
#define POPULATE_WRITE 23 /* MADV_POPULATE_WRITE, which headers before glibc 2.35 lack */
#define FORKED_WITHOUT_EXEC 0x40 /* Linux's PF_FORKNOEXEC */

/* Modest sizes, for the machines that report none. */
static Caches caches = {32 << 10, 256 << 10, 4 << 20};
static int quota, requested;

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

__attribute__((constructor)) static void probe_caches(void) {
    for (int index = 0;; index++) {
        char folder[64], type;
        int level;
        ptrdiff_t kib;
        sprintf(folder, "/sys/devices/system/cpu/cpu0/cache/index%d", index);
        if (scan_file(folder, "level", "%d", &level) != 1) return;
        if (scan_file(folder, "type", "%c", &type) != 1 || type == 'I') continue;
        if (scan_file(folder, "size", "%tdK", &kib) != 1 || kib < 16) continue;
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

__attribute__((constructor)) static void probe_request(void) {
    const char *count = getenv("OMP_NUM_THREADS");
    requested = count ? atoi(count) : 0;
}

int was_forked(void) {
    unsigned flags = 0; /* the ninth field, after a name in brackets that may hold anything */
    char line[512] = "";
    scan_file("/proc/self", "stat", "%511[^\n]", line);
    sscanf(strrchr(line, ')') ?: "", ") %*c %*d %*d %*d %*d %*d %u", &flags);
    return (flags & FORKED_WITHOUT_EXEC) != 0;
}

int requested_threads(void) { return requested > 0 ? requested : 0; }

const Caches *tw_private_caches(void) { return &caches; }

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
