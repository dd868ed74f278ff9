/* Finds the targets that this CPU runs, and hands out the chosen one's kernels. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/byte_targets.h"
#include "runtime/cpu.h"
#include "runtime/targets.h"

typedef const void *KernelTable(void);

typedef struct {
    const char *name;
    const void *kernels[FAMILY_COUNT][2];
} Target;

static Target runnable[4];
static int runnable_count;
static const Target *chosen = runnable;
static char error[256];

/* The build renames each kernels/table.pyx's kernel_table to <family>_<target>_<bytes in a real>. */
#define TABLE(unit) ({ extern KernelTable unit; unit(); })
#define TABLES(family, target) {TABLE(family##_##target##_4), TABLE(family##_##target##_8)},
#define ADD(target) runnable[runnable_count++] = (Target){#target, {FOR_EACH_FAMILY(TABLES, target)}}

__attribute__((constructor)) static void choose_target(void) {
    read_cpu_features();
    find_byte_kernels();
#ifdef TW_BUILT_avx512
    if (cpu_features.avx512) ADD(avx512);
#endif
#ifdef TW_BUILT_avx2
    if (cpu_features.avx2) ADD(avx2);
#endif
#ifdef TW_BUILT_neon
    ADD(neon);
#endif
#ifdef TW_BUILT_portable
    ADD(portable);
#endif

    if (!runnable_count) {
        strcpy(error, "this CPU runs none of the targets that were built: "
                      "build again without TILEWISE_BUILD_TARGETS");
        return;
    }
    const char *forced = getenv("TILEWISE_TARGET");
    if (!forced || !*forced || tw_private_use_target(forced)) return;
    int length = sprintf(error, "TILEWISE_TARGET is '%.64s', but this CPU runs only", forced);
    for (int i = 0; i < runnable_count; i++)
        length += sprintf(error + length, "%s %s", i ? "," : "", runnable[i].name);
}

const char *tw_private_runnable_target(int index) {
    return index < runnable_count ? runnable[index].name : NULL;
}

const char *tw_private_target(void) { return chosen->name; }

const char *tw_private_target_error(void) { return *error ? error : NULL; }

int tw_private_use_target(const char *name) {
    for (int i = 0; i < runnable_count; i++) {
        if (strcmp(name, runnable[i].name) == 0) {
            chosen = &runnable[i];
            return 1;
        }
    }
    return 0;
}

const void *tw_private_kernels(int family, int is_double) {
    return chosen->kernels[family][is_double];
}
