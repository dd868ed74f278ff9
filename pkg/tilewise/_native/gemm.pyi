from typing import Any

from tilewise._operands.arrays import Array
from tilewise._tiling.gemm import GemmPlan
from tilewise._tiling.gemm_paths import Product

BUILT_IN_ACTIVATIONS: dict[str | None, int]

class PackedPanels:
    def __init__(self, b: Array) -> None: ...
    def unpack(self, out: Array) -> None: ...

class Call:
    sizes: Product
    def __init__(
        self,
        a: Array,
        b: Array | PackedPanels,
        out: Array,
        addend: Array | None,
        alpha: float,
        beta: float,
        activation: int,
    ) -> None: ...
    def run(self, plan: GemmPlan) -> Any: ...

def ordinary_call(a: Array, b: object, bias: object, activation: int) -> Call | None: ...
