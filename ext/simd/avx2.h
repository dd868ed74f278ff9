/* x86-64 with AVX2, FMA and F16C. */
#define VECTOR_BYTES 32
#define REGISTERS 16
#define HAS_FMA 1
#define HAS_MASKED_MEMORY
#define HAS_STORE_TRUTHS
#define HAS_LOOK_UP_EIGHT

#include <immintrin.h>

#include "types.h"
#include "vector_masks.h"

#define AVX(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)

SIMD_FUNCTION vec v_fma(vec a, vec b, vec c) { return AVX(fmadd)(a, b, c); }
SIMD_FUNCTION vec v_sqrt(vec v) { return AVX(sqrt)(v); }
SIMD_FUNCTION vec v_max(vec a, vec b) { return AVX(max)(a, b); }
SIMD_FUNCTION vec v_min(vec a, vec b) { return AVX(min)(a, b); }
SIMD_FUNCTION vec v_where(mask m, vec yes, vec no) { return AVX(blendv)(no, yes, (vec)m); }
SIMD_FUNCTION unsigned v_lane_bits(mask m) { return AVX(movemask)((vec)m); }

SIMD_FUNCTION vec v_load_first(const void *from, ptrdiff_t count) {
    signed_vec lane = BY_PRECISION(((signed_vec){0, 1, 2, 3, 4, 5, 6, 7}),
                                   ((signed_vec){0, 1, 2, 3}));
    return AVX(maskload)((const real *)from, (__m256i)(lane < (ireal)count));
}

/* In plain pieces, since vmaskmov stores take tens of cycles on AMD. */
SIMD_FUNCTION void v_store_first(void *to, vec v, ptrdiff_t count) {
    char *at = to;
    size_t bytes = count * sizeof(real);
    if (bytes == 32) {
        _mm256_storeu_ps(to, (__m256)v);
        return;
    }
    __m128i rest = _mm256_castsi256_si128((__m256i)v);
    if (bytes & 16) {
        _mm_storeu_si128(to, rest);
        rest = _mm256_extracti128_si256((__m256i)v, 1);
        at += 16;
    }
    if (bytes & 8) {
        memcpy(at, &(int64_t){_mm_cvtsi128_si64(rest)}, 8);
        rest = _mm_unpackhi_epi64(rest, rest);
        at += 8;
    }
    if (bytes & 4) memcpy(at, &(int32_t){_mm_cvtsi128_si32(rest)}, 4);
}

/* Packing works within each 16-byte half, so a last shuffle puts the lanes back in order. */
SIMD_FUNCTION void v_store_truths(void *to, const mask *masks) {
    __m256i first = _mm256_packs_epi32((__m256i)masks[0], (__m256i)masks[1]);
    __m256i second = _mm256_packs_epi32((__m256i)masks[2], (__m256i)masks[3]);
    __m256i bytes = _mm256_abs_epi8(_mm256_packs_epi16(first, second));
#if TW_REAL_BYTES == 4
    __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    _mm256_storeu_si256(to, _mm256_permutevar8x32_epi32(bytes, order));
#else
    __m128i low = _mm256_castsi256_si128(bytes), high = _mm256_extracti128_si256(bytes, 1);
    __m128i order = _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15);
    __m128i mixed = _mm_or_si128(_mm_srli_epi16(low, 8), _mm_and_si128(high, _mm_set1_epi16(256)));
    _mm_storeu_si128(to, _mm_shuffle_epi8(mixed, order));
#endif
}

SIMD_FUNCTION vec v_look_up_eight(const real *table, ivec places) {
#if TW_REAL_BYTES == 4
    return _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), (__m256i)places);
#else /* the low words of the eight, and their high words */
    __m256 first = _mm256_loadu_ps((const float *)table);
    __m256 second = _mm256_loadu_ps((const float *)(table + 4));
    __m256 even = _mm256_permute2f128_ps(first, second, 0x20);
    __m256 odd = _mm256_permute2f128_ps(first, second, 0x31);
    __m256 low = _mm256_shuffle_ps(even, odd, 0x88), high = _mm256_shuffle_ps(even, odd, 0xdd);
    return (vec)_mm256_blend_ps(_mm256_permutevar8x32_ps(low, (__m256i)places),
                                _mm256_permutevar8x32_ps(high, (__m256i)(places << 32)), 0xaa);
#endif
}

#if TW_REAL_BYTES == 4
#define HAS_IMAX
SIMD_FUNCTION ivec v_imax(ivec a, ivec b) { return (ivec)_mm256_max_epu32((__m256i)a, (__m256i)b); }
#endif

#define zip_blocks_low AVX(unpacklo)
#define zip_blocks_high AVX(unpackhi)

SIMD_FUNCTION vec load_blocks(const real *table, const ireal *starts) {
    __m256 first = _mm256_castps128_ps256(_mm_loadu_ps((const float *)(table + starts[0])));
    __m128 second = _mm_loadu_ps((const float *)(table + starts[BLOCK_LANES]));
    return (vec)_mm256_insertf128_ps(first, second, 1);
}

SIMD_FUNCTION vec load_spaced_blocks(const char *from, ptrdiff_t step) {
    return (vec)_mm256_loadu2_m128((const float *)(from + step), (const float *)from);
}

/* Of LANES / 2 rows, each 16-byte half on its own. */
SIMD_FUNCTION void transpose_halves(vec *rows) {
    vec low = AVX(unpacklo)(rows[0], rows[1]), high = AVX(unpackhi)(rows[0], rows[1]);
#if TW_REAL_BYTES == 4
    vec next_low = _mm256_unpacklo_ps(rows[2], rows[3]);
    vec next_high = _mm256_unpackhi_ps(rows[2], rows[3]);
    rows[0] = _mm256_shuffle_ps(low, next_low, 0x44);
    rows[1] = _mm256_shuffle_ps(low, next_low, 0xee);
    rows[2] = _mm256_shuffle_ps(high, next_high, 0x44);
    rows[3] = _mm256_shuffle_ps(high, next_high, 0xee);
#else
    rows[0] = low;
    rows[1] = high;
#endif
}

SIMD_FUNCTION void v_transpose(vec *rows) {
    transpose_halves(rows);
    transpose_halves(rows + LANES / 2);
#pragma GCC unroll 4
    for (int i = 0; i < LANES / 2; i++) {
        vec top = rows[i], bottom = rows[i + LANES / 2];
        rows[i] = AVX(permute2f128)(top, bottom, 0x20);
        rows[i + LANES / 2] = AVX(permute2f128)(top, bottom, 0x31);
    }
}

#if TW_REAL_BYTES == 4
#define HAS_HALF_CONVERSIONS
#define HAS_BF16_LOAD

/* The broadcast is part of the load, so one shuffle does the work of a widening and a shift. */
SIMD_FUNCTION singles load_bf16_singles(const void *from) {
    words places = (words){0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080;
    __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128(from));
    return (singles)_mm256_shuffle_epi8(twice, (__m256i)places);
}

SIMD_FUNCTION void store_halves(void *to, words w) {
    __m128i low = _mm256_castsi256_si128((__m256i)w);
    _mm_storeu_si128(to, _mm_packus_epi32(low, _mm256_extracti128_si256((__m256i)w, 1)));
}

SIMD_FUNCTION singles load_f16_singles(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

SIMD_FUNCTION void store_f16_singles(void *to, singles s) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(s, _MM_FROUND_TO_NEAREST_INT));
}
#endif
