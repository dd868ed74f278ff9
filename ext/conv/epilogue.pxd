# The layers that follow a convolution in a network, applied to its outputs while they are in L1:
#
#     out = activation(batch_norm(convolution + bias) + residual)
#
# Each step rounds as its own operator does, so the bits are those of the layers run one by one.

from elementwise.problem cimport UnaryTile
from maps.problem cimport NormParameters

# The activations that PyTorch computes exactly. The others are our elementwise functions.
cdef enum Ramp:
    NO_RAMP
    CLAMP
    HARDSIGMOID
    HARDSWISH

# For a convolution in float32 that is not transposed.
cdef struct Epilogue:
    NormParameters norm  # left out if the data of its mean is NULL
    const char* residual  # with the steps of out, or NULL
    Ramp ramp
    float low, high  # of CLAMP
    int function  # an elementwise one, or NO_ACTIVATION

# An epilogue as a kernel sees it, for some outputs that start at `channel`.
cdef struct Ending:
    const Epilogue* epilogue
    char* affine  # the batch norm's numbers for all the `channels`, or NULL
    Py_ssize_t channels, channel
    Py_ssize_t to_residual  # in bytes, from an output
    UnaryTile function  # or NULL
    bint rows_are_pixels  # and columns are channels, or else the other way round
