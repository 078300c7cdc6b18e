"""Where a labelled array lies and what its values mean, by the CF conventions and rioxarray's."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyproj

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.geometry.crs import LON_LAT, parse_crs
from scenescore.geometry.grid import IDENTITY, Georef, Transform
from scenescore.io.crs import chosen_crs
from scenescore.io.raster.gdal import crs_text

_LONGITUDES = {"lon", "long", "longitude", "degrees_east"}
_XS = _LONGITUDES | {"x", "easting", "projection_x_coordinate"}
_YS = {"y", "lat", "latitude", "degrees_north", "northing", "projection_y_coordinate"}


def pick_variable(source: Source, dataset: Any) -> Any:
    helpers = {
        name
        for variable in dataset.variables.values()
        for key in ("bounds", "coordinates", "grid_mapping")
        for name in str(variable.attrs.get(key, "")).split()
    }
    names = [name for name, array in dataset.data_vars.items() if array.ndim >= 2 and name not in helpers]
    if source.layer in names or (source.layer is None and len(names) == 1):
        return dataset[source.layer or names[0]]
    if not names:
        raise InputError(
            source.path, "holds no variable with rows and columns", "check that it is the right file"
        )
    cause = f"has no variable {source.layer!r}" if source.layer else "holds several variables"
    raise InputError(source.path, cause, f"set `layer` to one of {listing(names)}")


def map_dimensions(array: Any) -> tuple[str, str] | None:
    """The dimensions that run along y and x, if their names or attributes tell."""
    ys, xs = ([name for name in array.dims if _labels(array, name) & known] for known in (_YS, _XS))
    return (ys[0], xs[0]) if ys and xs else None


def _labels(array: Any, name: str) -> set[str]:
    attributes = array.coords[name].attrs if name in array.coords else {}
    said = [name, *(attributes.get(key) for key in ("axis", "standard_name", "units"))]
    return {str(label).lower() for label in said}


def stated_number(value: Any) -> float:
    """The decimal that was meant: a float32 scale of 0.01 must take 50 to 0.5, not just below it."""
    return float(str(np.ravel(value)[0]))


def find_georef(source: Source, array: Any, variables: Mapping[str, Any], y: str, x: str) -> Georef:
    stated_mapping = array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping") or ""
    names = (_mapping_name(str(stated_mapping), x), "spatial_ref", "crs")
    mapping: Mapping[str, Any] = next((variables[name].attrs for name in names if name in variables), {})
    crs = None if source.crs else _crs(source, array, mapping, x)
    stated = None
    if "GeoTransform" in mapping:
        terms = mapping["GeoTransform"]
        c, a, b, f, d, e = map(float, terms.split() if isinstance(terms, str) else terms)
        stated = (a, b, c, d, e, f)
    if stated and (stated[1] or stated[3]):
        return Georef(crs, _rotated(array, y, x, stated))
    if x not in array.coords or y not in array.coords:
        return Georef(crs, stated or IDENTITY)
    xs, ys = array.coords[x].values, array.coords[y].values
    if not (crs or source.crs) and all(np.array_equal(along, np.arange(len(along))) for along in (xs, ys)):
        return Georef(None)  # the coordinates are only pixel numbers
    a, b, c, d, e, f = _transform(source, xs, ys, stated)
    across, down = (_unit(array, name, crs or chosen_crs(source, None)) for name in (x, y))
    return Georef(crs, (a * across, b, c * across, d, e * down, f * down))


def _mapping_name(stated: str, x: str) -> str:
    """The long form, such as "utm: x y wgs84: lat lon", lists the coordinates that each mapping is for."""
    _, *parts = re.split(r"(\S+):", stated)
    listed = dict(zip(parts[::2], parts[1::2], strict=True))
    return next((name for name, axes in listed.items() if x in axes.split()), stated.strip())


def _in_kilometres(array: Any, name: str) -> bool:
    units = array.coords[name].attrs.get("units") if name in array.coords else None
    return re.fullmatch(r"km|kilomet(er|re)s?", str(units).strip().lower()) is not None


def _unit(array: Any, name: str, crs: str | None) -> float:
    """How many of the CRS's units make one unit of the coordinate."""
    if crs is None or not _in_kilometres(array, name):
        return 1.0
    return 1000 / parse_crs(crs).axis_info[0].unit_conversion_factor


def _in_metres(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """CF gives the false origin in kilometres too, but one far larger than the Earth is in metres."""
    origin = {key: stated_number(mapping.get(key, 0)) for key in ("false_easting", "false_northing")}
    unit = 1000 if max(map(abs, origin.values())) < 100_000 else 1
    return {**mapping, **{key: value * unit for key, value in origin.items()}}


def _crs(source: Source, array: Any, mapping: Mapping[str, Any], x: str) -> str | None:
    gdal_zarr = array.attrs.get("_CRS", {}).get("wkt")
    text = mapping.get("crs_wkt") or mapping.get("spatial_ref") or gdal_zarr or array.attrs.get("crs")
    try:
        if text:
            return crs_text(parse_crs(str(text)).to_wkt())
        if "grid_mapping_name" in mapping:
            return pyproj.CRS.from_cf(
                _in_metres(mapping) if _in_kilometres(array, x) else dict(mapping)
            ).to_wkt()
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise InputError(source.path, f"its CRS can't be understood: {error}", "set `crs`") from error
    return LON_LAT if x in array.coords and _labels(array, x) & _LONGITUDES else None


def _rotated(array: Any, y: str, x: str, stated: Transform) -> Transform:
    """rioxarray gives each pixel of a rotated grid its own coordinates, which stay right through slicing."""
    if "xc" not in array.coords or "yc" not in array.coords:
        return stated
    corners = [
        [array[name][{y: row, x: col}].item() for name in ("xc", "yc")]
        for row, col in ((0, 0), (0, -1), (-1, 0))
    ]
    first, right, below = np.array(corners)
    a, d = (right - first) / (array.sizes[x] - 1) if array.sizes[x] > 1 else stated[0::3]
    b, e = (below - first) / (array.sizes[y] - 1) if array.sizes[y] > 1 else stated[1::3]
    found = np.array([a, b, first[0] - (a + b) / 2, d, e, first[1] - (d + e) / 2])
    return stated if np.abs(found - stated).max() <= 1e-6 * np.hypot(a, d) else tuple(found.tolist())


def _transform(source: Source, xs: np.ndarray, ys: np.ndarray, stated: Transform | None) -> Transform:
    a, c = _spacing(source, xs, stated and (stated[0], stated[2]))
    e, f = _spacing(source, ys, stated and (stated[4], stated[5]))
    return a, 0.0, c, 0.0, e, f


def _spacing(source: Source, centres: np.ndarray, stated: tuple[float, float] | None) -> tuple[float, float]:
    """A pixel's size and the first pixel's outer edge.

    The stated values have no rounding error, but slicing an array leaves them stale, so they are used only if
    they fit the coordinates.
    """
    candidates = [stated] if stated else []
    if centres.dtype.kind in "fiu" and len(centres):
        first, last = float(centres[0]), float(centres[-1])
        step = (last - first) / (len(centres) - 1) if len(centres) > 1 else stated[0] if stated else 0.0
        rounding = float(np.spacing(np.abs(centres).max()))
        for rank, (size, edge) in enumerate([*candidates, (step, first - step / 2)]):
            slack = min(rounding, abs(size) / 4) + abs(size) * (1e-6 if rank < len(candidates) else 0.01)
            if size and np.abs(edge + size * (np.arange(len(centres)) + 0.5) - centres).max() <= slack:
                return size, edge
    fix = "save it on a regular grid, with float64 coordinates and at least two rows and columns"
    raise InputError(source.path, "its coordinates are not evenly spaced", fix)
