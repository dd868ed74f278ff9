/* Preloaded, this makes a process read its cgroup files from under ROOT. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static FILE *open_mock(const char *path, const char *mode) {
    char moved[8192];
    int mocked = !strcmp(path, "/proc/self/cgroup") || !strncmp(path, "/sys/fs/cgroup/", 15);
    snprintf(moved, sizeof moved, "%s%s", mocked ? ROOT : "", path);
    return ((FILE * (*)(const char *, const char *)) dlsym(RTLD_NEXT, "fopen"))(moved, mode);
}

FILE *fopen(const char *path, const char *mode) { return open_mock(path, mode); }
