from typing import Any

from tilewise._arrays import Array

class PackedPanels:
    def __init__(self, b: Array) -> None: ...
    def unpack(self, out: Array) -> None: ...

def multiply(
    a: Array,
    b: Array | PackedPanels,
    out: Array,
    addend: Array | None,
    alpha: float,
    beta: float,
    relu: bool,
) -> None: ...
def plan(
    a: Array,
    b: Array | PackedPanels,
    out: Array,
    addend: Array | None,
    alpha: float,
    beta: float,
    relu: bool,
) -> dict[str, Any]: ...
