/* x86-64 with AVX-512 F, DQ, BW and VL. */
#define VECTOR_BYTES 64
#define REGISTERS 32
#define HAS_FMA 1
#define HAS_IMAX
#define HAS_MASKED_MEMORY
#define HAS_REGISTER_TABLES
#define HAS_LOOK_UP_EIGHT
#define HAS_STORE_TRUTHS
#define HAS_EXPONENT_OPERATIONS
#define TRANSPOSE_BY_ZIPS

#include <immintrin.h>

#include "types.h"

#define AVX(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#define COMPARE BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)

typedef BY_PRECISION(__mmask16, __mmask8) mask;

SIMD_FUNCTION mask v_less(vec a, vec b) { return COMPARE(a, b, _CMP_LT_OQ); }
SIMD_FUNCTION mask v_less_equal(vec a, vec b) { return COMPARE(a, b, _CMP_LE_OQ); }
SIMD_FUNCTION mask v_equal(vec a, vec b) { return COMPARE(a, b, _CMP_EQ_OQ); }

SIMD_FUNCTION mask v_iequal(ivec a, ivec b) {
    return BY_PRECISION(_mm512_cmpeq_epi32_mask, _mm512_cmpeq_epi64_mask)((__m512i)a, (__m512i)b);
}

SIMD_FUNCTION vec v_fma(vec a, vec b, vec c) { return AVX(fmadd)(a, b, c); }
SIMD_FUNCTION vec v_sqrt(vec v) { return AVX(sqrt)(v); }
SIMD_FUNCTION vec v_scale(vec v, vec power) { return AVX(scalef)(v, power); }
SIMD_FUNCTION vec v_exponent(vec v) { return AVX(getexp)(v); }
SIMD_FUNCTION vec v_max(vec a, vec b) { return AVX(max)(a, b); }
SIMD_FUNCTION vec v_min(vec a, vec b) { return AVX(min)(a, b); }
SIMD_FUNCTION vec v_where(mask m, vec yes, vec no) { return AVX(mask_blend)(m, no, yes); }
SIMD_FUNCTION unsigned v_lane_bits(mask m) { return m; }

SIMD_FUNCTION ivec v_imax(ivec a, ivec b) {
    return (ivec)BY_PRECISION(_mm512_max_epu32, _mm512_max_epu64)((__m512i)a, (__m512i)b);
}

SIMD_FUNCTION void v_store_truths(void *to, const mask *masks) {
#pragma GCC unroll 4
    for (int i = 0; i < TRUTH_MASKS; i++) {
        __m128i bytes = _mm_maskz_mov_epi8(masks[i], _mm_set1_epi8(1));
        memcpy((char *)to + i * LANES, &bytes, LANES);
    }
}

SIMD_FUNCTION vec v_load_first(const void *from, ptrdiff_t count) {
#if defined(__AVX512F__) && !defined(__clang__)
    /* Around the intrinsic, GCC keeps a loop's arrays of sums in memory. */
    vec v;
    __asm__(BY_PRECISION("vmovups", "vmovupd") " %1, %0%{%2%}%{z%}"
            : "=v"(v)
            : "m"(*(const char(*)[])from), "Yk"((mask)((1u << count) - 1)));
    return v;
#else
    return AVX(maskz_loadu)((1u << count) - 1, from);
#endif
}

SIMD_FUNCTION void v_store_first(void *to, vec v, ptrdiff_t count) {
    AVX(mask_storeu)(to, (1u << count) - 1, v);
}

SIMD_FUNCTION vec v_look_up_eight(const real *table, ivec places) {
#define EIGHT table[0], table[1], table[2], table[3], table[4], table[5], table[6], table[7]
    vec all = BY_PRECISION(((vec){EIGHT, EIGHT}), ((vec){EIGHT}));
#undef EIGHT
    return AVX(permutexvar)((__m512i)places, all);
}

/* A column fills two registers. */
#define SMALL_CELL(row, column) (SMALL_ROWS * (column) + (row))

SIMD_FUNCTION void v_look_up_columns(const real *table, ivec rows, vec *columns) {
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++, table += SMALL_ROWS)
        columns[k] = AVX(permutex2var)(AVX(loadu)(table), (__m512i)rows, AVX(loadu)(table + LANES));
}

#define zip_blocks_low AVX(unpacklo)
#define zip_blocks_high AVX(unpackhi)

SIMD_FUNCTION vec load_blocks(const real *table, const ireal *starts) {
#define BLOCK(i) _mm_loadu_ps((const float *)(table + starts[i * BLOCK_LANES]))
    __m512 v = _mm512_insertf32x4(_mm512_castps128_ps512(BLOCK(0)), BLOCK(1), 1);
    return (vec)_mm512_insertf32x4(_mm512_insertf32x4(v, BLOCK(2), 2), BLOCK(3), 3);
#undef BLOCK
}

SIMD_FUNCTION vec load_spaced_blocks(const char *from, ptrdiff_t step) {
#define BLOCK(i) _mm_loadu_ps((const float *)(from + i * step))
    __m512 v = _mm512_insertf32x4(_mm512_castps128_ps512(BLOCK(0)), BLOCK(1), 1);
    return (vec)_mm512_insertf32x4(_mm512_insertf32x4(v, BLOCK(2), 2), BLOCK(3), 3);
#undef BLOCK
}

#define ZIP_LOW_LANES \
    BY_PRECISION(((ivec){0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23}), \
                 ((ivec){0, 8, 1, 9, 2, 10, 3, 11}))

SIMD_FUNCTION vec v_zip_low(vec a, vec b) {
    return AVX(permutex2var)(a, (__m512i)ZIP_LOW_LANES, b);
}

SIMD_FUNCTION vec v_zip_high(vec a, vec b) {
    return AVX(permutex2var)(a, (__m512i)(ZIP_LOW_LANES + LANES / 2), b);
}

#if TW_REAL_BYTES == 4
#define HAS_HALF_CONVERSIONS
#define HAS_BF16_LOAD

#ifdef __AVX512F__ /* and so not under SIMDe */
#include "runtime/cpu.h"
#define PAIRS_BUILT 1
#define v_has_pairs() cpu_features.avx512_bf16
#define v_is_amd() cpu_features.is_amd

/* The intrinsic would need a target of its own, for one instruction. */
SIMD_FUNCTION vec v_dot_pairs(vec a, vec b, vec c) {
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}
#endif

/* One shuffle does the work of a widening and a shift. */
SIMD_FUNCTION singles load_bf16_singles(const void *from) {
    words places = (words){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} << 16;
    __m512i loaded = _mm512_castsi256_si512(_mm256_loadu_si256(from));
    singles widened = (singles)_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, (__m512i)places, loaded);
#ifdef __AVX512F__ /* or GCC keeps it twice, as integers and as floats, and runs out of registers */
    __asm__("" : "+v"(widened));
#endif
    return widened;
}

SIMD_FUNCTION void store_halves(void *to, words w) {
    _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)w));
}

SIMD_FUNCTION singles load_f16_singles(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

SIMD_FUNCTION void store_f16_singles(void *to, singles s) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(s, _MM_FROUND_TO_NEAREST_INT));
}
#endif
