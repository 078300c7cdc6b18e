"""Taking shapes to a scene's frame, across the antimeridian and past what a projection can reach."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from scenescore.errors import InputError
from scenescore.geometry.antimeridian import NEAR_SEAM, join_across_seam, world_width
from scenescore.geometry.crs import crs_name, parse_crs, same_crs
from scenescore.geometry.edges import split_long_edges
from scenescore.geometry.features import Features
from scenescore.geometry.geos import from_geos, to_geos
from scenescore.geometry.grid import IDENTITY, Georef, outline
from scenescore.geometry.polygons import Bounds, Shapes, concat_shapes
from scenescore.geometry.reproject import reproject

_LARGEST_BUILDING = 1000.0  # metres across, or units without a CRS
_EQUATOR = 4e7  # metres
_LONGEST_EDGE = 200.0  # metres; reprojection bends such an edge by about a millimetre
_LARGE = 128  # of those edges across


class OutOfReach(InputError):
    """A shape lies beyond what a projection can show."""


def search_boxes(
    bounds: Bounds, georef: Georef, native: Georef, extent: Bounds | None
) -> list[Bounds] | None:
    """Where in the file to look for all whose bounds in `georef` meet `bounds`. None is everywhere."""
    ring = reproject(outline(bounds, steps=8), georef, native)
    if not np.isfinite(ring).all():
        return None
    period = world_width(native.crs) if native.transform == IDENTITY else None
    x, y = ring.T
    if period and np.ptp(x) > period / 2:
        x = np.unwrap(x, period=period)
        if abs(x[-1] - x[0]) > period / 2:  # it circles a pole
            return None
    margin = _margin(x, y, period)
    left, right = float(x.min() - margin), float(x.max() + margin)
    low, high = float(y.min() - margin), float(y.max() + margin)
    boxes = [(left, low, right, high)]
    if period:  # the same place, a turn of the globe away
        west, east = (extent[0], extent[2] + period * NEAR_SEAM) if extent else (-period, period * 1.1)
        shifts = [shift for shift in (-period, period) if left + shift <= east and right + shift >= west]
        boxes += [(left + shift, low, right + shift, high) for shift in shifts]
    return boxes


def all_search_boxes(boxes: np.ndarray, georef: Georef, native: Georef) -> np.ndarray | None:
    """`search_boxes` for thousands of boxes at once."""
    period = world_width(native.crs) if native.transform == IDENTITY else None
    unit = outline((0, 0, 1, 1), steps=4)
    rings = boxes[:, None, :2] + unit * (boxes[:, None, 2:] - boxes[:, None, :2])
    rings = reproject(rings.reshape(-1, 2), georef, native).reshape(rings.shape)
    if not np.isfinite(rings).all():
        return None
    steps = np.abs(np.diff(rings, axis=1))
    turn = (steps.min(axis=2) / np.maximum(steps.max(axis=2), 1e-300)).max(axis=1)
    largest = _LARGEST_BUILDING * (period / _EQUATOR if period else 1)
    margin = (turn * largest + 1e-3 * steps.sum(axis=(1, 2)))[:, None]
    found = np.hstack([rings.min(axis=1) - margin, rings.max(axis=1) + margin])
    if not period:
        return found
    on_seam = (np.abs(found[:, ::2]).max(axis=1) > period / 2 - largest) | (
        found[:, 2] - found[:, 0] > period / 2
    )
    searched = [found[~on_seam], found[~on_seam & (found[:, 0] < 0)] + (period, 0, period, 0)]
    for box in boxes[on_seam].tolist():
        if (copies := search_boxes(tuple(box), georef, native, None)) is None:
            return None
        searched.append(np.array(copies))
    return np.concatenate(searched)


def _margin(x: np.ndarray, y: np.ndarray, period: float | None) -> float:
    """Room for the outline's bulge, and for bounds that swell when a shape is turned."""
    across, up = np.abs(np.diff(x)), np.abs(np.diff(y))
    turn = float((np.minimum(across, up) / np.maximum(np.maximum(across, up), 1e-300)).max())
    largest = _LARGEST_BUILDING * (period / _EQUATOR if period else 1)
    if period and np.abs(x).max() > period / 2 - largest:
        turn = 1  # an index has the bounds of a shape on the antimeridian inside out
    return turn * largest + 1e-3 * (across.sum() + up.sum())


def place(path: str, features: Features, native: Georef, georef: Georef) -> Features:
    """All the features, in `georef`."""
    if native == georef:
        return features
    shapes = features.shapes
    if not same_crs(native.crs, georef.crs):
        _check_reach(path, features, native, georef)
        shapes = split_long_edges(shapes, _longest_edge(native))
    moved = replace(features, shapes=shapes.with_xy(reproject(shapes.xy, native, georef)))
    if not np.isfinite(moved.shapes.xy).all():
        raise _no_place(path, moved.ids[_unreachable(moved.shapes)][0], native, georef)
    if georef.transform == IDENTITY:
        return replace(moved, shapes=join_across_seam(moved.shapes, georef.crs))
    return moved


def place_within(
    features: Features, native: Georef, georef: Georef, bounds: Bounds, boxes: list[Bounds] | None
) -> Features:
    """The features whose bounds in `georef` meet `bounds`. `boxes` are its `search_boxes`."""
    shapes, near = features.shapes, bounds if world_width(georef.crs) else None
    bends, period = not same_crs(native.crs, georef.crs), world_width(native.crs)
    if not len(shapes) or not (bends or period):
        moved = shapes.with_xy(reproject(shapes.xy, native, georef, near))
    else:
        step, sizes = _longest_edge(native), (shapes.bounds[:, 2:] - shapes.bounds[:, :2]).max(axis=1)
        # Splitting all of a large shape with few vertices would add thousands that the window doesn't need.
        sparse = bends & (sizes > _LARGE * step) & (sizes > step * np.diff(shapes.vertex_starts) / 8)
        # The parts of a continent may go to different copies of the map, or beyond the projection's reach.
        to_cut = (sparse | (sizes > (period or np.inf) / 12)) & bool(boxes)
        rows = np.flatnonzero(~to_cut)
        whole = shapes.take(rows) if to_cut.any() else shapes
        whole = split_long_edges(whole, step) if bends else whole
        moved = whole.with_xy(reproject(whole.xy, native, georef, near))
        to_cut[rows] = _unreachable(moved)
        if boxes and to_cut.any():
            cut = _cut(shapes.take(to_cut), boxes, step)
            order = np.empty(len(shapes), np.int64)
            order[rows], order[to_cut] = np.arange(len(rows)), len(rows) + np.arange(len(cut))
            moved = concat_shapes([moved, cut.with_xy(reproject(cut.xy, native, georef, near))]).take(order)
    wanted = moved.intersects(bounds) & ~_unreachable(moved)
    features = replace(features, shapes=moved)
    return features if wanted.all() else features.take(wanted)


def _longest_edge(native: Georef) -> float:
    return _LONGEST_EDGE * units_per_metre(native)


@lru_cache(maxsize=256)
def units_per_metre(native: Georef) -> float:
    """By the CRS's nominal unit, wherever on the map."""
    assert native.crs is not None
    crs, (a, b, _, d, e, _) = parse_crs(native.crs), native.transform
    metres = crs.axis_info[0].unit_conversion_factor * (_EQUATOR / (2 * np.pi) if crs.is_geographic else 1)
    return 1 / (metres * abs(a * e - b * d) ** 0.5)


def _cut(shapes: Shapes, boxes: list[Bounds], step: float) -> Shapes:
    """What lies in or near the boxes. Inside them it has the vertices that splitting every edge gives."""
    import shapely

    reach = max(boxes[0][2] - boxes[0][0], boxes[0][3] - boxes[0][1])
    around = np.array(boxes) + np.array([-1, -1, 1, 1]) * (reach / 8 + 2 * step)
    hull = (*around[:, :2].min(axis=0).tolist(), *around[:, 2:].max(axis=0).tolist())
    geometries = to_geos(split_long_edges(shapes, step, hull))
    broken = ~shapely.is_valid(geometries)  # a new vertex may round across a ring that touches its edge
    geometries[broken] = shapely.make_valid(geometries[broken], method="structure", keep_collapsed=False)
    cut = shapely.intersection(geometries, shapely.union_all(shapely.box(*around.T)))
    return split_long_edges(from_geos(cut), max(reach / 256, 2 * step))


def _check_reach(path: str, features: Features, native: Georef, georef: Georef) -> None:
    """A shape around half the globe may get a finite outline in a local projection, but inside out."""
    period, bounds = world_width(native.crs), features.shapes.bounds
    if not period or native.transform != IDENTITY or world_width(georef.crs):
        return
    if (wide := bounds[:, 2] - bounds[:, 0] > period / 2).any():
        raise _no_place(path, features.ids[wide][0], native, georef)


def _no_place(path: str, feature: int, native: Georef, georef: Georef) -> InputError:
    cause = f"feature {feature} in {crs_name(native.crs)} has no place in {crs_name(georef.crs)}"
    return OutOfReach(
        path, cause, "check `crs`, or give an `image` or a smaller `aoi` to say where the scene lies"
    )


def _unreachable(shapes: Shapes) -> np.ndarray:
    if np.isfinite(shapes.xy).all():
        return np.zeros(len(shapes), bool)
    lost = np.append(0, np.cumsum(~np.isfinite(shapes.xy).all(axis=1)))
    return np.diff(lost[shapes.vertex_starts]) > 0


def check_degrees(path: str, crs: str | None, extent: Bounds | None) -> None:
    """Refuse coordinates that can't be the longitudes and latitudes that their CRS says they are."""
    if crs is None or extent is None or not (period := world_width(crs)) or not parse_crs(crs).is_geographic:
        return
    x, y = np.abs(extent).reshape(2, 2).max(axis=0)
    pole = period / 4 * (1 + 1e-6)
    if x <= period * 1.01 and y <= pole:
        return
    span = "x runs from {0:.9g} to {2:.9g} and y from {1:.9g} to {3:.9g}".format(*extent)
    cause = f"its CRS is {crs_name(crs)}, in longitude and latitude, but {span}"
    fix = "set `crs` to the one it is in, such as EPSG:3857, or to `none` for pixel coordinates"
    if x <= pole and y <= period / 2:
        fix = f"its axes look swapped, so write longitude first; otherwise {fix}"
    raise InputError(path, cause, fix)
