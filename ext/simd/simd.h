/* The vector operations that kernels are written against; __init__.pxd describes each.
 *
 * The build names one target's header in TW_SIMD_HEADER and the precision in TW_REAL_BYTES.
 * What the compiler's vector types do well on every CPU is here, and the rest in that header.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SIMD_FUNCTION static inline __attribute__((always_inline))
#define LANES (VECTOR_BYTES / TW_REAL_BYTES)
#define BLOCK_LANES (16 / TW_REAL_BYTES) /* a block is 16 bytes of a vector */
#define TRUTH_MASKS 4
#define SMALL_ROWS (128 / TW_REAL_BYTES)

#if TW_REAL_BYTES == 4
#define BY_PRECISION(for_float, for_double) for_float
#else
#define BY_PRECISION(for_float, for_double) for_double
#endif

typedef BY_PRECISION(float, double) real;
typedef BY_PRECISION(int32_t, int64_t) ireal;
typedef BY_PRECISION(uint32_t, uint64_t) ureal;

#include TW_SIMD_HEADER

SIMD_FUNCTION vec v_load(const void *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

typedef vec unaligned_vec __attribute__((aligned(1), may_alias));

SIMD_FUNCTION void v_store(void *to, vec v) { *(unaligned_vec *)to = v; }

/* x - 0 is x for every x, -0 included, so only the broadcast remains. */
SIMD_FUNCTION vec v_splat(real x) { return x - (vec){0}; }
SIMD_FUNCTION ivec v_isplat(ireal x) { return (ureal)x + (ivec){0}; }

SIMD_FUNCTION ivec v_bits(vec v) { return (ivec)v; }
SIMD_FUNCTION vec v_from_bits(ivec v) { return (vec)v; }
SIMD_FUNCTION ivec v_truncate(vec v) { return (ivec)__builtin_convertvector(v, signed_vec); }
SIMD_FUNCTION vec v_magnitude(vec v) { return (vec)((ivec)v & ~(ivec)v_splat(-0.0)); }
SIMD_FUNCTION void v_prefetch(const void *address) { __builtin_prefetch(address); }
SIMD_FUNCTION void v_prefetch_far(const void *address) { __builtin_prefetch(address, 0, 2); }

SIMD_FUNCTION const char *v_opaque(const char *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

SIMD_FUNCTION void v_keep_order(void) { __asm__ volatile("" ::: "memory"); }

#ifndef HAS_MASKED_MEMORY
SIMD_FUNCTION vec v_load_first(const void *from, ptrdiff_t count) {
    real lanes[LANES] = {0};
    for (int i = 0; i < LANES; i++)
        if (i < count) memcpy(lanes + i, (const char *)from + i * sizeof(real), sizeof(real));
    return v_load(lanes);
}

SIMD_FUNCTION void v_store_first(void *to, vec v, ptrdiff_t count) {
    for (int i = 0; i < LANES; i++) {
        real lane = v[i];
        if (i < count) memcpy((char *)to + i * sizeof(real), &lane, sizeof(real));
    }
}
#endif

#ifndef PAIRS_BUILT
#define PAIRS_BUILT 0
#define v_has_pairs() 0
#define v_is_amd() 0
#define v_dot_pairs(a, b, c) (c)
#endif

#ifndef HAS_IMAX
SIMD_FUNCTION ivec v_imax(ivec a, ivec b) { return (ivec)v_where((mask)(a > b), (vec)a, (vec)b); }
#endif

#ifndef HAS_STORE_TRUTHS
SIMD_FUNCTION void v_store_truths(void *to, const mask *masks) {
    uint64_t truths = 0;
#pragma GCC unroll 4
    for (int i = 0; i < TRUTH_MASKS; i++) truths |= (uint64_t)v_lane_bits(masks[i]) << i * LANES;
#pragma GCC unroll 16
    for (int i = 0; i < TRUTH_MASKS * LANES; i += 4) {
        uint32_t bytes = (truths >> i & 15) * 0x204081 & 0x01010101; /* bit k moves to byte k */
        memcpy((char *)to + i, &bytes, 4);
    }
}
#endif

#ifdef TRANSPOSE_BY_ZIPS
/* log2(LANES) perfect shuffles of the rows transpose them. */
SIMD_FUNCTION void v_transpose(vec *rows) {
#pragma GCC unroll 4
    for (int round = 1; round < LANES; round *= 2) {
        vec zipped[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = v_zip_low(rows[i], rows[i + LANES / 2]);
            zipped[2 * i + 1] = v_zip_high(rows[i], rows[i + LANES / 2]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
}
#endif

/* Wider targets define these: a zip within each block, block i from starts[i * BLOCK_LANES], and
 * block i from i * step bytes on. */
#if VECTOR_BYTES == 16
#define zip_blocks_low v_zip_low
#define zip_blocks_high v_zip_high
#define load_blocks(table, starts) v_load((table) + *(starts))
#define load_spaced_blocks(from, step) v_load(from)
#endif

/* Loads and a transpose, which are quicker than gather instructions. */
SIMD_FUNCTION void v_load_columns(const real *table, const ivec *lane_starts, vec *columns) {
    const ireal *starts = (const ireal *)lane_starts;
    vec a = load_blocks(table, starts), b = load_blocks(table, starts + 1);
#if TW_REAL_BYTES == 4
    vec c = load_blocks(table, starts + 2), d = load_blocks(table, starts + 3);
    vec even[2] = {zip_blocks_low(a, c), zip_blocks_high(a, c)};
    vec odd[2] = {zip_blocks_low(b, d), zip_blocks_high(b, d)};
#else
    vec even[2] = {a, load_blocks(table + 2, starts)};
    vec odd[2] = {b, load_blocks(table + 2, starts + 1)};
#endif
    for (int i = 0; i < 2; i++) {
        columns[2 * i] = zip_blocks_low(even[i], odd[i]);
        columns[2 * i + 1] = zip_blocks_high(even[i], odd[i]);
    }
}

#ifndef HAS_REGISTER_TABLES
#define SMALL_CELL(row, column) (4 * (row) + (column))

SIMD_FUNCTION void v_look_up_columns(const real *table, ivec rows, vec *columns) {
    ivec starts = (rows & (SMALL_ROWS - 1)) << 2;
    /* Reading the lanes back from memory is quicker than extracting them. */
    v_load_columns(table, (const ivec *)v_opaque((const char *)&starts), columns);
}
#endif

#define SMALL_ROW(row, a, b, c, d) \
    [SMALL_CELL(row, 0)] = a, [SMALL_CELL(row, 1)] = b, [SMALL_CELL(row, 2)] = c, \
    [SMALL_CELL(row, 3)] = d

#ifndef HAS_LOOK_UP_EIGHT
SIMD_FUNCTION vec v_look_up_eight(const real *table, ivec places) {
    vec v = {0};
    for (int i = 0; i < LANES; i++) v[i] = table[places[i] & 7];
    return v;
}
#endif

#ifndef HAS_EXPONENT_OPERATIONS
/* An integer laid in the mantissa of 2**mantissa_bits is converted by a subtraction. */
SIMD_FUNCTION vec v_exponent(vec v) {
    const vec unit = v_splat(BY_PRECISION(0x1p23f, 0x1p52));
    return (vec)((ivec)v >> BY_PRECISION(23, 52) | (ivec)unit) - (unit + BY_PRECISION(127, 1023));
}

/* By two powers of two, since one could leave the normal range. Only the second product rounds. */
SIMD_FUNCTION vec v_scale(vec v, vec power) {
    const int mantissa_bits = BY_PRECISION(23, 52);
    const real to_eighths = BY_PRECISION(0x1.8p20f + 2 * 127, 0x1.8p49 + 2 * 1023);
    ivec exponents = (ivec)(power + to_eighths) >> 3, first = exponents >> 1;
    return v * (vec)(first << mantissa_bits) * (vec)((exponents - first) << mantissa_bits);
}
#endif

/* Loading block by block spares the shuffles that cross blocks. A few rows are read to their end
 * before the next few, since rows a multiple of 4 KB apart evict each other from L1. */
SIMD_FUNCTION void v_load_transposed_blocks(vec *columns, const char *from, ptrdiff_t step,
                                            int blocks) {
#pragma GCC unroll 4
    for (int i = 0; i < BLOCK_LANES; i++, from = v_opaque(from + step)) {
#pragma GCC unroll 4
        for (int j = 0; j < blocks; j++)
            columns[j * BLOCK_LANES + i] = load_spaced_blocks(from + 16 * j, BLOCK_LANES * step);
    }
#pragma GCC unroll 4
    for (int j = 0; j < blocks; j++, columns += BLOCK_LANES) {
#pragma GCC unroll 2
        for (int round = 1; round < BLOCK_LANES; round *= 2) {
            vec zipped[BLOCK_LANES];
#pragma GCC unroll 2
            for (int i = 0; i < BLOCK_LANES / 2; i++) {
                zipped[2 * i] = zip_blocks_low(columns[i], columns[i + BLOCK_LANES / 2]);
                zipped[2 * i + 1] = zip_blocks_high(columns[i], columns[i + BLOCK_LANES / 2]);
            }
#pragma GCC unroll 4
            for (int i = 0; i < BLOCK_LANES; i++) columns[i] = zipped[i];
        }
    }
}

SIMD_FUNCTION void v_load_transposed(vec *columns, const char *from, ptrdiff_t step) {
    v_load_transposed_blocks(columns, from, step, LANES / BLOCK_LANES);
}

/* Combines the upper half of the lanes with the lower, until one lane is left. */
#define FOLD_LANES(name, on_blocks, on_reals) \
    SIMD_FUNCTION real name(vec v) { \
        vec_block blocks[LANES / BLOCK_LANES]; \
        memcpy(blocks, &v, sizeof v); \
        for (int half = LANES / BLOCK_LANES / 2; half; half /= 2) \
            for (int i = 0; i < half; i++) blocks[i] = on_blocks(blocks[i], blocks[i + half]); \
        vec_block b = blocks[0]; \
        return BY_PRECISION(on_reals(on_reals(b[0], b[2]), on_reals(b[1], b[3])), \
                            on_reals(b[0], b[1])); \
    }
#define FOLD_ADD(a, b) ((a) + (b))
#define FOLD_MAX(a, b) ((a) > (b) ? (a) : (b))

typedef real vec_block __attribute__((vector_size(16)));

SIMD_FUNCTION vec_block larger_block(vec_block a, vec_block b) {
    __auto_type first = a > b;
    return (vec_block)((first & (__typeof__(first))a) | (~first & (__typeof__(first))b));
}

FOLD_LANES(v_sum_lanes, FOLD_ADD, FOLD_ADD)
FOLD_LANES(v_largest_lane, larger_block, FOLD_MAX)

SIMD_FUNCTION mask v_first_lanes(ptrdiff_t count) {
    static const real numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return v_less(v_load(numbers), v_splat(count));
}

#include "halves.h"
