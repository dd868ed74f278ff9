# The micro-kernel. A tile of the result stays in registers; for each k, every row of the tile
# multiplies one broadcast value of a by the same few vectors of b.
#
# b is in panels of `real`, or of 16-bit floats if it was packed ahead and `real` is float. The
# depth is at most CHAIN. A strip of a's rows stays in L1 while it meets every panel. Edges, and
# blocks of a few rows or columns, get tiles of their own size.
#
# With the constant `gathers`, a and b hold `real`, and the block's tables say where. That is how a
# convolution reads its patches.

from gemm.block cimport TERMS_AHEAD, Ahead, Block, TermPlaces
from gemm.kernels.finish cimport address, broadcast, finish
from gemm.kernels.shape cimport CHAINS_IN_FLIGHT, MAX_ACCUMULATORS, MR, NR_VECTORS
from math.convert cimport bytes_of, load_as, load_some, real_format
from math.copy cimport PANEL, panel_offset
from runtime.formats cimport BFLOAT16, FLOAT16, Format
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, PAIRS_BUILT, dot_pairs, fma, keep_order, opaque, prefetch, prefetch_far, real, splat,
    vec,
)

cdef enum:
    STEPS_BETWEEN_PREFETCHES = 16
    MOST_LINES_AT_A_TIME = 32
    ROWS_AHEAD = 128  # of a tall, narrow product
    SHORT_ROW_BYTES = 2048  # the hardware prefetches longer rows of its a by itself
    B_BYTES_AHEAD = 512  # panels stream in from L2

# Fetches an `Ahead` a few lines at a time, so that waiting for memory overlaps the arithmetic.
cdef struct Prefetcher:
    Ahead ahead
    Py_ssize_t offset, lines_at_a_time


cdef inline Prefetcher spread(Ahead ahead, const Block* block, Py_ssize_t rows) noexcept nogil:
    """At a pace that finishes as `rows` rows of the block do."""
    cdef float chances = (
        <float>(rows * block.columns * block.depth >> block.paired)
        * (1.0 / (MR * NR_VECTORS * LANES * STEPS_BETWEEN_PREFETCHES))
    )
    cdef float lines = ahead.runs * ((ahead.length >> 6) + 1)
    return Prefetcher(ahead, 0, <int>min(lines / chances + 1, <float>MOST_LINES_AT_A_TIME))


cdef inline void prefetch_more(Prefetcher* fetcher) noexcept nogil:
    cdef Py_ssize_t offset = fetcher.offset, _line
    for _line in range(fetcher.lines_at_a_time):
        prefetch_far(fetcher.ahead.start + offset)
        offset += 64
        if offset > fetcher.ahead.length:
            fetcher.ahead.start += fetcher.ahead.step
            fetcher.ahead.runs -= 1
            offset = 0
            if fetcher.ahead.runs == 0:
                break
    fetcher.offset = offset


cdef inline void prefetch_tile(
    const char* source, Py_ssize_t step, int rows, int vectors
) noexcept nogil:
    cdef int _row, line
    for _row in range(rows):
        for line in range((vectors * sizeof(vec) + 63) // 64):
            prefetch_far(source + 64 * line)
        source = opaque(source + step)


cdef inline void run_chains(
    const Block* block, Prefetcher* fetcher, vec* sums, int rows, int vectors, Py_ssize_t row,
    Py_ssize_t column, Py_ssize_t tail, Py_ssize_t back, Format format, bint paired, bint gathers,
) noexcept nogil:
    """The last vector has `tail` lanes, and starts `back` bytes early."""
    cdef Py_ssize_t a_step = block.a.row_step, b_step = block.b.row_step, steps, offset
    cdef Py_ssize_t left = (block.depth + 1) >> 1 if paired else block.depth
    cdef Py_ssize_t panel_step = block.panel_step, a_along = block.a.column_step
    cdef const char* b = block.b.data + panel_offset(column, panel_step, format)
    cdef const char* a[3]  # every third row, since x86 can address the two between
    cdef const char* a_rows[CHAINS_IN_FLIGHT]  # in place of those, if it gathers
    cdef const char* first_b = opaque(b) if gathers else b
    cdef const char* later_b
    cdef const TermPlaces* place = block.places if gathers else NULL
    cdef const TermPlaces* stop
    cdef const char* source
    cdef vec b_row[CHAINS_IN_FLIGHT]
    cdef vec a_value
    cdef bint is_widened_row = rows == 1 and format != real_format()
    cdef int i, j
    for i in range(rows):
        for j in range(vectors):
            sums[i * vectors + j] = splat(0)
        keep_order()  # or this may become a memset, and the sums then stay in memory
    if gathers:
        for i in range(rows):
            a_rows[i] = opaque(block.a.data + block.row_places[row + i])
    else:
        for i in range((rows + 2) // 3):
            a[i] = opaque(a[i - 1] + 3 * a_step if i else address(&block.a, row, 0))
    while left:
        steps = left
        if fetcher.ahead.runs:
            prefetch_more(fetcher)
            steps = min(steps, <Py_ssize_t>STEPS_BETWEEN_PREFETCHES)
        left -= steps
        if gathers:  # a count would take one more instruction
            stop = <const TermPlaces*>opaque(<const char*>(place + steps))
        while True:
            if gathers:
                b = opaque(first_b + place.b)
                if rows > MR // 2 and vectors == NR_VECTORS:
                    later_b = opaque(first_b + place[TERMS_AHEAD].b)
            if is_widened_row:
                a_value = broadcast(a[0])
            for j in range(vectors):
                offset = panel_offset(j * LANES, panel_step, format)
                source = b + offset
                if j < vectors - 1:
                    b_row[j] = load_as(format, source)
                else:
                    b_row[j] = load_some(format, source - back, tail)
                if rows > MR // 2 and vectors == NR_VECTORS and j * LANES % PANEL == 0:
                    prefetch(later_b + offset if gathers else source + B_BYTES_AHEAD)
                if is_widened_row:  # at once, or the widened vectors would crowd out the sums
                    sums[j] = fma(a_value, b_row[j], sums[j])
                    keep_order()
            if 1 < rows < 4 and vectors > 1:
                keep_order()  # or GCC loads b again for each row
            for i in range(0 if is_widened_row else rows):
                a_value = broadcast(a_rows[i] + place.a if gathers else a[i // 3] + i % 3 * a_step)
                for j in range(vectors):
                    if paired:
                        sums[i * vectors + j] = dot_pairs(a_value, b_row[j], sums[i * vectors + j])
                    else:
                        sums[i * vectors + j] = fma(a_value, b_row[j], sums[i * vectors + j])
            if gathers:
                place += 1
            else:
                b = opaque(b + b_step)
                for i in range((rows + 2) // 3):
                    a[i] = opaque(a[i] + a_along)
            steps -= 1
            if place == stop if gathers else steps == 0:
                break


cdef inline void tile(
    const Block* block, Prefetcher* fetcher, int rows, int vectors, Py_ssize_t row,
    Py_ssize_t column, bint gathers,
) noexcept nogil:
    cdef Py_ssize_t tail = block.columns - column - (vectors - 1) * LANES
    cdef vec sums[MAX_ACCUMULATORS]
    cdef Py_ssize_t back = 0
    cdef Format own = real_format()
    cdef bint may_widen = sizeof(real) == 4 and not gathers
    if rows == MR and vectors == NR_VECTORS and block.partial.data != NULL:
        prefetch_tile(address(&block.partial, row, column), block.partial.row_step, rows, vectors)
    elif gathers and block.fetches_out:
        prefetch_tile(address(&block.out, row, column), block.out.row_step, rows, vectors)
    if vectors > NR_VECTORS:
        tail = LANES
    elif vectors > 1 and tail < LANES and not block.padded:
        # Masked loads are slow on most targets. So the last vector overlaps the one before, and
        # both write the same values.
        back, tail = bytes_of(LANES - tail), LANES
    if PAIRS_BUILT and not gathers and block.paired:
        run_chains(block, fetcher, sums, rows, vectors, row, column, LANES, 0, own, True, False)
    elif may_widen and block.b.format == BFLOAT16:
        run_chains(
            block, fetcher, sums, rows, vectors, row, column, LANES, 0, BFLOAT16, False, False
        )
    elif may_widen and block.b.format == FLOAT16:
        run_chains(
            block, fetcher, sums, rows, vectors, row, column, LANES, 0, FLOAT16, False, False
        )
    elif vectors > 1 or tail >= LANES or block.padded:
        run_chains(
            block, fetcher, sums, rows, vectors, row, column, LANES, back, own, False, gathers
        )
    else:
        run_chains(block, fetcher, sums, rows, vectors, row, column, tail, 0, own, False, gathers)
    if tail >= LANES:
        finish(block, sums, rows, vectors, row, column, LANES, back, gathers)
    else:
        finish(block, sums, rows, vectors, row, column, tail, 0, gathers)


cdef inline void strip(
    const Block* block, Prefetcher* fetcher, int rows, Py_ssize_t row, bint gathers
) noexcept nogil:
    cdef int wide = CHAINS_IN_FLIGHT // rows
    cdef Py_ssize_t column = 0, left
    if rows <= 2 and wide > NR_VECTORS:
        while column + wide * LANES <= block.columns:
            tile(block, fetcher, rows, wide, row, column, gathers)
            column += wide * LANES
    while block.columns - column > (NR_VECTORS - 1) * LANES:
        tile(block, fetcher, rows, NR_VECTORS, row, column, gathers)
        column += NR_VECTORS * LANES
    left = block.columns - column
    if NR_VECTORS > 3 and left > 2 * LANES:
        tile(block, fetcher, rows, 3, row, column, gathers)
    elif NR_VECTORS > 2 and left > LANES:
        tile(block, fetcher, rows, 2, row, column, gathers)
    elif NR_VECTORS > 1 and left > 0:
        tile(block, fetcher, rows, 1, row, column, gathers)


# Each height is a function of its own, so that each gets the registers to itself.

cdef inline void strip_1(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 1, row, False)


cdef inline void strip_2(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 2, row, False)


cdef inline void strip_3(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 3, row, False)


cdef inline void strip_4(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 4, row, False)


cdef inline void strip_5(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 5, row, False)


cdef inline void strip_6(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 6, row, False)


cdef inline Py_ssize_t narrow_strips(const Block* shared) noexcept nogil:
    """Taller strips, for a block one vector wide. Returns how many rows they cover."""
    out_of_line()
    cdef Block block = shared[0]  # a copy, which the compiler knows that stores leave alone
    cdef Py_ssize_t row = 0
    cdef Ahead later = Ahead(NULL, CHAINS_IN_FLIGHT, bytes_of(block.depth), block.a.row_step)
    cdef Prefetcher fetcher, idle
    cdef bint fetches_a = (
        block.depth >= STEPS_BETWEEN_PREFETCHES and block.a.column_step == sizeof(real)
        and block.a.row_step <= SHORT_ROW_BYTES
    )
    idle.ahead.runs = 0
    while row + CHAINS_IN_FLIGHT <= block.rows:
        prefetch(address(&block.out, row + ROWS_AHEAD, 0))
        if fetches_a:
            # The strip after the next, a little faster than this one is read.
            later.start = address(&block.a, row + 2 * CHAINS_IN_FLIGHT, 0)
            fetcher = Prefetcher(later, 0, bytes_of(STEPS_BETWEEN_PREFETCHES) // 8 + 2)
            tile(&block, &fetcher, CHAINS_IN_FLIGHT, 1, row, 0, False)
        else:
            prefetch(address(&block.a, row + ROWS_AHEAD, 0))
            tile(&block, &idle, CHAINS_IN_FLIGHT, 1, row, 0, False)
        row += CHAINS_IN_FLIGHT
    return row


cdef inline void any_strip(
    const Block* block, Prefetcher* fetcher, Py_ssize_t rows, Py_ssize_t row
) noexcept nogil:
    if MR > 4 and rows == 6:
        strip_6(block, fetcher, row)
    elif MR > 4 and rows == 5:
        strip_5(block, fetcher, row)
    elif rows == 4:
        strip_4(block, fetcher, row)
    elif rows == 3:
        strip_3(block, fetcher, row)
    elif rows == 2:
        strip_2(block, fetcher, row)
    else:
        strip_1(block, fetcher, row)


cdef inline Py_ssize_t even_height(Py_ssize_t left) noexcept nogil:
    """Two middling strips keep more chains in flight than a full one and a sliver."""
    if left >= 2 * MR:
        return MR
    return left if left <= MR else (left + 1) // 2


cdef inline Ahead next_a(const Block* block, Py_ssize_t row) noexcept nogil:
    """The strip at `row`, or past the last row, the first strip of the next block along k."""
    cdef const char* start = address(&block.a, row, 0)
    if row == block.rows:
        row, start = 0, address(&block.a, 0, block.depth)
    return Ahead(start, even_height(block.rows - row), bytes_of(block.depth), block.a.row_step)


cdef inline void multiply_tiles(const Block* block) noexcept nogil:
    cdef Py_ssize_t row = 0, rows
    cdef bint fetches_a = (
        block.depth >= 64 and block.columns > LANES and block.a.column_step == sizeof(real)
        and not block.ahead.runs
    )
    cdef Prefetcher fetcher
    fetcher.ahead.runs = 0
    if block.ahead.runs:
        fetcher = spread(block.ahead, block, block.rows)
    if block.columns <= LANES and block.rows >= CHAINS_IN_FLIGHT:
        row = narrow_strips(block)
    while row < block.rows:
        rows = even_height(block.rows - row)
        if fetches_a:
            fetcher = spread(next_a(block, row + rows), block, rows)
        any_strip(block, &fetcher, rows, row)
        row += rows
