"""The layer that `quantize_weights` turns others into, and the form in which it is stored."""

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor

from tilewise.torch._quantized import operators
from tilewise.torch._quantized.weight import ReadOnlyWeight

_STORED_NAMES = "weight_codes", "weight_scales"


class QuantizedLinear(torch.nn.Module):
    """A linear layer with eight-bit weights. Only `quantize_weights` makes one.

    It takes float32, float16 or bfloat16, and gives that dtype, also under autocast. It runs
    tilewise's kernels whether the switch is on or off. A backward pass through it is an error.

    It has `in_features`, `out_features` and the original layer's `bias`. Its `weight` gives the
    rounded weights, in the original's shape. They are computed at each reading, and cannot be
    changed in place. A tensor that is assigned to `weight` is quantised.

    Examples
    --------
    >>> layer = torch.nn.Linear(300, 64)
    >>> twt.quantize_weights(layer)
    >>> layer
    QuantizedLinear(in_features=300, out_features=64, bias=True)
    >>> list(layer.state_dict())
    ['bias', 'weight', 'weight_codes', 'weight_scales']
    """

    in_features: int
    out_features: int
    bias: Tensor | None
    _is_transposed: bool  # whether `weight` has a row for each output, as nn.Linear's has
    _packed: Tensor
    _like_weight: Tensor  # empty; it has the weight's dtype, and follows `model.to`

    def __init__(self) -> None:
        raise TypeError("call quantize_weights on a layer to make a QuantizedLinear of it")

    def forward(self, input: Tensor) -> Tensor:
        result: Tensor = operators.linear(input, self._packed, self.out_features, self.bias)
        return result

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"

    @property
    def weight(self) -> Tensor:
        source, dtype = (self._packed, self._is_transposed), self._like_weight.dtype
        arguments = *source, self.in_features, self.out_features, dtype
        if torch.compiler.is_compiling():  # it drops the operator if only the dtype is used
            return _dequantized(*arguments)
        return ReadOnlyWeight(lambda: _dequantized(*arguments), self._weight_shape(), dtype, source)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":  # as transformers' `tie_weights` does
            name, value = "_packed", self._quantized(value)
        elif name in _STORED_NAMES:  # as `torch.func.functional_call` would, to no effect
            raise AttributeError(f"{name} can only be set by load_state_dict")
        super().__setattr__(name, value)

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        packed = self._packed
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self._packed.dtype != packed.dtype:  # `model.type` converts even bytes
            self._packed = packed
        return self

    def _weight_shape(self) -> tuple[int, int]:
        k, n = self.in_features, self.out_features
        return (n, k) if self._is_transposed else (k, n)

    def _quantized(self, weight: Any) -> Tensor:
        if not isinstance(weight, Tensor):
            raise TypeError(f"weight must be a tensor, got {type(weight).__name__}")
        if weight.shape != self._weight_shape():
            raise ValueError(f"weight must have shape {self._weight_shape()}, got {weight.shape}")
        source = weight.source if isinstance(weight, ReadOnlyWeight) else None
        if source is not None and source[1] == self._is_transposed:
            return source[0]  # rounding it again could change a scale's last bit
        weight = weight.clone() if isinstance(weight, ReadOnlyWeight) else weight.cpu()
        return operators.quantized(weight.T if self._is_transposed else weight)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        # A float layer refuses this shape. With no entry, `from_pretrained` would make up weights.
        destination[prefix + "weight"] = self._like_weight.new_empty(0)
        for name, tensor in zip(_STORED_NAMES, operators.stored(self._packed), strict=True):
            destination[prefix + name] = tensor

    def _load_from_state_dict(
        self,
        state: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        """It takes the stored form or a float weight."""
        names = [prefix + name for name in _STORED_NAMES]
        weight, packed = state.pop(prefix + "weight", None), None
        has_floats = weight is not None and getattr(weight, "shape", None) != (0,)
        try:
            if all(name in state for name in names):
                codes, scales = map(state.pop, names)
                if has_floats:
                    raise ValueError("the state has both floats and codes: remove one or the other")
                packed = operators.loaded(codes, scales, self.in_features, self.out_features)
            elif has_floats:
                packed = self._quantized(weight)
            else:
                missing += [name for name in names if name not in state]
        except (TypeError, ValueError) as error:
            errors.append(f'While loading the quantised "{prefix}weight": {error}')
        if packed is not None and metadata.get("assign_to_params_buffers"):
            dtype = (self._like_weight if weight is None else weight).dtype
            self._packed, self._like_weight = packed, packed.new_empty(0, dtype=dtype)
        elif packed is not None:
            self._packed.copy_(packed)  # in place, since the memory may be shared
        arguments = state, prefix, metadata, strict, missing, unexpected, errors
        super()._load_from_state_dict(*arguments)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return state | {"_buffers": self._buffers | {"_packed": operators.stored(self._packed)}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if isinstance(stored := state["_buffers"]["_packed"], tuple):
            codes, scales = stored
            self._packed = operators.loaded(codes, scales, self.in_features, self.out_features)


def _reduce_for_a_worker(layer: QuantizedLinear) -> Any:
    """Another process shares the layer's own bytes. A copy would be freed before it started."""
    state = torch.nn.Module.__getstate__(layer)  # type: ignore[no-untyped-call]
    return object.__new__, (QuantizedLinear,), state


ForkingPickler.register(QuantizedLinear, _reduce_for_a_worker)


def _dequantized(packed: Tensor, is_transposed: bool, k: int, n: int, dtype: torch.dtype) -> Tensor:
    matrix: Tensor = operators.dequantize(packed, k, n)
    if is_transposed:
        return matrix.T.to(dtype, memory_format=torch.contiguous_format, copy=True)
    return matrix.to(dtype)


def convert(layer: torch.nn.Module, packed: Tensor, is_transposed: bool) -> None:
    """Changes the layer's class, so that its hooks and all references to it go on working."""
    weight: Any = layer._parameters.pop("weight")
    k, n = reversed(weight.shape) if is_transposed else weight.shape
    layer.__class__ = QuantizedLinear
    vars(layer).update(in_features=k, out_features=n, _is_transposed=is_transposed)
    layer.register_buffer("_packed", packed, persistent=False)
    layer.register_buffer("_like_weight", weight.new_empty(0), persistent=False)
