"""One side of `bench.compare`: times whichever tilewise is on its path, a turn at a time."""

import os
import sys
from contextlib import ExitStack
from multiprocessing.connection import Connection

import tilewise as tw
from bench import catalog, machine
from bench.measure import checked_work
from bench.timing import Rival, wait_for_idle_threads

TURN_SECONDS = 0.005


class Worker:
    """Its public methods are the requests that it answers."""

    def __init__(self) -> None:
        self._entries, self._errors = catalog.load()
        self._open_case = ExitStack()

    def package(self) -> str:
        return tw.__file__

    def tracked(self) -> list[str]:
        if self._errors:
            raise ImportError(f"cases did not load: {self._errors}")
        entries = self._entries.values()
        return [entry.id for entry in entries if entry.case.tracked and machine.can_run(entry)]

    def open(self, case: str) -> None:
        self._open_case.close()
        entry = self._entries[case]
        self._open_case.enter_context(machine.configured(entry))
        self._rival = Rival(checked_work(entry).ours)
        wait_for_idle_threads()
        if entry.threads == "one thread":
            # Both sides take the same core, since cores differ in what else runs beside them.
            cores = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {max(cores)})
            self._open_case.callback(os.sched_setaffinity, 0, cores)

    def turn(self) -> float:
        return self._rival.take_turn(TURN_SECONDS)


def serve(connection: Connection) -> None:
    worker = Worker()
    while True:
        try:
            method, *arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send((getattr(worker, method)(*arguments), None))
        except Exception as error:  # The other end decides what it means.
            connection.send((None, f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
