"""Dask's threaded scheduler in this process: there is nothing to start, and no port."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cached_property, partial
from itertools import count
from operator import call
from threading import Event
from typing import Any, Self

from scenescore.execution.reduction import BatchResult, Graph, Key

MOST_GRAPHS = 256
Run = Callable[[Callable[[], Any]], Any]


class ThreadRunner:
    """Runs graphs on one pool. Each begins once the one before has no task left to start."""

    def __init__(self, cores: int | None, run: Run = call) -> None:
        """A thread of the pool calls `run` with each task."""
        self._cores, self._run = cores, run
        self._latest: _RunningGraph | None = None
        self._pool: ThreadPoolExecutor | None = None
        # Dask's calls block until a graph is done, so each graph in flight has a thread that waits for it.
        self.waiters = ThreadPoolExecutor(MOST_GRAPHS, "scenescore-graph")

    @cached_property
    def workers(self) -> int:
        if self._cores:
            return self._cores
        from dask.system import CPU_COUNT

        return CPU_COUNT

    def submit(self, graph: Graph, root: Key, task_done: Callable[[Key], None]) -> "_RunningGraph":
        self._pool = self._pool or ThreadPoolExecutor(self.workers, "scenescore")
        running = _RunningGraph(graph, task_done, self._run)
        turn = self._latest.all_started if self._latest else None
        running.future = self.waiters.submit(running.compute, root, self._pool, turn)
        self._latest = running
        return running

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Wait for the tasks that have begun, unless the user has asked us to stop."""
        wait = kind not in (KeyboardInterrupt, SystemExit)
        self.waiters.shutdown(wait)
        if self._pool:
            self._pool.shutdown(wait)


class _RunningGraph:
    future: Future[list[BatchResult]]

    def __init__(self, graph: Graph, task_done: Callable[[Key], None], run: Run) -> None:
        self._run = run
        self.all_started = Event()
        self._graph, self._task_done, self._cancelled = graph, task_done, False
        self._unstarted = count(sum(len(node) == 1 for node in graph.values()) - 1, -1)

    def compute(self, root: Key, pool: ThreadPoolExecutor, turn: Event | None) -> list[BatchResult]:
        from dask.threaded import get

        graph, self._graph = self._graph, {}
        for key, node in graph.items():
            if len(node) == 1:
                graph[key] = (partial(self._run_task, key, node[0]),)
        try:
            if turn:
                turn.wait()
            return get(graph, root, pool=pool, callbacks=())
        finally:
            self.all_started.set()

    def result(self) -> list[BatchResult]:
        try:
            return self.future.result()
        finally:
            self.cancel()

    def cancel(self) -> None:
        self._cancelled = True
        self.future = Future()  # releases the result

    def _run_task(self, key: Key, task: Callable[[], Any]) -> Any:
        if self._cancelled:
            raise CancelledError
        if not next(self._unstarted):
            self.all_started.set()
        result = self._run(task)
        self._task_done(key)
        return result
