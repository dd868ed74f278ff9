# The base of every operator's native call. ext/calls/binding.pyx describes it.

cimport cython
from cpython.ref cimport PyObject

from runtime cimport Watch
from runtime.formats cimport Format
from runtime.view cimport View

cdef struct Operand:
    PyObject* owner  # keeps the memory alive
    bint is_written
    View view


@cython.no_gc
cdef class Call:
    cdef Operand* operands  # the result, then the others in the order in which they were read
    cdef int count
    cdef View* result
    cdef bint is_fortran
    cdef object out, destination, plan
    cdef readonly bint beside_pytorch

    # For an operator's constructor. An operand is an ndarray or a tensor, and holds real numbers.
    cdef const View* read(self, str name, operand) except NULL
    cdef const View* read_optional(self, str name, operand) except? NULL  # NULL for None
    cdef const View* also_write(self, str name, operand) except? NULL  # a further result, or None
    # Comes last, once `result` has its `ndim` and `shape`. With NO_FORMAT there is no such array.
    cdef int expect(self, Format format, bint is_fortran=*) except -1

    # Every operator overrides this. Unless it returns None, `run` returns that and not the result.
    cdef compute(self, plan, Watch* watch)

    # An operator may override these.
    cdef int describe(self, View* view, operand, bint is_written) except -1
    cdef bint may_replace(self, const View* input) noexcept
    cdef new_result(self)

    cdef const View* add(self, str name, operand, bint is_written) except NULL
    cdef bint would_spoil_input(self, const View* out) except -1
    cdef int adopt(self, result) except -1
