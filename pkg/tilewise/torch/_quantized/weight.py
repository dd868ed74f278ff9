"""What `layer.weight` is for a quantised layer. Models often ask it for no more than its dtype."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from tilewise.torch._quantized.operators import CANNOT_TRAIN

_C: Any = torch._C
_WITHOUT_VALUES = frozenset(
    """
    __hash__ __len__ device dim dtype element_size grad grad_fn is_cpu is_cuda is_floating_point
    is_leaf is_meta is_nested layout ndim numel requires_grad shape size
    """.split()  # noqa: SIM905 (a list would take a line for each)
)


class ReadOnlyWeight(Tensor):
    """A tensor whose values are computed whenever they are read. A write, which would be lost, is
    an error."""

    compute: Callable[[], Tensor]
    source: tuple[Tensor, bool] | None  # of a whole weight: its bytes, and whether it is transposed

    @staticmethod
    def __new__(
        cls, compute: Callable[[], Tensor], shape: Any, dtype: torch.dtype, source: Any = None
    ) -> "ReadOnlyWeight":
        weight = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=torch.device("cpu"))
        _C._set_throw_on_mutable_data_ptr(weight)  # or `to_dlpack` would hand out a null pointer
        weight.compute, weight.source = compute, source
        return weight

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = function.__name__
        if (function.__self__.__name__ if name == "__get__" else name) in _WITHOUT_VALUES:
            with _C.DisableTorchFunctionSubclass():
                return function(*args, **kwargs or {})
        if name == "__set__" and function.__self__.__name__ == "requires_grad" and not args[1]:
            return None  # it is frozen already
        if name == "data_ptr":  # which would point at freed memory
            raise RuntimeError("a quantised layer's weight has no memory: use its clone()")
        return _on_values(function, args, kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _on_values(operator, args, kwargs)


def _on_values(function: Any, args: Any, kwargs: Any) -> Any:
    computed: list[tuple[Tensor, int]] = []

    def values_of(weight: ReadOnlyWeight) -> Tensor:
        with torch.inference_mode(False):  # or it would not count writes
            values = weight.compute()
        computed.append((values, values._version))
        return values

    def guarded(result: Tensor) -> Any:
        if any(_C._is_alias_of(result, values) for values, _ in computed):
            return ReadOnlyWeight(lambda: result, result.shape, result.dtype)
        return result

    args, kwargs = tree_map_only(ReadOnlyWeight, values_of, (args, kwargs or {}))
    result = function(*args, **kwargs)
    if any(values.requires_grad for values, _ in computed):
        raise RuntimeError(CANNOT_TRAIN)
    if function.__name__ == "__set__" or any(x._version != before for x, before in computed):
        raise RuntimeError(
            "a quantised layer's weight cannot be changed in place: assign a tensor to layer.weight"
        )
    if isinstance(result, np.ndarray) and result.base is not None:
        result.flags.writeable = False
    return tree_map_only(Tensor, guarded, result)
