# What ext/runtime/binding.pyx gives the other bindings.

cimport numpy as cnp

from runtime cimport Status, Watch
from runtime.formats cimport Format
from runtime.view cimport View

# NO_FORMAT if the table of formats has no such dtype.
cdef Format format_of_dtype(cnp.dtype dtype) except -1
cdef Format format_of(cnp.ndarray array) except -1
cdef cnp.dtype dtype_of(Format format)

cdef int view_array(View* view, cnp.ndarray array) except -1
cdef tuple shape_of(const View* view)

# A contiguous array of the view's shape.
cdef new_array(const View* view, cnp.dtype dtype, bint is_fortran)

# An array on the view's memory, which `owner` keeps alive.
cdef cnp.ndarray array_on(const View* view, owner)

# Lets Ctrl-C stop a driver. A call that ends within 50 ms never takes the GIL to look.
cdef Watch watch_signals() noexcept nogil

# Raises for a driver's status. Handle INVALID_ARGUMENT first: only the caller can say why.
cdef int check_status(Status status) except -1
