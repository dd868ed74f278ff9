from typing import Literal

from tilewise._operands.arrays import Array
from tilewise._tiling.border import BorderPlan, BorderSizes
from tilewise._tiling.roi import RoiPlan, RoiSizes

POOL_SIZE_LIMIT: int
OUTPUT_SIZE_LIMIT: int
SAMPLING_RATIO_LIMIT: int
MAP_SIZE_LIMIT: int
ROI_LIMIT: int

class BorderCall:
    sizes: BorderSizes
    def __init__(
        self,
        which: Literal["maxima", "samples", "backward"],
        features: Array,
        boxes: Array,
        values: Array,
        argmax: Array | None,
        pool_size: int,
        channels_last: bool,
    ) -> None: ...
    def run(self, plan: BorderPlan) -> None: ...

class RoiCall:
    sizes: RoiSizes
    def __init__(
        self,
        backward: bool,
        features: Array,
        rois: Array,
        values: Array,
        channels_last: bool,
        scale: float,
        ratio: int,
        aligned: bool,
        rotated: bool,
        clockwise: bool,
    ) -> None: ...
    def run(self, plan: RoiPlan) -> None: ...
