# What a core has found so far in a `compare`, and how the cores' findings combine.
#
# A record is the largest key of a measure, and the lowest rank, or place in C order, that has it.
# That is one total order, so the outcome does not depend on who visits which tile, or when.

from libc.math cimport ldexp
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from elementwise.comparison cimport (
    A, ABSOLUTE, B, MEASURES, MISMATCH, NOWHERE, RELATIVE, STEPS, Counts, Findings, Pairs, Peak,
)
from elementwise.problem cimport RANK, Axis, ElementwiseKernels, ElementwiseProblem
from elementwise.tiles cimport ElementTile, address, locate
from runtime.formats cimport FLOAT16, FLOAT32, FLOAT64, FORMATS, Format, float_for, is_float

cdef enum:
    SEARCHED_ALONE = 64  # a row this long repays the start of a search


cdef struct Record:
    uint64_t key
    size_t rank  # unsigned, so that NOWHERE comes last

cdef struct Records:
    Counts counts
    Record of[<int>MEASURES]


cdef inline int fraction_bits(Format format) noexcept nogil:
    return FORMATS[float_for(format)].fraction_bits


cdef inline int narrower_fraction(const ElementwiseProblem* problem) noexcept nogil:
    return min(
        fraction_bits(problem.operands[<int>A].format),
        fraction_bits(problem.operands[<int>B].format),
    )


cdef inline double smallest_normal(const ElementwiseProblem* problem) noexcept nogil:
    """The narrower float's, or 0 if that is also the smallest of the float compared in."""
    cdef int fraction = narrower_fraction(problem)
    if fraction == fraction_bits(FLOAT16):
        return ldexp(1, -14)
    return ldexp(1, -126) if problem.is_double and fraction < fraction_bits(FLOAT64) else 0


cdef inline void clear(Records* records) noexcept nogil:
    cdef int measure
    records.counts = Counts(0, 0, 0)
    for measure in range(MEASURES):
        records.of[measure] = Record(measure == MISMATCH, <size_t>NOWHERE)


cdef inline size_t first_rank(const ElementTile* tile) noexcept nogil:
    return <size_t>address(tile.problem, tile.index, RANK)


cdef inline size_t lowest_rank(const ElementTile* tile) noexcept nogil:
    """No element of the tile has a lower one."""
    cdef size_t rank = <size_t>tile.problem.operands[<int>RANK].data
    cdef int axis
    for axis in range(tile.outer + 1):
        rank += tile.index[axis] * tile.problem.axes[axis].strides[<int>RANK]
    return rank


cdef inline void settle(
    Record* record, Peak peak, int measure, const ElementwiseKernels* kernels,
    const ElementTile* tile, const Pairs* pairs,
) noexcept nogil:
    """Ranks rise along each row of a tile, so only a row's first element at the peak can count."""
    cdef int last = tile.problem.ndim - 1
    cdef const Axis* row = &tile.problem.axes[last]
    cdef Py_ssize_t at = peak.start, stop = peak.stop, row_end, found
    cdef size_t lead
    cdef ElementTile part
    if peak.key > record.key:
        record[0] = Record(peak.key, <size_t>NOWHERE)
    while at < peak.stop:
        locate(&part, tile.problem, tile.start + at, peak.stop - at)
        if lowest_rank(&part) >= record.rank:
            return
        if row.extent >= SEARCHED_ALONE:  # and then only as far as it comes before the record
            row_end = min(at + row.extent - part.index[last], peak.stop)
            lead = record.rank - min(first_rank(&part), record.rank)
            stop = at + 1 + min(lead // row.strides[<int>RANK], <size_t>(row_end - at - 1))
        else:
            row_end = peak.stop
        found = kernels.find_key(pairs, measure, peak.key, at, stop)
        at = row_end
        if found < stop:
            locate(&part, tile.problem, tile.start + found, 1)
            record.rank = min(record.rank, first_rank(&part))
            at = found + row.extent - part.index[last]


cdef inline void add_tile(
    Records* records, const ElementwiseKernels* kernels, const ElementTile* tile, const Pairs* pairs
) noexcept nogil:
    cdef Peak peaks[<int>MEASURES]
    cdef int measure
    for measure in range(MEASURES):
        peaks[measure] = Peak(records.of[measure].key, 0, 0)
    kernels.tally(pairs, &records.counts, peaks)
    for measure in range(MEASURES):
        settle(&records.of[measure], peaks[measure], measure, kernels, tile, pairs)


cdef inline void merge(Records* records, const Records* other) noexcept nogil:
    cdef Record own, rival
    cdef int measure
    records.counts.mismatches += other.counts.mismatches
    records.counts.with_nan += other.counts.with_nan
    records.counts.not_finite += other.counts.not_finite
    for measure in range(MEASURES):
        own, rival = records.of[measure], other.of[measure]
        if rival.key > own.key or (rival.key == own.key and rival.rank < own.rank):
            records.of[measure] = rival


cdef inline double value_of(uint64_t key, bint is_double) noexcept nogil:
    cdef uint32_t word = key
    cdef float single
    cdef double value
    memcpy(&single, &word, sizeof(single))
    memcpy(&value, &key, sizeof(value))
    return value if is_double else single


cdef inline void report(
    const Records* records, const ElementwiseProblem* problem, Findings* findings
) noexcept nogil:
    """Run this in the default floating-point mode."""
    cdef int finer = fraction_bits(FLOAT64 if problem.is_double else FLOAT32), measure
    findings.counts = records.counts
    for measure in range(MEASURES):
        findings.ranks[measure] = <Py_ssize_t>records.of[measure].rank
        findings.maxima[measure] = value_of(records.of[measure].key, problem.is_double)
    findings.maxima[<int>STEPS] = ldexp(
        <double>records.of[<int>STEPS].key, narrower_fraction(problem) - finer
    )
    if not (is_float(problem.operands[<int>A].format) or is_float(problem.operands[<int>B].format)):
        findings.maxima[<int>STEPS] = findings.maxima[<int>ABSOLUTE]
        findings.ranks[<int>STEPS] = findings.ranks[<int>ABSOLUTE]
