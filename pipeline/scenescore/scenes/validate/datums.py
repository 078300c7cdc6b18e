"""Checks that PROJ has a known transformation between the CRSs of each scene's inputs."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations

import numpy as np
import pyproj
from pyproj.transformer import AreaOfInterest, TransformerGroup

from scenescore.config.loading import ROLES
from scenescore.errors import InputError, listing, raise_all
from scenescore.geometry.crs import LON_LAT, crs_name, no_transformation, parse_crs, same_crs
from scenescore.geometry.grid import Georef
from scenescore.geometry.reproject import DEGREES, reproject
from scenescore.io.raster.raster import Raster
from scenescore.scenes.extents import Extent, extent_of, grid_extent
from scenescore.scenes.headers import Headers
from scenescore.scenes.scene import Plan

_UNNAMED = re.compile(r"unknown|unnamed|undefined|not.specified|user.defined", re.IGNORECASE)
_NEAR_WGS84 = 3.0  # metres; today's datums lie within this of each other
_CELL = 1.0  # degrees; PROJ is asked once for the scenes of a cell

# The files of a scene by their CRS, and where the scene lies.
SceneCrss = tuple[Mapping[str, str], Extent]


def check_datums(scenes: Iterable[SceneCrss]) -> list[str]:
    """Stop where PROJ would have to guess a datum shift, and return notes on the grids that it lacks."""
    by_pair: dict[tuple[str, ...], list[SceneCrss]] = {}
    for scene in scenes:
        for pair in combinations(sorted(scene[0]), 2):
            if not _same_datum(*pair):
                by_pair.setdefault(pair, []).append(scene)
    errors: list[InputError] = []
    notes: list[str] = []
    for (first, second), members in by_pair.items():
        if local := [crs for crs in (first, second) if parse_crs(crs).geodetic_crs is None]:
            errors.append(no_transformation(members[0][0][local[0]], first, second))
            continue
        for (paths, _), lon, lat in _one_in_each_cell(members):
            routes = _routes(first, second, lon, lat)
            if routes.transformers:
                notes += _grid_notes(first, second, routes)
            elif suspects := [crs for crs in (first, second) if not _agrees_with_wgs84(crs, lon, lat)]:
                suspect = min(suspects, key=lambda crs: not _is_unnamed(crs))
                other = second if suspect == first else first
                errors.append(_guess_error(paths[suspect], suspect, other, routes))
                break
    raise_all(errors)
    return sorted(set(notes))


@lru_cache(maxsize=256)
def _same_datum(first: str, second: str) -> bool:
    if same_crs(first, second):
        return True
    source, other = parse_crs(first), parse_crs(second)
    if source.geodetic_crs is None or other.geodetic_crs is None:
        return False
    if _is_unnamed(first) and _is_unnamed(second):
        return _axes(first) == _axes(second)
    return source.geodetic_crs.equals(other.geodetic_crs, ignore_axis_order=True)


def _is_unnamed(crs: str) -> bool:
    geodetic = parse_crs(crs).geodetic_crs
    return geodetic is None or geodetic.datum is None or bool(_UNNAMED.search(geodetic.datum.name))


def _axes(crs: str) -> tuple[int, int]:
    """The ellipsoid's, in whole metres, which makes GRS80 and WGS84 equal."""
    ellipsoid = parse_crs(crs).ellipsoid
    return (round(ellipsoid.semi_major_metre), round(ellipsoid.semi_minor_metre)) if ellipsoid else (0, 0)


def _one_in_each_cell(scenes: Sequence[SceneCrss]) -> Iterator[tuple[SceneCrss, float, float]]:
    """A datum shift holds in a region, so scenes far apart may get different ones."""
    by_crs: dict[str | None, list[SceneCrss]] = {}
    for scene in scenes:
        by_crs.setdefault(scene[1].georef.crs, []).append(scene)
    for crs, members in by_crs.items():
        middles = np.concatenate([area.georef.to_map(area.middle) for _, area in members])
        points = reproject(middles, Georef(crs), DEGREES)
        order = np.lexsort(points.T)
        order = order[np.isfinite(points[order]).all(axis=1)]
        for row in order[np.unique(points[order] // _CELL, axis=0, return_index=True)[1]].tolist():
            yield members[row], float((points[row, 0] + 180) % 360 - 180), float(points[row, 1])


def _routes(first: str, second: str, lon: float, lat: float) -> TransformerGroup:
    """The transformations that hold at a point, without PROJ's ballpark guesses."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Best transformation is not available")
        return TransformerGroup(
            parse_crs(first),
            parse_crs(second),
            always_xy=True,
            area_of_interest=AreaOfInterest(lon, lat, lon, lat),
            allow_ballpark=False,
        )


def _agrees_with_wgs84(crs: str, lon: float, lat: float) -> bool:
    """Whether its longitudes and latitudes can be taken for WGS84's, which is what PROJ's guess does."""
    major, minor = _axes(crs)
    if major == minor > 0:  # by convention, maps on a sphere (MODIS, WRF) hold WGS84's coordinates
        return True
    geodetic = parse_crs(crs).geodetic_crs
    if geodetic is None or (major, minor) != _axes(LON_LAT):
        return False
    shifted = pyproj.Transformer.from_crs(LON_LAT, geodetic, always_xy=True).transform(lon, lat)
    return bool(pyproj.Geod(ellps="WGS84").inv(lon, lat, *shifted)[2] <= _NEAR_WGS84)


def _missing_grids(routes: TransformerGroup) -> str:
    best = routes.unavailable_operations[0]
    return listing(grid.short_name for grid in best.grids if not grid.available)


def _grid_notes(first: str, second: str, routes: TransformerGroup) -> Iterator[str]:
    if not routes.best_available and routes.unavailable_operations:
        used, best = (
            f"{operation.accuracy:g} m" if operation.accuracy >= 0 else "an unknown distance"
            for operation in (routes.transformers[0], routes.unavailable_operations[0])
        )
        yield (
            f"the datum shift between {crs_name(first)} and {crs_name(second)} is accurate to {used}; "
            f"the PROJ grid {_missing_grids(routes)}, which is not installed, is accurate to {best}"
        )


def _guess_error(path: str, crs: str, other: str, routes: TransformerGroup) -> InputError:
    geodetic = parse_crs(crs).geodetic_crs
    datum = geodetic.datum.name if geodetic and geodetic.datum else crs_name(crs)
    fix = "set `crs` on it to a code that names its datum, or to a PROJ string with `+towgs84`"
    if routes.unavailable_operations:
        fix = f"install the PROJ grid {_missing_grids(routes)}, or {fix}"
    return InputError(
        path,
        f"PROJ has no shift here from its datum, {datum!r}, to that of {crs_name(other)}, "
        "and a guess may misplace it by hundreds of metres",
        fix,
    )


def scene_crss(plan: Plan, headers: Headers) -> Iterator[SceneCrss]:
    """The scenes whose inputs are in several CRSs."""
    maps = plan.regions, plan.sample and plan.sample.cells
    regions = [("regions", polygons.file) for polygons in maps if polygons]
    for scene in plan.scenes:
        if scene.grid and scene.grid.georef.crs is None:
            continue
        paths: dict[str | None, str] = {}
        area = grid_extent(scene.grid) if scene.grid else None
        for role, file in [*((role, getattr(scene, role)) for role in ROLES), *regions]:
            if isinstance(file, Raster):
                for piece in file.mosaic.pieces if file.mosaic else [file]:
                    paths.setdefault((piece.stored_grid or piece.grid).georef.crs, piece.source.path)
            elif file and not file.image and (header := headers.of_vector(role, file.source)).count:
                paths.setdefault(header.crs, file.source.path)
                paths |= {crs: path for crs, path in header.shard_crss.items() if crs not in paths}
                area = area or extent_of(file, replace(header, estimated=False))  # a part of it will do
        if area and area.georef.crs and len(paths) > 1:
            yield {crs: path for crs, path in paths.items() if crs}, area
