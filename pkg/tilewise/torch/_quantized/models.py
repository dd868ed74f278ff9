"""`quantize_weights`: chooses a model's layers, and converts them all or none."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from tilewise.torch._quantized.layer import QuantizedLinear, convert
from tilewise.torch._quantized.operators import quantized
from tilewise.torch._switch.registry import check_pytorch

_DTYPES = torch.float32, torch.float16, torch.bfloat16


def quantize_weights(model: nn.Module, skip: Iterable[str | nn.Module] = ()) -> None:
    """Round the weights of a model's linear layers to eight bits, in place, for inference.

    Each `nn.Linear` and transformers `Conv1D` becomes a `QuantizedLinear`, whose rows of output
    depend on neither the batch nor the CPU. Its float weight is freed, unless something else, such
    as a tied embedding, uses it. To reload a `state_dict`, quantise a model of the same kind first.

    Parameters
    ----------
    model : torch.nn.Module
        A model on the CPU, in float32, float16 or bfloat16.
    skip : iterable of str or torch.nn.Module, optional
        Modules to leave as they are, with all that they contain. A string is a name from
        `model.named_modules()`, in which `*` stands for any text.

    Raises
    ------
    TypeError
        If `model` is not a module, or a layer has another dtype.
    ValueError
        If an entry of `skip` matches no module, or a weight is not finite or not on the CPU. After
        an error the model is unchanged.

    Warns
    -----
    UserWarning
        If a layer is left as it is because it computes in a way of its own, as a subclass may.

    See Also
    --------
    QuantizedLinear, pack_weights

    Examples
    --------
    >>> model = torch.nn.Sequential(torch.nn.Linear(300, 64), torch.nn.Linear(64, 2))
    >>> twt.quantize_weights(model, skip=["1"])
    >>> [type(layer).__name__ for layer in model]
    ['QuantizedLinear', 'Linear']
    >>> model(torch.ones(5, 300)).shape
    torch.Size([5, 2])
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    check_pytorch()
    kinds = nn.Linear, getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", nn.Linear)
    skipped = {inner for module in _named_by(skip, model) for inner in module.modules()}
    layers = {x: name for name, x in model.named_modules() if isinstance(x, kinds)}
    unusual = {x: name for x, name in layers.items() if not _is_ordinary(x, kinds)}
    chosen = {x: name for x, name in layers.items() if x not in skipped and x not in unusual}
    keys = {layer: (id(layer.weight), isinstance(layer, nn.Linear)) for layer in chosen}
    owners = {key: layer for layer, key in keys.items()}  # layers may share a weight
    packed = {key: _quantized(layer, chosen[layer]) for key, layer in owners.items()}
    if left := [name for layer, name in unusual.items() if layer not in skipped]:
        warnings.warn(
            f"{len(left)} layers, such as {left[0]!r}, keep their float weights, because they are "
            "of a subclass, or their weight or forward has been replaced. Name them in skip to "
            "silence this.",
            stacklevel=2,
        )
    for layer, key in keys.items():
        convert(layer, packed[key], is_transposed=key[1])
    _leave_fast_paths(model)


def _named_by(skip: Any, model: nn.Module) -> Iterator[nn.Module]:
    modules = list(model.named_modules(remove_duplicate=False))
    is_one = isinstance(skip, str | nn.Module) or not isinstance(skip, Iterable)
    for entry in [skip] if is_one else skip:
        if isinstance(entry, str):
            found = [x for name, x in modules if fnmatchcase(name, entry)]
        elif isinstance(entry, nn.Module):
            found = [x for _, x in modules if x is entry]
        else:
            raise TypeError(f"skip must hold names or modules, got {type(entry).__name__}")
        if not found:
            raise ValueError(f"skip must name modules of the model, but none matches {entry!r}")
        yield from found


def _is_ordinary(layer: nn.Module, kinds: tuple[type, ...]) -> bool:
    has_plain_weight = type(layer._parameters.get("weight")) is nn.Parameter
    return type(layer) in kinds and has_plain_weight and "forward" not in vars(layer)


def _quantized(layer: Any, path: str) -> Tensor:
    weight, name = layer.weight, f"{path}.weight".lstrip(".")
    if weight.dtype not in _DTYPES:
        raise TypeError(f"{name} must be float32, float16 or bfloat16, got {weight.dtype}")
    if not weight.is_cpu or weight.layout is not torch.strided or weight.ndim != 2:
        raise ValueError(f"{name} must be a dense matrix on the CPU")
    try:
        return quantized(weight.T if isinstance(layer, nn.Linear) else weight)
    except ValueError:
        raise ValueError(f"{name} must be finite, but has a NaN or an infinity") from None


def _leave_fast_paths(model: nn.Module) -> None:
    """PyTorch's fused encoder reads its layers' weights, and never calls the layers."""
    for module in model.modules():
        is_encoder = isinstance(module, nn.TransformerEncoder)
        if (is_encoder or isinstance(module, nn.TransformerEncoderLayer)) and any(
            isinstance(x, QuantizedLinear) for x in module.modules()
        ):
            vars(module)["use_nested_tensor" if is_encoder else "activation_relu_or_gelu"] = False
