"""The C API's matrix multiply: checks the arguments and states them as the driver's problem."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, uint16_t

from capi.checks cimport (
    WRITTEN, Arrays, add_array, capped_product, check_array, check_arrays, check_range, check_size,
    check_target, fail, reported,
)
from gemm.call cimport ProductViews, arrange_views
from gemm.problem cimport Arranged, Packed, gemm, pack
from gemm.quantized cimport (
    CODE_BLOCK, load_codes, quantize, quantized_bytes, quantized_gemm, quantized_sizes, store_codes,
)
from gemm.strided cimport Strided, check_matrix, check_result
from math.matrix cimport Matrix
from runtime cimport (
    OK, OUT_OF_MEMORY, FloatMode, Status, allocate_aligned, enter_float_mode, free_aligned,
    leave_float_mode, machine_with, this_machine,
)
from runtime.formats cimport BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT8, Format, item_size
from runtime.view cimport View
from tilewise_c cimport (
    TW_ACTIVATION_NONE, TW_ACTIVATION_SIGMOID, TW_INVALID_ARGUMENT, TW_OK, tw_activation, tw_packed,
    tw_quantized, tw_status,
)
from tiling.arithmetic cimport ceil_div
from tiling.gemm cimport GemmPlan, plan_gemm
from tiling.gemm_paths cimport is_brief
from tiling.machine cimport CACHE_LINE
from tiling.quantized cimport QuantizedPlan, plan_quantized

cdef extern from "capi/blas_arguments.h" nogil:
    bint is_plain(char trans)
    int bad_gemm_argument(
        char trans_a, char trans_b, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k,
        ptrdiff_t lda, ptrdiff_t ldb, ptrdiff_t ldc,
    )
    const char* gemm_rule(int position)


cdef inline Py_ssize_t in_bytes(ptrdiff_t stride, Format format) noexcept nogil:
    # Unsigned, because the strides of an empty matrix are unchecked and may overflow.
    return <size_t>stride * item_size(format)


cdef inline const View* view_stack(
    View* view, const Strided* x, Format format, ptrdiff_t count, ptrdiff_t rows, ptrdiff_t columns
) noexcept nogil:
    view.data, view.format, view.ndim = <char*>x.data, format, 3
    view.shape[0], view.steps[0] = count, in_bytes(x.item, format)
    view.shape[1], view.steps[1] = rows, in_bytes(x.row, format)
    view.shape[2], view.steps[2] = columns, in_bytes(x.col, format)
    return view


cdef inline tw_status multiply(
    Format format, ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const Strided* a,
    const Strided* b, const Packed* packed, const Strided* c, const Strided* addend,
    double alpha, double beta, tw_activation activation,
) noexcept nogil:
    cdef View left, right, out, term
    cdef ProductViews views
    cdef Arranged arranged
    cdef QuantizedPlan quantized_plan
    cdef ptrdiff_t depth = 0 if alpha == 0 or m == 0 or n == 0 else k  # how much of k is read
    cdef tw_status status = (
        check_target()
        or check_size("count", count)
        or check_size("m", m)
        or check_size("n", n)
        or check_size("k", k)
        or check_range("activation", activation, TW_ACTIVATION_NONE, TW_ACTIVATION_SIGMOID)
        or check_matrix("a", a, count, m, depth)
        or check_matrix("b", b, count if packed == NULL else 0, depth, n)
        or check_result(c, count, m, n, depth, a, b, addend, item_size(format))
    )
    if status != TW_OK:
        return status
    views = ProductViews(
        view_stack(&left, a, format, count, m, k), view_stack(&right, b, format, count, k, n),
        view_stack(&out, c, format, count, m, n), view_stack(&term, addend, format, 1, m, n),
        packed, False, alpha, beta, activation,
    )
    arrange_views(&arranged, &views, NULL)
    if packed != NULL and packed.format == INT8:
        quantized_plan = plan_quantized(quantized_sizes(&arranged), this_machine())
        return reported(quantized_gemm(&arranged, &quantized_plan))
    cdef bint brief = is_brief(arranged.sizes)
    cdef GemmPlan plan = plan_gemm(arranged.sizes, machine_with(1) if brief else this_machine())
    return reported(gemm(&arranged, &plan))


cdef extern tw_status c_matmul_stack(
    Format format, ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k,
    const void* a, ptrdiff_t a_item, ptrdiff_t a_row, ptrdiff_t a_col,
    const void* b, ptrdiff_t b_item, ptrdiff_t b_row, ptrdiff_t b_col,
    void* c, ptrdiff_t c_item, ptrdiff_t c_row, ptrdiff_t c_col,
    const void* bias, tw_activation activation,
) noexcept nogil:
    cdef Strided left = Strided(a, a_item, a_row, a_col), right = Strided(b, b_item, b_row, b_col)
    cdef Strided out = Strided(c, c_item, c_row, c_col), addend = Strided(bias, 0, 0, 1)
    return multiply(format, count, m, n, k, &left, &right, NULL, &out, &addend, 1, 1, activation)


cdef extern tw_status c_matmul(
    Format format, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const void* a, ptrdiff_t a_row,
    ptrdiff_t a_col, const void* b, ptrdiff_t b_row, ptrdiff_t b_col, void* c, ptrdiff_t c_row,
    ptrdiff_t c_col, const void* bias, tw_activation activation,
) noexcept nogil:
    return c_matmul_stack(
        format, 1, m, n, k, a, 0, a_row, a_col, b, 0, b_row, b_col, c, 0, c_row, c_col, bias,
        activation,
    )


cdef inline tw_status multiply_by_panels(
    Format format, ptrdiff_t m, const void* a, ptrdiff_t a_row, ptrdiff_t a_col, const Packed* b,
    void* c, ptrdiff_t c_row, ptrdiff_t c_col, const void* bias, tw_activation activation,
) noexcept nogil:
    cdef Strided left = Strided(a, 0, a_row, a_col), out = Strided(c, 0, c_row, c_col)
    cdef Strided absent = Strided(NULL, 0, 0, 0), addend = Strided(bias, 0, 0, 1)
    return multiply(format, 1, m, b.n, b.k, &left, &absent, b, &out, &addend, 1, 1, activation)


cdef extern tw_status c_matmul_packed(
    Format format, ptrdiff_t m, const void* a, ptrdiff_t a_row, ptrdiff_t a_col, const tw_packed* b,
    void* c, ptrdiff_t c_row, ptrdiff_t c_col, const void* bias, tw_activation activation,
) noexcept nogil:
    cdef const Packed* packed = <const Packed*>b
    if packed == NULL or packed.format == INT8 or not (
        packed.format == format or item_size(packed.format) < item_size(format)
    ):
        return fail(TW_INVALID_ARGUMENT, "b must come from tw_pack of the same or a narrower type")
    return multiply_by_panels(format, m, a, a_row, a_col, packed, c, c_row, c_col, bias, activation)


cdef extern tw_status c_pack(
    Format format, ptrdiff_t k, ptrdiff_t n, const void* b, ptrdiff_t b_row, ptrdiff_t b_col,
    tw_packed** packed,
) noexcept nogil:
    cdef Strided source = Strided(b, 0, b_row, b_col)
    cdef Matrix matrix = Matrix(<char*>b, in_bytes(b_row, format), in_bytes(b_col, format), format)
    cdef Packed* made = NULL
    cdef tw_status status = (
        check_target()
        or check_size("k", k)
        or check_size("n", n)
        or check_matrix("b", &source, 1, k, n)
        or check_array("packed", packed, 1)
        or reported(pack(&matrix, k, n, NULL, &made))
    )
    if status == TW_OK:
        packed[0] = <tw_packed*>made
    return status


cdef extern void tw_packed_free(tw_packed* packed) noexcept nogil:
    free_aligned(packed)


cdef tw_status new_quantized(ptrdiff_t k, ptrdiff_t n, Packed** made) noexcept nogil:
    cdef Py_ssize_t size = quantized_bytes(k, n)
    cdef char* memory = <char*>allocate_aligned(CACHE_LINE + size) if size >= 0 else NULL
    if memory == NULL:
        return reported(OUT_OF_MEMORY)
    made[0] = <Packed*>memory
    made[0][0] = Packed(k, n, INT8, memory + CACHE_LINE, 0)
    return TW_OK


cdef tw_status hand_over(
    Packed* made, Status filling, const char* rule, tw_quantized** quantized
) noexcept nogil:
    if filling != OK:
        free_aligned(made)
        return fail(TW_INVALID_ARGUMENT, "%s", rule)
    quantized[0] = <tw_quantized*>made
    return TW_OK


cdef extern tw_status c_quantize(
    Format format, ptrdiff_t k, ptrdiff_t n, const void* b, ptrdiff_t b_row, ptrdiff_t b_col,
    tw_quantized** quantized,
) noexcept nogil:
    cdef Strided source = Strided(b, 0, b_row, b_col)
    cdef Matrix matrix = Matrix(<char*>b, in_bytes(b_row, format), in_bytes(b_col, format), format)
    cdef Packed* made = NULL
    return (
        check_target()
        or check_size("k", k)
        or check_size("n", n)
        or check_matrix("b", &source, 1, k, n)
        or check_array("quantized", quantized, 1)
        or new_quantized(k, n, &made)
        or hand_over(made, quantize(made, &matrix, NULL), "b must be finite as floats", quantized)
    )


cdef extern tw_status tw_quantized_load(
    ptrdiff_t k, ptrdiff_t n, const int8_t* codes, const float* scales, tw_quantized** quantized
) noexcept nogil:
    cdef const char* rule = "codes must be from -127 to 127, and scales finite and not negative"
    cdef Packed* made = NULL
    return (
        check_size("k", k)
        or check_size("n", n)
        or check_array("codes", codes, capped_product(k, n))
        or check_array("scales", scales, capped_product(k, n))
        or check_array("quantized", quantized, 1)
        or new_quantized(k, n, &made)
        or hand_over(made, load_codes(made, codes, scales), rule, quantized)
    )


cdef tw_status check_quantized(const char* name, const tw_quantized* handle) noexcept nogil:
    """A caller with untyped pointers, such as ctypes, could pass a `tw_packed` by mistake."""
    if handle != NULL and (<const Packed*>handle).format != INT8:
        return fail(TW_INVALID_ARGUMENT, "%s must come from tw_quantize or tw_quantized_load", name)
    return check_array(name, handle, 1)


cdef extern tw_status tw_quantized_store(
    const tw_quantized* quantized, int8_t* codes, float* scales
) noexcept nogil:
    cdef const Packed* b = <const Packed*>quantized
    cdef Arrays arrays
    if check_quantized("quantized", quantized):
        return TW_INVALID_ARGUMENT
    arrays.count = 0
    add_array(&arrays, "codes", WRITTEN, codes, INT8, 2, [b.k, b.n])
    add_array(&arrays, "scales", WRITTEN, scales, FLOAT32, 2, [ceil_div(b.k, CODE_BLOCK), b.n])
    if check_arrays(&arrays):
        return TW_INVALID_ARGUMENT
    store_codes(b, codes, scales)
    return TW_OK


cdef extern void tw_quantized_free(tw_quantized* quantized) noexcept nogil:
    free_aligned(quantized)


cdef tw_status matmul_quantized(
    Format format, ptrdiff_t m, const void* a, ptrdiff_t a_row, ptrdiff_t a_col,
    const tw_quantized* b, void* c, ptrdiff_t c_row, ptrdiff_t c_col, const void* bias,
    tw_activation activation,
) noexcept nogil:
    return check_quantized("b", b) or multiply_by_panels(
        format, m, a, a_row, a_col, <const Packed*>b, c, c_row, c_col, bias, activation
    )


cdef extern tw_status tw_matmul_quantized_f16(
    ptrdiff_t m, const uint16_t* a, ptrdiff_t a_row, ptrdiff_t a_col, const tw_quantized* b,
    uint16_t* c, ptrdiff_t c_row, ptrdiff_t c_col, const uint16_t* bias, tw_activation activation,
) noexcept nogil:
    return matmul_quantized(FLOAT16, m, a, a_row, a_col, b, c, c_row, c_col, bias, activation)


cdef extern tw_status tw_matmul_quantized_bf16(
    ptrdiff_t m, const uint16_t* a, ptrdiff_t a_row, ptrdiff_t a_col, const tw_quantized* b,
    uint16_t* c, ptrdiff_t c_row, ptrdiff_t c_col, const uint16_t* bias, tw_activation activation,
) noexcept nogil:
    return matmul_quantized(BFLOAT16, m, a, a_row, a_col, b, c, c_row, c_col, bias, activation)


cdef extern tw_status tw_matmul_quantized_f32(
    ptrdiff_t m, const float* a, ptrdiff_t a_row, ptrdiff_t a_col, const tw_quantized* b,
    float* c, ptrdiff_t c_row, ptrdiff_t c_col, const float* bias, tw_activation activation,
) noexcept nogil:
    return matmul_quantized(FLOAT32, m, a, a_row, a_col, b, c, c_row, c_col, bias, activation)


cdef inline Strided column_major(const void* x, ptrdiff_t leading, char trans) noexcept nogil:
    return Strided(x, 0, 1, leading) if is_plain(trans) else Strided(x, 0, leading, 1)


cdef inline tw_status blas_gemm(
    Format format, char trans_a, char trans_b, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k,
    const void* alpha, const void* a, ptrdiff_t lda, const void* b, ptrdiff_t ldb, const void* beta,
    void* c, ptrdiff_t ldc,
) noexcept nogil:
    cdef int position = bad_gemm_argument(trans_a, trans_b, m, n, k, lda, ldb, ldc)
    cdef Strided left = column_major(a, lda, trans_a), right = column_major(b, ldb, trans_b)
    cdef Strided out = column_major(c, ldc, b"N")
    cdef FloatMode callers
    cdef tw_status status
    if position:
        return fail(TW_INVALID_ARGUMENT, "%s", gemm_rule(position))
    # The caller's mode could take a subnormal alpha or beta for 0, so they are read in ours.
    callers = enter_float_mode()
    status = multiply(
        format, 1, m, n, k, &left, &right, NULL, &out, &out, widened(alpha, format),
        widened(beta, format), TW_ACTIVATION_NONE,
    )
    leave_float_mode(callers)
    return status


cdef inline double widened(const void* number, Format format) noexcept nogil:
    return (<volatile float*>number)[0] if format == FLOAT32 else (<volatile double*>number)[0]


cdef extern tw_status tw_sgemm(
    char trans_a, char trans_b, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, float alpha,
    const float* a, ptrdiff_t lda, const float* b, ptrdiff_t ldb, float beta,
    float* c, ptrdiff_t ldc,
) noexcept nogil:
    return blas_gemm(FLOAT32, trans_a, trans_b, m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc)


cdef extern tw_status tw_dgemm(
    char trans_a, char trans_b, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, double alpha,
    const double* a, ptrdiff_t lda, const double* b, ptrdiff_t ldb, double beta,
    double* c, ptrdiff_t ldc,
) noexcept nogil:
    return blas_gemm(FLOAT64, trans_a, trans_b, m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc)
