/* The little that macOS needs beyond posix.c. */
#include "os/system.h"

#ifdef __APPLE__

#include <libproc.h>
#include <mach-o/dyld.h>
#include <mach/vm_inherit.h>
#include <string.h>
#include <sys/sysctl.h>
#include <unistd.h>

/* 0 if there is none. Some have 32 bits, and fill the low half. */
static int64_t setting(const char *name) {
    int64_t value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 ? value : 0;
}

Caches reported_caches(void) {
#ifdef __aarch64__ /* Level 0 is the fast cores. A cluster of them shares an L2, and has no L3. */
    int64_t shared = setting("hw.perflevel0.l2cachesize");
    int64_t cores = setting("hw.perflevel0.cpusperl2") ?: 1;
    return (Caches){setting("hw.perflevel0.l1dcachesize"), shared / cores, shared};
#else
    return (Caches){setting("hw.l1dcachesize"), setting("hw.l2cachesize"), setting("hw.l3cachesize")};
#endif
}

int find_private_mapping(const void *address, char path[PATH_BYTES]) {
    struct proc_regionwithpathinfo region; /* the first that ends after the address */
    if (proc_pidinfo(getpid(), PROC_PIDREGIONPATHINFO, (size_t)address, &region, sizeof region) <= 0)
        return 0;
    strlcpy(path, region.prp_vip.vip_path, PATH_BYTES);
    return *path && region.prp_prinfo.pri_address <= (size_t)address &&
           region.prp_prinfo.pri_inheritance == VM_INHERIT_COPY;
}

/* Here dlopen does not know a loaded library by its file's name alone. */
const char *path_of_loaded(const char *library) {
    const char *path;
    for (uint32_t i = 0; (path = _dyld_get_image_name(i)); i++) {
        const char *slash = strrchr(path, '/');
        if (slash && strcmp(slash + 1, library) == 0) return path;
    }
    return NULL;
}

#endif
