"""maps/: each scene's outcomes as a raster, with a file for each class."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from scenescore.errors import printable
from scenescore.export.cog import Cog, Legend
from scenescore.export.file_names import file_stems
from scenescore.export.pyramid import Block, Pyramid
from scenescore.palette import OUTCOME_COLOURS
from scenescore.scenes.scene import Plan, grid_of

FOLDER = "maps"
SPOOLED_BYTES = 8 << 20
# 1 for a detection, plus 2 for a building.
MAP_VALUES = {"tn": 0, "fp": 1, "fn": 2, "tp": 3}
MAP_NODATA = 255
ChunkBlocks = tuple[int, list[list[Block]]]  # the scene's position, and each class's blocks
COLOURS = OUTCOME_COLOURS | {"tn": "#F2F2F2"}


def map_files(plan: Plan) -> dict[tuple[str, ...], str]:
    """Each map's path in the run folder, by its scene's id and, with classes, its class."""
    names = [(scene.id, *parts) for scene in plan.scenes for parts in _class_parts(plan)]
    return {name: f"{FOLDER}/{stem}.tif" for name, stem in file_stems(names).items()}


def write_error_maps(
    plan: Plan, threshold: float, folder: Path, chunks: Iterable[ChunkBlocks]
) -> dict[str, Any]:
    """`chunks` come scene after scene. Returns what summary.json says of the maps."""
    files, classes = map_files(plan), _class_parts(plan)
    (folder / FOLDER).mkdir()
    for position, scene_chunks in groupby(chunks, itemgetter(0)):
        scene = plan.scenes[position]
        grid = grid_of(scene)
        with SpooledTemporaryFile(SPOOLED_BYTES, dir=str(folder)) as spool:
            maps = [(Pyramid(grid.window), Cog(grid, spool)) for _ in classes]
            for _, by_class in scene_chunks:
                for (pyramid, cog), blocks in zip(maps, by_class, strict=True):
                    for whole in (whole for block in blocks for whole in pyramid.join(block)):
                        cog.add(whole)
            for (_, cog), name in zip(maps, classes, strict=True):
                cog.write(folder / files[scene.id, *name], _legend(threshold, *name))
    listed = {
        scene.id: {name: files[scene.id, name] for name in plan.classes} if plan.classes else files[scene.id,]
        for scene in plan.scenes
    }
    return {"threshold": threshold, "values": {**MAP_VALUES, "ignored": MAP_NODATA}, "files": listed}


def _class_parts(plan: Plan) -> list[tuple[str, ...]]:
    return [(name,) for name in plan.classes] if plan.classes else [()]


def _legend(threshold: float, name: str = "building") -> Legend:
    values = ", ".join(f"{value} {outcome.upper()}" for outcome, value in MAP_VALUES.items())
    metadata = {"THRESHOLD": str(threshold), "VALUES": values}
    colours = tuple(COLOURS[outcome] for outcome in MAP_VALUES)
    return Legend(colours, MAP_NODATA, f"{printable(name)}: {values}", tuple(metadata.items()))
