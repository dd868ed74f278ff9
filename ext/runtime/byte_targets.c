#include "runtime/byte_targets.h"

#include <string.h>

#include "os/instructions.h"
#include "runtime/cpu.h"
#include "runtime/targets.h"

enum { FEWEST_AMX_ROWS = 7 }; /* it always computes 16 */

typedef const void *KernelTable(void);

typedef struct {
    const char *target, *instructions;
    const void *kernels;
} Variant;

static Variant runnable[8]; /* each target's are together, best first */
static const Variant *amx;
static int runnable_count, skipped;

/* The build renames the table to bytes_<target>_<instructions>. */
#define ADD(target, instructions) \
    ({ extern KernelTable bytes_##target##_##instructions; \
       runnable[runnable_count] = \
           (Variant){#target, #instructions, bytes_##target##_##instructions()}; \
       &runnable[runnable_count++]; })

void find_byte_kernels(void) {
    ByteFeatures cpu = read_byte_features();
    (void)cpu;
#ifdef TW_BUILT_avx512
    if (cpu_features.avx512 && cpu.avx512_vnni && cpu.amx) amx = ADD(avx512, amx);
    if (cpu_features.avx512 && cpu.avx512_vnni) ADD(avx512, vnni);
    if (cpu_features.avx512) ADD(avx512, plain);
#endif
#ifdef TW_BUILT_avx2
    if (cpu_features.avx2 && cpu.avx_vnni) ADD(avx2, vnni);
    if (cpu_features.avx2) ADD(avx2, plain);
#endif
#ifdef TW_BUILT_neon
    if (has_arm_dot_product()) ADD(neon, dot);
    ADD(neon, plain);
#endif
#ifdef TW_BUILT_portable
    ADD(portable, plain);
#endif
}

/* The index-th of the target in use, or its last. */
static const Variant *variant(int index) {
    const Variant *found = runnable;
    while (strcmp(found->target, tw_private_target()) != 0) found++;
    while (index-- > 0 && strcmp(found->instructions, "plain") != 0) found++;
    return found;
}

const char *tw_private_byte_instructions(int index) {
    return index && variant(index) == variant(index - 1) ? NULL : variant(index)->instructions;
}

void tw_private_skip_byte_instructions(int count) { skipped = count; }

const void *byte_kernels(ptrdiff_t rows) {
    const Variant *best = variant(skipped);
    return best[best == amx && (rows < FEWEST_AMX_ROWS || !may_use_amx())].kernels;
}
