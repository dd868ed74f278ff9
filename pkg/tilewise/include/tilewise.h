/* tilewise: CPU kernels with the same tiling, threads and bits as the Python package.
 *
 * Build with `python -m tilewise --cflags --libs`, pkg-config or CMake. The library does not need
 * Python. These rules hold for every function:
 *
 * - A name ends in its element type: f16 and bf16 (passed as uint16_t), f32 or f64. The 16-bit
 *   types are computed in at least float32 and rounded once, to nearest even.
 * - A call that fails returns a status and has written nothing. It never prints or aborts.
 * - Sizes may be 0. A pointer through which nothing would be read or written may be NULL.
 * - Outputs must not overlap inputs, unless a function says that they may.
 * - Calls are safe from many threads at once, and after fork. Inside an OpenMP parallel region a
 *   call stays on the calling thread.
 * - The caller's floating-point mode changes no result, and is left as it was.
 *
 * Exported names that start with tw_private_ serve the Python package, and may change at any time.
 */
#ifndef TILEWISE_H
#define TILEWISE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors, version and threads ---- */

typedef enum tw_status {
    TW_OK = 0,
    TW_INVALID_ARGUMENT = 1,
    TW_OUT_OF_MEMORY = 2,
    TW_BAD_TARGET = 3 /* TILEWISE_TARGET, read at load, names a target that this CPU lacks */
} tw_status;

/* Why the calling thread's latest failed call failed, or "" if none has. */
const char *tw_last_error(void);

/* Such as "0.1.0". */
const char *tw_version(void);

/* "avx512", "avx2", "neon" or "portable"; or "" if kernels would return TW_BAD_TARGET. */
const char *tw_target(void);

/* The most threads that a call from this thread will use. The default follows OMP_NUM_THREADS, the
 * affinity mask and the cgroup CPU quota. Python callers in the same process share the settings. */
int tw_get_num_threads(void);

/* Sets the count, from 1 to 4096, for the whole process. No other library's setting changes. */
tw_status tw_set_num_threads(int n);

/* Overrides the count for the calling thread alone. 0 ends the override. */
tw_status tw_set_local_num_threads(int n);

/* ---- Matrix multiply ---- */

typedef enum tw_activation {
    TW_ACTIVATION_NONE = 0,
    TW_ACTIVATION_RELU = 1 /* keeps NaN */
} tw_activation;

/* C = alpha op(A) op(B) + beta C, column-major, as in BLAS. trans_a and trans_b are 'N', 'T' or
 * 'C', in either case. beta = 0 never reads C, and alpha = 0 never reads A or B. */
tw_status tw_sgemm(char trans_a, char trans_b, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, float alpha,
                   const float *a, ptrdiff_t lda, const float *b, ptrdiff_t ldb, float beta,
                   float *c, ptrdiff_t ldc);

/* c[m][n] = activation(a[m][k] b[k][n] + bias[n]). Element (i, j) of a is a[i*a_row + j*a_col], so
 * a row-major a has a_row = k and a_col = 1. Strides may be negative, and those of a and b may be
 * 0. bias is contiguous, or NULL for none. */
tw_status tw_matmul_f16(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const uint16_t *a, ptrdiff_t a_row,
                        ptrdiff_t a_col, const uint16_t *b, ptrdiff_t b_row, ptrdiff_t b_col,
                        uint16_t *c, ptrdiff_t c_row, ptrdiff_t c_col, const uint16_t *bias,
                        tw_activation activation);
tw_status tw_matmul_bf16(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const uint16_t *a, ptrdiff_t a_row,
                         ptrdiff_t a_col, const uint16_t *b, ptrdiff_t b_row, ptrdiff_t b_col,
                         uint16_t *c, ptrdiff_t c_row, ptrdiff_t c_col, const uint16_t *bias,
                         tw_activation activation);
tw_status tw_matmul_f32(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const float *a, ptrdiff_t a_row,
                        ptrdiff_t a_col, const float *b, ptrdiff_t b_row, ptrdiff_t b_col, float *c,
                        ptrdiff_t c_row, ptrdiff_t c_col, const float *bias,
                        tw_activation activation);
tw_status tw_matmul_f64(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const double *a, ptrdiff_t a_row,
                        ptrdiff_t a_col, const double *b, ptrdiff_t b_row, ptrdiff_t b_col,
                        double *c, ptrdiff_t c_row, ptrdiff_t c_col, const double *bias,
                        tw_activation activation);

/* The same for `count` products. Matrix i of a starts at a[i*a_item]; an a_item or b_item of 0
 * shares one matrix among them all. */
tw_status tw_matmul_stack_f16(ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k,
                              const uint16_t *a, ptrdiff_t a_item, ptrdiff_t a_row, ptrdiff_t a_col,
                              const uint16_t *b, ptrdiff_t b_item, ptrdiff_t b_row, ptrdiff_t b_col,
                              uint16_t *c, ptrdiff_t c_item, ptrdiff_t c_row, ptrdiff_t c_col,
                              const uint16_t *bias, tw_activation activation);
tw_status tw_matmul_stack_bf16(ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k,
                               const uint16_t *a, ptrdiff_t a_item, ptrdiff_t a_row,
                               ptrdiff_t a_col, const uint16_t *b, ptrdiff_t b_item,
                               ptrdiff_t b_row, ptrdiff_t b_col, uint16_t *c, ptrdiff_t c_item,
                               ptrdiff_t c_row, ptrdiff_t c_col, const uint16_t *bias,
                               tw_activation activation);
tw_status tw_matmul_stack_f32(ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k,
                              const float *a, ptrdiff_t a_item, ptrdiff_t a_row, ptrdiff_t a_col,
                              const float *b, ptrdiff_t b_item, ptrdiff_t b_row, ptrdiff_t b_col,
                              float *c, ptrdiff_t c_item, ptrdiff_t c_row, ptrdiff_t c_col,
                              const float *bias, tw_activation activation);
tw_status tw_matmul_stack_f64(ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k,
                              const double *a, ptrdiff_t a_item, ptrdiff_t a_row, ptrdiff_t a_col,
                              const double *b, ptrdiff_t b_item, ptrdiff_t b_row, ptrdiff_t b_col,
                              double *c, ptrdiff_t c_item, ptrdiff_t c_row, ptrdiff_t c_col,
                              const double *bias, tw_activation activation);

/* A copy of b[k][n], laid out once for many products. Threads may share it. */
typedef struct tw_packed tw_packed;

tw_status tw_pack_f16(ptrdiff_t k, ptrdiff_t n, const uint16_t *b, ptrdiff_t b_row, ptrdiff_t b_col,
                      tw_packed **packed);
tw_status tw_pack_bf16(ptrdiff_t k, ptrdiff_t n, const uint16_t *b, ptrdiff_t b_row,
                       ptrdiff_t b_col, tw_packed **packed);
tw_status tw_pack_f32(ptrdiff_t k, ptrdiff_t n, const float *b, ptrdiff_t b_row, ptrdiff_t b_col,
                      tw_packed **packed);
tw_status tw_pack_f64(ptrdiff_t k, ptrdiff_t n, const double *b, ptrdiff_t b_row, ptrdiff_t b_col,
                      tw_packed **packed);

/* NULL is allowed. */
void tw_packed_free(tw_packed *packed);

/* tw_matmul, to the bit, with n and k taken from a b that was packed as the same type. */
tw_status tw_matmul_packed_f16(ptrdiff_t m, const uint16_t *a, ptrdiff_t a_row, ptrdiff_t a_col,
                               const tw_packed *b, uint16_t *c, ptrdiff_t c_row, ptrdiff_t c_col,
                               const uint16_t *bias, tw_activation activation);
tw_status tw_matmul_packed_bf16(ptrdiff_t m, const uint16_t *a, ptrdiff_t a_row, ptrdiff_t a_col,
                                const tw_packed *b, uint16_t *c, ptrdiff_t c_row, ptrdiff_t c_col,
                                const uint16_t *bias, tw_activation activation);
tw_status tw_matmul_packed_f32(ptrdiff_t m, const float *a, ptrdiff_t a_row, ptrdiff_t a_col,
                               const tw_packed *b, float *c, ptrdiff_t c_row, ptrdiff_t c_col,
                               const float *bias, tw_activation activation);
tw_status tw_matmul_packed_f64(ptrdiff_t m, const double *a, ptrdiff_t a_row, ptrdiff_t a_col,
                               const tw_packed *b, double *c, ptrdiff_t c_row, ptrdiff_t c_col,
                               const double *bias, tw_activation activation);

/* ---- BorderAlign ---- */

/* Arrays are contiguous. With N = images, C = channels (for each border), K = box_count and
 * P = pool_size, from 1 to 65536:
 *
 *              input, grad_input   output, argmax, grad_output   samples
 *   TW_NCHW    [N][4C][H][W]       [N][C][K][4]                  [N][C][K][4][P+1]
 *   TW_NHWC    [N][H][W][4C]       [N][K][4][C]                  [N][K][P+1][4C]
 *
 * boxes is [N][K][4]: x1, y1, x2, y2 in cells. The four channel blocks belong to the top, left,
 * bottom and right border. A sample outside -1 <= x <= W, -1 <= y <= H is 0; clip boxes to W-1 and
 * H-1, since rounding can carry the last sample further. A box that is not finite gives NaN. */
typedef enum tw_layout { TW_NCHW = 0, TW_NHWC = 1 } tw_layout;

/* The largest of each border's P+1 bilinear samples, and its index unless argmax is NULL. */
tw_status tw_border_align_f16(const uint16_t *input, const float *boxes, uint16_t *output,
                              int32_t *argmax, ptrdiff_t images, ptrdiff_t channels,
                              ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
                              ptrdiff_t pool_size, tw_layout layout);
tw_status tw_border_align_bf16(const uint16_t *input, const float *boxes, uint16_t *output,
                               int32_t *argmax, ptrdiff_t images, ptrdiff_t channels,
                               ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
                               ptrdiff_t pool_size, tw_layout layout);
tw_status tw_border_align_f32(const float *input, const float *boxes, float *output,
                              int32_t *argmax, ptrdiff_t images, ptrdiff_t channels,
                              ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
                              ptrdiff_t pool_size, tw_layout layout);
tw_status tw_border_align_f64(const double *input, const double *boxes, double *output,
                              int32_t *argmax, ptrdiff_t images, ptrdiff_t channels,
                              ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
                              ptrdiff_t pool_size, tw_layout layout);

/* Overwrites grad_input. Every argmax must be from 0 to P. */
tw_status tw_border_align_backward_f16(const uint16_t *grad_output, const float *boxes,
                                       const int32_t *argmax, uint16_t *grad_input,
                                       ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height,
                                       ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size,
                                       tw_layout layout);
tw_status tw_border_align_backward_bf16(const uint16_t *grad_output, const float *boxes,
                                        const int32_t *argmax, uint16_t *grad_input,
                                        ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height,
                                        ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size,
                                        tw_layout layout);
tw_status tw_border_align_backward_f32(const float *grad_output, const float *boxes,
                                       const int32_t *argmax, float *grad_input, ptrdiff_t images,
                                       ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width,
                                       ptrdiff_t box_count, ptrdiff_t pool_size, tw_layout layout);
tw_status tw_border_align_backward_f64(const double *grad_output, const double *boxes,
                                       const int32_t *argmax, double *grad_input, ptrdiff_t images,
                                       ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width,
                                       ptrdiff_t box_count, ptrdiff_t pool_size, tw_layout layout);

/* Every sample, without the maximum. */
tw_status tw_border_samples_f16(const uint16_t *input, const float *boxes, uint16_t *samples,
                                ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height,
                                ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size,
                                tw_layout layout);
tw_status tw_border_samples_bf16(const uint16_t *input, const float *boxes, uint16_t *samples,
                                 ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height,
                                 ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size,
                                 tw_layout layout);
tw_status tw_border_samples_f32(const float *input, const float *boxes, float *samples,
                                ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height,
                                ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size,
                                tw_layout layout);
tw_status tw_border_samples_f64(const double *input, const double *boxes, double *samples,
                                ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height,
                                ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size,
                                tw_layout layout);

/* ---- Elementwise ---- */

/* y[i] = f(x[i]) for n contiguous values, and NaN outside f's domain. y may be exactly x. */
tw_status tw_acosh_f16(const uint16_t *x, uint16_t *y, ptrdiff_t n);
tw_status tw_acosh_bf16(const uint16_t *x, uint16_t *y, ptrdiff_t n);
tw_status tw_acosh_f32(const float *x, float *y, ptrdiff_t n);
tw_status tw_acosh_f64(const double *x, double *y, ptrdiff_t n);

/* The standard normal distribution's quantile function. */
tw_status tw_ndtri_f16(const uint16_t *x, uint16_t *y, ptrdiff_t n);
tw_status tw_ndtri_bf16(const uint16_t *x, uint16_t *y, ptrdiff_t n);
tw_status tw_ndtri_f32(const float *x, float *y, ptrdiff_t n);
tw_status tw_ndtri_f64(const double *x, double *y, ptrdiff_t n);

/* Its cumulative distribution function. */
tw_status tw_ndtr_f16(const uint16_t *x, uint16_t *y, ptrdiff_t n);
tw_status tw_ndtr_bf16(const uint16_t *x, uint16_t *y, ptrdiff_t n);
tw_status tw_ndtr_f32(const float *x, float *y, ptrdiff_t n);
tw_status tw_ndtr_f64(const double *x, double *y, ptrdiff_t n);

/* close[i] is 1 if a[i] == b[i], or |a[i] - b[i]| <= atol + rtol |b[i]| with b[i] finite, or both
 * are NaN and equal_nan is not 0; otherwise it is 0. Only f64 compares in double precision. */
tw_status tw_isclose_f16(const uint16_t *a, const uint16_t *b, uint8_t *close, ptrdiff_t n,
                         double rtol, double atol, int equal_nan);
tw_status tw_isclose_bf16(const uint16_t *a, const uint16_t *b, uint8_t *close, ptrdiff_t n,
                          double rtol, double atol, int equal_nan);
tw_status tw_isclose_f32(const float *a, const float *b, uint8_t *close, ptrdiff_t n, double rtol,
                         double atol, int equal_nan);
tw_status tw_isclose_f64(const double *a, const double *b, uint8_t *close, ptrdiff_t n, double rtol,
                         double atol, int equal_nan);

/* *all_close is 1 if every pair is close, and otherwise 0. */
tw_status tw_allclose_f16(const uint16_t *a, const uint16_t *b, int *all_close, ptrdiff_t n,
                          double rtol, double atol, int equal_nan);
tw_status tw_allclose_bf16(const uint16_t *a, const uint16_t *b, int *all_close, ptrdiff_t n,
                           double rtol, double atol, int equal_nan);
tw_status tw_allclose_f32(const float *a, const float *b, int *all_close, ptrdiff_t n, double rtol,
                          double atol, int equal_nan);
tw_status tw_allclose_f64(const double *a, const double *b, int *all_close, ptrdiff_t n,
                          double rtol, double atol, int equal_nan);

#ifdef __cplusplus
}
#endif

#endif
