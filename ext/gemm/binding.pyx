"""The native call of matrix multiply, and packed matrices."""

cimport cython
cimport numpy as cnp

from gemm.call cimport Places, ProductViews, arrange_views, places_of
from gemm.problem cimport Arranged, Packed, gemm, pack, unpack
from math.matrix cimport Matrix
from runtime cimport Status, Watch, free_aligned
from runtime.formats cimport FLOAT32, FLOAT64, NO_FORMAT, SWAPPED, Format, is_float, widened
from runtime.view cimport View, broadcast_size, broadcasts_to, element_count, size_at
from tilewise._native.calls cimport Call
from tilewise._native.runtime cimport (
    check_status, dtype_of, format_of_dtype, shape_of, view_array, watch_signals,
)
from tilewise._tiling.gemm cimport GemmPlan
from tilewise._tiling.gemm_paths cimport box_Product

import numpy

cnp.import_array()

cdef enum:
    # Below this many multiply-adds, getting the GIL back would take longer than the work.
    HOLD_GIL_BELOW = 8192

cdef dict ACTIVATIONS = {  # as `tw_activation` numbers them
    None: 0, "relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4, "tanh": 5, "sigmoid": 6
}
cdef str FLOAT_NAMES = "float16, bfloat16, float32 or float64"


cpdef int activation_number(activation) except -1:
    number = ACTIVATIONS.get(activation) if isinstance(activation, str) else None
    if number is None:
        names = ", ".join(map(repr, ACTIVATIONS))
        raise ValueError(f"activation must be one of {names}; got {activation!r}")
    return number


@cython.final
cdef class PackedPanels:
    cdef Packed* packed

    def __cinit__(self, cnp.ndarray b not None):
        cdef View view
        view_array(&view, b)
        if view.ndim != 2:
            raise ValueError(f"b must have two dimensions, got shape {shape_of(&view)}")
        if not is_float(view.format):
            raise TypeError(f"b must hold {FLOAT_NAMES}, got {(<object>b).dtype}")
        cdef Matrix source = Matrix(view.data, view.steps[0], view.steps[1], view.format)
        cdef Watch watch = watch_signals()
        cdef Status status
        with nogil:
            status = pack(&source, view.shape[0], view.shape[1], &watch, &self.packed)
        check_status(status)

    def __dealloc__(self):
        free_aligned(self.packed)

    @property
    def shape(self):
        return self.packed.k, self.packed.n

    @property
    def dtype(self):
        return dtype_of(self.packed.format)

    def unpacked(self):
        cdef cnp.ndarray plain = numpy.empty(self.shape, self.dtype)
        cdef char* data = cnp.PyArray_BYTES(plain)
        with nogil:
            unpack(self.packed, data)
        return plain


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class ProductCall(Call):
    """activation(alpha * a @ b + beta * addend), with the shapes of `numpy.matmul`.

    The addend is either `bias`, with a value for each column of `b`, or `c`, which broadcasts to a
    matrix of the result. `b` may be packed. With `transposes_b`, a `b` that is not packed is a
    matrix that stands for its transpose. The result has NumPy's dtype, unless `dtype` names one.
    """

    cdef ProductViews views

    def __cinit__(
        self, a, b, bias=None, activation=None, bint transposes_b=False, c=None, double alpha=1,
        double beta=1, cnp.dtype dtype=None, bint is_fortran=False,
    ):
        cdef ProductViews* views = &self.views
        views.a, views.b, views.out = self.read("a", a), self.read("b", b), self.result
        views.alpha, views.beta = alpha, beta
        views.transposes_b = transposes_b and type(b) is not PackedPanels
        self.infer_shape()
        self.expect(self.promoted() if dtype is None else format_of_dtype(dtype), is_fortran)
        if activation is not None:
            views.activation = activation_number(activation)
        if bias is not None:
            self.read_bias(bias)
        elif c is not None:
            self.read_c(c)

    cdef int describe(self, View* view, operand, bint is_written) except -1:
        if is_written or type(operand) is not PackedPanels:
            return Call.describe(self, view, operand, is_written)
        cdef Packed* packed = (<PackedPanels>operand).packed
        view.data, view.format, view.ndim = <char*>packed, packed.format, 2
        view.shape[0], view.shape[1], view.steps[0], view.steps[1] = packed.k, packed.n, 0, 0
        return 0

    cdef int infer_shape(self) except -1:
        cdef const View* a = self.views.a
        cdef const View* b = self.views.b
        cdef View* result = self.result
        cdef Places places = places_of(&self.views)
        cdef int stack_axes = max(a.ndim, b.ndim, 2) - 2, axis
        if a.ndim == 0 or b.ndim == 0:
            self.refuse("a and b must have at least one dimension")
        if self.views.transposes_b and b.ndim != 2:
            self.refuse("b must have two dimensions")
        if size_at(a, 1) != size_at(b, places.k_in_b):
            self.refuse(f"a has {size_at(a, 1)} columns but b has {size_at(b, places.k_in_b)} rows")
        result.ndim = stack_axes + places.matrix_axes
        for axis in range(stack_axes):
            result.shape[axis] = size_at(a, stack_axes + 2 - axis)
            if not broadcast_size(&result.shape[axis], size_at(b, stack_axes + 2 - axis)):
                self.refuse("the stacks of a and b do not broadcast")
        if places.m_in_out:
            result.shape[result.ndim - places.m_in_out] = size_at(a, 2)
        if places.n_in_out:
            result.shape[result.ndim - places.n_in_out] = size_at(b, places.n_in_b)
        return 0

    cdef int refuse(self, str reason) except -1:
        raise ValueError(f"{reason}: shapes {shape_of(self.views.a)} and {shape_of(self.views.b)}")

    cdef Format promoted(self) except -1:
        cdef Format a = self.views.a.format, b = self.views.b.format, format = a & ~SWAPPED
        if a != b and not (a in (FLOAT32, FLOAT64) and widened(b) <= a):
            try:
                format = format_of_dtype(numpy.result_type(dtype_of(a), dtype_of(b)))
            except TypeError:  # NumPy has no common type for the two
                format = NO_FORMAT
        if not is_float(format):
            raise TypeError(
                f"a and b must promote to {FLOAT_NAMES}, got {dtype_of(a)} and {dtype_of(b)}"
            )
        return format

    cdef int read_bias(self, bias) except -1:
        cdef Py_ssize_t columns = size_at(self.views.b, places_of(&self.views).n_in_b)
        cdef const View* view = self.read("bias", bias)
        if view.ndim != 1 or view.shape[0] != columns:
            raise ValueError(f"bias must have shape ({columns},), got {shape_of(view)}")
        self.views.addend = view
        return 0

    cdef int read_c(self, c) except -1:
        cdef const View* view = self.read("c", c)
        if view.ndim > places_of(&self.views).matrix_axes or not broadcasts_to(view, self.result):
            raise ValueError(f"c must have shape {self.shape}, got {shape_of(view)}")
        self.views.addend = view
        return 0

    cdef bint may_replace(self, const View* input) noexcept:
        return input == self.views.addend

    cdef void arrange(self, Arranged* arranged, Watch* watch) noexcept:
        if type(<object>self.operands[2].owner) is PackedPanels:
            self.views.packed = <const Packed*>self.views.b.data
        arrange_views(arranged, &self.views, watch)

    @property
    def sizes(self):
        cdef Arranged arranged
        self.arrange(&arranged, NULL)
        return box_Product(arranged.sizes)

    cdef compute(self, plan, Watch* watch):
        cdef GemmPlan tiling = <GemmPlan?>plan
        cdef Arranged arranged
        cdef Status status
        self.arrange(&arranged, watch)
        if <double>element_count(self.result) * (arranged.problem.k + 1) < HOLD_GIL_BELOW:
            status = gemm(&arranged, &tiling.value)
        else:
            with nogil:
                status = gemm(&arranged, &tiling.value)
        check_status(status)
