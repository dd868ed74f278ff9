"""The C API's row functions and attention: checks the arguments and states the driver's problem."""

from libc.math cimport isfinite
from libc.stddef cimport ptrdiff_t

from capi.checks cimport (
    MAX_EXTENT, READ, REPLACEABLE, WRITTEN, Arrays, add_array, check_arrays, check_range,
    check_size, check_target, fail, reported,
)
from rows.call cimport RowViews, state_attention, state_rows
from rows.problem cimport (
    CUMSUM, LAYER_NORM, LOG_SOFTMAX, LOG_SUMS, LOGSUMEXP, MASK, MAX_HEAD_SIZE, MAX_KEYS, MEAN, NORM,
    OPERANDS, OUT, RMS_NORM, SOFTMAX, SUM, VAR, AttentionProblem, K, Q, RowFunction, RowProblem, V,
    attention_sizes, reduces, row_sizes, run_attention, run_rows,
)
from runtime cimport this_machine
from runtime.formats cimport BOOL, Format
from runtime.view cimport View, element_count
from tilewise_c cimport (
    TW_INVALID_ARGUMENT, TW_MASK_ADDITIVE, TW_MASK_BOOLEAN, TW_MASK_NONE, TW_OK, tw_mask, tw_status,
)
from tiling.attention cimport AttentionPlan, plan_attention
from tiling.rows cimport RowPlan, plan_rows


cdef tw_status check_and_run(
    Format format, RowFunction function, const void* x, const void* weight, const void* bias,
    void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner, double eps, double ddof,
) noexcept nogil:
    cdef ptrdiff_t[3] shape = [outer, length, inner]
    cdef RowViews views = RowViews(function, 1, NULL, NULL, NULL, NULL, NULL, NULL, eps, ddof, 0)
    cdef RowProblem problem
    cdef Arrays arrays
    arrays.count = 0
    views.x = add_array(
        &arrays, "x", READ if reduces(function) else REPLACEABLE, x, format, 3, shape
    )
    shape[1] = 1 if reduces(function) else length
    views.out = add_array(&arrays, "y", WRITTEN, y, format, 3, shape)
    if weight != NULL:
        views.weight = add_array(&arrays, "weight", READ, weight, format, 1, &length)
    if bias != NULL:
        views.bias = add_array(&arrays, "bias", READ, bias, format, 1, &length)
    cdef tw_status status = check_arrays(&arrays)
    if status != TW_OK or element_count(views.out) == 0:
        return status
    state_rows(&problem, &views, NULL)
    cdef RowPlan plan = plan_rows(row_sizes(&problem), this_machine())
    return reported(run_rows(&problem, &plan))


cdef tw_status along_axis(
    Format format, RowFunction function, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length,
    ptrdiff_t inner, double ddof,
) noexcept nogil:
    return (
        check_target() or check_size("outer", outer) or check_size("length", length)
        or check_size("inner", inner)
        or check_and_run(format, function, x, NULL, NULL, y, outer, length, inner, 0, ddof)
    )


cdef tw_status norm(
    Format format, RowFunction function, const void* x, const void* weight, const void* bias,
    void* y, ptrdiff_t rows, ptrdiff_t length, double eps,
) noexcept nogil:
    if not (isfinite(eps) and eps >= 0):
        return fail(TW_INVALID_ARGUMENT, "eps must be finite and at least 0, got %g", eps)
    return (
        check_target() or check_size("rows", rows) or check_size("length", length)
        or check_and_run(format, function, x, weight, bias, y, rows, length, 1, eps, 0)
    )


cdef extern tw_status c_sum(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner
) noexcept nogil:
    return along_axis(format, SUM, x, y, outer, length, inner, 0)


cdef extern tw_status c_mean(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner
) noexcept nogil:
    return along_axis(format, MEAN, x, y, outer, length, inner, 0)


cdef extern tw_status c_norm(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner
) noexcept nogil:
    return along_axis(format, NORM, x, y, outer, length, inner, 0)


cdef extern tw_status c_logsumexp(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner
) noexcept nogil:
    return along_axis(format, LOGSUMEXP, x, y, outer, length, inner, 0)


cdef extern tw_status c_var(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner,
    double ddof,
) noexcept nogil:
    if not isfinite(ddof):
        return fail(TW_INVALID_ARGUMENT, "ddof must be finite, got %g", ddof)
    return along_axis(format, VAR, x, y, outer, length, inner, ddof)


cdef extern tw_status c_cumsum(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner
) noexcept nogil:
    return along_axis(format, CUMSUM, x, y, outer, length, inner, 0)


cdef extern tw_status c_softmax(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner
) noexcept nogil:
    return along_axis(format, SOFTMAX, x, y, outer, length, inner, 0)


cdef extern tw_status c_log_softmax(
    Format format, const void* x, void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner
) noexcept nogil:
    return along_axis(format, LOG_SOFTMAX, x, y, outer, length, inner, 0)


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


cdef extern tw_status c_attention(
    Format format, const void* q, const void* k, const void* v, void* y, ptrdiff_t batch,
    ptrdiff_t heads, ptrdiff_t key_heads, ptrdiff_t queries, ptrdiff_t keys, ptrdiff_t capacity,
    ptrdiff_t key_size, ptrdiff_t value_size, double scale, int causal, tw_mask mask_kind,
    const void* mask, ptrdiff_t mask_batch, ptrdiff_t mask_head, ptrdiff_t mask_query,
) noexcept nogil:
    cdef AttentionProblem problem
    cdef AttentionPlan plan
    cdef View* of[OPERANDS]
    cdef Arrays arrays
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
    arrays.count, of[MASK], of[LOG_SUMS] = 0, NULL, NULL
    of[Q] = add_array(&arrays, "q", READ, q, format, 4, [batch, heads, queries, key_size])
    of[K] = add_array(&arrays, "k", READ, k, format, 4, [batch, key_heads, capacity, key_size])
    of[V] = add_array(&arrays, "v", READ, v, format, 4, [batch, key_heads, capacity, value_size])
    of[K].shape[2] = of[V].shape[2] = keys  # the rest of the capacity is not read
    if mask_kind != TW_MASK_NONE and keys:
        of[MASK] = add_array(
            &arrays, "mask", READ, mask, BOOL if mask_kind == TW_MASK_BOOLEAN else format, 4,
            [batch, heads, queries, keys],
        )
        of[MASK].steps[0], of[MASK].steps[1], of[MASK].steps[2] = mask_batch, mask_head, mask_query
    of[OUT] = add_array(&arrays, "y", WRITTEN, y, format, 4, [batch, heads, queries, value_size])
    status = check_arrays(&arrays)
    if status != TW_OK or element_count(of[OUT]) == 0:
        return status
    state_attention(&problem, <const View**>of, scale, causal != 0, NULL)
    plan = plan_attention(attention_sizes(&problem), this_machine())
    return reported(run_attention(&problem, &plan))
