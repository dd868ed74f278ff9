"""Describes NumPy arrays of real numbers to the drivers of the row functions and of attention.

Shapes are checked here, since in Python that takes several times as long as a small call.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, sqrt

from math.matrix cimport Matrix
from rows.problem cimport (
    LAYER_NORM, LOG_SOFTMAX, LOG_SUMS, MASK, MAX_AXES, MAX_HEAD_SIZE, MAX_KEYS, MEAN, NORM, OUT,
    RMS_NORM, SOFTMAX, SUM, AttentionProblem, K, Q, RowAxis, RowFunction, RowProblem, V, Vector,
    add_axis, attention_sizes, choose_sheets, real_bytes, reduces, row_sizes, run_attention,
    run_rows,
)
from runtime cimport Status, Watch
from runtime.formats cimport BOOL, FLOAT32, FLOAT64, SWAPPED, Format
from tilewise._native.runtime cimport (
    check_status, empty_like, format_of, holds_floats, watch_signals,
)
from tilewise._tiling.attention cimport AttentionPlan, box_AttentionSizes
from tilewise._tiling.rows cimport RowPlan, box_RowSizes

cnp.import_array()

KEY_LIMIT, HEAD_SIZE_LIMIT = MAX_KEYS, MAX_HEAD_SIZE

cdef enum:
    # Below this many elements, getting the GIL back would take far longer than the work.
    HOLD_GIL_BELOW = 4096

cdef dict FUNCTIONS = {
    "sum": SUM, "mean": MEAN, "norm": NORM, "softmax": SOFTMAX, "log_softmax": LOG_SOFTMAX,
    "layer_norm": LAYER_NORM, "rms_norm": RMS_NORM,
}


cdef tuple shape_of(cnp.ndarray array):
    return (<object>array).shape


cdef (char*, char*) bounds_of(cnp.ndarray array) noexcept:
    cdef char* low = cnp.PyArray_BYTES(array)
    cdef char* high = low + cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t reach
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        reach = (cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


cdef bint may_overlap(cnp.ndarray a, cnp.ndarray b) noexcept:
    if b is None:
        return False
    cdef (char*, char*) first = bounds_of(a), second = bounds_of(b)
    return first[0] < second[1] and second[0] < first[1]


cdef Format result_format(str name, cnp.ndarray array) except -1:
    cdef Format format = format_of(array)
    if format > FLOAT64 or not cnp.PyArray_ISWRITEABLE(array):
        raise TypeError(f"{name} must be a writable array of floats")
    return format


cdef Vector parameter(str name, cnp.ndarray array, Py_ssize_t length) except *:
    if array is None:
        return Vector(NULL, 0, 0)
    if cnp.PyArray_NDIM(array) != 1 or cnp.PyArray_DIM(array, 0) != length:
        raise ValueError(f"{name} must have shape ({length},), got {shape_of(array)}")
    return Vector(cnp.PyArray_BYTES(array), cnp.PyArray_STRIDE(array, 0), format_of(array))


cdef int check_precision(str name, cnp.ndarray array, Format out) except -1:
    if result_format(name, array) != (FLOAT64 if out == FLOAT64 else FLOAT32):
        raise TypeError(f"{name} must have dtype float{8 * real_bytes(out)}")
    return 0


@cython.final
@cython.no_gc
@cython.freelist(2)
@cython.auto_pickle(False)
cdef class RowCall:
    """A function of the rows of `x` along `axis`. `write_to` comes before `sizes` and `run`."""

    cdef RowProblem problem
    cdef cnp.ndarray x, weight, bias, out, means, scales
    cdef int axis

    def __init__(
        self, str function, cnp.ndarray x not None, int axis, cnp.ndarray weight=None,
        cnp.ndarray bias=None, double eps=0,
    ):
        self.read(function, x, axis, weight, bias, eps)

    cdef int read(
        self, str function, cnp.ndarray x, int axis, cnp.ndarray weight, cnp.ndarray bias,
        double eps,
    ) except -1:
        cdef RowProblem* problem = &self.problem
        cdef int ndim = cnp.PyArray_NDIM(x)
        if not -ndim <= axis < ndim:
            raise ValueError(f"x must have an axis {axis}, got shape {shape_of(x)}")
        self.x, self.weight, self.bias = x, weight, bias
        self.axis = axis + ndim if axis < 0 else axis
        problem.function, problem.eps = <RowFunction><int>FUNCTIONS[function], eps
        problem.length = cnp.PyArray_DIM(x, self.axis)
        problem.x = Matrix(cnp.PyArray_BYTES(x), 0, cnp.PyArray_STRIDE(x, self.axis), format_of(x))
        problem.weight = parameter("weight", weight, problem.length)
        problem.bias = parameter("bias", bias, problem.length)
        return 0

    def write_to(self, cnp.ndarray out not None, cnp.ndarray means=None, cnp.ndarray scales=None):
        """Returns whether that is safe, which it is not if `out` overlaps an input.

        A reduction's `out` may keep the axis, with a length of 1.
        """
        return self.aim(out, means, scales)

    cdef bint aim(self, cnp.ndarray out, cnp.ndarray means, cnp.ndarray scales) except -1:
        cdef RowProblem* problem = &self.problem
        cdef int ndim = cnp.PyArray_NDIM(self.x), axis, own
        cdef bint is_reduction = reduces(problem.function)
        cdef bint drops = is_reduction and cnp.PyArray_NDIM(out) == ndim - 1
        cdef bint is_in_place = not is_reduction
        cdef Py_ssize_t extent, step, rows = 1
        problem.out = Matrix(cnp.PyArray_BYTES(out), 0, 0, result_format("out", out))
        problem.ndim = 0
        for axis in range(ndim - 1, -1, -1):
            if drops and axis == self.axis:
                continue
            own = axis - (drops and axis > self.axis)
            extent = 1 if is_reduction and axis == self.axis else cnp.PyArray_DIM(self.x, axis)
            if cnp.PyArray_NDIM(out) != ndim - drops or cnp.PyArray_DIM(out, own) != extent:
                raise ValueError(f"out has shape {shape_of(out)}, and x {shape_of(self.x)}")
            step = cnp.PyArray_STRIDE(out, own)
            is_in_place &= extent == 1 or step == cnp.PyArray_STRIDE(self.x, axis)
            if axis == self.axis:
                problem.out.column_step = step
            else:
                add_axis(problem, RowAxis(
                    extent, cnp.PyArray_STRIDE(self.x, axis), step,
                    0 if means is None and scales is None else rows,
                ))
                rows *= extent
        choose_sheets(problem)
        problem.means = self.statistic("means", means, rows)
        problem.scales = self.statistic("scales", scales, rows)
        if problem.length == 0 and not is_reduction and means is None and scales is None:
            problem.rows.extent = 0
        self.out, self.means, self.scales = out, means, scales
        is_in_place &= problem.out.data == problem.x.data and problem.out.format == problem.x.format
        return not (
            may_overlap(out, self.weight) or may_overlap(out, self.bias)
            or (not is_in_place and may_overlap(out, self.x))
        )

    cdef char* statistic(self, str name, cnp.ndarray array, Py_ssize_t rows) except? NULL:
        if array is None:
            return NULL
        check_precision(name, array, self.problem.out.format)
        if cnp.PyArray_SIZE(array) != rows or not cnp.PyArray_IS_C_CONTIGUOUS(array):
            raise ValueError(f"{name} must be contiguous, with {rows} elements")
        return cnp.PyArray_BYTES(array)

    @property
    def sizes(self):
        return box_RowSizes(row_sizes(&self.problem))

    def run(self, RowPlan plan not None):
        """Returns `out`, or its one number if it has no axes."""
        cdef Watch watch
        cdef Status status
        if 0 < cnp.PyArray_SIZE(self.x) < HOLD_GIL_BELOW:
            status = run_rows(&self.problem, &plan.value)
        else:
            watch = watch_signals()
            self.problem.watch = &watch
            with nogil:
                status = run_rows(&self.problem, &plan.value)
        check_status(status)
        return self.out if cnp.PyArray_NDIM(self.out) else self.out[()]


cdef bint is_ordinary(array) noexcept:
    """A bare, C-ordered array of one of NumPy's own floats or bfloat16."""
    return (
        type(array) is cnp.ndarray and cnp.PyArray_IS_C_CONTIGUOUS(array)
        and cnp.PyArray_ISNOTSWAPPED(array) and holds_floats(array)
    )


def ordinary_call(str function, x, axis, keepdims=False, weight=None, bias=None, eps=0.0):
    """A call into a new array, or None for arguments that need the API's slower checks."""
    cdef cnp.npy_intp shape[MAX_AXES]
    cdef int ndim, rank = 0, i
    cdef RowCall call
    if not (is_ordinary(x) and type(axis) is int and type(keepdims) is bool and type(eps) is float):
        return None
    if not ((weight is None or is_ordinary(weight)) and (bias is None or is_ordinary(bias))):
        return None
    ndim = cnp.PyArray_NDIM(x)
    if not (-ndim <= axis < ndim and 0 <= <double>eps < INFINITY):
        return None
    call = RowCall.__new__(RowCall)
    call.read(function, x, axis, weight, bias, eps)
    for i in range(ndim):
        if i != call.axis or not reduces(call.problem.function):
            shape[rank] = cnp.PyArray_DIM(x, i)
            rank += 1
        elif keepdims:
            shape[rank] = 1
            rank += 1
    call.aim(empty_like(x, rank, shape), None, None)
    return call


cdef Py_ssize_t extent_of(cnp.ndarray array, int from_end) noexcept:
    cdef int axis = cnp.PyArray_NDIM(array) - from_end
    return cnp.PyArray_DIM(array, axis) if axis >= 0 else 1


cdef Py_ssize_t step_of(cnp.ndarray array, int from_end) noexcept:
    if extent_of(array, from_end) == 1:
        return 0
    return cnp.PyArray_STRIDE(array, cnp.PyArray_NDIM(array) - from_end)


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class AttentionCall:
    """`shape` is the result's. `write_to` comes before `sizes` and `run`."""

    cdef AttentionProblem problem
    cdef tuple inputs, results
    cdef readonly tuple shape

    def __cinit__(
        self, cnp.ndarray q not None, cnp.ndarray k not None, cnp.ndarray v not None,
        cnp.ndarray mask, bint causal, scale,
    ):
        cdef AttentionProblem* problem = &self.problem
        cdef int ndim = max(cnp.PyArray_NDIM(q), cnp.PyArray_NDIM(k), cnp.PyArray_NDIM(v)), axis
        self.inputs = q, k, v, mask
        if min(cnp.PyArray_NDIM(q), cnp.PyArray_NDIM(k), cnp.PyArray_NDIM(v)) < 2:
            self.refuse("q, k and v must have at least 2 dimensions")
        problem.queries, problem.key_size = extent_of(q, 2), extent_of(q, 1)
        problem.keys, problem.value_size = extent_of(k, 2), extent_of(v, 1)
        if extent_of(k, 1) != problem.key_size:
            self.refuse("q and k must have the same last dimension")
        if extent_of(v, 2) != problem.keys:
            self.refuse("k and v must have the same number of keys")
        if problem.keys > MAX_KEYS or max(problem.key_size, problem.value_size) > MAX_HEAD_SIZE:
            self.refuse("k and v must have at most 2**30 keys, of at most 65536 elements")
        problem.causal, problem.ndim = causal, max(ndim - 3, 0)
        problem.scale = 1 / sqrt(max(problem.key_size, 1)) if scale is None else scale
        self.match_heads(extent_of(q, 3), extent_of(k, 3), extent_of(v, 3))
        shape = []
        for axis in range(problem.ndim):
            problem.axes[axis].extent = self.batch_extent(ndim - axis)
            shape.append(problem.axes[axis].extent)
        if ndim > 2:
            shape.append(problem.heads.extent)
        self.shape = (*shape, problem.queries, problem.value_size)
        self.place(Q, q, 0)
        self.place(K, k, 0)
        self.place(V, v, 0)
        if mask is not None:
            self.check_mask(mask, (*shape, problem.queries, problem.keys))
            self.place(MASK, mask, 0)

    cdef int refuse(self, str rule) except -1:
        q, k, v, _ = self.inputs
        raise ValueError(f"{rule}, got shapes {q.shape}, {k.shape} and {v.shape}")

    cdef int match_heads(self, Py_ssize_t q, Py_ssize_t k, Py_ssize_t v) except -1:
        cdef Py_ssize_t heads = q if q != 1 else k if k != 1 else v
        if heads and (k == 0 or v == 0 or heads % k or heads % v):
            self.refuse("the heads of k and of v must divide those of q")
        self.problem.heads.extent = heads
        self.problem.key_group = heads // k if heads else 1
        self.problem.value_group = heads // v if heads else 1
        return 0

    cdef Py_ssize_t batch_extent(self, int from_end) except -1:
        cdef Py_ssize_t extent = 1, own
        cdef int i
        for i in range(3):
            own = extent_of(self.inputs[i], from_end)
            if own != 1:
                if extent not in (1, own):
                    self.refuse("the batch dimensions of q, k and v must broadcast")
                extent = own
        return extent

    cdef int check_mask(self, cnp.ndarray mask, tuple scores) except -1:
        cdef int ndim = cnp.PyArray_NDIM(mask), i
        if format_of(mask) & ~SWAPPED > BOOL:
            raise TypeError(f"mask must hold booleans or floats, got {(<object>mask).dtype}")
        for i in range(1, ndim + 1):
            if i > len(scores) or extent_of(mask, i) not in (1, scores[len(scores) - i]):
                raise ValueError(f"mask must broadcast to shape {scores}, got {shape_of(mask)}")
        return 0

    cdef int place(self, int operand, cnp.ndarray array, int missing) except -1:
        """`missing` is 1 for an array that has no axis of columns."""
        cdef AttentionProblem* problem = &self.problem
        cdef int axis
        problem.operands[operand] = Matrix(
            cnp.PyArray_BYTES(array), step_of(array, 2 - missing),
            0 if missing else step_of(array, 1), format_of(array),
        )
        problem.heads.steps[operand] = step_of(array, 3 - missing)
        for axis in range(problem.ndim):
            problem.axes[axis].steps[operand] = step_of(array, problem.ndim + 3 - missing - axis)
        return 0

    def write_to(self, cnp.ndarray out not None, cnp.ndarray log_sums=None):
        """Returns whether that is safe, which it is not if `out` overlaps an input."""
        if shape_of(out) != self.shape:
            raise ValueError(f"out must have shape {self.shape}, got {shape_of(out)}")
        cdef Format format = result_format("out", out)
        self.place(OUT, out, 0)
        if log_sums is not None:
            check_precision("log_sums", log_sums, format)
            if shape_of(log_sums) != self.shape[:len(self.shape) - 1]:
                raise ValueError(f"log_sums has shape {shape_of(log_sums)}, and out {self.shape}")
            self.place(LOG_SUMS, log_sums, 1)
        elif self.problem.value_size == 0:
            self.problem.queries = 0
        self.results = out, log_sums
        for array in self.inputs:
            if may_overlap(out, array):
                return False
        return True

    @property
    def sizes(self):
        return box_AttentionSizes(attention_sizes(&self.problem))

    def run(self, AttentionPlan plan not None):
        cdef Watch watch = watch_signals()
        cdef Status status
        self.problem.watch = &watch
        with nogil:
            status = run_attention(&self.problem, &plan.value)
        check_status(status)
