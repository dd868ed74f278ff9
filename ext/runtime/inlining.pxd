cdef extern from * nogil:
    # A .pxd may define only `inline` functions, and kernels inline every one. The build exempts a
    # function whose first statement is this, so that it is compiled once and has its own registers.
    void out_of_line()
