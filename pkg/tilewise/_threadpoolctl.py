"""Puts tilewise under threadpoolctl's limits, on every thread, once something has imported it.

Importing threadpoolctl here would cost every user its time, and it sets an environment variable.
"""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from tilewise._version import VERSION

NAME = "threadpoolctl"


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before 3.2
        return

    class TilewiseController(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = "openmp"
        internal_api = "tilewise"
        filename_prefixes = ("libtilewise.so",)
        check_symbols = ("tw_private_set_thread_ceiling",)

        def get_num_threads(self) -> Any:
            return self.dynlib.tw_private_get_thread_ceiling()

        def set_num_threads(self, num_threads: int) -> None:
            self.dynlib.tw_private_set_thread_ceiling(num_threads)

        def get_version(self) -> str:
            return VERSION

    threadpoolctl.register(TilewiseController)


class _Finder:
    """Finds threadpoolctl as Python would, but has its loading end with `_register`."""

    searching = False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != NAME or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)


def register_when_imported() -> None:
    if sys.modules.get(NAME):
        _register(sys.modules[NAME])
    else:
        sys.meta_path.insert(0, _Finder())
