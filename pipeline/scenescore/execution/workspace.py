"""Where a stage keeps the large values that pass between its steps, and so where those steps can run."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from scenescore.execution.engine import Engine
from scenescore.execution.reduction import Part, Placement, Reduction, Task
from scenescore.execution.scratch import Scratch, can_write, open_scratch, remove_scratch


@dataclass(frozen=True)
class StepRunner:
    """Runs a stage's steps where they can load the values that earlier steps stored."""

    engine: Engine
    scratch: Scratch
    placement: Placement  # of the tasks that load stored values

    @property
    def first_placement(self) -> Placement:
        """Of the tasks that only store values. Without a folder they can return them from any worker."""
        return self.placement if self.scratch.folder else "workers"

    def map(self, label: str, chunk: Callable[[Task], Part], tasks: Iterable[Task]) -> list[Part]:
        return self.engine.map(label, chunk, tasks, self.placement)

    def for_each(
        self,
        label: str,
        chunk: Callable[[Task], Part],
        tasks: list[Task],
        take: Callable[[Part], None],
        placement: Placement,
    ) -> None:
        """Hand each task's part to `take`. Parts are checkpoints if their large values are in files."""

        def finalize(batches: Iterator[list[Part]]) -> None:
            for part in chain.from_iterable(batches):
                take(part)

        combine = _joined if self.scratch.folder else None
        self.engine.reduce(Reduction(label, partial(_listed, chunk), finalize, combine, placement), tasks)


class Workspace:
    """A run's scratch folder, which is made when a stage first needs it."""

    def __init__(self, engine: Engine, home: Path) -> None:
        self.engine, self._home = engine, home

    def runner(self, is_large: bool) -> StepRunner:
        """Memory for a small run in one process, and otherwise the scratch folder."""
        if self.engine.has_cluster and self._is_shared:
            return StepRunner(self.engine, self._scratch, "workers")
        return StepRunner(self.engine, self._scratch if is_large else Scratch(), "threads")

    def for_workers(self) -> Scratch:
        """The scratch folder if the workers see it, and otherwise memory."""
        return self._scratch if self._is_shared else Scratch()

    @cached_property
    def _scratch(self) -> Scratch:
        return open_scratch(self._home)

    @cached_property
    def _is_shared(self) -> bool:
        if not self.engine.has_cluster:
            return True
        paths = self.engine.map("", partial(can_write, self._scratch), range(2 * self.engine.workers))
        if not (is_shared := all(path and os.path.exists(path) for path in paths)):
            logging.getLogger("scenescore").warning(
                "The workers don't see the scratch folder, so this process matches the objects. "
                "Set `cluster.scratch` to a folder that they share with it."
            )
        return is_shared


@contextmanager
def cleaned_up(home: Path, fresh: bool, can_resume: bool) -> Iterator[Path]:
    """Remove a scratch folder at the end, unless a run that was cut short can go on from it."""
    if fresh:
        remove_scratch(home)
    try:
        yield home
    except BaseException:
        remove_scratch(home, only_if_empty=can_resume)
        raise
    remove_scratch(home)


def _listed(chunk: Callable[[Task], Part], task: Task) -> list[Part]:
    return [chunk(task)]


def _joined(parts: list[list[Part]]) -> list[Part]:
    return list(chain.from_iterable(parts))
