"""Footprints burned onto a raster's grid, as a lazy DataArray."""

import numpy as np
import rioxarray  # noqa: F401 (gives DataArrays their `rio`)
import xarray as xr
from rasterio.transform import Affine

from scenescore.config.schema import InMemory, Source
from scenescore.engine.lazy import burn_lazily
from scenescore.inputs.coverage import area_of, grid_area, truth_misses
from scenescore.inputs.pairing import single_source
from scenescore.inputs.rasters.arrays import in_memory
from scenescore.inputs.scene import Scene
from scenescore.inputs.vectors import check_frames, describe, is_vector
from scenescore.outputs.mask import TILE, footprints_on


def lazy_mask(footprints: Source, like: Source, all_touched: bool) -> xr.DataArray:
    if footprints.data and is_vector(footprints):  # they may be changed before the mask is computed
        footprints = footprints.model_copy(update={"data": InMemory(footprints.data.value.copy())})
    vector, grid = footprints_on(single_source("truth", footprints), single_source("image", like))
    check_frames(vector, grid.frame)
    if (area := area_of(vector, describe(vector.source))) and not area.meets(grid_area(grid)):
        raise truth_misses(vector, [Scene(like.path, 0, None, vector, grid)])

    transform, model = Affine(*grid.frame.transform), like.data and like.data.value
    dims, coords, chunks = ("y", "x"), {}, (TILE, TILE)
    if isinstance(model, xr.DataArray):
        # Its own labels and chunks, as labels that differ in the last digit would not align with it.
        _, row, col = in_memory(like, model).axes
        dims = str(model.dims[row]), str(model.dims[col])
        coords = {
            name: own.variable for name, own in model.coords.items() if own.dims and set(own.dims) <= {*dims}
        }
        chunks = (model.chunks[row], model.chunks[col]) if model.chunks else chunks  # type: ignore[assignment]
    elif grid.georeferenced and transform.b == transform.d == 0:
        a, _, c, _, e, f = grid.frame.transform
        # In rioxarray's order of operations, so that the labels round as its do.
        coords = {"y": np.arange(grid.height) * e + (e / 2 + f), "x": np.arange(grid.width) * a + (a / 2 + c)}
    mask = xr.DataArray(burn_lazily(vector, grid, all_touched, chunks), coords, dims, name="buildings")
    mask.rio.set_spatial_dims(x_dim=dims[1], y_dim=dims[0], inplace=True)
    if grid.frame.crs:
        mask.rio.write_crs(grid.frame.crs, inplace=True)
    if grid.georeferenced:
        mask.rio.write_transform(transform, inplace=True)
    return mask
