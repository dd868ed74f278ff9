"""Python runs this as it starts. It turns the switch on as soon as the program imports PyTorch.

Until then it loads no library, so that a program can still set variables such as OMP_NUM_THREADS.
"""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


def _after_import(name: str) -> None:
    switch = sys.modules.get("tilewise.torch")
    if switch is None:
        importlib.import_module("tilewise.torch")  # which comes back here
    elif name == "tilewise.torch" or (name == "torchvision" and switch.is_enabled()):
        switch.enable()  # a second call takes in the operators that have been defined since


class _Finder:
    """Finds a package as Python would, but has its loading end with `_after_import`."""

    def find_spec(self, name: str, *where: Any) -> Any:
        if name not in ("torch", "torchvision", "tilewise.torch"):
            return None
        specs = (x.find_spec(name, *where) for x in sys.meta_path if x is not self)
        spec: Any = next(filter(None, specs), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_enable(module: Any) -> None:
                load(module)
                _after_import(name)

            spec.loader.exec_module = load_and_enable
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    sys.path[:] = [x for x in sys.path if x != os.path.dirname(__file__)]
    # This file hides the system's or the user's own, which must still run.
    if (_hidden := importlib.machinery.PathFinder.find_spec(__name__)) and _hidden.loader:
        sys.modules[__name__] = importlib.util.module_from_spec(_hidden)
        _hidden.loader.exec_module(sys.modules[__name__])
