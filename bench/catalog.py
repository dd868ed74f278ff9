"""Finds the cases."""

import importlib
import pkgutil
from dataclasses import dataclass

from bench import cases
from bench.case import Case, Threads


@dataclass(frozen=True)
class Entry:
    """A case at one thread count."""

    family: str
    case: Case
    threads: Threads

    @property
    def id(self) -> str:
        return f"{self.family}/{self.case.name}/{self.threads}".replace(" ", "-")


def load() -> tuple[dict[str, Entry], dict[str, Exception]]:
    """Every entry by its id, and the error of each family that did not load."""
    entries: dict[str, Entry] = {}
    errors = {}
    for module in pkgutil.iter_modules(cases.__path__):
        try:
            entries |= _load_family(module.name)
        except Exception as error:  # One family must not stop the others.
            errors[module.name] = error
    return entries, errors


def _load_family(family: str) -> dict[str, Entry]:
    entries = {}
    for case in importlib.import_module(f"{cases.__name__}.{family}").CASES:
        for threads in case.threads:
            entry = Entry(family, case, threads)
            if entry.id in entries:
                raise ValueError(f"two cases have the id {entry.id}")
            entries[entry.id] = entry
    return entries
