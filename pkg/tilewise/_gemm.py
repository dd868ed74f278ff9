"""Matrix multiply: `matmul`, `sgemm` and `pack`."""

import math
from itertools import zip_longest
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from tilewise._function_table import NUMBERS
from tilewise._gemm_plan import plan_text
from tilewise._native import runtime
from tilewise._native.gemm import BUILT_IN_ACTIVATIONS, Call, PackedPanels, ordinary_call
from tilewise._operands import meaning
from tilewise._operands.arrays import (
    FLOAT32,
    FLOAT64,
    FLOAT_NAMES,
    FLOATS,
    Array,
    DType,
    are_bare,
    as_output,
    as_real_array,
    cast,
    native,
    returned_like,
)
from tilewise._operands.labels import axes_of, follow
from tilewise._operands.tensors import as_tensor, breaks_graph, is_tensor, is_traced, untraced
from tilewise._plans import Allocator, describes, unallocated
from tilewise._tiling.gemm import plan_gemm

# What `Call` takes: a, b, out, addend, alpha, beta and activation.
Arguments: TypeAlias = tuple[Array, Array | PackedPanels, Array, Array | None, float, float, int]

Activation: TypeAlias = Literal["relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid"]

_FLOATS = frozenset(FLOATS)
_INTEGERS = int, np.integer, np.bool_
_ACTIVATIONS = {name: NUMBERS[name] for name in get_args(Activation)[1:]} | BUILT_IN_ACTIVATIONS
_NO_ACTIVATION = _ACTIVATIONS[None]


class PackedMatrix:
    """A copy of a matrix, laid out for `matmul` to read as `b`. `pack` makes one."""

    __slots__ = ("_axes", "_dtype", "_panels", "_shape")
    # Makes `array @ packed` reach `__rmatmul__`. With `__array_ufunc__`, Dask would slice it.
    __array_priority__ = math.inf

    @breaks_graph
    def __init__(self, b: ArrayLike) -> None:
        b = meaning.computed(b)
        matrix = _as_matrix("b", b)
        self._axes = axes_of(b)
        self._shape: tuple[int, ...] = matrix.shape
        self._dtype = native(matrix.dtype)
        if self._dtype not in FLOATS:
            raise TypeError(f"b must hold {FLOAT_NAMES}, got {matrix.dtype}")
        self._panels = PackedPanels(matrix)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    def __repr__(self) -> str:
        return f"PackedMatrix(shape={self._shape}, dtype={self._dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        plain = np.empty(self._shape, self._dtype)
        self._panels.unpack(plain)
        return (pack, (plain,), (None, {"_axes": self._axes})) if self._axes else (pack, (plain,))

    def __rmatmul__(self, a: ArrayLike) -> Any:
        return matmul(a, self)

    def __array__(self, *args: object, **kwargs: object) -> Array:
        raise TypeError("a PackedMatrix can only stand for b: use tilewise.matmul(a, b)")


_READY = frozenset({np.ndarray, PackedMatrix, type(None)})


def pack(b: ArrayLike) -> PackedMatrix:
    """Copy the [k, n] matrix `b` into the layout that `matmul` reads fastest.

    Use it for weights that meet many inputs. `matmul(a, pack(b))` has the bits of `matmul(a, b)`.
    """
    return PackedMatrix(b)


def matmul(
    a: ArrayLike,
    b: ArrayLike | PackedMatrix,
    *,
    out: Any = None,
    bias: ArrayLike | None = None,
    activation: Activation | None = None,
) -> Any:
    """The matrix product with `numpy.matmul`'s shapes, plus `bias`, through `activation`.

    The dtype is `numpy.result_type(a, b)`, which must be a float. `bias` has one value for each
    column of `b`. 16-bit floats are summed in float32 and rounded once, at the end.
    """
    if type(a) is np.ndarray and out is None and a.dtype in _FLOATS:
        right = b._panels if type(b) is PackedMatrix else b
        number = _NO_ACTIVATION if activation is None else _activation_number(activation)
        if (call := ordinary_call(a, right, bias, number)) is not None:
            return call.run(plan_gemm(call.sizes, runtime.machine()))
    if type(a) is np.ndarray and type(b) in _READY and type(bias) in _READY and type(out) in _READY:
        return _matmul(a, b, out, bias, activation)
    return _matmul_of_any(a, b, out, bias, activation)


def _matmul_of_any(a: Any, b: Any, out: Any, bias: Any, activation: object) -> Any:
    if is_traced():
        return untraced(_matmul_of_any, a, b, out, bias, activation)
    if are_bare((a, None if type(b) is PackedMatrix else b, out, bias)):
        result = _matmul(a, b, out, bias, activation)
        return as_tensor(np.asarray(result)) if out is None and is_tensor(a) else result
    left, right, addend, unit = _bare_operands(a, b, bias)
    if out is not None:
        _matmul(left, right, meaning.in_unit("out", out, unit), addend, activation)
        return out
    result = _matmul(left, right, None, addend, activation)
    if unit is not None:
        return result * unit
    return as_tensor(np.asarray(result)) if is_tensor(a) else result


def _bare_operands(a: Any, b: Any, bias: Any) -> tuple[Array, Any, Array | None, Any]:
    """The arrays of a, b and bias with their labels lined up, and the unit of the result."""
    a, b, bias = map(meaning.computed, (a, b, bias))
    unit = meaning.product_unit(a, b)
    left = as_real_array("a", a if unit is None else meaning.magnitude(a))
    right: Any = b
    if not isinstance(b, PackedMatrix):
        right = as_real_array("b", b if unit is None else meaning.magnitude(b))
    a_axes, b_axes = axes_of(a), b._axes if isinstance(b, PackedMatrix) else axes_of(b)
    # The sum runs in b's order, which packing cannot change.
    left = follow(left, a_axes, b_axes, {-1: -2 if len(b_axes) > 1 else -1}, "a and b")
    stack = range(-min(len(a_axes), len(b_axes)), -2)
    right = follow(right, b_axes, a_axes, {axis: axis for axis in stack}, "the stacks of a and b")
    if bias is not None:
        addend = as_real_array("bias", meaning.in_unit("bias", bias, unit))
        bias = follow(addend, axes_of(bias), b_axes[1:], {-1: -1}, "b and bias")
    return left, right, bias, unit


def _matmul(a: object, b: object, out: Any, bias: object, activation: object) -> Any:
    call = _matmul_call(a, b, out, bias, activation)
    if out is None:
        return _multiply(Call(*call))
    _multiply_into(*call)
    return out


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
    """`alpha * a @ b + beta * c` in float32, with the arguments of `scipy.linalg.blas.sgemm`.

    With `overwrite_c`, `c` is updated and returned; otherwise the result is new and
    Fortran-ordered. `c` is not read if `beta` is 0, nor are `a` and `b` if `alpha` is 0.
    """
    call = _sgemm_call(alpha, a, b, beta, c, trans_a, trans_b, overwrite_c)
    if overwrite_c and c is not None:
        _multiply_into(*call)
        return c
    return returned_like(a, _multiply(Call(*call)))


def _multiply(call: Call) -> Any:
    return call.run(plan_gemm(call.sizes, runtime.machine()))


def _multiply_into(
    a: Array, b: Array | PackedPanels, out: Array, addend: Array | None, *epilogue: Any
) -> None:
    """For an `out` that may overlap the inputs."""
    inputs = (a, b) if addend is out else (a, b, addend)
    if any(isinstance(x, np.ndarray) and np.may_share_memory(x, out) for x in inputs):
        temporary = np.empty_like(out)
        _multiply(Call(a, b, temporary, addend, *epilogue))
        out[...] = temporary
    else:
        _multiply(Call(a, b, out, addend, *epilogue))


def _matmul_call(
    a: object, b: object, out: object, bias: object, activation: Any, empty: Allocator = np.empty
) -> Arguments:
    left = as_real_array("a", a)
    right = b if isinstance(b, PackedMatrix) else as_real_array("b", b)
    shape = _product_shape(left.shape, right.shape)
    dtype = _product_dtype(left.dtype, right.dtype)
    number = _activation_number(activation)
    addend = None
    if bias is not None:
        addend = as_real_array("bias", bias)
        columns = right.shape[-1:] if len(right.shape) > 1 else (1,)
        if addend.shape != columns:
            raise ValueError(f"bias must have shape {columns}, got {addend.shape}")
    result = empty(shape, dtype) if out is None else as_output("out", out, shape, dtype)
    operand = right._panels if isinstance(right, PackedMatrix) else right
    return left, operand, result, addend, 1.0, 1.0, number


def _activation_number(activation: object) -> int:
    if activation is None or (isinstance(activation, str) and activation in _ACTIVATIONS):
        return _ACTIVATIONS[activation]
    names = ", ".join(map(repr, _ACTIVATIONS))
    raise ValueError(f"activation must be one of {names}; got {activation!r}")


def _product_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if len(a) == 2 == len(b) and a[1] == b[0]:
        return a[0], b[1]
    if not a or not b:
        raise ValueError(f"a and b must have at least one dimension, got shapes {a} and {b}")
    k, columns = (b[-2], b[-1:]) if len(b) > 1 else (b[0], ())
    if a[-1] != k:
        raise ValueError(f"a has {a[-1]} columns but b has {k} rows: shapes {a} and {b}")
    if len(b) <= 2:
        return a[:-1] + columns
    stack = []
    for a_size, b_size in zip_longest(reversed(a[:-2]), reversed(b[:-2]), fillvalue=1):
        if a_size != b_size and 1 not in (a_size, b_size):
            raise ValueError(f"the stacks of a and b do not broadcast: shapes {a} and {b}")
        stack.append(b_size if a_size == 1 else a_size)
    return (*reversed(stack), *a[-2:-1], *columns)


def _product_dtype(a: DType, b: DType) -> DType:
    try:
        dtype = a if a is b and a.isnative else np.result_type(a, b)
        if dtype in FLOATS:
            return dtype
    except TypeError:
        pass  # NumPy has no common type for the two
    raise TypeError(f"a and b must promote to {FLOAT_NAMES}, got {a} and {b}")


def _sgemm_call(
    alpha: object,
    a: object,
    b: object,
    beta: object = 0.0,
    c: object = None,
    trans_a: object = False,
    trans_b: object = False,
    overwrite_c: bool = False,
    *,
    empty: Allocator = np.empty,
) -> Arguments:
    if (type(a) is not np.ndarray or type(b) is not np.ndarray) and not are_bare((a, b)):
        flags = _transposes("trans_a", trans_a), _transposes("trans_b", trans_b)
        a, b, lined_up = _lined_up(a, b, None if overwrite_c else c, *flags)
        c = c if overwrite_c else lined_up
    left, right = _as_matrix("a", a), _as_matrix("b", b)
    if _transposes("trans_a", trans_a):
        left = left.T
    if _transposes("trans_b", trans_b):
        right = right.T
    shape = _product_shape(left.shape, right.shape)
    alpha, beta = _as_number("alpha", alpha), _as_number("beta", beta)
    addend = None
    if overwrite_c and c is not None:
        result = addend = as_output("c", c, shape, FLOAT32)
    else:
        if c is not None:
            addend = as_real_array("c", c)
            if addend.shape != shape:
                raise ValueError(f"c must have shape {shape}, got {addend.shape}")
        result = empty(shape, FLOAT32, order="F")
    return left, right, result, addend, alpha, beta, _NO_ACTIVATION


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


def _describe(arguments: Arguments) -> str:
    if not arguments[2].size:
        return "the result is empty"
    sizes = Call(*arguments).sizes
    return plan_text(sizes, plan_gemm(sizes, runtime.machine()))


@describes(matmul)
def _describe_matmul(
    a: object, b: object, *, out: object = None, bias: object = None, activation: object = None
) -> str:
    a, b, bias, unit = _bare_operands(a, b, bias)
    out = None if out is None else meaning.in_unit("out", out, unit)
    return _describe(_matmul_call(a, b, out, bias, activation, unallocated))


@describes(sgemm)
def _describe_sgemm(*args: Any, **kwargs: Any) -> str:
    return _describe(_sgemm_call(*args, **kwargs, empty=unallocated))
