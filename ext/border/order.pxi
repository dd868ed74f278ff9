# Orders a tile's work so that the cells it reads are still in cache. No result depends on the order.
# An entry is a key above an index, 32 bits each.

cdef enum:
    STRIP_CELLS = 16
    FEWEST_TO_SORT = 64


cdef inline uint64_t key_part(real position, uint64_t modulus) noexcept nogil:
    return <uint64_t><int32_t>position % modulus if 0 < position < 1e9 else 0


cdef inline Py_ssize_t index_of(uint64_t entry) noexcept nogil:
    return <uint32_t>entry


cdef const uint64_t* sorted_entries(uint64_t* entries, Py_ssize_t count, int digits) noexcept nogil:
    """A stable radix sort by `digits` bytes of the key, with room for `count` more entries."""
    cdef uint32_t starts[257]
    cdef uint64_t* spare = entries + count
    cdef Py_ssize_t i
    cdef int shift
    if count < FEWEST_TO_SORT:
        return entries
    for shift in range(32, 32 + 8 * digits, 8):
        memset(starts, 0, sizeof(starts))
        for i in range(count):
            starts[(entries[i] >> shift & 255) + 1] += 1
        for i in range(256):
            starts[i + 1] += starts[i]
        for i in range(count):
            spare[starts[entries[i] >> shift & 255]] = entries[i]
            starts[entries[i] >> shift & 255] += 1
        entries, spare = spare, entries
    return entries


cdef const uint64_t* borders_by_line(Workspace* work, Py_ssize_t borders) noexcept nogil:
    """By side, then by the row or column that they follow, then along it."""
    cdef Py_ssize_t border
    cdef uint64_t key
    for border in range(borders):
        key = (border & 3) << 22 | key_part(work.boxes[border ^ 1], 2048) << 11
        key |= key_part(min(work.boxes[border], work.boxes[border ^ 2]), 2048)
        work.order[border] = key << 32 | border
    return sorted_entries(work.order, borders, 3)


cdef const uint64_t* batches_by_strip(Workspace* work, Py_ssize_t boxes) noexcept nogil:
    """Boxes that come row by row are then taken down one narrow strip of the map after another."""
    cdef Py_ssize_t batches = (boxes + BATCH - 1) // BATCH, batch, box
    cdef real total
    for batch in range(batches):
        total = 0
        for box in range(batch * BATCH, min((batch + 1) * BATCH, boxes)):
            total += work.boxes[4 * box] + work.boxes[4 * box + 2]
        work.order[batch] = key_part(total / (2 * BATCH * STRIP_CELLS), 256) << 32 | batch
    return sorted_entries(work.order, batches, 1)
