"""Chips of imagery with empty VOC and YOLO labels, and an index of them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.transform import Affine

from scenescore.export.file_names import file_stems
from scenescore.geometry.grid import Window, outline
from scenescore.geometry.reproject import DEGREES, reproject
from scenescore.io.raster import Raster, describe_raster, read_window
from scenescore.io.raster.files import with_reader
from scenescore.results.folder import Folder
from scenescore.scenes.scene import Scene, grid_of

INDEX = "index.geojson"
_PATHS = {"image": "images/{}.tif", "voc": "annotations/{}.xml", "yolo": "labels/{}.txt"}


class TrainingChip(NamedTuple):
    scene: Scene
    window: Window  # of the scene's image
    confidence: float  # the highest score of its false alarms
    false_pixels: int


def write_chips(chips: Sequence[TrainingChip], folder: Folder) -> None:
    scene_stems = file_stems((chip.scene.id,) for chip in chips)
    stems = [f"{scene_stems[chip.scene.id,]}_{chip.window.row}_{chip.window.col}" for chip in chips]
    files = [{kind: path.format(stem) for kind, path in _PATHS.items()} for stem in stems]
    for path in _PATHS.values():
        (folder.staging / path).parent.mkdir()
    features = []
    for rank, (chip, paths) in enumerate(zip(chips, files, strict=True), 1):
        bands = _write_image(chip, folder.staging / paths["image"])
        (folder.staging / paths["voc"]).write_bytes(_voc(chip, Path(paths["image"]), bands))
        (folder.staging / paths["yolo"]).touch()
        features.append(_feature(chip, rank, paths))
    index = {"type": "FeatureCollection", "features": features}
    (folder.staging / INDEX).write_text(json.dumps(index, indent=1), encoding="utf-8")


def _write_image(chip: TrainingChip, path: Path) -> int:
    """Every band as it is stored, or those that `band` names. Returns their number."""
    image, window = cast(Raster, chip.scene.image), chip.window
    if not (image.source.band or image.mosaic):
        count = len(with_reader(image.source, lambda reader: reader.header(), image.driver).dtypes)
        bands = tuple(range(1, count + 1))  # with the one called alpha, which is often near infrared
        every = describe_raster(image.source.model_copy(update={"band": bands}), backdrop=True)
        image = replace(every, grid=image.grid)
    values = read_window(image, window).values
    georef = image.grid.georef
    [[x, y]] = georef.to_map(np.array([[window.col, window.row]], float))
    a, b, _, d, e, _ = georef.transform
    transform = Affine(a, b, x, d, e, y)
    placing = {"crs": georef.crs, "transform": transform} if image.grid.georeferenced else {}
    # Left alone, GDAL would call a fourth band of bytes alpha.
    options = {"compress": "deflate", "alpha": "unspecified", "dtype": values.dtype, **placing}
    with rasterio.open(path, "w", "GTiff", window.width, window.height, len(values), **options) as file:
        file.write(values)
    return len(values)


def _voc(chip: TrainingChip, image: Path, bands: int) -> bytes:
    root = ElementTree.Element("annotation")
    for tag, text in (("folder", image.parent.name), ("filename", image.name)):
        ElementTree.SubElement(root, tag).text = text
    size = ElementTree.SubElement(root, "size")
    for tag, number in (("width", chip.window.width), ("height", chip.window.height), ("depth", bands)):
        ElementTree.SubElement(size, tag).text = str(number)
    ElementTree.SubElement(root, "segmented").text = "0"
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8") + b"\n"


def _feature(chip: TrainingChip, rank: int, files: dict[str, str]) -> dict[str, Any]:
    """GeoJSON is in longitude and latitude, so a chip without a CRS has only its window."""
    georef, geometry = grid_of(chip.scene).georef, None
    if georef.crs:
        ring = reproject(outline(chip.window.bounds, steps=1)[::-1], georef, DEGREES)
        geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
    found = {"confidence": chip.confidence, "false_pixels": chip.false_pixels}
    properties = {"rank": rank, "scene": chip.scene.id, **found, **chip.window._asdict(), **files}
    return {"type": "Feature", "properties": properties, "geometry": geometry}
