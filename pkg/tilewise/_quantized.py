"""Eight-bit weights: `quantize`, and the matrix that it makes."""

from __future__ import annotations  # so that `help` shows ArrayLike by name, not its long union

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilewise._native.gemm import QuantizedPanels, quantized_size
from tilewise._operands import meaning
from tilewise._operands.arrays import Array, as_real_array
from tilewise._operands.labels import axes_of
from tilewise._operands.tensors import breaks_graph
from tilewise._tiling.machine import CACHE_LINE

FORMAT_VERSION = 3


class QuantizedMatrix:
    """A matrix rounded to eight bits, for `matmul`. `quantize` makes one.

    It can stand for `b` in `matmul(a, b)` and in `a @ b`, and threads may share it. It pickles as
    plain arrays of codes and scales, so a pickle loads on any CPU.

    Parameters
    ----------
    b : array_like, shape (k, n)
        The matrix to round, as for `quantize`.

    Attributes
    ----------
    shape : tuple of int
        The shape of the original matrix.
    nbytes : int
        The memory that it takes.

    Examples
    --------
    >>> weights = tw.quantize([[127.0, 1.0], [2.4, -127.0]])
    >>> weights.dequantize()
    array([[ 127.,    1.],
           [   2., -127.]], dtype=float32)
    """

    __slots__ = ("_axes", "_panels")
    # Makes `array @ quantized` reach `__rmatmul__`. With `__array_ufunc__`, Dask would slice it.
    __array_priority__ = math.inf

    @breaks_graph
    def __init__(self, b: ArrayLike) -> None:
        b = meaning.computed(b)
        matrix = as_real_array("b", b)
        if matrix.ndim != 2:
            raise ValueError(f"b must have two dimensions, got shape {matrix.shape}")
        self._panels = _new_panels(*matrix.shape)
        self._panels.quantize(matrix)
        self._axes = axes_of(b)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._panels.shape

    @property
    def nbytes(self) -> int:
        return quantized_size(*self.shape)

    def dequantize(self) -> Array:
        """Return the rounded values, each a code times its block's scale.

        Returns
        -------
        ndarray of float32, shape (k, n)
            A new array.
        """
        return self._panels.dequantized()

    def __repr__(self) -> str:
        return f"QuantizedMatrix(shape={self.shape})"

    def __reduce__(self) -> tuple[Any, ...]:
        stored = FORMAT_VERSION, *self._panels.stored()
        return (_load, stored, (None, {"_axes": self._axes})) if self._axes else (_load, stored)

    def __rmatmul__(self, a: ArrayLike) -> Any:
        from tilewise._gemm import matmul  # which imports this module

        return matmul(a, self)

    def __array__(self, *args: object, **kwargs: object) -> Array:
        raise TypeError(
            "a QuantizedMatrix can only stand for b: use tilewise.matmul(a, b), or its dequantize()"
        )


def quantize(b: ArrayLike) -> QuantizedMatrix:
    """Round a matrix to eight bits, for quicker products that take less memory.

    Each column has a scale for every 64 rows. `matmul` rounds each row of `a` in the same blocks,
    and sums them exactly, so a row of the result depends on neither the other rows nor the CPU.

    Parameters
    ----------
    b : array_like, shape (k, n)
        A matrix of floats, which is first converted to float32. Later changes to it do not affect
        the result.

    Returns
    -------
    QuantizedMatrix
        It takes 0.28 of the memory of float32. Its columns are padded to a multiple of 16.

    Raises
    ------
    TypeError
        If `b` does not hold floats.
    ValueError
        If `b` does not have two dimensions, or has a value that is not finite in float32.

    See Also
    --------
    matmul, pack

    Examples
    --------
    >>> weights = tw.quantize(np.ones((768, 256), np.float32))
    >>> weights.nbytes
    221248
    >>> tw.matmul(np.ones((5, 768), np.float32), weights, activation="relu").shape
    (5, 256)
    """
    return QuantizedMatrix(b)


def _new_panels(k: int, n: int) -> QuantizedPanels:
    """They start on a cache line, where they are quickest to read."""
    size = quantized_size(k, n)
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return QuantizedPanels(memory[start : start + size], k, n)


def _load(version: int, codes: Array, scales: Array) -> QuantizedMatrix:
    """Pickles name this function."""
    if version != FORMAT_VERSION:
        raise ValueError(
            f"this release reads quantised matrices of format {FORMAT_VERSION}, got {version!r}"
        )
    if np.ndim(codes) != 2:
        raise ValueError(f"codes must have two dimensions, got shape {np.shape(codes)}")
    matrix = QuantizedMatrix.__new__(QuantizedMatrix)
    matrix._panels, matrix._axes = _new_panels(*np.shape(codes)), axes_of(None)
    matrix._panels.load(codes, scales)
    return matrix
