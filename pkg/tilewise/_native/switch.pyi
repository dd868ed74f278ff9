from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tilewise._native.calls import Call

def into_new_tensor(call: Call) -> Call: ...
def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor: ...

class Shortcut:
    def __init__(
        self, general: Callable[..., Any], quick: Callable[..., Any], *context: object
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def reduce(
    function: str,
    x: Tensor,
    dim: Sequence[int] | None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor | None: ...
def layer_norm(
    x: Tensor,
    row_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor | None: ...
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None: ...
