"""Built fractions at 10 m and 100 m against real footprints."""

import math
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from rasterio.features import rasterize
from rasterio.transform import from_origin

from benchmarks.job import Dataset, Job, Peer, Run, Script
from benchmarks.towns import OSM

SAMPLE_METRES = 5


def make_fractions(source: Path, copies: int, folder: Path, size: float) -> None:
    """The footprints, repeated in a square, and shares that a coarse sampling of them gives."""
    town, across = geopandas.read_file(source), max(round(copies * math.sqrt(size)), 1)
    west, south, east, north = town.total_bounds
    width, height = (math.ceil(side / 100) * 100 for side in (east - west, north - south))
    steps = [(col * width, -row * height) for row in range(across) for col in range(across)]
    shapes = [shapely.transform(town.geometry.to_numpy(), partial(np.add, step)) for step in steps]
    geopandas.GeoSeries(np.concatenate(shapes), crs=town.crs).to_file(folder / "truth.gpkg")
    samples = height // SAMPLE_METRES, width // SAMPLE_METRES
    drawn = town.geometry[town.area > 0]
    mask = rasterize(drawn, samples, transform=from_origin(west, north, SAMPLE_METRES, SAMPLE_METRES))
    for metres in (10, 100):
        side = metres // SAMPLE_METRES
        shares = mask.reshape(height // metres, side, -1, side).mean(axis=(1, 3), dtype="float32")
        shares, grid = np.tile(shares, (across, across)), from_origin(west, north, metres, metres)
        profile = {"crs": town.crs, "transform": grid, "tiled": True, "compress": "deflate"}
        path = folder / f"{metres}.tif"
        with rasterio.open(path, "w", "GTiff", *shares.shape[::-1], 1, dtype="float32", **profile) as file:
            file.write(shares, 1)


def fraction_job(place: str, copies: int, metres: int) -> Job:
    source, name = OSM / f"{place}_buildings.gpkg", f"fractions-{place}-{copies**2}"
    shares, truth = f"{name}/{metres}.tif", f"{name}/truth.gpkg"
    return Job(
        f"{name}-{metres}m",
        f"fractions at {metres} m, {place.title()}'s OSM footprints × {copies**2}",
        (Dataset(name, partial(make_fractions, source, copies), source=source),),
        Run({"scenes": [{"prediction": {"path": shares, "kind": "fraction"}, "truth": truth}]}),
        (Peer("exactextract", Script("peers/exact_cover.py", f"{shares} {truth}"), 2, 1e-8),),
    )


JOBS = [fraction_job(*town, metres) for town in (("monaco", 1), ("porto", 3)) for metres in (10, 100)]
