"""Taking shapes to a scene's frame, across the antimeridian and past what a projection can reach."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from scenescore.errors import InputError
from scenescore.grid.edges import split_long_edges
from scenescore.grid.features import Features
from scenescore.grid.frame import IDENTITY, Frame, crs_name, move, outline, parse_crs, same_crs, world_width
from scenescore.grid.geos import from_geos, to_geos
from scenescore.grid.shapes import Bounds, Shapes, concat_shapes

_LARGEST_BUILDING = 1000.0  # metres across, or units without a CRS
_EQUATOR = 4e7  # metres
_NEAR_SEAM = 1 / 36  # of the way around the globe
_LONGEST_EDGE = 200.0  # metres; reprojection bends such an edge by about a millimetre
_LARGE = 128  # of those edges across


def join_across_seam(shapes: Shapes, crs: str | None) -> Shapes:
    """Write each small shape that has vertices on both sides of the antimeridian on its eastern side."""
    period = world_width(crs)
    if not period or not len(shapes.xy) or not np.ptp(shapes.xy[:, 0]) > period / 2:
        return shapes
    left, low, right, high = shapes.bounds.T
    x, near_seam = shapes.xy[:, 0], period * _NEAR_SEAM
    joined = shapes.with_xy(np.column_stack([np.where(x < 0, x + period, x), shapes.xy[:, 1]]))
    width = joined.bounds[:, 2] - joined.bounds[:, 0]
    # A band around the whole globe would be left with no width.
    torn = (right - left > period / 2) & (width > 0) & (width < near_seam) & (high - low < near_seam)
    return shapes.with_xy(
        np.where(np.repeat(torn, np.diff(shapes.vertex_starts))[:, None], joined.xy, shapes.xy)
    )


def search_boxes(bounds: Bounds, frame: Frame, native: Frame, extent: Bounds) -> list[Bounds] | None:
    """Where in the file to look for all whose bounds in `frame` meet `bounds`. None is everywhere."""
    ring = move(outline(bounds, steps=8), frame, native)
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
    if period:  # the same ground, a turn of the globe away
        west, east = extent[0], extent[2] + period * _NEAR_SEAM
        shifts = [shift for shift in (-period, period) if left + shift <= east and right + shift >= west]
        boxes += [(left + shift, low, right + shift, high) for shift in shifts]
    return boxes


def _margin(x: np.ndarray, y: np.ndarray, period: float | None) -> float:
    """Room for the outline's bulge, and for bounds that swell when a shape is turned."""
    across, up = np.abs(np.diff(x)), np.abs(np.diff(y))
    turn = float((np.minimum(across, up) / np.maximum(np.maximum(across, up), 1e-300)).max())
    largest = _LARGEST_BUILDING * (period / _EQUATOR if period else 1)
    if period and np.abs(x).max() > period / 2 - largest:
        turn = 1  # an index has the bounds of a shape on the antimeridian inside out
    return turn * largest + 1e-3 * (across.sum() + up.sum())


def place(path: str, features: Features, native: Frame, frame: Frame) -> Features:
    """All the features, in `frame`."""
    if native == frame:
        return features
    shapes = features.shapes
    if not same_crs(native.crs, frame.crs):
        _check_reach(path, features, native, frame)
        shapes = split_long_edges(shapes, _longest_edge(native))
    moved = replace(features, shapes=shapes.with_xy(move(shapes.xy, native, frame)))
    if not np.isfinite(moved.shapes.xy).all():
        raise _no_place(path, moved.ids[_unreachable(moved.shapes)][0], native, frame)
    if frame.transform == IDENTITY:
        return replace(moved, shapes=join_across_seam(moved.shapes, frame.crs))
    return moved


def place_within(
    features: Features, native: Frame, frame: Frame, bounds: Bounds, boxes: list[Bounds] | None
) -> Features:
    """The features whose bounds in `frame` meet `bounds`. `boxes` are its `search_boxes`."""
    shapes, near = features.shapes, bounds if world_width(frame.crs) else None
    bends, period = not same_crs(native.crs, frame.crs), world_width(native.crs)
    if not len(shapes) or not (bends or period):
        moved = shapes.with_xy(move(shapes.xy, native, frame, near))
    else:
        step, sizes = _longest_edge(native), (shapes.bounds[:, 2:] - shapes.bounds[:, :2]).max(axis=1)
        # Splitting all of a large shape with few vertices would add thousands that the window doesn't need.
        sparse = bends & (sizes > _LARGE * step) & (sizes > step * np.diff(shapes.vertex_starts) / 8)
        # The parts of a continent may go to different copies of the map, or beyond the projection's reach.
        to_cut = (sparse | (sizes > (period or np.inf) / 12)) & bool(boxes)
        rows = np.flatnonzero(~to_cut)
        whole = shapes.take(rows) if to_cut.any() else shapes
        whole = split_long_edges(whole, step) if bends else whole
        moved = whole.with_xy(move(whole.xy, native, frame, near))
        to_cut[rows] = _unreachable(moved)
        if boxes and to_cut.any():
            cut = _cut(shapes.take(to_cut), boxes, step)
            order = np.empty(len(shapes), np.int64)
            order[rows], order[to_cut] = np.arange(len(rows)), len(rows) + np.arange(len(cut))
            moved = concat_shapes([moved, cut.with_xy(move(cut.xy, native, frame, near))]).take(order)
    wanted = moved.meeting(bounds) & ~_unreachable(moved)
    features = replace(features, shapes=moved)
    return features if wanted.all() else features.take(wanted)


@lru_cache(maxsize=256)
def _longest_edge(native: Frame) -> float:
    """In the frame's units."""
    assert native.crs is not None
    crs, (a, b, _, d, e, _) = parse_crs(native.crs), native.transform
    metres = crs.axis_info[0].unit_conversion_factor * (_EQUATOR / (2 * np.pi) if crs.is_geographic else 1)
    return _LONGEST_EDGE / (metres * abs(a * e - b * d) ** 0.5)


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


def _check_reach(path: str, features: Features, native: Frame, frame: Frame) -> None:
    """A shape around half the globe may get a finite outline in a local projection, but inside out."""
    period, bounds = world_width(native.crs), features.shapes.bounds
    if not period or native.transform != IDENTITY or world_width(frame.crs):
        return
    for row in np.flatnonzero(bounds[:, 2] - bounds[:, 0] > period / 2):
        import shapely

        shape = split_long_edges(features.shapes.take(np.array([row])), period / 3600)
        inner = shapely.get_coordinates(shapely.point_on_surface(to_geos(shape)))
        points = move(np.concatenate([inner, shape.xy]), native, frame)
        if not np.isfinite(points).all() or not shapely.contains_xy(
            to_geos(shape.with_xy(points[1:])), points[0]
        ):
            raise _no_place(path, features.ids[row], native, frame)


def _no_place(path: str, feature: int, native: Frame, frame: Frame) -> InputError:
    cause = f"feature {feature} in {crs_name(native.crs)} has no place in {crs_name(frame.crs)}"
    return InputError(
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
