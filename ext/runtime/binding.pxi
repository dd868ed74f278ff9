# What every binding needs: the format of a NumPy array, Ctrl-C, and statuses as exceptions.

cimport numpy as cnp

from runtime cimport INTERRUPTED, OK, OUT_OF_MEMORY, Status, Watch
from runtime.formats cimport BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, SWAPPED, UINT8, Format
from runtime.system cimport milliseconds, pthread_self

import ml_dtypes
import numpy

cdef extern from * nogil:
    """
    #include <sys/syscall.h>
    #define on_main_thread() (syscall(SYS_gettid) == getpid())
    """
    bint on_main_thread()

cdef extern from "Python.h":
    # Declared without `except`, so that a handler's exception stays pending for `check_status`.
    int run_signal_handlers "PyErr_CheckSignals"()

cnp.import_array()

cdef int BFLOAT16_NUMBER = numpy.dtype(ml_dtypes.bfloat16).num


cdef Format format_of(cnp.ndarray array) except -1:
    cdef int number = cnp.PyArray_TYPE(array)
    cdef Py_ssize_t size
    cdef Format format
    if number == cnp.NPY_FLOAT:
        format = FLOAT32
    elif number == cnp.NPY_DOUBLE:
        format = FLOAT64
    elif number == cnp.NPY_FLOAT16:
        format = FLOAT16
    elif number == BFLOAT16_NUMBER:
        format = BFLOAT16
    elif number == cnp.NPY_BOOL:
        format = BOOL
    elif cnp.PyTypeNum_ISINTEGER(number):
        size = cnp.PyArray_ITEMSIZE(array)
        format = INT8 if cnp.PyTypeNum_ISSIGNED(number) else UINT8
        format += (size >= 2) + (size >= 4) + (size >= 8)
    else:
        raise TypeError(f"no kernel reads dtype {array.dtype}")
    return format | SWAPPED if cnp.PyArray_ISBYTESWAPPED(array) else format


cdef bint signal_raised() noexcept nogil:
    # Handlers run on the main thread only, so no other need queue for the GIL.
    if not on_main_thread():
        return False
    with gil:
        return run_signal_handlers() != 0


cdef inline Watch watch_signals() noexcept nogil:
    """A call that ends within 50 ms never takes the GIL to look."""
    return Watch(signal_raised, pthread_self(), milliseconds() + 50, 0)


cdef int check_status(Status status) except -1:
    """Raises for a driver's status. Handle INVALID_ARGUMENT first: only the caller can say why."""
    if status == OK:
        return 0
    if status == INTERRUPTED:
        return -1
    if status == OUT_OF_MEMORY:
        raise MemoryError("tilewise could not allocate its scratch memory")
    raise ValueError("a kernel refused its arguments")
