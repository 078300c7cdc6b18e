"""Times each feature through the command line and through Python, on Monaco's footprints and on ten copies.

python -m benchmarks.probes.features [COPIES ...]

The command line's time is that of a whole process. Python's is that of a call after the same call on a few
hundred footprints, which loads the modules and kernels.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import rasterio
import shapely
from benchmarks.job import Cli
from benchmarks.measure import measure
from benchmarks.towns import OSM
from rasterio.features import rasterize
from rasterio.transform import from_origin

import scenescore

PIXEL_METRES, CELL_METRES = 3, 300
SHAPES = {"prediction": "found.parquet", "truth": "truth.gpkg"}
PIXELS = SHAPES | {"prediction": "scores.tif"}
REGIONS = {"regions": {"path": "cells.gpkg", "by": ["stratum", "name"]}}
SAMPLE = {"sample": {"path": "cells.gpkg", "by": "stratum", "sizes": {"even": 10**5, "odd": 10**5}}}
RUNS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "objects": (SHAPES, {}),
    "shards": (SHAPES | {"prediction": "shards"}, {}),
    "outlines": (SHAPES, {"object": {"outlines": True}}),
    "dissolve": (SHAPES, {"object": {"dissolve": True}}),
    "points": (SHAPES | {"truth": "points.gpkg"}, {"object": {"max_distance": 5}}),
    "shift": (SHAPES | {"truth": {"path": "truth.gpkg", "shift": [1, 1]}}, {}),
    "districts": (SHAPES, REGIONS),
    "sample": (SHAPES, SAMPLE),
    "report": (SHAPES, REGIONS | {"report": True}),
    "pixels": (PIXELS, {}),
    "boundary": (PIXELS, {"pixel": {"boundary_width": 2}}),
    "cover": (PIXELS, {"pixel": {"min_cover": 0.5}}),
    "pixel-districts": (PIXELS, REGIONS),
    "traced": (PIXELS, {"views": ["object"]}),
}


def write_inputs(truth: np.ndarray, crs: Any) -> None:
    def layer(shapes: np.ndarray, **columns: Any) -> geopandas.GeoDataFrame:
        return geopandas.GeoDataFrame(columns, geometry=shapes, crs=crs)

    rng = np.random.default_rng(0)
    kept = truth[rng.random(len(truth)) < 0.9]
    xy, owner = shapely.get_coordinates(kept, return_index=True)
    moved = shapely.set_coordinates(kept, xy + rng.normal(0, 1, (len(kept), 2))[owner])
    found = layer(moved, score=rng.uniform(0.3, 1, len(kept)))
    found.to_parquet("found.parquet")
    Path("shards").mkdir()
    for number in range(8):
        found[number::8].to_crs(4326).to_parquet(f"shards/{number}.parquet")
    layer(truth).to_file("truth.gpkg")
    layer(centroids := shapely.centroid(truth)).to_file("points.gpkg")

    corners = np.unique(shapely.get_coordinates(centroids) // CELL_METRES, axis=0) * CELL_METRES
    cells, numbers = shapely.box(*corners.T, *(corners + CELL_METRES).T), np.arange(len(corners))
    layer(cells, name=numbers.astype(str), stratum=np.where(numbers % 2, "odd", "even")).to_file("cells.gpkg")

    west, south, east, north = shapely.total_bounds(cells)
    height, width = int((north - south) / PIXEL_METRES), int((east - west) / PIXEL_METRES)
    grid = from_origin(west, north, PIXEL_METRES, PIXEL_METRES)
    burned = zip(moved, found.score * 215, strict=True)
    scores = rasterize(burned, (height, width), transform=grid, dtype="uint8")
    profile = {"crs": crs, "transform": grid, "dtype": "uint8", "tiled": True, "compress": "deflate"}
    with rasterio.open("scores.tif", "w", "GTiff", width, height, 1, **profile) as file:
        file.write(scores + rng.integers(0, 41, scores.shape, "uint8"), 1)


def commands() -> Iterator[tuple[str, str, Callable[[], object]]]:
    """Each feature's name, its command line and the same as a call."""
    for name, (scene, keys) in RUNS.items():
        Path(config := f"{name}.yaml").write_text(json.dumps({"scenes": [scene], "report": False} | keys))
        yield name, f"run {config}", partial(scenescore.run, config)
    yield "tune", "tune traced.yaml", partial(scenescore.tune, "traced.yaml")
    for file in ("table.csv", "layers.gpkg"):
        call = partial(scenescore.export_runs, "runs/districts", file, overwrite=True)
        yield f"export {file}", f"export runs/districts --output {file} --overwrite", call
    runs = ["runs/objects", "runs/shards"]
    yield "compare", f"compare {' '.join(runs)} --output both", partial(scenescore.compare, runs, "both")


def main() -> None:
    town = geopandas.read_file(OSM / "monaco_buildings.gpkg")
    shapes, (west, _, east, _) = town.geometry[town.is_valid & (town.area > 1)].to_numpy(), town.total_bounds
    for copies in [0, *map(int, sys.argv[1:] or (1, 10))]:
        moved = [shapely.transform(shapes, partial(np.add, (n * (east - west), 0))) for n in range(copies)]
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            write_inputs(np.concatenate(moved) if copies else shapes[:500], town.crs)
            for name, line, call in commands():
                started = time.perf_counter()
                call()
                seconds = time.perf_counter() - started
                if copies:
                    whole = measure(Cli(line), Path(folder))
                    print(f"{name:18} × {copies:<3} Python {seconds:5.2f} s, command line", end=" ")
                    print(f"{whole.seconds:5.2f} s and {whole.megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
