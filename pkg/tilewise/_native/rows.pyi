from tilewise._native.calls import Call
from tilewise._operands.arrays import DType

class RowCall(Call):
    def __init__(
        self,
        function: str,
        x: object,
        axis: object,
        keepdims: bool = False,
        weight: object = None,
        bias: object = None,
        eps: float = 0,
        dtype: DType | None = None,
        ddof: float = 0,
        means: object = None,
        scales: object = None,
    ) -> None: ...

class AttentionCall(Call):
    groups_heads: bool
    def __init__(
        self,
        q: object,
        k: object,
        v: object,
        mask: object,
        causal: bool,
        scale: float | None,
        log_sums: object = None,
    ) -> None: ...
