"""Boxes that were upright in another CRS than the one that they are scored in.

Reprojection turns and shears a box into a parallelogram. Its two sides are the axes of the CRS in which it
was drawn, so envelopes that are taken along them don't depend on the CRS that the box was saved in.
"""

from collections.abc import Sequence

import numpy as np

from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Shapes
from scenescore.geometry.reproject import metres_per_unit, reproject
from scenescore.jit import kernel
from scenescore.objects.objects import Objects
from scenescore.objects.places import SceneGeometry, true_steps

_UNEQUAL_SIDES = 0.1  # opposite sides may differ by this share of the mean side, for rounded coordinates
_ROUNDING = 0.15  # metres, which six decimals of a degree may move a corner
_SPREAD = np.radians(3)  # how far a projection's north turns within one scene
_CONVERGENCE = np.radians(5)  # how far the north of a UTM zone or a national grid is from true north


def box_sides(shapes: Shapes, rows: np.ndarray, is_box: np.ndarray) -> np.ndarray | None:
    """(rows, 2, 2): two sides of each shape, one after the other. None unless all are parallelograms.

    An upright box, which `is_box` marks among the rows, gets sides of length 1.
    """
    others = rows[~is_box]
    if (np.diff(shapes.vertex_starts)[others] != 5).any():
        return None
    edges = np.diff(shapes.xy[shapes.vertex_starts[others, None] + np.arange(5)], axis=1)
    mismatch = np.linalg.norm(edges[:, 0] + edges[:, 2], axis=1)
    if (mismatch > _UNEQUAL_SIDES * np.linalg.norm(edges, axis=2).mean(axis=1)).any():
        return None
    sides = np.tile(np.eye(2), (len(rows), 1, 1))
    sides[~is_box] = (edges[:, :2] - edges[:, 2:]) / 2
    return sides


def true_sides(objects: Objects, scene_geometries: Sequence[SceneGeometry]) -> np.ndarray:
    """(objects, 2): the two sides of each parallelogram as complex numbers, in metres east and north."""
    sizes = objects.shapes.bounds[:, 2:] - objects.shapes.bounds[:, :2]
    sides = np.where(objects.is_box[:, None, None], sizes[:, :, None] * np.eye(2), objects.with_sides().sides)
    metres = np.einsum("nij,nkj->nki", true_steps(scene_geometries, objects.scene, objects.centroid), sides)
    return metres[..., 0] + 1j * metres[..., 1]


def shared_tilts(sides: np.ndarray, scene: np.ndarray, slack: float = 1) -> dict[int, float] | None:
    """By scene, the angle from north that its `true_sides` share. None unless they all do share one.

    `slack` multiplies the tolerance.
    """
    # Four times the angle makes directions that are a quarter turn apart equal.
    weighted = (np.abs(sides) * np.exp(4j * np.angle(sides))).sum(axis=1)
    tilts = np.arctan2(np.bincount(scene, weighted.imag), np.bincount(scene, weighted.real)) / 4
    off_axis = np.abs(sides) * np.sin(_turn(np.angle(sides) - tilts[scene, None]))
    if not (off_axis <= slack * (np.abs(sides) * np.sin(_SPREAD) + _ROUNDING)).all():
        return None
    return {position: float(tilts[position]) for position in np.unique(scene).tolist()}


def is_upright(
    tilt: float, scene_geometry: SceneGeometry, point: np.ndarray, others: Sequence[Georef]
) -> bool:
    """Whether the angle is that of north, or of the axes of one of the scene's georefs at the point."""
    if scene_geometry.georef.crs is None:
        return False
    if abs(tilt) <= _CONVERGENCE:
        return True
    for georef in (scene_geometry.georef, *others):
        east, north = metres_per_unit(georef, reproject(point[None], scene_geometry.georef, georef))[0, :, 0]
        if _turn(tilt - np.arctan2(north, east)) <= _SPREAD:
            return True
    return False


def _turn(angle: np.ndarray) -> np.ndarray:
    """The distance from the nearest multiple of a right angle."""
    return np.abs((angle + np.pi / 4) % (np.pi / 2) - np.pi / 4)


def envelopes_along(shapes: Shapes, rows: np.ndarray, sides: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """The bounds of the shape in each row, in axes along that row's sides. Ratios of their areas are true."""
    bounds = np.empty((len(rows), 4))
    _fill_envelopes(shapes.xy, shapes.vertex_starts, rows, sides, origins, bounds)
    return bounds


@kernel
def _fill_envelopes(
    xy: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    sides: np.ndarray,
    origins: np.ndarray,
    bounds: np.ndarray,
) -> None:
    for i in range(len(rows)):
        left, low, right, high = np.inf, np.inf, -np.inf, -np.inf
        for vertex in range(starts[rows[i]], starts[rows[i] + 1]):
            x, y = xy[vertex, 0] - origins[i, 0], xy[vertex, 1] - origins[i, 1]
            u, v = x * sides[i, 1, 1] - y * sides[i, 1, 0], y * sides[i, 0, 0] - x * sides[i, 0, 1]
            left, low, right, high = min(left, u), min(low, v), max(right, u), max(high, v)
        bounds[i, 0], bounds[i, 1], bounds[i, 2], bounds[i, 3] = left, low, right, high
