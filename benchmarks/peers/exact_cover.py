"""Built fractions with exactextract: join the footprints that overlap, then sum their cover of each pixel.

Usage: exact_cover.py SHARES TRUTH
"""

import json
import sys

import geopandas
import numpy as np
import rasterio
import shapely
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

with rasterio.open(sys.argv[1]) as scene:
    predicted, bounds, crs = scene.read(1), scene.bounds, scene.crs.to_wkt()
    shapes = geopandas.read_file(sys.argv[2], columns=[]).to_crs(scene.crs).geometry.to_numpy()
invalid = ~shapely.is_valid(shapes)
shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
shapes = shapes[~shapely.is_empty(shapes)]

# Joining each group of touching footprints is several times as fast as one union of them all.
pairs = shapely.STRtree(shapes).query(shapes, "intersects")
_, groups = connected_components(coo_array((np.ones(pairs.shape[1]), pairs)))
members = np.split(shapes[np.argsort(groups)], np.bincount(groups).cumsum()[:-1])
joined = [shapely.union_all(group) if len(group) > 1 else group[0] for group in members]

grid, frame = (
    NumPyRasterSource(predicted, *bounds, srs_wkt=crs),
    geopandas.GeoDataFrame(geometry=joined, crs=crs),
)
cells = exact_extract(grid, frame, ["cell_id", "coverage"], output="pandas")
true = np.bincount(np.concatenate(cells["cell_id"]), np.concatenate(cells["coverage"]), predicted.size)
predicted = predicted.ravel().astype(np.float64)
shared, error = np.minimum(predicted, true).sum(), np.abs(predicted - true).mean()
fraction = {"mean_absolute_error": error, "jaccard": shared / np.maximum(predicted, true).sum()}
print(json.dumps({"overall.pixel.fraction": fraction}))
