# The kernel for AMX. One instruction sums a block of k for 16 rows and a panel. The sums pass
# through memory to the vector registers, where a tile of floats stays for all of k.
#
# That takes long, so the products run a few blocks ahead of the scaling, across panels and strips.

from libc.string cimport memcpy

from gemm.kernels.quantized.tiles cimport add_block, finish_tile, prefetch_out
from gemm.quantized cimport BLOCK_BYTES, CODE_BLOCK, CODES_AT, PANEL_COLUMNS
from gemm.quantized_block cimport ByteBlock, strip_at
from simd cimport bits, keep_order, load, prefetch_far, splat, vec
from simd.amx cimport MatrixSetup, enter_matrices, leave_matrices, start_product, store_product
from tiling.arithmetic cimport ceil_div

cdef enum:
    MATRIX_ROWS = 16
    MATRIX_SPEED = 600  # products in a nanosecond, roughly
    BLOCKS_AHEAD = 3
    B_BLOCKS_AHEAD = 6
    RING = 4  # tiles of sums, which are used in turn

# The next product to start, and where the sums go.
cdef struct Producer:
    const char* a
    const char* b
    const char* strip
    const char* panel
    Py_ssize_t started, count
    Py_ssize_t blocks_left  # in the panel
    vec* ring


cdef inline void produce(
    Producer* p, const ByteBlock* block, Py_ssize_t blocks, const char* b_end
) noexcept nogil:
    """Starts a product, and stores the one before."""
    cdef char last_lines[BLOCK_BYTES - CODES_AT]
    cdef const char* codes = p.b + CODES_AT
    if p.started < p.count:
        # A short block runs on into whatever follows, and there a's codes are zero.
        if b_end - p.b < BLOCK_BYTES:
            codes = <const char*>memcpy(last_lines, codes, b_end - codes)
        start_product(p.started & 1, p.a, codes)
    if p.started:
        store_product(~p.started & 1, p.ring + <size_t>(p.started - 1) % RING * MATRIX_ROWS)
    p.started += 1
    p.a, p.b = p.a + MATRIX_ROWS * CODE_BLOCK, p.b + BLOCK_BYTES
    p.blocks_left -= 1
    if p.blocks_left == 0:
        p.panel += block.panel_step
        if p.panel == b_end:
            p.strip, p.panel = p.strip + block.strip_step, block.b
        p.a, p.b, p.blocks_left = p.strip, p.panel, blocks


cdef inline void multiply_matrices(const ByteBlock* shared) noexcept nogil:
    cdef ByteBlock block = shared[0]  # a copy, which the compiler knows that stores leave alone
    cdef vec ring[RING * MATRIX_ROWS]
    cdef vec totals[MATRIX_ROWS]
    cdef vec b_scales
    cdef Py_ssize_t blocks = ceil_div(block.k, CODE_BLOCK), strip, panel, _block, row
    cdef Py_ssize_t strips = ceil_div(block.rows, MATRIX_ROWS)
    cdef Py_ssize_t panels = ceil_div(block.columns, PANEL_COLUMNS)
    cdef Py_ssize_t pace = BLOCK_BYTES // 64 // strips + 1 if block.fetches_next else 0, _line
    cdef const char* b_end = block.b + panels * block.panel_step
    cdef const char* later = b_end
    cdef const char* b
    cdef const float* a_scales
    cdef const vec* sums
    cdef Producer producer = Producer(
        block.a, block.b, block.a, block.b, 0, strips * panels * blocks, blocks, &ring[0]
    )
    cdef MatrixSetup callers
    cdef int i
    enter_matrices(&callers)
    for _block in range(BLOCKS_AHEAD - 1):
        produce(&producer, &block, blocks, b_end)
    for strip in range(strips):
        row = strip * MATRIX_ROWS
        for panel in range(panels):
            a_scales = strip_at(block.a + strip * block.strip_step, MATRIX_ROWS, block.k, 0).scales
            b = block.b + panel * block.panel_step
            prefetch_out(&block, MATRIX_ROWS, 1, row, (panel + 1) * PANEL_COLUMNS)
            for i in range(MATRIX_ROWS):
                totals[i] = splat(0)
                keep_order()  # or this may become a memset
            for _block in range(blocks):
                produce(&producer, &block, blocks, b_end)
                if strip == 0:  # which may find b far away
                    for i in range(BLOCK_BYTES // 64):
                        prefetch_far(b + B_BLOCKS_AHEAD * BLOCK_BYTES + 64 * i)
                for _line in range(pace):
                    prefetch_far(later)
                    later += 64
                sums = &ring[0] + <size_t>(producer.started - BLOCKS_AHEAD) % RING * MATRIX_ROWS
                b_scales = load(b)
                for i in range(MATRIX_ROWS):
                    totals[i] = add_block(totals[i], bits(sums[i]), a_scales[i], b_scales)
                a_scales, b = a_scales + MATRIX_ROWS, b + BLOCK_BYTES
            finish_tile(&block, totals, MATRIX_ROWS, 1, row, panel * PANEL_COLUMNS)
    leave_matrices(&callers)
