/* AArch64 Advanced SIMD. */
#define VECTOR_BYTES 16
#define REGISTERS 32
#define HAS_FMA 1
#define HAS_LOOK_UP_EIGHT
#define TRANSPOSE_BY_ZIPS

#include <arm_neon.h>

#include "types.h"
#include "vector_masks.h"

#define NEON(name) BY_PRECISION(name##q_f32, name##q_f64)

typedef BY_PRECISION(float32x4_t, float64x2_t) neon_vec;
typedef BY_PRECISION(uint32x4_t, uint64x2_t) neon_mask;

SIMD_FUNCTION vec v_fma(vec a, vec b, vec c) {
    return (vec)NEON(vfma)((neon_vec)c, (neon_vec)a, (neon_vec)b);
}

SIMD_FUNCTION vec v_sqrt(vec v) { return (vec)NEON(vsqrt)((neon_vec)v); }

SIMD_FUNCTION vec v_where(mask m, vec yes, vec no) {
    return (vec)NEON(vbsl)((neon_mask)m, (neon_vec)yes, (neon_vec)no);
}

/* fmax and fmin treat NaN and signed zeros differently from x86, which would change bits. */
SIMD_FUNCTION vec v_max(vec a, vec b) { return v_where(v_less(b, a), a, b); }
SIMD_FUNCTION vec v_min(vec a, vec b) { return v_where(v_less(a, b), a, b); }

SIMD_FUNCTION unsigned v_lane_bits(mask m) {
    m &= BY_PRECISION(((mask){1, 2, 4, 8}), ((mask){1, 2}));
    return BY_PRECISION(vaddvq_u32, vaddvq_u64)((neon_mask)m);
}

SIMD_FUNCTION vec v_look_up_eight(const real *table, ivec places) {
    const uint8_t *bytes = (const uint8_t *)table;
    uint8x16_t byte = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    uint8x16_t within = byte & (TW_REAL_BYTES - 1);
    uint8x16_t at = vqtbl1q_u8((uint8x16_t)((places & 7) * TW_REAL_BYTES), byte - within) + within;
    return (vec)BY_PRECISION(vqtbl2q_u8(vld1q_u8_x2(bytes), at),
                             vqtbl4q_u8(vld1q_u8_x4(bytes), at));
}

SIMD_FUNCTION vec v_zip_low(vec a, vec b) { return (vec)NEON(vzip1)((neon_vec)a, (neon_vec)b); }
SIMD_FUNCTION vec v_zip_high(vec a, vec b) { return (vec)NEON(vzip2)((neon_vec)a, (neon_vec)b); }

#if TW_REAL_BYTES == 4
#define HAS_HALF_CONVERSIONS

SIMD_FUNCTION words load_halves(const void *from) {
    return (words)vmovl_u16(vreinterpret_u16_u8(vld1_u8(from)));
}

SIMD_FUNCTION void store_halves(void *to, words w) {
    vst1_u8(to, vreinterpret_u8_u16(vmovn_u32((uint32x4_t)w)));
}

SIMD_FUNCTION singles load_f16_singles(const void *from) {
    return (singles)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

SIMD_FUNCTION void store_f16_singles(void *to, singles s) {
    vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)s)));
}
#endif
