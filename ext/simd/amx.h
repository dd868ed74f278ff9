/* Intel's matrix registers, for quantised products; amx.pxd describes each operation.
 *
 * The registers are not renamed, so two sets take turns: sums in tmm0 and tmm1, a in tmm2 and tmm3,
 * and b in tmm4 and tmm5.
 */
#pragma once

#include "simd/simd.h"

typedef struct {
    uint8_t palette, unused[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} MatrixSetup;

#ifdef TW_BYTES_amx
#define USES_AMX 1
#define AMX(instructions, ...) __asm__ volatile(instructions : : __VA_ARGS__ : "memory")
#else
#define USES_AMX 0
#define AMX(instructions, ...)
#endif

SIMD_FUNCTION void v_enter_matrices(MatrixSetup *callers) {
    static const MatrixSetup ours = {1, {0}, {64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16}};
    AMX("sttilecfg (%0); ldtilecfg (%1)", "r"(callers), "r"(&ours));
}

SIMD_FUNCTION void v_leave_matrices(const MatrixSetup *callers) {
    AMX("ldtilecfg (%0)", "r"(callers));
}

#define START_PRODUCT(sums, left, right) \
    AMX("tileloadd (%0,%2), %%tmm" #left "; tileloadd (%1,%2), %%tmm" #right "; " \
        "tilezero %%tmm" #sums "; tdpbssd %%tmm" #right ", %%tmm" #left ", %%tmm" #sums, \
        "r"(a), "r"(b), "r"((int64_t)64))

SIMD_FUNCTION void v_start_product(int set, const void *a, const void *b) {
    if (set) START_PRODUCT(1, 3, 5);
    else START_PRODUCT(0, 2, 4);
}

SIMD_FUNCTION void v_store_product(int set, void *sums) {
    if (set) AMX("tilestored %%tmm1, (%0,%1)", "r"(sums), "r"((int64_t)64));
    else AMX("tilestored %%tmm0, (%0,%1)", "r"(sums), "r"((int64_t)64));
}
