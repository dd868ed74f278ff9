from collections.abc import Callable
from typing import Any

from tilewise._operands.arrays import Array, DType

class Call:
    shape: tuple[int, ...]
    dtype: DType
    sizes: Any
    beside_pytorch: bool
    is_staged: bool
    def write_to(self, out: object) -> None: ...
    def run(self, plan: object) -> Any: ...
    def run_again(self, out: object, *operands: object) -> Any: ...

def rehearse(kind: type[Call], function: Callable[[], object]) -> tuple[Any, Any] | None: ...
def overhear(
    tell: Callable[[Call], None] | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any: ...
def check_output(name: str, out: Array, shape: tuple[int, ...], dtype: DType) -> None: ...
