"""Integer arithmetic that the planners share."""

import cython


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def ceil_div(count: cython.Py_ssize_t, step: cython.Py_ssize_t) -> cython.Py_ssize_t:
    return (count + step - 1) // step


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def round_up(count: cython.Py_ssize_t, step: cython.Py_ssize_t) -> cython.Py_ssize_t:
    return ceil_div(count, step) * step


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def share_start(
    units: cython.Py_ssize_t, shares: cython.Py_ssize_t, index: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    """The first unit of share `index`, when no two shares differ by more than one unit."""
    return index * (units // shares) + min(index, units % shares)
