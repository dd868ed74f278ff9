from tilewise._native.calls import Call
from tilewise._operands.arrays import Array, DType

class PackedPanels:
    shape: tuple[int, int]
    dtype: DType
    def __init__(self, b: Array) -> None: ...
    def unpacked(self) -> Array: ...

class ProductCall(Call):
    def __init__(
        self,
        a: object,
        b: object,
        bias: object = None,
        activation: object = None,
        transposes_b: bool = False,
        c: object = None,
        alpha: float = 1,
        beta: float = 1,
        dtype: DType | None = None,
        is_fortran: bool = False,
    ) -> None: ...
