"""Distances between points of the hyperboloid model, computed without the GIL."""

cimport tilewise as tw

import numpy as np


def distances(const double[:, ::1] points):
    """d(u, v) = acosh(u0 v0 - u1 v1 - ... - un vn), for every pair of rows."""
    cdef Py_ssize_t count = points.shape[0], size = points.shape[1]
    cdef double[:, ::1] mirrored = np.multiply(points, [1] + [-1] * (size - 1), order="C")
    cdef double[:, ::1] result = np.empty((count, count))
    cdef double* out = &result[0, 0]
    cdef tw.tw_status status
    cdef Py_ssize_t i
    with nogil:
        status = tw.tw_matmul_f64(
            count, count, size, &points[0, 0], size, 1, &mirrored[0, 0], 1, size,
            out, count, 1, NULL, tw.TW_ACTIVATION_NONE,
        )
        if status == tw.TW_OK:
            for i in range(count * count):
                out[i] = max(out[i], 1)  # rounding can leave a point just under 1 from itself
            status = tw.tw_acosh_f64(out, out, count * count)
    if status != tw.TW_OK:
        raise RuntimeError(tw.tw_last_error().decode())
    return np.asarray(result)
