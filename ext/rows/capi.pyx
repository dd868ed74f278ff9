"""The C API's row functions and attention: checks the arguments and states the driver's problem."""

from libc.math cimport isfinite
from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from capi.checks cimport (
    MAX_EXTENT, Buffer, capped_product, check_all_apart, check_array, check_range, check_size,
    check_target, fail, reported,
)
from math.matrix cimport Matrix
from rows.problem cimport (
    LAYER_NORM, LOG_SOFTMAX, MASK, MAX_HEAD_SIZE, MAX_KEYS, OPERANDS, OUT, RMS_NORM, SOFTMAX, SUM,
    AttentionProblem, K, Q, RowAxis, RowFunction, RowProblem, V, Vector, add_axis, attention_sizes,
    choose_sheets, row_sizes, run_attention, run_rows,
)
from runtime cimport this_machine
from runtime.formats cimport BOOL, Format, item_size
from tilewise_c cimport (
    TW_INVALID_ARGUMENT, TW_MASK_ADDITIVE, TW_MASK_BOOLEAN, TW_MASK_NONE, TW_OK, tw_mask, tw_status,
)
from tiling.attention cimport AttentionPlan, plan_attention
from tiling.rows cimport RowPlan, plan_rows


cdef tw_status check_and_run(
    Format format, RowFunction function, const void* x, const void* weight, const void* bias,
    void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner, double eps,
) noexcept nogil:
    cdef ptrdiff_t item = item_size(format), written = 1 if function == SUM else length
    cdef ptrdiff_t rows = capped_product(outer, inner)
    cdef ptrdiff_t inputs = capped_product(rows, length), outputs = capped_product(rows, written)
    cdef RowProblem problem
    cdef RowPlan plan
    cdef Buffer[4] buffers = [
        Buffer("y", y, outputs * item, True),
        Buffer("x", x, 0 if x == y and function != SUM else inputs * item, False),
        Buffer("weight", weight, length * item if weight != NULL else 0, False),
        Buffer("bias", bias, length * item if bias != NULL else 0, False),
    ]
    cdef tw_status status = (
        check_array("x", x, inputs) or check_array("y", y, outputs) or check_all_apart(buffers, 4)
    )
    if status != TW_OK or outputs == 0:
        return status
    problem.function, problem.length, problem.eps, problem.ndim = function, length, eps, 0
    problem.x = Matrix(<char*>x, 0, inner * item, format)
    problem.out = Matrix(<char*>y, 0, inner * item, format)
    problem.weight = Vector(<const char*>weight, item, format)
    problem.bias = Vector(<const char*>bias, item, format)
    problem.means, problem.scales, problem.watch = NULL, NULL, NULL
    add_axis(&problem, RowAxis(outer, length * inner * item, written * inner * item, 0))
    add_axis(&problem, RowAxis(inner, item, item, 0))
    choose_sheets(&problem)
    plan = plan_rows(row_sizes(&problem), this_machine())
    return reported(run_rows(&problem, &plan))


cdef tw_status along_axis(
    Format format, RowFunction function, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length,
    ptrdiff_t inner,
) noexcept nogil:
    return (
        check_target() or check_size("outer", outer) or check_size("length", length)
        or check_size("inner", inner)
        or check_and_run(format, function, x, NULL, NULL, y, outer, length, inner, 0)
    )


cdef tw_status norm(
    Format format, RowFunction function, const void* x, const void* weight, const void* bias,
    void* y, ptrdiff_t rows, ptrdiff_t length, double eps,
) noexcept nogil:
    if not (isfinite(eps) and eps >= 0):
        return fail(TW_INVALID_ARGUMENT, "eps must be finite and at least 0, got %g", eps)
    return (
        check_target() or check_size("rows", rows) or check_size("length", length)
        or check_and_run(format, function, x, weight, bias, y, rows, length, 1, eps)
    )


cdef extern tw_status c_sum(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner
) noexcept nogil:
    return along_axis(format, SUM, x, y, outer, length, inner)


cdef extern tw_status c_softmax(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner
) noexcept nogil:
    return along_axis(format, SOFTMAX, x, y, outer, length, inner)


cdef extern tw_status c_log_softmax(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner
) noexcept nogil:
    return along_axis(format, LOG_SOFTMAX, x, y, outer, length, inner)


cdef extern tw_status c_layer_norm(
    Format format, const void* x, const void* weight, const void* bias, void* y, ptrdiff_t rows,
    ptrdiff_t length, double eps,
) noexcept nogil:
    return norm(format, LAYER_NORM, x, weight, bias, y, rows, length, eps)


cdef extern tw_status c_rms_norm(
    Format format, const void* x, const void* weight, void* y, ptrdiff_t rows, ptrdiff_t length,
    double eps,
) noexcept nogil:
    return norm(format, RMS_NORM, x, weight, NULL, y, rows, length, eps)


# An operand of attention. Its extents are checked sizes, and its strides count elements.
cdef struct Heads:
    const char* name
    const void* data
    Format format
    ptrdiff_t batch, heads, rows, columns
    ptrdiff_t batch_stride, head_stride, row_stride


cdef Heads contiguous(
    const char* name, const void* data, Format format, ptrdiff_t batch, ptrdiff_t heads,
    ptrdiff_t capacity, ptrdiff_t rows, ptrdiff_t columns,
) noexcept nogil:
    cdef ptrdiff_t head = capped_product(capacity, columns)
    return Heads(
        name, data, format, batch, heads, rows, columns, capped_product(heads, head), head, columns
    )


cdef ptrdiff_t extent_of(const Heads* x) noexcept nogil:
    if x.batch == 0 or x.heads == 0 or x.rows == 0 or x.columns == 0:
        return 0
    return (
        capped_product(x.batch - 1, x.batch_stride) + capped_product(x.heads - 1, x.head_stride)
        + capped_product(x.rows - 1, x.row_stride) + x.columns
    )


cdef tw_status place(AttentionProblem* problem, const Heads* operands) noexcept nogil:
    cdef Buffer buffers[OPERANDS]
    cdef const Heads* x
    cdef ptrdiff_t extent, item
    cdef int i
    for i in range(OUT + 1):
        x = &operands[i]
        extent, item = extent_of(x), item_size(x.format)
        if check_array(x.name, x.data, extent):
            return TW_INVALID_ARGUMENT
        buffers[i] = Buffer(x.name, x.data, extent * item, i == OUT)
        if extent:
            problem.operands[i] = Matrix(<char*>x.data, x.row_stride * item, item, x.format)
            problem.heads.steps[i] = x.head_stride * item
            problem.axes[0].steps[i] = x.batch_stride * item
    return check_all_apart(buffers, OUT + 1)


cdef extern tw_status c_attention(
    Format format, const void* q, const void* k, const void* v, void* y, ptrdiff_t batch,
    ptrdiff_t heads, ptrdiff_t key_heads, ptrdiff_t queries, ptrdiff_t keys, ptrdiff_t capacity,
    ptrdiff_t key_size, ptrdiff_t value_size, double scale, int causal, tw_mask mask_kind,
    const void* mask, ptrdiff_t mask_batch, ptrdiff_t mask_head, ptrdiff_t mask_query,
) noexcept nogil:
    cdef AttentionProblem problem
    cdef AttentionPlan plan
    cdef Heads operands[OPERANDS]
    cdef tw_status status = (
        check_target() or check_size("batch", batch) or check_size("heads", heads)
        or check_size("key_heads", key_heads) or check_size("queries", queries)
        or check_range("keys", keys, 0, MAX_KEYS)
        or check_range("capacity", capacity, keys, MAX_EXTENT)
        or check_range("key_size", key_size, 0, MAX_HEAD_SIZE)
        or check_range("value_size", value_size, 0, MAX_HEAD_SIZE)
        or check_range("mask_kind", mask_kind, TW_MASK_NONE, TW_MASK_ADDITIVE)
        or check_size("mask_batch", mask_batch) or check_size("mask_head", mask_head)
        or check_size("mask_query", mask_query)
    )
    if status != TW_OK:
        return status
    if heads and (key_heads == 0 or heads % key_heads):
        return fail(TW_INVALID_ARGUMENT, "key_heads must divide %td, got %td", heads, key_heads)
    if not isfinite(scale):
        return fail(TW_INVALID_ARGUMENT, "scale must be finite, got %g", scale)
    operands[Q] = contiguous("q", q, format, batch, heads, queries, queries, key_size)
    operands[K] = contiguous("k", k, format, batch, key_heads, capacity, keys, key_size)
    operands[V] = contiguous("v", v, format, batch, key_heads, capacity, keys, value_size)
    operands[OUT] = contiguous("y", y, format, batch, heads, queries, queries, value_size)
    operands[MASK] = Heads(
        "mask", mask, BOOL if mask_kind == TW_MASK_BOOLEAN else format, batch, heads, queries,
        0 if mask_kind == TW_MASK_NONE else keys, mask_batch, mask_head, mask_query,
    )
    memset(&problem, 0, sizeof(problem))
    status = place(&problem, operands)
    if status != TW_OK or extent_of(&operands[OUT]) == 0:
        return status
    problem.queries, problem.keys = queries, keys
    problem.key_size, problem.value_size = key_size, value_size
    problem.key_group = problem.value_group = heads // key_heads
    problem.heads.extent, problem.axes[0].extent, problem.ndim = heads, batch, 1
    problem.scale, problem.causal = scale, causal != 0
    plan = plan_attention(attention_sizes(&problem), this_machine())
    return reported(run_attention(&problem, &plan))
