/* Calls tilewise where libraries tend to break. The argument names the place. */
#define _GNU_SOURCE
#include <assert.h>
#include <fenv.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tilewise.h>
#include <unistd.h>

enum { N = 700, BYTES = N * N * sizeof(float) };
static float a[N * N], expected[N * N], c[4][N * N];

static tw_status square(float *out) {
    return tw_sgemm('T', 'N', N, N, N, 1, a, N, a, N, 0, out, N);
}

static void check_square(float *out) {
    assert(square(out) == TW_OK && memcmp(out, expected, BYTES) == 0);
}

static void parallel_region(void) {
    omp_set_num_threads(3);
    assert(tw_set_num_threads(2) == TW_OK);
#pragma omp parallel for num_threads(4)
    for (int i = 0; i < 4; i++) check_square(c[i]);
    check_square(c[0]);
    assert(omp_get_max_threads() == 3);
}

static void forked(void) {
    assert(tw_set_num_threads(3) == TW_OK);
    check_square(c[0]);
    pid_t child = fork();
    check_square(c[1]);
    if (child == 0) _exit(0);
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static int mark;
#pragma omp threadprivate(mark)

static void forked_beside_a_team(void) {
    int kept = 0, status;
#pragma omp parallel num_threads(3)
    mark = 1 + omp_get_thread_num();
    assert(tw_set_num_threads(3) == TW_OK);
    check_square(c[0]);
    pid_t child = fork();
    check_square(c[1]);
    if (child == 0) _exit(0);
    assert(waitpid(child, &status, 0) == child && status == 0);
#pragma omp parallel num_threads(3) reduction(+ : kept)
    kept += mark == 1 + omp_get_thread_num();
    assert(kept == 3);
}

static void rounding_upward(void) {
    assert(tw_set_num_threads(3) == TW_OK);
    fesetround(FE_UPWARD);
    check_square(c[0]);
    volatile float one = 1, tiny = 1e-20f;
    assert(one + tiny > 1);
}

static void limit_memory(rlim_t bytes) {
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    assert(setrlimit(RLIMIT_AS, &limit) == 0);
}

/* Before any other call, which would leave scratch for the next. */
static void no_memory(void) {
    limit_memory(0);
    for (void *volatile hoard = a; hoard;) hoard = malloc(4096);
    tw_packed *packed = NULL;
    assert(tw_pack_f32(N, N, a, N, 1, &packed) == TW_OUT_OF_MEMORY && !packed);
    assert(square(c[0]) == TW_OUT_OF_MEMORY && strstr(tw_last_error(), "memory"));
    assert(memcmp(c[0], c[2], BYTES) == 0);
    limit_memory(RLIM_INFINITY);
}

static void no_threads(void) {
    assert(tw_isclose_f32(a, a, (uint8_t *)c[1], N * N, 0, 0, 0) == TW_OK); /* leaves scratch */
    assert(tw_set_num_threads(3) == TW_OK);
    limit_memory(0);
    assert(tw_ndtr_f32(a, c[1], N * N / 8) == TW_OK && c[1][0] > 0.84f);
    limit_memory(RLIM_INFINITY);
    check_square(c[0]);
}

int main(int argc, char **argv) {
    assert(argc == 2);
    alarm(60);
    for (int i = 0; i < N * N; i++) a[i] = 1.0f / (1 + i % 997);
    assert(tw_set_num_threads(1) == TW_OK);
    if (strcmp(argv[1], "no_memory") == 0) no_memory();
    if (square(expected) == TW_BAD_TARGET) {
        assert(expected[0] == 0 && tw_acosh_f32(a, a, 1) == TW_BAD_TARGET && !*tw_target());
        puts(tw_last_error());
        return 0;
    }
    assert(expected[0] > 1);
    if (strcmp(argv[1], "parallel_region") == 0) parallel_region();
    else if (strcmp(argv[1], "forked") == 0) forked();
    else if (strcmp(argv[1], "forked_beside_a_team") == 0) forked_beside_a_team();
    else if (strcmp(argv[1], "rounding_upward") == 0) rounding_upward();
    else if (strcmp(argv[1], "no_memory") == 0) no_threads();
    else return 1;
    return 0;
}
