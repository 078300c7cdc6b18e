"""maps/: each scene's outcomes as a raster, with a file for each class."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from scenescore.config.schema import Config
from scenescore.engine.map_blocks import Pyramid
from scenescore.engine.maps import IGNORED, OUTCOMES, outcome_blocks
from scenescore.engine.pipeline import Scored
from scenescore.engine.scheduling import Engine
from scenescore.engine.tile import grid_of
from scenescore.errors import printable
from scenescore.inputs.plan import Plan
from scenescore.outputs.cog import Cog, Legend
from scenescore.outputs.lines import OUTCOME_COLOURS
from scenescore.outputs.names import file_stems
from scenescore.pixels.units import no_threshold_error

FOLDER = "maps"
SPOOLED_BYTES = 8 << 20
COLOURS = OUTCOME_COLOURS | {"tn": "#F2F2F2"}


def map_files(plan: Plan) -> dict[tuple[str, ...], str]:
    """Each map's path in the run folder, by its scene's id and, with classes, its class."""
    names = [(scene.id, *own) for scene in plan.scenes for own in _class_parts(plan)]
    return {name: f"{FOLDER}/{stem}.tif" for name, stem in file_stems(names).items()}


def write_maps(config: Config, scored: Scored, engine: Engine, folder: Path) -> dict[str, Any]:
    """Return what summary.json says of them."""
    plan, points = scored.plan, scored.views["pixel"].overall["at"]
    if not points:
        raise no_threshold_error(scored.scan.units, "pixel.thresholds")
    threshold, files, classes = points[0]["threshold"], map_files(plan), _class_parts(plan)
    (folder / FOLDER).mkdir()
    patches = outcome_blocks(config, plan, scored.scan.rules.reading, threshold, engine)
    for position, own in groupby(patches, itemgetter(0)):
        scene = plan.scenes[position]
        grid = grid_of(scene)
        with SpooledTemporaryFile(SPOOLED_BYTES, dir=str(folder)) as spool:
            maps = [(Pyramid(grid.window), Cog(grid, spool)) for _ in classes]
            for _, by_class in own:
                for (pyramid, cog), blocks in zip(maps, by_class, strict=True):
                    for whole in (whole for block in blocks for whole in pyramid.join(block)):
                        cog.add(whole)
            for (_, cog), name in zip(maps, classes, strict=True):
                cog.write(folder / files[scene.id, *name], _legend(threshold, *name))
    listed = {
        scene.id: {name: files[scene.id, name] for name in plan.classes} if plan.classes else files[scene.id,]
        for scene in plan.scenes
    }
    return {"threshold": threshold, "values": {**OUTCOMES, "ignored": IGNORED}, "files": listed}


def _class_parts(plan: Plan) -> list[tuple[str, ...]]:
    return [(name,) for name in plan.classes] if plan.classes else [()]


def _legend(threshold: float, name: str = "building") -> Legend:
    values = ", ".join(f"{value} {outcome.upper()}" for outcome, value in OUTCOMES.items())
    metadata = {"THRESHOLD": str(threshold), "VALUES": values}
    colours = tuple(COLOURS[outcome] for outcome in OUTCOMES)
    return Legend(colours, IGNORED, f"{printable(name)}: {values}", tuple(metadata.items()))
