"""Dask threads over chips: `read_file`, `to_crs`, `rasterize` and `bincount`. Usage: dask_chips.py FOLDER"""

import json
import os
import sys
from pathlib import Path

import dask
import geopandas
import rasterio
import tallies
from rasterio.features import rasterize

os.environ["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"  # or each open lists thousands of files
folder = Path(sys.argv[1])


def score_chip(path):
    with rasterio.open(path) as chip:
        footprints = geopandas.read_file(folder / "truth" / f"{path.stem}.geojson").to_crs(chip.crs)
        truth = rasterize(footprints.geometry, chip.shape, transform=chip.transform, dtype="uint8")
        return tallies.tally(chip.read(1), truth)


counts = dask.compute(*map(dask.delayed(score_chip), folder.glob("scores/*.tif")), scheduler="threads")
print(json.dumps({"overall.pixel": tallies.metrics(sum(counts), "uint8")}))
