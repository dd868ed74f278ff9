/* libtilewise_blas: SGEMM and DGEMM under their Fortran and CBLAS names, with 32-bit integers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "capi/blas_arguments.h"
#include "os/program_symbols.h"
#include "tilewise.h"

/* BLAS reports bad arguments to a handler, which the program or another BLAS may define. */
MAY_BE_ABSENT void xerbla_(const char *routine, const int *position, size_t name_length);
MAY_BE_ABSENT void cblas_xerbla(int position, const char *routine, const char *form, ...);
MAY_BE_ABSENT extern int RowMajorStrg;

enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102, NO_TRANS = 111, CONJ_NO_TRANS = 114 };

static void report(const char *routine, int position) {
    fprintf(stderr, "tilewise: argument %d of %.*s is invalid\n", position,
            (int)strcspn(routine, " "), routine);
}

/* BLAS has no way to say that C was not computed, and carrying on would hide it. */
static void require(tw_status status) {
    if (status == TW_OK) return;
    fprintf(stderr, "tilewise: gemm failed: %s\n", tw_last_error());
    abort();
}

static int fortran_accepts(const char *routine, char trans_a, char trans_b, int m, int n, int k,
                           int lda, int ldb, int ldc) {
    int position = bad_gemm_argument(trans_a, trans_b, m, n, k, lda, ldb, ldc);
    if (!position) return 1;
    __auto_type handler = ADDRESS_IF_DEFINED(xerbla_);
    if (handler)
        handler(routine, &position, 6);
    else
        report(routine, position);
    return 0;
}

/* The fourth is OpenBLAS's CblasConjNoTrans. */
static char letter(int trans) {
    return NO_TRANS <= trans && trans <= CONJ_NO_TRANS ? "NTCN"[trans - NO_TRANS] : '?';
}

static int cblas_accepts(const char *routine, int layout, char op_a, char op_b, int m, int n, int k,
                         int lda, int ldb, int ldc) {
    /* From a position in GEMM's list, with A and B exchanged, to one in CBLAS's. */
    static const int exchanged[] = {[1] = 3, 2, 5, 4, 6, [8] = 11, [10] = 9, [13] = 14};
    int position = 1;
    if (layout == ROW_MAJOR)
        position = exchanged[bad_gemm_argument(op_b, op_a, n, m, k, ldb, lda, ldc)];
    if (layout == COLUMN_MAJOR && (position = bad_gemm_argument(op_a, op_b, m, n, k, lda, ldb, ldc)))
        position++;
    if (!position) return 1;
    /* While this is set, Netlib's handler renumbers positions. Ours are the caller's already. */
    int *renumbers = ADDRESS_IF_DEFINED(RowMajorStrg);
    if (renumbers) *renumbers = 0;
    __auto_type handler = ADDRESS_IF_DEFINED(cblas_xerbla);
    if (handler)
        handler(position, routine, "");
    else
        report(routine, position);
    return 0;
}

/* A row-major C is the column-major C' = B'A'. */
#define DEFINE(gemm, NAME, T)                                                                      \
    void gemm##_(const char *op_a, const char *op_b, const int *m, const int *n, const int *k,     \
                 const T *alpha, const T *a, const int *lda, const T *b, const int *ldb,           \
                 const T *beta, T *c, const int *ldc) {                                            \
        if (!fortran_accepts(NAME, *op_a, *op_b, *m, *n, *k, *lda, *ldb, *ldc)) return;            \
        require(tw_##gemm(*op_a, *op_b, *m, *n, *k, *alpha, a, *lda, b, *ldb, *beta, c, *ldc));    \
    }                                                                                              \
    void cblas_##gemm(int layout, int trans_a, int trans_b, int m, int n, int k, T alpha,          \
                      const T *a, int lda, const T *b, int ldb, T beta, T *c, int ldc) {           \
        char op_a = letter(trans_a), op_b = letter(trans_b);                                       \
        if (!cblas_accepts("cblas_" #gemm, layout, op_a, op_b, m, n, k, lda, ldb, ldc)) return;    \
        require(layout == ROW_MAJOR                                                                \
                    ? tw_##gemm(op_b, op_a, n, m, k, alpha, b, ldb, a, lda, beta, c, ldc)          \
                    : tw_##gemm(op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc));        \
    }

DEFINE(sgemm, "SGEMM ", float)
DEFINE(dgemm, "DGEMM ", double)
