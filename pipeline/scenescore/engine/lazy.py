"""Footprints as a Dask array."""

import uuid
from functools import partial

import dask.array
import numpy as np

from scenescore.grid.burn import burn_mask
from scenescore.grid.frame import Grid, Window
from scenescore.inputs.scene import Vector
from scenescore.inputs.vectors import read_features


def burn_lazily(vector: Vector, grid: Grid, all_touched: bool, chunks: tuple) -> dask.array.Array:
    """Each chunk reads only the footprints that it needs."""
    return dask.array.map_blocks(
        partial(_burn_chunk, vector, grid, all_touched),
        name=f"rasterize-{uuid.uuid4().hex}",  # no token can tell whether a file has changed
        chunks=dask.array.core.normalize_chunks(chunks, grid.window.shape),
        meta=np.empty((0, 0), np.uint8),
    )


def _burn_chunk(vector: Vector, grid: Grid, all_touched: bool, block_info: dict) -> np.ndarray:
    (top, bottom), (left, right) = block_info[None]["array-location"]
    window = Window(int(top), int(left), int(bottom - top), int(right - left))
    shapes = read_features(vector, grid.frame, window.bounds).shapes
    return burn_mask(shapes, window, all_touched).view(np.uint8)
