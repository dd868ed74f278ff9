# A few rows of a against a large row-major or packed b, of `real` or 16-bit floats.
#
# A tile would walk down b's columns, to a new page at every step. Here the slices sweep along a few
# rows of b at a time. The depth is at most CHAIN. Unless it is packed, b has a panel's columns at
# least, though they may begin before the block does.

from libc.string cimport memcpy

from gemm.block cimport Block
from gemm.kernels.finish cimport finish_columns
from gemm.kernels.slices cimport (
    BYTES_AHEAD, SLICE, a_at, extend_chains, prefetch_lines, start_chains,
)
from math.convert cimport bytes_of, load_as, real_format
from math.copy cimport PANEL
from math.matrix cimport PANEL_BYTES
from runtime.formats cimport BFLOAT16, FLOAT16, Format, item_size
from runtime.inlining cimport out_of_line
from simd cimport LANES, load, opaque, real, vec
from tiling.gemm_paths cimport L1_WAYS

cdef extern from *:
    """
    #define WIDE (64 / VECTOR_BYTES)
    """
    enum: WIDE  # vectors across a slice, which is one panel wide


cdef inline void prefetch_slice(
    const Block* block, const char* source, Py_ssize_t p, int depth, Format format
) noexcept nogil:
    """One that comes soon after that at `source`. Only AVX-512's deep slices gain by it."""
    cdef Py_ssize_t step = block.b.row_step
    if WIDE > 1:
        return
    if not block.padded:
        if format == real_format() or <size_t>source & 32:  # once for each cache line
            prefetch_lines(source + BYTES_AHEAD, step, depth)
        return
    source += depth * step
    if p + depth >= block.depth:  # on to the next group of panels
        source += block.group // PANEL * block.panel_step - (p + depth) * step
    prefetch_lines(source, PANEL_BYTES, depth if format == real_format() else depth // 2)


cdef inline void sweep(
    const Block* block, Py_ssize_t rows, Py_ssize_t p, int depth, Py_ssize_t first,
    Py_ssize_t width, Format format,
) noexcept nogil:
    """Along `width` columns. A ragged last slice starts early, so that it ends with them."""
    cdef Py_ssize_t step = block.b.row_step, panel_step = block.panel_step
    cdef const char* a = a_at(block, p)
    cdef const char* source = block.b.data + p * step + <size_t>first // PANEL * panel_step
    cdef const char* last = source + <size_t>(width - 1) // PANEL * panel_step
    cdef const char* row
    cdef vec* chains = <vec*>block.chains
    cdef vec b[WIDE * SLICE]
    cdef real a_row[SLICE]
    cdef bint holds_a = WIDE > 1 and depth == SLICE  # a single row, whose values stay in registers
    cdef int q, j
    if holds_a:
        memcpy(a_row, a, sizeof(a_row))
    if not block.padded:
        last = source + (width - PANEL) * item_size(format)
    while True:
        row = source if source < last else last
        prefetch_slice(block, row, p, depth, format)
        for q in range(depth):
            for j in range(WIDE):
                b[q * WIDE + j] = load_as(format, row + j * LANES * item_size(format))
            row = opaque(row + step)
        extend_chains(chains, <const char*>a_row if holds_a else opaque(a), b, rows, WIDE, depth)
        if source >= last:
            return
        chains += WIDE * rows
        source += panel_step


cdef inline void sweep_all(
    const Block* block, Py_ssize_t first, Py_ssize_t width, Format format
) noexcept nogil:
    cdef Py_ssize_t p = 0
    # Rows a multiple of 4 KB apart share a set of L1, where too many would evict one another.
    cdef bint is_too_deep = SLICE // WIDE > L1_WAYS and block.b.row_step & 4095 == 0
    # With one row no vector of b is used twice, so the registers do not limit the depth.
    while WIDE > 1 and block.rows == 1 and p + SLICE <= block.depth:
        sweep(block, 1, p, SLICE, first, width, format)
        p += SLICE
    while is_too_deep and p + L1_WAYS <= block.depth:
        sweep(block, block.rows, p, L1_WAYS, first, width, format)
        p += L1_WAYS
    while p + SLICE // WIDE <= block.depth:
        if WIDE > 1 and block.rows == 2:  # a loop over so few rows would show
            sweep(block, 2, p, SLICE // WIDE, first, width, format)
        else:
            sweep(block, block.rows, p, SLICE // WIDE, first, width, format)
        p += SLICE // WIDE
    while p < block.depth:
        sweep(block, block.rows, p, 1, first, width, format)
        p += 1


cdef inline void run_group(const Block* shared, Py_ssize_t first, Py_ssize_t width) noexcept nogil:
    out_of_line()
    cdef Block block = shared[0]  # a copy, which the compiler knows that stores leave alone
    if block.b.format == real_format():
        sweep_all(&block, first, width, real_format())
    elif block.b.format == BFLOAT16:
        sweep_all(&block, first, width, BFLOAT16)
    else:
        sweep_all(&block, first, width, FLOAT16)


cdef inline void shift_back(vec* chains, Py_ssize_t rows, Py_ssize_t early) noexcept nogil:
    """Drops the chains of the first columns of a slice that started `early`."""
    cdef vec row[2 * WIDE]
    cdef Py_ssize_t i
    cdef int j
    for i in range(rows):
        for j in range(2 * WIDE):
            row[j] = chains[j % WIDE * rows + i]
        for j in range(WIDE):
            chains[j * rows + i] = load(<char*>(row + j) + bytes_of(early))


cdef inline void multiply_stream(const Block* block) noexcept nogil:
    cdef Py_ssize_t column = 0, width, early, vectors
    while column < block.columns:
        width = min(block.group, block.columns - column)
        early = -width & (PANEL - 1)
        vectors = <size_t>(width + early) // LANES
        start_chains(block, vectors)
        run_group(block, column, width)
        if early and not block.padded:
            shift_back(<vec*>block.chains + (vectors - WIDE) * block.rows, block.rows, early)
        finish_columns(block, <vec*>block.chains, column, column + width)
        column += width
