"""The planner's rules and estimates as plain Python. The compiled modules export only plans."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING
from unittest import mock

from tilewise import _tiling

if TYPE_CHECKING:
    from tilewise._tiling import gemm_costs as costs
    from tilewise._tiling import gemm_paths as paths
else:

    def _load(name):
        source = Path(_tiling.__file__).with_name(f"{name}.py")
        spec = spec_from_file_location(f"{_tiling.__name__}.{name}", source)
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    with mock.patch.dict(sys.modules):
        paths, costs = _load("gemm_paths"), _load("gemm_costs")

__all__ = ["costs", "paths"]
