"""Overrides of the seeded random numbers, and of `linspace`.

PyTorch's generator gives the same uniform numbers on every CPU. What differs is how it turns them
into a distribution: with the system's libm or its own, and with or without fused multiply-adds. So
these take the same uniform numbers, in the order of PyTorch 2.14, and do the rest on our kernels.
"""

import ctypes
import math
import struct
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Generator, Tensor

from tilewise.torch._operators.results import FLOATS, HALVES, delivered, empty, working_dtype
from tilewise.torch._switch.registry import Harmless, Unsupported, overrides

_PIECE = 2**15  # values made at a time, so that the temporaries stay in the cache
_BLOCK = 16  # PyTorch pairs each of the first eight numbers of a block with one of the last eight
# A generator keeps the unused half of a pair of normal numbers. In its state, these fields are that
# number and whether there is one (`normal_y` and `normal_is_valid` in CPUGeneratorImpl.cpp).
_SPARE, _SPARE_OFFSET = struct.Struct("d8xi"), 5024
_drawing = threading.RLock()  # as in PyTorch, a tensor gets an unbroken stretch of the stream
_INTEGERS = {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}


def _check(x: Tensor, generator: Generator | None, *, is_valid: bool) -> None:
    if not is_valid or not x.numel() or (generator is not None and generator.device.type != "cpu"):
        raise Unsupported
    if not x.is_contiguous() and 0 in x.stride():
        raise Unsupported


def _uniforms(count: int, dtype: torch.dtype, generator: Generator | None) -> Tensor:
    return empty((count,), dtype).uniform_(generator=generator)


def _rounded(number: float, dtype: torch.dtype) -> float:
    if dtype is torch.float64:
        return number
    single = ctypes.c_float(number).value
    return torch.tensor(single, dtype=dtype, device="cpu").item() if dtype in HALVES else single


def _narrowed(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Always by way of float32: Arm would round a float64 to float16 in one step."""
    return (values.float() if dtype in HALVES else values).to(dtype)


def _fill(x: Tensor, draw: Callable[[int], Tensor]) -> Tensor:
    """Gives `x` the values of `draw(count)`, a piece at a time, in the order of its memory."""
    ordered = x if x.is_contiguous() else x.permute(sorted(range(x.ndim), key=x.stride)[::-1])
    is_dense, count = ordered.is_contiguous(), x.numel()
    flat = ordered.view(count) if is_dense else empty((count,), x.dtype)
    with _drawing:
        for piece in torch.split(flat, _PIECE) if count > _PIECE else [flat]:
            piece.copy_(_narrowed(draw(piece.numel()), x.dtype))
    if not is_dense:
        ordered.copy_(flat.view(ordered.shape))
    return x


@overrides("aten::uniform_")
def uniform_(
    x: Tensor, low: float = 0.0, high: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    dtype = x.dtype
    if dtype not in FLOATS:
        raise Unsupported
    if low == 0 and high == 1 and dtype not in HALVES:  # the generator's bits, with no rounding
        raise Harmless
    largest, wide = torch.finfo(dtype).max, working_dtype(dtype)
    _check(x, generator, is_valid=-largest <= low <= high <= largest and high - low <= largest)
    start = _rounded(low, wide)
    width = _rounded(_rounded(high, wide) - start, wide)
    first, excluded = _rounded(low, dtype), _rounded(high, dtype)

    def draw(count: int) -> Tensor:
        # In float64 the product of two float32s is exact, as it is in a fused multiply-add.
        values = _uniforms(count, wide, generator).double().mul_(width).add_(start)
        values = _narrowed(values, dtype)
        return (
            values.masked_fill_(values == excluded, first) if values.max() >= excluded else values
        )

    return _fill(x, draw)


def _box_muller(for_radius: Tensor, for_angle: Tensor) -> tuple[Tensor, Tensor]:
    """Two independent normal numbers from each two uniform ones."""
    radius = (1 - for_radius).log_().mul_(-2).sqrt_()  # the subtraction is exact
    angle = for_angle * math.tau
    return angle.cos().mul_(radius), angle.sin_().mul_(radius)


def _normals_in_blocks(count: int, dtype: torch.dtype, generator: Generator | None) -> Tensor:
    halves = _uniforms(count, dtype, generator).view(-1, 2, _BLOCK // 2).unbind(1)
    return torch.cat(_box_muller(*halves), 1).view(count)


def _normals_in_pairs(count: int, generator: Generator | None) -> Tensor:
    """In float64, starting with the generator's spare number, and leaving it any that is over."""
    generator = generator or torch.default_generator
    spare, had_spare = _SPARE.unpack_from(generator.get_state().numpy().data, _SPARE_OFFSET)
    values = torch.tensor([spare] * had_spare, dtype=torch.float64, device="cpu")
    if pairs := (count - had_spare + 1) // 2:
        for_angle, for_radius = _uniforms(2 * pairs, torch.float64, generator).view(-1, 2).unbind(1)
        values = torch.cat([values, torch.stack(_box_muller(for_radius, for_angle), 1).view(-1)])
    has_spare = len(values) > count
    if has_spare or had_spare:
        spare, state = values[-1].item() if has_spare else 0.0, generator.get_state()
        _SPARE.pack_into(state.numpy().data, _SPARE_OFFSET, spare, has_spare)
        generator.set_state(state)
    return values[:count]


@overrides("aten::normal_")
def normal_(
    x: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    _check(x, generator, is_valid=x.dtype in FLOATS and std >= 0)
    count, wide = x.numel(), working_dtype(x.dtype)
    if count < _BLOCK or not x.is_contiguous():
        return _fill(x, lambda size: _normals_in_pairs(size, generator).mul_(std).add_(mean))

    def draw(size: int) -> Tensor:
        return _normals_in_blocks(size, wide, generator).mul_(std).add_(mean)

    if not (rest := count % _BLOCK):
        return _fill(x, draw)
    # PyTorch draws the whole of the last sixteen anew, after wasting some numbers on the rest.
    with _drawing:
        _fill(x.view(count)[:-rest], draw)
        if x.dtype not in HALVES:
            _uniforms(rest, wide, generator)
        _fill(x.view(count)[-_BLOCK:], draw)
    return x


@overrides(
    *(
        f"aten::normal.{operands}{form}"
        for operands in ("Tensor_float", "float_Tensor", "Tensor_Tensor")
        for form in ("", "_out")
    )
)
def normal(
    mean: Tensor | float,
    std: Tensor | float = 1.0,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    tensors = [x for x in (mean, std) if isinstance(x, Tensor)]
    dtype = tensors[0].dtype
    if any(x.dtype not in FLOATS or not x.numel() for x in tensors):
        raise Unsupported
    try:
        shape = torch.broadcast_tensors(*tensors)[0].shape  # type: ignore[no-untyped-call]
    except RuntimeError:
        raise Unsupported from None
    if out is not None and (out.dtype is not dtype or (out.numel() and out.shape != shape)):
        raise Unsupported
    # The layout of `out` decides which numbers it gets.
    result = empty(shape, dtype) if out is None or not out.numel() else out
    if not isinstance(std, Tensor):
        normal_(result, 0.0, std, generator=generator).add_(mean)
    elif std.min() >= 0:
        normal_(result, generator=generator).mul_(std)
        result.add_(mean if isinstance(mean, Tensor) else _rounded(mean, dtype))
    else:
        raise Unsupported
    return result if result is out else delivered(result, out)


@overrides("aten::exponential_")
def exponential_(x: Tensor, rate: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """`multinomial` calls this too, and the rest of its work is exact."""
    _check(x, generator, is_valid=x.dtype in FLOATS and rate > 0)
    return _fill(
        x, lambda count: _uniforms(count, torch.float64, generator).neg_().log1p_().mul_(-1 / rate)
    )


@overrides("aten::bernoulli_.float")
def bernoulli_(x: Tensor, p: float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Some builds of PyTorch take these from a generator of MKL's, which Arm does not have."""
    _check(x, generator, is_valid=(x.dtype in FLOATS or x.dtype in _INTEGERS) and 0 <= p <= 1)
    return _fill(x, lambda count: _uniforms(count, torch.float64, generator).lt_(p))


@overrides("aten::linspace.out")
def linspace(start: Any, end: Any, steps: int, *, out: Tensor) -> Tensor:
    """Each half is counted from its own end, as in PyTorch, so both ends are exact."""
    dtype = out.dtype
    if dtype not in FLOATS or isinstance(start, complex) or isinstance(end, complex):
        raise Unsupported
    largest, wide = torch.finfo(dtype).max, working_dtype(dtype)
    if not (abs(start) <= largest and abs(end) <= largest):
        raise Unsupported
    if steps < 2:
        raise Harmless
    start, end = _rounded(float(start), dtype), _rounded(float(end), dtype)
    step = _rounded(_rounded(end - start, wide) / (steps - 1), wide)
    values, half = torch.arange(steps, device="cpu").double(), steps // 2
    values[:half].mul_(step).add_(start)
    values[half:].sub_(steps - 1).mul_(step).add_(end)
    shape = out.shape if out.numel() == steps else (steps,)
    return delivered(_narrowed(values, dtype).view(shape), out)
