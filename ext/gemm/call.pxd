# States a product of strided views as the driver's problem, for Python's callers and for C's.

from elementwise.functions cimport GELU, GELU_TANH, SIGMOID, SILU, TANH
from gemm.problem cimport (
    MAX_STACK_AXES, NO_ACTIVATION, RELU, Arranged, GemmProblem, Packed, StackAxis, arrange,
)
from math.matrix cimport Matrix
from runtime cimport Watch
from runtime.view cimport View, size_at, step_at

# out = activation(alpha * a @ b + beta * addend), with the shapes of `numpy.matmul`.
cdef struct ProductViews:
    const View* a
    const View* b
    const View* out
    const View* addend  # or NULL; it broadcasts to one matrix of out
    const Packed* packed  # or NULL; if b is packed, its view gives only its shape and format
    bint transposes_b  # b is a matrix of n rows and k columns, as a layer's weight is
    double alpha, beta
    int activation  # a `tw_activation`

# The places of some axes, counted from the end as by `size_at`. A vector has no m or no n: place 0.
cdef struct Places:
    int k_in_b, n_in_b, m_in_out, n_in_out
    int matrix_axes  # of out, which come after those of its stack


cdef inline Places places_of(const ProductViews* views) noexcept nogil:
    cdef Places places
    cdef int has_m = views.a.ndim > 1, has_n = views.b.ndim > 1
    places.k_in_b, places.n_in_b = 1 + has_n, has_n
    if views.transposes_b:
        places.k_in_b, places.n_in_b = 1, 2
    places.m_in_out, places.n_in_out = (has_n + 1 if has_m else 0), has_n
    places.matrix_axes = has_m + has_n
    return places


cdef inline Matrix matrix_at(const View* view, int row_place, int column_place) noexcept nogil:
    return Matrix(view.data, step_at(view, row_place), step_at(view, column_place), view.format)


cdef inline int activation_of(int number) noexcept nogil:
    """A problem's activation, from a `tw_activation`."""
    cdef int[7] activations = [
        NO_ACTIVATION, RELU, <int>GELU, <int>GELU_TANH, <int>SILU, <int>TANH, <int>SIGMOID
    ]
    return activations[number]


cdef inline void arrange_views(
    Arranged* arranged, const ProductViews* views, Watch* watch
) noexcept nogil:
    cdef Places places = places_of(views)
    cdef const View* out = views.out
    cdef StackAxis stack[MAX_STACK_AXES]
    cdef GemmProblem p
    cdef int depth
    p.m, p.n = size_at(out, places.m_in_out), size_at(out, places.n_in_out)
    p.k = size_at(views.a, 1)
    p.a, p.b = matrix_at(views.a, 2, 1), matrix_at(views.b, places.k_in_b, places.n_in_b)
    p.out, p.addend.data = matrix_at(out, places.m_in_out, places.n_in_out), NULL
    if views.addend != NULL:
        p.addend = matrix_at(views.addend, places.m_in_out, places.n_in_out)
    p.packed, p.alpha, p.beta = views.packed, views.alpha, views.beta
    p.activation, p.watch = activation_of(views.activation), watch
    p.stack, p.stack_rank = stack, 0
    for depth in range(out.ndim - places.matrix_axes, 0, -1):
        if size_at(out, places.matrix_axes + depth) != 1:
            stack[p.stack_rank] = StackAxis(
                size_at(out, places.matrix_axes + depth), step_at(views.a, 2 + depth),
                step_at(views.b, 2 + depth), step_at(out, places.matrix_axes + depth),
            )
            p.stack_rank += 1
    arrange(arranged, &p)
