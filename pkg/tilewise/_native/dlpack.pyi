from typing import Any

from numpy.typing import NDArray

def view(capsule: object) -> NDArray[Any]: ...
