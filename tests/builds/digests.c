/* Prints a digest of every kernel's results over many shapes, so that two builds can be compared.
 * Every array ends at an inaccessible page. The inputs come from integer arithmetic alone. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tilewise.h>

#define CHECK(call) ((call) == TW_OK ? (void)0 : (puts(tw_last_error()), exit(1)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
    const char *name;
    int bytes, fraction_bits;
} Type;

static const Type f16 = {"f16", 2, 10}, bf16 = {"bf16", 2, 7};
static const Type f32 = {"f32", 4, 23}, f64 = {"f64", 8, 52};
static const Type byte = {"byte", 1, 0}, index32 = {"index", 4, 0};

enum { SLOTS = 7, SLOT_BYTES = 32 << 20, GUARD_BYTES = 1 << 16 };
static char *slot_ends[SLOTS];

static uint64_t random_bits(void) { /* Marsaglia's xorshift */
    static uint64_t x = 1;
    return x ^= x << 13, x ^= x >> 7, x ^= x << 17;
}

static void *blank(int slot, Type type, ptrdiff_t count) {
    return memset(slot_ends[slot] - count * type.bytes, 0x55, count * type.bytes);
}

/* Values of either sign from 2^-6 to 4, among which one in `wild` has any bits at all. */
static void *filled(int slot, Type type, ptrdiff_t count, int wild) {
    char *data = blank(slot, type, count);
    int sign = 8 * type.bytes - 1;
    uint64_t one = 1, bias = (one << (sign - type.fraction_bits - 1)) - 1;
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t bits = random_bits();
        if (!wild || random_bits() % wild)
            bits = (bits & (one << sign | ((one << type.fraction_bits) - 1))) |
                   (bias - 6 + random_bits() % 8) << type.fraction_bits;
        memcpy(data + i * type.bytes, &bits, type.bytes);
    }
    return data;
}

static void print_digest(const char *what, Type type, const void *data, ptrdiff_t count) {
    uint64_t digest = 0, size_bits = ~0ull >> (65 - 8 * type.bytes);
    uint64_t infinity = size_bits >> type.fraction_bits << type.fraction_bits;
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, (const char *)data + i * type.bytes, type.bytes);
        if (type.fraction_bits && (bits & size_bits) > infinity) bits = size_bits; /* any NaN */
        digest = (digest + bits) * 0x9e3779b97f4a7c15;
        digest ^= digest >> 29;
    }
    printf("%s %s[%td] %016llx\n", what, type.name, count, (unsigned long long)digest);
}

static const ptrdiff_t lengths[] = {1, 3, 7, 15, 17, 33, 100, 257, 100003};
static const ptrdiff_t products[][4] = { /* count, m, n, k */
    {1, 1, 1, 1},    {1, 1, 131, 700}, {1, 2, 67, 530},   {1, 3, 200, 77},  {1, 8, 150, 1100},
    {1, 13, 75, 300}, {1, 16, 16, 16}, {1, 33, 97, 520},  {1, 301, 3, 41},  {1, 150, 1, 600},
    {1, 700, 16, 16}, {1, 9, 9, 9000}, {1, 161, 203, 530}, {1, 5, 6, 0},    {41, 4, 4, 4},
    {23, 9, 9, 9},   {7, 16, 16, 16},  {5, 3, 2, 7},      {3, 31, 47, 20},  {1, 4, 1500, 1030},
};
static const ptrdiff_t maps[][5] = { /* channels, height, width, boxes, pool_size */
    {1, 1, 1, 5, 1}, {3, 4, 5, 2, 2}, {16, 5, 4, 21, 10}, {37, 3, 7, 45, 5}, {70, 30, 40, 3, 40},
    {64, 9, 11, 400, 10},
};

#define FUNCTION(function, T)                                                                     \
    CHECK(tw_##function##_##T(x, y, n));                                                          \
    print_digest(#function, T, y, n)

#define ELEMENTWISE(T)                                                                            \
    for (size_t i = 0; i < COUNT(lengths); i++) {                                                 \
        ptrdiff_t n = lengths[i];                                                                 \
        void *x = filled(0, T, n, 2), *y = blank(1, T, n), *close = blank(2, byte, n);            \
        FUNCTION(acosh, T);                                                                       \
        FUNCTION(ndtri, T);                                                                       \
        FUNCTION(ndtr, T);                                                                        \
        FUNCTION(exp, T); FUNCTION(expm1, T); FUNCTION(log, T); FUNCTION(log1p, T);               \
        FUNCTION(tanh, T); FUNCTION(asinh, T); FUNCTION(atanh, T); FUNCTION(sin, T);              \
        FUNCTION(cos, T); FUNCTION(sigmoid, T); FUNCTION(gelu, T); FUNCTION(gelu_tanh, T);        \
        FUNCTION(silu, T); FUNCTION(erf, T); FUNCTION(erfc, T); FUNCTION(erfinv, T);              \
        FUNCTION(erfcinv, T); FUNCTION(log_ndtr, T); FUNCTION(ndtri_exp, T);                      \
        CHECK(tw_isclose_##T(x, y, close, n, 0.5, 0.1, i % 2));                                   \
        print_digest("isclose", byte, close, n);                                                  \
        tw_comparison found;                                                                      \
        CHECK(tw_compare_##T(x, y, &found, n, 0.5, 0.1, i % 2));                                  \
        print_digest("compare", byte, &found, sizeof found);                                      \
    }

#define MATMUL(T)                                                                                 \
    for (size_t i = 0; i < 4 * COUNT(products); i++) {                                            \
        const ptrdiff_t *size = products[i / 4], count = size[0], m = size[1], n = size[2];       \
        ptrdiff_t k = size[3], a_row = i & 1 ? 1 : k, a_col = i & 1 ? m : 1;                      \
        ptrdiff_t b_row = i & 2 ? 1 : n, b_col = i & 2 ? k : 1;                                   \
        void *a = filled(0, T, count * m * k, 0), *b = filled(1, T, count * k * n, 0);            \
        void *c = blank(2, T, count * m * n), *bias = i % 3 ? filled(3, T, n, 0) : NULL;          \
        tw_packed *packed;                                                                        \
        CHECK(tw_matmul_stack_##T(count, m, n, k, a, m * k, a_row, a_col, b, k * n, b_row, b_col, \
                                  c, m * n, n, 1, bias, i % 3 == 2));                             \
        print_digest("matmul", T, c, count * m * n);                                              \
        if (i & 1) continue;                                                                      \
        CHECK(tw_pack_##T(k, n, b, b_row, b_col, &packed));                                       \
        CHECK(tw_matmul_packed_##T(m, a, a_row, a_col, packed, c, n, 1, bias, 0));                \
        tw_packed_free(packed);                                                                   \
        print_digest("matmul_packed", T, c, m * n);                                               \
    }

#define QUANTIZED(T)                                                                              \
    for (size_t i = 0; i < COUNT(products); i++) {                                                \
        const ptrdiff_t m = products[i][1], n = products[i][2], k = products[i][3];               \
        const ptrdiff_t scale_count = (k + TW_QUANTIZED_BLOCK - 1) / TW_QUANTIZED_BLOCK * n;      \
        void *a = filled(0, T, m * k, 200), *b = filled(1, T, k * n, 0), *c = blank(2, T, m * n); \
        void *bias = i % 3 ? filled(3, T, n, 0) : NULL;                                           \
        void *codes = blank(4, byte, k * n), *scales = blank(5, f32, scale_count);                \
        tw_quantized *made, *loaded;                                                              \
        CHECK(tw_quantize_##T(k, n, b, n, 1, &made));                                             \
        CHECK(tw_quantized_store(made, codes, scales));                                           \
        CHECK(tw_quantized_load(k, n, codes, scales, &loaded));                                   \
        CHECK(tw_matmul_quantized_##T(m, a, k, 1, i % 2 ? made : loaded, c, n, 1, bias, i % 7));  \
        tw_quantized_free(made);                                                                  \
        tw_quantized_free(loaded);                                                                \
        print_digest("codes", byte, codes, k * n);                                                \
        print_digest("scales", f32, scales, scale_count);                                         \
        print_digest("matmul_quantized", T, c, m * n);                                            \
    }

static const tw_conv_shape layers[] = { /* axes, layout, images, channels in and out, groups */
    {2, 0, 2, 70, 37, 1, {7, 9}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},
    {2, 0, 1, 33, 5, 1, {6, 23}, {1, 1}, {1, 1}, {0, 0}, {1, 1}},
    {2, 0, 2, 19, 19, 19, {9, 40}, {5, 5}, {2, 2}, {2, 2}, {1, 1}, {1, 0}},
    {1, 0, 1, 12, 6, 3, {290}, {7}, {2}, {0}, {2}},
    {3, 0, 1, 3, 18, 1, {4, 5, 6}, {2, 3, 3}, {1, 2, 2}, {1, 1, 1}, {1, 1, 1}},
};

#define CONV(T)                                                                                   \
    for (size_t i = 0; i < 4 * COUNT(layers); i++) {                                              \
        tw_conv_shape s = layers[i / 4];                                                          \
        ptrdiff_t size[3], cells = s.images * s.in_channels, n = s.images * s.out_channels;       \
        ptrdiff_t weights = s.in_channels * s.out_channels / s.groups;                            \
        s.layout = i & 1;                                                                         \
        CHECK(tw_conv_output_size(&s, i & 2, size));                                              \
        for (int a = 0; a < s.axes; a++) cells *= s.size[a], n *= size[a], weights *= s.kernel[a]; \
        void *x = filled(0, T, cells, 3000), *weight = filled(1, T, weights, 0);                  \
        void *out = blank(2, T, n), *bias = filled(3, T, s.out_channels, 0);                      \
        CHECK(i & 2 ? tw_conv_transpose_##T(&s, x, weight, bias, out)                             \
                    : tw_conv_##T(&s, x, weight, bias, out, i % 3));                              \
        print_digest("conv", T, out, n);                                                          \
    }

#define BORDER(T, Position)                                                                       \
    for (size_t i = 0; i < 2 * COUNT(maps); i++) {                                                \
        const ptrdiff_t *s = maps[i / 2], cells = 8 * s[0] * s[1] * s[2], n = 8 * s[0] * s[3];    \
        void *input = filled(0, T, cells, 50), *boxes = filled(1, Position, 8 * s[3], 40);        \
        void *output = blank(2, T, n), *argmax = blank(3, index32, n);                            \
        void *samples = blank(4, T, n * (s[4] + 1)), *gradient = blank(5, T, cells);              \
        CHECK(tw_border_align_##T(input, boxes, output, argmax, SIZES));                          \
        CHECK(tw_border_samples_##T(input, boxes, samples, SIZES));                               \
        CHECK(tw_border_align_backward_##T(filled(6, T, n, 0), boxes, argmax, gradient, SIZES));  \
        print_digest("border_align", T, output, n);                                               \
        print_digest("argmax", index32, argmax, n);                                               \
        print_digest("border_samples", T, samples, n * (s[4] + 1));                               \
        print_digest("border_align_backward", T, gradient, cells);                                \
    }
#define SIZES 2, s[0], s[1], s[2], s[3], s[4], i % 2

#define ROI_ALIGN(function, T, Position, columns, ...)                                            \
    for (size_t i = 0; i < 2 * COUNT(maps); i++) {                                                \
        const ptrdiff_t *s = maps[i / 2], cells = 2 * s[0] * s[1] * s[2], n = 20 * s[0] * s[3];   \
        void *input = filled(0, T, cells, 50), *output = blank(2, T, n);                          \
        void *rois = filled(1, Position, columns * s[3], 40);                                     \
        void *gradient = blank(5, T, cells), *bins = filled(6, T, n, 0);                          \
        for (ptrdiff_t k = 0; k < s[3]; k++) {                                                    \
            char *image = (char *)rois + k * columns * Position.bytes;                            \
            Position.bytes == 4 ? (*(float *)image = k % 2) : (*(double *)image = k % 2);         \
        }                                                                                         \
        CHECK(tw_##function##_##T(input, rois, output, BINS, __VA_ARGS__));                       \
        CHECK(tw_##function##_backward_##T(bins, rois, gradient, BINS, __VA_ARGS__));             \
        print_digest(#function, T, output, n);                                                    \
        print_digest(#function "_backward", T, gradient, cells);                                  \
    }
#define BINS 2, s[0], s[1], s[2], s[3], 4, 5, 3.3, i % 3, i / 2 % 2
#define ROIS(T, Position)                                                                         \
    ROI_ALIGN(roi_align, T, Position, 5, i % 2)                                                   \
    ROI_ALIGN(roi_align_rotated, T, Position, 6, i % 5 == 0, i % 2)

static const ptrdiff_t sheets[][3] = { /* outer, length, inner */
    {1, 1, 1}, {19, 7, 1}, {5, 100, 1}, {3, 2100, 1}, {2, 5, 37}, {1, 70, 90}, {1, 1100, 3},
};
static const ptrdiff_t heads[][4] = { /* queries, keys, key_size, value_size */
    {1, 1, 1, 1}, {1, 300, 64, 64}, {5, 33, 7, 19}, {40, 150, 32, 80}, {3, 9, 140, 5},
};

#define ROWS(T)                                                                                   \
    for (size_t i = 0; i < COUNT(sheets); i++) {                                                  \
        const ptrdiff_t *s = sheets[i], rows = s[0] * s[2], n = rows * s[1];                      \
        void *x = filled(0, T, n, 3000), *y = blank(1, T, n), *sums = blank(2, T, rows);          \
        void *weight = filled(3, T, s[1], 0), *bias = filled(4, T, s[1], 0);                      \
        CHECK(tw_sum_##T(x, sums, s[0], s[1], s[2]));                                             \
        print_digest("sum", T, sums, rows);                                                       \
        CHECK(tw_softmax_##T(x, y, s[0], s[1], s[2]));                                            \
        print_digest("softmax", T, y, n);                                                         \
        CHECK(tw_log_softmax_##T(x, y, s[0], s[1], s[2]));                                        \
        print_digest("log_softmax", T, y, n);                                                     \
        CHECK(tw_layer_norm_##T(x, weight, bias, y, rows, s[1], 1e-5));                           \
        print_digest("layer_norm", T, y, n);                                                      \
        CHECK(tw_rms_norm_##T(x, weight, y, rows, s[1], 1e-6));                                   \
        print_digest("rms_norm", T, y, n);                                                        \
        CHECK(tw_group_norm_##T(x, weight, bias, y, s[0], s[1], s[2], s[1] % 5 ? 1 : 5, 1e-5,     \
                                i % 2 ? TW_NHWC : TW_NCHW));                                      \
        print_digest("group_norm", T, y, n);                                                      \
    }

#define ATTENTION(T)                                                                              \
    for (size_t i = 0; i < 2 * COUNT(heads); i++) {                                               \
        const ptrdiff_t *s = heads[i / 2], n = 4 * s[0] * s[3];                                   \
        void *q = filled(0, T, 4 * s[0] * s[2], 0), *k = filled(1, T, 2 * s[1] * s[2], 0);        \
        void *v = filled(2, T, 2 * s[1] * s[3], 3000), *mask = filled(3, T, s[0] * s[1], 0);      \
        void *y = blank(4, T, n);                                                                 \
        CHECK(tw_attention_##T(q, k, v, y, 1, 4, 2, s[0], s[1], s[1], s[2], s[3], 0.2, i % 2,     \
                               i % 2 ? TW_MASK_NONE : TW_MASK_ADDITIVE, mask, 0, 0, s[1]));       \
        print_digest("attention", T, y, n);                                                       \
    }

#define EVERY_KERNEL(T, Position) \
    ROWS(T) ATTENTION(T) ELEMENTWISE(T) MATMUL(T) CONV(T) BORDER(T, Position) ROIS(T, Position)

/* With an argument, it runs only the quantised products. */
int main(int argc, char **argv) {
    for (int slot = 0; slot < SLOTS; slot++) {
        char *start = mmap(0, SLOT_BYTES + GUARD_BYTES, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mprotect(start, SLOT_BYTES, PROT_READ | PROT_WRITE) != 0) return 1;
        slot_ends[slot] = start + SLOT_BYTES;
    }
    puts(tw_target());
    QUANTIZED(f16) QUANTIZED(bf16) QUANTIZED(f32)
    if (argc > 1) return 0;
    EVERY_KERNEL(f16, f32)
    EVERY_KERNEL(bf16, f32)
    EVERY_KERNEL(f32, f32)
    EVERY_KERNEL(f64, f64)
    return 0;
}
