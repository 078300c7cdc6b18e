"""Taking shapes to a scene's frame, across the antimeridian and past what a projection can reach."""

from dataclasses import replace

import numpy as np

from scenescore.errors import InputError
from scenescore.grid.features import Features
from scenescore.grid.frame import IDENTITY, Frame, crs_name, move, outline, parse_crs, world_width
from scenescore.grid.geos import from_geos, to_geos
from scenescore.grid.shapes import Bounds, Shapes, concat_shapes

_LARGEST_BUILDING = 1000.0  # metres across, or units without a CRS
_EQUATOR = 4e7  # metres
_NEAR_SEAM = 1 / 36  # of the way around the globe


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
    moved = features.with_xy(move(features.shapes.xy, native, frame))
    if not np.isfinite(moved.shapes.xy).all():
        feature = moved.ids[_unreachable(moved.shapes)][0]
        cause = f"feature {feature} in {crs_name(native.crs)} has no place in {crs_name(frame.crs)}"
        raise InputError(path, cause, "check `crs`, or give `image` or `aoi` to say where the scene lies")
    if frame.transform == IDENTITY:
        return replace(moved, shapes=join_across_seam(moved.shapes, frame.crs))
    return moved


def place_within(
    features: Features, native: Frame, frame: Frame, bounds: Bounds, boxes: list[Bounds] | None
) -> Features:
    """The features whose bounds in `frame` meet `bounds`. `boxes` are its `search_boxes`."""
    shapes = features.shapes
    moved = shapes.with_xy(move(shapes.xy, native, frame, near=bounds if world_width(frame.crs) else None))
    if boxes and (period := world_width(native.crs)):
        # An area of interest the size of a continent loses its form when only its corners move.
        vast = _unreachable(moved) | (shapes.bounds[:, 2] - shapes.bounds[:, 0] > period / 12)
        if vast.any():
            cut = _cut(shapes.take(vast), boxes)
            order = np.where(vast, len(shapes) + np.cumsum(vast) - 1, np.arange(len(shapes)))
            moved = concat_shapes([moved, cut.with_xy(move(cut.xy, native, frame, near=bounds))]).take(order)
    wanted = moved.meeting(bounds) & ~_unreachable(moved)
    features = replace(features, shapes=moved)
    return features if wanted.all() else features.take(wanted)


def _cut(shapes: Shapes, boxes: list[Bounds]) -> Shapes:
    """What lies in or near the boxes, with edges short enough to bend."""
    import shapely

    reach = max(boxes[0][2] - boxes[0][0], boxes[0][3] - boxes[0][1])
    around = shapely.union_all(shapely.box(*(np.array(boxes) + np.array([-1, -1, 1, 1]) * reach / 8).T))
    return from_geos(shapely.segmentize(shapely.intersection(to_geos(shapes), around), reach / 256))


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
