"""Footprints burned onto a raster's grid, as a lazy DataArray."""

import uuid
from functools import partial

import dask.array
import numpy as np
import rioxarray  # noqa: F401 (gives DataArrays their `rio`)
import xarray as xr
from rasterio.transform import Affine

from scenescore.config.schema import InMemory, PixelOptions, Source
from scenescore.export.masks import TILE, footprints_on
from scenescore.geometry.cover import burn
from scenescore.geometry.grid import Grid, Window
from scenescore.io.raster.arrays import in_memory
from scenescore.io.session import join_session, new_token, open_session
from scenescore.io.vector import is_vector, read_features
from scenescore.io.vector.vector import Vector
from scenescore.scenes.role_files import single_source


def lazy_mask(footprints: Source, like: Source, rule: PixelOptions) -> xr.DataArray:
    # The caller may change them before the lazy mask is computed.
    if footprints.data and is_vector(footprints):
        footprints = footprints.model_copy(update={"data": InMemory(footprints.data.value.copy())})
    with open_session():
        vector, grid = footprints_on(single_source("truth", footprints), single_source("image", like))
    transform, model = Affine(*grid.georef.transform), like.data and like.data.value
    dims, coords, chunks = ("y", "x"), {}, (TILE, TILE)
    if isinstance(model, xr.DataArray):
        # The mask takes the array's labels and chunks, since labels that differ in the last digit would not
        # align.
        _, row, col = in_memory(like, model).axes
        dims = str(model.dims[row]), str(model.dims[col])
        coords = {
            name: coord.variable
            for name, coord in model.coords.items()
            if coord.dims and set(coord.dims) <= {*dims}
        }
        chunks = (model.chunks[row], model.chunks[col]) if model.chunks else chunks  # type: ignore[assignment]
    elif grid.georeferenced and transform.b == transform.d == 0:
        a, _, c, _, e, f = grid.georef.transform
        # In rioxarray's order of operations, so that the labels round as its do.
        coords = {"y": np.arange(grid.height) * e + (e / 2 + f), "x": np.arange(grid.width) * a + (a / 2 + c)}
    mask = xr.DataArray(_burn_lazily(vector, grid, rule, chunks), coords, dims, name="buildings")
    mask.rio.set_spatial_dims(x_dim=dims[1], y_dim=dims[0], inplace=True)
    if grid.georef.crs:
        mask.rio.write_crs(grid.georef.crs, inplace=True)
    if grid.georeferenced:
        mask.rio.write_transform(transform, inplace=True)
    return mask


def _burn_lazily(vector: Vector, grid: Grid, rule: PixelOptions, chunks: tuple) -> dask.array.Array:
    """Each chunk reads only the footprints that it needs."""
    return dask.array.map_blocks(
        partial(_burn_chunk, new_token(), vector, grid, rule),
        name=f"rasterize-{uuid.uuid4().hex}",  # no token can tell whether a file has changed
        chunks=dask.array.core.normalize_chunks(chunks, grid.window.shape),
        meta=np.empty((0, 0), np.uint8),
    )


def _burn_chunk(session: str, vector: Vector, grid: Grid, rule: PixelOptions, block_info: dict) -> np.ndarray:
    (top, bottom), (left, right) = block_info[None]["array-location"]
    window = Window(int(top), int(left), int(bottom - top), int(right - left))
    with join_session(session):  # so that the chunks share one reading of the file
        shapes = read_features(vector, grid.georef, window.bounds).shapes
    return burn(shapes, window, rule.all_touched, rule.min_cover).view(np.uint8)
