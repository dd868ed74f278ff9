"""The operators on a quantised matrix, which a tensor of bytes holds in the kernels' own layout."""

from typing import Any

import torch
from torch import Tensor

from tilewise._native.gemm import ProductCall, QuantizedPanels, quantized_size
from tilewise._tiling.quantized import plan_quantized
from tilewise.torch._layers.definition import define
from tilewise.torch._operators.results import computed

CANNOT_TRAIN = (
    "a quantised layer cannot be trained, and passes no gradient on: train the float model, and "
    "call quantize_weights afterwards"
)


def quantized(matrix: Tensor) -> Tensor:
    packed = _new_bytes(*matrix.shape)
    QuantizedPanels(packed, *matrix.shape).quantize(matrix.detach().resolve_neg())
    return packed


def stored(packed: Tensor) -> tuple[Tensor, Tensor]:
    """The codes and the scales, which depend on neither the CPU nor the release."""
    codes, scales = QuantizedPanels(packed).stored()
    return torch.from_numpy(codes), torch.from_numpy(scales)


def loaded(codes: Tensor, scales: Tensor, k: int, n: int) -> Tensor:
    for name, value in ("codes", codes), ("scales", scales):
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    packed = _new_bytes(k, n)
    QuantizedPanels(packed, k, n).load(codes.numpy(force=True), scales.numpy(force=True))
    return packed


def _new_bytes(k: int, n: int) -> Tensor:
    with torch.inference_mode(False):  # or `load_state_dict` could not write to it later
        return torch.empty(quantized_size(k, n), dtype=torch.uint8, device="cpu")


def _linear(x: Tensor, packed: Tensor, columns: int, bias: Tensor | None) -> Tensor:
    panels = QuantizedPanels(packed)
    if panels.shape[1] != columns:
        raise ValueError(f"columns must be {panels.shape[1]}, got {columns}")
    return computed(plan_quantized, ProductCall(x, panels, bias))


def _fake_linear(x: Tensor, packed: Tensor, columns: int, bias: Tensor | None) -> Tensor:
    """PyTorch also runs this if just one operand is on `meta`, and would return it unfilled."""
    for device in packed.device, x.device if bias is None else bias.device:
        if device != x.device:
            raise ValueError(f"x is on device {x.device}, but the quantised layer is on {device}")
    return x.new_empty((*x.shape[:-1], columns))


def _dequantize(packed: Tensor, rows: int, columns: int) -> Tensor:
    return torch.from_numpy(QuantizedPanels(packed, rows, columns).dequantized())


def _refuse_gradient(*_: Any) -> None:
    raise RuntimeError(CANNOT_TRAIN)


linear = define(
    "quantized_linear(Tensor x, Tensor packed, int columns, Tensor? bias) -> Tensor",
    _linear,
    _fake_linear,
    differentiate=_refuse_gradient,
)
dequantize = define(
    "dequantize(Tensor packed, int rows, int columns) -> Tensor",
    _dequantize,
    lambda packed, rows, columns: packed.new_empty((rows, columns), dtype=torch.float32),
)
