from tilewise._native.calls import Call

def are_plain(inputs: tuple[object, ...]) -> bool: ...

class ElementwiseCall(Call):
    method: str
    def __init__(
        self, function: str, operands: tuple[object, ...], equal_nan: bool = False
    ) -> None: ...
