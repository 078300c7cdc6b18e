"""The layout of a tile index, which GDAL's GTI driver reads."""

from scenescore.errors import InputError
from scenescore.geometry.grid import Georef, Grid, outline
from scenescore.geometry.reproject import reproject
from scenescore.io.raster.layout import Band, Layout, Member
from scenescore.io.tile_indexes import read_tile_index


def index_layout(path: str, grid: Grid, count: int) -> Layout:
    """The index's outlines only tell which tiles to open. Each tile's georeferencing then places it."""
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        names, outlines, crs = read_tile_index(path)
    except (DataLayerError, DataSourceError, KeyError, ValueError) as error:
        raise InputError(path, f"its tiles can't be listed: {error}", "build a VRT of the tiles") from error
    georef = Georef(crs or grid.georef.crs) if grid.georef.crs else Georef(None)
    members = []
    for name, bounds in zip(names, outlines, strict=True):
        ring = reproject(outline(bounds, 8), georef, grid.georef)
        (left, top), (right, bottom) = ring.min(axis=0) - 1, ring.max(axis=0) + 1
        members.append(Member(name, 1, (left, top, right, bottom), None))
    bands = (Band.of([member._replace(band=band + 1) for member in members]) for band in range(count))
    return Layout(tuple(bands), georef=grid.georef, masks_repeated=True)
