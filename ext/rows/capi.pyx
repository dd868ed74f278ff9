"""The C API's row functions and attention: checks the arguments and states the driver's problem."""

from libc.math cimport isfinite
from libc.stddef cimport ptrdiff_t

from capi.checks cimport (
    MAX_EXTENT, Buffer, capped_product, check_all_apart, check_array, check_range, check_size,
    check_target, fail, reported,
)
from rows.call cimport RowViews, state_attention, state_rows
from rows.problem cimport (
    LAYER_NORM, LOG_SOFTMAX, LOG_SUMS, MASK, MAX_HEAD_SIZE, MAX_KEYS, OPERANDS, OUT, RMS_NORM,
    SOFTMAX, SUM, AttentionProblem, K, Q, RowFunction, RowProblem, V, attention_sizes, row_sizes,
    run_attention, run_rows,
)
from runtime cimport this_machine
from runtime.formats cimport BOOL, Format, item_size
from runtime.view cimport View
from tilewise_c cimport (
    TW_INVALID_ARGUMENT, TW_MASK_ADDITIVE, TW_MASK_BOOLEAN, TW_MASK_NONE, TW_OK, tw_mask, tw_status,
)
from tiling.attention cimport AttentionPlan, plan_attention
from tiling.rows cimport RowPlan, plan_rows


cdef void view_dense(
    View* view, const void* data, Format format, int ndim, const ptrdiff_t* shape
) noexcept nogil:
    """Until `check_view`, the steps count elements, and are capped so as not to overflow."""
    cdef ptrdiff_t step = 1
    cdef int axis
    view.data, view.format, view.ndim = <char*>data, format, ndim
    for axis in reversed(range(ndim)):
        view.shape[axis], view.steps[axis] = shape[axis], step
        step = capped_product(step, shape[axis])


cdef tw_status check_view(const char* name, View* view, Buffer* buffer) noexcept nogil:
    """Also turns the steps into bytes, and describes the memory as that of an input."""
    cdef ptrdiff_t extent = 1, item = item_size(view.format)
    cdef bint is_empty = False
    cdef int axis
    for axis in range(view.ndim):
        extent += capped_product(view.shape[axis] - 1, view.steps[axis])
        is_empty |= view.shape[axis] == 0
        view.steps[axis] *= item
    buffer[0] = Buffer(name, view.data, 0 if is_empty else extent * item, False)
    return TW_OK if is_empty else check_array(name, view.data, extent)


cdef tw_status check_and_run(
    Format format, RowFunction function, const void* x, const void* weight, const void* bias,
    void* y, ptrdiff_t outer, ptrdiff_t length, ptrdiff_t inner, double eps,
) noexcept nogil:
    cdef ptrdiff_t[3] shape = [outer, length, inner]
    cdef View source, result, factors, terms
    cdef Buffer[4] buffers
    cdef RowProblem problem
    view_dense(&source, x, format, 3, shape)
    shape[1] = 1 if function == SUM else length
    view_dense(&result, y, format, 3, shape)
    view_dense(&factors, weight, format, 1, [0 if weight == NULL else length])
    view_dense(&terms, bias, format, 1, [0 if bias == NULL else length])
    cdef tw_status status = (
        check_view("x", &source, &buffers[1]) or check_view("y", &result, &buffers[0])
        or check_view("weight", &factors, &buffers[2]) or check_view("bias", &terms, &buffers[3])
    )
    buffers[0].is_written = True
    if x == y and function != SUM:  # in place
        buffers[1].size = 0
    status = status or check_all_apart(buffers, 4)
    if status != TW_OK or buffers[0].size == 0:
        return status
    cdef RowViews views = RowViews(
        function, 1, &source, &result, &factors, &terms, NULL, NULL, eps, 0
    )
    state_rows(&problem, &views, NULL)
    cdef RowPlan plan = plan_rows(row_sizes(&problem), this_machine())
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


cdef extern tw_status c_attention(
    Format format, const void* q, const void* k, const void* v, void* y, ptrdiff_t batch,
    ptrdiff_t heads, ptrdiff_t key_heads, ptrdiff_t queries, ptrdiff_t keys, ptrdiff_t capacity,
    ptrdiff_t key_size, ptrdiff_t value_size, double scale, int causal, tw_mask mask_kind,
    const void* mask, ptrdiff_t mask_batch, ptrdiff_t mask_head, ptrdiff_t mask_query,
) noexcept nogil:
    cdef AttentionProblem problem
    cdef AttentionPlan plan
    cdef View[OPERANDS] of
    cdef Buffer[OPERANDS] buffers
    cdef int operand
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
    view_dense(&of[Q], q, format, 4, [batch, heads, queries, key_size])
    view_dense(&of[K], k, format, 4, [batch, key_heads, capacity, key_size])
    view_dense(&of[V], v, format, 4, [batch, key_heads, capacity, value_size])
    view_dense(&of[OUT], y, format, 4, [batch, heads, queries, value_size])
    view_dense(
        &of[MASK], mask, BOOL if mask_kind == TW_MASK_BOOLEAN else format, 4,
        [batch, heads, queries, 0 if mask_kind == TW_MASK_NONE else keys],
    )
    of[K].shape[2] = of[V].shape[2] = keys  # the rest of the capacity is not read
    of[MASK].steps[0], of[MASK].steps[1], of[MASK].steps[2] = mask_batch, mask_head, mask_query
    status = (
        check_view("q", &of[Q], &buffers[Q]) or check_view("k", &of[K], &buffers[K])
        or check_view("v", &of[V], &buffers[V]) or check_view("mask", &of[MASK], &buffers[MASK])
        or check_view("y", &of[OUT], &buffers[OUT])
    )
    buffers[OUT].is_written = True
    status = status or check_all_apart(buffers, OUT + 1)
    if status != TW_OK or buffers[OUT].size == 0:
        return status
    cdef const View* views[OPERANDS]
    for operand in range(OPERANDS):
        views[operand] = &of[operand]
    views[LOG_SUMS] = NULL
    if mask_kind == TW_MASK_NONE or keys == 0:
        views[MASK] = NULL
    state_attention(&problem, views, scale, causal != 0, NULL)
    plan = plan_attention(attention_sizes(&problem), this_machine())
    return reported(run_attention(&problem, &plan))
