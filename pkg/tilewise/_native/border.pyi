from tilewise._arrays import Array

POOL_SIZE_LIMIT: int

def align(
    features: Array,
    boxes: Array,
    pool_size: int,
    channels_last: bool,
    out: Array,
    argmax: Array | None,
) -> None: ...
def samples(
    features: Array, boxes: Array, pool_size: int, channels_last: bool, out: Array
) -> None: ...
def backward(
    out: Array, boxes: Array, pool_size: int, channels_last: bool, grad: Array, argmax: Array
) -> None: ...
def forward_plan(
    features: Array, boxes: Array, pool_size: int, channels_last: bool, output_channel_stride: int
) -> dict[str, int]: ...
def backward_plan(
    out: Array, boxes: Array, pool_size: int, channels_last: bool
) -> dict[str, int]: ...
