"""How the pixel peers read: a dataset for each thread, whole blocks, and shapes through Arrow."""

import json
import os
import threading

import rasterio
from rasterio.windows import Window

WINDOW = 2048

# Each block is read once, so a large cache would only cost page faults.
os.environ["GDAL_CACHEMAX"] = "64"
os.environ["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"
os.environ["GDAL_HTTP_MERGE_CONSECUTIVE_RANGES"] = "YES"

_thread = threading.local()


def opened(path):
    datasets = vars(_thread)
    if path not in datasets:
        datasets[path] = rasterio.open(path, sharing=False)
    return datasets[path]


def windows(dataset):
    """2048² windows, or as many pixels in whole rows of a striped file."""
    width = WINDOW if dataset.block_shapes[0][1] < dataset.width else dataset.width
    height = WINDOW**2 // width
    return [
        Window(column, row, min(width, dataset.width - column), min(height, dataset.height - row))
        for row in range(0, dataset.height, height)
        for column in range(0, dataset.width, width)
    ]


def read_shapes(path, crs, columns=()):
    """Shapes in `crs`, and an Arrow table of the columns."""
    import shapely  # here, so that the decoding floor doesn't pay for it

    if path.endswith(".parquet"):
        import pyarrow.parquet

        table = pyarrow.parquet.ParquetFile(path).read(["geometry", *columns])
        column = "geometry"
        own_crs = json.dumps(json.loads(table.schema.metadata[b"geo"])["columns"][column]["crs"])
    else:
        import pyogrio

        header, table = pyogrio.read_arrow(path, columns=list(columns))
        column, own_crs = header["geometry_name"] or "wkb_geometry", header["crs"]
    shapes = shapely.from_wkb(table[column].to_numpy())
    if own_crs != crs.to_string():
        import pyproj

        transformer = pyproj.Transformer.from_crs(own_crs, crs.to_string(), always_xy=True)
        shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
    return shapes, table
