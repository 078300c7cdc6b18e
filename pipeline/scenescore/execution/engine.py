"""Running a reduction in bounded batches, with checkpoints, wherever the config says."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from scenescore.config.cluster import Cluster
from scenescore.errors import InputError, listing, raise_all
from scenescore.execution.checkpoints import Checkpoints
from scenescore.execution.fingerprints import fingerprint, installation
from scenescore.execution.progress import progress_bar
from scenescore.execution.reduction import (
    BatchResult,
    Key,
    Part,
    Placement,
    Reduction,
    Runner,
    Running,
    Task,
    Whole,
    batch_graph,
)
from scenescore.execution.signals import exit_on_signals
from scenescore.execution.threads import ThreadRunner
from scenescore.io.session import open_session
from scenescore.io.versions import changed_files

BATCH_TASKS = 16
TASKS_IN_FLIGHT_PER_WORKER = 4

Advance = Callable[[float], None]


@dataclass
class _Batch:
    fingerprints: list[str | None]  # one for each task
    weights: dict[Key, float]  # of the tasks that the progress bar has yet to count
    outcome: Running | BatchResult  # under way, or from a checkpoint


class Engine:
    """Runs reductions. Dask schedules the tasks of each batch, and only a few batches exist at a time."""

    def __init__(
        self,
        threads: ThreadRunner,
        cluster: Runner | None,
        checkpoints: Checkpoints | None,
        progress: bool,
        session: str,
        stack: ExitStack,
    ) -> None:
        """`stack` stops what the engine starts."""
        self._threads, self._cluster, self._stack = threads, cluster, stack
        self._with_helpers: ThreadRunner | None = None
        self._checkpoints, self._progress, self._session = checkpoints, progress, session
        self._batch_numbers = count()
        self.resumed_tasks = 0

    @property
    def workers(self) -> int:
        """How many tasks can run at once."""
        return (self._cluster or self._threads).workers

    @property
    def has_cluster(self) -> bool:
        return self._cluster is not None

    def start_helpers(self, most: int, prepare: Callable[[], object]) -> None:
        """Start processes for the cores that the GIL would leave idle, unless there are some or a cluster.

        It returns at once. Each calls `prepare`, and then takes tasks placed as "processes" or "serial".
        """
        if self._cluster or self._with_helpers or most < 1 or self._threads.workers < 2:
            return
        from scenescore.execution.helpers import TASKS_FOR_EACH, Helpers

        helpers = self._stack.enter_context(closing(Helpers(min(most, self._threads.workers - 1), prepare)))
        if helpers:
            threads = ThreadRunner(1 + TASKS_FOR_EACH * len(helpers), helpers.run)
            self._with_helpers = self._stack.enter_context(threads)

    def reduce(
        self,
        reduction: Reduction[Task, Part, Whole],
        tasks: Iterable[Task],
        total: float | None = None,
        weigh: Callable[[Task], float] = lambda task: 1,
    ) -> Whole:
        """The reduction's result. `total` is the sum of the tasks' weights, for the progress bar.

        An InputError in one task doesn't stop the others. `finalize` gets no part after it, and all the
        errors are raised together at the end.
        """
        total = len(tasks) if total is None and isinstance(tasks, Sized) else total
        with closing(self._parts(reduction, iter(tasks), total, weigh)) as parts:
            return reduction.finalize(parts)

    def map(
        self,
        label: str,
        chunk: Callable[[Task], Part],
        tasks: Iterable[Task],
        placement: Placement = "workers",
    ) -> list[Part]:
        """The reduction whose result is the list of its parts."""
        return self.reduce(Reduction(label, chunk, list, placement=placement), tasks)

    def remove_checkpoints(self) -> None:
        if self._checkpoints:
            self._checkpoints.remove()

    def _parts(
        self, reduction: Reduction, tasks: Iterator, total: float | None, weigh: Callable
    ) -> Generator[Any, None, None]:
        runner = self._threads if reduction.placement == "threads" else self._cluster or self._threads
        is_serial = reduction.placement == "serial"
        if self._with_helpers and reduction.placement in ("serial", "processes"):
            runner, is_serial = self._with_helpers, False
        first = list(islice(tasks, 2))
        with progress_bar(reduction.label, total, self._progress and len(first) > 1) as advance:
            if runner is not self._cluster and (len(first) < 2 or is_serial):
                for task in chain(first, tasks):
                    yield reduction.chunk(task)
                    advance(weigh(task))
            else:
                batches = self._submit_batches(runner, reduction, chain(first, tasks), weigh, advance)
                yield from self._collect_batches(runner, reduction, batches, advance)

    def _submit_batches(
        self, runner: Runner, reduction: Reduction, tasks: Iterator, weigh: Callable, advance: Advance
    ) -> Iterator[_Batch]:
        store = self._checkpoints if reduction.combine else None
        stage = store and fingerprint((installation(), reduction.chunk, reduction.combine))
        # Parts that aren't combined all wait in memory, so those batches only just keep the workers busy.
        most = BATCH_TASKS if reduction.combine else min(BATCH_TASKS, 2 * runner.workers)
        for batch, fingerprints, stored in _cut_batches(tasks, most, stage or None, store):
            name = f"task-{self._session}{next(self._batch_numbers)}"
            weights = {(name, i): weigh(task) for i, task in enumerate(batch)}
            if stored:
                yield _Batch(fingerprints, weights, stored)
            else:
                graph, root = batch_graph(name, self._session, reduction, batch)
                task_done = partial(_count_task, weights, advance)
                yield _Batch(fingerprints, weights, runner.submit(graph, root, task_done))

    def _collect_batches(
        self, runner: Runner, reduction: Reduction, batches: Iterator[_Batch], advance: Advance
    ) -> Iterator[Any]:
        errors: list[InputError] = []
        with closing(_with_others_in_flight(batches, runner)) as in_order:
            for batch in in_order:
                for result in self._results_of(batch):
                    if result.error:
                        errors.append(result.error)
                    elif not errors:
                        yield result.part
                advance(sum(batch.weights.values()))
        if reduction.combine and (changed := changed_files()):  # the result would mix two versions
            fix = "run again once it is final"
            errors.append(InputError(listing(changed, 3), "changed during the run", fix))
        raise_all(errors)

    def _results_of(self, batch: _Batch) -> list[BatchResult]:
        if isinstance(batch.outcome, BatchResult):
            self.resumed_tasks += batch.outcome.tasks
            return [batch.outcome]
        results, fingerprints = batch.outcome.result(), iter(batch.fingerprints)
        for result in results:
            covered = list(islice(fingerprints, result.tasks))
            if self._checkpoints and not result.error:
                self._checkpoints.save(covered, result.part)
        return results


def _with_others_in_flight(batches: Iterator[_Batch], runner: Runner) -> Generator[_Batch, None, None]:
    """Yield a batch only once enough later tasks are submitted that no core idles while it finishes."""
    submitted: deque[_Batch] = deque()
    tasks = 0
    try:
        for batch in batches:
            submitted.append(batch)
            tasks += len(batch.fingerprints)
            while tasks - len(submitted[0].fingerprints) >= TASKS_IN_FLIGHT_PER_WORKER * runner.workers:
                yield submitted[0]
                tasks -= len(submitted.popleft().fingerprints)
        while submitted:
            yield submitted[0]
            submitted.popleft()
    finally:
        for batch in submitted:
            if not isinstance(batch.outcome, BatchResult):
                batch.outcome.cancel()


def _cut_batches(
    tasks: Iterator[Task], most: int, stage: str | None, store: Checkpoints | None
) -> Iterator[tuple[list[Task], list[str | None], BatchResult | None]]:
    """Batches of tasks, their fingerprints and any checkpoint. A batch ends where a stored one begins."""
    ahead: list[Task] = []
    keys: list[str | None] = []
    fresh = 0  # how many of the leading tasks have no checkpoint
    while True:
        for task in islice(tasks, fresh + most - len(ahead)):
            ahead.append(task)
            keys.append(fingerprint((stage, task)) if stage else None)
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
            yield ahead[: stored.tasks], keys[: stored.tasks], stored
            del ahead[: stored.tasks], keys[: stored.tasks]


def _count_task(weights: dict[Key, float], advance: Advance, key: Key) -> None:
    advance(weights.pop(key, 0))


@contextmanager
def open_engine(
    cluster: Cluster | None = None,
    checkpoints: Path | None = None,
    fresh: bool = False,
    progress: bool = False,
) -> Iterator[Engine]:
    """Start a session and what `cluster` asks for, by default threads.

    No thread, process or job outlives it.
    """
    cluster = cluster or Cluster(kind="local")
    with exit_on_signals() as ignore_signals, open_session() as session, ExitStack() as stack:
        try:
            threads, remote = stack.enter_context(ThreadRunner(cluster.cores)), None
            if cluster.kind != "local" and (cluster.kind or _has_active_client()):
                from scenescore.execution.clusters import open_cluster

                remote = stack.enter_context(open_cluster(cluster, threads, session.token))
            store = Checkpoints(checkpoints, fresh) if checkpoints else None
            yield Engine(threads, remote, store, progress, session.token, stack)
        finally:
            if cluster.kind not in (None, "local"):
                ignore_signals()  # a second Ctrl-C would leave jobs in the queue


def _has_active_client() -> bool:
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return not distributed.default_client().asynchronous
    return False
