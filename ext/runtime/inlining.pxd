cdef extern from * nogil:
    # A .pxd may define only `inline` functions, and every one is inlined. The build exempts a
    # function whose first statement is this, so that it is compiled once and has its own registers.
    void out_of_line()
