from tilewise._native.calls import Call
from tilewise._operands.arrays import Array

POOL_SIZE_LIMIT: int
OUTPUT_SIZE_LIMIT: int
SAMPLING_RATIO_LIMIT: int

class BorderCall(Call):
    def __init__(
        self,
        first: object,
        boxes: object,
        pool_size: int,
        layout: str,
        keeps_samples: bool = False,
        input_shape: tuple[int, ...] | None = None,
        argmax: object = None,
    ) -> None: ...
    def write_argmax_to(self, argmax: Array) -> None: ...

class RoiCall(Call):
    def __init__(
        self,
        backward: bool,
        first: object,
        rois: object,
        size: tuple[int, ...],
        layout: str,
        scale: float,
        ratio: int,
        aligned: bool,
        rotated: bool,
        clockwise: bool,
    ) -> None: ...
