"""Footprints burned onto a raster's grid, written tile by tile."""

import os
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import Affine

from scenescore.config.schema import PixelOptions, Source
from scenescore.errors import InputError
from scenescore.export.single_file import draft_of, refuse_to_replace
from scenescore.geometry.cover import burn
from scenescore.geometry.grid import Grid, Window, cut
from scenescore.io.raster import describe_raster
from scenescore.io.vector import check_georef, is_vector, read_features, read_header
from scenescore.io.vector.vector import Vector
from scenescore.scenes.extents import extent_of, grid_extent, truth_off_scene_error
from scenescore.scenes.scene import Scene

BLOCK, TILE, AREA = 512, 2048, 8192


def burning_rule(all_touched: bool, min_cover: float | None) -> PixelOptions:
    if min_cover is not None and not 0 < min_cover <= 1:
        raise InputError("min_cover", f"it is {min_cover:g}", "give a share above 0 and up to 1")
    if all_touched and min_cover:
        raise InputError("min_cover", "it and `all_touched` are two ways to burn footprints", "keep one")
    return PixelOptions.model_construct(all_touched=all_touched, min_cover=min_cover)


def footprints_on(footprints: Source, like: Source) -> tuple[Vector, Grid]:
    if not is_vector(footprints):
        raise InputError(footprints.path, "it holds no shapes", "give a vector or annotation file")
    grid = describe_raster(like, backdrop=True).grid
    header = read_header(footprints := footprints.model_copy(update={"score_column": "none"}))
    if len(header.scene_names or ()) > 1:
        raise InputError(footprints.path, "it holds the shapes of several scenes", "pick one with `where`")
    vector = Vector(footprints, image=grid if header.in_pixels else None)
    check_georef(vector, grid.georef)
    if (extent := extent_of(vector, header)) and not extent.intersects(grid_extent(grid)):
        raise _off_grid_error(vector, grid, like)
    return vector, grid


def _off_grid_error(vector: Vector, grid: Grid, like: Source) -> InputError:
    return truth_off_scene_error(vector, [Scene(Path(like.path).name, 0, None, vector, grid)])


def write_mask(footprints: Source, like: Source, output: Path, rule: PixelOptions, overwrite: bool) -> int:
    """Write a GeoTIFF of 0 and 1, and return the number of building pixels."""
    if output.exists() and any(
        os.path.exists(s.path) and output.samefile(s.path) for s in (footprints, like)
    ):
        raise InputError(output, "it is one of the inputs", "choose another `--output`")
    refuse_to_replace(output, overwrite)
    vector, grid = footprints_on(footprints, like)
    with draft_of(output) as draft:
        burned, touches = _write(vector, grid, draft, rule)
        if not touches and read_header(vector.source).count:
            raise _off_grid_error(vector, grid, like)
    return burned


def _write(vector: Vector, grid: Grid, path: Path, rule: PixelOptions) -> tuple[int, bool]:
    placing = (
        {"crs": grid.georef.crs, "transform": Affine(*grid.georef.transform)} if grid.georeferenced else {}
    )
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "bigtiff": "if_safer"}
    packing = {"compress": "deflate", "zlevel": 3, "num_threads": "all_cpus"}
    burned, touches = 0, False
    with rasterio.open(
        path, "w", "GTiff", grid.width, grid.height, 1, dtype="uint8", **placing, **layout, **packing
    ) as file:
        for area in cut(grid.window, (AREA, AREA)):
            shapes = read_features(vector, grid.georef, area.bounds).shapes
            touches |= len(shapes) > 0
            for tile in cut(area, (TILE, TILE)):
                mask = burn(shapes, tile, rule.all_touched, rule.min_cover)
                burned += int(np.count_nonzero(mask))
                file.write(mask.view(np.uint8), 1, window=_ranges(tile))
    return burned, touches


def _ranges(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    return (window.row, window.row + window.height), (window.col, window.col + window.width)
