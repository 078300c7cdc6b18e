"""Running jobs in order, in parallel and in bounded memory, wherever the config says."""

import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, TypeVar

from scenescore.config.cluster import Cluster
from scenescore.engine.checkpoints import Checkpoints
from scenescore.engine.fingerprints import fingerprint, installation
from scenescore.engine.graphs import Key, Merge, Runner, Stretch, batch_graph
from scenescore.engine.progress import progress_bar
from scenescore.engine.threads import Threads
from scenescore.errors import InputError, listing, raise_all
from scenescore.io.session import open_session
from scenescore.io.versions import changed_files

J = TypeVar("J")
R = TypeVar("R")

BATCH_JOBS = 16
JOBS_IN_FLIGHT_PER_WORKER = 4
LIGHT_SECONDS = 0.5


@dataclass
class _Batch:
    keys: list[str | None]  # a fingerprint for each job
    weights: dict[Key, float]  # of the jobs that progress has yet to count
    outcome: Future[list[Stretch]] | Stretch  # under way, or from a checkpoint


class Engine:
    """One job's InputError doesn't stop the others: results end there, and all are raised at the end."""

    def __init__(self, runner: Runner, checkpoints: Checkpoints | None, progress: bool, run: str) -> None:
        self._runner, self._checkpoints, self._progress, self._run = runner, checkpoints, progress, run
        self._batch_numbers = count()
        self._stages = ExitStack()
        self.resumed_jobs = 0

    @property
    def workers(self) -> int:
        """How many jobs can run at once."""
        return self._runner.workers

    def map(self, label: str, work: Callable[[J], R], items: Iterable[J]) -> Iterator[R]:
        """Each item's result, in order."""
        total = len(items) if isinstance(items, Sized) else None
        return self._results(label, work, items, None, total, lambda item: 1)

    def map_light(self, label: str, work: Callable[[J], R], items: Sequence[J]) -> Iterator[R]:
        """`map` for work that is mostly Python, over which threads would only fight for the GIL.

        It stays in the caller's thread until it turns out long, or to be waiting for a disk or a server.
        """
        done = 0
        if isinstance(self._runner, Threads):
            began, cpu_before = time.perf_counter(), time.thread_time()
            with progress_bar(label, len(items), self._progress and len(items) > 1) as advance:
                for item in items:
                    yield work(item)
                    advance(1)
                    done += 1
                    cpu = time.thread_time() - cpu_before
                    if cpu > LIGHT_SECONDS * done or time.perf_counter() - began > 2 * cpu:
                        break
        yield from self.map(label, work, items[done:])

    def reduce(
        self,
        label: str,
        work: Callable[[J], R],
        jobs: Iterable[J],
        merge: Callable[[list[R]], R],
        total: float | None,
        weigh: Callable[[J], float],
    ) -> Generator[R, None, None]:
        """The merged results of batches of consecutive jobs, in order. Each is kept as a checkpoint.

        `merge` is associative, and leaves its arguments unchanged: a cluster may run it twice.
        `work` and the jobs must hold all that a result depends on, and each file as a Source.
        """
        return self._results(label, work, jobs, merge, total, weigh)

    def finish(self) -> None:
        """Remove the checkpoints, once the run folder is whole."""
        if self._checkpoints:
            self._checkpoints.remove()

    def close(self) -> None:
        """End the bars and the work of any stage that an error in its caller left suspended."""
        self._stages.close()

    def _results(
        self,
        label: str,
        work: Callable,
        jobs: Iterable,
        merge: Merge | None,
        total: float | None,
        weigh: Callable,
    ) -> Generator[Any, None, None]:
        jobs = iter(jobs)
        first = list(islice(jobs, 2))
        if not first or (len(first) == 1 and isinstance(self._runner, Threads)):
            yield from map(work, first)
            return

        faults: list[InputError] = []
        started: deque[_Batch] = deque()
        with self._stages.enter_context(ExitStack()) as stack:
            advance = stack.enter_context(progress_bar(label, total, self._progress))
            stack.callback(self._abandon, started)
            batches = self._start_batches(work, chain(first, jobs), merge, weigh, advance)
            for batch in self._with_others_in_flight(batches, started):
                for stretch in self._collect(batch):
                    if stretch.fault:
                        faults.append(stretch.fault)
                    elif not faults:
                        yield stretch.result
                advance(sum(batch.weights.values()))
        if merge and (changed := changed_files()):  # the results would mix two versions
            faults.append(
                InputError(listing(changed, 3), "changed during the run", "run again once it is final")
            )
        raise_all(faults)

    def _start_batches(
        self, work: Callable, jobs: Iterator, merge: Merge | None, weigh: Callable, advance: Callable
    ) -> Iterator[_Batch]:
        store = self._checkpoints if merge else None
        stage = store and fingerprint((installation(), work, merge))
        # Unmerged results all wait in memory, so `map` takes no more at once than keeps the workers busy.
        most = BATCH_JOBS if merge else min(BATCH_JOBS, 2 * self.workers)
        for batch, keys, stored in _cut(jobs, most, stage or None, store):
            name = f"job-{self._run}{next(self._batch_numbers)}"
            weights = {(name, i): weigh(job) for i, job in enumerate(batch)}
            if stored:
                yield _Batch(keys, weights, stored)
            else:
                graph, root = batch_graph(name, self._run, work, batch, merge)
                task_done = partial(_count_task, weights, advance)
                yield _Batch(keys, weights, self._runner.submit(graph, root, task_done))

    def _with_others_in_flight(self, batches: Iterator[_Batch], started: deque[_Batch]) -> Iterator[_Batch]:
        """Hand a batch on only when enough work has started behind it that no core idles at its end."""
        jobs = 0
        for batch in batches:
            started.append(batch)
            jobs += len(batch.keys)
            while jobs - len(started[0].keys) >= JOBS_IN_FLIGHT_PER_WORKER * self.workers:
                yield started[0]
                jobs -= len(started.popleft().keys)
        while started:
            yield started[0]
            started.popleft()

    def _abandon(self, started: Iterable[_Batch]) -> None:
        for batch in started:
            if isinstance(batch.outcome, Future):
                self._runner.abandon(batch.outcome)

    def _collect(self, batch: _Batch) -> list[Stretch]:
        if isinstance(batch.outcome, Stretch):
            self.resumed_jobs += batch.outcome.jobs
            return [batch.outcome]
        stretches = self._runner.wait(batch.outcome)
        keys = iter(batch.keys)
        for stretch in stretches:
            own = list(islice(keys, stretch.jobs))
            if self._checkpoints and not stretch.fault:
                self._checkpoints.save(own, stretch.result)
        return stretches


def _cut(
    jobs: Iterator[J], most: int, stage: str | None, store: Checkpoints | None
) -> Iterator[tuple[list[J], list[str | None], Stretch | None]]:
    """Batches of jobs, their fingerprints and any stored result. A batch ends where a stored one begins."""
    ahead: list[J] = []
    keys: list[str | None] = []
    fresh = 0  # the leading jobs that have no checkpoint
    while True:
        for job in islice(jobs, fresh + most - len(ahead)):
            ahead.append(job)
            keys.append(fingerprint((stage, job)) if stage else None)
        if not ahead:
            return
        stored = store.load(keys[fresh:]) if store and fresh < len(ahead) else None
        if not stored and fresh < len(ahead):
            fresh += 1
        if fresh and (stored or fresh in (most, len(ahead))):
            yield ahead[:fresh], keys[:fresh], None
            del ahead[:fresh], keys[:fresh]
            fresh = 0
        if stored:
            yield ahead[: stored.jobs], keys[: stored.jobs], stored
            del ahead[: stored.jobs], keys[: stored.jobs]


def _count_task(weights: dict[Key, float], advance: Callable[[float], None], key: Key) -> None:
    advance(weights.pop(key, 0))


@contextmanager
def open_engine(
    cluster: Cluster, checkpoints: Path | None = None, fresh: bool = False, progress: bool = False
) -> Iterator[Engine]:
    """Start what the config asks for, and leave no thread, process or batch job behind."""
    with _exit_on_signals() as hold_signals, open_session() as session, ExitStack() as stack:
        try:
            runner: Runner = stack.enter_context(Threads(cluster.cores))
            if cluster.kind != "local" and (cluster.kind or _has_active_client()):
                from scenescore.engine.clusters import open_cluster

                runner = stack.enter_context(open_cluster(cluster, runner))
            engine = Engine(
                runner, Checkpoints(checkpoints, fresh) if checkpoints else None, progress, session.token
            )
            yield stack.enter_context(closing(engine))
        finally:
            if cluster.kind not in (None, "local"):
                hold_signals()  # a second Ctrl-C would leave jobs in the queue


def _has_active_client() -> bool:
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return not distributed.default_client().asynchronous
    return False


@contextmanager
def _exit_on_signals() -> Iterator[Callable[[], None]]:
    """Make SIGTERM and a closed terminal unwind as Ctrl-C does, unless the program handles them itself.

    Yields a function that ignores all three from then to the end of the block.
    """
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main_thread = threading.current_thread() is threading.main_thread()
    taken = {n: signal.getsignal(n) for n in numbers if in_main_thread and signal.getsignal(n) in defaults}

    def hold() -> None:
        for number in taken:
            signal.signal(number, lambda number, frame: None)

    for number in taken.keys() - {signal.SIGINT}:
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    try:
        yield hold
    finally:
        for number, handler in taken.items():
            signal.signal(number, handler)
