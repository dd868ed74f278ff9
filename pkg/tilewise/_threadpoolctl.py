"""Puts tilewise under threadpoolctl's limits, on every thread, once something has imported it.

Importing threadpoolctl here would cost every user its time, and it sets an environment variable.
"""

import importlib.util
import sys
import threading
from importlib.machinery import ModuleSpec
from typing import Any

from tilewise._version import VERSION

NAME = "threadpoolctl"

# The limit that each thread has set. A block ends by setting what it read at its start, so it must
# read its own thread's limit: with another's, overlapping blocks would leave that one set for good.
_limits: dict[threading.Thread, int] = {}


def _ceiling() -> int:
    return min((count for x, count in _limits.copy().items() if x.is_alive()), default=0)


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before 3.2
        return

    class TilewiseController(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = "openmp"
        internal_api = "tilewise"
        filename_prefixes = ("libtilewise.so", "libtilewise.dylib", "tilewise.dll")
        check_symbols = ("tw_private_set_thread_ceiling",)

        def get_num_threads(self) -> Any:
            allowed = self.dynlib.tw_private_allowed_threads()
            return _limits.get(threading.current_thread(), allowed)

        def set_num_threads(self, num_threads: int) -> None:
            _limits.pop(threading.current_thread(), None)
            if 0 < num_threads < self.dynlib.tw_private_allowed_threads():
                _limits[threading.current_thread()] = num_threads
            written = None
            while (ceiling := _ceiling()) != written:  # another thread may change it meanwhile
                self.dynlib.tw_private_set_thread_ceiling(ceiling)
                written = ceiling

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
