"""The native calls of the row functions and of attention."""

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.stdlib cimport llabs

from rows.call cimport RowViews, state_attention, state_rows
from rows.problem cimport (
    CUMSUM, LAYER_NORM, LOG_SOFTMAX, LOG_SUMS, LOGSUMEXP, MASK, MAX_HEAD_SIZE, MAX_KEYS, MEAN,
    MOST_INNER, NORM, OPERANDS, OUT, RMS_NORM, SOFTMAX, STD, SUM, VAR, AttentionProblem, K, Q,
    RowFunction, RowProblem, V, attention_sizes, is_summed, reduces, row_sizes, run_attention,
    run_rows,
)
from runtime cimport Status, Watch, allocate_aligned, free_aligned
from runtime.formats cimport BOOL, Format, float_for, is_float, item_size, widened
from runtime.view cimport View, broadcast_size, broadcasts_to, element_count, same_layout, size_at
from tilewise._native.calls cimport Call
from tilewise._native.runtime cimport check_status, dtype_of, format_of_dtype, shape_of
from tilewise._tiling.attention cimport AttentionPlan, box_AttentionSizes
from tilewise._tiling.rows cimport RowPlan, box_RowSizes
from tiling.rows cimport SHORT_ROW

import reprlib

cnp.import_array()

cdef extern from *:
    int leading_zeros "__builtin_clzll"(uint64_t bits)
    bint PyIndex_Check(value)
    Py_ssize_t PyNumber_AsSsize_t(value, void* error) except? -1

cdef enum:
    # Below this many elements, getting the GIL back would take far longer than the work.
    HOLD_GIL_BELOW = 4096

cdef dict FUNCTIONS = {
    "sum": SUM, "mean": MEAN, "norm": NORM, "var": VAR, "std": STD, "logsumexp": LOGSUMEXP,
    "cumsum": CUMSUM, "softmax": SOFTMAX, "log_softmax": LOG_SOFTMAX, "layer_norm": LAYER_NORM,
    "rms_norm": RMS_NORM,
}


cdef inline uint64_t bit(int axis) noexcept:
    """A set of axes has a bit for each."""
    return <uint64_t>1 << axis


cdef inline int last_of(uint64_t axes) noexcept:
    return 63 - leading_zeros(axes)


cdef int checked_axis(axis, int ndim, RowFunction function) except -1:
    if type(axis) is bool or not PyIndex_Check(axis):
        others = ", a tuple of integers or None" if reduces(function) else ""
        raise TypeError(f"axis must be an integer{others}, got {reprlib.repr(axis)}")
    cdef Py_ssize_t number = PyNumber_AsSsize_t(axis, NULL)  # clipped if it is too large
    if not -ndim <= number < ndim:
        raise ValueError(f"axis must be from {-ndim} to {ndim - 1}, got {axis}")
    return number + ndim if number < 0 else number


cdef int check_statistic(str name, const View* view, const View* rows, Format out) except -1:
    """It has a number in the working precision for each row along the last axis."""
    cdef tuple shape = shape_of(rows)[:rows.ndim - 1] + (1,)
    if view.format != widened(out) or shape_of(view) != shape:
        raise ValueError(f"{name} must have shape {shape} and dtype {dtype_of(widened(out))}")
    return 0


cdef uint64_t inner_axes(const View* x, uint64_t axes) noexcept:
    """The last of these axes, if they are tiny and the next can reduce them as it goes, which
    saves storing their results. It must be long, and be read in order of address."""
    cdef Py_ssize_t elements = 1
    cdef uint64_t inner = 0
    cdef int axis, other
    while axes and 0 < elements * x.shape[last_of(axes)] <= MOST_INNER:
        axis = last_of(axes)
        elements, inner, axes = elements * x.shape[axis], inner | bit(axis), axes ^ bit(axis)
    if not axes or x.shape[last_of(axes)] <= SHORT_ROW:
        return 0
    for other in range(x.ndim):
        if x.shape[other] > 1 and not inner & bit(other):
            if llabs(x.steps[other]) < llabs(x.steps[last_of(axes)]):
                return 0
    return inner


cdef void shape_partial(View* partial, const View* x, uint64_t axes, Format format) noexcept:
    """For x reduced along some axes: a dense array whose axes lie in memory in the order of x's."""
    cdef int i, j
    partial.format, partial.ndim = format, x.ndim
    for i in range(x.ndim):
        partial.shape[i] = 1 if axes & bit(i) else x.shape[i]
    for i in range(x.ndim):
        partial.steps[i] = item_size(format)
        for j in range(x.ndim):
            # Of two equals, the later is inside.
            if llabs(x.steps[j]) < llabs(x.steps[i]) + (j > i):
                partial.steps[i] *= partial.shape[j]


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class RowCall(Call):
    """A function of the rows of `x` along `axis`, with the dtype of `x` unless `dtype` names one.

    The work is done in float64 for a result of that dtype, and otherwise in float32. A norm also
    writes each row's mean and `1 / sqrt(variance + eps)`, if it is given both arrays.

    A reduction's `axis` may be a tuple or a list, or None for all. A sum, mean or norm of several
    has a pass for each, from the last to the first, so that zeros at the end of any change no bit.
    Then `sizes` is a list, with an entry for each pass, and so must the plan be.
    """

    cdef RowViews views
    cdef uint64_t axes
    cdef bint has_passes

    def __cinit__(
        self, str function, x, axis, bint keepdims=False, weight=None, bias=None, double eps=0,
        cnp.dtype dtype=None, double ddof=0, means=None, scales=None,
    ):
        cdef RowViews* views = &self.views
        views.function, views.eps = <RowFunction><int>FUNCTIONS[function], eps
        views.x, views.ddof = self.read("x", x), ddof
        if views.x.ndim == 0:
            raise ValueError("x must have at least 1 dimension, got a scalar")
        if reduces(views.function) and (axis is None or isinstance(axis, (tuple, list))):
            self.take_axes(range(views.x.ndim) if axis is None else axis)
        else:
            self.take_axis(axis)
        views.weight, views.bias = self.parameter("weight", weight), self.parameter("bias", bias)
        self.infer_shape(keepdims)
        cdef Format format = float_for(views.x.format if dtype is None else format_of_dtype(dtype))
        self.expect(format, cnp.PyArray_Check(x) and cnp.PyArray_ISFORTRAN(x))
        if means is not None and scales is not None:
            views.means = self.also_write("means", means)
            views.scales = self.also_write("scales", scales)
            check_statistic("means", views.means, views.x, format)
            check_statistic("scales", views.scales, views.x, format)
            if not same_layout(views.means, views.scales) or views.axis != views.x.ndim - 1:
                raise ValueError("means and scales must have one layout, and be of the last axis")

    cdef int take_axis(self, axis) except -1:
        self.views.axis = checked_axis(axis, self.views.x.ndim, self.views.function)
        if self.axes & bit(self.views.axis):
            raise ValueError(f"axis must name no axis twice, got {axis} again")
        self.axes |= bit(self.views.axis)
        return 0

    cdef int take_axes(self, axes) except -1:
        cdef RowViews* views = &self.views
        for axis in axes:
            self.take_axis(axis)
        if not self.axes:
            raise ValueError("axis must not be empty")
        cdef uint64_t long_axes = self.long_axes()
        if is_summed(views.function) and long_axes & (long_axes - 1):
            self.has_passes = True
        else:
            views.axis = last_of(long_axes & -long_axes)
            views.inner = long_axes ^ bit(views.axis)
        return 0

    cdef uint64_t long_axes(self) noexcept:
        """Those to reduce whose size is not 1, or any one if there is no such axis."""
        cdef uint64_t axes = 0
        cdef int axis
        for axis in range(self.views.x.ndim):
            if self.views.x.shape[axis] != 1:
                axes |= self.axes & bit(axis)
        return axes or bit(self.views.axis)

    cdef const View* parameter(self, str name, operand) except? NULL:
        cdef const View* view = self.read_optional(name, operand)
        cdef Py_ssize_t length = self.views.x.shape[self.views.axis]
        if view != NULL and (view.ndim != 1 or view.shape[0] != length):
            raise ValueError(f"{name} must have shape ({length},), got {shape_of(view)}")
        return view

    cdef bint is_reduced(self, int axis) noexcept:
        return reduces(self.views.function) and self.axes & bit(axis) != 0

    cdef void infer_shape(self, bint keepdims) noexcept:
        cdef View* result = self.result
        cdef int axis
        for axis in range(self.views.x.ndim):
            if keepdims or not self.is_reduced(axis):
                result.shape[result.ndim] = 1 if self.is_reduced(axis) else self.views.x.shape[axis]
                result.ndim += 1

    cdef bint may_replace(self, const View* input) noexcept:
        return input == self.views.x and not reduces(self.views.function)

    cdef const View* with_every_axis(self, View* room) noexcept:
        """The result, with a step for each axis of x."""
        cdef int axis, kept = 0
        if self.result.ndim == self.views.x.ndim:
            return self.result
        room.data, room.format, room.ndim = self.result.data, self.result.format, self.views.x.ndim
        for axis in range(room.ndim):
            room.steps[axis] = 0 if self.is_reduced(axis) else self.result.steps[kept]
            kept += not self.is_reduced(axis)
        return room

    cdef list each_pass(self, plans, Watch* watch):
        """Runs the passes, or with no plans gives their sizes."""
        cdef RowViews views = self.views
        cdef RowProblem problem
        cdef View room
        cdef View[2] partials  # a pass reads one and writes the other
        cdef View* partial
        cdef uint64_t left = self.long_axes()
        cdef int number = 0
        cdef list sizes = []
        partials[0].data = partials[1].data = NULL
        try:
            while left:
                views.inner = inner_axes(views.x, left)
                views.axis, views.out = last_of(left ^ views.inner), self.with_every_axis(&room)
                left ^= views.inner | bit(views.axis)
                if left:
                    views.out = partial = &partials[number % 2]
                    shape_partial(partial, views.x, self.axes ^ left, widened(self.result.format))
                    if plans is not None and partial.data == NULL:
                        partial.data = allocate_like(partial)
                state_rows(&problem, &views, watch)
                if plans is None:
                    sizes.append(box_RowSizes(row_sizes(&problem)))
                else:
                    run_pass(&problem, plans[number], element_count(views.x))
                views.x, number = views.out, number + 1
        finally:
            free_aligned(partials[0].data)
            free_aligned(partials[1].data)
        return sizes

    cdef void state(self, RowProblem* problem, Watch* watch) noexcept:
        cdef RowViews views = self.views
        cdef View room
        views.out = self.with_every_axis(&room)
        state_rows(problem, &views, watch)

    @property
    def sizes(self):
        cdef RowProblem problem
        if self.has_passes:
            return self.each_pass(None, NULL)
        self.state(&problem, NULL)
        return box_RowSizes(row_sizes(&problem))

    cdef compute(self, plan, Watch* watch):
        cdef RowProblem problem
        if self.has_passes:
            self.each_pass(<list?>plan, watch)
        else:
            self.state(&problem, watch)
            run_pass(&problem, plan, element_count(self.views.x))


cdef char* allocate_like(const View* view) except NULL:
    """Later passes reuse it, so an empty axis, which their sums will fill, counts as 1."""
    cdef double size = item_size(view.format)
    cdef void* memory
    cdef int axis
    for axis in range(view.ndim):
        size *= max(view.shape[axis], 1)
    memory = allocate_aligned(<size_t>size) if size <= 2.0 ** 53 else NULL
    if memory == NULL:
        raise MemoryError("tilewise could not allocate a reduction's partial results")
    return <char*>memory


cdef int run_pass(const RowProblem* problem, plan, Py_ssize_t elements) except -1:
    cdef RowPlan tiling = <RowPlan?>plan
    cdef Status status
    if 0 < elements < HOLD_GIL_BELOW:
        return check_status(run_rows(problem, &tiling.value))
    with nogil:
        status = run_rows(problem, &tiling.value)
    return check_status(status)


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class AttentionCall(Call):
    """The arguments are those of `tilewise.attention`.

    `log_sums` takes the logarithm of each query's sum of `exp(score)`, or 0 if it sees no key, as
    in PyTorch. It has the result's shape, but with one column.
    """

    cdef const View* views[OPERANDS]
    cdef double scale
    cdef bint causal
    cdef readonly bint groups_heads  # whether k or v has several heads, yet fewer than the result

    def __cinit__(self, q, k, v, mask, bint causal, scale, log_sums=None):
        cdef const View** views = self.views
        views[Q], views[K], views[V] = self.read("q", q), self.read("k", k), self.read("v", v)
        views[MASK], views[OUT] = self.read_optional("mask", mask), self.result
        cdef Format format = float_for(views[Q].format)
        if not format == float_for(views[K].format) == float_for(views[V].format):
            raise TypeError(
                f"q, k and v must have one dtype, got {q.dtype}, {k.dtype} and {v.dtype}"
            )
        self.check_matrices()
        self.infer_shape()
        self.expect(format)
        if mask is not None:
            self.check_mask(views[MASK])
        if log_sums is not None:
            views[LOG_SUMS] = self.also_write("log_sums", log_sums)
            check_statistic("log_sums", views[LOG_SUMS], self.result, format)
        self.causal = causal
        self.scale = 1 / sqrt(max(size_at(views[Q], 1), 1)) if scale is None else scale

    cdef int refuse(self, str rule) except -1:
        q, k, v = shape_of(self.views[Q]), shape_of(self.views[K]), shape_of(self.views[V])
        raise ValueError(f"{rule}, got shapes {q}, {k} and {v}")

    cdef int check_matrices(self) except -1:
        cdef const View* k = self.views[K]
        cdef const View* v = self.views[V]
        if min(self.views[Q].ndim, k.ndim, v.ndim) < 2:
            self.refuse("q, k and v must have at least 2 dimensions")
        if size_at(k, 1) != size_at(self.views[Q], 1):
            self.refuse("q and k must have the same last dimension")
        if size_at(k, 2) != size_at(v, 2):
            self.refuse("k and v must have the same number of keys")
        if size_at(k, 2) > MAX_KEYS or max(size_at(k, 1), size_at(v, 1)) > MAX_HEAD_SIZE:
            self.refuse("k and v must have at most 2**30 keys, of at most 65536 elements")
        return 0

    cdef int infer_shape(self) except -1:
        cdef const View* q = self.views[Q]
        cdef const View* k = self.views[K]
        cdef const View* v = self.views[V]
        cdef Py_ssize_t* shape = self.result.shape
        cdef Py_ssize_t heads = size_at(q, 3), of_k = size_at(k, 3), of_v = size_at(v, 3)
        cdef int ndim = max(q.ndim, k.ndim, v.ndim), axis
        broadcast_size(&heads, of_k)
        broadcast_size(&heads, of_v)
        if heads and (of_k == 0 or of_v == 0 or heads % of_k or heads % of_v):
            self.refuse("the heads of k and of v must divide those of q")
        self.groups_heads = of_k not in (1, heads) or of_v not in (1, heads)
        for axis in range(ndim - 3):
            shape[axis] = size_at(q, ndim - axis)
            if not (
                broadcast_size(&shape[axis], size_at(k, ndim - axis))
                and broadcast_size(&shape[axis], size_at(v, ndim - axis))
            ):
                self.refuse("the batch dimensions of q, k and v must broadcast")
        if ndim > 2:
            shape[ndim - 3] = heads
        self.result.ndim, shape[ndim - 2], shape[ndim - 1] = ndim, size_at(q, 2), size_at(v, 1)
        return 0

    cdef int check_mask(self, const View* mask) except -1:
        cdef View scores = self.result[0]
        scores.shape[scores.ndim - 1] = size_at(self.views[K], 2)
        if not is_float(mask.format) and mask.format != BOOL:
            raise TypeError(f"mask must hold booleans or floats, got {dtype_of(mask.format)}")
        if not broadcasts_to(mask, &scores):
            raise ValueError(
                f"mask must broadcast to shape {shape_of(&scores)}, got {shape_of(mask)}"
            )
        return 0

    @property
    def sizes(self):
        cdef AttentionProblem problem
        state_attention(&problem, self.views, self.scale, self.causal, NULL)
        return box_AttentionSizes(attention_sizes(&problem))

    cdef compute(self, plan, Watch* watch):
        cdef AttentionPlan tiling = <AttentionPlan?>plan
        cdef AttentionProblem problem
        cdef Status status
        state_attention(&problem, self.views, self.scale, self.causal, watch)
        with nogil:
            status = run_attention(&problem, &tiling.value)
        check_status(status)
