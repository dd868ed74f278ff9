"""`audit`, and the list of operators that it trusts."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tilewise.torch._operators.results import HALVES
from tilewise.torch._switch.registry import OVERRIDES, WITH_NESTED, enabled, witness

# In each list, a name also stands for its in-place form and its overloads. Views are not listed.
_MOVING = """
    _local_scalar_dense _to_copy _unsafe_index _unsafe_view cat channel_shuffle clone
    constant_pad_nd copy diag_embed embedding empty empty_like empty_permuted empty_strided eye fill
    flip full full_like gather im2col index index_copy index_fill index_select lift_fresh_copy
    masked_fill masked_scatter masked_select new_empty new_empty_strided new_full new_ones new_zeros
    ones ones_like pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d repeat
    replication_pad1d replication_pad2d resize roll scalar_tensor select_scatter set slice_scatter
    stack take tril triu unsafe_split unsafe_split_with_sizes where zero zeros zeros_like
    _nested_tensor_from_mask _nested_tensor_from_mask_left_aligned to_padded_tensor
"""
_COMPARING = """
    _assert_async _assert_tensor_metadata all amax amin aminmax any argmax argmin bucketize clamp
    clamp_max clamp_min count_nonzero eq equal ge gt hardtanh isin isinf isnan isneginf isposinf le
    logical_and logical_not logical_or lt max max_pool2d_with_indices maximum min minimum ne nonzero
    relu searchsorted sign signbit sort threshold topk
"""
_CORRECTLY_ROUNDED = "abs ceil copysign floor leaky_relu mul nan_to_num neg reciprocal trunc"
_EXACT = frozenset(f"{_MOVING} {_COMPARING} {_CORRECTLY_ROUNDED}".split())

# PyTorch makes these from our operators and exact ones. A part that we leave to it is named itself.
_MADE_OF_OURS = frozenset({"_safe_softmax", "logsumexp", "mean", "mv", "sum"})


def _is_exact(name: str, given: dict[str, Any], dtypes: set[torch.dtype]) -> bool:
    """Whether IEEE 754 fixes the result of PyTorch's own kernel, for these arguments."""
    if any(dtype.is_complex for dtype in dtypes):
        return name in _MOVING.split()
    match name:
        case "add" | "sub" | "rsub":  # any other factor is fused on some CPUs and at some places
            return given.get("alpha", 1) in (1, -1)
        case "div":
            return given.get("rounding_mode") is None
        case "round":
            return not given.get("decimals")
        case "pow":  # these become multiplications and a division, except in float16
            exponent = given["exponent"]
            is_simple = isinstance(exponent, int | float) and exponent in (-2, -1, 0, 1, 2, 3)
            return is_simple and torch.float16 not in dtypes
        case "rsqrt":  # 1 / sqrt, but the last few of 16-bit floats are rounded twice
            return not dtypes & HALVES
        case "linalg_vector_norm":
            return given.get("ord") in (torch.inf, -torch.inf)
        case "arange":
            return all(float(given.get(bound, 0)).is_integer() for bound in ("start", "step"))
        case "index_put" | "_index_put_impl":
            return not given.get("accumulate")
        case "scatter":
            return "reduce" not in given
    return name in _EXACT


class _Auditor(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.found: set[str] = set()

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        with self:  # Under `inference_mode`, operators that are made of others arrive whole.
            result = operator.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        declined: list[str] = []
        outer, witness.declined = witness.declined, declined
        try:
            result = operator(*args, **kwargs)
        finally:
            witness.declined = outer
        doubts = _doubts(operator, args, kwargs, result, declined)
        self.found.update(name.partition(".")[0] for name in doubts)
        return result


def _doubts(operator: Any, args: Any, kwargs: Any, result: Any, declined: list[str]) -> list[str]:
    tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)]
    dtypes = {x.dtype for x in tensors if (x.is_floating_point() or x.is_complex()) and x.numel()}
    if not dtypes or operator.is_view or torch.Tag.inplace_view in operator.tags:
        return []
    first = result[0] if isinstance(result, tuple) else result
    if isinstance(first, torch.Tensor) and not first.numel():
        return []
    namespace, _, name = operator._schema.name.partition("::")
    is_aten = namespace == "aten"
    given = dict(zip((x.name for x in operator._schema.arguments), args, strict=False)) | kwargs
    if is_aten and _is_exact(name.removesuffix("_"), given, dtypes):
        return []
    is_ours = operator.name() in OVERRIDES or namespace == "tilewise"
    is_served = all(_reaches_override(operator.name(), x) for x in tensors)
    if (is_ours or (is_aten and name in _MADE_OF_OURS)) and is_served:
        return declined
    return [operator.name()]


def _reaches_override(name: str, x: torch.Tensor) -> bool:
    keys, key = torch._C._dispatch_keys(x), torch.DispatchKey
    is_on_cpu = keys.has(key.CPU) or (name in WITH_NESTED and keys.has(key.NestedTensorCPU))
    return is_on_cpu and not keys.has(key.Python)


def audit(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[str]:
    """Call `function(*args, **kwargs)` once with the switch on, and name what escapes its promise.

    The names, such as "aten::convolution", are those of the operators that touched floats in the
    calling thread and are neither tilewise's nor exact by nature. They are sorted.
    """
    if not callable(function):
        raise TypeError(f"function must be callable, got {type(function).__name__}")
    auditor = _Auditor()
    with enabled(), auditor:
        function(*args, **kwargs)
    return sorted(auditor.found)
