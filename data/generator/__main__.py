"""Writes the demo's data: `python data/generator`, with the `test` extra installed.

All of it is synthetic. The town, its imagery and both models' outputs are invented here from a fixed
seed, and the coordinates say nothing about the real place that has them.
"""

from pathlib import Path

import geopandas
import numpy as np
import pandas
import rasterio
import shapely
import surveys
import town
from imagery import PIXEL_SIZE, PIXELS, paint
from models import detect, segment
from rasterio.transform import from_origin

DATA = Path(__file__).resolve().parents[1]
SEED = 7
CRS = "EPSG:32633"
SCENES = {  # each with its layout and its lower left corner
    "old-town": (town.old_town, (500_000, 4_760_000)),
    "suburb": (town.suburb, (499_500, 4_760_000)),
    "harbour": (town.harbour, (500_500, 4_760_000)),
    "farmland": (town.farmland, (499_000, 4_760_000)),
}


def write_raster(path: Path, bands: np.ndarray, corner: tuple[int, int], **options) -> None:
    path.parent.mkdir(exist_ok=True)
    transform = from_origin(corner[0], corner[1] + town.SIDE, PIXEL_SIZE, PIXEL_SIZE)
    grid = {"width": PIXELS, "height": PIXELS, "crs": CRS, "transform": transform}
    with rasterio.open(path, "w", count=len(bands), dtype="uint8", tiled=True, **grid, **options) as file:
        file.write(bands)


def write_shapes(path: Path, shapes: list, corner: tuple[int, int], **columns: list) -> None:
    path.parent.mkdir(exist_ok=True)
    placed = geopandas.GeoSeries(shapes, crs=CRS).translate(*corner)
    geopandas.GeoDataFrame(columns, geometry=placed).to_file(path, RFC7946="YES")


def read_shapes(pattern: str) -> geopandas.GeoDataFrame:
    files = map(geopandas.read_file, sorted(DATA.glob(pattern)))
    return pandas.concat(files, ignore_index=True).to_crs(CRS)


def write_surveys() -> None:
    footprints, detections = read_shapes("footprints/*.geojson"), read_shapes("detections/*.geojson")
    boxes = {name: shapely.box(x, y, x + town.SIDE, y + town.SIDE) for name, (_, (x, y)) in SCENES.items()}
    lands = geopandas.GeoSeries(boxes, crs=CRS)
    sampler, labeller = np.random.default_rng([SEED, len(SCENES)]).spawn(2)
    grid = surveys.cells(lands, detections)
    drawn = surveys.draw(grid, sampler)
    layers = {
        "districts": surveys.districts(lands),
        "sample/cells": drawn,
        "sample/footprints": footprints[footprints.intersects(drawn.union_all())],
        "old-labels": surveys.old_labels(read_shapes("footprints/old-town.geojson"), labeller),
    }
    for folder in ("layer", "sample"):
        (DATA / folder).mkdir(exist_ok=True)
    for name, layer in layers.items():
        layer.to_file(DATA / f"{name}.geojson", RFC7946="YES", index=False)
    for number, shard in enumerate(surveys.shards(detections)):
        path = DATA / "layer" / f"part-{number}.csv.gz"
        shard.to_csv(path, index=False, compression={"method": "gzip", "mtime": 0})
    print("cells in each stratum:", grid.stratum.value_counts().to_dict())


def main() -> None:
    for number, (name, (lay_out, corner)) in enumerate(SCENES.items()):
        layout, camera, segmenter, detector = np.random.default_rng([SEED, number]).spawn(4)
        scene = lay_out(layout)
        image, scores = paint(scene, camera), segment(scene, segmenter)[None]
        jpeg = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 88}
        write_raster(DATA / "images" / f"{name}.tif", image, corner, **jpeg)
        write_raster(DATA / "scores" / f"{name}.tif", scores, corner, compress="deflate", predictor=2)
        outlines, confidences = zip(*detect(scene, detector), strict=True)
        write_shapes(DATA / "detections" / f"{name}.geojson", list(outlines), corner, score=list(confidences))
        if scene.buildings:
            footprints, kinds = zip(*((thing.shape, thing.kind) for thing in scene.buildings), strict=True)
            write_shapes(DATA / "footprints" / f"{name}.geojson", list(footprints), corner, kind=list(kinds))
        print(f"{name}: {len(scene.buildings)} buildings, {len(outlines)} detections")
    write_surveys()


main()
