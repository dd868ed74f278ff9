"""Describes NumPy arrays to the driver of matrix multiply."""

cimport cython
cimport numpy as cnp
from libc.stdlib cimport free

from gemm.problem cimport (
    MAX_STACK_AXES, NO_ACTIVATION, RELU, Arranged, GemmProblem, Packed, StackAxis, arrange, gemm,
    pack, unpack,
)
from math.matrix cimport Matrix, transposed
from runtime cimport Status, Watch
from tilewise._native.runtime cimport check_status, empty_like, format_of, watch_signals
from tilewise._tiling.gemm cimport GemmPlan
from tilewise._tiling.gemm_paths cimport box_Product

cnp.import_array()

BUILT_IN_ACTIVATIONS = {None: NO_ACTIVATION, "relu": RELU}


cdef Py_ssize_t step_from_end(cnp.ndarray array, int place) noexcept:
    """The stride of axis `-place`, or 0 if the array is broadcast along it or `place` is 0."""
    cdef int axis = cnp.PyArray_NDIM(array) - place
    if place == 0 or axis < 0 or cnp.PyArray_DIM(array, axis) == 1:
        return 0
    return cnp.PyArray_STRIDE(array, axis)


cdef Py_ssize_t size_from_end(cnp.ndarray array, int place) noexcept:
    return cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - place) if place else 1


cdef Matrix matrix_of(cnp.ndarray array) except *:
    return Matrix(
        cnp.PyArray_BYTES(array), step_from_end(array, 2), step_from_end(array, 1), format_of(array)
    )


@cython.final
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
@cython.freelist(2)
@cython.auto_pickle(False)
cdef class Call:
    """out = activation(alpha * a @ b + beta * addend), to be run once.

    The shapes are `numpy.matmul`'s, and the API has checked them.
    """

    cdef Arranged arranged
    cdef object a, b, out, addend

    def __init__(
        self, cnp.ndarray a not None, b not None, cnp.ndarray out not None, cnp.ndarray addend,
        double alpha, double beta, int activation,
    ):
        self.describe(a, b, out, addend, alpha, beta, activation)

    cdef int describe(
        self, cnp.ndarray a, b, cnp.ndarray out, cnp.ndarray addend, double alpha, double beta,
        int activation,
    ) except -1:
        cdef StackAxis stack[MAX_STACK_AXES]
        cdef GemmProblem p
        cdef bint is_packed = isinstance(b, PackedPanels)
        # The places of out's axes from the end, or 0 where a vector gives it none.
        cdef int columns = is_packed or cnp.PyArray_NDIM(b) > 1
        cdef int rows = columns + 1 if cnp.PyArray_NDIM(a) > 1 else 0
        cdef int i, depth
        self.a, self.b, self.out, self.addend = a, b, out, addend
        p.m, p.n, p.k = size_from_end(out, rows), size_from_end(out, columns), size_from_end(a, 1)
        p.a, p.packed, p.addend.data = matrix_of(a), NULL, NULL
        p.out = Matrix(
            cnp.PyArray_BYTES(out), step_from_end(out, rows), step_from_end(out, columns),
            format_of(out),
        )
        p.alpha, p.beta, p.activation, p.watch = alpha, beta, activation, NULL
        if is_packed:
            p.packed = (<PackedPanels>b).packed
        else:
            p.b = matrix_of(b) if columns else transposed(matrix_of(b))
        if addend is not None:
            p.addend = matrix_of(addend)
        p.stack, p.stack_rank = stack, cnp.PyArray_NDIM(out) - max(rows, columns)
        for i in range(p.stack_rank):
            depth = p.stack_rank - i
            stack[i] = StackAxis(
                cnp.PyArray_DIM(out, i), step_from_end(a, depth + 2),
                0 if is_packed else step_from_end(b, depth + 2),
                step_from_end(out, depth + max(rows, columns)),
            )
        arrange(&self.arranged, &p)
        return 0

    @property
    def sizes(self):
        return box_Product(self.arranged.sizes)

    def run(self, GemmPlan plan not None):
        """Returns out, or its one number if it has no axes."""
        cdef Watch watch = watch_signals()
        cdef Status status
        self.arranged.problem.watch = &watch
        with nogil:
            status = gemm(&self.arranged, &plan.value)
        check_status(status)
        return self.out if cnp.PyArray_NDIM(self.out) else self.out[()]


cdef bint has_type_of(other, cnp.ndarray a) noexcept:
    return type(other) is type(a) and cnp.PyArray_DESCR(other) == cnp.PyArray_DESCR(a)


cdef bint is_ordinary(cnp.ndarray a, b) except -1:
    """Whether they have one dtype, fit each other, and have no stacks to broadcast."""
    cdef int rank = cnp.PyArray_NDIM(a), b_rank
    cdef const Packed* packed
    if rank == 0:
        return False
    if isinstance(b, PackedPanels):
        packed = (<PackedPanels>b).packed
        return packed.format == format_of(a) and packed.k == size_from_end(a, 1)
    if not has_type_of(b, a):
        return False
    b_rank = cnp.PyArray_NDIM(b)
    if b_rank == 0 or size_from_end(b, min(b_rank, 2)) != size_from_end(a, 1):
        return False
    return b_rank <= 2 or (
        b_rank == rank and cnp.PyArray_CompareLists(a.shape, cnp.PyArray_DIMS(b), rank - 2)
    )


def ordinary_call(cnp.ndarray a not None, b, bias, int activation):
    """`matmul` of native floats into a new array, or None if they need the API's slower checks."""
    cdef cnp.npy_intp shape[MAX_STACK_AXES]
    cdef int rank = cnp.PyArray_NDIM(a) - 1, i
    cdef Py_ssize_t n = 1
    cdef Call call
    if not is_ordinary(a, b):
        return None
    for i in range(rank):
        shape[i] = a.shape[i]
    if isinstance(b, PackedPanels) or cnp.PyArray_NDIM(b) > 1:
        n = (<PackedPanels>b).packed.n if isinstance(b, PackedPanels) else size_from_end(b, 1)
        shape[rank] = n
        rank += 1
    if bias is not None:
        if not has_type_of(bias, a) or cnp.PyArray_NDIM(bias) != 1 or size_from_end(bias, 1) != n:
            return None
    call = Call.__new__(Call)
    call.describe(a, b, empty_like(a, rank, shape), bias, 1, 1, activation)
    return call
