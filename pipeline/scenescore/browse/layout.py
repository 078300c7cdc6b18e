"""The one plane on which all of a run's scenes are drawn. Its x runs east and its y south, as on a screen.

Scenes with a CRS lie where they are on the map. Scenes in pixels lie side by side, in rows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from scenescore.geometry.antimeridian import shift_toward, world_width
from scenescore.geometry.crs import parse_crs
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Bounds
from scenescore.geometry.reproject import DEGREES, metres_per_unit, reproject
from scenescore.report.html.places import degrees_text

_EARTH_RADIUS = 6_378_137.0
_MOST_LATITUDE = math.radians(89.9)  # Mercator has no poles
_GAP = 0.06  # between scenes in pixels, as a share of their side

Scenes = np.ndarray | int  # the scene of each point, or of all


@dataclass(frozen=True)
class MapLayout:
    crs: str | None  # of the run's tables
    on_map: np.ndarray  # bool, for each scene
    meridian: float  # an x among the data, so that the antimeridian doesn't cut it
    offsets: np.ndarray  # (scenes, 2)

    def georef(self, scene: int) -> Georef:
        """The coordinates in which the run's tables hold the scene's shapes."""
        return Georef(self.crs if self.on_map[scene] else None)

    def place(self, xy: np.ndarray, scene: Scenes) -> np.ndarray:
        """Stored coordinates to the map's. Degrees are drawn in Mercator, so that squares stay square."""
        x, y = xy.T
        with np.errstate(invalid="ignore"):
            if period := world_width(self.crs):
                x = x + shift_toward(self.meridian, x, period)
            if radians := self._radians:
                latitude = (y * radians).clip(-_MOST_LATITUDE, _MOST_LATITUDE)
                x, y = x * (radians * _EARTH_RADIUS), np.arcsinh(np.tan(latitude)) * _EARTH_RADIUS
        if self.crs and self.on_map.all():
            return np.column_stack([x, -y])
        return np.where(self.on_map[scene, None], np.column_stack([x, -y]), xy + self.offsets[scene])

    def stored(self, xy: np.ndarray, scene: int) -> np.ndarray:
        """The reverse of `place`."""
        if not self.on_map[scene]:
            return xy - self.offsets[scene]
        x, y = xy[:, 0], -xy[:, 1]
        if radians := self._radians:
            with np.errstate(over="ignore"):
                x, y = x / (radians * _EARTH_RADIUS), np.arctan(np.sinh(y / _EARTH_RADIUS)) / radians
        return np.column_stack([x, y])

    def coordinate(self, xy: np.ndarray, scene: int) -> tuple[str, str]:
        """A stored point as text to copy, and what its two numbers are."""
        if not self.on_earth(scene):
            return "{:.1f}, {:.1f}".format(*xy), "x, y"
        return degrees_text(*self.exported(xy[None], scene)[0]), "latitude, longitude"

    def exported(self, xy: np.ndarray, scene: int) -> np.ndarray:
        """Stored points as GeoJSON holds them: in longitude and latitude, if the scene has those."""
        return reproject(xy, self.georef(scene), DEGREES) if self.on_earth(scene) else xy

    def imported(self, xy: np.ndarray, scene: int) -> np.ndarray:
        """The reverse of `exported`, for a scene that is on Earth."""
        return reproject(xy, DEGREES, self.georef(scene))

    def scale(self, box: Bounds, scene: int) -> tuple[float, str]:
        """The true length of a unit of the map in the middle of a box, and the unit of that length."""
        if not self.on_map[scene]:
            return 1.0, "px"
        middle = np.add(box[:2], box[2:]) / 2
        here, east = self.stored(np.array([middle, np.add(middle, [1, 0])]), scene)
        return float(np.hypot(*metres_per_unit(self.georef(scene), here[None])[0] @ (east - here))), "m"

    def laid_out(self, extents: np.ndarray, least_side: float) -> "MapLayout":
        """Give each scene in pixels a place of its own. `extents` has each scene's bounds so far."""
        loose = np.flatnonzero(~self.on_map)
        left, top, right, bottom = union(extents[loose]) or (0, 0, 0, 0)
        pitch = math.ceil(max(right - left, bottom - top, least_side, 1) * (1 + _GAP))
        rows, columns = np.divmod(np.arange(len(loose)), math.ceil(math.sqrt(len(loose) * 1.3)) or 1)
        offsets = np.zeros_like(self.offsets)
        offsets[loose] = np.column_stack([columns, rows]) * pitch
        if mapped := union(extents[self.on_map]):
            offsets[loose] += mapped[2] + pitch, mapped[1]
        return replace(self, offsets=offsets)

    @property
    def _radians(self) -> float | None:
        """The radians in one unit of the CRS, or None if that is no angle."""
        crs = parse_crs(self.crs) if self.crs else None
        return crs.axis_info[0].unit_conversion_factor if crs and crs.is_geographic else None

    def on_earth(self, scene: int) -> bool:
        return bool(self.crs and self.on_map[scene] and parse_crs(self.crs).get_geod())


def no_extents(count: int) -> np.ndarray:
    """Rows of bounds that hold nothing yet."""
    return np.tile([np.inf, np.inf, -np.inf, -np.inf], (count, 1))


def widen(extents: np.ndarray, scene: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Make each scene's extent hold the boxes between these corners."""
    starts = np.flatnonzero(np.diff(scene, prepend=-1))
    if len(starts):
        np.fmin.at(extents[:, :2], scene[starts], np.fmin.reduceat(low, starts))
        np.fmax.at(extents[:, 2:], scene[starts], np.fmax.reduceat(high, starts))


def union(extents: np.ndarray) -> Bounds | None:
    left, top = extents[:, :2].min(axis=0, initial=np.inf).tolist()
    right, bottom = extents[:, 2:].max(axis=0, initial=-np.inf).tolist()
    return (left, top, right, bottom) if left <= right else None
