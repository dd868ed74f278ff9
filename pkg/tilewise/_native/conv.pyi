from tilewise._native.calls import Call
from tilewise._operands.arrays import Array, DType

class ConvPanels:
    shape: tuple[int, ...]
    dtype: DType
    groups: int
    transposed: bool
    def __init__(self, weight: Array, groups: int, transposed: bool) -> None: ...
    def unpacked(self) -> Array: ...

class ConvCall(Call):
    def __init__(
        self,
        x: object,
        weight: object,
        bias: object,
        stride: object,
        padding: object,
        dilation: object,
        groups: object,
        output_padding: object = None,
        layout: object = "NCHW",
        activation: object = None,
    ) -> None: ...
    def add_gate(self, gate: object) -> None: ...
    def add_epilogue(
        self, norm: object = None, residual: object = None, activation: object = None
    ) -> None: ...
