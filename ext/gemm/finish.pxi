# The end of every chain, while it is still in registers.


cdef inline Py_ssize_t bytes_of(Py_ssize_t reals) noexcept nogil:
    return reals * <Py_ssize_t>sizeof(real)


cdef inline vec broadcast(const char* source) noexcept nogil:
    cdef real value
    memcpy(&value, source, sizeof(real))
    return splat(value)


cdef inline vec load_some(Format format, const char* source, Py_ssize_t count) noexcept nogil:
    return load_as(format, source) if count >= LANES else load_first_as(format, source, count)


cdef inline void store_some(char* to, vec v, Py_ssize_t count) noexcept nogil:
    if count >= LANES:
        store(to, v)
    else:
        store_first(to, v, count)


cdef inline char* address(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return matrix.data + row * matrix.row_step + bytes_of(column)


cdef inline void add_scaled(
    vec* sums, int rows, int vectors, Py_ssize_t tail, const char* source, Py_ssize_t step, real by
) noexcept nogil:
    cdef int i, j
    cdef vec term
    for i in range(rows):
        for j in range(vectors):
            term = load_some(
                real_format(), source + j * sizeof(vec), tail if j == vectors - 1 else LANES
            )
            sums[i * vectors + j] = fma(splat(by), term, sums[i * vectors + j])
        source += step


cdef inline void finish(
    const Block* block, vec* sums, int rows, int vectors, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    """Stores a tile of chains as `Block` describes. Only its last vector may be ragged."""
    cdef Py_ssize_t tail = block.columns - column - (vectors - 1) * LANES
    cdef Py_ssize_t out_step = block.out.row_step
    cdef char* out = address(&block.out, row, column)
    cdef const Matrix* term = &block.partial
    cdef int i, j
    if term.data != NULL:
        add_scaled(sums, rows, vectors, tail, address(term, row, column), term.row_step, 1)
    if block.finishes:
        for i in range(rows):
            for j in range(vectors):
                sums[i * vectors + j] *= splat(<real>block.alpha)
        term = &block.addend
        if term.data != NULL:
            add_scaled(
                sums, rows, vectors, tail, address(term, row, column), term.row_step,
                <real>block.beta,
            )
        if block.relu:
            for i in range(rows):
                for j in range(vectors):
                    sums[i * vectors + j] = relu(sums[i * vectors + j])
    for i in range(rows):
        for j in range(vectors):
            store_some(
                out + j * sizeof(vec), sums[i * vectors + j], tail if j == vectors - 1 else LANES
            )
        out += out_step


cdef inline vec relu(vec v) noexcept nogil:
    return where(less_equal(v, splat(0)), splat(0), v)  # NaN compares false, and stays
