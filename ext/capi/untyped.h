/* One function for each typed family of tilewise.h, taking the element's format instead. */
#pragma once

#include "tilewise.h"

/* The values of runtime/formats.pxd. */
enum { FORMAT_f16, FORMAT_bf16, FORMAT_f32, FORMAT_f64 };

typedef struct {
    const void *data;
    ptrdiff_t item, row, col;
} Strided;

typedef struct {
    ptrdiff_t images, channels, height, width, box_count, pool_size;
    tw_layout layout;
} BorderSizes;

typedef enum { BORDER_FORWARD, BORDER_BACKWARD, BORDER_SAMPLES } BorderPass;

tw_status c_matmul(int format, ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k,
                   const Strided *a, const Strided *b, const Strided *c, const void *bias,
                   tw_activation activation);
tw_status c_matmul_packed(int format, ptrdiff_t m, const Strided *a, const tw_packed *b,
                          const Strided *c, const void *bias, tw_activation activation);
tw_status c_pack(int format, ptrdiff_t k, ptrdiff_t n, const Strided *b, tw_packed **packed);

tw_status c_border(int format, BorderPass which, const void *features, const void *boxes,
                   const void *values, const int32_t *argmax, const BorderSizes *sizes);

tw_status c_acosh(int format, const void *x, void *y, ptrdiff_t n);
tw_status c_ndtri(int format, const void *x, void *y, ptrdiff_t n);
tw_status c_ndtr(int format, const void *x, void *y, ptrdiff_t n);
tw_status c_isclose(int format, const void *a, const void *b, uint8_t *close, ptrdiff_t n,
                    double rtol, double atol, int equal_nan);
tw_status c_allclose(int format, const void *a, const void *b, int *all_close, ptrdiff_t n,
                     double rtol, double atol, int equal_nan);
