"""A stage's work, declared as chunk, combine and finalize, and the Dask graph of one batch of its tasks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any, Generic, Literal, Protocol, TypeVar

from scenescore.errors import InputError
from scenescore.io.session import join_session

Task = TypeVar("Task")
Part = TypeVar("Part")
Whole = TypeVar("Whole")

FAN_IN = 4

Key = tuple[str, int]
Graph = dict[Key, tuple]
# "workers" are the cluster's or, without one, this process's threads. "threads" are always this process's,
# for tasks that share large arrays. "serial" is for pure Python, which threads would only slow down: it uses
# a cluster's workers or the helper processes if there are any, and the calling thread otherwise. "processes"
# is for small tasks that hold the GIL and carry no data: it means the helpers if there are any, or "workers".
Placement = Literal["workers", "threads", "serial", "processes"]


@dataclass(frozen=True)
class Reduction(Generic[Task, Part, Whole]):
    """How a stage turns its tasks into one result.

    Attributes
    ----------
    label
        What the progress bar says.
    chunk
        Turns one task into a part. It runs on a worker.
    finalize
        Turns the parts into the result, in the calling thread. They arrive in the tasks' order while later
        tasks still run, so it can fold or write them in bounded memory. It may stop early.
    combine
        Merges the parts of consecutive tasks on a worker. It must be associative and leave its arguments
        unchanged, since a cluster may run it twice. What it returns for each batch is kept as a checkpoint,
        so `chunk` and the tasks must hold everything that a part depends on, with each file as a `Source`.
    placement
        Where `chunk` runs.
    """

    label: str
    chunk: Callable[[Task], Part]
    finalize: Callable[[Iterator[Part]], Whole]
    combine: Callable[[list[Part]], Part] | None = None
    placement: Placement = "workers"


@dataclass(frozen=True)
class BatchResult:
    """The combined part of consecutive tasks, or the error of one task."""

    tasks: int
    part: Any = None
    error: InputError | None = None


class Running(Protocol):
    """A graph that was submitted."""

    def result(self) -> list[BatchResult]: ...

    def cancel(self) -> None:
        """Start no more of its tasks, and release its result."""


class Runner(Protocol):
    """This process's threads, or a cluster."""

    @property
    def workers(self) -> int: ...

    def submit(self, graph: Graph, root: Key, task_done: Callable[[Key], None]) -> Running:
        """Start a graph, behind those submitted before. `task_done` may be told of tasks as they end."""


def batch_graph(name: str, session: str, reduction: Reduction, tasks: Sequence) -> tuple[Graph, Key]:
    """A node for each task, under the key (name, position), and a tree that combines them up to a root."""
    # Dask would search a bare argument for keys and nested tasks, and it doesn't look inside a partial.
    graph: Graph = {
        (name, i): (partial(_run_chunk, session, reduction.chunk, task),) for i, task in enumerate(tasks)
    }
    level, combine = list(graph), partial(_combine, reduction.combine)
    while len(level) > 1:
        groups = [level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN)]
        level = [(f"combine-{name}", len(graph) + i) for i in range(len(groups))]
        graph.update({key: (combine, group) for key, group in zip(level, groups, strict=True)})
    return graph, level[0]


def _run_chunk(session: str, chunk: Callable, task: object) -> list[BatchResult]:
    try:
        with join_session(session):
            return [BatchResult(1, chunk(task))]
    except InputError as error:
        # The copy has no traceback, whose frames would keep the task's arrays alive.
        return [BatchResult(1, error=type(error)(*error.args))]


def _combine(combine: Callable | None, branches: Sequence[list[BatchResult]]) -> list[BatchResult]:
    """Combine the neighbours that have no error between them."""
    combined: list[BatchResult] = []
    for succeeded, group in groupby(chain.from_iterable(branches), lambda result: result.error is None):
        results = list(group)
        if combine and succeeded and len(results) > 1:
            tasks = sum(result.tasks for result in results)
            combined.append(BatchResult(tasks, combine([result.part for result in results])))
        else:
            combined += results
    return combined
