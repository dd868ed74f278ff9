# cython: binding=False, always_allow_keywords=False
"""What the native calls of all operators have in common: their operands, their result and a plan.

An operator's subclass of `Call` holds its rules, once for every caller:

- Its constructor reads the operands as views, refuses bad ones with a ValueError or a TypeError,
  and infers the result's shape and format. It allocates nothing, and writes nothing.
- Its `sizes` property gives the record that its planner takes.
- Its `compute` states the driver's problem from the views, and runs it under a plan.
"""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdlib cimport free, llabs, malloc

from runtime.formats cimport NO_FORMAT, is_real, item_size
from runtime.view cimport bounds_overlap, element_count, same_layout, same_shape
from tilewise._native.dlpack cimport describe_tensor, is_pytorchs
from tilewise._native.runtime cimport (
    array_on, dtype_of, format_of_dtype, new_array, shape_of, view_array, watch_signals,
)

import numpy

cnp.import_array()

cdef extern from *:
    """
    #define exchange(place, value) __atomic_exchange_n(place, value, __ATOMIC_ACQ_REL)
    static _Thread_local PyObject *rehearsed, *listener;
    """
    Operand* exchange(Operand** place, Operand* value)
    PyObject* rehearsed  # the class of call that `rehearse` is waiting for, or NULL
    PyObject* listener  # what `overhear` tells of each call, or NULL

cdef enum:
    MAX_OPERANDS = 10
    # Steps that NumPy may take to show that two views with interleaved strides share no element.
    OVERLAP_EFFORT = 100_000

# The room for one call's operands, kept for the next, since `malloc` would show in a small call.
cdef Operand* spare_operands = NULL


@cython.no_gc
@cython.auto_pickle(False)
cdef class Call:
    def __cinit__(self):
        self.operands = exchange(&spare_operands, NULL)
        if self.operands == NULL:
            self.operands = <Operand*>malloc(MAX_OPERANDS * sizeof(Operand))
        if self.operands == NULL:
            raise MemoryError
        self.count, self.result = 1, &self.operands[0].view
        self.operands[0].owner, self.operands[0].is_written = NULL, True
        self.result.data, self.result.format, self.result.ndim = NULL, NO_FORMAT, 0

    def __dealloc__(self):
        cdef int i
        for i in range(self.count):
            Py_XDECREF(self.operands[i].owner)
        free(exchange(&spare_operands, self.operands))

    cdef int describe(self, View* view, operand, bint is_written) except -1:
        if cnp.PyArray_Check(operand):
            return view_array(view, <cnp.ndarray>operand)
        return describe_tensor(view, operand, is_written)

    cdef const View* add(self, str name, operand, bint is_written) except NULL:
        cdef Operand* added = &self.operands[self.count]
        assert self.count < MAX_OPERANDS
        self.describe(&added.view, operand, is_written)
        if not is_real(added.view.format):
            raise TypeError(
                f"{name} must hold integers, float16, bfloat16, float32 or float64, "
                f"got {operand.dtype}"
            )
        added.owner, added.is_written = NULL, is_written
        keep(added, operand)
        self.count += 1
        self.beside_pytorch = self.beside_pytorch or is_pytorchs(operand)
        return &added.view

    cdef const View* read(self, str name, operand) except NULL:
        return self.add(name, operand, False)

    cdef const View* read_optional(self, str name, operand) except? NULL:
        if operand is None:
            return NULL
        return self.add(name, operand, False)

    cdef const View* also_write(self, str name, operand) except? NULL:
        if operand is None:
            return NULL
        cdef const View* view = self.add(name, operand, True)
        check_writable(name, operand, view)
        return view

    cdef int expect(self, Format format, bint is_fortran=False) except -1:
        """Gives the result a new array's steps, so that it can be planned for before it exists."""
        cdef View* result = self.result
        cdef size_t step = item_size(format)  # if it wraps, the result cannot be allocated
        cdef double count = 1
        cdef int i, axis
        for i in range(result.ndim):
            axis = i if is_fortran else result.ndim - 1 - i
            result.steps[axis] = step
            step *= max(result.shape[axis], 1)
            count *= max(result.shape[axis], 1)
        if count > 2.0 ** 62:
            raise ValueError(f"the result must have at most 2**62 elements, got shape {self.shape}")
        result.format, self.is_fortran = format, is_fortran
        return 0

    @property
    def shape(self):
        return shape_of(self.result)

    @property
    def dtype(self):
        return result_dtype(self)

    cdef new_result(self):
        return new_array(self.result, result_dtype(self), self.is_fortran)

    cdef int adopt(self, result) except -1:
        """The driver will write to this, which has the result's shape and format."""
        self.describe(self.result, result, True)
        keep(&self.operands[0], result)
        self.beside_pytorch = self.beside_pytorch or is_pytorchs(result)
        return 0

    def write_to(self, out):
        """Has the result go to `out`, which may overlap the inputs, and not to a new array."""
        cdef View view
        self.describe(&view, out, True)
        check_result("out", out, &view, self.result)
        self.out = out
        self.destination = array_on(&view, out) if self.would_spoil_input(&view) else None
        self.adopt(out if self.destination is None else numpy.empty_like(self.destination))

    @property
    def is_staged(self):
        """Whether the result must go to a temporary array first, since `out` overlaps an input."""
        return self.destination is not None

    cdef bint may_replace(self, const View* input) noexcept:
        """Whether the driver can work in place, with the result exactly where this input is."""
        return False

    cdef bint would_spoil_input(self, const View* out) except -1:
        cdef const View* input
        cdef int i
        for i in range(1, self.count):
            input = &self.operands[i].view
            if not bounds_overlap(out, input):
                continue
            if input.data == out.data and same_layout(input, out) and self.may_replace(input):
                continue
            # Two columns of one table have overlapping bounds, but share no element.
            if numpy.may_share_memory(array_on(out, self), array_on(input, self), 1000):
                return True
        return False

    cdef compute(self, plan, Watch* watch):
        raise NotImplementedError

    def run(self, plan):
        """Returns `out`, or else a new array, or the one number of a result that has no axes."""
        return run(self, plan)

    def run_again(self, out, *operands):
        """Runs the last plan on other buffers, without checking the operator's rules again.

        They come in the constructor's order, less any that was None. Each must have the type, shape
        and strides of the one that it replaces. `out` is None if the result is no array.
        """
        cdef Operand[MAX_OPERANDS] others
        cdef int first = self.result.format == NO_FORMAT, i, j
        given = (out, *operands)
        if self.plan is None or len(given) != self.count:
            raise TypeError(f"a call that has run can run again on {self.count - 1} operands")
        for i in range(first, self.count):
            self.describe(&others[i].view, given[i], self.operands[i].is_written)
            if not can_stand_for(&self.operands[i], &others[i].view, given[i]):
                raise ValueError(f"buffer {i} must have the type, shape and strides planned for")
            if self.operands[i].is_written:
                check_writable(f"buffer {i}", given[i], &others[i].view)
            # A plan may count on two inputs being one, as in a matrix times its transpose.
            for j in range(1, i):
                if self.operands[i].view.data == self.operands[j].view.data:
                    if others[i].view.data != others[j].view.data:
                        raise ValueError(f"buffers {j} and {i} must be one, as was planned for")
        for i in range(1, self.count):
            self.operands[i].view.data = others[i].view.data
            keep(&self.operands[i], given[i])
        if not first:
            self.out = out
            self.destination = None
            self.adopt(out)
            if self.would_spoil_input(self.result):
                raise ValueError("out must not overlap an input when a call runs again")
        return run(self, self.plan)


cdef run(Call call, plan):
    result = run_unheard(call, plan)
    if listener != NULL:
        (<object>listener)(call)
    return result


cdef run_unheard(Call call, plan):
    cdef Watch watch = watch_signals()
    if rehearsed != NULL and type(call) is <object>rehearsed:
        raise Planned(call, plan)
    if call.out is None and call.result.format != NO_FORMAT:
        call.adopt(call.new_result())
    call.plan, watch.beside_pytorch = plan, call.beside_pytorch
    answer = call.compute(plan, &watch)
    if answer is not None:
        return answer
    result = <object>call.operands[0].owner
    if call.out is None:
        return result if call.result.ndim else result[()]
    if call.destination is not None:
        numpy.copyto(call.destination, result)
    return call.out


class Planned(BaseException):
    """Ends a rehearsal. No library on the way, such as pandas, will take it for an error."""


def rehearse(kind, function):
    """Calls `function` until a call of this class is about to run. Returns it and its plan."""
    global rehearsed
    rehearsed = <PyObject*>kind
    try:
        function()
    except Planned as planned:
        return planned.args
    finally:
        rehearsed = NULL


def overhear(tell, function, /, *args, **kwargs):
    """Calls `function`, and `tell(call)` after each native call in it. `tell` may be None."""
    global listener
    cdef PyObject* outer = listener
    listener = NULL if tell is None else <PyObject*>tell
    try:
        return function(*args, **kwargs)
    finally:
        listener = outer


cdef inline void keep(Operand* operand, owner) noexcept:
    Py_INCREF(owner)
    Py_XDECREF(operand.owner)
    operand.owner = <PyObject*>owner


cdef cnp.dtype result_dtype(Call call):
    """The first operand's own dtype if it will do, since that may carry metadata."""
    first = <object>call.operands[1].owner
    if cnp.PyArray_Check(first) and call.operands[1].view.format == call.result.format:
        return <cnp.dtype>cnp.PyArray_DESCR(first)
    return dtype_of(call.result.format)


cdef bint can_stand_for(const Operand* planned, const View* view, owner) noexcept:
    return (
        type(owner) is type(<object>planned.owner)
        and same_shape(view, &planned.view) and same_layout(view, &planned.view)
    )


def check_output(str name, cnp.ndarray out not None, tuple shape not None, cnp.dtype dtype):
    """The checks of `Call.write_to`, for an argument of another name."""
    cdef View view, expected
    expected.format, expected.ndim = format_of_dtype(dtype), len(shape)
    for axis, size in enumerate(shape):
        expected.shape[axis] = size
    view_array(&view, out)
    check_result(name, out, &view, &expected)


cdef int check_result(str name, out, const View* view, const View* expected) except -1:
    if view.format != expected.format:
        raise TypeError(f"{name} must have dtype {dtype_of(expected.format)}, got {out.dtype}")
    if not same_shape(view, expected):
        raise ValueError(f"{name} must have shape {shape_of(expected)}, got {shape_of(view)}")
    return check_writable(name, out, view)


cdef int check_writable(str name, out, const View* view) except -1:
    if cnp.PyArray_Check(out) and not cnp.PyArray_ISWRITEABLE(out):
        raise ValueError(f"{name} must be writable")
    if element_count(view) == 0 or has_nested_axes(view):
        return 0
    # If two elements overlap, so do two whose indices are 0 until the axis where they first differ.
    array = array_on(view, out)
    for axis in range(view.ndim):
        rest = array[(0,) * axis]
        if numpy.may_share_memory(rest[:1], rest[1:], OVERLAP_EFFORT):
            raise ValueError(
                f"{name} must not be a broadcast view, or another whose elements overlap: "
                f"got strides {(<object>array).strides} for shape {shape_of(view)}"
            )
    return 0


cdef bint has_nested_axes(const View* view) noexcept:
    """Whether each axis steps over all that the finer ones span, as in a slice or a transpose."""
    cdef Py_ssize_t span
    cdef int axis, other
    for axis in range(view.ndim):
        span = item_size(view.format)
        for other in range(view.ndim):
            if other != axis and llabs(view.steps[other]) <= llabs(view.steps[axis]):
                span += llabs(view.steps[other]) * (view.shape[other] - 1)
        if view.shape[axis] > 1 and llabs(view.steps[axis]) < span:
            return False
    return True
