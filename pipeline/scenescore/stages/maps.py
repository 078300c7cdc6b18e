"""Error maps: each pixel's outcome, read as the scan read it and compressed in blocks."""

from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.execution.engine import Engine
from scenescore.execution.reduction import Reduction
from scenescore.export.error_maps import MAP_NODATA, MAP_VALUES, ChunkBlocks, write_error_maps
from scenescore.export.pyramid import Block, Pyramid
from scenescore.geometry.grid import cut
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Plan, grid_of
from scenescore.scenes.tiles import TileRules, load_shapes, read_tile
from scenescore.scenes.validate.thresholds import no_threshold_error
from scenescore.stages.scan import Scan
from scenescore.stages.tasks import Chunk, Task, cut_tasks, scenes_to_scan

MAX_MAP_CLASSES = 128  # each class holds a row of unfinished blocks in memory


def check_maps(plan: Plan) -> None:
    if "pixel" not in plan.views:
        cause = "they show each pixel's outcome, and this run has no pixel view"
        fix = "set `views: [pixel, object]`, or open objects.parquet, which maps each object's outcome"
        raise InputError("maps", cause, fix)
    if len(plan.classes or ()) > MAX_MAP_CLASSES:
        cause = (
            f"the run has {len(plan.classes or ()):,} classes, and the limit for maps is {MAX_MAP_CLASSES}"
        )
        raise InputError("maps", cause, "list fewer `classes`")


def write_maps(
    config: Config, plan: Plan, scan: Scan, run: RunData, folder: Path, engine: Engine
) -> dict[str, Any]:
    """Read the tiles again, as the scan read them. Returns what summary.json says of the maps."""
    if not (points := run.overall("pixel")["at"]):
        raise no_threshold_error(scan.units, "pixel.thresholds")
    threshold = points[0]["threshold"]
    reduction = Reduction(
        "Writing maps",
        partial(_task_blocks, scan.rules.tile_rules, threshold),
        lambda tasks: write_error_maps(plan, threshold, folder, chain.from_iterable(tasks)),
    )
    return engine.reduce(
        reduction, list(cut_tasks(scenes_to_scan(plan), config.tiles.size, len(config.classes or [None])))
    )


def _task_blocks(tile_rules: TileRules, threshold: float, task: Task) -> list[ChunkBlocks]:
    return [(chunk.position, _chunk_blocks(chunk, tile_rules, threshold)) for chunk in task]


def _chunk_blocks(chunk: Chunk, tile_rules: TileRules, threshold: float) -> list[list[Block]]:
    shapes = load_shapes(chunk.scene, chunk.area, tile_rules)
    pyramids = [Pyramid(grid_of(chunk.scene).window) for _ in tile_rules.classes or [""]]
    blocks: list[list[Block]] = [[] for _ in pyramids]
    for window in cut(chunk.area, chunk.tile):
        tile = read_tile(chunk.scene, shapes, window, tile_rules)
        ignored = None if tile.counted is None else (~tile.counted).view(np.uint8) * np.uint8(MAP_NODATA)
        for scores, building, pyramid, class_blocks in zip(
            tile.scores, tile.buildings, pyramids, blocks, strict=True
        ):
            outcomes = building.view(np.uint8) * np.uint8(MAP_VALUES["fn"])
            outcomes |= scores.detected(threshold).view(np.uint8)
            if ignored is not None:
                outcomes |= ignored
            class_blocks += pyramid.add(window, outcomes)
    return [[*finished, *pyramid.rest()] for finished, pyramid in zip(blocks, pyramids, strict=True)]
