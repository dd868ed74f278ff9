# The end of every chain, while it is still in registers.

from libc.string cimport memcpy

from gemm.block cimport Block
from gemm.kernels.shape cimport CHAINS_IN_FLIGHT
from math.convert cimport bytes_of
from math.matrix cimport Matrix
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, fma, less_equal, load, load_first, opaque, real, splat, store, store_first, vec, where,
)


cdef inline vec broadcast(const char* source) noexcept nogil:
    cdef real value
    memcpy(&value, source, sizeof(real))
    return splat(value)


cdef inline char* address(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return matrix.data + row * matrix.row_step + bytes_of(column)


cdef inline void add_scaled(
    vec* sums, int rows, int vectors, Py_ssize_t tail, Py_ssize_t back, const char* source,
    Py_ssize_t step, real by,
) noexcept nogil:
    cdef int i, j
    cdef vec term
    for i in range(rows):
        for j in range(vectors):
            if j < vectors - 1:
                term = load(source + j * sizeof(vec))
            elif tail >= LANES:
                term = load(source + j * sizeof(vec) - back)
            else:
                term = load_first(source + j * sizeof(vec), tail)
            sums[i * vectors + j] = fma(splat(by), term, sums[i * vectors + j])
        source = opaque(source + step)


cdef inline vec relu(vec v) noexcept nogil:
    return where(less_equal(v, splat(0)), splat(0), v)  # NaN compares false, and stays


cdef inline void store_ragged(
    char* out, Py_ssize_t step, const vec* edge, Py_ssize_t rows, Py_ssize_t count
) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t i
    for i in range(rows):
        store_first(out + i * step, edge[i], count)


cdef inline void finish(
    const Block* block, vec* sums, int rows, int vectors, Py_ssize_t row, Py_ssize_t column,
    Py_ssize_t tail, Py_ssize_t back, bint gathers,
) noexcept nogil:
    """Stores a tile of chains as `Block` describes, reading all before it writes any.

    Its last vector has `tail` lanes, or else is whole and starts `back` bytes early.
    """
    cdef Py_ssize_t out_step = block.out.row_step
    cdef char* corner = <char*>opaque(address(&block.out, row, column))
    cdef char* out = corner
    cdef const Matrix* term = &block.partial
    cdef vec edge[CHAINS_IN_FLIGHT]
    cdef int i, j
    if term.data != NULL:
        add_scaled(sums, rows, vectors, tail, back, address(term, row, column), term.row_step, 1)
    if block.finishes:
        if block.alpha != 1:
            for i in range(rows):
                for j in range(vectors):
                    sums[i * vectors + j] *= splat(<real>block.alpha)
        term = &block.addend
        if gathers and term.data != NULL and term.column_step == 0:
            for i in range(rows):
                for j in range(vectors):
                    sums[i * vectors + j] += broadcast(address(term, row + i, 0))
        elif term.data != NULL:
            add_scaled(
                sums, rows, vectors, tail, back, address(term, row, column), term.row_step,
                <real>block.beta,
            )
        if block.relu:
            for i in range(rows):
                for j in range(vectors):
                    sums[i * vectors + j] = relu(sums[i * vectors + j])
    for i in range(rows):
        for j in range(vectors):
            if j < vectors - 1:
                store(out + j * sizeof(vec), sums[i * vectors + j])
            elif tail >= LANES:
                store(out + j * sizeof(vec) - back, sums[i * vectors + j])
            elif sizeof(vec) == 64:  # a single instruction
                store_first(out + j * sizeof(vec), sums[i * vectors + j], tail)
            else:
                edge[i] = sums[i * vectors + j]
        out = <char*>opaque(out + out_step)
    if tail < LANES and sizeof(vec) < 64:
        store_ragged(corner + (vectors - 1) * sizeof(vec), out_step, edge, rows, tail)


cdef inline void finish_vector(
    const Block* block, vec* sums, int rows, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    if block.columns - column >= LANES:
        finish(block, sums, rows, 1, row, column, LANES, 0, False)
    else:
        finish(block, sums, rows, 1, row, column, block.columns - column, 0, False)


cdef inline void finish_columns(
    const Block* shared, const vec* chains, Py_ssize_t column, Py_ssize_t stop
) noexcept nogil:
    """For chains in memory: those of every row for one vector of columns, then for the next."""
    out_of_line()
    cdef Block block = shared[0]  # a copy, which the compiler knows that stores leave alone
    cdef vec sums[4]
    cdef Py_ssize_t row
    cdef int i
    while block.rows == 1 and column + 4 * LANES <= stop:
        for i in range(4):
            sums[i] = chains[i]
        finish(&block, sums, 1, 4, 0, column, LANES, 0, False)
        chains += 4
        column += 4 * LANES
    while column < stop:
        row = 0
        while row + 4 <= block.rows:
            for i in range(4):
                sums[i] = chains[row + i]
            finish_vector(&block, sums, 4, row, column)
            row += 4
        while row < block.rows:
            sums[0] = chains[row]
            finish_vector(&block, sums, 1, row, column)
            row += 1
        chains += block.rows
        column += LANES
