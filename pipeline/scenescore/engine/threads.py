"""Dask's local scheduler on this process's threads: nothing to start, and no port."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from itertools import count
from queue import PriorityQueue
from threading import Event
from typing import Self

from scenescore.engine.graphs import Graph, Key, Stretch

MOST_GRAPHS = 256


class Threads:
    """Runs several graphs on one pool. An older graph's tasks go first, and newer ones fill idle cores."""

    def __init__(self, cores: int | None) -> None:
        self._cores = cores
        self._ready: PriorityQueue[tuple[int, int, Event, Callable, Future]] = PriorityQueue()
        self._tickets = count()
        self._abandoned: dict[Future, Event] = {}  # a flag for each unfinished graph
        self._closing = False
        self._schedulers = ThreadPoolExecutor(MOST_GRAPHS, "scenescore-graph")
        self._pool: ThreadPoolExecutor | None = None

    @cached_property
    def workers(self) -> int:
        if self._cores:
            return self._cores
        from dask.system import CPU_COUNT

        return CPU_COUNT

    def submit(self, graph: Graph, root: Key, task_done: Callable[[Key], None]) -> Future[list[Stretch]]:
        from dask.local import get_async

        self._pool = self._pool or ThreadPoolExecutor(self.workers, "scenescore")
        abandoned = Event()
        enqueue = partial(self._enqueue, self._pool, next(self._tickets), abandoned)
        callbacks = [(None, None, None, lambda key, *_: task_done(key), None)]
        future = self._schedulers.submit(get_async, enqueue, len(graph), graph, root, callbacks=callbacks)
        self._abandoned[future] = abandoned
        return future

    def wait(self, future: Future[list[Stretch]]) -> list[Stretch]:
        try:
            return future.result()
        finally:
            self.abandon(future)

    def abandon(self, future: Future[list[Stretch]]) -> None:
        if abandoned := self._abandoned.pop(future, None):
            abandoned.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Drop the tasks that have not begun. Wait for the others, unless the user is waiting for us."""
        self._closing = True
        wait = kind not in (KeyboardInterrupt, SystemExit)
        self._schedulers.shutdown(wait)
        if self._pool:
            self._pool.shutdown(wait)

    def _enqueue(
        self, pool: ThreadPoolExecutor, age: int, abandoned: Event, task: Callable, *arguments: object
    ) -> Future:
        future: Future = Future()
        self._ready.put((age, next(self._tickets), abandoned, partial(task, *arguments), future))
        pool.submit(self._run_oldest)
        return future

    def _run_oldest(self) -> None:
        _, _, abandoned, task, future = self._ready.get()
        if self._closing or abandoned.is_set():
            future.cancel()
            return
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)
