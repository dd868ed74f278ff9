# A strided array of any number of axes. NumPy's arrays, PyTorch's tensors and a C caller's pointers
# all become this before an operator looks at them.

from runtime.formats cimport Format, item_size

cdef enum:
    MAX_AXES = 64  # NumPy's limit

cdef struct View:
    char* data  # needs no alignment
    Format format
    int ndim
    Py_ssize_t shape[MAX_AXES]
    Py_ssize_t steps[MAX_AXES]  # in bytes, of either sign


# Broadcasting lines axes up from the last, so these two count from there: place 1 is the last axis.
# Place 0, and any place before the first axis, stands for an axis of size 1.

cdef inline Py_ssize_t size_at(const View* view, int place) noexcept nogil:
    return view.shape[view.ndim - place] if 0 < place <= view.ndim else 1


cdef inline Py_ssize_t step_at(const View* view, int place) noexcept nogil:
    """0 for an axis of size 1, which broadcasts it."""
    return 0 if size_at(view, place) == 1 else view.steps[view.ndim - place]


cdef inline bint broadcast_size(Py_ssize_t* size, Py_ssize_t other) noexcept nogil:
    """Broadcasts a size with another, or returns False if they clash."""
    if size[0] == 1:
        size[0] = other
    return other == 1 or other == size[0]


cdef inline bint broadcasts_to(const View* view, const View* full) noexcept nogil:
    cdef int place
    for place in range(1, view.ndim + 1):
        if place > full.ndim or size_at(view, place) not in (1, size_at(full, place)):
            return False
    return True


cdef inline bint same_shape(const View* a, const View* b) noexcept nogil:
    return a.ndim == b.ndim and broadcasts_to(a, b) and broadcasts_to(b, a)


cdef inline bint same_layout(const View* a, const View* b) noexcept nogil:
    """Whether the two, once broadcast, differ in nothing but where they start."""
    cdef int place
    for place in range(1, max(a.ndim, b.ndim) + 1):
        if step_at(a, place) != step_at(b, place):
            return False
    return a.format == b.format


cdef inline Py_ssize_t element_count(const View* view) noexcept nogil:
    cdef size_t count = 1  # unsigned, since it may overflow before a size of 0
    cdef int axis
    for axis in range(view.ndim):
        count *= view.shape[axis]
    return count


cdef inline char* bound(const View* view, bint upper) noexcept nogil:
    """The first byte of a view that is not empty, or the one after its last."""
    cdef char* address = view.data + (item_size(view.format) if upper else 0)
    cdef int axis
    for axis in range(view.ndim):
        if (view.steps[axis] > 0) == upper:
            address += (view.shape[axis] - 1) * view.steps[axis]
    return address


cdef inline bint bounds_overlap(const View* a, const View* b) noexcept nogil:
    if element_count(a) == 0 or element_count(b) == 0:
        return False
    return bound(a, False) < bound(b, True) and bound(b, False) < bound(a, True)
