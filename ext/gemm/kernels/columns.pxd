# A few rows of a against a large b whose columns are contiguous, of `real` or 16-bit floats.
#
# A dot product would spread k across the lanes, and so add in another order. Instead each slice of
# b is transposed as it is loaded, and each lane keeps the chain of one column.

from libc.string cimport memset

from gemm.block cimport CHAIN, Block
from gemm.kernels.finish cimport broadcast, finish_columns
from gemm.kernels.slices cimport (
    BYTES_AHEAD, SLICE, a_at, extend_chains, prefetch_lines, start_chains,
)
from math.convert cimport bytes_of, load_some, real_format
from math.copy cimport PANEL, load_square
from math.matrix cimport Matrix
from runtime.formats cimport BFLOAT16, FLOAT16, Format
from runtime.inlining cimport out_of_line
from simd cimport (
    BLOCK_LANES, LANES, bits, fma, from_bits, isplat, keep_order, load_first,
    load_transposed_blocks, opaque, real, splat, vec,
)
from tiling.gemm_paths cimport L1_WAYS


cdef inline const char* b_at(const Block* block, Py_ssize_t p, Py_ssize_t column) noexcept nogil:
    return block.b.data + p * block.b.row_step + column * block.b.column_step


cdef inline void prefetch_columns(
    const Block* block, const char* source, Py_ssize_t done
) noexcept nogil:
    """`done` bytes of the columns are read. After them come the same lanes of the next group."""
    cdef Py_ssize_t step = block.b.column_step, length = block.depth * block.b.row_step
    if done & 63:
        return
    if step & 4095 == 0 and block.group > L1_WAYS:  # the lines would evict each other
        return
    if done + BYTES_AHEAD >= length and not block.spread:
        source += block.group * step - length
    prefetch_lines(source + BYTES_AHEAD, step, LANES)


cdef inline void load_slice(
    vec* b, const Block* block, Py_ssize_t p, Py_ssize_t column, Format format
) noexcept nogil:
    cdef Py_ssize_t step = block.b.column_step
    cdef const char* source = opaque(b_at(block, p, column))
    cdef vec pairs[SLICE]
    cdef int q
    prefetch_columns(block, source, p * block.b.row_step)
    if format == real_format():
        load_transposed_blocks(b, source, step, SLICE // BLOCK_LANES)
    elif format == BFLOAT16 and sizeof(real) == 4:  # two to a lane, for half the shuffles
        load_transposed_blocks(pairs, source, step, SLICE // BLOCK_LANES // 2)
        for q in range(SLICE // 2):
            b[2 * q] = from_bits(bits(pairs[q]) << 16)
            b[2 * q + 1] = from_bits(bits(pairs[q]) & isplat(-65536))
    elif format == BFLOAT16:
        for q in range(SLICE // LANES):
            load_square(b + q * LANES, source + 2 * q * LANES, step, LANES, LANES, BFLOAT16)
    else:
        for q in range(SLICE // LANES):
            load_square(b + q * LANES, source + 2 * q * LANES, step, LANES, LANES, FLOAT16)


cdef inline void whole_slices(
    const Block* block, Py_ssize_t p, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t width
) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t rows = block.rows, column
    cdef const char* a
    cdef vec* chains
    cdef vec b[SLICE]
    while p < stop:
        a, chains, column = a_at(block, p), <vec*>block.chains, 0
        while column < width:
            load_slice(b, block, p, first + column, block.b.format)
            extend_chains(chains, opaque(a), b, rows, 1, SLICE)
            chains += rows
            column += LANES
        p += SLICE


cdef inline vec extend_by_slice(
    vec chain, const Block* block, Py_ssize_t p, Py_ssize_t column, Format format
) noexcept nogil:
    cdef vec b[SLICE]
    cdef int q
    load_slice(b, block, p, column, format)
    for q in range(SLICE):
        chain = fma(broadcast(block.a.data + bytes_of(p + q)), b[q], chain)
    return chain


cdef inline void extend_both(
    vec* chains, const Block* block, Py_ssize_t p, Py_ssize_t column, Format format
) noexcept nogil:
    """The second is a panel behind. Step by step, so that neither waits for its last FMA."""
    cdef const char* a = block.a.data + bytes_of(p)
    cdef const char* first = opaque(b_at(block, p, column))
    cdef const char* second = opaque(b_at(block, p - PANEL, column + LANES))
    cdef vec b[2][BLOCK_LANES]
    cdef int part, q
    if format != real_format():
        chains[0] = extend_by_slice(chains[0], block, p, column, format)
        chains[1] = extend_by_slice(chains[1], block, p - PANEL, column + LANES, format)
        return
    prefetch_columns(block, first, bytes_of(p))
    prefetch_columns(block, second, bytes_of(p - PANEL))
    for part in range(SLICE // BLOCK_LANES):
        load_transposed_blocks(b[0], first + 16 * part, block.b.column_step, 1)
        load_transposed_blocks(b[1], second + 16 * part, block.b.column_step, 1)
        for q in range(BLOCK_LANES):
            chains[0] = fma(broadcast(a), b[0][q], chains[0])
            chains[1] = fma(broadcast(a - bytes_of(PANEL)), b[1][q], chains[1])
            a += sizeof(real)
            keep_order()


cdef inline void add_chains(
    vec* totals, const Block* block, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t column, bint two,
    Format format,
) noexcept nogil:
    """Of one vector of columns, or two. The second is a cache line behind, or else columns that
    are a multiple of 4 KB apart would all want one set of L1.
    """
    cdef Py_ssize_t p = start
    cdef vec chains[2]
    chains[0], chains[1] = splat(0), splat(0)
    while p < (min(start + PANEL, stop) if two else stop):
        chains[0] = extend_by_slice(chains[0], block, p, column, format)
        p += SLICE
    if two:
        while p < stop:
            extend_both(chains, block, p, column, format)
            p += SLICE
        p = max(start, stop - PANEL)
        while p < stop:
            chains[1] = extend_by_slice(chains[1], block, p, column + LANES, format)
            p += SLICE
    totals[0], totals[1] = totals[0] + chains[0], totals[1] + chains[1]


cdef inline void row_of_format(
    const Block* block, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t width,
    Format format,
) noexcept nogil:
    cdef Py_ssize_t done = 0, p
    cdef vec totals[2]
    cdef bint two
    while done < width:
        p, two = start, done + LANES < width
        totals[0] = totals[1] = splat(-0.0)  # the one number that changes nothing it is added to
        while p < stop:
            add_chains(totals, block, p, min(p + CHAIN, stop), first + done, two, format)
            p += CHAIN
        (<vec*>block.chains)[<size_t>done // LANES] = totals[0]
        if two:
            (<vec*>block.chains)[<size_t>done // LANES + 1] = totals[1]
        done += 2 * LANES


cdef inline void one_row(
    const Block* shared, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t width
) noexcept nogil:
    """`whole_slices` for a single row, in registers. Several chains are added up."""
    out_of_line()
    cdef Block block = shared[0]  # a copy, which the compiler keeps in registers
    if block.b.format == real_format():
        block.b.row_step = sizeof(real)  # as it was, but now the compiler knows
        row_of_format(&block, start, stop, first, width, real_format())
    elif block.b.format == BFLOAT16:
        row_of_format(&block, start, stop, first, width, BFLOAT16)
    else:
        row_of_format(&block, start, stop, first, width, FLOAT16)


cdef inline void load_ragged(
    vec* b, const Block* block, const char* source, Py_ssize_t depth, Py_ssize_t columns
) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t step = block.b.column_step, q = 0, i
    cdef vec square[LANES]
    while q < depth:
        if block.b.format == real_format():
            load_square(square, source + bytes_of(q), step, columns, depth - q, real_format())
        else:
            memset(b + q, 0, sizeof(square))
            for i in range(min(columns, <Py_ssize_t>LANES)):
                if block.b.format == FLOAT16:
                    b[q + i] = load_some(FLOAT16, source + 2 * q + i * step, depth - q)
                else:
                    b[q + i] = load_some(BFLOAT16, source + 2 * q + i * step, depth - q)
            load_square(square, <char*>(b + q), sizeof(vec), LANES, LANES, real_format())
        for i in range(LANES):
            b[q + i] = square[i]
            keep_order()  # or this becomes a memcpy, which is slow to start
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
    if block.b.format == real_format():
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
        extend_chains(chains, opaque(a), b, rows, 1, depth)
        chains += rows
        column += LANES


cdef inline void run_group(
    const Block* block, Py_ssize_t p, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t width
) noexcept nogil:
    """One chain for each row, in each of `width` columns: whole vectors, or else part of one."""
    cdef Py_ssize_t rest = stop - <size_t>(stop - p) % SLICE, depth
    start_chains(block, <size_t>(width + LANES - 1) // LANES)
    if width >= LANES and p < rest:
        if block.rows == 1:
            one_row(block, p, rest, first, width)
        else:
            whole_slices(block, p, rest, first, width)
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
    cdef Py_ssize_t back = LANES - width if width < LANES <= column else 0, i
    cdef vec* chains = <vec*>block.chains
    run_group(block, p, stop, column - back, width + back)
    for i in range(block.rows if back else 0):
        chains[i] = load_first(<char*>(chains + i) + bytes_of(back), width)
    finish_columns(ending, chains, column, column + width)


cdef inline void run_groups(const Block* block, Py_ssize_t column) noexcept nogil:
    """A chain at a time, except that `one_row` takes all the first ones that are whole slices."""
    out_of_line()
    cdef Block ending = block[0]
    cdef Py_ssize_t width, p, stop
    while column < block.columns:
        width, p = min(block.group, block.columns - column), 0
        if width > LANES:
            width &= -LANES
        ending.partial, ending.out, ending.finishes = block.partial, block.totals, False
        stop = CHAIN
        if block.rows == 1 and width >= LANES and block.partial.data == NULL:
            stop = max(stop, block.depth & -CHAIN if block.depth % SLICE else block.depth)
        while stop < block.depth:
            run_columns(block, &ending, p, stop, column, width)
            ending.partial = block.totals
            p, stop = stop, stop + CHAIN
        ending.out, ending.finishes = block.out, block.finishes
        run_columns(block, &ending, p, block.depth, column, width)
        column += width


cdef inline Py_ssize_t run_spread(const Block* block) noexcept nogil:
    """Gives each lane a run of neighbouring columns, so that it reads one long stretch of memory,
    which arrives faster than many short ones. The block has all of k. Returns the columns done.
    """
    cdef size_t rows = block.rows, group = block.group, run = block.columns // group
    cdef size_t i, j, row, column
    cdef real* totals = <real*>block.chains + rows * group
    cdef vec* in_order = <vec*>(totals + rows * group)
    cdef Block apart = block[0]
    if run and run * block.b.column_step & 4095 == 0:  # the runs would evict each other from L1
        run -= 1
    apart.columns, apart.finishes = group, False
    apart.b.column_step *= run
    apart.out = Matrix(<char*>totals, bytes_of(group), sizeof(real), real_format())
    apart.totals = apart.out
    for i in range(run):
        run_groups(&apart, 0)
        apart.b.data += block.b.column_step
        for j in range(group):
            column = j * run + i
            for row in range(rows):
                (<real*>&in_order[column // LANES * rows + row])[column % LANES] = (
                    totals[row * group + j]
                )
    finish_columns(block, in_order, 0, run * group)
    return run * group


cdef inline void multiply_columns(const Block* block) noexcept nogil:
    run_groups(block, run_spread(block) if block.spread else 0)
