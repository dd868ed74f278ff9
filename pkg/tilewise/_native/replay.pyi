from collections.abc import Callable
from typing import Any

from torch import Tensor

from tilewise._native.calls import Call

class Late:
    def __init__(
        self, slot: int, shape: Any = None, strides: Any = None, offset: int = 0
    ) -> None: ...

class Step:
    spent: list[int]

class NativeStep(Step):
    def __init__(self, call: Call, places: list[tuple[int, int, int | None]]) -> None: ...

class OperatorStep(Step):
    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        results: list[Any],
        has_late: bool,
    ) -> None: ...

def signature_of(
    inputs: tuple[Any, ...], packings: dict[int, Any]
) -> tuple[bytes | None, list[Any]]: ...
def bound(template: Any, slots: list[Any]) -> Any: ...
def take_tensors(call: Call) -> dict[int, tuple[Tensor, bool, bool]] | None: ...
def run_steps(steps: list[Step], slots: list[Any]) -> None: ...
