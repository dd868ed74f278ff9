# A function of one argument is a file that defines <name>_tile(x, y, n), for n contiguous values at
# any alignment; y may be x.
#
# A long one makes a few short passes over a block. One long loop would be slower: the CPU cannot
# look far enough ahead to overlap its iterations.

from simd cimport LANES, load, load_first, real, store, store_first, vec

cdef enum:
    BLOCK_VECTORS = 32

# Maps 1 to BLOCK_VECTORS whole vectors. No lane's result may depend on another lane.
ctypedef void (*BlockFunction)(const real* x, real* y, Py_ssize_t vectors) noexcept nogil


cdef inline void map_blocks(
    BlockFunction function, const real* x, real* y, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t vectors
    cdef vec ragged
    while n >= LANES:
        vectors = min(n // LANES, <Py_ssize_t>BLOCK_VECTORS)
        function(x, y, vectors)
        x += vectors * LANES
        y += vectors * LANES
        n -= vectors * LANES
    if n > 0:
        ragged = load_first(x, n)
        function(<real*>&ragged, <real*>&ragged, 1)
        store_first(y, ragged, n)


# Maps one vector, for functions short enough to need no passes.
ctypedef vec (*VectorFunction)(vec x) noexcept nogil


cdef inline void map_vectors(
    VectorFunction function, const real* x, real* y, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i, whole = n - n % LANES
    for i in range(n // LANES):
        store(y + i * LANES, function(load(x + i * LANES)))
    if whole < n:
        store_first(y + whole, function(load_first(x + whole, n - whole)), n - whole)
