"""Small input files for tests."""

import geopandas
import numpy as np
import rasterio
import shapely
from rasterio.transform import Affine

UTM = "EPSG:32616"
WEST, NORTH = 500_000.0, 3_700_000.0
METRE_GRID = Affine(1, 0, WEST, 0, -1, NORTH)


def write_raster(path, values, *, transform=METRE_GRID, crs=UTM, driver="GTiff", **profile):
    """Write (rows, columns) or (bands, rows, columns) values, by default on a 1 m UTM grid."""
    bands = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    count, height, width = bands.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", driver, width, height, count, crs, transform, bands.dtype, **profile
    ) as file:
        file.write(bands)
    return str(path)


def write_vector(path, shapes, *, crs=UTM, to_crs=None, **columns):
    """Write shapes in the format that the file's name says."""
    frame = geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=crs)
    frame = frame.to_crs(to_crs) if to_crs else frame
    path.parent.mkdir(parents=True, exist_ok=True)
    (frame.to_parquet if path.suffix == ".parquet" else frame.to_file)(path)
    return str(path)


def pixel_box(left, top, right, bottom):
    """A rectangle on the map, from column and row edges of the default grid."""
    return shapely.box(WEST + left, NORTH - bottom, WEST + right, NORTH - top)
