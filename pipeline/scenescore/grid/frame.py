"""Coordinate frames and pixel grids, and moving points between them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyproj

from scenescore.errors import InputError
from scenescore.grid.shapes import Bounds
from scenescore.jit import kernel

# a, b, c, d, e, f as in rasterio: map x = a x + b y + c and map y = d x + e y + f.
Transform = tuple[float, float, float, float, float, float]
IDENTITY: Transform = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


@dataclass(frozen=True)
class Frame:
    """What a pair of coordinates means: through `transform`, a place in `crs` (x is always east)."""

    crs: str | None
    transform: Transform = IDENTITY

    def to_map(self, xy: np.ndarray) -> np.ndarray:
        return _apply(self.transform, xy)

    def from_map(self, xy: np.ndarray) -> np.ndarray:
        a, b, c, d, e, f = self.transform
        if b == d == 0:  # GDAL's own arithmetic, so that vertices round as they do there
            return _apply((1 / a, 0.0, -c / a, 0.0, 1 / e, -f / e), xy)
        k = 1 / (a * e - b * d)
        return _apply((e * k, -b * k, (b * f - c * e) * k, -d * k, a * k, (c * d - a * f) * k), xy)


class Window(NamedTuple):
    """A rectangle of a grid's pixels."""

    row: int
    col: int
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def bounds(self) -> Bounds:
        return self.col, self.row, self.col + self.width, self.row + self.height

    def grown(self, margin: int) -> "Window":
        return Window(self.row - margin, self.col - margin, self.height + 2 * margin, self.width + 2 * margin)

    def overlap(self, other: "Window") -> "Window":
        """The pixels in both; it has none if they are apart."""
        row, col = max(self.row, other.row), max(self.col, other.col)
        bottom = min(self.row + self.height, other.row + other.height)
        right = min(self.col + self.width, other.col + other.width)
        return Window(row, col, max(bottom - row, 0), max(right - col, 0))

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that holds `outer`."""
        row, col = self.row - outer.row, self.col - outer.col
        return slice(row, row + self.height), slice(col, col + self.width)


@dataclass(frozen=True)
class Grid:
    """A raster's pixels. In its frame x counts columns and y rows, from the first pixel's outer corner."""

    height: int
    width: int
    frame: Frame

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def georeferenced(self) -> bool:
        return self.frame.transform != IDENTITY or self.frame.crs is not None


@lru_cache(maxsize=256)
def parse_crs(crs: str) -> pyproj.CRS:
    return pyproj.CRS.from_user_input(crs)


def crs_name(crs: str | None) -> str:
    """A short name, for messages."""
    if crs is None:
        return "no CRS"
    authority = parse_crs(crs).to_authority()
    return ":".join(authority) if authority else parse_crs(crs).name


@lru_cache(maxsize=256)
def same_crs(one: str | None, other: str | None) -> bool:
    if one is None or other is None or one == other:
        return one == other
    first, second = parse_crs(one), parse_crs(other)
    if first.is_engineering and second.is_engineering:  # formats keep little but its name and unit
        names = {crs.name.replace("_", " ").casefold() for crs in (first, second)}
        units = {round(crs.axis_info[0].unit_conversion_factor, 9) for crs in (first, second)}
        return len(names) == len(units) == 1
    return first.equals(second, ignore_axis_order=True)


def move(xy: np.ndarray, source: Frame, target: Frame, near: Bounds | None = None) -> np.ndarray:
    """Points of one frame in another. Both have a CRS, or neither. Unreachable points become infinite.

    A map that repeats around the globe gives the copy nearest to `near`, which is in the target's frame.
    """
    if source == target and near is None:
        return xy
    points = source.to_map(xy)
    if not same_crs(source.crs, target.crs):
        points = np.column_stack(_transformer(source.crs, target.crs).transform(points[:, 0], points[:, 1]))
    if near is not None and (period := world_width(target.crs)):
        middle = target.to_map(np.array([[(near[0] + near[2]) / 2, (near[1] + near[3]) / 2]]))[0, 0]
        turns = np.rint(np.nan_to_num((middle - points[:, 0]) / period, posinf=0, neginf=0))
        if turns.any():
            points = np.column_stack([points[:, 0] + turns * period, points[:, 1]])
    return target.from_map(points)


def outline(box: Bounds, steps: int = 32) -> np.ndarray:
    """A closed ring around the box, with enough points to follow its edges through a reprojection."""
    along = np.arange(4 * steps + 1) / steps
    left, low, right, high = box
    xs = np.interp(along, range(5), [left, right, right, left, left])
    return np.column_stack([xs, np.interp(along, range(5), [low, low, high, high, low])])


@lru_cache(maxsize=256)
def world_width(crs: str | None) -> float | None:
    """The distance along x after which a map repeats: longitudes and Mercator do."""
    if crs is None:
        return None
    parsed = parse_crs(crs)
    if parsed.is_geographic:
        return round(2 * np.pi / parsed.axis_info[0].unit_conversion_factor, 6)
    method = parsed.coordinate_operation.method_name if parsed.coordinate_operation else ""
    if method.startswith(("Mercator", "Popular Visualisation")):
        xs, _ = pyproj.Proj(parsed)([0, 1], [0, 0])
        return 360 * abs(xs[1] - xs[0])
    return None


def metres_per_unit(frame: Frame, xy: np.ndarray) -> np.ndarray:
    """At each point, the (2, 2) matrix that turns a small step in the frame into true metres east and north.

    Without a CRS it is the identity, so sizes stay in the frame's own units.
    """
    if frame.crs is None:
        return np.broadcast_to(np.eye(2), (len(xy), 2, 2))
    crs = parse_crs(frame.crs)
    a, b, _, d, e, _ = frame.transform
    to_map, unit = np.array([[a, b], [d, e]]), crs.axis_info[0].unit_conversion_factor
    globe = crs.get_geod()
    if globe is None:  # a site's own plane
        return np.broadcast_to(to_map * unit, (len(xy), 2, 2))
    step = (1e-6 if crs.is_geographic else 5.0) / unit
    nearby = frame.to_map(xy)[:, None, :] + np.array([[-step, 0], [step, 0], [0, -step], [0, step]])
    lon, lat = _transformer(frame.crs, "EPSG:4326").transform(nearby[..., 0], nearby[..., 1])
    azimuth, _, length = globe.inv(lon[:, ::2], lat[:, ::2], lon[:, 1::2], lat[:, 1::2])
    heading = np.radians(azimuth)
    return np.stack([np.sin(heading), np.cos(heading)], axis=1) * length[:, None, :] / (2 * step) @ to_map


@lru_cache(maxsize=256)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)
    except pyproj.exceptions.ProjError:
        raise no_transformation("crs", source, target) from None


def no_transformation(where: str, source: str, target: str) -> InputError:
    """The error for a CRS that is tied to no place on Earth, such as a site's own grid."""
    return InputError(
        where,
        f"coordinates can't be converted between {crs_name(source)} and {crs_name(target)}",
        "set `crs` on the input in a local CRS to the one that it is really in, "
        "or `crs: none` on every input if they all share one local grid",
    )


def _apply(transform: Transform, xy: np.ndarray) -> np.ndarray:
    if transform == IDENTITY:
        return xy
    moved = np.empty(xy.shape)
    _affine(np.array(transform, np.float64), np.ascontiguousarray(xy, np.float64), moved)
    return moved


@kernel
def _affine(t: np.ndarray, xy: np.ndarray, moved: np.ndarray) -> None:
    for i in range(len(xy)):
        moved[i, 0] = t[2] + xy[i, 0] * t[0] + xy[i, 1] * t[1]
        moved[i, 1] = t[5] + xy[i, 0] * t[3] + xy[i, 1] * t[4]
