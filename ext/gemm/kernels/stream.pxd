# A few rows of a against a large b, of `real` or 16-bit floats, which is read once, in place.
#
# A slice of b, one vector wide and SLICE deep, stays in registers while every row of a meets it.
# The chains wait in L1 for the next slice. If b's columns are contiguous, the slice is transposed
# as it is loaded: a dot product would spread k across the lanes, and so add in another order.
#
# a is in panels of as many rows as it has, so that one pointer reaches all that a slice needs.

from libc.string cimport memset

from gemm.block cimport CHAIN, Block
from gemm.kernels.finish cimport broadcast, finish_columns
from math.convert cimport bytes_of, load_as, load_some, real_format
from math.copy cimport PANEL, load_square, panel_offset
from math.matrix cimport PANEL_BYTES, Matrix
from runtime.formats cimport BFLOAT16, FLOAT16, Format, item_size
from runtime.inlining cimport out_of_line
from simd cimport (
    BLOCK_LANES, LANES, bits, fma, from_bits, isplat, keep_order, load_first,
    load_transposed_blocks, opaque, prefetch, real, splat, vec,
)
from tiling.gemm_paths cimport DOT_GROUP

cdef extern from *:
    """
    #define STRIP (REGISTERS / 4)
    #define SLICE (REGISTERS == 32 && sizeof(real) == 4 ? 16 : 8)
    """
    enum:
        SLICE  # at most half the registers, and one panel of a
        STRIP  # rows whose chains run side by side

cdef enum:
    BYTES_AHEAD = 256  # in each of a slice's runs


cdef inline void four_steps(
    vec* sums, const char* a, const vec* b, int rows, int first, Py_ssize_t depth
) noexcept nogil:
    cdef int q, i
    for q in range(first, first + 4):
        if q < depth:
            for i in range(rows):
                sums[i] = fma(broadcast(a + i * PANEL_BYTES + bytes_of(q)), b[q], sums[i])
            keep_order()


cdef inline void extend_rows(
    vec* chains, const char* a, const vec* b, int rows, Py_ssize_t depth
) noexcept nogil:
    """In fours, since the compiler unrolls no longer a loop."""
    cdef vec sums[12]
    cdef int i
    for i in range(rows):
        sums[i] = chains[i]
    four_steps(sums, a, b, rows, 0, depth)
    if depth > 4:
        four_steps(sums, a, b, rows, 4, depth)
    if SLICE > 8 and depth > 8:
        four_steps(sums, a, b, rows, 8, depth)
        four_steps(sums, a, b, rows, 12, depth)
    for i in range(rows):
        chains[i] = sums[i]


cdef inline void extend(
    vec* chains, const char* a, const vec* b, Py_ssize_t rows, Py_ssize_t depth
) noexcept nogil:
    # Taller strips have chains to spare, and half a strip would take as long as a whole one.
    while rows >= 3 * STRIP or (rows > STRIP and rows & STRIP // 2):
        extend_rows(chains, a, b, 3 * STRIP // 2, depth)
        chains += 3 * STRIP // 2
        a = opaque(a + 3 * STRIP // 2 * PANEL_BYTES)
        rows -= 3 * STRIP // 2
    while rows >= STRIP:
        extend_rows(chains, a, b, STRIP, depth)
        chains += STRIP
        a = opaque(a + STRIP * PANEL_BYTES)
        rows -= STRIP
    if STRIP > 4 and rows & 4:
        extend_rows(chains, a, b, 4, depth)
        chains += 4
        a += 4 * PANEL_BYTES
    if rows & 2:
        extend_rows(chains, a, b, 2, depth)
        chains += 2
        a += 2 * PANEL_BYTES
    if rows & 1:
        extend_rows(chains, a, b, 1, depth)


cdef inline void load_rows(
    vec* b, const char* source, Py_ssize_t step, Format format
) noexcept nogil:
    cdef int q
    for q in range(SLICE):
        b[q] = load_as(format, source)
        source = opaque(source + step)


cdef inline void load_dots(
    vec* b, const char* source, Py_ssize_t step, Format format
) noexcept nogil:
    cdef vec pairs[SLICE]
    cdef int q
    if format == real_format():
        load_transposed_blocks(b, source, step, SLICE // BLOCK_LANES)
    elif format == BFLOAT16 and sizeof(real) == 4:  # two to a lane, for half the shuffles
        load_transposed_blocks(pairs, source, step, SLICE // BLOCK_LANES // 2)
        for q in range(SLICE // 2):
            b[2 * q] = from_bits(bits(pairs[q]) << 16)
            b[2 * q + 1] = from_bits(bits(pairs[q]) & isplat(-65536))
    else:
        for q in range(SLICE // LANES):
            load_square(b + q * LANES, source + 2 * q * LANES, step, LANES, LANES, format)


cdef inline void load_slice(
    vec* b, const char* source, Py_ssize_t step, Format format, bint dots
) noexcept nogil:
    if dots:
        load_dots(b, source, step, format)
    else:
        load_rows(b, source, step, format)


cdef inline bint is_transposed(const Block* block) noexcept nogil:
    return block.b.column_step != item_size(block.b.format)


cdef inline const char* a_at(const Block* block, Py_ssize_t p) noexcept nogil:
    return block.a.data + panel_offset(p, block.rows * PANEL_BYTES, real_format())


cdef inline const char* b_at(const Block* block, Py_ssize_t p, size_t column) noexcept nogil:
    return (
        block.b.data + p * block.b.row_step + <Py_ssize_t>(column // PANEL) * block.panel_step
        + <Py_ssize_t>(column % PANEL) * block.b.column_step
    )


cdef inline void prefetch_lines(const char* source, Py_ssize_t step, int count) noexcept nogil:
    cdef int _line
    for _line in range(count):
        prefetch(source)
        source = opaque(source + step)


cdef inline void prefetch_along(
    const char* source, Py_ssize_t done, Py_ssize_t length, Py_ssize_t step, int runs,
    Py_ssize_t next_runs,
) noexcept nogil:
    """`done` of the `length` bytes of each run are read. The next runs start `next_runs` on."""
    if done & 63 == 0:
        if done + BYTES_AHEAD >= length:
            source += next_runs - length
        prefetch_lines(source + BYTES_AHEAD, step, runs)


cdef inline void prefetch_ahead(
    const Block* block, const char* source, Py_ssize_t p, Py_ssize_t column, Py_ssize_t width,
    bint dots,
) noexcept nogil:
    """For a slice that comes soon. `column` counts from the start of a group of `width`."""
    cdef Py_ssize_t down = block.b.row_step, across = block.b.column_step, length
    if dots:
        if across & 4095:  # or else the lines would evict those in use
            length = block.depth * down
            prefetch_along(
                source, p * down, length, across, LANES, length if block.spread else width * across
            )
    elif not block.padded:
        prefetch_along(source, column * across, width * across, down, SLICE, SLICE * down)
    elif column & (PANEL - 1) == 0:
        if p + SLICE < block.depth:
            source += SLICE * down
        else:
            source += <Py_ssize_t>(<size_t>width // PANEL) * block.panel_step - p * down
        prefetch_lines(source, PANEL_BYTES, SLICE // 2)
        if down == PANEL_BYTES:
            prefetch_lines(source + SLICE // 2 * PANEL_BYTES, PANEL_BYTES, SLICE // 2)


cdef inline void whole_slices(
    const Block* block, Py_ssize_t p, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t width, bint dots
) noexcept nogil:
    cdef Py_ssize_t step = block.b.column_step if dots else block.b.row_step, rows = block.rows
    cdef Py_ssize_t column
    cdef const char* a
    cdef const char* source
    cdef vec* chains
    cdef vec b[SLICE]
    while p < stop:
        a, chains, column = a_at(block, p), <vec*>block.chains, 0
        while column < width:
            source = b_at(block, p, first + column)
            prefetch_ahead(block, source, p, column, width, dots)
            if block.b.format == real_format():
                load_slice(b, source, step, real_format(), dots)
            elif block.b.format == BFLOAT16:
                load_slice(b, source, step, BFLOAT16, dots)
            else:
                load_slice(b, source, step, FLOAT16, dots)
            extend(chains, opaque(a), b, rows, SLICE)
            chains += rows
            column += LANES
        p += SLICE


cdef inline void whole_dots(
    const Block* block, Py_ssize_t p, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t width
) noexcept nogil:
    out_of_line()
    whole_slices(block, p, stop, first, width, True)


cdef inline void whole_rows(
    const Block* block, Py_ssize_t p, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t width
) noexcept nogil:
    out_of_line()
    whole_slices(block, p, stop, first, width, False)


cdef inline void load_runs(
    vec* runs, const char* source, Py_ssize_t step, Py_ssize_t count, Py_ssize_t length,
    Format format,
) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t i
    for i in range(count):
        if format == FLOAT16:
            runs[i] = load_some(FLOAT16, source + i * step, length)
        elif format == BFLOAT16:
            runs[i] = load_some(BFLOAT16, source + i * step, length)
        else:
            runs[i] = load_some(real_format(), source + i * step, length)


cdef inline void load_ragged(
    vec* b, const Block* block, const char* source, Py_ssize_t depth, Py_ssize_t columns
) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t step = block.b.column_step, q = 0
    cdef vec square[LANES]
    cdef int i
    if not is_transposed(block):
        load_runs(b, source, block.b.row_step, depth, columns, block.b.format)
        return
    while q < depth:
        if block.b.format == real_format():
            load_square(square, source + bytes_of(q), step, columns, depth - q, real_format())
        else:
            memset(b + q, 0, sizeof(square))
            load_runs(
                b + q, source + 2 * q, step, min(columns, <Py_ssize_t>LANES), depth - q,
                block.b.format,
            )
            load_square(square, <char*>(b + q), sizeof(vec), LANES, LANES, real_format())
        for i in range(LANES):
            b[q + i] = square[i]
            keep_order()  # a memcpy would be slow to start
        q += LANES


cdef inline void ragged_slices(
    const Block* block, Py_ssize_t p, Py_ssize_t depth, Py_ssize_t column, Py_ssize_t stop
) noexcept nogil:
    """Slices that are too shallow or too narrow, side by side."""
    out_of_line()
    cdef Py_ssize_t step = block.b.column_step, rows = block.rows, by_blocks = 0, q
    cdef const char* a = a_at(block, p)
    cdef vec* chains = <vec*>block.chains
    cdef const char* source
    cdef vec b[SLICE]
    # Columns that end inside a block are read on into the next, if that follows with no gap.
    if is_transposed(block) and block.b.format == real_format():
        if depth % BLOCK_LANES == 0:
            by_blocks = block.columns
        elif step == bytes_of(block.depth):
            by_blocks = block.columns - (BLOCK_LANES - 1)
    while column < stop:
        source = b_at(block, p, column)
        if column + LANES <= by_blocks:
            q = 0
            while q < depth:
                load_transposed_blocks(b + q, source + bytes_of(q), step, 1)
                q += BLOCK_LANES
        else:
            load_ragged(b, block, source, depth, stop - column)
        extend(chains, opaque(a), b, rows, depth)
        chains += rows
        column += LANES


cdef inline void run_group(
    const Block* block, Py_ssize_t p, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t width
) noexcept nogil:
    """One chain for each row, in each of `width` columns: whole vectors, or else part of one."""
    cdef Py_ssize_t vectors = <size_t>(width + LANES - 1) // LANES, depth, i
    cdef Py_ssize_t rest = stop - <size_t>(stop - p) % SLICE
    cdef vec* chains = <vec*>block.chains
    for i in range(vectors * block.rows):
        chains[i] = splat(0)
        keep_order()  # a memset would be slow to start
    if width >= LANES or block.padded:
        if is_transposed(block):
            whole_dots(block, p, rest, first, vectors * LANES)
        else:
            whole_rows(block, p, rest, first, vectors * LANES)
        p = rest
    while p < stop:
        depth = min(stop - p, <Py_ssize_t>SLICE)
        ragged_slices(block, p, depth, first, first + width)
        p += depth


cdef inline void run_columns(
    const Block* block, const Block* ending, Py_ssize_t p, Py_ssize_t stop, Py_ssize_t column,
    Py_ssize_t width,
) noexcept nogil:
    """A ragged vector is run as the whole one that ends with it, and then shifted."""
    out_of_line()
    cdef Py_ssize_t back = LANES - width if width < LANES <= column and not block.padded else 0, i
    cdef vec* chains = <vec*>block.chains
    run_group(block, p, stop, column - back, width + back)
    for i in range(block.rows if back else 0):
        chains[i] = load_first(<char*>(chains + i) + bytes_of(back), width)
    finish_columns(ending, chains, column, column + width)


cdef inline void run_groups(const Block* block, Py_ssize_t column) noexcept nogil:
    out_of_line()
    cdef Block ending = block[0]
    cdef Py_ssize_t width, p
    while column < block.columns:
        width, p = min(block.group, block.columns - column), 0
        if width > LANES and not block.padded:
            width &= -LANES
        ending.partial, ending.out, ending.finishes = block.partial, block.totals, False
        while p + CHAIN < block.depth:
            run_columns(block, &ending, p, p + CHAIN, column, width)
            ending.partial = block.totals
            p += CHAIN
        ending.out, ending.finishes = block.out, block.finishes
        run_columns(block, &ending, p, block.depth, column, width)
        column += width


cdef inline Py_ssize_t run_spread(const Block* block) noexcept nogil:
    """Short columns that follow one another, as one long run for each lane, which memory delivers
    faster. The block has all of k. Returns how many columns that covers.
    """
    cdef size_t rows = block.rows, run = <size_t>block.columns // DOT_GROUP, i, j, row, column
    cdef real* totals = <real*>block.chains + rows * DOT_GROUP
    cdef vec* in_order = <vec*>(totals + rows * DOT_GROUP)
    cdef Block apart = block[0]
    if run and run * block.b.column_step & 4095 == 0:  # the runs would evict each other from L1
        run -= 1
    apart.columns, apart.group, apart.finishes = DOT_GROUP, DOT_GROUP, False
    apart.b.column_step *= run
    apart.panel_step *= run
    apart.out = Matrix(<char*>totals, bytes_of(DOT_GROUP), sizeof(real), real_format())
    apart.totals = apart.out
    for i in range(run):
        run_groups(&apart, 0)
        apart.b.data += block.b.column_step
        for j in range(<size_t>DOT_GROUP):
            column = j * run + i
            for row in range(rows):
                (<real*>&in_order[column // LANES * rows + row])[column % LANES] = (
                    totals[row * DOT_GROUP + j]
                )
    finish_columns(block, in_order, 0, run * DOT_GROUP)
    return run * DOT_GROUP


cdef inline void multiply_stream(const Block* block) noexcept nogil:
    run_groups(block, run_spread(block) if block.spread else 0)
