# States a norm on strided views as the driver's problem, for Python's callers and for C's.

from maps.problem cimport MapAxis, NormParameters, NormProblem, PerChannel
from math.matrix cimport Matrix
from runtime cimport Watch
from runtime.formats cimport item_size
from runtime.view cimport View

# The first axis of x and out is the images. The axes after it but `channel_axis` are the pixels.
cdef struct NormViews:
    const View* x
    const View* out
    int channel_axis
    Py_ssize_t groups  # 0 for batch norm
    double eps
    const View* weight  # or NULL, like all that follow
    const View* bias
    const View* mean  # batch norm reads these two
    const View* variance
    const View* means  # group norm writes these two, which are contiguous
    const View* scales


cdef inline PerChannel per_channel(const View* view) noexcept nogil:
    if view == NULL:
        return PerChannel(NULL, 0, 0)
    return PerChannel(view.data, view.steps[0], view.format)


cdef inline NormParameters parameters_of(const NormViews* views) noexcept nogil:
    return NormParameters(
        per_channel(views.weight), per_channel(views.bias), per_channel(views.mean),
        per_channel(views.variance), views.eps,
    )


cdef inline MapAxis axis_of(const View* x, const View* out, int axis) noexcept nogil:
    return MapAxis(x.shape[axis], x.steps[axis], out.steps[axis])


cdef inline void append_axis(NormProblem* problem, MapAxis axis) noexcept nogil:
    """Joins it to the last one, if that steps over exactly the whole of it."""
    cdef MapAxis* last
    if axis.extent == 1:
        return
    if problem.ndim:
        last = &problem.axes[problem.ndim - 1]
        if last.x == axis.extent * axis.x and last.out == axis.extent * axis.out:
            axis.extent *= last.extent
            problem.ndim -= 1
    problem.axes[problem.ndim] = axis
    problem.ndim += 1


cdef inline void state_norm(
    NormProblem* problem, const NormViews* views, Watch* watch
) noexcept nogil:
    cdef const View* x = views.x
    cdef const View* out = views.out
    cdef MapAxis channels = axis_of(x, out, views.channel_axis)
    cdef MapAxis run = MapAxis(1, item_size(x.format), item_size(out.format))
    cdef int axis
    problem.images = axis_of(x, out, 0) if views.groups else MapAxis(1, 0, 0)
    problem.ndim = 0
    for axis in range(1 if views.groups else 0, x.ndim):
        if axis != views.channel_axis:
            append_axis(problem, axis_of(x, out, axis))
    if problem.ndim:
        problem.ndim -= 1
        run = problem.axes[problem.ndim]
    problem.x = Matrix(x.data, channels.x, run.x, x.format)
    problem.out = Matrix(out.data, channels.out, run.out, out.format)
    problem.channels, problem.pixels = channels.extent, run.extent
    problem.group = channels.extent // views.groups if views.groups else 0
    problem.parameters = parameters_of(views)
    problem.means = NULL if views.means == NULL else views.means.data
    problem.scales = NULL if views.scales == NULL else views.scales.data
    problem.watch = watch
