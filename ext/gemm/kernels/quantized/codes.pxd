# Turns floats into codes. A block from `low` <= 0 to `high` >= 0 gets 127 equal steps.
#
# Extremes are found among the floats' bits, as integers, where a NaN outranks every number.

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from gemm.quantized cimport CODE_BLOCK, CODES_AT, PANEL_COLUMNS, SUMS_AT
from gemm.quantized_block cimport CodedStrip
from math.matrix cimport PANEL_BYTES
from simd cimport (
    LANES, bits, from_bits, imaximum, ireal, isplat, ivec, lane_bits, less, load, magnitude,
    maximum, prefetch, splat, store, store_first, transpose, vec, where,
)
from simd.bytes cimport (
    LEFT_BYTES, SEVEN_BITS, UNSIGNED_BYTES, add_bytes, minimum_bytes, round_to_bytes,
    signed_maximum,
)

cdef extern from *:
    """
    #define ONE_127TH 0x1.020408p-7f
    #define LEAST_NORMAL 0x1p-126f
    #define LEAST_FLOAT 0x1p-149f
    #define LIFT 0x1p64f
    #define ROUNDER 0x1.8p23f
    """
    const float ONE_127TH, LEAST_NORMAL, LEAST_FLOAT, LIFT, ROUNDER, INFINITY

cdef enum:
    BLOCK_VECTORS = CODE_BLOCK // LANES
    EVERY_BYTE = 0x01010101

# x / scale is taken as x * lift * inverse. The lift is 1, unless 1 / scale might overflow.
cdef struct CodeSteps:
    vec scale, lift, inverse


cdef inline CodeSteps steps_between(vec low, vec high) noexcept nogil:
    cdef CodeSteps steps
    cdef vec scale = high * splat(ONE_127TH) - low * splat(ONE_127TH), one = splat(1)
    # A subnormal scale may have been rounded down by so much that 127 steps would fall short.
    cdef vec margin = where(less(low, high), splat(LEAST_FLOAT), splat(0))
    steps.scale = scale + where(less(scale, splat(LEAST_NORMAL)), margin, scale - scale)
    steps.lift = where(less(scale, splat(LEAST_NORMAL)), splat(LIFT), one)
    steps.inverse = one / maximum(steps.scale * steps.lift, splat(LEAST_NORMAL))
    return steps


cdef inline ivec code_of(vec x, const CodeSteps* steps) noexcept nogil:
    """Adding ROUNDER leaves the nearest integer in the last bits."""
    return bits(x * steps.lift * steps.inverse + splat(ROUNDER)) - bits(splat(ROUNDER))


cdef inline bint quantize_block(char* to, const float* rows, Py_ssize_t depth) noexcept nogil:
    cdef ivec peak, total, quad, code
    cdef CodeSteps steps
    cdef Py_ssize_t line, i, _part
    for _part in range(PANEL_COLUMNS // LANES):
        peak, total = isplat(0), isplat(0)
        for i in range(depth):
            peak = imaximum(peak, bits(magnitude(load(rows + i * PANEL_COLUMNS))))
        if lane_bits(less(from_bits(peak), splat(INFINITY))) != (1u << LANES) - 1:
            return False
        steps = steps_between(splat(0), from_bits(peak))
        for line in range((depth + 3) // 4):
            quad = isplat(0)
            for i in range(4):
                code = code_of(load(rows + (4 * line + i) * PANEL_COLUMNS), &steps)
                quad, total = quad >> 8 | code << 24, total - code
            store(to + CODES_AT + line * PANEL_BYTES, from_bits(quad))
        store(to, steps.scale)
        store(to + SUMS_AT, from_bits(total))
        rows += LANES
        to += sizeof(vec)
    return True


cdef inline void quantize_entries(
    const CodedStrip* to, Py_ssize_t first, const char** sources, int count
) noexcept nogil:
    """Up to LANES blocks of a. Their scales are found together, one in each lane."""
    cdef vec lows[LANES]
    cdef vec highs[LANES]
    cdef vec four[4]
    cdef float lifts[LANES]
    cdef float inverses[LANES]
    cdef int32_t caps[LANES]
    cdef int32_t offsets[LANES]
    cdef ivec low, high, x, zero_point, codes
    cdef CodeSteps steps
    cdef int entry, i, j
    for entry in range(LANES):
        low, high = bits(splat(-0.0)), isplat(0)
        if entry < count:
            for i in range(BLOCK_VECTORS):
                x = bits(load(sources[entry] + i * sizeof(vec)))
                low, high = imaximum(low, x), signed_maximum(high, x)
        lows[entry], highs[entry] = from_bits(low), from_bits(high)
    transpose(lows)
    transpose(highs)
    low, high = bits(lows[0]), bits(highs[0])
    for i in range(1, LANES):
        low, high = imaximum(low, bits(lows[i])), signed_maximum(high, bits(highs[i]))
    steps = steps_between(from_bits(low), from_bits(high))
    zero_point = code_of(magnitude(from_bits(low)), &steps) & isplat(127)
    store_first(to.scales + first, steps.scale, count)
    if LEFT_BYTES == SEVEN_BITS:
        store_first(to.zero_points + first, from_bits(zero_point), count)
        store(offsets, from_bits(zero_point * isplat(EVERY_BYTE)))
    store(lifts, steps.lift)
    store(inverses, steps.inverse)
    # If both ends round outwards, the highest code gives way, so that they span at most 127.
    store(caps, from_bits((isplat(127) - zero_point) * isplat(EVERY_BYTE)))
    for entry in range(count):
        for i in range(BLOCK_VECTORS // 4):
            for j in range(4):
                four[j] = load(sources[entry] + (4 * i + j) * sizeof(vec))
            if lifts[entry] != 1:
                for j in range(4):
                    four[j] *= splat(LIFT)
            for j in range(4):
                four[j] *= splat(inverses[entry])
            codes = minimum_bytes(round_to_bytes(four), isplat(caps[entry]))
            if LEFT_BYTES == SEVEN_BITS:
                codes = add_bytes(codes, isplat(offsets[entry]))
            elif LEFT_BYTES == UNSIGNED_BYTES:
                codes ^= isplat(<ireal>0x80808080u)
            store(to.codes + (first + entry) * CODE_BLOCK + i * sizeof(vec), from_bits(codes))


cdef inline void quantize_rows(
    const CodedStrip* to, const char* a, Py_ssize_t row_step, Py_ssize_t rows, Py_ssize_t depth
) noexcept nogil:
    cdef const char* sources[LANES]
    cdef float padded[LANES][CODE_BLOCK]
    cdef Py_ssize_t entries = (depth + CODE_BLOCK - 1) // CODE_BLOCK * to.height, first = 0
    cdef Py_ssize_t row = 0, start = 0
    cdef int count, i, line
    while first < entries:
        count = min(entries - first, <Py_ssize_t>LANES)
        for i in range(count):
            sources[i] = a + min(row, rows - 1) * row_step + start * sizeof(float)
            for line in range(CODE_BLOCK * sizeof(float) // 64):
                prefetch(sources[i] + rows * row_step + 64 * line)
            if depth - start < CODE_BLOCK:
                memset(padded[i], 0, sizeof(padded[i]))
                memcpy(padded[i], sources[i], (depth - start) * sizeof(float))
                sources[i] = <const char*>padded[i]
            row += 1
            if row == to.height:
                row, start = 0, start + CODE_BLOCK
        quantize_entries(to, first, sources, count)
        first += count
