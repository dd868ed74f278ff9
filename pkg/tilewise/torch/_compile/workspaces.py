"""Keeps a bounded number of programs. Those of a workspace share one arena, so that it stays in the
cache, and a thread borrows a whole workspace for each call."""

import os
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from typing import Any

from tilewise.torch._compile.programs import Program, new_arena
from tilewise.torch._compile.recording import Recording

MAX_PROGRAMS = 256
MAX_STEPS = 20_000  # of all programs; a native call takes about 10 kB, and other steps less
MAX_WORKSPACES = max(os.cpu_count() or 1, 4)


class Workspace:
    def __init__(self) -> None:
        # Each with the weak references that remove it. The least recently used comes first.
        self.programs: OrderedDict[Hashable, tuple[Program, Any]] = OrderedDict()
        self.is_full = False  # whether the last program had to push another out

    def find(self, key: Hashable) -> Program | None:
        found = self.programs.pop(key, None)
        if found is None:
            return None
        self.programs[key] = found
        return found[0]

    def add(self, key: Hashable, recording: Recording, count: int, owners: Iterable[Any]) -> None:
        """The program goes when one of its owners does, and the arena with the last program."""
        others = [program for program, _ in [*self.programs.values()]]
        program = Program(recording, count, others[0].arena if others else new_arena())
        watches = [weakref.ref(owner, lambda _: self.programs.pop(key, None)) for owner in owners]
        self.programs[key] = program, watches
        steps = sum(len(each.steps) for each in (*others, program))
        self.is_full = False
        for old in [*self.programs][:-1]:
            if steps <= MAX_STEPS and len(self.programs) <= MAX_PROGRAMS:
                break
            self.is_full = True
            if found := self.programs.pop(old, None):
                steps -= len(found[0].steps)


# A list's `pop` and `append` need no lock. The last is taken first, so one thread uses only one.
IDLE = [Workspace() for _ in range(MAX_WORKSPACES)]
