"""The one or two runs that are being browsed, and the threads that work for them."""

import gc
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from scenescore.browse.open_run import OpenRun
from scenescore.execution.engine import Engine
from scenescore.execution.memory import return_free_memory
from scenescore.io.session import join_session
from scenescore.results.comparison.runs import compare_runs
from scenescore.results.run_names import named_runs

_MOST_OBJECTS = 4_000_000  # in two runs that stay open together


class BrowsedRuns:
    """Of two runs the first is the baseline. The last is opened at once, and the other on demand."""

    def __init__(self, folders: Sequence[str | os.PathLike], engine: Engine, session: str) -> None:
        runs = named_runs(folders)
        self.names, self._runs = list(runs), list(runs.values())
        self._engine, self.session = engine, session
        self._opened: dict[int, OpenRun] = {}
        self._lock = threading.Lock()
        self.has_changes = False  # whether buildings are known as gained and lost
        self.open(None)

    def position(self, asked: int | None) -> int:
        return 0 if asked == 0 else len(self._runs) - 1

    def open(self, asked: int | None) -> OpenRun:
        with self._lock:
            if (position := self.position(asked)) not in self._opened:
                if sum(len(run.tables.stored.get("objects", ())) for run in self._runs) > _MOST_OBJECTS:
                    self._opened.clear()
                    gc.collect()  # a run's caches refer to their owners
                    return_free_memory()
                self._opened[position] = self._open(position)
            return self._opened[position]

    def _open(self, position: int) -> OpenRun:
        run, found = self._runs[position], None
        # The buildings come in the order of the run that is given first.
        if len(self._runs) == 2 and (buildings := compare_runs([run, self._runs[1 - position]]).buildings):
            found = [outcomes.found for outcomes in buildings.outcomes.values()][:: -1 if position else 1]
            self.has_changes = True
            del buildings
            return_free_memory()
        opened = OpenRun(run, self._engine, self._later)
        if found and opened.objects:
            opened.objects.compare(*found)
        return opened

    def _later(self, work: Callable[[], Any]) -> Future:
        """Unlike an executor's thread, this one doesn't keep the process from ending."""
        future: Future = Future()

        def run() -> None:
            try:
                with join_session(self.session):
                    future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future
