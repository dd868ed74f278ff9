/* BLAS's rules for GEMM's arguments, shared by the C API and libtilewise_blas. */
#pragma once

#include <stddef.h>

static inline int is_plain(char trans) { return trans == 'N' || trans == 'n'; }

static inline int is_trans(char trans) {
    return is_plain(trans) || trans == 'T' || trans == 't' || trans == 'C' || trans == 'c';
}

/* The position in GEMM's list of the first bad argument, counting from 1, or 0 if none is. */
static inline int bad_gemm_argument(char trans_a, char trans_b, ptrdiff_t m, ptrdiff_t n,
                                    ptrdiff_t k, ptrdiff_t lda, ptrdiff_t ldb, ptrdiff_t ldc) {
    if (!is_trans(trans_a)) return 1;
    if (!is_trans(trans_b)) return 2;
    if (m < 0) return 3;
    if (n < 0) return 4;
    if (k < 0) return 5;
    if (lda < 1 || lda < (is_plain(trans_a) ? m : k)) return 8;
    if (ldb < 1 || ldb < (is_plain(trans_b) ? k : n)) return 10;
    if (ldc < 1 || ldc < m) return 13;
    return 0;
}

static inline const char *gemm_rule(int position) {
    static const char *const rules[] = {
        [1] = "trans_a must be 'N', 'T' or 'C'",
        [2] = "trans_b must be 'N', 'T' or 'C'",
        [3] = "m must not be negative",
        [4] = "n must not be negative",
        [5] = "k must not be negative",
        [8] = "lda must be at least 1, and at least m, or k if a is transposed",
        [10] = "ldb must be at least 1, and at least k, or n if b is transposed",
        [13] = "ldc must be at least 1, and at least m",
    };
    return rules[position];
}
