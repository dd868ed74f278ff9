# A function of one argument is a file that defines <name>_tile(x, y, n), for n contiguous values at
# any alignment; y may be x.
#
# A long one makes a few short passes over a block. One long loop would be slower: the CPU cannot
# look far enough ahead to overlap its iterations.

from simd cimport LANES, load, load_first, real, store, store_first, vec

cdef enum:
    BLOCK_VECTORS = 32
    WORTH_ALIGNING = 64  # vectors that repay an extra, partial one

# Maps 1 to BLOCK_VECTORS whole vectors. No lane's result may depend on another lane.
ctypedef void (*BlockFunction)(const real* x, real* y, Py_ssize_t vectors) noexcept nogil

# Maps one vector, for functions short enough to need no passes.
ctypedef vec (*VectorFunction)(vec x) noexcept nogil


cdef inline Py_ssize_t unaligned_head(const real* x, Py_ssize_t n) noexcept nogil:
    """How many elements to take first, so that no later load straddles two cache lines."""
    return -<size_t>x % sizeof(vec) // sizeof(real) if n >= WORTH_ALIGNING * LANES else 0


cdef inline void map_part(
    BlockFunction function, const real* x, real* y, Py_ssize_t n
) noexcept nogil:
    cdef vec part
    if n > 0:
        part = load_first(x, n)
        function(<real*>&part, <real*>&part, 1)
        store_first(y, part, n)


cdef inline void map_blocks(
    BlockFunction function, const real* x, real* y, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i = unaligned_head(x, n), vectors
    map_part(function, x, y, i)
    while n - i >= LANES:
        vectors = min((n - i) // LANES, <Py_ssize_t>BLOCK_VECTORS)
        function(x + i, y + i, vectors)
        i += vectors * LANES
    map_part(function, x + i, y + i, n - i)


cdef inline void map_vectors(
    VectorFunction function, const real* x, real* y, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i = 0, part = unaligned_head(x, n)
    cdef vec current, following
    while i < n:
        if part == 0 and n - i >= 2 * LANES:
            # A load waits for any earlier store that it overlaps modulo 4096, and malloc often
            # puts y a few bytes past x in that sense. So each vector is loaded a turn early.
            following = load(x + i)
            while i <= n - 2 * LANES:
                current, following = following, load(x + i + LANES)
                store(y + i, function(current))
                i += LANES
        part = part or min(n - i, <Py_ssize_t>LANES)
        store_first(y + i, function(load_first(x + i, part)), part)
        i, part = i + part, 0
