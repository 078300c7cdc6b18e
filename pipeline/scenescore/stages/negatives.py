"""The `negatives` command: a stored run's worst false alarms, as chips to train on."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.execution.engine import open_engine
from scenescore.export.chips import INDEX, write_chips
from scenescore.io.raster.raster import Raster
from scenescore.pixel.units import DEFAULT_THRESHOLD
from scenescore.results.folder import open_folder, writing
from scenescore.results.run_data import RunData
from scenescore.results.stored import SUMMARY, read_run
from scenescore.scenes.scene import Scene
from scenescore.scenes.tiles import pixel_tile_rules
from scenescore.stages.hotspots import HotspotRules, find_chips
from scenescore.stages.plan import plan_stored_run

MAX_SIZE = 4096


def write_negatives(
    run_folder: str | os.PathLike, top: int, output: str | os.PathLike, size: int, overwrite: bool = False
) -> int:
    """Write up to `top` chips of `size`² pixels, and return their number."""
    if top < 1:
        raise InputError("top", f"it is {top}", "ask for at least one chip")
    if not 1 <= size <= MAX_SIZE:
        raise InputError("size", f"it is {size:,}", f"give a side of 1 to {MAX_SIZE:,} pixels")
    result = read_run(run_folder)
    if Path(output, SUMMARY).exists():
        raise InputError(output, "it holds a run", "give the chips a folder of their own")
    with open_folder(output, "negatives", overwrite) as folder, open_engine() as engine:
        folder.refuse_to_overwrite([INDEX])
        config, plan = plan_stored_run(result, engine)
        scenes = _with_imagery(plan.scenes, size, run_folder)
        rules = replace(pixel_tile_rules(config, result.summary["run"]["score_divisor"]), ignore_boundary=0)
        chips = find_chips(scenes, HotspotRules(rules, _threshold(result, config, scenes), size), top, engine)
        with writing(folder):
            write_chips(chips, folder)
            folder.publish()
    return len(chips)


def _with_imagery(scenes: Sequence[Scene], size: int, run_folder: object) -> list[Scene]:
    if not (sides := [min(scene.image.grid.window.shape) for scene in scenes if scene.image]):
        fix = "give the scenes their `image` in the config, and run it again"
        raise InputError(run_folder, "none of its scenes has an `image` to cut chips from", fix)
    if size > max(sides):
        raise InputError("size", f"no image has room for {size:,}² pixels", f"give at most {max(sides):,}")
    return [scene for scene in scenes if scene.image]


def _threshold(result: RunData, config: Config, scenes: Sequence[Scene]) -> float:
    """The score from which the run counted a detection: by pixel if it did so, else by object."""
    overall = result.summary["overall"]
    if overall["pixel"] and overall["pixel"]["at"]:
        return overall["pixel"]["at"][0]["threshold"]
    if not overall["object"]:
        cause = "its scores are in their own units and it has no threshold, so nothing is a false alarm"
        raise InputError(result.folder, cause, "set `pixel.thresholds`, and run it again")
    if any(isinstance(scene.prediction, Raster) for scene in scenes):
        return DEFAULT_THRESHOLD if config.object.threshold is None else config.object.threshold
    # A pixel that no shape covers scores -inf.
    return float(np.finfo(float).min) if config.object.min_score is None else config.object.min_score
