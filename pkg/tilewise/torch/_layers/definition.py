"""Defines the `tilewise::` operators.

`torch.library.custom_op` would do, but it gives zeros for every forward-mode derivative.
"""

from collections.abc import Callable
from typing import Any

import torch

from tilewise._operands.tensors import has_tangent

_library = torch.library.Library("tilewise", "FRAGMENT")  # type: ignore[no-untyped-call]


def check_cpu_tensor(name: str, tensor: object) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(tensor).__name__}")
    if tensor.device.type != "cpu":
        raise ValueError(f"{name} must be on the CPU, but is on device {tensor.device}")


def define(
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    save: Callable[..., None] | None = None,
    differentiate: Callable[..., Any] | None = None,
) -> Any:
    """Register an operator and return it. A derivative that it lacks is an error.

    `kernel` computes it on the CPU, and `fake` makes empty results of the right shapes. `save` and
    `differentiate` are `setup_context` and `backward` of a `torch.autograd.Function`.
    """
    name = schema.partition("(")[0]
    tags = [torch.Tag.pt2_compliant_tag]
    torch.library.define(f"tilewise::{name}", schema[len(name) :], lib=_library, tags=tags)
    operator = getattr(torch.ops.tilewise, name).default
    defaults = [argument.default_value for argument in operator._schema.arguments]

    def below_autograd(*args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*args)

    def forward(ctx: Any, *args: Any) -> Any:
        output = below_autograd(*args)
        if save is not None:
            save(ctx, args, output)
        return output

    def refuse(ctx: Any, *grads: Any) -> None:
        raise RuntimeError(f"tilewise::{name} has no derivative")

    methods = {"forward": staticmethod(forward), "backward": staticmethod(differentiate or refuse)}
    recorded: Any = type(name, (torch.autograd.Function,), methods)

    def with_autograd(*args: Any) -> Any:
        tensors = [x for x in args if isinstance(x, torch.Tensor)]
        if any(map(has_tangent, tensors)):
            raise NotImplementedError(f"tilewise::{name} has no forward-mode derivative")
        if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
            # The dispatcher leaves out the last arguments when they have their default values.
            return recorded.apply(*args, *defaults[len(args) :])
        return below_autograd(*args)

    torch.library.impl(f"tilewise::{name}", "CPU", kernel, lib=_library)
    torch.library.impl(f"tilewise::{name}", "Autograd", with_autograd, lib=_library)
    torch.library.register_fake(operator, fake, lib=_library)
    return operator
