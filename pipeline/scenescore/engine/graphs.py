"""The small Dask graph of one batch of jobs. It is the same on threads and on a cluster."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any, Protocol

from scenescore.errors import InputError, ScenescoreError
from scenescore.io.session import join_session

FAN_IN = 4

Key = tuple[str, int]
Graph = dict[Key, tuple]
Merge = Callable[[list], Any]


class ClusterError(ScenescoreError):
    """The cluster failed the run. Its arguments are the cause and the fix."""

    def __str__(self) -> str:
        cause, fix = self.args
        return f"cluster: {cause.rstrip('. ')}.\n  Fix: {fix}."


@dataclass(frozen=True)
class Stretch:
    """What came of consecutive jobs: their merged result, or the fault of one."""

    jobs: int
    result: Any = None
    fault: InputError | None = None


class Runner(Protocol):
    """Threads or a cluster."""

    @property
    def workers(self) -> int: ...

    def submit(self, graph: Graph, root: Key, task_done: Callable[[Key], None]) -> Future[list[Stretch]]:
        """Start a graph, behind those submitted before. `task_done` may be told of tasks as they end."""

    def wait(self, future: Future[list[Stretch]]) -> list[Stretch]: ...

    def abandon(self, future: Future[list[Stretch]]) -> None:
        """Start no more of a graph's tasks, and let go of its result."""


def batch_graph(
    name: str, run: str, work: Callable, jobs: Sequence, merge: Merge | None
) -> tuple[Graph, Key]:
    """A task for each job, under the key (name, position), and a tree that joins them."""
    # Inside a partial, Dask doesn't search a job for keys and tasks.
    graph: Graph = {(name, i): (partial(do_job, run, work, job),) for i, job in enumerate(jobs)}
    level = list(graph)
    while len(level) > 1:
        groups = [level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN)]
        level = [(f"merge-{name}", len(graph) + i) for i in range(len(groups))]
        graph.update({key: (partial(join, merge), group) for key, group in zip(level, groups, strict=True)})
    return graph, level[0]


def do_job(run: str, work: Callable, job: object) -> list[Stretch]:
    try:
        with join_session(run):
            return [Stretch(1, work(job))]
    except InputError as fault:
        # A copy without the traceback, whose frames hold the job's arrays.
        return [Stretch(1, fault=type(fault)(*fault.args))]


def join(merge: Merge | None, parts: Sequence[list[Stretch]]) -> list[Stretch]:
    """Merge neighbours that have no fault between them."""
    joined: list[Stretch] = []
    for sound, group in groupby(chain.from_iterable(parts), lambda stretch: stretch.fault is None):
        stretches = list(group)
        if merge and sound and len(stretches) > 1:
            joined.append(Stretch(sum(s.jobs for s in stretches), merge([s.result for s in stretches])))
        else:
            joined += stretches
    return joined
