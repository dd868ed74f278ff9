import torch
from torch import Tensor

from tilewise._native.calls import Call

def into_new_tensor(call: Call, channels_last: bool = False) -> Call: ...
def empty(shape: tuple[int, ...], dtype: torch.dtype, channels_last: bool = False) -> Tensor: ...
