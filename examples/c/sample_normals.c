/* Quasi-random samples of a correlated normal distribution, with no Python in the process.
 *
 * Halton points become independent normals through ndtri. One product with the covariance's
 * Cholesky factor, with the mean as its bias, then correlates them.
 *
 *   cc sample_normals.c $(python -m tilewise --cflags --libs) -o sample_normals
 *   ./sample_normals [file for the samples, as float32]
 */
#include <stdio.h>
#include <stdlib.h>
#include <tilewise.h>

enum { COUNT = 100000, DIMENSIONS = 3 };

static const int bases[DIMENSIONS] = {2, 3, 5};
static const float mean[DIMENSIONS] = {1, -2, 0.5f};
static const float cholesky[DIMENSIONS][DIMENSIONS] = {{2, 0, 0}, {0.5f, 1, 0}, {-1, 0.25f, 3}};
static float normals[COUNT][DIMENSIONS], samples[COUNT][DIMENSIONS];

static void check(tw_status status) {
    if (status == TW_OK) return;
    fprintf(stderr, "tilewise: %s\n", tw_last_error());
    exit(EXIT_FAILURE);
}

static float halton(int index, int base) {
    double mirrored = 0, scale = 1;
    for (; index > 0; index /= base, scale *= base) mirrored = mirrored * base + index % base;
    return (float)(mirrored / scale);
}

static double covariance(int first, int second) {
    double sum = 0;
    for (int i = 0; i < COUNT; i++)
        sum += (samples[i][first] - mean[first]) * (samples[i][second] - mean[second]);
    return sum / COUNT;
}

int main(int argc, char **argv) {
    for (int i = 0; i < COUNT; i++)
        for (int d = 0; d < DIMENSIONS; d++) normals[i][d] = halton(i + 1, bases[d]);
    check(tw_ndtri_f32(*normals, *normals, COUNT * DIMENSIONS));

    /* samples = normals @ cholesky' + mean. Exchanging a matrix's strides transposes it. */
    check(tw_matmul_f32(COUNT, DIMENSIONS, DIMENSIONS, *normals, DIMENSIONS, 1, *cholesky, 1,
                        DIMENSIONS, *samples, DIMENSIONS, 1, mean, TW_ACTIVATION_NONE));

    printf("tilewise %s on %s. Covariance of %d samples:\n", tw_version(), tw_target(), COUNT);
    for (int d = 0; d < DIMENSIONS; d++)
        printf("%7.2f %7.2f %7.2f\n", covariance(d, 0), covariance(d, 1), covariance(d, 2));

    if (argc < 2) return EXIT_SUCCESS;
    FILE *file = fopen(argv[1], "wb");
    if (file && fwrite(samples, sizeof samples, 1, file) == 1 && fclose(file) == 0)
        return EXIT_SUCCESS;
    perror(argv[1]);
    return EXIT_FAILURE;
}
