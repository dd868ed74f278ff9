"""The native call of the elementwise functions and comparisons."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint16_t

from elementwise.call cimport state_problem
from elementwise.comparison cimport (
    A, ABSOLUTE, B, MISMATCH, NOWHERE, REAL_INPUTS, RELATIVE, STEPS, Findings,
)
from elementwise.functions cimport ALLCLOSE, COMPARE, ISCLOSE, Function
from elementwise.problem cimport (
    FIRST, MAX_INPUTS, ElementwiseProblem, Operand, elementwise_kernels, looks_up, run_elementwise,
    sizes_of,
)
from runtime cimport FloatMode, Status, Watch, enter_float_mode, leave_float_mode
from runtime.formats cimport (
    BOOL, FLOAT32, FLOAT64, NO_FORMAT, SWAPPED, Format, is_float, is_half, is_real, widened,
)
from runtime.view cimport View, broadcast_size, element_count, size_at
from tilewise._native.calls cimport Call
from tilewise._native.runtime cimport check_status, format_of, shape_of
from tilewise._tiling.elementwise cimport ElementwisePlan, box_ElementwiseSizes

import numpy

from tilewise import _function_table

cnp.import_array()

cdef extern from "Python.h":
    ctypedef struct PyFloatObject:
        double ob_fval

cdef enum:
    # Below this many elements, getting the GIL back would take far longer than the work.
    HOLD_GIL_BELOW = 512

cdef dict NUMBERS = _function_table.NUMBERS


def are_plain(tuple inputs):
    """Whether `ElementwiseCall` can take these as they are."""
    for value in inputs:
        if not (type(value) is float or type(value) is cnp.ndarray and is_real(format_of(value))):
            return False
    return True


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class ElementwiseCall(Call):
    """A function of real arrays or Python floats, which broadcast.

    A comparison takes the inputs that comparison.pxd lists. `allclose` gives a bool, and `compare`
    the fields of a `Comparison`.
    """

    cdef Function function
    cdef const View* inputs[MAX_INPUTS]
    cdef int input_count
    cdef Format promoted
    cdef bint equal_nan

    def __cinit__(self, str function, tuple operands not None, bint equal_nan=False):
        assert 0 < len(operands) <= MAX_INPUTS
        self.function, self.equal_nan = <Function><int>NUMBERS[function], equal_nan
        for operand in operands:
            self.inputs[self.input_count] = self.read("x", operand)
            self.input_count += 1
        self.infer_shape()
        if self.function < ISCLOSE:
            self.promoted = self.promote(self.input_count)
            self.expect(self.promoted)
        else:
            self.promoted = self.promote(2)
            self.expect(BOOL if self.function == ISCLOSE else NO_FORMAT)

    cdef int describe(self, View* view, operand, bint is_written) except -1:
        if is_written or type(operand) is not float:
            return Call.describe(self, view, operand, is_written)
        view.data, view.format, view.ndim = <char*>&(<PyFloatObject*>operand).ob_fval, FLOAT64, 0
        return 0

    cdef bint is_number(self, int input) noexcept:
        return type(<object>self.operands[FIRST + input].owner) is float

    cdef int infer_shape(self) except -1:
        cdef View* result = self.result
        cdef int axis, i
        for i in range(self.input_count):
            result.ndim = max(result.ndim, self.inputs[i].ndim)
        for axis in range(result.ndim):
            result.shape[axis] = 1
            for i in range(self.input_count):
                if not broadcast_size(
                    &result.shape[axis], size_at(self.inputs[i], result.ndim - axis)
                ):
                    self.refuse_shapes()
        return 0

    cdef int refuse_shapes(self) except -1:
        cdef int count = min(self.input_count, <int>REAL_INPUTS)
        shapes = ", ".join([str(shape_of(self.inputs[i])) for i in range(count)])
        names = "actual, expected" if self.function == COMPARE else "a, b"
        names = "x and y" if self.function < ISCLOSE else f"{names}, rtol and atol"
        raise ValueError(f"{names} must broadcast, got shapes {shapes}")

    cdef Format promote(self, int count) noexcept:
        """The float that the first inputs promote to. As in NumPy, Python's floats have no say."""
        cdef Format common = NO_FORMAT, widest = FLOAT32, own
        cdef bint has_float = False, all_agree = True
        cdef int i
        for i in range(count):
            if not self.is_number(i):
                own = self.inputs[i].format & ~SWAPPED
                all_agree &= common in (NO_FORMAT, own)
                has_float |= is_float(own)
                common, widest = own, max(widest, widened(own))
        return FLOAT64 if not has_float else common if all_agree else widest

    cdef bint may_replace(self, const View* input) noexcept:
        return True

    cdef new_result(self):
        """Its axes are ordered as a NumPy ufunc would order them."""
        if self.result.ndim < 2:
            return Call.new_result(self)
        operands = [<object>self.operands[FIRST + i].owner for i in range(self.input_count)]
        for operand in operands:
            if cnp.PyArray_Check(operand) and not cnp.PyArray_IS_C_CONTIGUOUS(operand):
                arrays = [x for x in operands if type(x) is not float]
                dtypes = [x.dtype for x in arrays] + [self.dtype]
                iterator = numpy.nditer([*arrays, None], ["zerosize_ok"], op_dtypes=dtypes)
                return iterator.operands[len(arrays)]
        return Call.new_result(self)

    cdef void state(self, ElementwiseProblem* problem) noexcept:
        state_problem(
            problem, self.function, self.promoted, self.result, self.inputs, self.input_count,
            self.equal_nan,
        )

    @property
    def sizes(self):
        cdef ElementwiseProblem problem
        self.state(&problem)
        return box_ElementwiseSizes(sizes_of(&problem))

    @property
    def method(self):
        """In words, for `show_plan`."""
        cdef ElementwiseProblem problem
        self.state(&problem)
        return "through a table" if looks_up(&problem) else f"in float{32 << problem.is_double}"

    cdef compute(self, plan, Watch* watch):
        cdef ElementwisePlan tiling = <ElementwisePlan?>plan
        cdef ElementwiseProblem problem
        cdef Findings found
        cdef uint16_t half
        cdef Status status
        cdef int place
        self.state(&problem)
        # A Python number takes the other operand's float, so that float16(0.1) is close to 0.1.
        # The driver does the rounding to wider ones, and no complex type is narrower.
        if self.input_count in (2, REAL_INPUTS) and is_half(self.promoted):
            for place in range(A, B + 1):
                if self.is_number(place - FIRST):
                    round_number(&problem.operands[place], &half, self.promoted)
        if element_count(self.result) < HOLD_GIL_BELOW:
            status = run_elementwise(&problem, &tiling.value, &found, NULL)
        else:
            with nogil:
                status = run_elementwise(&problem, &tiling.value, &found, watch)
        check_status(status)
        if self.function == ALLCLOSE:
            return found.counts.mismatches == 0
        return self.report(&found) if self.function == COMPARE else None

    cdef tuple report(self, const Findings* found):
        return (
            element_count(self.result), found.counts.mismatches, found.counts.with_nan,
            found.counts.not_finite - found.counts.with_nan, self.index(found.ranks[<int>MISMATCH]),
            found.maxima[<int>ABSOLUTE], self.index(found.ranks[<int>ABSOLUTE]),
            found.maxima[<int>RELATIVE], self.index(found.ranks[<int>RELATIVE]),
            found.maxima[<int>STEPS], self.index(found.ranks[<int>STEPS]),
        )

    cdef tuple index(self, Py_ssize_t rank):
        cdef int axis
        if rank == NOWHERE:
            return None
        index = [0] * self.result.ndim
        for axis in reversed(range(self.result.ndim)):
            index[axis], rank = rank % self.result.shape[axis], rank // self.result.shape[axis]
        return tuple(index)


cdef void round_number(Operand* number, uint16_t* half, Format format) noexcept:
    cdef FloatMode callers = enter_float_mode()
    elementwise_kernels(True).scatter(<char*>half, number.data, 1, format)
    leave_float_mode(callers)
    number[0] = Operand(<char*>half, format)
