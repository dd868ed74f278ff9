"""`compare` and `assert_close`: where two arrays differ, and by how much."""

import math
import reprlib
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilewise._elementwise import isclose, plan_text
from tilewise._native.elementwise import ElementwiseCall, are_plain
from tilewise._operands import labels, meaning
from tilewise._operands.arrays import are_bare, as_array, as_number_array
from tilewise._operands.inputs import as_inputs
from tilewise._operands.tensors import breaks_graph, is_tensor, is_traced, untraced
from tilewise._plans import describe_with, run
from tilewise._tiling.elementwise import plan_elementwise

Index: TypeAlias = tuple[int, ...] | None
_Exact: TypeAlias = str | bytes | None  # the leaves that are not numbers

_NAMES = ("actual", "expected", "rtol", "atol")
# rtol and atol, as `torch.testing` chooses them. Integers must be equal.
_TOLERANCES = {
    "bfloat16": (1.6e-2, 1e-5),
    "float16": (1e-3, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "complex64": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex128": (1e-7, 1e-7),
}


@dataclass(slots=True, repr=False)
class Comparison:
    """What `compare` found. It is true when nothing mismatches, and it prints as a report.

    The maxima are taken over all pairs in which both numbers are finite, whether close or not. If
    there is no such pair, they are 0 and their indices are None. On a tie, an index is the first
    in C order, whatever the layout and the threads.

    Attributes
    ----------
    size, mismatches : int
        The number of pairs, and the number that are not close.
    nan_mismatches, inf_mismatches : int
        The mismatches that involve a NaN, and the other ones that involve an infinity.
    first_mismatch : tuple of int, or None
        The index of the first pair that is not close.
    max_abs : float
        The largest `abs(actual - expected)`, computed in the type of the comparison.
    max_rel : float
        The largest such difference divided by `abs(expected)`. Where `expected` is 0 this is inf,
        unless `actual` is 0 too.
    max_ulp : float
        The largest difference in steps of the narrower float type. A value of a wider type adds a
        fraction of a step, and bfloat16 counts as narrower than float16. Between integers a step
        is 1. Between complex numbers, the part that differs more counts.
    max_abs_index, max_rel_index, max_ulp_index : tuple of int, or None
        Where each maximum is.

    Examples
    --------
    >>> found = tw.compare([1.0, 2.5], [1.0, 2.0])
    >>> bool(found), found.max_abs, found.max_abs_index
    (False, 0.5, (1,))
    """

    size: int
    mismatches: int
    nan_mismatches: int
    inf_mismatches: int
    first_mismatch: Index
    max_abs: float
    max_abs_index: Index
    max_rel: float
    max_rel_index: Index
    max_ulp: float
    max_ulp_index: Index

    def __bool__(self) -> bool:
        return not self.mismatches

    def __repr__(self) -> str:
        lines = [f"{self.mismatches:,} of {self.size:,} elements mismatch"]
        if self.mismatches:
            share = 100 * self.mismatches / self.size
            lines[0] += f" ({share:.3g}%), the first at {self.first_mismatch}"
        if self.nan_mismatches or self.inf_mismatches:
            lines.append(f"with NaN: {self.nan_mismatches:,}; infinite: {self.inf_mismatches:,}")
        if self.max_abs_index is not None:
            lines += [
                f"largest absolute difference: {self.max_abs:.6g} at {self.max_abs_index}",
                f"largest relative difference: {self.max_rel:.6g} at {self.max_rel_index}",
                f"largest difference in ULPs:  {self.max_ulp:.6g} at {self.max_ulp_index}",
            ]
        return "\n  ".join(lines)


def compare(
    actual: Any, expected: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Comparison:
    """Find where two arrays differ, and by how much.

    It makes one threaded pass over the operands, with no temporary array.

    Parameters
    ----------
    actual, expected : array_like
        The arrays. They broadcast and promote as in `isclose`.
    rtol, atol : float or array_like, default 1e-5 and 1e-8
        The relative and absolute tolerances, as in `isclose`.
    equal_nan : bool, default False
        Whether NaN is close to NaN.

    Returns
    -------
    Comparison
        The number of mismatches, and the largest differences with their places.

    Raises
    ------
    TypeError
        If an operand is not numeric or has masked elements, or if the units differ.
    ValueError
        If the shapes do not broadcast, or the operands have different labels.

    See Also
    --------
    assert_close, isclose

    Examples
    --------
    >>> tw.compare(np.float32([1, 2.5, np.nan]), np.float32([1, 2, 3]))
    2 of 3 elements mismatch (66.7%), the first at (1,)
      with NaN: 1; infinite: 0
      largest absolute difference: 0.5 at (1,)
      largest relative difference: 0.25 at (1,)
      largest difference in ULPs:  2.09715e+06 at (1,)
    """
    operands: tuple[Any, ...] = (actual, expected, rtol, atol)
    if not are_plain(operands):
        if is_traced():
            return untraced(compare, *operands, equal_nan)
        operands = as_inputs(_NAMES, _lined_up(operands))
    return Comparison(*run(plan_elementwise, ElementwiseCall("compare", operands, equal_nan)))


describe_with(plan_text, ElementwiseCall, compare)


class _LabelsDifferError(ValueError):
    pass


def _lined_up(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """The operands of `compare` without their gradients, units and labels."""
    operands = tuple([x.detach() if is_tensor(x) else x for x in operands])
    if are_bare(operands):
        return operands
    actual, expected, rtol, atol = map(meaning.computed, operands)
    actual, expected, atol = meaning.in_one_unit(actual, expected, atol, _NAMES[:2])
    values = [actual, expected, rtol, atol]
    axes = [labels.axes_of(x) for x in values]
    leading = max(axes, key=len)
    for i, name in enumerate(_NAMES):
        if axes[i]:
            values[i] = labels.arranged_like(as_array(name, values[i]), axes[i], leading)
            if values[i] is None:
                raise _LabelsDifferError(
                    f"{name} must have the same labels as {_NAMES[axes.index(leading)]}"
                )
    return tuple(values)


class _Failure(NamedTuple):
    path: str
    text: str
    # Whether it has a NaN or an infinity, and its largest difference. Structure comes before all.
    severity: tuple[float, float] = (math.inf, math.inf)


@breaks_graph
def assert_close(
    actual: Any, expected: Any, *, rtol: Any = None, atol: Any = None, equal_nan: bool = False
) -> None:
    """Assert that two arrays, or two nested collections of arrays, are close.

    Parameters
    ----------
    actual, expected : array_like, mapping, list or tuple
        The values to compare. The leaves may be numbers, or NumPy, PyTorch or JAX arrays. Their
        shapes must be equal, but their dtypes may differ. Strings and None must be equal.
    rtol, atol : float or array_like, optional
        The tolerances, as in `isclose`. The defaults follow the narrower dtype, as in
        `torch.testing`: for float32 they are 1.3e-6 and 1e-5.
    equal_nan : bool, default False
        Whether NaN is close to NaN.

    Raises
    ------
    AssertionError
        If anything is not close. The message reports on each failing path, worst first.
    TypeError
        If a leaf cannot be compared.

    See Also
    --------
    compare

    Examples
    --------
    >>> tw.assert_close({"bias": np.float32([0.1, 0.2])}, {"bias": np.float64([0.1, 0.2])})
    >>> tw.assert_close({"bias": np.zeros(2)}, {"bias": np.zeros(3)})
    Traceback (most recent call last):
    AssertionError: not close to expected:
      actual['bias']: has shape (2,), expected (3,)
    """
    try:
        failures = list(_walk("", actual, expected, (rtol, atol, equal_nan)))
    except RecursionError:
        raise ValueError(
            "actual and expected must not contain themselves, nor be nested so deeply"
        ) from None
    if failures:
        failures.sort(key=lambda failure: failure.severity, reverse=True)
        reports = "\n".join(f"actual{failure.path}: {failure.text}" for failure in failures)
        raise AssertionError(f"not close to expected:\n{textwrap.indent(reports, '  ')}")


def _walk(path: str, actual: Any, expected: Any, options: tuple[Any, ...]) -> Iterator[_Failure]:
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        for key in dict.fromkeys([*actual, *expected]):
            if key in actual and key in expected:
                yield from _walk(f"{path}[{key!r}]", actual[key], expected[key], options)
            else:
                yield _Failure(f"{path}[{key!r}]", "not expected" if key in actual else "missing")
    elif isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        if len(actual) != len(expected):
            yield _Failure(path, f"has length {len(actual)}, expected {len(expected)}")
            return
        for i in range(len(actual)):
            yield from _walk(f"{path}[{i}]", actual[i], expected[i], options)
    elif isinstance(actual, Mapping | _Exact) or isinstance(expected, Mapping | _Exact):
        if not (isinstance(actual, _Exact) and isinstance(expected, _Exact) and actual == expected):
            yield _Failure(path, f"is {reprlib.repr(actual)}, expected {reprlib.repr(expected)}")
    elif failure := _check(path, actual, expected, *options):
        yield failure


def _check(
    path: str, actual: Any, expected: Any, rtol: Any, atol: Any, equal_nan: bool
) -> _Failure | None:
    try:
        actual, expected, rtol, atol = _lined_up((actual, expected, rtol, atol))
        actual, expected = as_number_array("actual", actual), as_number_array("expected", expected)
    except _LabelsDifferError as error:
        return _Failure(path, str(error))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"at actual{path}: {error}" if path else str(error)) from None
    if actual.shape != expected.shape:
        return _Failure(path, f"has shape {actual.shape}, expected {expected.shape}")

    defaults = max(_TOLERANCES.get(x.dtype.name, (0.0, 0.0)) for x in (actual, expected))
    rtol, atol = defaults[0] if rtol is None else rtol, defaults[1] if atol is None else atol
    found = compare(actual, expected, rtol, atol, equal_nan)
    if found.first_mismatch is None:
        return None
    if found.size != actual.size or len(found.first_mismatch) != actual.ndim:
        raise ValueError(f"rtol and atol must broadcast to the shape of actual{path}")
    _keep_maxima_of_mismatches(found, actual, expected, rtol, atol, equal_nan)
    got, wanted = actual[found.first_mismatch], expected[found.first_mismatch]
    text = (
        f"{found}\n  the first is {got!s}, expected {wanted!s}"
        f" (rtol={reprlib.repr(rtol)}, atol={reprlib.repr(atol)})"
    )
    return _Failure(path, text, (found.nan_mismatches + found.inf_mismatches > 0, found.max_abs))


def _keep_maxima_of_mismatches(
    found: Comparison, actual: Any, expected: Any, *options: Any
) -> None:
    """A pair that passed may differ the most, as a tiny value does from zero, and would mislead."""
    is_far = ~isclose(actual, expected, *options)
    among_far = compare(actual[is_far], expected[is_far])
    places = np.flatnonzero(is_far)
    for name in ("max_abs", "max_rel", "max_ulp"):
        if index := getattr(among_far, f"{name}_index"):
            index = tuple(map(int, np.unravel_index(places[index], actual.shape)))
        setattr(found, name, getattr(among_far, name))
        setattr(found, f"{name}_index", index)
