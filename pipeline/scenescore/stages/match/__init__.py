"""The third stage: read each scene's detections and truths, and match them.

Workers read shapes into batches. A task then matches some whole scenes, or one partition of a large scene.
Clusters of objects that cross a partition's border are put aside and matched in a further round, on a curve
that is moved so that its borders lie elsewhere. So every outcome is the one that a single task would give.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.execution.scratch import Stored
from scenescore.execution.workspace import Workspace
from scenescore.geometry.geoparquet import shared_crs
from scenescore.results.table_files import StoredTable
from scenescore.results.table_writer import TableWriter
from scenescore.scenes.scene import Plan
from scenescore.stages.match.dissolving import dissolve
from scenescore.stages.match.gathering import Gathered, gather, read_objects
from scenescore.stages.match.matching import MatchedPart, MatchRules, match_task
from scenescore.stages.match.rounds import match_in_rounds
from scenescore.stages.scan import Scan


@dataclass(frozen=True)
class ObjectMatches:
    gathered: Gathered
    pieces: list[MatchedPart]
    finish_table: Callable[[], StoredTable]  # waits for the last rows of objects.parquet


@contextmanager
def match_objects(
    config: Config, plan: Plan, scan: Scan, workspace: Workspace, table_folder: Path | None
) -> Iterator[ObjectMatches]:
    """A large table of objects is written into `table_folder`, or else into a temporary one.

    The writing goes on during the `with` block, which has to call `finish_table`.
    """
    gathered, _ = dissolve(config, plan, gather(config, plan, read_objects(config, plan, scan, workspace)))
    crs = shared_crs(scene.georef.crs for scene in gathered.light_geometries)
    cells = plan.sample.cells if plan.sample else None
    rules = MatchRules(
        config.object, gathered.classes, gathered.geometry, crs, gathered.runner.scratch, cells, plan.regions
    )
    pieces: list[MatchedPart] = []

    def take(settled: tuple[MatchedPart, Stored[pa.Table]]) -> None:
        pieces.append(settled[0])
        writer.append(settled[1].load())

    def finish_table() -> StoredTable:
        with _writing_into(table_folder):
            return writer.finish()

    with TableWriter(table_folder) as writer:
        least_areas = [config.object.min_detection_area]
        with _writing_into(table_folder):
            match_in_rounds(config, plan, gathered, least_areas, partial(match_task, rules), take)
        writer.flush()
        yield ObjectMatches(gathered, pieces, finish_table)


@contextmanager
def _writing_into(folder: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"the table of objects can't be written there: {error.strerror or error}"
        raise InputError(
            folder or tempfile.gettempdir(), cause, "make room, or choose another `output`"
        ) from None
