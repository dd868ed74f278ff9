"""Describes NumPy arrays to the driver of matrix multiply. The API has checked them."""

cimport cython
cimport numpy as cnp
from libc.stdlib cimport free

from gemm.problem cimport (
    MAX_STACK_AXES, NO_ACTIVATION, RELU, Arranged, GemmProblem, Packed, StackAxis, arrange, gemm,
    pack, unpack,
)
from math.matrix cimport Matrix
from runtime cimport Status, Watch
from tilewise._native.runtime cimport check_status, format_of, watch_signals
from tilewise._tiling.gemm cimport GemmPlan, box_Product

cnp.import_array()

BUILT_IN_ACTIVATIONS = {None: NO_ACTIVATION, "relu": RELU}


cdef Py_ssize_t step_from_end(cnp.ndarray array, int place) noexcept:
    """The stride of axis `-place`, or 0 if the array is broadcast along it."""
    cdef int axis = cnp.PyArray_NDIM(array) - place
    if axis < 0 or cnp.PyArray_DIM(array, axis) == 1:
        return 0
    return cnp.PyArray_STRIDE(array, axis)


cdef Py_ssize_t size_from_end(cnp.ndarray array, int place) noexcept:
    return cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - place)


cdef Matrix matrix_of(cnp.ndarray array) except *:
    return Matrix(
        cnp.PyArray_BYTES(array), step_from_end(array, 2), step_from_end(array, 1), format_of(array)
    )


cdef class PackedPanels:
    cdef Packed* packed

    def __cinit__(self, cnp.ndarray b not None):
        cdef Matrix source = matrix_of(b)
        cdef Py_ssize_t k = size_from_end(b, 2), n = size_from_end(b, 1)
        cdef Watch watch = watch_signals()
        cdef Status status
        with nogil:
            status = pack(&source, k, n, &watch, &self.packed)
        check_status(status)

    def __dealloc__(self):
        free(self.packed)

    def unpack(self, cnp.ndarray out not None):
        cdef char* data = cnp.PyArray_BYTES(out)
        with nogil:
            unpack(self.packed, data)


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class Call:
    """out = activation(alpha * a @ b + beta * addend), to be run once."""

    cdef Arranged arranged
    cdef tuple arrays

    def __cinit__(
        self, cnp.ndarray a not None, b not None, cnp.ndarray out not None, cnp.ndarray addend,
        double alpha, double beta, int activation,
    ):
        cdef StackAxis stack[MAX_STACK_AXES]
        cdef GemmProblem p
        cdef int i, place
        self.arrays = a, b, out, addend
        p.m, p.n, p.k = size_from_end(out, 2), size_from_end(out, 1), size_from_end(a, 1)
        p.a, p.out, p.packed, p.addend.data = matrix_of(a), matrix_of(out), NULL, NULL
        p.alpha, p.beta, p.activation, p.watch = alpha, beta, activation, NULL
        if isinstance(b, PackedPanels):
            p.packed = (<PackedPanels>b).packed
        else:
            p.b = matrix_of(b)
        if addend is not None:
            p.addend = matrix_of(addend)
        p.stack, p.stack_rank = stack, cnp.PyArray_NDIM(out) - 2
        for i in range(p.stack_rank):
            place = p.stack_rank + 2 - i
            stack[i] = StackAxis(
                size_from_end(out, place), step_from_end(a, place),
                0 if p.packed else step_from_end(b, place), step_from_end(out, place),
            )
        arrange(&self.arranged, &p)

    @property
    def sizes(self):
        return box_Product(self.arranged.sizes)

    def run(self, GemmPlan plan not None):
        cdef Watch watch = watch_signals()
        cdef Status status
        self.arranged.problem.watch = &watch
        with nogil:
            status = gemm(&self.arranged, &plan.value)
        check_status(status)
