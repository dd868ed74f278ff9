from typing import Any

from tilewise._operands.arrays import Array, DType
from tilewise._tiling.elementwise import ElementwisePlan, ElementwiseSizes

def are_plain(inputs: tuple[object, ...]) -> bool: ...

class Call:
    inputs: tuple[Array | float, ...]
    shape: tuple[int, ...]
    dtype: DType
    sizes: ElementwiseSizes
    is_double: bool
    def __init__(
        self, function: str, inputs: tuple[Array | float, ...], equal_nan: bool
    ) -> None: ...
    def new_result(self) -> Array: ...
    def would_overwrite(self, out: Array) -> bool: ...
    def run(self, plan: ElementwisePlan, out: Array | None) -> bool: ...
    def compare(self, plan: ElementwisePlan) -> tuple[Any, ...]: ...
