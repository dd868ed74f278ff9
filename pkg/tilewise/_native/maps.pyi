from collections.abc import Sequence

from tilewise._native.calls import Call

class BatchNormCall(Call):
    def __init__(
        self, x: object, weight: object, bias: object, mean: object, variance: object, eps: float
    ) -> None: ...

class GroupNormCall(Call):
    def __init__(
        self,
        x: object,
        groups: int,
        weight: object,
        bias: object,
        eps: float,
        layout: str = "NCHW",
        means: object = None,
        scales: object = None,
    ) -> None: ...

class PoolCall(Call):
    def __init__(
        self,
        x: object,
        kernel: Sequence[int],
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int] | None,
        ceil_mode: bool,
        counts_padding: bool = False,
        divisor: int | None = None,
    ) -> None: ...

class ResizeCall(Call):
    def __init__(
        self,
        x: object,
        method: str,
        size: Sequence[int],
        aligns_corners: bool = False,
        zooms: tuple[float | None, ...] = (),
    ) -> None: ...

class SuppressionCall(Call):
    def __init__(self, boxes: object, threshold: float) -> None: ...
