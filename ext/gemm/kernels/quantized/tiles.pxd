# The micro-kernel of quantised products. For each block of k, a tile of integer sums stays in
# registers, and every row multiplies one broadcast quad of a by the same few vectors of b. The sums
# are then scaled, and added to a tile of floats in L1.

from libc.stdint cimport int32_t

from gemm.kernels.finish cimport broadcast, relu
from gemm.quantized cimport BLOCK_BYTES, CODE_BLOCK, CODES_AT, PANEL_COLUMNS, SUMS_AT
from gemm.quantized_block cimport ByteBlock, CodedStrip, strip_at
from math.convert cimport load_some, store_some
from math.matrix cimport PANEL_BYTES
from runtime.formats cimport FLOAT32
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, isplat, ivec, keep_order, load, opaque, prefetch, prefetch_far, splat, vec,
)
from simd.bytes cimport (
    LEFT_BYTES, SEVEN_BITS, UNSIGNED_BYTES, dot_quads, exact_fma, multiply_short, to_reals,
)

cdef extern from *:
    """
    #ifdef TW_BYTES_plain /* which needs registers for its products */
    #define TILE_ROWS (HAS_FMA ? 4 : 2)
    #define SPEED (VECTOR_BYTES * 3 / 2)
    #else
    #define TILE_ROWS 6
    #define SPEED (VECTOR_BYTES * 4)
    #endif
    #define TILE_VECTORS (VECTOR_BYTES == 32 ? 2 : 4)
    """
    enum:
        TILE_ROWS
        TILE_VECTORS
        SPEED  # products in a nanosecond, roughly

cdef enum:
    PANEL_VECTORS = PANEL_COLUMNS // LANES

# Memory to prefetch, `pace` bytes for each step along k.
cdef struct Lookahead:
    const char* next
    Py_ssize_t pace


cdef inline const char* vector_of(const char* b, Py_ssize_t panel_step, int j) noexcept nogil:
    return b + j // PANEL_VECTORS * panel_step + j % PANEL_VECTORS * sizeof(vec)


cdef inline ivec first_sum(ivec minus_sums, const int32_t* zero_point) noexcept nogil:
    """Cancels what the offset of a's codes will add."""
    if LEFT_BYTES == SEVEN_BITS:
        return multiply_short(isplat(zero_point[0]), minus_sums)
    return minus_sums << 7 if LEFT_BYTES == UNSIGNED_BYTES else isplat(0)


cdef inline vec add_block(vec total, ivec sums, float a_scale, vec b_scales) noexcept nogil:
    return exact_fma(to_reals(sums), splat(a_scale) * b_scales, total)


cdef inline void sum_tile(
    vec* totals, CodedStrip a, const char* b, Py_ssize_t panel_step, Py_ssize_t k,
    Lookahead* ahead, int rows, int vectors,
) noexcept nogil:
    cdef ivec sums[TILE_ROWS * TILE_VECTORS]
    cdef ivec b_row[TILE_VECTORS]
    cdef ivec quad
    cdef vec b_scales
    cdef Py_ssize_t lines = (k + 3) // 4, pace = ahead.pace
    cdef const char* later = ahead.next
    cdef const char* left
    cdef const char* right
    cdef const char* stop
    cdef int i, j
    for i in range(rows * vectors):
        totals[i] = splat(0)
        keep_order()  # or this may become a memset
    while lines > 0:
        for j in range(vectors):
            b_row[j] = bits(load(vector_of(b + SUMS_AT, panel_step, j)))
            if j % PANEL_VECTORS == 0:
                prefetch(vector_of(b + BLOCK_BYTES, panel_step, j))
                prefetch(vector_of(b + BLOCK_BYTES + SUMS_AT, panel_step, j))
        for i in range(rows):
            for j in range(vectors):
                sums[i * vectors + j] = first_sum(b_row[j], a.zero_points + i)
        left, right = a.codes, b + CODES_AT
        stop = opaque(left + 4 * min(lines, <Py_ssize_t>CODE_BLOCK // 4))
        while True:
            for j in range(vectors):
                b_row[j] = bits(load(vector_of(right, panel_step, j)))
                if j % PANEL_VECTORS == 0:
                    prefetch(vector_of(right + BLOCK_BYTES, panel_step, j))
            prefetch_far(later)
            for i in range(rows):
                quad = bits(broadcast(left + i * CODE_BLOCK))
                for j in range(vectors):
                    sums[i * vectors + j] = dot_quads(quad, b_row[j], sums[i * vectors + j])
            left, right, later = opaque(left + 4), opaque(right + PANEL_BYTES), later + pace
            if left == stop:
                break
        for j in range(vectors):
            b_scales = load(vector_of(b, panel_step, j))
            for i in range(rows):
                totals[i * vectors + j] = add_block(
                    totals[i * vectors + j], sums[i * vectors + j], a.scales[i], b_scales
                )
                keep_order()  # or the loads come first, and crowd out the sums
        a.codes += rows * CODE_BLOCK
        a.scales += rows
        a.zero_points += rows
        b += BLOCK_BYTES
        lines -= CODE_BLOCK // 4
    ahead.next = later


cdef inline void finish_column(
    const ByteBlock* block, vec* totals, int rows, int vectors, Py_ssize_t row, Py_ssize_t column,
    Py_ssize_t lanes,
) noexcept nogil:
    """One vector's width of a tile, of which only `lanes` and the block's rows exist."""
    cdef char* out = block.out + row * block.out_step + column * sizeof(float)
    cdef Py_ssize_t step = block.out_step, existing = block.rows - row
    cdef bint has_relu = block.relu
    cdef vec bias = splat(-0.0), total  # adding -0 changes no number
    cdef int i
    if block.bias != NULL:
        bias = load_some(FLOAT32, block.bias + column * sizeof(float), lanes)
    for i in range(rows):
        total = totals[i * vectors] + bias
        if i < existing:
            store_some(FLOAT32, out, relu(total) if has_relu else total, lanes)
        out = <char*>opaque(out + step)


cdef inline void finish_tile(
    const ByteBlock* block, vec* totals, int rows, int vectors, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    cdef int j
    for j in range(vectors):
        if block.columns - column >= LANES:
            finish_column(block, totals + j, rows, vectors, row, column, LANES)
        elif block.columns > column:
            finish_column(block, totals + j, rows, vectors, row, column, block.columns - column)
        column += LANES


cdef inline void finish_any_tile(
    const ByteBlock* block, vec* totals, int rows, int vectors, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    out_of_line()
    finish_tile(block, totals, rows, vectors, row, column)


cdef inline void prefetch_out(
    const ByteBlock* block, Py_ssize_t rows, int vectors, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    cdef const char* out = block.out + row * block.out_step + column * sizeof(float)
    cdef Py_ssize_t _row
    cdef int line
    for _row in range(rows):
        for line in range(vectors // PANEL_VECTORS):
            prefetch_far(out + PANEL_BYTES * line)
        out = opaque(out + block.out_step)


cdef inline void byte_strip(
    const ByteBlock* block, char* memory, Lookahead* ahead, int rows, Py_ssize_t row
) noexcept nogil:
    cdef vec room[TILE_ROWS * TILE_VECTORS]
    cdef vec* totals = <vec*>opaque(<char*>room)
    cdef CodedStrip a = strip_at(memory, rows, block.k, 0)
    cdef Py_ssize_t column = 0, step = block.panel_step
    cdef const char* b = block.b
    cdef int vectors
    while column < block.columns:
        vectors = TILE_VECTORS
        if TILE_VECTORS == PANEL_VECTORS or block.columns - column > (TILE_VECTORS - 1) * LANES:
            prefetch_out(block, rows, TILE_VECTORS, row, column)
            sum_tile(totals, a, b, step, block.k, ahead, rows, TILE_VECTORS)
        else:
            vectors = PANEL_VECTORS
            sum_tile(totals, a, b, step, block.k, ahead, rows, PANEL_VECTORS)
        finish_any_tile(block, totals, rows, vectors, row, column)
        column += vectors * LANES
        b += vectors // PANEL_VECTORS * step


cdef inline void multiply_strips(const ByteBlock* block) noexcept nogil:
    cdef Py_ssize_t strips = (block.rows + block.strip_rows - 1) // block.strip_rows, row = 0, rows
    cdef Py_ssize_t panels = (block.columns + PANEL_COLUMNS - 1) // PANEL_COLUMNS
    cdef Lookahead ahead = Lookahead(block.b + panels * block.panel_step, 0)
    cdef char* a = block.a
    if block.fetches_next:
        ahead.pace = min(BLOCK_BYTES // 16 * TILE_VECTORS // PANEL_VECTORS // strips + 1, 64)
    while row < block.rows:
        rows = min(block.strip_rows, block.rows - row)
        if TILE_ROWS > 4 and rows == 6:
            byte_strip(block, a, &ahead, 6, row)
        elif TILE_ROWS > 4 and rows == 5:
            byte_strip(block, a, &ahead, 5, row)
        elif TILE_ROWS > 2 and rows == 4:
            byte_strip(block, a, &ahead, 4, row)
        elif TILE_ROWS > 2 and rows == 3:
            byte_strip(block, a, &ahead, 3, row)
        elif rows == 2:
            byte_strip(block, a, &ahead, 2, row)
        else:
            byte_strip(block, a, &ahead, 1, row)
        a += block.strip_step
        row += rows
