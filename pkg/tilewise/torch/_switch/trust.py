"""Which of PyTorch's own operators give the same bits however they are run.

tests/switch/test_trust.py puts every one of them to the test.
"""

import math
from typing import Any

import torch
from torch import Tensor

from tilewise.torch._operators.results import HALVES
from tilewise.torch._switch.registry import ORDERED_BY_SHAPE

# In each list, a name also stands for its in-place form and its overloads. Views are not listed.
_MOVING = """
    _local_scalar_dense _to_copy _unsafe_index _unsafe_view cat channel_shuffle clone
    constant_pad_nd copy diag_embed embedding empty empty_like empty_permuted empty_strided eye fill
    flip full full_like gather im2col index index_fill index_select lift_fresh_copy
    masked_fill masked_scatter masked_select new_empty new_empty_strided new_full new_ones new_zeros
    ones ones_like pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d repeat
    replication_pad1d replication_pad2d resize roll scalar_tensor select_scatter set slice_scatter
    stack take tril triu unsafe_split unsafe_split_with_sizes where zero zeros zeros_like
    diagonal_copy _nested_tensor_from_mask _nested_tensor_from_mask_left_aligned to_padded_tensor
"""
_COMPARING = """
    _assert_async _assert_tensor_metadata all amax amin aminmax any argmax argmin bucketize clamp
    clamp_max clamp_min count_nonzero eq equal ge gt hardtanh isin isinf isnan isneginf isposinf le
    logical_and logical_not logical_or lt max max_pool2d_with_indices maximum min minimum ne nonzero
    relu searchsorted sign signbit sort threshold topk
"""
_CORRECTLY_ROUNDED = "abs ceil copysign floor leaky_relu mul nan_to_num neg reciprocal trunc"
_WITH_NOTHING_TO_FUSE = "hardsigmoid hardswish"  # a sum, a clamp, perhaps a product, and a division
_EXACT = frozenset(f"{_MOVING} {_COMPARING} {_CORRECTLY_ROUNDED} {_WITH_NOTHING_TO_FUSE}".split())

# PyTorch makes these from our operators and exact ones. A part that we leave to it is named itself.
MADE_OF_OURS = frozenset({"logsumexp", "mean", "mv", "sum"})
# The same in other libraries. Compiled experts call this loop over `mm` in place of `_grouped_mm`.
FOREIGN_MADE_OF_OURS = frozenset({"transformers::grouped_mm_fallback"})
# The same for random numbers, which tests/switch/test_random.py puts to the test.
DRAWN_BY_OURS = frozenset({"linspace", "multinomial", "normal", "rand", "randn"})


def shares_stream(name: str, given: dict[str, Any]) -> bool:
    """Whether it draws for the rows of a batch from one stream, so that their places matter."""
    match name:
        case "multinomial":
            return bool(given["self"].numel() > given["self"].size(-1))
        case "normal":
            return any(isinstance(given.get(x), Tensor) for x in ("mean", "std"))
    return name == "bernoulli"


def is_exact(name: str, given: dict[str, Any], dtypes: set[torch.dtype]) -> bool:
    """Whether IEEE 754 fixes the result of PyTorch's own kernel, for these arguments."""
    if any(dtype.is_complex for dtype in dtypes):
        return name in _MOVING.split()
    if name in ("mul", "div") and dtypes <= HALVES and _rounds_integers(name, given["other"]):
        return False
    match name:
        case "add" | "sub" | "rsub":  # any other factor is fused on some CPUs and at some places
            return given.get("alpha", 1) in (1, -1)
        case "div" if given.get("rounding_mode") is None:
            return True
        case "div" | "floor_divide":  # in 16 bits, a divisor of one element gets wider arithmetic
            return not dtypes & HALVES or getattr(given["other"], "ndim", 0) == 0
        case "round":
            return not given.get("decimals")
        case "pow":
            return is_simple_power(given["exponent"], dtypes)
        case "rsqrt":  # 1 / sqrt, but the last few of 16-bit floats are rounded twice
            return not dtypes & HALVES
        case "linalg_vector_norm":
            return given.get("ord") in (torch.inf, -torch.inf)
        case "arange":  # whole numbers, as long as none of them needs rounding
            start, end, step = given.get("start", 0), given["end"], given.get("step", 1)
            is_whole = float(start).is_integer() and float(step).is_integer()
            return is_whole and abs(start) + abs(end) <= 2**24 and not dtypes & HALVES
        case "index_put" | "_index_put_impl":
            return not given.get("accumulate") and (
                not given["values"].ndim or not _repeats(given["indices"], given["self"])
            )
        case "index_copy":
            return bool(given["index"].unique().numel() == given["index"].numel())
        case "_to_copy":
            return _fits(given["self"], given.get("dtype") or given["self"].dtype)
        case "copy":
            return _fits(given["src"], given["self"].dtype)
        case "histc":  # no product feeds a sum, so nothing is fused, and the counts are exact
            return not dtypes & HALVES and (
                torch.float64 in dtypes or given["self"].numel() <= 2**24
            )
        case "cumsum":  # the terms are cast first
            return given.get("dtype") in (torch.int32, torch.int64)
        case "scatter":
            return "reduce" not in given
    return name in _EXACT


def is_simple_power(exponent: Any, dtypes: set[torch.dtype]) -> bool:
    """These become multiplications and a division, except in float16."""
    is_simple = isinstance(exponent, int | float) and exponent in (-2, -1, 0, 1, 2, 3)
    return is_simple and torch.float16 not in dtypes


def _rounds_integers(name: str, other: Any) -> bool:
    """Beside 16-bit floats, a tensor of integers is rounded to 16 bits, unless it has one element.

    So a row that is divided by its length gets other bits alone than in a batch.
    """
    if not isinstance(other, Tensor) or not other.ndim or other.is_floating_point():
        return False
    return name == "div" or not bool(((other == 0) | (other == 1)).all())  # a mask loses nothing


def _fits(x: Tensor, dtype: torch.dtype) -> bool:
    """For a float that an integer type cannot hold, the compiler may choose any answer.

    Only int32 and int64 have an instruction for the conversion, which settles it for one CPU.
    """
    if dtype.is_floating_point or dtype in (torch.bool, torch.int32, torch.int64):
        return True
    if x.layout is not torch.strided or x.is_nested:
        return False
    limits, whole = torch.iinfo(dtype), x.double().trunc()
    return bool(((whole >= float(limits.min)) & (whole < float(limits.max + 1))).all())


def _repeats(indices: list[Tensor | None], target: Tensor) -> bool:
    """Whether two values go to one place, where the thread that comes last would win."""
    sizes = list(target.shape)
    if not any(x is not None and x.dtype in (torch.bool, torch.uint8) for x in indices):
        # Only the indexed axes count. A mask may span several, so then all are kept.
        sizes = [1 if x is None else size for x, size in zip(indices, sizes, strict=False)]
    places = torch.arange(math.prod(sizes), device=target.device).view(sizes)
    chosen = torch.ops.aten.index(places, indices)
    return bool(chosen.unique().numel() < chosen.numel())


def _has_vector(a: Tensor, b: Tensor, a_axes: list[int], *_: Any, **__: Any) -> bool:
    """With one row in the other operand, `tensordot` may then round each product before the sum."""
    return math.prod(a.shape[axis] for axis in a_axes) in (a.numel(), b.numel())


ORDERED_BY_SHAPE["aten::einsum"] = lambda *_, path=None: path is not None  # opt_einsum's choice
for _form in ("", ".out"):
    ORDERED_BY_SHAPE[f"aten::linalg_multi_dot{_form}"] = lambda factors, **_: len(factors) > 2
    ORDERED_BY_SHAPE[f"aten::chain_matmul{_form}"] = lambda factors, **_: len(factors) > 2
    ORDERED_BY_SHAPE[f"aten::linalg_vecdot{_form}"] = lambda *_, **__: True
    ORDERED_BY_SHAPE[f"aten::tensordot{_form}"] = _has_vector
