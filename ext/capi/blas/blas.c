/* libtilewise_blas.so: SGEMM under its Fortran and CBLAS names, with 32-bit integers. */
#include <stdio.h>
#include <stdlib.h>

#include "capi/sgemm_arguments.h"
#include "tilewise.h"

/* BLAS reports bad arguments to a handler, which the program or another BLAS may define. */
__attribute__((weak)) void xerbla_(const char *routine, const int *position, size_t name_length);
__attribute__((weak)) void cblas_xerbla(int position, const char *routine, const char *form, ...);
__attribute__((weak)) extern int RowMajorStrg;

enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102, NO_TRANS = 111, CONJ_TRANS = 113 };

static void report(const char *routine, int position) {
    fprintf(stderr, "tilewise: argument %d of %s is invalid\n", position, routine);
}

/* BLAS has no way to say that C was not computed, and carrying on would hide it. */
static void require(tw_status status) {
    if (status == TW_OK) return;
    fprintf(stderr, "tilewise: sgemm failed: %s\n", tw_last_error());
    abort();
}

void sgemm_(const char *trans_a, const char *trans_b, const int *m, const int *n, const int *k,
            const float *alpha, const float *a, const int *lda, const float *b, const int *ldb,
            const float *beta, float *c, const int *ldc) {
    int position = bad_sgemm_argument(*trans_a, *trans_b, *m, *n, *k, *lda, *ldb, *ldc);
    if (!position)
        require(tw_sgemm(*trans_a, *trans_b, *m, *n, *k, *alpha, a, *lda, b, *ldb, *beta, c, *ldc));
    else if (xerbla_)
        xerbla_("SGEMM ", &position, 6);
    else
        report("SGEMM", position);
}

static void refuse_cblas(int position) {
    /* While this is set, Netlib's handler renumbers positions. Ours are the caller's already. */
    if (&RowMajorStrg) RowMajorStrg = 0;
    if (cblas_xerbla)
        cblas_xerbla(position, "cblas_sgemm", "");
    else
        report("cblas_sgemm", position);
}

static char trans_letter(int trans) {
    return NO_TRANS <= trans && trans <= CONJ_TRANS ? "NTC"[trans - NO_TRANS] : '?';
}

void cblas_sgemm(int layout, int trans_a, int trans_b, int m, int n, int k, float alpha,
                 const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc) {
    /* From a position in SGEMM's list, with A and B exchanged, to one in this list. */
    static const int exchanged[] = {[1] = 3, 2, 5, 4, 6, [8] = 11, [10] = 9, [13] = 14};
    char op_a = trans_letter(trans_a), op_b = trans_letter(trans_b);
    int position;
    if (layout == COLUMN_MAJOR) {
        if ((position = bad_sgemm_argument(op_a, op_b, m, n, k, lda, ldb, ldc)))
            refuse_cblas(position + 1);
        else
            require(tw_sgemm(op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc));
    } else if (layout == ROW_MAJOR) { /* A row-major C is the column-major C' = B'A'. */
        if ((position = bad_sgemm_argument(op_b, op_a, n, m, k, ldb, lda, ldc)))
            refuse_cblas(exchanged[position]);
        else
            require(tw_sgemm(op_b, op_a, n, m, k, alpha, b, ldb, a, lda, beta, c, ldc));
    } else {
        refuse_cblas(1);
    }
}
