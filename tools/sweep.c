/* The inner loop of tools/sweep.py: the largest error in each run of consecutive float32 results. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static uint64_t bits(double value) {
    uint64_t word;
    memcpy(&word, &value, sizeof word);
    return word;
}

static double from_bits(uint64_t word) {
    double value;
    memcpy(&value, &word, sizeof value);
    return value;
}

/* In ULP, from a polynomial of the place in the run, scaled to [-1, 1]. NaN counts as largest. */
static double largest_error(const float *results, const double *polynomial) {
    const uint64_t exponent_bits = bits(INFINITY), least_normal = bits(0x1p-126);
    uint64_t largest = 0; /* compared as integers, which keeps NaN and vectorises */
    for (int i = 0; i < RUN; i++) {
        double place = i * (2.0 / (RUN - 1)) - 1, exact = polynomial[TERMS - 1];
        for (int k = TERMS - 2; k >= 0; k--) exact = exact * place + polynomial[k];
        uint64_t binade = bits(exact) & exponent_bits;
        binade = binade > least_normal ? binade : least_normal;
        uint64_t error = bits(fabs(results[i] - exact) * from_bits(bits(0x1p23) + bits(1) - binade));
        largest = error > largest ? error : largest;
    }
    return from_bits(largest);
}

static double any_differs(const float *results, float exact) {
    int same = 0;
    for (int i = 0; i < RUN; i++) same += isnan(exact) ? isnan(results[i]) != 0 : results[i] == exact;
    return same == RUN ? 0 : INFINITY;
}

/* A polynomial whose constant term is not finite stands for that constant. */
void largest_errors(const float *results, const double *polynomials, double *errors, size_t runs) {
    for (size_t run = 0; run < runs; run++, results += RUN, polynomials += TERMS)
        errors[run] = isfinite(*polynomials) ? largest_error(results, polynomials)
                                             : any_differs(results, (float)*polynomials);
}
