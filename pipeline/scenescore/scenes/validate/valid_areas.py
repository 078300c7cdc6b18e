"""How far the valid areas of scenes overlap, as their grids, `aoi` and `ignore` tell."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from scenescore.geometry.grid import Georef, Grid, outline
from scenescore.geometry.polygons import Bounds
from scenescore.geometry.reproject import reproject
from scenescore.io.raster import Raster
from scenescore.io.vector import read_header
from scenescore.io.vector.areas import read_area
from scenescore.io.vector.vector import Vector
from scenescore.scenes.extents import Extent, extent_of, grid_extent
from scenescore.scenes.labels import read_labels
from scenescore.scenes.scene import Scene

OVERLAP_LIMIT = 0.01
MASK_SAMPLE_SIDE = 512
MAX_MASK_PIXELS = 1 << 28  # a larger mask is not read while planning, and stands for its whole extent
_QUERY_STEP = 16  # every scene may meet every other, so the pairs are found a few scenes at a time


def overlapping_areas(scenes: Sequence[Scene]) -> Iterator[tuple[int, int, float, float]]:
    """The positions of scenes that share over 1% of the smaller, and that area's share of each, larger first.

    Extents are compared first. An `aoi` or `ignore` is read only for scenes whose extents overlap.
    """
    import shapely

    extents = [_extents(scene) for scene in scenes]
    if len(placed := [position for position, areas in enumerate(extents) if areas]) < 2:
        return
    near, georef = extents[placed[0]][0]
    outlines = np.full(len(scenes), shapely.Polygon())
    for level in range(max(map(len, extents))):
        members = [position for position in placed if level < len(extents[position])]
        polygons = _polygons([extents[position][level] for position in members], georef, near)
        outlines[members] = shapely.intersection(outlines[members], polygons) if level else polygons

    @cache
    def valid_area(position: int) -> Any:
        return _valid_area(scenes[position], outlines[position], georef, near)

    masked = np.array([bool(scene.aoi or scene.ignore) for scene in scenes])
    tree, sizes = shapely.STRtree(outlines), shapely.area(outlines)
    for start in range(0, len(scenes), _QUERY_STEP):
        firsts, seconds = tree.query(outlines[start : start + _QUERY_STEP])
        firsts, seconds = (firsts + start)[firsts + start < seconds], seconds[firsts + start < seconds]
        shared = shapely.area(shapely.intersection(outlines[firsts], outlines[seconds]))
        least = np.where(masked[firsts] | masked[seconds], 1e-9, OVERLAP_LIMIT)
        likely = shared > least * np.minimum(sizes[firsts], sizes[seconds])
        for first, second in sorted(zip(firsts[likely].tolist(), seconds[likely].tolist(), strict=True)):
            areas = valid_area(first), valid_area(second)
            smaller, larger = sorted(area.area for area in areas)
            if smaller and (both := shapely.intersection(*areas).area) > (OVERLAP_LIMIT + 1e-9) * smaller:
                yield first, second, both / smaller, both / larger


def _extents(scene: Scene) -> list[Extent]:
    """Boxes that each hold the whole valid area."""
    areas = [grid_extent(scene.grid)] if scene.grid else []
    for mask in (scene.truth, scene.aoi):
        if isinstance(mask, Raster) and mask.stored_grid:
            areas.append(grid_extent(mask.stored_grid))
    if (
        not areas
        and isinstance(scene.aoi, Vector)
        and (area := extent_of(scene.aoi, read_header(scene.aoi.source)))
    ):
        areas.append(area)
    return areas


def _polygons(areas: Sequence[Extent], georef: Georef, near: Bounds) -> np.ndarray:
    """Each area in the frame. One that the frame can't reach is empty."""
    import shapely

    rings = np.full((len(areas), 5, 2), np.nan)
    for ring, area in zip(rings, areas, strict=True):
        if (area.georef.crs is None) == (georef.crs is None):
            ring[:] = reproject(outline(area.bounds, steps=1), area.georef, georef, near)
    reachable = np.isfinite(rings).all(axis=(1, 2))
    polygons = np.full(len(areas), shapely.Polygon())
    polygons[reachable] = shapely.make_valid(shapely.polygons(rings[reachable]))
    return polygons


def _valid_area(scene: Scene, extent: Any, georef: Georef, near: Bounds) -> Any:
    area = extent
    if scene.aoi and (marked := _marked(scene.aoi, georef, near, extent.bounds)) is not None:
        area = area.intersection(marked)
    if scene.ignore and (marked := _marked(scene.ignore, georef, near, extent.bounds)) is not None:
        area = area.difference(marked)
    return area


def _marked(file: Raster | Vector, georef: Georef, near: Bounds, bounds: Bounds) -> Any:
    """What an `aoi` or `ignore` covers. A mask is sampled on a coarse grid, and gives None if too large."""
    import shapely
    from rasterio.features import shapes

    from scenescore.geometry.geos import to_geos

    if isinstance(file, Vector):
        return shapely.union_all(to_geos(read_area(file, georef, bounds).shapes))
    if (file.stored_grid or file.grid).window.pixels > MAX_MASK_PIXELS:
        return None
    grid = _coarse(file.grid)
    marked = read_labels(file.on(grid), grid.window, None).masks[0]
    parts = [shapely.geometry.shape(part) for part, _ in shapes(marked.astype(np.uint8), marked)]
    moved = shapely.transform(
        shapely.MultiPolygon(parts), lambda xy: reproject(xy, grid.georef, georef, near)
    )
    return shapely.make_valid(moved)


def _coarse(grid: Grid) -> Grid:
    height, width = min(grid.height, MASK_SAMPLE_SIDE), min(grid.width, MASK_SAMPLE_SIDE)
    across, down = grid.width / width, grid.height / height
    a, b, c, d, e, f = grid.georef.transform
    return Grid(height, width, Georef(grid.georef.crs, (a * across, b * down, c, d * across, e * down, f)))
