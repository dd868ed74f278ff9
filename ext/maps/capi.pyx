"""The C API's group norm: checks the arguments and states the driver's problem."""

from libc.math cimport isfinite
from libc.stddef cimport ptrdiff_t

from capi.checks cimport (
    MAX_EXTENT, READ, REPLACEABLE, WRITTEN, Arrays, add_array, check_arrays, check_range,
    check_size, check_target, fail, reported,
)
from maps.call cimport NormViews, state_norm
from maps.problem cimport NormProblem, norm_sizes, run_norm
from runtime cimport this_machine
from runtime.formats cimport Format
from runtime.view cimport element_count
from tilewise_c cimport TW_INVALID_ARGUMENT, TW_NCHW, TW_NHWC, TW_OK, tw_layout, tw_status
from tiling.maps cimport NormPlan, plan_norm


cdef extern tw_status c_group_norm(
    Format format, const void* x, const void* weight, const void* bias, void* y, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t pixels, ptrdiff_t groups, double eps, tw_layout layout,
) noexcept nogil:
    cdef int channel_axis = 2 if layout == TW_NHWC else 1
    cdef NormViews views = NormViews(
        NULL, NULL, channel_axis, groups, eps, NULL, NULL, NULL, NULL, NULL, NULL
    )
    cdef ptrdiff_t[3] shape = [images, pixels, pixels]
    cdef NormProblem problem
    cdef Arrays arrays
    cdef tw_status status = (
        check_target() or check_size("images", images) or check_size("channels", channels)
        or check_size("pixels", pixels) or check_range("groups", groups, 1, MAX_EXTENT)
        or check_range("layout", layout, TW_NCHW, TW_NHWC)
    )
    if status != TW_OK:
        return status
    if channels % groups:
        return fail(TW_INVALID_ARGUMENT, "groups must divide %td, got %td", channels, groups)
    if not (isfinite(eps) and eps >= 0):
        return fail(TW_INVALID_ARGUMENT, "eps must be finite and at least 0, got %g", eps)
    arrays.count, shape[channel_axis] = 0, channels
    views.x = add_array(&arrays, "x", REPLACEABLE, x, format, 3, shape)
    views.out = add_array(&arrays, "y", WRITTEN, y, format, 3, shape)
    if weight != NULL:
        views.weight = add_array(&arrays, "weight", READ, weight, format, 1, &channels)
    if bias != NULL:
        views.bias = add_array(&arrays, "bias", READ, bias, format, 1, &channels)
    status = check_arrays(&arrays)
    if status != TW_OK or element_count(views.out) == 0:
        return status
    state_norm(&problem, &views, NULL)
    cdef NormPlan plan = plan_norm(norm_sizes(&problem), this_machine())
    return reported(run_norm(&problem, &plan))
