from tilewise._native.calls import Call
from tilewise._operands.arrays import Array, DType

class PackedPanels:
    shape: tuple[int, int]
    dtype: DType
    def __init__(self, b: Array) -> None: ...
    def unpacked(self) -> Array: ...

def byte_instructions() -> tuple[str, ...]: ...
def use_byte_instructions(name: str | None = None) -> None: ...
def quantized_size(k: int, n: int) -> int: ...

class QuantizedPanels:
    buffer: object
    shape: tuple[int, int]
    scales_shape: tuple[int, int]
    def __init__(self, buffer: object, k: int | None = None, n: int | None = None) -> None: ...
    def quantize(self, b: object) -> None: ...
    def load(self, codes: Array, scales: Array) -> None: ...
    def stored(self) -> tuple[Array, Array]: ...
    def dequantized(self) -> Array: ...

class ProductCall(Call):
    is_quantized: bool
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
