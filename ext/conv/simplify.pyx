"""Restates a convolution in its simplest form, and in the planner's terms."""

from conv.phases cimport take_largest_phase
from conv.problem cimport AXES, WIDTH, ConvAxis, ConvProblem, is_empty
from gemm.block cimport GemmKernels
from gemm.problem cimport FAMILY_gemm
from runtime cimport kernels_of
from runtime.formats cimport FLOAT64, Format, is_half, item_size, widened
from tiling.conv cimport AxisSizes, ConvSizes
from tiling.gemm_paths cimport Storage
from tiling.machine cimport CACHE_LINE

cdef enum:
    PAGE_BYTES = 4096


cdef inline bint is_plain(const ConvAxis* axis) noexcept nogil:
    """Whether each output reads the input at its own place, and no other."""
    return axis.taps == 1 and axis.stride == 1 and axis.padding == 0 and axis.outputs == axis.size


cdef bint merge_axes(ConvAxis* inner, const ConvAxis* outer) noexcept nogil:
    if not (is_plain(inner) and is_plain(outer)):
        return False
    if outer.x_step != inner.size * inner.x_step or outer.out_step != inner.size * inner.out_step:
        return False
    inner.size *= outer.size
    inner.outputs = inner.size
    return True


cdef void fold_axes(ConvProblem* p) noexcept nogil:
    """Merges or drops the axes that add nothing, and moves the others inwards."""
    cdef int kept = AXES, i
    cdef ConvAxis axis
    for i in reversed(range(AXES)):
        axis = p.axes[i]
        if axis.taps == 1:
            axis.dilation = 1
        if axis.outputs == 1 and not p.transposed:
            axis.stride = 1
        if is_plain(&axis) and axis.size == 1:
            continue
        if kept == AXES or not merge_axes(&p.axes[kept], &axis):
            kept -= 1
            p.axes[kept] = axis
    for i in range(kept):
        p.axes[i] = ConvAxis(1, 1, 1, 1, 1, 0, 0, 0, 0)


cdef inline Storage storage_of(
    Format format, Py_ssize_t row_step, Py_ssize_t column_step, Format real_format
) noexcept nogil:
    cdef Py_ssize_t size = item_size(format)
    return Storage(column_step == size, row_step == size, format == real_format, is_half(format))


cdef bint has_ordered_weights(const ConvProblem* p) noexcept nogil:
    """Whether those of an output are adjacent, in the order of the sum."""
    cdef Py_ssize_t step = item_size(p.weights.format)
    cdef int axis
    if p.inputs > 1 and p.weights.input_step != step:
        return False
    step *= p.inputs
    for axis in reversed(range(AXES)):
        if p.axes[axis].taps > 1 and p.axes[axis].weight_step != step:
            return False
        step *= p.axes[axis].taps
    return True


cdef extern ConvSizes tw_private_conv_simplify(ConvProblem* problem) noexcept nogil:
    cdef Format real_format = widened(problem.out.format)
    cdef ConvSizes sizes
    cdef ConvProblem p
    cdef const ConvAxis* axis
    cdef int i
    if is_empty(problem):  # any plan will do
        for i in range(AXES):
            problem.axes[i] = ConvAxis(1, 1, 1, 1, 1, 0, 0, 0, 0)
        problem.groups, problem.inputs, problem.outputs = 1, 0, 0
    fold_axes(problem)
    p = problem[0]
    if p.transposed:
        take_largest_phase(&p)
    sizes.reads_padding = sizes.transposed = p.transposed
    for i in range(AXES):
        axis = &p.axes[i]
        (&sizes.axes.images)[i] = AxisSizes(
            axis.outputs, axis.taps, axis.stride, axis.dilation, is_plain(axis)
        )
        if axis.padding or (
            (axis.outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation >= axis.size
        ):
            sizes.reads_padding = True
    sizes.groups, sizes.inputs, sizes.outputs = p.groups, p.inputs, max(p.outputs, 1)
    sizes.x = storage_of(p.x.format, p.axes[WIDTH].x_step, p.x.channel_step, real_format)
    sizes.gated = p.gate.data != NULL
    sizes.x_is_aligned = (<size_t>p.x.data | p.x.channel_step) % CACHE_LINE == 0
    sizes.x_collides = p.x.channel_step % PAGE_BYTES == 0
    sizes.out = storage_of(p.out.format, p.axes[WIDTH].out_step, p.out.channel_step, real_format)
    sizes.weights = storage_of(p.weights.format, p.weights.output_step, 0, real_format)
    sizes.weights.by_rows, sizes.packed_ahead = has_ordered_weights(&p), p.weights.in_panels
    sizes.shape = (<const GemmKernels*>kernels_of(FAMILY_gemm, real_format == FLOAT64)).shape
    return sizes
