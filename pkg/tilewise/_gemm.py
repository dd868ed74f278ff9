"""Matrix multiply: `matmul`, `sgemm` and `pack`."""

from __future__ import annotations  # so that `help` shows ArrayLike by name, not its long union

import math
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy import ndarray  # `np.ndarray` is slow to look up, for a small call
from numpy.typing import ArrayLike

from tilewise._gemm_plan import plan_text, quantized_plan_text
from tilewise._native.gemm import PackedPanels, ProductCall
from tilewise._operands import meaning
from tilewise._operands.arrays import (
    FLOAT32,
    FLOAT64,
    Array,
    DType,
    are_bare,
    as_output,
    as_real_array,
    cast,
)
from tilewise._operands.labels import axes_of, follow
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import Planner, describe_with, run, run_for
from tilewise._quantized import QuantizedMatrix
from tilewise._tiling.gemm import plan_gemm
from tilewise._tiling.quantized import plan_quantized

Activation: TypeAlias = Literal["relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid"]

_INTEGERS = int, np.integer, np.bool_


class PackedMatrix:
    """A copy of a matrix, laid out so that `matmul` reads it quickly. `pack` makes one.

    It can stand for `b` in `matmul(a, b)` and in `a @ b`, and threads may share it. It pickles as
    its plain matrix, so a pickle loads on any CPU.

    Parameters
    ----------
    b : array_like, shape (k, n)
        The matrix to copy, as for `pack`.

    Attributes
    ----------
    shape : tuple of int
        The shape of the original matrix.
    dtype : numpy.dtype
        The dtype of the original matrix.

    Examples
    --------
    >>> weights = tw.pack([[1.0, 2.0], [3.0, 4.0]])
    >>> np.ones(2) @ weights
    array([4., 6.])
    """

    __slots__ = ("_axes", "_panels")
    # Makes `array @ packed` reach `__rmatmul__`. With `__array_ufunc__`, Dask would slice it.
    __array_priority__ = math.inf

    @breaks_graph
    def __init__(self, b: ArrayLike) -> None:
        b = meaning.computed(b)
        self._panels = PackedPanels(as_real_array("b", b))
        self._axes = axes_of(b)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._panels.shape

    @property
    def dtype(self) -> DType:
        return self._panels.dtype

    def __repr__(self) -> str:
        return f"PackedMatrix(shape={self.shape}, dtype={self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        plain = self._panels.unpacked()
        return (pack, (plain,), (None, {"_axes": self._axes})) if self._axes else (pack, (plain,))

    def __rmatmul__(self, a: ArrayLike) -> Any:
        return matmul(a, self)

    def __array__(self, *args: object, **kwargs: object) -> Array:
        raise TypeError("a PackedMatrix can only stand for b: use tilewise.matmul(a, b)")


_PREPARED = PackedMatrix, QuantizedMatrix


def pack(b: ArrayLike) -> PackedMatrix:
    """Copy a matrix into the layout that `matmul` reads fastest.

    Use it for weights that are multiplied by many inputs. `matmul(a, pack(b))` gives the same bits
    as `matmul(a, b)`.

    Parameters
    ----------
    b : array_like, shape (k, n)
        A matrix of floats. Later changes to it do not affect the copy.

    Returns
    -------
    PackedMatrix
        The copy. It keeps the dtype of `b`, so 16-bit weights stay 16 bits wide. Its columns are
        padded to a multiple of 16, or of 8 in float64.

    Raises
    ------
    TypeError
        If `b` does not hold floats.
    ValueError
        If `b` does not have two dimensions.

    Examples
    --------
    >>> weights = tw.pack(np.ones((768, 256), np.float32))
    >>> weights
    PackedMatrix(shape=(768, 256), dtype=float32)
    >>> tw.matmul(np.ones((5, 768), np.float32), weights).shape
    (5, 256)
    """
    return PackedMatrix(b)


def matmul(
    a: ArrayLike,
    b: ArrayLike | PackedMatrix | QuantizedMatrix,
    *,
    out: Any = None,
    bias: ArrayLike | None = None,
    activation: Activation | None = None,
) -> Any:
    """Multiply two matrices, and optionally add a bias and apply an activation.

    Each element is summed in one fixed order, so a row of the result has the same bits whatever
    the other rows, the memory layout and the number of threads.

    Parameters
    ----------
    a : array_like, shape (..., m, k) or (k,)
        The left operand. Vectors, stacks and broadcasting work as in `numpy.matmul`.
    b : array_like, PackedMatrix or QuantizedMatrix, shape (..., k, n) or (k,)
        The right operand. If it is quantised, `a` is rounded too. It must then be float32, float16
        or bfloat16, or a list, which is read as float32.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype.
    bias : array_like, shape (n,), optional
        Added to each row of the product. Its dtype does not affect the result's.
    activation : {"relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid"}, optional
        Applied last. "relu" keeps NaN. In float32 and float64, the others give the same bits as a
        separate call of that function.

    Returns
    -------
    ndarray, shape (..., m, n)
        The product, in `numpy.result_type(a, b)`, or in the dtype of `a` if `b` is quantised. The
        16-bit floats are summed in float32 and rounded once, at the end.

    Raises
    ------
    TypeError
        If neither operand holds floats, if one is complex, or if `out` has the wrong dtype.
    ValueError
        If the shapes do not match, or the activation is unknown.

    See Also
    --------
    pack, quantize, sgemm

    Examples
    --------
    >>> a = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> tw.matmul(a, a)
    array([[ 7., 10.],
           [15., 22.]])
    >>> tw.matmul(a, a, bias=[-10, 0], activation="relu")
    array([[ 0., 10.],
           [ 5., 22.]])
    """
    if (
        type(a) is ndarray
        and (bias is None or type(bias) is ndarray)
        and (out is None or type(out) is ndarray)
    ):
        if type(b) is ndarray:
            return run(plan_gemm, ProductCall(a, b, bias, activation), out)
        if type(b) is PackedMatrix:
            return run(plan_gemm, ProductCall(a, b._panels, bias, activation), out)
        if type(b) is QuantizedMatrix:
            return run(plan_quantized, ProductCall(a, b._panels, bias, activation), out)
    return _matmul_of_any(a, b, out, bias, activation)


@breaks_graph
def _matmul_of_any(a: Any, b: Any, out: Any, bias: Any, activation: object) -> Any:
    first, unit, bare_out, is_packed = a, None, out, isinstance(b, _PREPARED)
    if isinstance(b, QuantizedMatrix) and isinstance(a, list | tuple):
        a = cast(as_real_array("a", a), FLOAT32)
    if not are_bare((a, None if is_packed else b, out, bias)):
        a, b, bias, unit = _without_labels_and_units(a, b, bias)
        bare_out = None if out is None else meaning.in_unit("out", out, unit)
    left, right = as_real_array("a", a), b._panels if is_packed else as_real_array("b", b)
    bias = None if bias is None else as_real_array("bias", bias)
    call = ProductCall(left, right, bias, activation)
    planner: Planner = plan_quantized if call.is_quantized else plan_gemm
    result = run_for(first if unit is None else None, planner, call, bare_out)
    if out is not None:
        return out
    return result if unit is None else result * unit


def _without_labels_and_units(a: Any, b: Any, bias: Any) -> tuple[Array, Any, Array | None, Any]:
    """The arrays of a, b and bias with their labels lined up, and the unit of the result."""
    a, b, bias = map(meaning.computed, (a, b, bias))
    unit = meaning.product_unit(a, b)
    left = as_real_array("a", a if unit is None else meaning.magnitude(a))
    right: Any = b
    if not isinstance(b, _PREPARED):
        right = as_real_array("b", b if unit is None else meaning.magnitude(b))
    a_axes, b_axes = axes_of(a), b._axes if isinstance(b, _PREPARED) else axes_of(b)
    # The sum runs in b's order, which packing cannot change.
    left = follow(left, a_axes, b_axes, {-1: -2 if len(b_axes) > 1 else -1}, "a and b")
    stack = range(-min(len(a_axes), len(b_axes)), -2)
    right = follow(right, b_axes, a_axes, {axis: axis for axis in stack}, "the stacks of a and b")
    if bias is not None:
        addend = as_real_array("bias", meaning.in_unit("bias", bias, unit))
        bias = follow(addend, axes_of(bias), b_axes[1:], {-1: -1}, "b and bias")
    return left, right, bias, unit


@breaks_graph
def sgemm(
    alpha: float,
    a: ArrayLike,
    b: ArrayLike,
    beta: float = 0.0,
    c: Any = None,
    trans_a: int = False,
    trans_b: int = False,
    overwrite_c: bool = False,
) -> Any:
    """Compute `alpha * a @ b + beta * c` in float32, like `scipy.linalg.blas.sgemm`.

    Parameters
    ----------
    alpha : float
        The factor of the product. If it is 0, the values of `a` and `b` are not read.
    a, b : array_like
        Real matrices, which are converted to float32. After any transposition, their shapes are
        (m, k) and (k, n). If k is 0, the result is `beta * c`.
    beta : float, default 0.0
        The factor of `c`. If it is 0, the values of `c` are not read.
    c : array_like, shape (m, n), optional
        The matrix to add. The default is zeros.
    trans_a, trans_b : bool or {0, 1, 2}, default False
        Whether to transpose `a` or `b` first.
    overwrite_c : bool, default False
        Whether to write the result to `c`, which must then be writable float32, of any strides.

    Returns
    -------
    ndarray of float32, shape (m, n)
        `c` itself with `overwrite_c`, and otherwise a new array in Fortran order.

    Raises
    ------
    TypeError
        If an operand is complex, or if `c` is to be overwritten and is not float32.
    ValueError
        If an operand is not a matrix, or the shapes do not match.

    Examples
    --------
    >>> tw.sgemm(2.0, [[1, 2]], [[3, 4]], beta=1.0, c=[[100]], trans_b=True)
    array([[122.]], dtype=float32)
    """
    first = a
    if (type(a) is not ndarray or type(b) is not ndarray) and not are_bare((a, b)):
        flags = _transposes("trans_a", trans_a), _transposes("trans_b", trans_b)
        a, b, lined_up = _lined_up(a, b, None if overwrite_c else c, *flags)
        c = c if overwrite_c else lined_up
    left, right = _as_matrix("a", a), _as_matrix("b", b)
    if _transposes("trans_a", trans_a):
        left = left.T
    if _transposes("trans_b", trans_b):
        right = right.T
    alpha, beta = _as_number("alpha", alpha), _as_number("beta", beta)
    addend = None if c is None else as_real_array("c", c)
    call = ProductCall(left, right, None, None, False, addend, alpha, beta, FLOAT32, True)
    if addend is not None and overwrite_c:
        run(plan_gemm, call, as_output("c", c, call.shape, FLOAT32))
        return c
    if addend is not None and addend.shape != call.shape:  # unlike PyTorch, BLAS does not broadcast
        raise ValueError(f"c must have shape {call.shape}, got {addend.shape}")
    return run_for(first, plan_gemm, call)


def _lined_up(a: Any, b: Any, c: Any, trans_a: bool, trans_b: bool) -> tuple[Any, Any, Any]:
    """sgemm's matrices with their labels in one order, as `matmul` would put them."""
    a, b = meaning.computed(a), meaning.computed(b)
    left, right, a_axes, b_axes = _as_matrix("a", a), _as_matrix("b", b), axes_of(a), axes_of(b)
    left = follow(left, a_axes, b_axes, {int(not trans_a): int(trans_b)}, "a and b")
    if len(c_axes := axes_of(c)) == 2:
        c = follow(_as_matrix("c", c), c_axes, a_axes, {0: int(trans_a)}, "a and c")
        c = follow(c, c_axes, b_axes, {1: int(not trans_b)}, "b and c")
    return left, right, c


def _as_matrix(name: str, value: object) -> Array:
    array = as_real_array(name, value)
    if array.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, got shape {array.shape}")
    return array


def _as_number(name: str, value: object) -> float:
    if isinstance(value, float):
        return value
    array = as_real_array(name, value)
    if array.ndim:
        raise ValueError(f"{name} must be one number, got shape {array.shape}")
    return float(cast(array, FLOAT64))


def _transposes(name: str, flag: object) -> bool:
    """2 is SciPy's conjugate transpose, which for real matrices is the transpose."""
    if not isinstance(flag, _INTEGERS) or flag not in (0, 1, 2):
        raise ValueError(f"{name} must be False, True, 0, 1 or 2, got {flag!r}")
    return bool(flag)


def _describe(call: ProductCall, plan: Any) -> str:
    if 0 in call.shape:
        return "the result is empty"
    return (quantized_plan_text if call.is_quantized else plan_text)(call.sizes, plan)


describe_with(_describe, ProductCall, matmul, sgemm)
