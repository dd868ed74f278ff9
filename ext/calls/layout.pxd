# The `layout` argument of the calls on feature maps.


cdef inline bint is_channels_last(layout) except -1:
    if not isinstance(layout, str) or layout not in ("NCHW", "NHWC"):
        raise ValueError(f"layout must be 'NCHW' or 'NHWC', got {layout!r}")
    return layout == "NHWC"
