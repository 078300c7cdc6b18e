"""A stored run's worst false alarms, as chips to train on."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.transform import Affine

from scenescore.config.cluster import Cluster
from scenescore.config.schema import Config
from scenescore.engine.false_alarms import Chip, Search, find_chips
from scenescore.engine.scheduling import open_engine
from scenescore.engine.tile import Reading, grid_of
from scenescore.errors import InputError
from scenescore.grid.frame import Frame, move, outline
from scenescore.inputs.rasters import Raster, close_rasters, describe_raster, read_window
from scenescore.inputs.rasters.files import with_reader
from scenescore.inputs.scene import Scene
from scenescore.outputs.folder import Folder, open_folder, writing
from scenescore.outputs.names import file_stems
from scenescore.outputs.result import Result
from scenescore.outputs.stored import SUMMARY, read_result
from scenescore.outputs.stored_inputs import replan
from scenescore.pixels.units import BYTE_MOST, DEFAULT_THRESHOLD

INDEX = "index.geojson"
MAX_SIZE = 4096
_PATHS = {"image": "images/{}.tif", "voc": "annotations/{}.xml", "yolo": "labels/{}.txt"}


def write_negatives(
    run_folder: str | os.PathLike, top: int, output: str | os.PathLike, size: int, overwrite: bool = False
) -> int:
    """Write up to `top` chips of `size`² pixels, and return their number."""
    if top < 1:
        raise InputError("top", f"it is {top}", "ask for at least one chip")
    if not 1 <= size <= MAX_SIZE:
        raise InputError("size", f"it is {size:,}", f"give a side of 1 to {MAX_SIZE:,} pixels")
    result = read_result(run_folder)
    if Path(output, SUMMARY).exists():
        raise InputError(output, "it holds a run", "give the chips a folder of their own")
    with open_folder(output, "negatives", overwrite) as folder, open_engine(Cluster(kind="local")) as engine:
        folder.refuse_to_overwrite([INDEX])
        try:
            config, plan = replan(result, engine)
            scenes = _with_imagery(plan.scenes, size, run_folder)
            divisor = BYTE_MOST if result.summary["run"]["score_units"] == "value / 255" else 1
            reading = Reading(config.classes, divisor, config.pixel.all_touched)
            chips = find_chips(scenes, Search(reading, _threshold(result, config, scenes), size), top, engine)
            with writing(folder):
                _write_chips(chips, folder)
                folder.publish()
        finally:
            close_rasters()
    return len(chips)


def _with_imagery(scenes: Sequence[Scene], size: int, run_folder: object) -> list[Scene]:
    if not (sides := [min(scene.image.grid.window.shape) for scene in scenes if scene.image]):
        fix = "give the scenes their `image` in the config, and run it again"
        raise InputError(run_folder, "none of its scenes has an `image` to cut chips from", fix)
    if size > max(sides):
        raise InputError("size", f"no image has room for {size:,}² pixels", f"give at most {max(sides):,}")
    return [scene for scene in scenes if scene.image]


def _threshold(result: Result, config: Config, scenes: Sequence[Scene]) -> float:
    """The score from which the run counted a detection: by pixel if it did so, else by object."""
    overall = result.summary["overall"]
    if overall["pixel"] and overall["pixel"]["at"]:
        return overall["pixel"]["at"][0]["threshold"]
    if not overall["object"]:
        cause = "its scores are in their own units and it has no threshold, so nothing is a false alarm"
        raise InputError(result.folder, cause, "set `pixel.thresholds`, and run it again")
    if any(isinstance(scene.prediction, Raster) for scene in scenes):
        return DEFAULT_THRESHOLD if config.object.threshold is None else config.object.threshold
    # Ground that no shape covers scores -inf.
    return float(np.finfo(float).min) if config.object.min_score is None else config.object.min_score


def _write_chips(chips: Sequence[Chip], folder: Folder) -> None:
    scene_stems = file_stems((chip.scene.id,) for chip in chips)
    stems = [f"{scene_stems[chip.scene.id,]}_{chip.window.row}_{chip.window.col}" for chip in chips]
    files = [{kind: path.format(stem) for kind, path in _PATHS.items()} for stem in stems]
    for path in _PATHS.values():
        (folder.staging / path).parent.mkdir()
    features = []
    for rank, (chip, own) in enumerate(zip(chips, files, strict=True), 1):
        bands = _write_image(chip, folder.staging / own["image"])
        (folder.staging / own["voc"]).write_bytes(_voc(chip, Path(own["image"]), bands))
        (folder.staging / own["yolo"]).touch()
        features.append(_feature(chip, rank, own))
    index = {"type": "FeatureCollection", "features": features}
    (folder.staging / INDEX).write_text(json.dumps(index, indent=1), encoding="utf-8")


def _write_image(chip: Chip, path: Path) -> int:
    """Every band as it is stored, or those that `band` names. Returns their number."""
    image, window = cast(Raster, chip.scene.image), chip.window
    if not (image.source.band or image.mosaic):
        count = len(with_reader(image.source, lambda reader: reader.header(), image.driver).dtypes)
        bands = tuple(range(1, count + 1))  # with the one called alpha, which is often near infrared
        every = describe_raster(image.source.model_copy(update={"band": bands}), backdrop=True)
        image = replace(every, grid=image.grid)
    values = read_window(image, window).values
    frame = image.grid.frame
    [[x, y]] = frame.to_map(np.array([[window.col, window.row]], float))
    a, b, _, d, e, _ = frame.transform
    transform = Affine(a, b, x, d, e, y)
    placing = {"crs": frame.crs, "transform": transform} if image.grid.georeferenced else {}
    # Left alone, GDAL would call a fourth band of bytes alpha.
    options = {"compress": "deflate", "alpha": "unspecified", "dtype": values.dtype, **placing}
    with rasterio.open(path, "w", "GTiff", window.width, window.height, len(values), **options) as file:
        file.write(values)
    return len(values)


def _voc(chip: Chip, image: Path, bands: int) -> bytes:
    root = ElementTree.Element("annotation")
    for tag, text in (("folder", image.parent.name), ("filename", image.name)):
        ElementTree.SubElement(root, tag).text = text
    size = ElementTree.SubElement(root, "size")
    for tag, number in (("width", chip.window.width), ("height", chip.window.height), ("depth", bands)):
        ElementTree.SubElement(size, tag).text = str(number)
    ElementTree.SubElement(root, "segmented").text = "0"
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8") + b"\n"


def _feature(chip: Chip, rank: int, files: dict[str, str]) -> dict[str, Any]:
    """GeoJSON is in longitude and latitude, so a chip without a CRS has only its window."""
    frame, geometry = grid_of(chip.scene).frame, None
    if frame.crs:
        ring = move(outline(chip.window.bounds, steps=1)[::-1], frame, Frame("EPSG:4326"))
        geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
    found = {"confidence": chip.confidence, "false_pixels": chip.false_pixels}
    properties = {"rank": rank, "scene": chip.scene.id, **found, **chip.window._asdict(), **files}
    return {"type": "Feature", "properties": properties, "geometry": geometry}
