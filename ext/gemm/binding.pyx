"""The native call of matrix multiply, and packed and quantised matrices."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int8_t, int64_t
from libc.string cimport memcpy

from gemm.call cimport Places, ProductViews, arrange_views, places_of
from gemm.problem cimport Arranged, Packed, gemm, pack, unpack
from gemm.quantized cimport (
    CODE_BLOCK, dequantize, load_codes, quantize, quantized_bytes, quantized_gemm, quantized_sizes,
    store_codes,
)
from math.matrix cimport Matrix
from runtime cimport INVALID_ARGUMENT, Status, Watch, free_aligned
from runtime.formats cimport (
    FLOAT32, FLOAT64, INT8, NO_FORMAT, SWAPPED, UINT8, Format, is_float, widened,
)
from runtime.view cimport View, broadcast_size, broadcasts_to, element_count, size_at
from tilewise._native.calls cimport Call
from tilewise._native.dlpack cimport describe_tensor
from tilewise._native.runtime cimport (
    check_status, dtype_of, format_of_dtype, shape_of, view_array, watch_signals,
)
from tilewise._tiling.gemm cimport GemmPlan
from tilewise._tiling.gemm_paths cimport box_Product
from tilewise._tiling.quantized cimport QuantizedPlan, box_QuantizedProduct

import numpy

cdef extern from "runtime/byte_targets.h":
    const char* tw_private_byte_instructions(int index)
    void tw_private_skip_byte_instructions(int count)

cnp.import_array()

cdef enum:
    # Below this many multiply-adds, getting the GIL back would take longer than the work.
    HOLD_GIL_BELOW = 8192
    # Numbers the layout of gemm/quantized.pxd, so that a buffer that was kept from another release,
    # in an exported graph perhaps, is refused. Any change of that layout needs a new number.
    QUANTIZED_LAYOUT = 0x38777401

# The start of a `QuantizedPanels` buffer. It fills a cache line.
cdef struct BufferHeader:
    int64_t layout, k, n
    int64_t unused[5]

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


def byte_instructions():
    """Those that quantised products can use on this target and CPU, best first."""
    names = []
    while tw_private_byte_instructions(len(names)) != NULL:
        names.append(tw_private_byte_instructions(len(names)).decode())
    return tuple(names)


def use_byte_instructions(str name=None):
    """Switches between calls, for tests and benchmarks. None stands for the best."""
    tw_private_skip_byte_instructions(0 if name is None else byte_instructions().index(name))


cpdef Py_ssize_t quantized_size(Py_ssize_t k, Py_ssize_t n) except -1:
    """The bytes of a quantised matrix."""
    if k < 0 or n < 0:
        raise ValueError(f"k and n must not be negative, got {k} and {n}")
    if quantized_bytes(k, n) < 0:
        raise MemoryError(f"a quantised matrix of shape {(k, n)} is too large")
    return sizeof(BufferHeader) + quantized_bytes(k, n)


cdef int view_of(View* view, operand, bint is_written) except -1:
    if not cnp.PyArray_Check(operand):
        return describe_tensor(view, operand, is_written)
    if is_written and not cnp.PyArray_ISWRITEABLE(operand):
        raise ValueError("buffer must be writable")
    return view_array(view, <cnp.ndarray>operand)


cdef BufferHeader header_of(const View* buffer) except *:
    cdef BufferHeader header
    header.layout = 0
    if buffer.shape[0] >= <Py_ssize_t>sizeof(header):
        memcpy(&header, buffer.data, sizeof(header))
    if header.layout != QUANTIZED_LAYOUT:
        raise ValueError("buffer must hold a matrix that this release of tilewise has quantised")
    return header


cdef cnp.ndarray stored_array(str name, array, dtype, tuple shape):
    array = numpy.asarray(array)
    if array.dtype.newbyteorder("=") != dtype or array.shape != shape:
        raise ValueError(
            f"{name} must be {numpy.dtype(dtype)} of shape {shape}, "
            f"got {array.dtype} of shape {array.shape}"
        )
    return numpy.require(array, dtype, ["C", "A"])


@cython.final
@cython.auto_pickle(False)
cdef class QuantizedPanels:
    """A quantised matrix in the caller's buffer: an array or tensor of `quantized_size` uint8.

    Without k and n, the buffer must hold a matrix already. Only `quantize` and `load` write to it.
    No content can make a product read beyond it. It is quickest to read if it starts on a cache
    line.
    """

    cdef readonly object buffer
    cdef Py_ssize_t k, n, size

    def __cinit__(self, buffer, k=None, n=None):
        cdef BufferHeader header
        cdef View view
        self.buffer = buffer
        if k is None:
            self.view_buffer(&view, False)
            header = header_of(&view)
            k, n = header.k, header.n
        self.k, self.n, self.size = k, n, quantized_size(k, n)
        self.view_buffer(&view, False)

    cdef int view_buffer(self, View* view, bint is_written) except -1:
        """Afresh for each use, since a tensor's memory can move."""
        view_of(view, self.buffer, is_written)
        if view.format != UINT8 or view.ndim != 1 or view.steps[0] != 1:
            raise ValueError("buffer must be a contiguous vector of uint8")
        if self.size and view.shape[0] != self.size:
            raise ValueError(
                f"buffer must have {self.size} bytes for shape {self.shape}, got {view.shape[0]}"
            )
        return 0

    cdef Packed locate(self, bint is_written) except *:
        cdef BufferHeader header = BufferHeader(QUANTIZED_LAYOUT, self.k, self.n, [0, 0, 0, 0, 0])
        cdef View view
        self.view_buffer(&view, is_written)
        if is_written:
            memcpy(view.data, &header, sizeof(header))
        header = header_of(&view)
        if header.k != self.k or header.n != self.n:
            raise ValueError(f"buffer must hold shape {self.shape}, got {(header.k, header.n)}")
        return Packed(self.k, self.n, INT8, view.data + sizeof(header), 0)

    @property
    def shape(self):
        return self.k, self.n

    @property
    def scales_shape(self):
        return (self.k + CODE_BLOCK - 1) // CODE_BLOCK, self.n

    def quantize(self, b):
        """From an array or a tensor."""
        cdef View view
        view_of(&view, b, False)
        if shape_of(&view) != self.shape:
            raise ValueError(f"b must have shape {self.shape}, got {shape_of(&view)}")
        if not is_float(view.format):
            raise TypeError(f"b must hold {FLOAT_NAMES}, got {b.dtype}")
        cdef Packed packed = self.locate(True)
        cdef Matrix source = Matrix(view.data, view.steps[0], view.steps[1], view.format)
        cdef Watch watch = watch_signals()
        cdef Status status
        with nogil:
            status = quantize(&packed, &source, &watch)
        if status == INVALID_ARGUMENT:
            raise ValueError("b must be finite in float32, but has a NaN or an infinity there")
        check_status(status)

    def load(self, codes, scales):
        """From the arrays that `stored` gives."""
        codes = stored_array("codes", codes, numpy.int8, self.shape)
        scales = stored_array("scales", scales, numpy.float32, self.scales_shape)
        cdef const int8_t* code_data = <const int8_t*>cnp.PyArray_BYTES(codes)
        cdef const float* scale_data = <const float*>cnp.PyArray_BYTES(scales)
        cdef Packed packed = self.locate(True)
        cdef Status status
        with nogil:
            status = load_codes(&packed, code_data, scale_data)
        if status == INVALID_ARGUMENT:
            raise ValueError("codes must be from -127 to 127, and scales finite and not negative")

    def stored(self):
        """New arrays of the codes and the scales."""
        cdef cnp.ndarray codes = numpy.empty(self.shape, numpy.int8)
        cdef cnp.ndarray scales = numpy.empty(self.scales_shape, numpy.float32)
        cdef Packed packed = self.locate(False)
        cdef int8_t* code_data = <int8_t*>cnp.PyArray_BYTES(codes)
        with nogil:
            store_codes(&packed, code_data, <float*>cnp.PyArray_BYTES(scales))
        return codes, scales

    def dequantized(self):
        cdef cnp.ndarray plain = numpy.empty(self.shape, numpy.float32)
        cdef Packed packed = self.locate(False)
        with nogil:
            dequantize(&packed, <float*>cnp.PyArray_BYTES(plain))
        return plain


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class ProductCall(Call):
    """activation(alpha * a @ b + beta * addend), with the shapes of `numpy.matmul`.

    The addend is either `bias`, with a value for each column of `b`, or `c`, which broadcasts to a
    matrix of the result. `b` may be packed. With `transposes_b`, a `b` that is not packed is a
    matrix that stands for its transpose. The result has NumPy's dtype, unless `dtype` names one.

    `b` may also be quantised, with no `c`, `alpha` or `dtype`. The result then has the dtype of
    `a`, and the planner is `plan_quantized`.
    """

    cdef ProductViews views
    cdef readonly bint is_quantized
    cdef Packed quantized

    def __cinit__(
        self, a, b, bias=None, activation=None, bint transposes_b=False, c=None, double alpha=1,
        double beta=1, cnp.dtype dtype=None, bint is_fortran=False,
    ):
        cdef ProductViews* views = &self.views
        views.a, views.b, views.out = self.read("a", a), self.read("b", b), self.result
        views.alpha, views.beta = alpha, beta
        views.transposes_b = transposes_b and type(b) not in (PackedPanels, QuantizedPanels)
        self.is_quantized = type(b) is QuantizedPanels
        if self.is_quantized and (c is not None or alpha != 1 or beta != 1 or dtype is not None):
            raise ValueError("a product with a quantised b takes no c, alpha, beta or dtype")
        self.infer_shape()
        self.expect(self.promoted() if dtype is None else format_of_dtype(dtype), is_fortran)
        if activation is not None:
            views.activation = activation_number(activation)
        if bias is not None:
            self.read_bias(bias)
        elif c is not None:
            self.read_c(c)

    cdef int describe(self, View* view, operand, bint is_written) except -1:
        cdef Packed packed
        if type(operand) is PackedPanels and not is_written:
            packed = (<PackedPanels>operand).packed[0]
            view.data = <char*>(<PackedPanels>operand).packed
        elif type(operand) is QuantizedPanels and not is_written:
            packed = (<QuantizedPanels>operand).locate(False)
            view.data = packed.panels
        else:
            return Call.describe(self, view, operand, is_written)
        view.format, view.ndim = packed.format, 2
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
        if self.is_quantized:
            if not is_float(format) or format == FLOAT64:
                raise TypeError(
                    f"a must hold float32, float16 or bfloat16 if b is quantised, got {dtype_of(a)}"
                )
        elif a != b and not (a in (FLOAT32, FLOAT64) and widened(b) <= a):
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
        cdef const View* b = self.views.b
        if type(<object>self.operands[2].owner) is PackedPanels:
            self.views.packed = <const Packed*>b.data
        elif self.is_quantized:
            self.quantized = Packed(b.shape[0], b.shape[1], INT8, b.data, 0)
            self.views.packed = &self.quantized
        arrange_views(arranged, &self.views, watch)

    @property
    def sizes(self):
        cdef Arranged arranged
        self.arrange(&arranged, NULL)
        if self.is_quantized:
            return box_QuantizedProduct(quantized_sizes(&arranged))
        return box_Product(arranged.sizes)

    cdef compute_quantized(self, QuantizedPlan plan, Watch* watch):
        cdef Arranged arranged
        cdef Status status
        self.arrange(&arranged, watch)
        with nogil:
            status = quantized_gemm(&arranged, &plan.value)
        check_status(status)

    cdef compute(self, plan, Watch* watch):
        if self.is_quantized:
            return self.compute_quantized(<QuantizedPlan?>plan, watch)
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
