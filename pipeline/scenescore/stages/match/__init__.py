"""The third stage: read each scene's detections and truths, and match them.

Workers read shapes into batches. A task then matches some whole scenes, or one partition of a large scene.
Clusters of objects that cross a partition's border are put aside and matched in a further round, on a curve
that is moved so that its borders lie elsewhere. So every outcome is the one that a single task would give.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.execution.workspace import Workspace
from scenescore.geometry.geoparquet import shared_crs
from scenescore.results.table_files import StoredTable
from scenescore.results.table_writer import TableWriter
from scenescore.scenes.scene import Plan
from scenescore.stages.match.batches import MATCHED_ROLES
from scenescore.stages.match.gathering import Gathered, gather
from scenescore.stages.match.matching import MatchedPart, MatchRules, TaskResult, match_task
from scenescore.stages.match.partitions import ByRole, partition_tasks, small_scene_tasks, unmatched_scenes
from scenescore.stages.scan import Scan


@dataclass(frozen=True)
class ObjectMatches:
    gathered: Gathered
    pieces: list[MatchedPart]
    table: StoredTable  # objects.parquet


def match_objects(
    config: Config, plan: Plan, scan: Scan, workspace: Workspace, table_folder: Path | None
) -> ObjectMatches:
    """A large table of objects is written into `table_folder`, or else into a temporary one."""
    gathered = gather(config, plan, workspace, scan.totals.traced, not scan.totals.input_stats.graded)
    scan.totals.traced.clear()  # a city's outlines fill hundreds of megabytes
    storage, crs = gathered.storage, shared_crs(scene.georef.crs for scene in gathered.light_geometries)
    rules = MatchRules(config.object, gathered.classes, gathered.geometry, crs, storage.scratch)
    pieces: list[MatchedPart] = []
    unsettled: dict[int, ByRole] = defaultdict(lambda: {role: [] for role in MATCHED_ROLES})

    def take(matched: TaskResult) -> None:
        pieces.append(matched.piece)
        gathered.repairs.merge(matched.repairs)
        writer.append(matched.table.load())
        for role, batch in matched.unsettled.items():
            unsettled[matched.piece.first][role].append(batch)

    scenes, tasks = unmatched_scenes(config, plan, gathered), small_scene_tasks(plan, gathered)
    with _table_writer(table_folder) as writer:
        while tasks := [*tasks, *partition_tasks(config, plan, gathered, scenes)]:
            if sum(any(task.slices.values()) for task in tasks) <= 1 and storage.placement == "threads":
                # Nothing else is running, so this task's own steps can have the threads.
                for task in tasks:
                    take(match_task(rules, task, partial(storage.map, "Matching")))
            else:
                storage.for_each("Matching", partial(match_task, rules), tasks, take, storage.placement)
            later = [
                (scene, replace(scene, batches=unsettled.pop(scene.position), shifts=scene.shifts + 1))
                for scene in scenes
                if scene.position in unsettled
            ]
            # If most objects hang together, no cut can separate them, and one task has to take them all.
            scenes, tasks = [replace(rest, may_split=2 * len(rest) < len(scene)) for scene, rest in later], []
        table = writer.finish()
    return ObjectMatches(replace(gathered, batches={}), pieces, table)


@contextmanager
def _table_writer(folder: Path | None) -> Iterator[TableWriter]:
    try:
        with TableWriter(folder) as writer:
            yield writer
    except OSError as error:
        cause = f"the table of objects can't be written there: {error.strerror or error}"
        raise InputError(
            folder or tempfile.gettempdir(), cause, "make room, or choose another `output`"
        ) from None
