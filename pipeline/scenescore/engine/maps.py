"""Each pixel's outcome, read as the scan read it, in blocks that are ready for a file."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from scenescore.config.schema import Config
from scenescore.engine.jobs import Job, Patch, cut_jobs
from scenescore.engine.map_blocks import Block, Pyramid
from scenescore.engine.scheduling import Engine
from scenescore.engine.tile import Reading, grid_of, load_shapes, read_tile
from scenescore.errors import InputError
from scenescore.grid.tiling import cut
from scenescore.inputs.plan import Plan
from scenescore.inputs.rasters import close_rasters

# 1 for a detection, plus 2 for a building.
OUTCOMES = {"tn": 0, "fp": 1, "fn": 2, "tp": 3}
IGNORED = 255
MAX_MAP_CLASSES = 128  # each holds a row of begun blocks in memory

PatchBlocks = tuple[int, list[list[Block]]]  # the scene's position, and each class's blocks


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


def outcome_blocks(
    config: Config, plan: Plan, reading: Reading, threshold: float, engine: Engine
) -> Iterator[PatchBlocks]:
    """Scene after scene, in the plan's order."""
    jobs = list(cut_jobs(dict(enumerate(plan.scenes)), config.tiles.size, len(config.classes or [None])))
    try:
        yield from chain.from_iterable(engine.map("Writing maps", partial(_job, reading, threshold), jobs))
    finally:
        close_rasters()


def _job(reading: Reading, threshold: float, job: Job) -> list[PatchBlocks]:
    return [(patch.position, _patch_blocks(patch, reading, threshold)) for patch in job]


def _patch_blocks(patch: Patch, reading: Reading, threshold: float) -> list[list[Block]]:
    shapes = load_shapes(patch.scene, patch.area, reading)
    pyramids = [Pyramid(grid_of(patch.scene).window) for _ in reading.classes or [""]]
    blocks: list[list[Block]] = [[] for _ in pyramids]
    for window in cut(patch.area, patch.tile):
        tile = read_tile(patch.scene, shapes, window, reading)
        ignored = None if tile.counted is None else (~tile.counted).view(np.uint8) * np.uint8(IGNORED)
        for scores, building, pyramid, own in zip(tile.scores, tile.buildings, pyramids, blocks, strict=True):
            outcomes = building.view(np.uint8) * np.uint8(OUTCOMES["fn"])
            outcomes |= scores.detected(scores.scaling.cut(threshold)).view(np.uint8)
            if ignored is not None:
                outcomes |= ignored
            own += pyramid.add(window, outcomes)
    return [[*own, *pyramid.rest()] for own, pyramid in zip(blocks, pyramids, strict=True)]
