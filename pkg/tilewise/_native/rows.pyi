from typing import Any

from tilewise._operands.arrays import Array
from tilewise._tiling.attention import AttentionPlan, AttentionSizes
from tilewise._tiling.rows import RowPlan, RowSizes

KEY_LIMIT: int
HEAD_SIZE_LIMIT: int

class RowCall:
    sizes: RowSizes
    def __init__(
        self,
        function: str,
        x: Array,
        axis: int,
        weight: Array | None = None,
        bias: Array | None = None,
        eps: float = 0,
    ) -> None: ...
    def write_to(
        self, out: Array, means: Array | None = None, scales: Array | None = None
    ) -> bool: ...
    def run(self, plan: RowPlan) -> Any: ...

def ordinary_call(
    function: str,
    x: object,
    axis: object,
    keepdims: object = False,
    weight: object = None,
    bias: object = None,
    eps: object = 0.0,
) -> RowCall | None: ...

class AttentionCall:
    shape: tuple[int, ...]
    sizes: AttentionSizes
    def __init__(
        self, q: Array, k: Array, v: Array, mask: Array | None, causal: bool, scale: float | None
    ) -> None: ...
    def write_to(self, out: Array, log_sums: Array | None = None) -> bool: ...
    def run(self, plan: AttentionPlan) -> None: ...
