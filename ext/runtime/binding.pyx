"""The runtime for Python: its settings, and what every binding needs."""

from cpython.ref cimport Py_INCREF

from os.threads cimport on_main_thread, pthread_self
from os.waiting cimport milliseconds
from runtime cimport (
    INTERRUPTED, MAX_THREADS, OK, OUT_OF_MEMORY, FloatMode, enter_float_mode, leave_float_mode,
    this_machine,
)
from runtime.formats cimport BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, SWAPPED, UINT8
from runtime.settings cimport (
    tw_private_explain_threads, tw_private_override_threads, tw_private_runnable_target,
    tw_private_set_process_threads, tw_private_target, tw_private_target_error,
    tw_private_use_target,
)
from tilewise._tiling.machine cimport box_Machine

import ml_dtypes
import numpy

cdef extern from "Python.h":
    # Declared without `except`, so that a handler's exception stays pending for `check_status`.
    int run_signal_handlers "PyErr_CheckSignals"()

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int rank, const cnp.npy_intp* shape, cnp.dtype stolen_dtype, bint fortran)

cnp.import_array()

cdef int BFLOAT16_NUMBER = numpy.dtype(ml_dtypes.bfloat16).num

if tw_private_target_error() != NULL:
    raise ValueError(tw_private_target_error().decode(errors="replace"))

THREAD_LIMIT = MAX_THREADS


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


cdef bint holds_floats(cnp.ndarray array) noexcept:
    cdef int number = cnp.PyArray_TYPE(array)
    return number in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE, cnp.NPY_FLOAT16, BFLOAT16_NUMBER)


cdef empty_like(cnp.ndarray other, int rank, const cnp.npy_intp* shape):
    cdef cnp.dtype dtype = <cnp.dtype>cnp.PyArray_DESCR(other)
    Py_INCREF(dtype)
    return PyArray_Empty(rank, shape, dtype, False)


cdef bint signal_raised() noexcept nogil:
    # Handlers run on the main thread only, so no other need queue for the GIL.
    if not on_main_thread():
        return False
    with gil:
        return run_signal_handlers() != 0


cdef Watch watch_signals() noexcept nogil:
    return Watch(signal_raised, pthread_self(), milliseconds() + 50, 0)


cdef int check_status(Status status) except -1:
    if status == OK:
        return 0
    if status == INTERRUPTED:
        return -1
    if status == OUT_OF_MEMORY:
        raise MemoryError("tilewise could not allocate its scratch memory")
    raise ValueError("a kernel refused its arguments")


def targets():
    names = []
    while tw_private_runnable_target(len(names)) != NULL:
        names.append(tw_private_runnable_target(len(names)).decode())
    return tuple(names)


def target():
    return tw_private_target().decode()


def use_target(str name):
    """Switches targets between calls, for tests and benchmarks."""
    if not tw_private_use_target(name.encode()):
        raise ValueError(f"name must be one of {targets()}, got {name!r}")


def machine():
    """As a call from this thread finds it now."""
    return box_Machine(this_machine())


def explain_threads():
    cdef const char* reason
    count = tw_private_explain_threads(&reason)
    return count, reason.decode()


def set_process_threads(int count):
    tw_private_set_process_threads(count)


def override_threads(int count):
    return tw_private_override_threads(count)


def call_in_default_float_mode(function, *args):
    cdef FloatMode callers = enter_float_mode()
    try:
        return function(*args)
    finally:
        leave_float_mode(callers)
