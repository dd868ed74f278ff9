/* The kernels of quantised products. A target may have several, for the CPU's extensions. */
#pragma once

#include <stddef.h>

typedef struct {
    int avx_vnni, avx512_vnni, amx;
} ByteFeatures;

ByteFeatures read_byte_features(void);
/* Called when the library is loaded. */
void find_byte_kernels(void);

/* The index-th instructions that this CPU has for the target in use, best first, or NULL past the
 * last, which is "plain". */
const char *tw_private_byte_instructions(int index);
/* For tests and benchmarks, between calls: passes over this many of the best. */
void tw_private_skip_byte_instructions(int count);
/* For a product of this many rows. */
const void *byte_kernels(ptrdiff_t rows);
