# A transposed convolution as plain ones.
#
# Along an axis, outputs that are a stride apart are reached by the same taps. They are a phase: a
# convolution of x with those taps, last first, at a stride of 1.

from conv.problem cimport AXES, ConvAxis, ConvProblem
from tiling.arithmetic cimport ceil_div
from tiling.conv cimport common_divisor


cdef inline Py_ssize_t period_of(const ConvAxis* axis) noexcept nogil:
    """From one tap of a phase to the next."""
    return axis.stride // common_divisor(axis.stride, axis.dilation)


cdef inline Py_ssize_t count_phases(const ConvAxis* axis) noexcept nogil:
    """Those that have a tap. If that is less than the stride, the others get only the bias."""
    return min(axis.taps, period_of(axis))


cdef inline void take_phase(ConvProblem* p, int which, Py_ssize_t first_tap) noexcept nogil:
    cdef ConvAxis* axis = &p.axes[which]
    cdef Py_ssize_t period = period_of(axis), stride = axis.stride
    cdef Py_ssize_t taps = ceil_div(axis.taps - first_tap, period)
    cdef Py_ssize_t last_tap = first_tap + (taps - 1) * period
    cdef Py_ssize_t reached = last_tap * axis.dilation - axis.padding  # from input 0
    cdef Py_ssize_t first_output = (reached % stride + stride) % stride
    axis.outputs = ceil_div(max(axis.outputs - first_output, 0), stride)
    axis.padding = (reached - first_output) // stride
    axis.dilation //= stride // period
    axis.taps, axis.stride = taps, 1
    p.weights.data += last_tap * axis.weight_step
    axis.weight_step *= -period if taps > 1 else 0
    if axis.outputs:
        p.out.data += first_output * axis.out_step
    axis.out_step *= stride if axis.outputs > 1 else 1


cdef inline void take_largest_phase(ConvProblem* p) noexcept nogil:
    """One with as many taps and as many outputs as any has."""
    cdef Py_ssize_t outputs
    cdef int axis
    for axis in range(AXES):
        outputs = ceil_div(p.axes[axis].outputs, p.axes[axis].stride)
        take_phase(p, axis, 0)
        p.axes[axis].outputs = outputs
