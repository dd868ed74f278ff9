/* Prints the seconds that one 16x16x16 column-major product takes from C, after checking it.
 * With no argument it times tw_sgemm; given a library and a symbol, that cblas_sgemm. */
#include <dlfcn.h>
#include <stdio.h>
#include <tilewise.h>
#include <time.h>

enum { N = 16, CALLS = 2000, ROUNDS = 10, COLUMN_MAJOR = 102, NO_TRANS = 111 };

typedef void Cblas(int layout, int trans_a, int trans_b, int m, int n, int k, float alpha,
                   const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);

static _Alignas(64) float a[N * N], b[N * N], c[N * N];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int argc, char **argv) {
    Cblas *peer = NULL;
    if (argc == 3 && !(peer = (Cblas *)dlsym(dlopen(argv[1], RTLD_NOW), argv[2]))) return 1;
    for (int i = 0; i < N * N; i++) a[i] = i % 7, b[i] = i % 5;

    double best = 1;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (int call = 0; call < CALLS; call++) {
            if (peer)
                peer(COLUMN_MAJOR, NO_TRANS, NO_TRANS, N, N, N, 1, a, N, b, N, 0, c, N);
            else
                tw_sgemm('N', 'N', N, N, N, 1, a, N, b, N, 0, c, N);
        }
        double seconds = (now() - start) / CALLS;
        if (seconds < best) best = seconds;
    }

    for (int i = 0; i < N * N; i++) {
        float sum = 0;
        for (int p = 0; p < N; p++) sum += a[p * N + i % N] * b[i / N * N + p];
        if (c[i] != sum) return 1;
    }
    printf("%g\n", best);
    return 0;
}
