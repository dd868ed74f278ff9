from typing import Literal

from tilewise._arrays import Array
from tilewise._tiling.border import BorderPlan, BorderSizes

POOL_SIZE_LIMIT: int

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
