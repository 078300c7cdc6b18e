"""Where a picture lies on the map: its coordinates as text, and its scale."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenescore.errors import InputError
from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.polygons import Bounds, Shapes
from scenescore.geometry.reproject import DEGREES, metres_per_unit, reproject

_LATTICE = 9  # points along each side, between which the page interpolates


class ScaleBar(NamedTuple):
    share: float  # of the picture's width
    text: str


@dataclass(frozen=True)
class Drawing:
    """The coordinates in which a scene is drawn, with y running down."""

    georef: Georef
    is_grid: bool  # whether they are the scene's pixels

    def places(self, xy: np.ndarray) -> list[str]:
        """A point's latitude and longitude, and its pixel."""
        x, y = xy.tolist()
        texts = [f"row {math.floor(y):,}, column {math.floor(x):,}"] if self.is_grid else []
        if (degrees := self._degrees(xy[None])) is not None:
            return [degrees_text(*degrees[0]), *texts]
        return texts or ["x {:.7g}, y {:.7g}".format(*self.georef.to_map(xy[None])[0])]

    def lattice(self, box: Bounds) -> list[list[list[float]]] | None:
        """Rows of longitudes and latitudes over the box, which don't jump at the antimeridian."""
        xs, ys = np.meshgrid(*(np.linspace(box[axis], box[axis + 2], _LATTICE) for axis in (0, 1)))
        if (degrees := self._degrees(np.column_stack([xs.ravel(), ys.ravel()]))) is None:
            return None
        degrees[:, 0] = np.unwrap(degrees[:, 0], period=360)
        return degrees.round(6).reshape(_LATTICE, _LATTICE, 2).tolist()

    def step(self, box: Bounds) -> tuple[float, str]:
        """The length of a step along x in the middle of the box, and its unit."""
        middle = np.add(box[:2], box[2:])[None] / 2
        metres = float(np.hypot(*metres_per_unit(self.georef, middle)[0, :, 0]))
        return (metres, "m") if self.georef.crs and 0 < metres < math.inf else (1, "px")

    def scale_bar(self, box: Bounds) -> ScaleBar:
        """The longest round length that fits in two fifths of the box's width."""
        step, unit = self.step(box)
        width = float(box[2] - box[0]) * step or 1
        power = 10 ** math.floor(math.log10(0.4 * width))
        length = max((n * power for n in (2, 5) if n * power <= 0.4 * width), default=power)
        return ScaleBar(round(length / width, 4), length_text(length, unit))

    def _degrees(self, xy: np.ndarray) -> np.ndarray | None:
        if self.georef.crs is not None:
            with suppress(InputError):  # a site's own grid is tied to no place on Earth
                if np.isfinite(degrees := np.array(reproject(xy, self.georef, DEGREES))).all():
                    degrees[:, 0] = (degrees[:, 0] + 180) % 360 - 180
                    return degrees
        return None


Mover = Callable[[np.ndarray], np.ndarray]


def object_drawing(crs: str | None, grid: Grid | None, near: np.ndarray) -> tuple[Drawing, Mover, Mover]:
    """The scene's pixels or, without a grid, metres with north up; and the ways there from `crs` and back."""
    if grid:
        stored = Georef(grid.georef.crs and crs)
        return (
            Drawing(grid.georef, True),
            lambda xy: reproject(xy, stored, grid.georef, grid.window.bounds),
            lambda xy: reproject(xy, grid.georef, stored),
        )
    step = metres_per_unit(Georef(crs), near[None])[0] * [[1], [-1]]
    if crs is None or not np.isfinite(step).all() or not np.linalg.det(step):
        step = np.eye(2)
    (a, b), (d, e) = np.linalg.inv(step).tolist()
    georef = Georef(crs, (a, b, float(near[0]), d, e, float(near[1])))
    return Drawing(georef, False), georef.from_map, georef.to_map


def point_on(shape: Shapes) -> np.ndarray:
    """The centroid, unless it lies beside the shape, as in a courtyard."""
    if not np.ptp(shape.xy, axis=0).any():
        return shape.xy[0]
    [polygon] = to_geos(shape)
    point = polygon.centroid if polygon.intersects(polygon.centroid) else polygon.point_on_surface()
    return np.array([point.x, point.y])


def degrees_text(longitude: float, latitude: float) -> str:
    """Latitude first, as a map's search box takes them."""
    return f"{latitude:.6f}, {(longitude + 180) % 360 - 180:.6f}"


def length_text(length: float, unit: str) -> str:
    if unit == "m" and length >= 1000:
        length, unit = length / 1000, "km"
    return f"{float(f'{length:.2g}'):,g} {unit}"
