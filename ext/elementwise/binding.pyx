"""Describes NumPy arrays to the elementwise driver.

Promotion and broadcasting are worked out here, since in Python they take several times as long as
a call on a hundred values.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint16_t

from elementwise.functions cimport COMPARE, Function
from elementwise.problem cimport (
    A, ABSOLUTE, B, B_IMAG, MAX_OPERANDS, MISMATCH, NOWHERE, OUT, RANK, RELATIVE, STEPS, Axis,
    ElementwiseKernels, ElementwiseProblem, Findings, Operand, compares, count_elements,
    elementwise_kernels, run_elementwise, sizes_of,
)
from runtime cimport FloatMode, Status, Watch, enter_float_mode, leave_float_mode
from runtime.formats cimport (
    BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, SWAPPED, Format, is_half, item_size,
)
from tilewise._native.runtime cimport check_status, format_of, holds_floats, watch_signals
from tilewise._tiling.elementwise cimport ElementwisePlan, box_ElementwiseSizes

import ml_dtypes
import numpy

from tilewise import _function_table

cnp.import_array()

cdef enum:
    # Below this many elements, getting the GIL back would take far longer than the work.
    HOLD_GIL_BELOW = 512

cdef object empty = numpy.empty, may_share_memory = numpy.may_share_memory
cdef dict NUMBERS = _function_table.NUMBERS
cdef dict DTYPES = {
    FLOAT16: numpy.dtype(numpy.float16),
    BFLOAT16: numpy.dtype(ml_dtypes.bfloat16),
    FLOAT32: numpy.dtype(numpy.float32),
    FLOAT64: numpy.dtype(numpy.float64),
    BOOL: numpy.dtype(bool),
}


def are_plain(tuple inputs):
    """Whether `Call` can take these as they are."""
    for value in inputs:
        if type(value) is cnp.ndarray:
            if cnp.PyArray_TYPE(value) > cnp.NPY_DOUBLE and not holds_floats(value):
                return False
        elif type(value) is not float:
            return False
    return True


cdef Format promote(Format a, Format b) noexcept:
    """The float that NumPy promotes two formats to, and float64 for two integers."""
    cdef bint a_is_float = a & ~SWAPPED < BOOL, b_is_float = b & ~SWAPPED < BOOL
    if not (a_is_float or b_is_float):
        return FLOAT64
    if a & ~SWAPPED == b & ~SWAPPED:
        return a & ~SWAPPED
    if item_size(a) <= (4 if a_is_float else 2) and item_size(b) <= (4 if b_is_float else 2):
        return FLOAT32
    return FLOAT64


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class Call:
    """A function with its inputs, which are real ndarrays or Python floats.

    A complex comparison has the imaginary parts of a and b after its four inputs.
    """

    cdef ElementwiseProblem problem
    cdef double numbers[MAX_OPERANDS]
    cdef uint16_t half_number
    cdef readonly tuple inputs, shape
    cdef readonly object dtype

    def __cinit__(self, str function, tuple inputs not None, bint equal_nan):
        cdef ElementwiseProblem* problem = &self.problem
        cdef int i, axis
        self.inputs = inputs
        problem.function, problem.equal_nan = <Function><int>NUMBERS[function], equal_nan
        problem.is_complex = len(inputs) == B_IMAG
        for value in inputs:
            if type(value) is not float:
                problem.ndim = max(problem.ndim, cnp.PyArray_NDIM(<cnp.ndarray?>value))
        for axis in range(problem.ndim):
            problem.axes[axis].extent = 1
        for i, value in enumerate(inputs, A):
            if type(value) is float:
                self.numbers[i] = value
                problem.operands[i] = Operand(<char*>&self.numbers[i], FLOAT64)
            else:
                self.place(i, value)
        self.shape = tuple([problem.axes[axis].extent for axis in range(problem.ndim)])
        self.check_size()
        self.choose_formats()

    cdef int place(self, int operand, cnp.ndarray array) except -1:
        """Broadcasts the array and the problem against each other."""
        cdef Axis* axes = &self.problem.axes[self.problem.ndim - cnp.PyArray_NDIM(array)]
        cdef Py_ssize_t extent
        cdef int axis
        self.problem.operands[operand] = Operand(cnp.PyArray_BYTES(array), format_of(array))
        for axis in range(cnp.PyArray_NDIM(array)):
            extent = cnp.PyArray_DIM(array, axis)
            if extent == 1:
                continue
            if axes[axis].extent not in (1, extent):
                shapes = ", ".join([str(numpy.shape(x)) for x in self.inputs[:4]])
                names = "actual, expected" if self.problem.function == COMPARE else "a, b"
                raise ValueError(f"{names}, rtol and atol must broadcast, got shapes {shapes}")
            axes[axis].extent = extent
            axes[axis].strides[operand] = cnp.PyArray_STRIDE(array, axis)
        return 0

    cdef int check_size(self) except -1:
        cdef double count = 1
        cdef int axis
        for axis in range(self.problem.ndim):
            count *= max(self.problem.axes[axis].extent, 1)
        if count > 2.0 ** 62:
            raise ValueError(f"the result must have at most 2**62 elements, got shape {self.shape}")
        return 0

    cdef int choose_formats(self) except -1:
        cdef ElementwiseProblem* problem = &self.problem
        cdef Format a = problem.operands[A].format, b = problem.operands[B].format, promoted
        if not compares(problem):
            promoted = promote(a, a)
            problem.is_double, problem.operands[OUT].format = promoted != FLOAT32, promoted
        else:
            if type(self.inputs[0]) is float:
                promoted = self.adopt(A, b)
            elif type(self.inputs[1]) is float:
                promoted = self.adopt(B, a)
            else:
                promoted = promote(a, b)
            problem.is_double, problem.operands[OUT].format = promoted == FLOAT64, BOOL
        self.dtype = DTYPES[problem.operands[OUT].format]
        return 0

    cdef Format adopt(self, int number, Format other) noexcept:
        """A Python number takes the other operand's float, so that float16(0.1) is close to 0.1."""
        cdef Format format = promote(other, other)
        cdef const ElementwiseKernels* kernels = elementwise_kernels(True)
        cdef FloatMode callers
        # The driver does the rounding to wider ones, and no complex type is narrower.
        if is_half(format) and not self.problem.is_complex:
            callers = enter_float_mode()
            kernels.scatter(<char*>&self.half_number, &self.numbers[number], 1, format)
            leave_float_mode(callers)
            self.problem.operands[number] = Operand(<char*>&self.half_number, format)
        return format

    def new_result(self):
        """An empty result whose axes are ordered as a NumPy ufunc would order them."""
        if self.problem.ndim > 1:
            arrays = [x for x in self.inputs if type(x) is not float]
            for array in arrays:
                if not cnp.PyArray_IS_C_CONTIGUOUS(array):
                    dtypes = [x.dtype for x in arrays] + [self.dtype]
                    iterator = numpy.nditer([*arrays, None], ["zerosize_ok"], op_dtypes=dtypes)
                    return iterator.operands[len(arrays)]
        return empty(self.shape, self.dtype)

    def would_overwrite(self, cnp.ndarray out not None):
        """Whether writing one element of `out` may change an input's element at another place."""
        cdef int i
        self.place(OUT, out)
        for i, value in enumerate(self.inputs, A):
            if type(value) is float or self.is_in_place(i):
                continue
            # Some effort, since two columns of one table share bounds but no element.
            if may_share_memory(out, value, 1000):
                return True
        return False

    cdef bint is_in_place(self, int operand) noexcept:
        cdef Operand written = self.problem.operands[OUT], read = self.problem.operands[operand]
        cdef int axis
        for axis in range(self.problem.ndim):
            if self.problem.axes[axis].strides[OUT] != self.problem.axes[axis].strides[operand]:
                return False
        return written.data == read.data and item_size(written.format) == item_size(read.format)

    @property
    def sizes(self):
        return box_ElementwiseSizes(sizes_of(&self.problem))

    @property
    def is_double(self):
        return self.problem.is_double

    def run(self, ElementwisePlan plan not None, cnp.ndarray out):
        """`out` has this call's shape and dtype, or is None for allclose, which answers."""
        cdef Findings found
        found.counts.mismatches = 0
        if out is not None:
            self.place(OUT, out)
        self.execute(plan, &found)
        return found.counts.mismatches == 0

    def compare(self, ElementwisePlan plan not None):
        """The fields of a `Comparison`."""
        cdef Py_ssize_t size = 1
        cdef Findings found
        cdef int axis
        for axis in range(self.problem.ndim - 1, -1, -1):
            self.problem.axes[axis].strides[<int>RANK] = size
            size *= self.problem.axes[axis].extent
        self.execute(plan, &found)
        return (
            size, found.counts.mismatches, found.counts.with_nan,
            found.counts.not_finite - found.counts.with_nan, self.index(found.ranks[<int>MISMATCH]),
            found.maxima[<int>ABSOLUTE], self.index(found.ranks[<int>ABSOLUTE]),
            found.maxima[<int>RELATIVE], self.index(found.ranks[<int>RELATIVE]),
            found.maxima[<int>STEPS], self.index(found.ranks[<int>STEPS]),
        )

    cdef tuple index(self, Py_ssize_t rank):
        cdef const Axis* axes = self.problem.axes
        cdef int axis
        if rank == NOWHERE:
            return None
        return tuple([
            rank // axes[axis].strides[<int>RANK] % axes[axis].extent
            for axis in range(self.problem.ndim)
        ])

    cdef int execute(self, ElementwisePlan plan, Findings* found) except -1:
        cdef Status status
        cdef Watch watch
        if count_elements(&self.problem) < HOLD_GIL_BELOW:
            status = run_elementwise(&self.problem, &plan.value, found, NULL)
        else:
            watch = watch_signals()
            with nogil:
                status = run_elementwise(&self.problem, &plan.value, found, &watch)
        return check_status(status)
