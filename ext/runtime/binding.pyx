# cython: binding=False, always_allow_keywords=False
"""The runtime for Python: its settings, and what every binding needs."""

from cpython.ref cimport Py_INCREF, PyTypeObject

from os.resources cimport PATH_BYTES
from runtime cimport (
    INTERRUPTED, MAX_THREADS, OK, OUT_OF_MEMORY, FloatMode, enter_float_mode, leave_float_mode,
    start_watch, this_machine,
)
from runtime.formats cimport BFLOAT16, FORMATS, NO_FORMAT, SWAPPED, is_real
from runtime.settings cimport (
    tw_private_explain_threads, tw_private_has_openmp, tw_private_is_pytorchs_team,
    tw_private_override_threads, tw_private_runnable_target, tw_private_set_process_threads,
    tw_private_target, tw_private_target_error, tw_private_use_target,
)
from tilewise._tiling.machine cimport box_Machine
from tiling.machine cimport SPINNING_WAKE_NANOSECONDS, Machine

import os

import numpy

cdef extern from "Python.h":
    # Declared without `except`, so that a handler's exception stays pending for `check_status`.
    int run_signal_handlers "PyErr_CheckSignals"()
    int Py_AddPendingCall(int (*function)(void*) noexcept, void* argument)
    size_t PyThread_get_thread_ident() nogil

cdef extern from "numpy/arrayobject.h":
    enum: NPY_NTYPES_LEGACY  # how many dtypes NumPy has of its own
    object PyArray_NewFromDescr(
        PyTypeObject* kind, cnp.dtype stolen_dtype, int ndim, const cnp.npy_intp* shape,
        const cnp.npy_intp* strides, void* data, int flags, void* parent
    )

cdef extern bint tw_private_find_mapping(const void* address, char* path) noexcept nogil

cnp.import_array()

if tw_private_target_error() != NULL:
    raise ValueError(tw_private_target_error().decode(errors="replace"))

THREAD_LIMIT = MAX_THREADS
HAS_OPENMP = tw_private_has_openmp()

cdef list NAMES = [FORMATS[format].name.decode() for format in range(NO_FORMAT)]
# That of bfloat16 waits until it is needed, since ml_dtypes is slow to import.
cdef list dtypes = [None if name == "bfloat16" else numpy.dtype(name) for name in NAMES]
cdef Format[NPY_NTYPES_LEGACY] BUILT_IN_FORMATS  # by the dtype's number
for number in range(NPY_NTYPES_LEGACY):
    name = cnp.PyArray_DescrFromType(number).name
    BUILT_IN_FORMATS[number] = NAMES.index(name) if name in NAMES else NO_FORMAT


cdef cnp.dtype dtype_of(Format format):
    if format & SWAPPED:
        return dtype_of(format & ~SWAPPED).newbyteorder()
    if dtypes[format] is None:
        import ml_dtypes
        dtypes[format] = numpy.dtype(ml_dtypes.bfloat16)
    return dtypes[format]


cdef Format format_of_dtype(cnp.dtype dtype) except -1:
    cdef Format format
    if 0 <= dtype.type_num < NPY_NTYPES_LEGACY:
        format = BUILT_IN_FORMATS[dtype.type_num]
    else:
        format = BFLOAT16 if dtype.type_num == dtype_of(BFLOAT16).type_num else NO_FORMAT
    return format if cnp.PyArray_ISNBO(dtype.byteorder) else format | SWAPPED


cdef Format format_of(cnp.ndarray array) except -1:
    return format_of_dtype(<cnp.dtype>cnp.PyArray_DESCR(array))


def holds_reals(cnp.ndarray array not None):
    """Whether the kernels can read it."""
    return is_real(format_of(array))


cdef int view_array(View* view, cnp.ndarray array) except -1:
    cdef int axis
    view.data, view.format = cnp.PyArray_BYTES(array), format_of(array)
    view.ndim = cnp.PyArray_NDIM(array)
    for axis in range(view.ndim):
        view.shape[axis] = cnp.PyArray_DIM(array, axis)
        view.steps[axis] = cnp.PyArray_STRIDE(array, axis)
    return 0


cdef tuple shape_of(const View* view):
    return tuple([view.shape[axis] for axis in range(view.ndim)])


cdef new_array(const View* view, cnp.dtype dtype, bint is_fortran):
    Py_INCREF(dtype)
    return PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray, dtype, view.ndim, <const cnp.npy_intp*>view.shape, NULL, NULL,
        is_fortran, NULL
    )


cdef cnp.ndarray array_on(const View* view, owner):
    cdef cnp.dtype dtype = dtype_of(view.format)
    Py_INCREF(dtype)
    cdef cnp.ndarray array = PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray, dtype, view.ndim, <const cnp.npy_intp*>view.shape,
        <const cnp.npy_intp*>view.steps, view.data, cnp.NPY_ARRAY_WRITEABLE, NULL
    )
    cnp.set_array_base(array, owner)
    return array


cdef size_t main_thread


cdef int note_main_thread(void* _unused) noexcept:
    global main_thread
    main_thread = PyThread_get_thread_ident()
    return 0


# Python runs a pending call on its main thread, whichever thread is importing this module.
Py_AddPendingCall(note_main_thread, NULL)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: note_main_thread(NULL))


cdef bint signal_raised() noexcept nogil:
    # Handlers run on the main thread only, so no other need queue for the GIL.
    if PyThread_get_thread_ident() != main_thread:
        return False
    with gil:
        return run_signal_handlers() != 0


cdef Watch watch_signals() noexcept nogil:
    return start_watch(signal_raised)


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


def machine(bint beside_pytorch=False):
    """As a call from this thread finds it now."""
    cdef Machine found = this_machine()
    if beside_pytorch and tw_private_is_pytorchs_team(found.cores):
        found.wake_nanoseconds = SPINNING_WAKE_NANOSECONDS
    return box_Machine(found)


def explain_threads():
    cdef const char* reason
    count = tw_private_explain_threads(&reason)
    return count, reason.decode()


def set_process_threads(int count):
    tw_private_set_process_threads(count)


def override_threads(int count):
    return tw_private_override_threads(count)


def privately_mapped_file(size_t address):
    """The path of the file that is mapped copy-on-write at this address, or None."""
    cdef char path[PATH_BYTES]
    return os.fsdecode(<bytes>path) if tw_private_find_mapping(<void*>address, path) else None


def call_in_default_float_mode(function, *args):
    cdef FloatMode callers = enter_float_mode()
    try:
        return function(*args)
    finally:
        leave_float_mode(callers)
