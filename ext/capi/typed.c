/* The typed names of tilewise.h. Each passes its format to the function that checks and runs it. */
#include "capi/untyped.h"

#define MATRIX(type, x) type *x, ptrdiff_t x##_row, ptrdiff_t x##_col
#define STACK(type, x) type *x, ptrdiff_t x##_item, ptrdiff_t x##_row, ptrdiff_t x##_col
#define STRIDED(x, item) &(Strided){x, item, x##_row, x##_col}

#define MATMUL(name, T)                                                                           \
    tw_status tw_matmul_##name(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, MATRIX(const T, a),         \
                               MATRIX(const T, b), MATRIX(T, c), const T *bias,                   \
                               tw_activation activation) {                                        \
        return c_matmul(FORMAT_##name, 1, m, n, k, STRIDED(a, 0), STRIDED(b, 0), STRIDED(c, 0),   \
                        bias, activation);                                                        \
    }                                                                                             \
    tw_status tw_matmul_stack_##name(ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k,      \
                                     STACK(const T, a), STACK(const T, b), STACK(T, c),           \
                                     const T *bias, tw_activation activation) {                   \
        return c_matmul(FORMAT_##name, count, m, n, k, STRIDED(a, a_item), STRIDED(b, b_item),    \
                        STRIDED(c, c_item), bias, activation);                                    \
    }                                                                                             \
    tw_status tw_pack_##name(ptrdiff_t k, ptrdiff_t n, MATRIX(const T, b), tw_packed **packed) {  \
        return c_pack(FORMAT_##name, k, n, STRIDED(b, 0), packed);                                \
    }                                                                                             \
    tw_status tw_matmul_packed_##name(ptrdiff_t m, MATRIX(const T, a), const tw_packed *b,        \
                                      MATRIX(T, c), const T *bias, tw_activation activation) {    \
        return c_matmul_packed(FORMAT_##name, m, STRIDED(a, 0), b, STRIDED(c, 0), bias,           \
                               activation);                                                       \
    }

#define SIZE_PARAMETERS                                                                           \
    ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count, \
        ptrdiff_t pool_size, tw_layout layout
#define SIZES &(BorderSizes){images, channels, height, width, box_count, pool_size, layout}

#define BORDER(name, T, Position)                                                                 \
    tw_status tw_border_align_##name(const T *input, const Position *boxes, T *output,            \
                                     int32_t *argmax, SIZE_PARAMETERS) {                          \
        return c_border(FORMAT_##name, BORDER_FORWARD, input, boxes, output, argmax, SIZES);      \
    }                                                                                             \
    tw_status tw_border_align_backward_##name(const T *grad_output, const Position *boxes,        \
                                              const int32_t *argmax, T *grad_input,               \
                                              SIZE_PARAMETERS) {                                  \
        return c_border(FORMAT_##name, BORDER_BACKWARD, grad_input, boxes, grad_output, argmax,   \
                        SIZES);                                                                   \
    }                                                                                             \
    tw_status tw_border_samples_##name(const T *input, const Position *boxes, T *samples,         \
                                       SIZE_PARAMETERS) {                                         \
        return c_border(FORMAT_##name, BORDER_SAMPLES, input, boxes, samples, NULL, SIZES);       \
    }

#define FUNCTION(function, name, T)                                                               \
    tw_status tw_##function##_##name(const T *x, T *y, ptrdiff_t n) {                             \
        return c_##function(FORMAT_##name, x, y, n);                                              \
    }

#define COMPARISON(function, name, T, Result)                                                     \
    tw_status tw_##function##_##name(const T *a, const T *b, Result *result, ptrdiff_t n,         \
                                     double rtol, double atol, int equal_nan) {                   \
        return c_##function(FORMAT_##name, a, b, result, n, rtol, atol, equal_nan);               \
    }

#define EVERY_KERNEL(name, T, Position)                                                           \
    MATMUL(name, T)                                                                               \
    BORDER(name, T, Position)                                                                     \
    FUNCTION(acosh, name, T)                                                                      \
    FUNCTION(ndtri, name, T)                                                                      \
    FUNCTION(ndtr, name, T)                                                                       \
    COMPARISON(isclose, name, T, uint8_t)                                                         \
    COMPARISON(allclose, name, T, int)

EVERY_KERNEL(f16, uint16_t, float)
EVERY_KERNEL(bf16, uint16_t, float)
EVERY_KERNEL(f32, float, float)
EVERY_KERNEL(f64, double, double)
