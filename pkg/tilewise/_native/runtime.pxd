# What ext/runtime/binding.pyx gives the other bindings.

cimport numpy as cnp

from runtime cimport Status, Watch
from runtime.formats cimport Format

cdef Format format_of(cnp.ndarray array) except -1

# Whether it holds one of the four floats, in either byte order.
cdef bint holds_floats(cnp.ndarray array) noexcept

# A new contiguous array of the other's dtype, metadata included.
cdef empty_like(cnp.ndarray other, int rank, const cnp.npy_intp* shape)

# Lets Ctrl-C stop a driver. A call that ends within 50 ms never takes the GIL to look.
cdef Watch watch_signals() noexcept nogil

# Raises for a driver's status. Handle INVALID_ARGUMENT first: only the caller can say why.
cdef int check_status(Status status) except -1
