# tilewise's C functions, for `cimport tilewise`. tilewise.h describes them. Compile with
# include_dirs=[tilewise.get_include()], libraries=["tilewise"], and tilewise.get_library_dir() in
# both library_dirs and runtime_library_dirs.

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, uint8_t, uint16_t

cdef extern from "tilewise.h" nogil:
    ctypedef enum tw_status:
        TW_OK
        TW_INVALID_ARGUMENT
        TW_OUT_OF_MEMORY
        TW_BAD_TARGET

    ctypedef enum tw_activation:
        TW_ACTIVATION_NONE
        TW_ACTIVATION_RELU

    ctypedef enum tw_layout:
        TW_NCHW
        TW_NHWC

    ctypedef struct tw_packed:
        pass

    const char* tw_last_error()
    const char* tw_version()
    const char* tw_target()
    int tw_get_num_threads()
    tw_status tw_set_num_threads(int n)
    tw_status tw_set_local_num_threads(int n)

    tw_status tw_sgemm(
        char trans_a, char trans_b, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, float alpha,
        const float* a, ptrdiff_t lda, const float* b, ptrdiff_t ldb, float beta, float* c,
        ptrdiff_t ldc)

    tw_status tw_matmul_f16(
        ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const uint16_t* a, ptrdiff_t a_row, ptrdiff_t a_col,
        const uint16_t* b, ptrdiff_t b_row, ptrdiff_t b_col, uint16_t* c, ptrdiff_t c_row,
        ptrdiff_t c_col, const uint16_t* bias, tw_activation activation)
    tw_status tw_matmul_bf16(
        ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const uint16_t* a, ptrdiff_t a_row, ptrdiff_t a_col,
        const uint16_t* b, ptrdiff_t b_row, ptrdiff_t b_col, uint16_t* c, ptrdiff_t c_row,
        ptrdiff_t c_col, const uint16_t* bias, tw_activation activation)
    tw_status tw_matmul_f32(
        ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const float* a, ptrdiff_t a_row, ptrdiff_t a_col,
        const float* b, ptrdiff_t b_row, ptrdiff_t b_col, float* c, ptrdiff_t c_row,
        ptrdiff_t c_col, const float* bias, tw_activation activation)
    tw_status tw_matmul_f64(
        ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const double* a, ptrdiff_t a_row, ptrdiff_t a_col,
        const double* b, ptrdiff_t b_row, ptrdiff_t b_col, double* c, ptrdiff_t c_row,
        ptrdiff_t c_col, const double* bias, tw_activation activation)

    tw_status tw_matmul_stack_f16(
        ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const uint16_t* a, ptrdiff_t a_item,
        ptrdiff_t a_row, ptrdiff_t a_col, const uint16_t* b, ptrdiff_t b_item, ptrdiff_t b_row,
        ptrdiff_t b_col, uint16_t* c, ptrdiff_t c_item, ptrdiff_t c_row, ptrdiff_t c_col,
        const uint16_t* bias, tw_activation activation)
    tw_status tw_matmul_stack_bf16(
        ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const uint16_t* a, ptrdiff_t a_item,
        ptrdiff_t a_row, ptrdiff_t a_col, const uint16_t* b, ptrdiff_t b_item, ptrdiff_t b_row,
        ptrdiff_t b_col, uint16_t* c, ptrdiff_t c_item, ptrdiff_t c_row, ptrdiff_t c_col,
        const uint16_t* bias, tw_activation activation)
    tw_status tw_matmul_stack_f32(
        ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const float* a, ptrdiff_t a_item,
        ptrdiff_t a_row, ptrdiff_t a_col, const float* b, ptrdiff_t b_item, ptrdiff_t b_row,
        ptrdiff_t b_col, float* c, ptrdiff_t c_item, ptrdiff_t c_row, ptrdiff_t c_col,
        const float* bias, tw_activation activation)
    tw_status tw_matmul_stack_f64(
        ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const double* a, ptrdiff_t a_item,
        ptrdiff_t a_row, ptrdiff_t a_col, const double* b, ptrdiff_t b_item, ptrdiff_t b_row,
        ptrdiff_t b_col, double* c, ptrdiff_t c_item, ptrdiff_t c_row, ptrdiff_t c_col,
        const double* bias, tw_activation activation)

    tw_status tw_pack_f16(
        ptrdiff_t k, ptrdiff_t n, const uint16_t* b, ptrdiff_t b_row, ptrdiff_t b_col,
        tw_packed** packed)
    tw_status tw_pack_bf16(
        ptrdiff_t k, ptrdiff_t n, const uint16_t* b, ptrdiff_t b_row, ptrdiff_t b_col,
        tw_packed** packed)
    tw_status tw_pack_f32(
        ptrdiff_t k, ptrdiff_t n, const float* b, ptrdiff_t b_row, ptrdiff_t b_col,
        tw_packed** packed)
    tw_status tw_pack_f64(
        ptrdiff_t k, ptrdiff_t n, const double* b, ptrdiff_t b_row, ptrdiff_t b_col,
        tw_packed** packed)

    void tw_packed_free(tw_packed* packed)

    tw_status tw_matmul_packed_f16(
        ptrdiff_t m, const uint16_t* a, ptrdiff_t a_row, ptrdiff_t a_col, const tw_packed* b,
        uint16_t* c, ptrdiff_t c_row, ptrdiff_t c_col, const uint16_t* bias,
        tw_activation activation)
    tw_status tw_matmul_packed_bf16(
        ptrdiff_t m, const uint16_t* a, ptrdiff_t a_row, ptrdiff_t a_col, const tw_packed* b,
        uint16_t* c, ptrdiff_t c_row, ptrdiff_t c_col, const uint16_t* bias,
        tw_activation activation)
    tw_status tw_matmul_packed_f32(
        ptrdiff_t m, const float* a, ptrdiff_t a_row, ptrdiff_t a_col, const tw_packed* b, float* c,
        ptrdiff_t c_row, ptrdiff_t c_col, const float* bias, tw_activation activation)
    tw_status tw_matmul_packed_f64(
        ptrdiff_t m, const double* a, ptrdiff_t a_row, ptrdiff_t a_col, const tw_packed* b,
        double* c, ptrdiff_t c_row, ptrdiff_t c_col, const double* bias, tw_activation activation)

    tw_status tw_border_align_f16(
        const uint16_t* input, const float* boxes, uint16_t* output, int32_t* argmax,
        ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width,
        ptrdiff_t box_count, ptrdiff_t pool_size, tw_layout layout)
    tw_status tw_border_align_bf16(
        const uint16_t* input, const float* boxes, uint16_t* output, int32_t* argmax,
        ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width,
        ptrdiff_t box_count, ptrdiff_t pool_size, tw_layout layout)
    tw_status tw_border_align_f32(
        const float* input, const float* boxes, float* output, int32_t* argmax, ptrdiff_t images,
        ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
        ptrdiff_t pool_size, tw_layout layout)
    tw_status tw_border_align_f64(
        const double* input, const double* boxes, double* output, int32_t* argmax, ptrdiff_t images,
        ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
        ptrdiff_t pool_size, tw_layout layout)

    tw_status tw_border_align_backward_f16(
        const uint16_t* grad_output, const float* boxes, const int32_t* argmax,
        uint16_t* grad_input, ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height,
        ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size, tw_layout layout)
    tw_status tw_border_align_backward_bf16(
        const uint16_t* grad_output, const float* boxes, const int32_t* argmax,
        uint16_t* grad_input, ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height,
        ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size, tw_layout layout)
    tw_status tw_border_align_backward_f32(
        const float* grad_output, const float* boxes, const int32_t* argmax, float* grad_input,
        ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width,
        ptrdiff_t box_count, ptrdiff_t pool_size, tw_layout layout)
    tw_status tw_border_align_backward_f64(
        const double* grad_output, const double* boxes, const int32_t* argmax, double* grad_input,
        ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width,
        ptrdiff_t box_count, ptrdiff_t pool_size, tw_layout layout)

    tw_status tw_border_samples_f16(
        const uint16_t* input, const float* boxes, uint16_t* samples, ptrdiff_t images,
        ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
        ptrdiff_t pool_size, tw_layout layout)
    tw_status tw_border_samples_bf16(
        const uint16_t* input, const float* boxes, uint16_t* samples, ptrdiff_t images,
        ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
        ptrdiff_t pool_size, tw_layout layout)
    tw_status tw_border_samples_f32(
        const float* input, const float* boxes, float* samples, ptrdiff_t images,
        ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
        ptrdiff_t pool_size, tw_layout layout)
    tw_status tw_border_samples_f64(
        const double* input, const double* boxes, double* samples, ptrdiff_t images,
        ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
        ptrdiff_t pool_size, tw_layout layout)

    tw_status tw_acosh_f16(const uint16_t* x, uint16_t* y, ptrdiff_t n)
    tw_status tw_acosh_bf16(const uint16_t* x, uint16_t* y, ptrdiff_t n)
    tw_status tw_acosh_f32(const float* x, float* y, ptrdiff_t n)
    tw_status tw_acosh_f64(const double* x, double* y, ptrdiff_t n)

    tw_status tw_ndtri_f16(const uint16_t* x, uint16_t* y, ptrdiff_t n)
    tw_status tw_ndtri_bf16(const uint16_t* x, uint16_t* y, ptrdiff_t n)
    tw_status tw_ndtri_f32(const float* x, float* y, ptrdiff_t n)
    tw_status tw_ndtri_f64(const double* x, double* y, ptrdiff_t n)

    tw_status tw_ndtr_f16(const uint16_t* x, uint16_t* y, ptrdiff_t n)
    tw_status tw_ndtr_bf16(const uint16_t* x, uint16_t* y, ptrdiff_t n)
    tw_status tw_ndtr_f32(const float* x, float* y, ptrdiff_t n)
    tw_status tw_ndtr_f64(const double* x, double* y, ptrdiff_t n)

    tw_status tw_isclose_f16(
        const uint16_t* a, const uint16_t* b, uint8_t* close, ptrdiff_t n, double rtol, double atol,
        int equal_nan)
    tw_status tw_isclose_bf16(
        const uint16_t* a, const uint16_t* b, uint8_t* close, ptrdiff_t n, double rtol, double atol,
        int equal_nan)
    tw_status tw_isclose_f32(
        const float* a, const float* b, uint8_t* close, ptrdiff_t n, double rtol, double atol,
        int equal_nan)
    tw_status tw_isclose_f64(
        const double* a, const double* b, uint8_t* close, ptrdiff_t n, double rtol, double atol,
        int equal_nan)

    tw_status tw_allclose_f16(
        const uint16_t* a, const uint16_t* b, int* all_close, ptrdiff_t n, double rtol, double atol,
        int equal_nan)
    tw_status tw_allclose_bf16(
        const uint16_t* a, const uint16_t* b, int* all_close, ptrdiff_t n, double rtol, double atol,
        int equal_nan)
    tw_status tw_allclose_f32(
        const float* a, const float* b, int* all_close, ptrdiff_t n, double rtol, double atol,
        int equal_nan)
    tw_status tw_allclose_f64(
        const double* a, const double* b, int* all_close, ptrdiff_t n, double rtol, double atol,
        int equal_nan)
