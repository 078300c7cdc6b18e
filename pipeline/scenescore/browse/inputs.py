"""A stored run's input files, found again for the backdrop. A missing one costs only its own pictures."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from scenescore.browse.counted_windows import CountedWindows, count_again
from scenescore.browse.layout import MapLayout
from scenescore.config.loading import load_config
from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.execution.engine import Engine
from scenescore.io.raster import Raster, describe_raster
from scenescore.report.html.sources import Sources, open_sources
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Scene
from scenescore.stages.plan import plan_run, plan_stored_run


def has_pictures(run: RunData) -> bool:
    """Shapes against shapes have none, and planning their run again could take long."""
    readings = run.summary["read_as"]["inputs"]
    only_shapes = readings and all(reading["shapes"] is not None for reading in readings)
    has_images = any(entry.get("image") for entry in run.config.get("scenes", ()))
    return bool(run.overall("pixel") or has_images or not only_shapes)


def find_inputs(run: RunData, tiles: CountedWindows | None, layout: MapLayout, engine: Engine) -> Sources:
    """The scenes that can still be drawn, with remarks on the others."""
    try:
        return open_sources(run, plan_stored_run(run, engine)[1])
    except InputError as error:
        sources = open_sources(run, error)
    # The run's digests cover a scene's files together, so they can't vouch for some of them. Counts can.
    if tiles:
        with suppress(InputError):
            entries = [{**entry, "image": None} for entry in run.config.get("scenes", ())]
            plan = plan_run(load_config(run.config | {"scenes": entries}), engine)
            planned = {scene.id: scene for scene in plan.scenes}
            for name, tile in _worst_tiles(run, tiles).items():
                if name in planned and count_again(run, sources, planned[name], tiles.take([tile]), layout):
                    sources.scenes[name] = planned[name]
    for name, paths in run.summary["run"]["inputs"].items():
        scene = sources.scenes.get(name) or Scene(name, 0, None, None)
        if "image" in paths and (image := sources.attempt(partial(_image, run, paths["image"]))):
            sources.scenes[name] = replace(scene, image=image, grid=scene.grid or image.grid)
    return sources


def _image(run: RunData, path: str) -> Raster:
    """An image, read by the keys of the entry that names it, or else of the first pattern of images."""
    stated = [entry["image"] for entry in run.config.get("scenes", ()) if entry.get("image")]
    keys: dict = min(
        stated, key=lambda keys: (keys.get("path") != path, "{" not in keys.get("path", "")), default={}
    )
    return describe_raster(Source.model_validate(keys | {"path": path}), backdrop=True)


def _worst_tiles(run: RunData, tiles: CountedWindows) -> dict[str, int]:
    order = np.argsort(tiles.counts.sum(axis=1), kind="stable").tolist()
    return {run.scenes.ids[tiles.scene[tile]]: tile for tile in order}
